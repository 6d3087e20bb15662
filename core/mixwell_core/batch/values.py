"""What steps take and return, as JSON plus flat arrays: the form in which it is sent and stored."""

import dataclasses
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Allocate, Csr
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.errors import InvalidInput, LimitExceeded

_TYPES = {np.dtype(code).str for code in "?bBhHiIqQefd"}
_SCALARS = (str, int, float, bool, type(None))
ArrayType = tuple[str, Sequence[int]]


def flatten(value: Any) -> tuple[str, list[np.ndarray]]:
    """An array that occurs several times is listed once."""
    arrays: list[np.ndarray] = []
    positions: dict[int, int] = {}

    def tree(item: Any) -> Any:
        if type(item) in _SCALARS:
            return item
        if isinstance(item, list):
            return [tree(inner) for inner in item]
        if isinstance(item, tuple):
            return {"tuple": [tree(inner) for inner in item]}
        if isinstance(item, Ref):
            return {"ref": list(vars(item).values())}
        if isinstance(item, dict) and all(isinstance(name, str) for name in item):
            return {"dict": {name: tree(inner) for name, inner in item.items()}}
        if isinstance(item, np.ndarray) and item.dtype.str in _TYPES:
            if id(item) not in positions:
                positions[id(item)] = len(arrays)
                arrays.append(item)
            return {"array": positions[id(item)]}
        if isinstance(item, Csr):
            return {"csr": [*map(tree, item.arrays), int(item.columns)]}
        if isinstance(item, Sharded):
            return {"sharded": [tree(getattr(item, field.name)) for field in dataclasses.fields(item)]}
        if isinstance(item, np.generic):
            return tree(item.item())
        raise InvalidInput(f"a value of type {getattr(item, 'dtype', type(item).__name__)} cannot be sent")

    return json.dumps(tree(value), separators=(",", ":")), arrays


def unflatten(text: str, arrays: Sequence[np.ndarray], *, plain: bool = False) -> Any:
    """A `plain` value may hold no reference and no `Csr`, which kernels would trust."""

    def value(item: Any) -> Any:
        if isinstance(item, list):
            return [value(inner) for inner in item]
        if not isinstance(item, dict):
            return item
        ((kind, content),) = item.items()
        if kind == "array":
            return arrays[content]
        if kind == "tuple":
            return tuple(value(content))
        if kind == "dict":
            return {name: value(inner) for name, inner in content.items()}
        if kind == "ref" and not plain:
            fields: list[Any] = [tuple(field) if isinstance(field, list) else field for field in content]
            return Ref(*fields)
        if kind in ("csr", "sharded") and not plain:
            return (Csr if kind == "csr" else Sharded)(*value(content))
        raise ValueError(f"it has a part of the kind {kind[:40]!r}")

    try:
        return value(json.loads(text))
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InvalidInput(f"the value is malformed: {error}") from None


def allocate(types: Sequence[ArrayType], empty: Allocate, limit: float = math.inf) -> list[np.ndarray]:
    """Arrays to be filled through `bytes_of`."""
    for dtype, shape in types:
        if dtype not in _TYPES or len(shape) > 8 or math.prod(max(side, 1) for side in shape) >= 2**60:
            raise InvalidInput(f"there is no array of type {dtype[:20]!r} and shape {list(shape[:9])}")
    size = sum(math.prod(shape) * np.dtype(dtype).itemsize for dtype, shape in types)
    if size > limit:
        raise LimitExceeded(f"the arrays have {size:,} bytes, and the limit is {limit:,}")
    return [empty(tuple(shape), dtype) for dtype, shape in types]


def bytes_of(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
