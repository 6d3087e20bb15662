"""What steps take and return, as JSON plus flat arrays: the form in which it is sent and stored."""

import dataclasses
import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Allocate, Csr
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.errors import InvalidInput, LimitExceeded

_TYPES = {np.dtype(code).str for code in "?bBhHiIqQefd"}
_SCALARS = (str, int, float, bool, type(None))
ArrayType = tuple[str, Sequence[int]]


# Neither walk is a closure: one that calls itself is a cycle, and would hold the arrays until the next collection.


def flatten(value: Any) -> tuple[str, list[np.ndarray]]:
    """An array that occurs several times is listed once."""
    found: dict[int, tuple[int, np.ndarray]] = {}
    return json.dumps(_tree(value, found), separators=(",", ":")), [array for _, array in found.values()]


def _tree(item: Any, found: dict[int, tuple[int, np.ndarray]]) -> Any:
    if type(item) in _SCALARS:
        return item
    if isinstance(item, list):
        return [_tree(inner, found) for inner in item]
    if isinstance(item, tuple):
        return {"tuple": [_tree(inner, found) for inner in item]}
    if isinstance(item, Ref):
        return {"ref": list(vars(item).values())}
    if isinstance(item, dict) and all(isinstance(name, str) for name in item):
        return {"dict": {name: _tree(inner, found) for name, inner in item.items()}}
    if isinstance(item, np.ndarray) and item.dtype.str in _TYPES:
        return {"array": found.setdefault(id(item), (len(found), item))[0]}
    if isinstance(item, Csr):
        return {"csr": _tree([*item.arrays, int(item.columns)], found)}
    if isinstance(item, Sharded):
        return {"sharded": _tree([getattr(item, field.name) for field in dataclasses.fields(item)], found)}
    if isinstance(item, np.generic):
        return _tree(item.item(), found)
    raise InvalidInput(f"a value of type {getattr(item, 'dtype', type(item).__name__)} cannot be sent")


def unflatten(text: str, arrays: Sequence[np.ndarray], *, plain: bool = False) -> Any:
    """A `plain` value may hold no reference and no `Csr`, which kernels would trust."""
    try:
        return _value(json.loads(text), arrays, plain)
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise InvalidInput(f"the value is malformed: {error}") from None


def _value(item: Any, arrays: Sequence[np.ndarray], plain: bool) -> Any:
    if isinstance(item, list):
        return [_value(inner, arrays, plain) for inner in item]
    if not isinstance(item, dict):
        return item
    ((kind, content),) = item.items()
    if kind == "array":
        return arrays[content]
    if kind == "tuple":
        return tuple(_value(content, arrays, plain))
    if kind == "dict":
        return {name: _value(inner, arrays, plain) for name, inner in content.items()}
    if kind == "ref" and not plain:
        fields: list[Any] = [tuple(field) if isinstance(field, list) else field for field in content]
        return Ref(*fields)
    if kind in ("csr", "sharded") and not plain:
        return (Csr if kind == "csr" else Sharded)(*_value(content, arrays, plain))
    raise ValueError(f"it has a part of the kind {kind[:40]!r}")


def copied(value: Any, copy: Callable[[np.ndarray], np.ndarray]) -> Any:
    text, arrays = flatten(value)
    return unflatten(text, list(map(copy, arrays)))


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
