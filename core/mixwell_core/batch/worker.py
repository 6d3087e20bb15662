"""What runs steps and keeps their values: the same class behind threads, gRPC or any other executor."""

import itertools
import logging
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixwell_core.batch.block_files import BlockFiles
from mixwell_core.batch.blocks import Block, Csr, size_of, stack_rows, stored_entries
from mixwell_core.batch.crew import Crew
from mixwell_core.batch.devices import CPU, Device
from mixwell_core.batch.memory import Memory
from mixwell_core.batch.registry import find_step
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.errors import Cancelled, DamagedData, InvalidInput, Unavailable
from mixwell_core.priority import JOBS, behind_calls

log = logging.getLogger(__name__)
_PLAIN = {int, float, bool, str, type(None), np.ndarray}
Call = tuple[str, Sequence[Any]]  # a step's name and its arguments


class BlockLost(Unavailable):
    """A worker no longer has a value that it kept."""


@dataclass(frozen=True)
class Capacity:
    """What a planner knows of a worker."""

    id: str
    threads: int
    memory: int
    free_disk: int
    disk: str  # the same for workers that share one


@dataclass
class Outcome:
    """What a worker's calls returned, and what they cost."""

    results: list[Any] = field(default_factory=list)
    bytes_fetched: int = 0


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Worker:
    def __init__(
        self,
        id: str,
        fetch_remote: Callable[[Ref], Any],
        memory: Memory,
        threads: int | None = None,
    ) -> None:
        self.id = id
        self.memory = memory
        self.threads = threads or available_cores()
        self.fetch_remote = fetch_remote
        self.values: dict[str, Any] = {}
        self.files: BlockFiles | None = None  # where the blocks of named matrices outlast a restart
        self._loading = threading.Lock()
        self.pool = Crew(self.threads)

    def capacity(self) -> Capacity:
        return Capacity(self.id, self.threads, self.memory.budget, self.memory.free_disk, self.memory.disk)

    def keep(self, owner: str, value: Any) -> Ref:
        """Hold a value under a new key that starts with its owner, a job or an upload."""
        key = f"{owner}.{secrets.token_hex(8)}"
        self.values[key] = value
        if not isinstance(value, Block):
            return Ref(self.id, key)
        sparse = isinstance(value, Csr)
        return Ref(self.id, key, value.shape, stored_entries(value), value.nbytes, value.dtype.name, sparse)

    def read(self, ref: Ref) -> Any:
        try:
            value = self.values[ref.key]
        except KeyError:
            value = self._load(ref.key)
        if ref.span and not isinstance(value, Block | list):
            raise InvalidInput(f"{ref.key} has no rows")
        return value if ref.span is None else value[slice(*ref.span)]

    def keys(self) -> list[str]:
        return list(self.values.copy().keys() | (self.files.keys.copy() if self.files else set()))

    def drop(self, key: str) -> None:
        with self._loading:
            self.values.pop(key, None)
            if self.files:
                self.files.delete(key)

    def _load(self, key: str) -> Any:
        with self._loading:
            if key in self.values:
                return self.values[key]
            if not (self.files and key in self.files.keys):
                raise BlockLost(f"{self.id} no longer holds the block {key[:80]}")
            try:
                self.values[key] = self.files.read(key, self.memory.empty)
            except DamagedData as error:
                log.error("%s", error)
                self.files.keys.discard(key)  # the file stays; a copy from a peer will replace it
                raise BlockLost(str(error)) from None
            return self.values[key]

    def close(self) -> None:
        self.pool.dismiss()
        self.values.clear()


class Here:
    """A step's view of the worker that runs it."""

    def __init__(self, worker: Worker, owner: str, cancelled: threading.Event) -> None:
        self.worker = worker
        self.owner = owner
        self.threads = worker.threads
        self.memory = worker.memory
        self.device: Device = CPU
        # Anything large comes from these two, so that it counts against the budget.
        self.empty, self.zeros = worker.memory.empty, worker.memory.zeros
        self._cancelled = cancelled
        self._fetched: list[int] = []
        self._calls_done, self._calls, self._within_call = 0, 1, 0.0
        self._reporter = threading.Lock()

    @behind_calls(JOBS)
    def execute(self, calls: Sequence[Call]) -> Outcome:
        """Run the calls in order."""
        results = []
        self._calls = max(len(calls), 1)
        for name, args in calls:
            self.check()
            results.append(find_step(name)(self, *self._resolve(args)))
            self._calls_done, self._within_call = len(results), 0.0
        return Outcome(results, sum(self._fetched))

    @property
    def fraction_done(self) -> float:
        return (self._calls_done + self._within_call) / self._calls

    def report(self, fraction: float) -> None:
        """Tell how much of a long step is done."""
        self._within_call = fraction

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled("the job was cancelled")

    def keep(self, value: Any) -> Ref:
        """Leave a value on this worker, uncopied, until it is freed or the job ends."""
        return self.worker.keep(self.owner, value)

    def fetch(self, ref: Ref) -> Any:
        """The value as it is now: the object itself if it is here, else straight from its worker."""
        if ref.worker == self.worker.id or ref.key in self.worker.values:  # a stored matrix's second copy
            return self.worker.read(ref)
        self.check()
        value = self.worker.fetch_remote(ref)
        self._fetched.append(size_of(value))
        return value

    def rows(self, matrix: Sharded, start: int = 0, stop: int | None = None) -> Any:
        """These rows as one block, which is a view if one shard on this worker holds them all."""
        pieces = matrix.pieces(start, matrix.shape[0] if stop is None else stop)
        return stack_rows([self.fetch(piece) for piece in pieces], self.empty)

    def parallel(
        self,
        function: Callable[..., Any],
        items: Iterable[Any],
        *,
        scratch: Callable[[], Any] | None = None,
        report: bool = False,
    ) -> list[Any]:
        """[function(item) for item in items] on this worker's cores, each taking the next item when free.

        With `scratch`, each thread makes one and calls function(item, its scratch).
        With `report`, the items done are the step's progress, unless an enclosing call reports already.
        """
        work = list(items)
        if len(work) == 1:
            self.check()
            return [function(work[0], scratch()) if scratch else function(work[0])]
        results: list[Any] = [None] * len(work)
        tickets, failed = itertools.count(), threading.Event()

        report = report and len(work) > 1 and self._reporter.acquire(blocking=False)

        def drain() -> None:
            extra: tuple[Any, ...] = ()
            try:
                while (index := next(tickets)) < len(work) and not failed.is_set():
                    self.check()
                    if scratch and not extra:
                        extra = (scratch(),)
                    results[index] = function(work[index], *extra)
                    if report:
                        self.report(max(self._within_call, (index + 1) / len(work)))
            except BaseException:
                failed.set()
                raise

        # The caller works too and waits only for helpers that started, so calls may nest.
        helpers = [self.worker.pool.submit(drain) for _ in range(min(self.threads, len(work)) - 1)]
        try:
            drain()
        finally:
            errors = [helper.exception() for helper in helpers if not helper.cancel()]
            if report:
                self._reporter.release()
        for error in filter(None, errors):
            raise error
        return results

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, Ref):
            return value if value.deferred else self.fetch(value)
        if type(value) in (list, tuple):
            return type(value)([item if type(item) in _PLAIN else self._resolve(item) for item in value])
        if isinstance(value, dict):
            return {name: self._resolve(item) for name, item in value.items()}
        return value
