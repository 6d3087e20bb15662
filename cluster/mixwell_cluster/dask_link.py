"""Calls a service over Dask's own connections, so that its addresses and its TLS settings apply.

A call is one Dask message with all of its serialised requests, and the answer has all of its replies.
"""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterable
from concurrent import futures
from typing import Any

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor

from mixwell_cluster.serving import as_error
from mixwell_core.errors import Unavailable
from mixwell_proto import wire
from mixwell_proto.calls import Stub, python_name
from mixwell_proto.errors import from_failure, to_failure
from mixwell_proto.services import STEPS, TRANSFER
from mixwell_proto.v1.online_pb2 import Failure

_METHODS = {method.full_name: method for service in (STEPS, TRANSFER) for method in service.methods}
_LOOK_SECONDS = 0.5


def _packed(messages: Any, kind: Any, is_stream: bool) -> list[bytes]:
    return list(map(wire.serialiser(kind), messages if is_stream else [messages]))


def _unpacked(parts: Iterable[bytes], kind: Any, is_stream: bool) -> Any:
    messages = map(wire.parser(kind), parts)
    return messages if is_stream else next(messages)


def answer(implementation: object, name: str, requests: Iterable[bytes]) -> dict[str, Any]:
    method = _METHODS[name]
    try:
        request = _unpacked(requests, method.input_type, method.client_streaming)
        reply = getattr(implementation, python_name(method))(request)
        return {"replies": _packed(reply, method.output_type, method.server_streaming)}
    except Exception as error:
        return {"failure": to_failure(as_error(error)).SerializeToString()}


class DaskLinks:
    """From a Dask client or worker, the `node`, to the handler named `operation` on any Dask worker."""

    def __init__(self, node: Any, operation: str, *, direct: bool = True) -> None:
        """Unless `direct`, calls pass through the scheduler, for a client that can reach nothing else."""
        self._node, self._operation, self._direct = node, operation, direct

    def workers(self) -> list[str]:
        """Their addresses, in a stable order."""

        async def ask() -> list[str]:
            return sorted(await self._node.scheduler.ncores())

        return self._outcome(self._start(ask), "Dask's scheduler")

    def stub(self, worker: str, service: ServiceDescriptor) -> Stub:
        return Stub(service, lambda method: lambda request, timeout=None: self._call(worker, method, request))

    def _call(self, worker: str, method: MethodDescriptor, request: Any) -> Any:
        message = {
            "name": method.full_name,
            "requests": _packed(request, method.input_type, method.client_streaming),
        }

        async def send() -> Any:
            if self._direct:
                return await getattr(self._node.rpc(worker), self._operation)(**message)
            return await self._node.scheduler.proxy(msg={"op": self._operation, **message}, worker=worker)

        call = self._start(send)
        with contextlib.ExitStack() as stack:
            stack.callback(call.cancel)
            # Dask would go on trying to reach a dead worker for half a minute after its scheduler knows.
            while futures.wait([call], _LOOK_SECONDS).not_done:
                if worker not in self.workers():
                    raise Unavailable(f"{worker} has left the Dask cluster")
        reply = self._outcome(call, worker)
        if reply is None:  # how Dask answers an operation that it does not know
            raise Unavailable(f"{worker} does not serve this connection")
        if "failure" in reply:
            raise from_failure(Failure.FromString(reply["failure"]))
        return _unpacked(reply["replies"], method.output_type, method.server_streaming)

    def _start(self, function: Callable[[], Coroutine[Any, Any, Any]]) -> futures.Future[Any]:
        if self._node.scheduler is None or not self._node.loop.asyncio_loop.is_running():
            raise Unavailable("the Dask client is closed")
        return asyncio.run_coroutine_threadsafe(function(), self._node.loop.asyncio_loop)

    @staticmethod
    def _outcome(call: futures.Future[Any], peer: str) -> Any:
        try:
            return call.result()
        except (OSError, RuntimeError, futures.CancelledError) as error:
            raise Unavailable(f"no answer from {peer} ({error!r:.200})") from None
