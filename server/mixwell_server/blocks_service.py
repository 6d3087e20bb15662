"""The worker's side of the batch path: it keeps blocks, hands them out, and runs steps on them."""

import abc
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty

from mixwell_cluster.links import Links
from mixwell_cluster.registry import Deposed, Registry
from mixwell_cluster.registry.view import MATRICES, MEMBERS
from mixwell_core.batch.block_files import BlockFiles
from mixwell_core.batch.memory import Memory
from mixwell_core.batch.sharded import UPLOAD, Ref
from mixwell_core.batch.worker import Here, Worker
from mixwell_core.errors import InvalidInput, Unavailable
from mixwell_core.spec import Limits
from mixwell_proto import parcels
from mixwell_proto.calls import Stub
from mixwell_proto.services import TRANSFER
from mixwell_proto.v1.batch_pb2 import (
    Capacity,
    DownloadRequest,
    MatrixRecord,
    Parcel,
    Place,
    StepCalls,
    StepProgress,
)

_REMEMBERED_OWNERS = 1024


class Blocks(abc.ABC):
    """The Transfer and Steps services."""

    def __init__(self, worker_id: str, memory: Memory, threads: int | None) -> None:
        self.worker = Worker(worker_id, self._fetch, memory, threads)
        self._lock = threading.Lock()
        self._term = 0
        self._running: dict[Here, threading.Event] = {}
        self._interrupted: OrderedDict[str, None] = OrderedDict()  # an interruption may overtake its calls

    def upload(self, stream: Iterator[Parcel]) -> Place:
        head = next(stream, Parcel())
        if not re.fullmatch("[0-9a-f]{32}", head.place.key):
            raise InvalidInput("an upload must name the id that was reserved for it")
        value = parcels.read(
            head, stream, self.worker.memory.empty, plain=True, limit=parcels.MAX_UPLOAD_BYTES
        )
        if isinstance(value, dict) and "indptr" in value and isinstance(value.get("data"), np.ndarray):
            value["data"] = self.worker.memory.ones_shared(value["data"])
        return self.receive(head.place, value)

    def receive(self, place: Place, value: Any) -> Place:
        return Place(worker=self.worker.id, key=self.worker.keep(UPLOAD + place.key, value).key)

    def download(self, request: DownloadRequest) -> Iterator[Parcel]:
        return parcels.in_pieces(self.look_up(request))

    def look_up(self, request: DownloadRequest) -> Any:
        if len(request.rows) not in (0, 2):
            raise InvalidInput("a range of rows has two bounds")
        span = (request.rows[0], request.rows[1]) if request.rows else None
        return self.worker.read(Ref(self.worker.id, request.place.key, span=span))

    def offer(self, _: Empty) -> Capacity:
        own = self.worker.capacity()
        return Capacity(
            threads=own.threads, memory_bytes=own.memory, free_disk_bytes=own.free_disk, disk=own.disk
        )

    def execute(self, request: StepCalls) -> Parcel:
        cancelled = threading.Event()
        here = Here(self.worker, request.owner, cancelled)
        with self._lock:
            if request.term < self._term:
                raise Deposed(f"term {request.term} is over")
            if request.term > self._term:
                self._term = request.term
                self._cancel_all()
            if request.owner in self._interrupted:
                cancelled.set()
            self._running[here] = cancelled
        try:
            outcome = here.execute(parcels.read(request.calls, empty=self.worker.memory.empty))
        finally:
            with self._lock:
                del self._running[here]
        return parcels.whole([outcome.results, outcome.bytes_fetched])

    def gauge(self, request: StepCalls) -> StepProgress:
        with self._lock:
            fractions = [here.fraction_done for here in self._running if here.owner == request.owner]
        return StepProgress(fraction=min(fractions, default=0))

    def interrupt(self, request: StepCalls) -> Empty:
        with self._lock:
            self._interrupted[request.owner] = None
            if len(self._interrupted) > _REMEMBERED_OWNERS:
                self._interrupted.popitem(last=False)
            for here, cancelled in self._running.items():
                if here.owner == request.owner:
                    cancelled.set()
        return Empty()

    def close(self) -> None:
        with self._lock:
            self._cancel_all()
        self.worker.close()

    def _cancel_all(self) -> None:
        for cancelled in self._running.values():
            cancelled.set()

    def _fetch(self, ref: Ref) -> Any:
        request = DownloadRequest(place=Place(worker=ref.worker, key=ref.key), rows=ref.span)
        stream = self._transfers(ref.worker).download(request, timeout=parcels.TRANSFER_SECONDS)
        return parcels.read_stream(stream, self.worker.memory.empty)

    @abc.abstractmethod
    def _transfers(self, worker: str) -> Stub:
        """A peer's Transfer service."""


class BlocksService(Blocks):
    """Of a worker that finds its peers in the registry."""

    def __init__(
        self,
        registry: Registry,
        links: Links,
        worker_id: str,
        folder: Path | None,
        limits: Limits,
    ) -> None:
        self._registry, self._links = registry, links
        super().__init__(worker_id, Memory(limits.memory, folder), limits.threads)
        self.worker.files = BlockFiles(folder / "blocks") if folder else None

    def await_handover(self, seconds: float) -> bool:
        """While draining: wait until a worker that stays has each block that could not be computed again."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            view = self._registry.refresh(MATRICES)
            staying = {worker.id for worker in view.ready_workers}
            matrices = [
                r.matrix for r in view.records(MATRICES, MatrixRecord).values() if not r.HasField("recipe")
            ]
            holders = [piece.workers for m in matrices for piece in (*m.shards, *m.extras.values())]
            if not (
                staying
                and view.leader
                and any(self.worker.id in h and staying.isdisjoint(h) for h in holders)
            ):
                return True
            time.sleep(0.05)
        return False

    def _transfers(self, worker: str) -> Stub:
        peer = self._registry.view.worker(worker) or self._registry.refresh(MEMBERS).worker(worker)
        if peer is None:
            raise Unavailable(f"{worker} has left the cluster")
        return self._links.to(peer).stub(TRANSFER)
