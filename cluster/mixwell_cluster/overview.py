"""The Overview service: the registry's records, completed by what the workers report."""

from collections.abc import Sequence

from google.protobuf.empty_pb2 import Empty

from mixwell_cluster.links import Links
from mixwell_cluster.registry import Registry
from mixwell_cluster.registry.view import MEMBERS, MODELS, ROSTER, View, path_to
from mixwell_cluster.threads import in_background
from mixwell_core.examples import label_order
from mixwell_proto import codec
from mixwell_proto.services import REPLICAS
from mixwell_proto.v1.mixing_pb2 import ModelRecord
from mixwell_proto.v1.models_pb2 import ClusterStatus, ModelInfo, ModelRequest, ReplicaInfo

_REPORT_SECONDS = 5.0


class Overview:
    def __init__(self, registry: Registry, links: Links) -> None:
        self._registry, self._links = registry, links

    def describe(self, request: ModelRequest) -> ModelInfo:
        view = self._registry.refresh(path_to(MODELS, request.name[:200] or "?"))
        return _summary(view.model(request.name), self._reports(view, request))

    def status(self, _: Empty) -> ClusterStatus:
        view = self._registry.refresh(MEMBERS, MODELS, ROSTER)
        replicas = self._reports(view, ModelRequest())
        models = [_summary(record, replicas) for record in view.models.values()]
        return ClusterStatus(
            members=view.members, leader=view.leader, models=models, absent_workers=view.absent_workers
        )

    def _reports(self, view: View, request: ModelRequest) -> list[ReplicaInfo]:
        stubs = [self._links.to(worker).stub(REPLICAS) for worker in view.live_workers]
        calls = [in_background(stub.report, request, _REPORT_SECONDS) for stub in stubs]
        return [replica for call in calls if call.exception() is None for replica in call.result().replicas]


def _summary(record: ModelRecord, reports: Sequence[ReplicaInfo]) -> ModelInfo:
    commit = record.commit
    replicas = [replica for replica in reports if replica.model_id == record.identity.id]
    mixed = {worker: position.examples for worker, position in commit.positions.items()}
    info = ModelInfo(
        identity=record.identity,
        version=commit.version,
        # Each worker's count only rises, so the sum holds whichever versions the reports were made at.
        examples=commit.examples
        + sum(max(0, replica.trained - mixed.get(replica.worker_id, 0)) for replica in replicas),
        features=max((replica.features for replica in replicas), default=0),
        memory_bytes=max((replica.memory_bytes for replica in replicas), default=0),
        replicas=replicas,
        tally=max((replica.tally for replica in replicas), key=lambda tally: tally.scored, default=None),
    )
    labels = {label for replica in replicas for label in codec.read_labels(replica.labels)}
    codec.write_labels(info.labels, sorted(labels, key=label_order))
    for replica in info.replicas:
        info.fields.update(replica.fields)
        for summed_up in "labels", "tally", "fields":
            replica.ClearField(summed_up)
    return info
