"""What the roles count, and the samples in which they report it. Counting is cheap enough for every call."""

import bisect
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mixwell_cluster.registry import Registry
from mixwell_proto.v1.models_pb2 import Member

# Of durations, in seconds: three steps for each factor of ten.
BOUNDS = (*(float(f"{step}e{power}") for power in range(-4, 2) for step in (1, 2.5, 5)), float("inf"))


class Durations(NamedTuple):
    counts: list[int]  # for each bound, of those that it is the first to cover
    seconds: float


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    help: str

    def __call__(self, value: float | Durations, **labels: str) -> "Sample":
        return Sample(self, labels, value)


class Sample(NamedTuple):
    metric: Metric
    labels: dict[str, str]
    value: float | Durations


Sampler = Callable[[], Iterable[Sample]]


class Tally:
    """Of one kind of exchange: how long each took, the bytes each way, and the failures by their kind."""

    def __init__(self) -> None:
        self.received = self.sent = 0
        self.failures: dict[str, int] = {}
        self._counts, self._seconds = [0] * len(BOUNDS), 0.0
        self._lock = threading.Lock()

    def add(self, seconds: float, received: int = 0, sent: int = 0, failure: str | None = None) -> None:
        bucket = bisect.bisect_left(BOUNDS, seconds)
        with self._lock:
            self._counts[bucket] += 1
            self._seconds += seconds
            self.received += received
            self.sent += sent
            if failure:  # a new dict, so that readers need no lock
                self.failures = self.failures | {failure: self.failures.get(failure, 0) + 1}

    def add_bytes(self, received: int = 0, sent: int = 0) -> None:
        with self._lock:
            self.received += received
            self.sent += sent

    @property
    def durations(self) -> Durations:
        with self._lock:
            return Durations(list(self._counts), self._seconds)


MEMBERS = Metric("mixwell_members", "gauge", "The members that the registry lists.")
ABSENT = Metric("mixwell_absent_workers", "gauge", "Workers that are down and may hold unmixed batches.")


def role_of(member: Member) -> str:
    return Member.Role.Name(member.role).removeprefix("ROLE_").lower()


def of_member(member: Member, *samplers: Sampler) -> Sampler:
    """One process may play several roles, so each sample names its own."""
    own = {"role": role_of(member), "member": member.id}
    return lambda: [sample._replace(labels=own | sample.labels) for take in samplers for sample in take()]


def membership(registry: Registry) -> Iterator[Sample]:
    view = registry.view
    for role in "worker", "proxy", "coordinator":
        members = [member for member in view.members if role_of(member) == role]
        for name, state in Member.State.items():
            yield MEMBERS(
                sum(member.state == state for member in members),
                of=role,
                state=name.removeprefix("STATE_").lower(),
            )
    yield ABSENT(len(view.absent_workers))
