"""The Online service of a proxy: it passes batches to the workers unparsed, and their replies back in order."""

import itertools
import threading
import uuid
from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.descriptor import MethodDescriptor

from mixwell_cluster.links import GrpcLinks
from mixwell_cluster.registry import Registry
from mixwell_cluster.registry.view import View
from mixwell_cluster.threads import ahead
from mixwell_core.errors import Cancelled, Error, InvalidInput, LimitExceeded, StorageFailure, Unavailable
from mixwell_core.spec import Limits
from mixwell_proto.calls import FIRST_BATCH, ROUTE, Metadata, Stream
from mixwell_proto.errors import failure_in, to_failure
from mixwell_proto.services import ONLINE
from mixwell_proto.v1.models_pb2 import Member
from mixwell_proto.v1.online_pb2 import TrainReply
from mixwell_proxy.routing import ranked

MAX_IN_FLIGHT = 32  # on one stream; beyond it, flow control holds the client back
_LONGEST_STREAM_SECONDS = 86400


class Relay:
    def __init__(self, registry: Registry, links: GrpcLinks, limits: Limits) -> None:
        self._parts = registry, links, limits

    def train(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        return _Session(*self._parts, ONLINE.methods_by_name["Train"], context).answer(requests)

    def predict(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        return _Session(*self._parts, ONLINE.methods_by_name["Predict"], context).answer(requests)


class _Sent(NamedTuple):
    request: bytes
    workers: list[Member]  # in order of preference; it went to the first
    stream: Stream | Error


class _Session:
    """One client stream, with a stream of its own to each worker so that its batches stay in order there."""

    def __init__(
        self, registry: Registry, links: GrpcLinks, limits: Limits, method: MethodDescriptor, context: Any
    ) -> None:
        self._registry, self._links, self._method, self._context = registry, links, method, context
        self._limits = limits
        metadata = dict(context.invocation_metadata())
        self._route = metadata.get(ROUTE) or uuid.uuid4().hex
        self._first_batch = metadata.get(FIRST_BATCH)
        if self._first_batch is not None and not (
            self._first_batch.isdecimal() and len(self._first_batch) < 20
        ):
            raise InvalidInput(f"{FIRST_BATCH} must be a whole number")
        self._lock = threading.Lock()
        self._streams: dict[str, Stream] = {}
        self._retry: Stream | None = None
        self._ranked_for: tuple[View, str] | None = None
        self._ranking: list[Member] = []
        self._closed = False
        context.add_callback(self._close)

    def answer(self, requests: Iterator[bytes]) -> Iterator[bytes]:
        if self._first_batch is None:
            sent = map(self._send, requests, itertools.repeat(self._route))
            return map(self._receive, sent)
        keys = (f"{self._route}/{number}" for number in itertools.count(int(self._first_batch)))
        return map(self._receive, ahead(map(self._send, requests, keys), MAX_IN_FLIGHT))

    def _send(self, request: bytes, key: str) -> _Sent:
        view = self._registry.view
        if self._ranked_for != (view, key):  # a pinned stream asks the same each time
            self._ranked_for, self._ranking = (view, key), ranked(view.ready_workers, key)
        workers = self._ranking
        try:
            self._limits.check_request(len(request))
            if not workers:
                raise Unavailable("no worker is ready")
            with self._lock:
                stream = self._streams.get(workers[0].id)
                if stream is None or not stream.is_open:
                    bulk = () if self._first_batch is None else ((FIRST_BATCH, "0"),)
                    stream = self._streams[workers[0].id] = self._open(workers[0], bulk)
        except Error as error:
            return _Sent(b"" if isinstance(error, LimitExceeded) else request, workers, error)
        stream.send(request)
        return _Sent(request, workers, stream)

    def _receive(self, sent: _Sent) -> bytes:
        outcome = sent.stream if isinstance(sent.stream, Error) else _reply_on(sent.stream)
        for worker in sent.workers[1:]:
            if not isinstance(outcome, Unavailable | StorageFailure):
                break
            outcome = self._ask_once(worker, sent.request)
        # Both kinds of reply have the failure as field 1.
        return (
            outcome
            if isinstance(outcome, bytes)
            else TrainReply(failure=to_failure(outcome)).SerializeToString()
        )

    def _ask_once(self, worker: Member, request: bytes) -> bytes | Error:
        try:
            with self._lock:
                stream = self._retry = self._open(worker, ())
        except Error as error:
            return error
        stream.send(request)
        try:
            return _reply_on(stream)
        finally:
            stream.close()

    def _open(self, worker: Member, metadata: Metadata) -> Stream:
        # Once the client's stream is over, it repeats its batches itself. Moving them on would count them twice.
        if self._closed or not self._context.is_active() or self._context.time_remaining() <= 0:
            raise Cancelled("the stream has ended")
        return self._links.to(worker).stream(
            self._method, metadata, min(self._context.time_remaining(), _LONGEST_STREAM_SECONDS) + 1
        )

    def _close(self) -> None:
        with self._lock:
            self._closed = True
            for stream in *self._streams.values(), self._retry:
                if stream is not None:
                    stream.close()


def _reply_on(stream: Stream) -> bytes | Error:
    try:
        reply = stream.receive()
    except Error as error:
        return error
    return failure_in(reply) or reply
