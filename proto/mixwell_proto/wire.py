"""How messages become bytes and back. The arrays in a parcel skip protobuf, which would copy them five times.

Fields may come in any order, so a large one is written first, where the reader finds it without parsing.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from mixwell_proto.v1.batch_pb2 import Parcel, StepCalls

BULK_BYTES = 1 << 14
_BULKY = Parcel.DESCRIPTOR, StepCalls.DESCRIPTOR
_FIELD = 3  # the one's `data`, and the other's `calls`
_TAG = _FIELD << 3 | 2
_LONGEST_VARINT = 5


@dataclass(frozen=True, slots=True)
class Bulk:
    """Stands for a `Parcel` or `StepCalls`, and reads as one. `rest` has all fields but the large one."""

    rest: Message
    buffers: Sequence[Any]

    @property
    def data(self) -> Any:
        return self.buffers[0] if len(self.buffers) == 1 else b"".join(self.buffers)

    @property
    def calls(self) -> Any:
        return _parse(Parcel, self.data)

    def __getattr__(self, field: str) -> Any:
        return getattr(self.rest, field)

    def pieces(self) -> list[Any]:
        length, prefix = sum(map(len, self.buffers)), [_TAG]
        while length > 127:
            prefix.append(length & 127 | 128)
            length >>= 7
        return [bytes([*prefix, length]), *self.buffers, self.rest.SerializeToString()]


def with_data(parcel: Parcel, buffers: Sequence[memoryview]) -> Any:
    if sum(map(len, buffers)) >= BULK_BYTES:
        return Bulk(parcel, buffers)
    parcel.data = b"".join(buffers)
    return parcel


def step_calls(calls: Any, **fields: Any) -> Any:
    return (
        Bulk(StepCalls(**fields), calls.pieces()) if type(calls) is Bulk else StepCalls(calls=calls, **fields)
    )


def _serialise(message: Any) -> bytes:
    return b"".join(message.pieces()) if type(message) is Bulk else message.SerializeToString()


def _span_of_first_field(message: bytes | memoryview) -> slice:
    length = 0
    for place, byte in enumerate(message[1 : 1 + _LONGEST_VARINT]):
        length |= (byte & 127) << 7 * place
        if byte < 128:
            return slice(place + 2, place + 2 + length)
    return slice(0, len(message) + 1)


def _parse(kind: Any, message: bytes | memoryview) -> Any:
    if (
        len(message) >= BULK_BYTES
        and message[0] == _TAG
        and (span := _span_of_first_field(message)).stop <= len(message)
    ):
        view = memoryview(message)
        rest = kind.FromString(view[span.stop :])
        if all(field.number != _FIELD for field, _ in rest.ListFields()):
            return Bulk(rest, [view[span]])
    return kind.FromString(message)


def serialiser(kind: Descriptor) -> Callable[[Any], bytes]:
    return _serialise if kind in _BULKY else GetMessageClass(kind).SerializeToString


def parser(kind: Descriptor) -> Callable[[bytes], Any]:
    message = GetMessageClass(kind)
    return functools.partial(_parse, message) if kind in _BULKY else message.FromString
