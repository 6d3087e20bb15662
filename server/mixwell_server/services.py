"""The services with parsed messages that a worker offers to the rest of the cluster."""

from google.protobuf.descriptor import ServiceDescriptor

from mixwell_proto.services import EXPLAIN, REPLICAS, STEPS, TRANSFER
from mixwell_server.explain_service import ExplainService
from mixwell_server.replicas_service import ReplicasService
from mixwell_server.worker import Worker


def services_of(worker: Worker) -> dict[ServiceDescriptor, object]:
    return {
        EXPLAIN: ExplainService(worker),
        REPLICAS: ReplicasService(worker),
        TRANSFER: worker.blocks,
        STEPS: worker.blocks,
    }
