"""The Replicas service: what a worker does for the coordinator and its peers."""

import logging
import time
from collections.abc import Iterator

from google.protobuf.empty_pb2 import Empty

from mixwell_cluster.logs import about
from mixwell_core.errors import Unavailable
from mixwell_proto import arrays
from mixwell_proto.v1.mixing_pb2 import (
    BaseChunk,
    DueModels,
    ModelRecord,
    ReplicaInfos,
    SealChunk,
    SealRequest,
    StageChunk,
)
from mixwell_proto.v1.models_pb2 import ModelRequest
from mixwell_server.worker import Worker

_AWAIT_SECONDS = 1.0
_LOOK_SECONDS = 0.05
log = logging.getLogger(__name__)


class ReplicasService:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._holdings = worker, worker.holdings

    def await_due(self, _: Empty) -> DueModels:
        worker, deadline = self._worker, time.monotonic() + _AWAIT_SECONDS
        while not worker.stopped:
            worker.has_unmixed.clear()
            holdings = self._holdings.by_name.items()
            names = [
                name
                for name, held in holdings
                if held.pace.asks(held.replica, alone=worker.alone, hurry=worker.draining)
            ]
            if names or time.monotonic() >= deadline:
                return DueModels(names=names)
            if any(held.replica.unmixed for _, held in holdings):
                time.sleep(_LOOK_SECONDS)
            else:
                worker.has_unmixed.wait(deadline - time.monotonic())
        raise Unavailable(f"{worker.member.id} has stopped")

    def seal(self, request: SealRequest) -> Iterator[SealChunk]:
        holding = self._holdings.catch_up(request.model)
        holding.pace.begin_round()
        position, changes = holding.pace.work(
            lambda: holding.replica.seal(request.model.commit, request.round)
        )
        about(log, model=request.model.identity.name, round=request.round).debug(
            "sealed %d bytes", len(changes)
        )
        return arrays.split(SealChunk(position=position), changes)

    def stage(self, chunks: Iterator[StageChunk]) -> Empty:
        first, merge = arrays.join(chunks)
        holding = self._holdings.of(first.model.identity)
        commit = first.model.commit
        holding.pace.work(lambda: holding.replica.stage(commit, merge, is_loaded=not commit.positions))
        return Empty()

    def apply(self, record: ModelRecord) -> Empty:
        replica = self._holdings.catch_up(record).replica
        if replica.commit.version < record.commit.version:
            raise Unavailable(f"{self._worker.member.id} cannot reach version {record.commit.version}")
        about(log, model=record.identity.name, round=record.commit.round).debug("applied")
        return Empty()

    def export(self, record: ModelRecord) -> Iterator[BaseChunk]:
        base = self._holdings.of(record.identity).replica.export(record.commit)
        return arrays.split(BaseChunk(commit=base.commit), base.changes)

    def refresh(self, request: ModelRequest) -> Empty:
        self._holdings.refresh(request.name)
        return Empty()

    def report(self, request: ModelRequest) -> ReplicaInfos:
        infos = ReplicaInfos()
        for name, holding in self._holdings.by_name.items():
            if request.name in ("", name):
                infos.replicas.append(holding.replica.report(with_fields=bool(request.name)))
                infos.replicas[-1].mix_seconds = holding.pace.spent_seconds
        return infos
