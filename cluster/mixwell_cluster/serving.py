"""Serves plain objects as gRPC services, with health checks, reflection and the token check."""

import contextlib
import hmac
import ipaddress
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from mixwell_cluster.call_meter import CallMeter
from mixwell_core.errors import Conflict, Error, InvalidInput, Overloaded
from mixwell_proto import errors, wire
from mixwell_proto.calls import python_name, shape_of
from mixwell_proto.channels import SERVER_OPTIONS, Access
from mixwell_proto.services import ONLINE

# Each call takes a thread. Clients' streams stay open, so they get a share that leaves room for the mix.
MAX_CLIENT_STREAMS = 2048
MAX_CALLS = MAX_CLIENT_STREAMS + 512
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Endpoint:
    host: str = "127.0.0.1"
    port: int | None = 0  # 0 takes a free one, and None the role's default
    advertise: str | None = None  # the host, or host:port, by which other members reach this one
    access: Access = field(default_factory=Access)


def with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listening_address(endpoint: Endpoint) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """The first that the host stands for. Without a token, all must be on loopback."""
    host = endpoint.host
    try:
        addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"cannot listen on {host!r}: {error}") from None
    if not endpoint.access.token and not all(address.is_loopback for address in addresses):
        raise InvalidInput(
            f"listening on {host} reaches beyond this machine, which needs --token or MIXWELL_TOKEN"
        )
    return addresses[0]


def as_error(error: Exception) -> Error:
    """A fault in Mixwell itself is logged here; the caller learns only its kind."""
    if isinstance(error, Error):
        return error
    log.error("a call failed", exc_info=error)
    return Error(f"the server failed with {type(error).__name__}; its log has the details")


@contextlib.contextmanager
def _errors_as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError:  # the caller has gone
        raise
    except Exception as cause:
        error = as_error(cause)
        context.set_trailing_metadata([errors.FROM_HANDLER])
        context.abort(errors.code_of(error), errors.message_of(error))


@contextlib.contextmanager
def _seat(seats: threading.Semaphore | None) -> Iterator[None]:
    if seats is not None and not seats.acquire(blocking=False):
        raise Overloaded(f"this server has its limit of {MAX_CLIENT_STREAMS:,} open streams")
    try:
        yield
    finally:
        if seats is not None:
            seats.release()


def _handler(
    method: MethodDescriptor, implementation: object, raw: bool, seats: threading.Semaphore | None
) -> grpc.RpcMethodHandler:
    function = getattr(implementation, python_name(method))
    call: Callable[[Any, Any], Any] = function if raw else lambda request, _: function(request)

    def reply(request: Any, context: grpc.ServicerContext) -> Any:
        with _errors_as_status(context):
            return call(request, context)

    def replies(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        with _errors_as_status(context), _seat(seats):
            yield from call(request, context)

    codecs = () if raw else (wire.parser(method.input_type), wire.serialiser(method.output_type))
    return getattr(grpc, f"{shape_of(method)}_rpc_method_handler")(
        replies if method.server_streaming else reply, *codecs
    )


class _TokenCheck(grpc.ServerInterceptor):
    def __init__(self, access: Access) -> None:
        self._key, expected = access.metadata[0]
        self._expected = expected.encode()

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        given = dict(details.invocation_metadata).get(self._key, "").encode()
        if hmac.compare_digest(given, self._expected) or details.method == f"/{health.SERVICE_NAME}/Check":
            return continuation(details)
        # As a stream, so that it is refused before any of the request is read.
        return grpc.stream_stream_rpc_method_handler(
            lambda _, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "the token is missing or wrong")
        )


class Server:
    """Binds its port at once, and answers from `start` on."""

    def __init__(self, endpoint: Endpoint, default_port: int = 0) -> None:
        host, access, address = endpoint.host, endpoint.access, listening_address(endpoint)
        self.meter = CallMeter()
        self._server = grpc.server(
            ThreadPoolExecutor(MAX_CALLS, "call"),
            interceptors=[_TokenCheck(access)] if access.token else [],
            options=SERVER_OPTIONS,
            maximum_concurrent_rpcs=MAX_CALLS,
        )
        wanted, credentials = (
            with_port(host, default_port if endpoint.port is None else endpoint.port),
            access.server_credentials(),
        )
        try:
            port = (
                self._server.add_secure_port(wanted, credentials)
                if credentials
                else self._server.add_insecure_port(wanted)
            )
        except RuntimeError:
            hint = ", or the TLS certificate and key do not match" if credentials else ""
            raise Conflict(f"cannot listen on {wanted}: the port is taken or not allowed{hint}") from None
        advertised = endpoint.advertise or (socket.gethostname() if address.is_unspecified else host)
        self.address = (
            advertised if advertised.count(":") == 1 or "]:" in advertised else with_port(advertised, port)
        )
        self._services = [health.SERVICE_NAME, reflection.SERVICE_NAME]
        self._health = health.HealthServicer()
        self.set_ready(False)

    def add(self, service: ServiceDescriptor, implementation: object, *, raw: bool = False) -> None:
        """The methods of a `raw` implementation take serialised messages and gRPC's context, and return bytes."""
        seats = threading.Semaphore(MAX_CLIENT_STREAMS) if service is ONLINE else None
        handlers = {
            method.name: self.meter.watch(method, _handler(method, implementation, raw, seats))
            for method in service.methods
        }
        self._server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.full_name, handlers)]
        )
        self._services.append(service.full_name)

    def start(self) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        reflection.enable_server_reflection(self._services, self._server)
        self._server.start()

    def set_ready(self, ready: bool) -> None:
        status = (
            health_pb2.HealthCheckResponse.SERVING if ready else health_pb2.HealthCheckResponse.NOT_SERVING
        )
        for service in health.OVERALL_HEALTH, *self._services:
            self._health.set(service, status)

    def stop(self, grace_seconds: float = 0.1) -> None:
        self.set_ready(False)
        self._server.stop(grace_seconds).wait()
