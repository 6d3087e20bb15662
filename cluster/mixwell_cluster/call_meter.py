"""Counts the calls that one gRPC server answers."""

from collections import deque
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor

from mixwell_cluster.meters import Metric, Sample, Tally
from mixwell_proto.calls import shape_of
from mixwell_proto.errors import code_of, failure_in
from mixwell_proto.services import ONLINE

SECONDS = Metric(
    "mixwell_call_seconds", "histogram", "Calls answered. Each request on an Online stream is one."
)
FAILURES = Metric("mixwell_call_failures_total", "counter", "Calls that failed, by their gRPC status code.")
BYTES = Metric("mixwell_call_bytes_total", "counter", "The size of the messages of calls answered.")


class CallMeter:
    def __init__(self) -> None:
        self._tallies: dict[str, Tally] = {}

    def watch(self, method: MethodDescriptor, handler: grpc.RpcMethodHandler) -> grpc.RpcMethodHandler:
        tally = self._tallies[f"{method.containing_service.name}/{method.name}"] = Tally()
        shape = shape_of(method)
        answer, make_handler = getattr(handler, shape), getattr(grpc, f"{shape}_rpc_method_handler")
        if method.containing_service is ONLINE:
            return make_handler(_timing_each_request(answer, tally))
        timed = _timing_stream if method.server_streaming else _timing_call
        return make_handler(timed(answer, tally), *_weighing_codecs(handler, tally))

    def samples(self) -> Iterator[Sample]:
        for method, tally in self._tallies.items():
            if any((durations := tally.durations).counts):
                yield SECONDS(durations, method=method)
                yield BYTES(tally.received, method=method, direction="received")
                yield BYTES(tally.sent, method=method, direction="sent")
                for code, count in tally.failures.items():
                    yield FAILURES(count, method=method, code=code)


def _weighing_codecs(handler: grpc.RpcMethodHandler, tally: Tally) -> tuple[Callable[..., Any], ...]:
    parse, serialise = handler.request_deserializer, handler.response_serializer

    def received(data: bytes) -> Any:
        tally.add_bytes(received=len(data))
        return parse(data) if parse else data

    def sent(reply: Any) -> bytes:
        data = serialise(reply) if serialise else reply
        tally.add_bytes(sent=len(data))
        return data

    return received, sent


def _failure_of(context: grpc.ServicerContext) -> str | None:
    code = context.code()
    return None if code in (None, grpc.StatusCode.OK) else code.name


def _timing_call(answer: Callable[..., Any], tally: Tally) -> Callable[..., Any]:
    def timed(request: Any, context: grpc.ServicerContext) -> Any:
        began = perf_counter()
        try:
            return answer(request, context)
        finally:
            tally.add(perf_counter() - began, failure=_failure_of(context))

    return timed


def _timing_stream(answer: Callable[..., Any], tally: Tally) -> Callable[..., Any]:
    def timed(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        began = perf_counter()
        try:
            yield from answer(request, context)
        finally:
            tally.add(perf_counter() - began, failure=_failure_of(context))

    return timed


def _timing_each_request(answer: Callable[..., Any], tally: Tally) -> Callable[..., Any]:
    """For a stream of serialised messages on which each request gets one reply, in order."""

    def timed(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        unanswered: deque[tuple[float, int]] = deque()

        def arrived(request: bytes) -> bytes:
            unanswered.append((perf_counter(), len(request)))
            return request

        for reply in answer(map(arrived, requests), context):
            answered = perf_counter()
            try:
                yield reply
            finally:  # after the reply has left, so that the caller does not wait for the counting
                began, size = unanswered.popleft()
                error = failure_in(reply)
                tally.add(answered - began, size, len(reply), code_of(error).name if error else None)

    return timed
