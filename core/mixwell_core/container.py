"""The envelope of everything Mixwell stores: a JSON header, flat arrays and a checksum.

    b"MIXWELL\\0" | format: u32 | header size: u32 | header | arrays | XXH3-64 of all before: u64

Numbers are little-endian. The header and each array are padded to a multiple of 8 bytes. The header holds
`content` (what this is), `meta`, and `arrays`: a [name, NumPy type, shape] for each, in order.
"""

import json
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from mixwell_core.errors import DamagedData

# Large data lies in NumPy's memory, which has huge pages and is filled without the GIL, unlike that of `bytes`.
Data = bytes | memoryview
FORMAT = 1
_MAGIC = b"MIXWELL\0"
_PREFIX = struct.Struct("<8sII")
_CHECKSUM = struct.Struct("<Q")
_TYPES = {"|u1", "<u4", "<u8", "<i4", "<i8", "<f4", "<f8"}


def pieces(content: str, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> list[memoryview]:
    """A container is these, one after another. The arrays are not copied."""
    table = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = json.dumps({"content": content, "meta": meta, "arrays": table}).encode()
    header += b" " * (-len(header) % 8)
    parts = [memoryview(_PREFIX.pack(_MAGIC, FORMAT, len(header)) + header)]
    for array in arrays.values():
        parts += [
            np.ascontiguousarray(array).reshape(-1).view(np.uint8).data,
            memoryview(bytes(-array.nbytes % 8)),
        ]
    digest = xxhash.xxh3_64()
    for part in parts:
        digest.update(part)
    return [*parts, memoryview(_CHECKSUM.pack(digest.intdigest()))]


def pack(content: str, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    return b"".join(pieces(content, meta, arrays))


def checksum(data: Data) -> int:
    """The checksum that packed data ends with."""
    return int.from_bytes(data[-_CHECKSUM.size :], "little")


def unpack(data: Data, source: str) -> tuple[str, dict[str, Any], dict[str, np.ndarray]]:
    """The content, meta and arrays (views of `data`) that were packed. `source` names the data in errors."""
    if len(data) < _PREFIX.size + _CHECKSUM.size or data[: len(_MAGIC)] != _MAGIC:
        raise DamagedData(f"{source} is not a Mixwell file")
    _, version, header_size = _PREFIX.unpack_from(data)
    if version > FORMAT:
        raise DamagedData(
            f"{source} has format {version}; this release reads up to {FORMAT}, so upgrade Mixwell"
        )
    body = memoryview(data)[: -_CHECKSUM.size]
    if xxhash.xxh3_64_intdigest(body) != checksum(data):
        raise DamagedData(f"{source} is damaged or cut short: its checksum does not match")
    position = _PREFIX.size + header_size
    try:
        header = json.loads(bytes(data[_PREFIX.size : position]))
        arrays = {}
        for name, dtype, shape in header["arrays"]:
            if dtype not in _TYPES or min(shape, default=0) < 0 or position % 8:
                raise ValueError(f"the array {name!r} has no valid type, shape or position")
            array = arrays[name] = np.frombuffer(body, dtype, math.prod(shape), position).reshape(shape)
            position += array.nbytes + -array.nbytes % 8
        return header["content"], dict(header["meta"]), arrays
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise DamagedData(f"{source} has a malformed header: {error}") from None
