"""The envelope of everything Mixwell stores: a JSON header, flat arrays and a checksum.

    b"MIXWELL\\0" | format: u32 | header size: u32 | header | arrays | XXH3-64 of all before: u64

Numbers are little-endian. The header and each array are padded to a multiple of 8 bytes. The header holds
`content` (what this is), `meta`, and `arrays`: a [name, NumPy type, shape] for each, in order.
"""

import io
import json
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from mixwell_core.errors import DamagedData

FORMAT = 1
_MAGIC = b"MIXWELL\0"
_PREFIX = struct.Struct("<8sII")
_CHECKSUM = struct.Struct("<Q")
_TYPES = {"|u1", "<u4", "<u8", "<i4", "<i8", "<f4", "<f8"}


def pack(content: str, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> bytes:
    table = [[name, array.dtype.str, array.shape] for name, array in arrays.items()]
    header = json.dumps({"content": content, "meta": meta, "arrays": table}).encode()
    header += b" " * (-len(header) % 8)
    parts = [np.frombuffer(_PREFIX.pack(_MAGIC, FORMAT, len(header)) + header, np.uint8)]
    for array in arrays.values():
        parts += [
            np.ascontiguousarray(array).reshape(-1).view(np.uint8),
            np.zeros(-array.nbytes % 8, np.uint8),
        ]
    # NumPy fills the bytes, because `bytes.join` would hold the GIL, and so every prediction, while it copies.
    packed = io.BytesIO(bytes(sum(map(len, parts)) + _CHECKSUM.size))
    with packed.getbuffer() as whole, whole[: -_CHECKSUM.size] as body:
        np.concatenate(parts, out=np.frombuffer(body, np.uint8))
        _CHECKSUM.pack_into(whole, len(body), xxhash.xxh3_64_intdigest(body))
    return packed.getvalue()


def checksum(data: bytes) -> int:
    """The checksum that packed data ends with."""
    return int.from_bytes(data[-_CHECKSUM.size :], "little")


def unpack(data: bytes, source: str) -> tuple[str, dict[str, Any], dict[str, np.ndarray]]:
    """The content, meta and arrays (views of `data`) that were packed. `source` names the data in errors."""
    if len(data) < _PREFIX.size + _CHECKSUM.size or not data.startswith(_MAGIC):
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
        header = json.loads(data[_PREFIX.size : position])
        arrays = {}
        for name, dtype, shape in header["arrays"]:
            if dtype not in _TYPES or min(shape, default=0) < 0 or position % 8:
                raise ValueError(f"the array {name!r} has no valid type, shape or position")
            array = arrays[name] = np.frombuffer(body, dtype, math.prod(shape), position).reshape(shape)
            position += array.nbytes + -array.nbytes % 8
        return header["content"], dict(header["meta"]), arrays
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise DamagedData(f"{source} has a malformed header: {error}") from None
