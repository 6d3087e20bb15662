"""A job's view of the cluster: place shards, run steps, broadcast, reduce, and report progress."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

from mixwell_core.batch.blocks import Block, row_cuts, stack_rows
from mixwell_core.batch.executor import Control, Executor
from mixwell_core.batch.options import DEFAULT_FAN_OUT
from mixwell_core.batch.registry import step, step_name
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Call, Here
from mixwell_core.errors import Cancelled, LimitExceeded

Step = Callable[..., Any]
Task = tuple[str, Step, Sequence[Any]]  # a worker, a step and its arguments

CHECKPOINT_SECONDS = 5.0
CONVERGENCE_POINTS = 48


@dataclass(frozen=True)
class Each:
    """An argument of `Run.map` with its own value for each task."""

    values: Sequence[Any]


@step
def keep(here: Here, value: Any) -> Ref:
    return here.keep(value)


@step
def identity(here: Here, value: Any) -> Any:
    return value


@step
def keep_rows(here: Here, matrix: Sharded, start: int, stop: int) -> Ref:
    return here.keep(here.rows(matrix, start, stop))


@step
def keep_stacked(here: Here, blocks: list[Block]) -> Ref:
    return here.keep(stack_rows(blocks, here.empty))


@step
def free(here: Here, keys: list[str]) -> None:
    for key in keys:
        here.worker.drop(key)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple | list):
        return type(left)(map(_add, left, right))
    return left + right


def total(parts: Iterable[Any]) -> Any:
    """Their sum, in order. Tuples are added item by item, and a single part is returned as it is."""
    return reduce(_add, parts)


class Run:
    """One attempt at a job. If a worker is lost the driver is called again, with a new `Run`."""

    def __init__(
        self,
        executor: Executor,
        control: Control | None = None,
        resume: Any = None,
        save: Callable[[Any], None] | None = None,
    ) -> None:
        self._executor = executor
        self.control = control or Control(secrets.token_hex(8))
        self.capacities = executor.capacities()
        self.workers = [capacity.id for capacity in self.capacities]
        self.resume = resume  # the last checkpoint of an earlier attempt, or None
        self._save, self._next_save = save, time.monotonic() + CHECKPOINT_SECONDS
        self._unwanted: dict[str, list[str]] = defaultdict(list)
        self._fraction, self._phase_end = 0.0, 0.0
        self.message = ""
        self.figures: dict[str, float] = {}
        self._residuals: list[float] = []
        self.rounds = self.bytes_moved = self._asides = 0
        self.work = dict.fromkeys(self.workers, 0)  # scalar products, where a job counts them
        self.phase_seconds: dict[str, float] = defaultdict(float)

    def call(self, tasks: Sequence[Task]) -> list[Any]:
        """One round: each worker runs its tasks in order, all workers at once. Returns their results."""
        if self.control.cancelled.is_set():
            raise Cancelled("the job was cancelled")
        calls: dict[str, list[Call]] = defaultdict(list)
        while self._unwanted:
            worker, keys = self._unwanted.popitem()
            calls[worker].append((step_name(free), [keys]))
        positions = []
        for worker, function, args in tasks:
            positions.append((worker, len(calls[worker])))
            calls[worker].append((step_name(function), args))
        self.rounds += 1
        try:
            outcomes = self._executor.execute(calls, self.control)
            if self._phase_end > self._fraction:
                self._fraction = self.fraction
        finally:
            self.control.gauges.clear()
        self.bytes_moved += sum(outcome.bytes_fetched for outcome in outcomes.values())
        return [outcomes[worker].results[position] for worker, position in positions]

    def map(self, function: Step, over: Sequence[Ref], *args: Any) -> list[Any]:
        """function(here, value, *args) for each value in `over`, on the worker that holds it.

        An array among `args` is broadcast: it travels once to each worker. Steps must not change it.
        """
        return self.call(
            [
                (ref.worker, function, [ref, *[a.values[index] if type(a) is Each else a for a in args]])
                for index, ref in enumerate(over)
            ]
        )

    def sum(self, function: Step, over: Sequence[Ref], *args: Any) -> Any:
        """`map`, with the results added in order."""
        return total(self.map(function, over, *args))

    def spread(
        self, wanted: Sequence[tuple[Ref, Sequence[str]]], fan_out: int = DEFAULT_FAN_OUT
    ) -> list[dict[str, Ref]]:
        """Copy each value to the workers that want it, as a tree: none sends it more than `fan_out` times.

        Returns for each value its reference on every holder, the first one included.
        """
        copies = [{ref.worker: ref} for ref, _ in wanted]
        # The holders in breadth-first order: the parent of holder i is holder (i - 1) // fan_out.
        trees = [list(dict.fromkeys([ref.worker, *workers])) for ref, workers in wanted]
        start = 1
        while any(len(tree) > start for tree in trees):
            stop = start * fan_out + 1
            edges = [
                (held, tree[child], held[tree[(child - 1) // fan_out]])
                for held, tree in zip(copies, trees, strict=True)
                for child in range(start, min(stop, len(tree)))
            ]
            made = self.call([(child, keep, [source]) for _, child, source in edges])
            for (held, child, _), ref in zip(edges, made, strict=True):
                held[child] = ref
            start = stop
        return copies

    def broadcast(
        self,
        matrix: Sharded,
        workers: Sequence[str],
        fan_out: int = DEFAULT_FAN_OUT,
        join: Step = keep_stacked,
        *args: Any,
    ) -> dict[str, Ref]:
        """Give each of these workers the whole matrix: as one block, or as `join(here, shards, *args)` keeps it."""
        copies = self.spread([(shard, workers) for shard in matrix.shards], fan_out)
        whole = self.call([(worker, join, [[held[worker] for held in copies], *args]) for worker in workers])
        self.free([ref for held in copies for ref in list(held.values())[1:]])
        return dict(zip(workers, whole, strict=True))

    def place(self, block: Block) -> Sharded:
        """Shard a block that the driver has, evenly over the workers."""
        ranges = pairwise(row_cuts(block, len(self.workers)))
        tasks = [(worker, keep, [block[a:b]]) for worker, (a, b) in zip(self.workers, ranges, strict=False)]
        return Sharded.of(self.call(tasks))

    def reshard(self, matrix: Sharded, cuts: Sequence[int], workers: Sequence[str]) -> Sharded:
        """The same matrix with the rows from cuts[i] up to cuts[i + 1] on workers[i]."""
        ranges = zip(workers, pairwise(cuts), strict=False)
        return Sharded.of(self.call([(worker, keep_rows, [matrix, a, b]) for worker, (a, b) in ranges]))

    def fetch(self, ref: Ref) -> Any:
        """Bring a value to the driver. It must not be changed."""
        return self.call([(ref.worker, identity, [ref])])[0]

    def gather(self, matrix: Sharded) -> Any:
        """Bring a small matrix to the driver as one block. It must not be changed."""
        return stack_rows(self.map(identity, matrix.shards))

    def free(self, refs: Sequence[Ref]) -> None:
        """Drop values before the job ends, at the start of the next round. A job's inputs are spared."""
        for ref in refs:
            if ref.key.startswith(f"{self.control.owner}."):
                self._unwanted[ref.worker].append(ref.key)

    @property
    def room(self) -> int:
        """The bytes that the workers' memory and free disk hold. A disk that several share counts once."""
        disks = {capacity.disk: capacity.free_disk for capacity in self.capacities}
        return sum(capacity.memory for capacity in self.capacities) + sum(disks.values())

    def require_room(self, nbytes: float, what: str) -> None:
        """Refuse work whose blocks would fit neither in the workers' memory nor on their disks."""
        if nbytes > self.room:
            raise LimitExceeded(
                f"{what} needs about {nbytes / 1e9:,.1f} GB, "
                f"but the workers have {self.room / 1e9:,.1f} GB of memory and free disk"
            )

    def progress(self, fraction: float, message: str = "", **figures: float) -> None:
        """Tell how far the job is, with figures such as its iteration and residual."""
        self._fraction = self._phase_end = fraction
        self.message, self.figures = message, figures
        if "residual" in figures:
            self._residuals.append(figures["residual"])

    @property
    def convergence(self) -> list[float]:
        """The residuals so far, thinned evenly to a few dozen that end with the latest."""
        return self._residuals[:: -(len(self._residuals) // CONVERGENCE_POINTS + 1)][::-1]

    @contextmanager
    def phase(self, name: str, until: float) -> Iterator[None]:
        """Time a part of the job, during which the steps' own reports move progress up to `until`."""
        if self._asides:
            yield
            return
        self.message, self._phase_end, started = name, until, time.perf_counter()
        yield
        self.phase_seconds[name] += time.perf_counter() - started
        self._fraction = until

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Run another job's driver as a small part of this one: its phases count as no progress."""
        self._asides += 1
        try:
            yield
        finally:
            self._asides -= 1

    @property
    def fraction(self) -> float:
        # Read first: gauges answer slowly, and a finished round's must not be applied to the next phase.
        start, end = self._fraction, self._phase_end
        gauges = list(self.control.gauges.values())
        done = sum(gauge() for gauge in gauges) / max(len(gauges), 1)
        return start + done * max(end - start, 0.0)

    def checkpoint(self, state: Callable[[], Any]) -> None:
        """Offer what a later attempt could resume from. `state` is called only every few seconds.

        It returns fresh arrays and scalars, no references, and must not depend on the sharding.
        """
        if self._save and (started := time.monotonic()) >= self._next_save:
            self._save(state())
            now = time.monotonic()
            self._next_save = now + max(CHECKPOINT_SECONDS, 20 * (now - started))
