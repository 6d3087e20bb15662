"""How messages become bytes and back. The bulk of a parcel skips protobuf, which would copy it five times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.message_factory import GetMessageClass

from mixwell_proto.v1.batch_pb2 import Parcel

_DATA_TAG = 3 << 3 | 2  # field 3, with a length
_PREFIX_BYTES = 4
SHORTEST_BULK, LONGEST_BULK = 1 << 14, (1 << 21) - 1  # the lengths whose varint has three bytes


@dataclass(frozen=True, slots=True)
class Bulk:
    """Stands for a `Parcel` that has only `data`, and is the same on the wire."""

    data: memoryview

    def __getattr__(self, field: str) -> Any:
        return getattr(Parcel(), field)


def bulk(data: memoryview) -> Any:
    return Bulk(data) if SHORTEST_BULK <= len(data) <= LONGEST_BULK else Parcel(data=bytes(data))


def _prefix(length: int) -> bytes:
    return bytes([_DATA_TAG, length & 127 | 128, length >> 7 & 127 | 128, length >> 14])


def serialiser(kind: Descriptor) -> Callable[[Any], bytes]:
    serialise = GetMessageClass(kind).SerializeToString

    def serialise_parcel(parcel: Any) -> bytes:
        return (
            b"".join([_prefix(len(parcel.data)), parcel.data]) if type(parcel) is Bulk else serialise(parcel)
        )

    return serialise_parcel if kind is Parcel.DESCRIPTOR else serialise


def parser(kind: Descriptor) -> Callable[[bytes], Any]:
    parse = GetMessageClass(kind).FromString

    def parse_parcel(message: bytes) -> Any:
        length = len(message) - _PREFIX_BYTES
        if SHORTEST_BULK <= length <= LONGEST_BULK and message.startswith(_prefix(length)):
            return Bulk(memoryview(message)[_PREFIX_BYTES:])
        return parse(message)

    return parse_parcel if kind is Parcel.DESCRIPTOR else parse
