"""The descriptors of the services."""

from mixwell_proto.v1 import batch_pb2, explain_pb2, mixing_pb2, models_pb2, online_pb2

ONLINE = online_pb2.DESCRIPTOR.services_by_name["Online"]
EXPLAIN = explain_pb2.DESCRIPTOR.services_by_name["Explain"]
MODELS = models_pb2.DESCRIPTOR.services_by_name["Models"]
OVERVIEW = models_pb2.DESCRIPTOR.services_by_name["Overview"]
REPLICAS = mixing_pb2.DESCRIPTOR.services_by_name["Replicas"]
BATCH = batch_pb2.DESCRIPTOR.services_by_name["Batch"]
TRANSFER = batch_pb2.DESCRIPTOR.services_by_name["Transfer"]
STEPS = batch_pb2.DESCRIPTOR.services_by_name["Steps"]
