"""Flat arrays in protobuf `bytes` fields, and payloads too large for one message."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from mixwell_core.container import Data
from mixwell_core.errors import InvalidInput, LimitExceeded

CHUNK_BYTES = 1 << 20
_PART_BYTES = 1 << 18  # of `split`; protobuf holds the GIL while it copies one
_GROWTH, _MOST_SPARE = 1024, 1 << 28
Chunk = TypeVar("Chunk", bound=Any)


def view(data: bytes, dtype: np.typing.DTypeLike, what: str) -> np.ndarray:
    """The bytes as a read-only array, without a copy."""
    try:
        return np.frombuffer(data, dtype)
    except ValueError:
        raise InvalidInput(
            f"{what} has {len(data)} bytes, which is no whole number of {np.dtype(dtype)}"
        ) from None


def split(first: Chunk, payload: Data) -> Iterator[Chunk]:
    """Messages like `first` whose `data` fields make up the payload. Only the first has other fields."""
    first.data = bytes(payload[:_PART_BYTES])
    yield first
    for start in range(_PART_BYTES, len(payload), _PART_BYTES):
        yield type(first)(data=bytes(payload[start : start + _PART_BYTES]))


def join(chunks: Iterable[Chunk], limit: float = float("inf")) -> tuple[Chunk, Data]:
    """The first message, and the payload that `split` cut up."""
    first, payload, size = None, np.empty(0, np.uint8), 0
    for chunk in chunks:
        first, part = chunk if first is None else first, np.frombuffer(chunk.data, np.uint8)
        start, size = size, size + len(part)
        if size > limit:
            raise LimitExceeded(f"the data is larger than the limit of {limit:,} bytes")
        if size > len(payload):  # room that is never written costs nothing
            larger = np.empty(size + min(_GROWTH * size, max(size, _MOST_SPARE)), np.uint8)
            larger[:start] = payload[:start]
            payload = larger
        payload[start:size] = part
    if first is None:
        raise InvalidInput("the stream has no message")
    payload.resize(size, refcheck=False)  # in place, and nothing views it yet
    return first, payload.data.toreadonly()
