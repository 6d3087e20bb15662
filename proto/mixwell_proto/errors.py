"""Mixwell's errors as gRPC status codes, and back."""

import grpc

from mixwell_core import errors
from mixwell_proto.v1.online_pb2 import Failure, TrainReply

_Code = grpc.StatusCode
_CODES: dict[type[errors.Error], grpc.StatusCode] = {
    errors.InvalidInput: _Code.INVALID_ARGUMENT,
    errors.NotFound: _Code.NOT_FOUND,
    errors.AlreadyExists: _Code.ALREADY_EXISTS,
    errors.Conflict: _Code.FAILED_PRECONDITION,
    errors.LimitExceeded: _Code.OUT_OF_RANGE,
    errors.Unavailable: _Code.UNAVAILABLE,
    errors.Overloaded: _Code.RESOURCE_EXHAUSTED,
    errors.Unauthenticated: _Code.UNAUTHENTICATED,
    errors.DamagedData: _Code.DATA_LOSS,
    errors.StorageFailure: _Code.ABORTED,
    errors.Cancelled: _Code.CANCELLED,
    errors.Error: _Code.INTERNAL,
}
_ERRORS = {code.value[0]: kind for kind, code in _CODES.items()}
# Tells a handler's CANCELLED from the one with which gRPC ends the calls of a server that stops.
FROM_HANDLER = ("mixwell-error", "1")
_MESSAGE_BYTES = 2000  # escaped, it must stay below gRPC's 8 KB of metadata


def code_of(error: errors.Error) -> grpc.StatusCode:
    return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)


def message_of(error: errors.Error) -> str:
    return str(error).encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore")


def to_failure(error: errors.Error) -> Failure:
    return Failure(code=code_of(error).value[0], message=message_of(error))


def from_failure(failure: Failure) -> errors.Error:
    return _ERRORS.get(failure.code, errors.Error)(failure.message)


def failure_in(reply: bytes) -> errors.Error | None:
    """The error in a serialised TrainReply or PredictReply. It is field 1 and comes alone, so the first byte tells."""
    if not reply.startswith(b"\x0a"):
        return None
    return from_failure(TrainReply.FromString(reply).failure)


def from_rpc_error(error: grpc.RpcError, address: str) -> errors.Error:
    code = error.code()
    from_handler = any(key == FROM_HANDLER[0] for key, _ in error.trailing_metadata() or ())
    if from_handler or code in (_Code.UNAUTHENTICATED, _Code.RESOURCE_EXHAUSTED):
        return _ERRORS.get(code.value[0], errors.Error)(error.details())
    if code == _Code.UNIMPLEMENTED:
        return errors.Conflict(f"{address} does not offer this call; connect to a proxy or a lone server")
    return errors.Unavailable(f"no answer from {address} ({error.details()})")
