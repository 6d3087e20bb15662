"""The executor interface, and its form for one process."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, Protocol

from mixwell_core.batch.memory import Memory
from mixwell_core.batch.sharded import Ref
from mixwell_core.batch.worker import Call, Capacity, Here, Outcome, Worker
from mixwell_core.errors import Cancelled


@dataclass
class Control:
    """The line between a job and the calls that it has in flight."""

    owner: str
    all_or_none: bool = True  # whether one worker's failure stops the others
    cancelled: threading.Event = field(default_factory=threading.Event)
    # For each busy worker, a function that tells which fraction of its calls is done.
    gauges: dict[str, Callable[[], float]] = field(default_factory=dict)
    on_cancel: Callable[[], None] = lambda: None  # set by an executor whose workers cannot see the event

    def cancel(self) -> None:
        self.cancelled.set()
        self.on_cancel()


class Executor(Protocol):
    """All that a job needs of a cluster. `Run` builds placing, broadcasting and reducing on it."""

    def capacities(self) -> list[Capacity]:
        """The live workers, in a stable order."""

    def execute(self, calls: Mapping[str, Sequence[Call]], control: Control) -> dict[str, Outcome]:
        """Run each worker's calls in order, all workers at once. Raises `Unavailable` if one is lost."""


def on_each_worker(
    pool: ThreadPoolExecutor, function: Callable[[str], Outcome], workers: Sequence[str], control: Control
) -> dict[str, Outcome]:
    """Call `function` for all workers at once. If one fails, the others are stopped and waited for."""
    if len(workers) == 1:
        return {workers[0]: function(workers[0])}
    futures: dict[str, Future[Outcome]] = {worker: pool.submit(function, worker) for worker in workers}
    if wait(futures.values(), return_when=FIRST_EXCEPTION).not_done and control.all_or_none:
        control.cancel()
    errors = [error for future in futures.values() if (error := future.exception())]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, Cancelled))
    return {worker: future.result() for worker, future in futures.items()}


class ThreadExecutor:
    """Workers in this process. They hand each other their blocks as they are, with no copy."""

    def __init__(
        self, workers: int | Worker = 1, threads: int | None = None, memory: int | None = None
    ) -> None:
        if isinstance(workers, Worker):
            self.workers = {workers.id: workers}
        else:
            names = [f"worker-{number}" for number in range(workers)]
            self.workers = {name: Worker(name, self._fetch, Memory(memory), threads) for name in names}
        self._pool = ThreadPoolExecutor(4 * len(self.workers), "mixwell-step")

    def capacities(self) -> list[Capacity]:
        return [worker.capacity() for worker in self.workers.values()]

    def execute(self, calls: Mapping[str, Sequence[Call]], control: Control) -> dict[str, Outcome]:
        def execute_on(name: str) -> Outcome:
            here = Here(self.workers[name], control.owner, control.cancelled)
            control.gauges[name] = lambda: here.fraction_done
            return here.execute(calls[name])

        return on_each_worker(self._pool, execute_on, list(calls), control)

    def close(self) -> None:
        self._pool.shutdown()
        for worker in self.workers.values():
            worker.close()

    def _fetch(self, ref: Ref) -> Any:
        return self.workers[ref.worker].read(ref)
