"""A user's labels or target numbers, checked and flat."""

import decimal
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mixwell.inputs import as_list
from mixwell.inputs.records import numbered
from mixwell_core.errors import InvalidInput
from mixwell_core.examples import Labels, Targets, Weighted, check_label, check_targets, frozen

_MANY_ROWS = 10_000
_MANY_LABELS = 64
_FIRST_CODE = frozen([0], np.uint32)


def _column(y: Any) -> Any:
    if isinstance(y, str | bytes | Mapping) or not isinstance(y, Iterable):
        raise InvalidInput(f"y is a {type(y).__name__}, but must have one entry for each example")
    if isinstance(y, np.ma.MaskedArray):
        y = np.array(y.tolist(), object)  # with None where it is masked
    shape = getattr(y, "shape", (0,))
    if len(shape) == 1:
        return y
    if shape[1:] != (1,):
        raise InvalidInput(f"y must have one entry for each example, but its shape is {shape}")
    return np.asarray(y)[:, 0]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def labels_of(y: Any, rows: int) -> Labels:
    y = _column(y)
    if rows > _MANY_ROWS and isinstance(getattr(y, "dtype", None), np.dtype) and y.dtype.kind in "biuf":
        import pyarrow as pa

        encoded = pa.array(np.asarray(y, np.float64 if y.dtype.kind == "f" else None)).dictionary_encode()
        labels = Labels(
            encoded.dictionary.to_pylist(), frozen(encoded.indices.to_numpy().view(np.uint32), np.uint32)
        )
    else:
        try:
            distinct, codes = numbered(as_list(y))
        except TypeError as error:
            raise InvalidInput(f"a label must be a string, number or boolean ({error})") from None
        labels = Labels([_plain(label) for label in distinct], codes)
    check_targets(labels, rows)
    return labels


def one_label(y: Any) -> Labels:
    label = _plain(y)
    check_label(label)
    return Labels((label,), _FIRST_CODE)


def numbers_of(y: Any, rows: int) -> np.ndarray:
    y = _column(y)
    values = np.asarray(y) if getattr(getattr(y, "dtype", None), "kind", "O") in "biuf" else as_list(y)
    if isinstance(values, list) or values.dtype == object:
        for row, value in enumerate(values):
            if not isinstance(value, float | int | numbers.Real | decimal.Decimal | np.bool_):
                raise InvalidInput(f"row {row}: the target is {value!r:.40}, but must be a finite number")
    try:
        targets = frozen(values, np.float64)
    except OverflowError:
        raise InvalidInput("a target is too large to be a finite number") from None
    check_targets(targets, rows)
    return targets


def weighted(targets: Any, rows: int, weights: Any = None) -> Targets:
    if weights is None:
        return targets
    try:
        values = np.asarray(weights, np.float64).reshape(len(weights))
    except (TypeError, ValueError):
        raise InvalidInput("weights must have one number for each example") from None
    result = Weighted(targets, frozen(values.clip(-1, 1e38), np.float32))
    check_targets(result, rows)
    return result


def cut(targets: Any, start: int, stop: int) -> Any:
    if isinstance(targets, Weighted):
        return Weighted(cut(targets.targets, start, stop), targets.weights[start:stop])
    if not isinstance(targets, Labels):
        return targets[start:stop]
    codes = targets.codes[start:stop]
    # The first batch lists every label, so that too many of them are refused before anything is learnt.
    if start == 0 or len(targets.values) <= _MANY_LABELS:
        return Labels(targets.values, codes)
    used, codes = np.unique(codes, return_inverse=True)
    return Labels([targets.values[code] for code in used.tolist()], frozen(codes, np.uint32))
