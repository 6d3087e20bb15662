"""What a connection needs of the embedded engine or of a cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from google.protobuf.descriptor import ServiceDescriptor

from mixwell_core.batch.blocks import Allocate
from mixwell_core.errors import Error
from mixwell_core.examples import Answers, Examples, Targets
from mixwell_proto.calls import Stub
from mixwell_proto.v1.batch_pb2 import DownloadRequest, Place

Result = TypeVar("Result")


@dataclass(slots=True)
class Target:
    """The model that a handle addresses. The transport keeps it up to date from the replies."""

    name: str
    id: str
    has_unmixed_writes: bool = False  # on workers that this handle's reads may not meet


class Transport(Protocol):
    shares_memory: bool  # whether arrays pass to the worker and back without a copy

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

    def upload(self, place: Place, value: Any, *, lend: bool) -> Place:
        """Leave a value with a worker. To `lend` it spares the copy where memory is shared."""

    def download(self, request: DownloadRequest, empty: Allocate) -> Any:
        """Where memory is shared, the worker's own arrays; else arrays from `empty`."""

    def close(self) -> None: ...
