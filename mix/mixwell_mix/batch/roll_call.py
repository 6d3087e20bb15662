"""Spares the steps of one job, from its uploads to its end, from each asking all workers what they offer."""

import time
from collections.abc import Mapping, Sequence

from mixwell_cluster.registry import Registry
from mixwell_core.batch.executor import Control, Executor
from mixwell_core.batch.worker import Call, Capacity, Outcome
from mixwell_core.errors import Unavailable
from mixwell_proto.v1.models_pb2 import Member

FRESH_SECONDS = 0.1


class RollCall:
    """An executor whose list of workers holds for a moment, unless one fails, joins or leaves."""

    def __init__(self, executor: Executor, registry: Registry) -> None:
        self._executor, self._registry = executor, registry
        self._last: tuple[float, list[Member], list[Capacity]] | None = None

    def capacities(self) -> list[Capacity]:
        last, now, members = self._last, time.monotonic(), self._registry.view.live_workers
        if last is None or now > last[0] or members != last[1]:
            last = self._last = now + FRESH_SECONDS, members, self._executor.capacities()
        return last[2]

    def execute(self, calls: Mapping[str, Sequence[Call]], control: Control) -> dict[str, Outcome]:
        try:
            return self._executor.execute(calls, control)
        except Unavailable:
            self._last = None
            raise
