"""Calls a service by its descriptor, over gRPC or within this process.

A service is implemented by a plain object. Its methods have the RPCs' names in snake case, take and return
messages (iterators of them for streams), and raise Mixwell's errors. A stub has the same methods.
"""

import functools
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from mixwell_core.errors import Unavailable
from mixwell_proto import wire
from mixwell_proto.channels import Access
from mixwell_proto.errors import from_rpc_error

DEFAULT_SECONDS = 120.0
ROUTE, FIRST_BATCH = "mixwell-route", "mixwell-first-batch"
Metadata = tuple[tuple[str, str], ...]


@functools.cache
def python_name(method: MethodDescriptor) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()


def shape_of(method: MethodDescriptor) -> str:
    """gRPC's name for the kind of call, such as "unary_stream"."""
    return "_".join(
        "stream" if streams else "unary" for streams in (method.client_streaming, method.server_streaming)
    )


def path_of(method: MethodDescriptor) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"


class Stub:
    """Each method also takes `timeout=`, in seconds."""

    def __init__(
        self, service: ServiceDescriptor, make_call: Callable[[MethodDescriptor], Callable[..., Any]]
    ) -> None:
        self._calls = {python_name(method): make_call(method) for method in service.methods}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        try:
            return self._calls[name]
        except KeyError:
            raise AttributeError(name) from None


class Link(Protocol):
    def stub(self, service: ServiceDescriptor) -> Stub: ...


class DirectLink:
    """To objects in this process. Nothing is serialised, so neither side may change a message afterwards."""

    def __init__(self, services: Mapping[ServiceDescriptor, object]) -> None:
        self._services = services
        self.stub = functools.cache(self._stub)

    def _stub(self, service: ServiceDescriptor) -> Stub:
        def make_call(method: MethodDescriptor) -> Callable[..., Any]:
            return lambda request, timeout=None: getattr(self._services[service], python_name(method))(
                request
            )

        return Stub(service, make_call)


class GrpcLink:
    def __init__(self, address: str, access: Access) -> None:
        self.address = address
        self._channel = access.channel(address)
        self._metadata = access.metadata
        self._stubs: dict[tuple[str, bool], Stub] = {}

    def stub(self, service: ServiceDescriptor, *, raw: bool = False) -> Stub:
        """A `raw` stub takes and returns serialised messages."""
        key = service.full_name, raw
        if key not in self._stubs:
            self._stubs[key] = Stub(service, functools.partial(self._make_call, raw=raw))
        return self._stubs[key]

    def stream(self, method: MethodDescriptor, metadata: Metadata, timeout: float) -> "Stream":
        requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        replies = self._start(
            self._channel.stream_stream(path_of(method)), iter(requests.get, None), timeout, metadata
        )
        return Stream(self.address, requests, replies)

    def close(self) -> None:
        self._channel.close()

    def _make_call(self, method: MethodDescriptor, raw: bool) -> Callable[..., Any]:
        codecs = () if raw else (wire.serialiser(method.input_type), wire.parser(method.output_type))
        rpc = getattr(self._channel, shape_of(method))(path_of(method), *codecs)

        def call(request: Any, timeout: float = DEFAULT_SECONDS) -> Any:
            reply = self._start(rpc, request, timeout, ())
            return self._replies(reply) if method.server_streaming else reply

        return call

    def _start(self, rpc: Any, request: Any, timeout: float, metadata: Metadata) -> Any:
        try:
            return rpc(request, timeout=timeout, metadata=self._metadata + metadata)
        except grpc.RpcError as error:
            raise from_rpc_error(error, self.address) from None
        except ValueError as error:  # how gRPC says that the channel has been closed
            raise Unavailable(f"no link to {self.address} ({error})") from None

    def _replies(self, call: Any) -> Iterator[Any]:
        try:
            yield from call
        except grpc.RpcError as error:
            raise from_rpc_error(error, self.address) from None
        finally:
            call.cancel()


class Stream:
    """A two-way stream of serialised messages with one reply for each request."""

    def __init__(self, address: str, requests: "queue.SimpleQueue[bytes | None]", replies: Any) -> None:
        self.address = address
        self.opened_at = time.monotonic()
        self.send: Callable[[bytes], None] = requests.put
        self._requests, self._replies = requests, replies
        self._ended = ended = threading.Event()

        def end() -> None:
            ended.set()
            requests.put(None)  # lets gRPC's sending thread go

        if not replies.add_callback(end):
            end()

    @property
    def is_open(self) -> bool:
        return not self._ended.is_set()

    def receive(self) -> bytes:
        try:
            return next(self._replies)
        except grpc.RpcError as error:
            self.close()
            raise from_rpc_error(error, self.address) from None
        except StopIteration:
            self.close()
            raise Unavailable(f"{self.address} closed the stream") from None

    def close(self) -> None:
        self._ended.set()
        self._replies.cancel()
        self._requests.put(None)
