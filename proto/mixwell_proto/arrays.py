"""Flat arrays in protobuf `bytes` fields, and payloads too large for one message."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded

CHUNK_BYTES = 1 << 20
Chunk = TypeVar("Chunk", bound=Any)


def view(data: bytes, dtype: np.typing.DTypeLike, what: str) -> np.ndarray:
    """The bytes as a read-only array, without a copy."""
    try:
        return np.frombuffer(data, dtype)
    except ValueError:
        raise InvalidInput(
            f"{what} has {len(data)} bytes, which is no whole number of {np.dtype(dtype)}"
        ) from None


def split(first: Chunk, payload: bytes) -> Iterator[Chunk]:
    """Messages like `first` whose `data` fields make up the payload. Only the first has other fields."""
    first.data = payload[:CHUNK_BYTES]
    yield first
    for start in range(CHUNK_BYTES, len(payload), CHUNK_BYTES):
        yield type(first)(data=payload[start : start + CHUNK_BYTES])


def join(chunks: Iterable[Chunk], limit: float = float("inf")) -> tuple[Chunk, bytes]:
    """The first message, and the payload that `split` cut up."""
    first, parts, size = None, [], 0
    for chunk in chunks:
        first = chunk if first is None else first
        parts.append(chunk.data)
        size += len(parts[-1])
        if size > limit:
            raise LimitExceeded(f"the data is larger than the limit of {limit:,} bytes")
    if first is None:
        raise InvalidInput("the stream has no message")
    return first, b"".join(parts)
