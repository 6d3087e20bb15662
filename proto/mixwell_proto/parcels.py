"""Values of the batch engine as messages, and back."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mixwell_core.batch import values
from mixwell_core.batch.blocks import Allocate
from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_proto import wire
from mixwell_proto.arrays import CHUNK_BYTES
from mixwell_proto.channels import MAX_MESSAGE_BYTES
from mixwell_proto.v1.batch_pb2 import ArrayType, Parcel

MAX_UPLOAD_BYTES = 2 << 30
TRANSFER_SECONDS = 3600


def _described(value: Any, **fields: Any) -> tuple[Parcel, list[memoryview]]:
    text, arrays = values.flatten(value)
    types = [ArrayType(type=array.dtype.str, shape=array.shape) for array in arrays]
    return Parcel(value=text, arrays=types, **fields), [values.bytes_of(array) for array in arrays]


def whole(value: Any) -> Parcel:
    parcel, buffers = _described(value)
    size = len(parcel.value) + sum(map(len, buffers))
    if size > 0.99 * MAX_MESSAGE_BYTES:
        raise LimitExceeded(
            f"a step's arguments or results have {size:,} bytes; the limit is {MAX_MESSAGE_BYTES:,}"
        )
    return wire.with_data(parcel, buffers)


def in_pieces(value: Any, **fields: Any) -> Iterator[Parcel]:
    """Any fault in the value is raised at once, before the first piece."""
    head, buffers = _described(value, **fields)
    if sum(map(len, buffers)) <= CHUNK_BYTES // 16:
        return iter([wire.with_data(head, buffers)])
    chunks = (
        buffer[at : at + CHUNK_BYTES] for buffer in buffers for at in range(0, len(buffer), CHUNK_BYTES)
    )
    return itertools.chain([head], (wire.with_data(Parcel(), [chunk]) for chunk in chunks))


def read(
    head: Parcel,
    rest: Iterable[Parcel] = (),
    empty: Allocate = np.empty,
    *,
    plain: bool = False,
    limit: float = math.inf,
) -> Any:
    """The value, with its bytes copied straight into arrays from `empty`."""
    arrays = values.allocate([(array.type, array.shape) for array in head.arrays], empty, limit)
    unfilled = [values.bytes_of(array) for array in reversed(arrays) if array.size]
    for parcel in itertools.chain([head], rest):
        data = memoryview(parcel.data)
        while data:
            if not unfilled:
                raise InvalidInput("the stream has more bytes than its arrays")
            target = unfilled.pop()
            count = min(len(target), len(data))
            target[:count], data = data[:count], data[count:]
            if count < len(target):
                unfilled.append(target[count:])
    if unfilled:
        raise InvalidInput("the stream ended before its arrays were full")
    return values.unflatten(head.value, arrays, plain=plain)


def read_stream(parcels: Iterator[Parcel], empty: Allocate = np.empty) -> Any:
    return read(next(parcels), parcels, empty)
