"""The executor whose workers are the cluster's."""

import abc
import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from google.protobuf.empty_pb2 import Empty

from mixwell_cluster.links import Links
from mixwell_cluster.registry import Registry
from mixwell_cluster.threads import in_background
from mixwell_core.batch.executor import Control, on_each_worker
from mixwell_core.batch.worker import Call, Capacity, Outcome
from mixwell_core.errors import Error, Unavailable
from mixwell_proto import parcels, wire
from mixwell_proto.services import STEPS
from mixwell_proto.v1.batch_pb2 import StepCalls

# A step may take any time. A worker that dies or freezes is noticed by the link's pings.
_STEP_SECONDS = 7 * 86400
_SHORT_SECONDS = 10.0
_GAUGE_SECONDS = 0.5


class StepsExecutor(abc.ABC):
    """Over the Steps service, however that is reached."""

    def __init__(self, term: int) -> None:
        self._term = term
        self._pool = ThreadPoolExecutor(1024, "mixwell-step")

    def capacities(self) -> list[Capacity]:
        """Of the workers that answer: the registry lists a dead one until its session expires."""

        def ask(worker: str) -> Capacity | None:
            with contextlib.suppress(Unavailable):
                offer = self._stub(worker).offer(Empty(), timeout=_SHORT_SECONDS)
                return Capacity(worker, offer.threads, offer.memory_bytes, offer.free_disk_bytes, offer.disk)
            return None

        return list(filter(None, self._pool.map(ask, self._workers())))

    def execute(self, calls: Mapping[str, Sequence[Call]], control: Control) -> dict[str, Outcome]:
        def execute_on(worker: str) -> Outcome:
            request = wire.step_calls(parcels.whole(calls[worker]), owner=control.owner, term=self._term)
            control.gauges[worker] = partial(self._gauge, worker, control.owner)
            outcome = Outcome(*parcels.read(self._stub(worker).execute(request, timeout=_STEP_SECONDS)))
            control.gauges[worker] = lambda: 1.0
            return outcome

        def interrupt() -> None:
            for worker in calls:
                in_background(self._interrupt, worker, control.owner)

        control.on_cancel = interrupt
        if control.cancelled.is_set():
            interrupt()
        return on_each_worker(self._pool, execute_on, list(calls), control)

    def _gauge(self, worker: str, owner: str) -> float:
        with contextlib.suppress(Error):
            return float(self._stub(worker).gauge(StepCalls(owner=owner), timeout=_GAUGE_SECONDS).fraction)
        return 0.0

    def _interrupt(self, worker: str, owner: str) -> None:
        self._stub(worker).interrupt(StepCalls(owner=owner), timeout=_SHORT_SECONDS)

    @abc.abstractmethod
    def _workers(self) -> list[str]: ...

    @abc.abstractmethod
    def _stub(self, worker: str) -> Any: ...


class GrpcExecutor(StepsExecutor):
    def __init__(self, registry: Registry, links: Links, term: int) -> None:
        super().__init__(term)
        self._registry, self._links = registry, links

    def _workers(self) -> list[str]:
        return [worker.id for worker in self._registry.view.live_workers]

    def _stub(self, worker: str) -> Any:
        member = self._registry.view.worker(worker)
        if member is None:
            raise Unavailable(f"{worker} has left the cluster")
        return self._links.to(member).stub(STEPS)
