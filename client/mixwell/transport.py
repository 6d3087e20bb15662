"""What a connection needs of the embedded engine or of a cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

from google.protobuf.descriptor import ServiceDescriptor

from mixwell_core.errors import Error
from mixwell_core.examples import Answers, Examples, Targets
from mixwell_proto.calls import Stub

Result = TypeVar("Result")


@dataclass(slots=True)
class Target:
    """The model that a handle addresses. The transport keeps it up to date from the replies."""

    name: str
    id: str
    has_unmixed_writes: bool = False  # on workers that this handle's reads may not meet


class Transport(Protocol):
    def call(
        self, service: ServiceDescriptor, use: Callable[[Stub], Result], *, retry: bool = True
    ) -> Result:
        """`use(stub)`, again on each Unavailable until the connection's timeout."""

    def train(self, model: Target, lessons: Iterable[tuple[Examples, Targets]]) -> Iterator[Error | None]:
        """The outcome of each batch that was sent. After a failure, or an error of `lessons`, no more are sent."""

    def train_one(self, model: Target, examples: Examples, targets: Targets) -> None: ...

    def predict(self, model: Target, batches: Iterable[Examples], scores: bool) -> Iterator[Answers]: ...

    def predict_one(self, model: Target, examples: Examples, scores: bool) -> Answers:
        """On the worker that `train_one` uses."""

    def close(self) -> None: ...
