"""Dense arrays and sparse matrices as batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mixwell.inputs.cuts import cuts_by_size, cuts_of_equal_rows
from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import Examples, Fields, Layout, Sparse, check_offsets, frozen, run_of


def _as_numbers(X: Any) -> np.ndarray:
    try:
        array = X.astype(np.float64).filled(np.nan) if hasattr(X, "filled") else np.asarray(X)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInput(f"{_first_odd_row(X) or error}") from None
    if array.dtype.kind not in "biuf":
        raise InvalidInput(_first_odd_row(X) or f"an array must hold real numbers, not {array.dtype}")
    if array.ndim != 2:
        raise InvalidInput(f"an array must be rows × columns, but its shape is {array.shape}")
    return array


def _first_odd_row(rows: Any) -> str | None:
    for number, row in enumerate(rows):
        if not hasattr(row, "__len__") or isinstance(row, str | bytes):
            return f"row {number} is a {type(row).__name__}, not a string, a dict or a row of numbers like the first"
        if len(row) != len(rows[0]):
            return f"row {number} has {len(row)} values, but row 0 has {len(rows[0])}"
        for field, value in enumerate(row):
            if value is not None and not isinstance(value, int | float | np.integer | np.floating | np.bool_):
                return f"row {number}, field {field}: {value!r:.40} is no number; give mixed data as dicts or a table"
    return None


def array_batches(X: Any, pieces: int = 1) -> tuple[int, Iterator[Examples]]:
    array = _as_numbers(X)
    dtype = np.dtype(np.float32 if array.itemsize <= 2 or array.dtype == np.float32 else np.float64)
    cuts = list(cuts_of_equal_rows(len(array), array.shape[1] * dtype.itemsize, pieces))
    for start, stop in cuts:
        Fields(stop - start, Layout.ARRAY, (), array[start:stop]).check(start)
    return len(array), (
        Fields(stop - start, Layout.ARRAY, (), frozen(array[start:stop], dtype)) for start, stop in cuts
    )


def sparse_batches(X: Any, pieces: int = 1) -> tuple[int, Iterator[Examples]]:
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise InvalidInput(
            f"a sparse matrix must be rows × columns of real numbers, not {X.shape} of {X.dtype}"
        )
    if X.format == "csc":  # SciPy converts it without looking at its indices
        _check_compressed(X, X.shape[1], X.shape[0], "column")
    matrix = X.tocsr()
    rows, width = matrix.shape
    if width > 2**32:
        raise LimitExceeded(f"a sparse matrix may have 2**32 columns at most, not {width}")
    _check_compressed(matrix, rows, width, "row")
    batches = []
    for start, stop in cuts_by_size(8 * np.diff(matrix.indptr).astype(np.int64), pieces):
        offsets = matrix.indptr[start : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        columns = matrix.indices[entries]
        columns = columns.view(np.uint32) if columns.dtype == np.int32 else columns
        batches.append(Sparse.of_csr(width, offsets - offsets[0], columns, matrix.data[entries]))
        batches[-1].check(start)
    return rows, iter(batches)


def _check_compressed(matrix: Any, lines: int, length: int, line: str) -> None:
    indices = matrix.indices
    if len(indices) != len(matrix.data):
        raise InvalidInput(f"the sparse matrix has {len(indices)} indices, but {len(matrix.data)} values")
    check_offsets(matrix.indptr, lines, len(indices), "the sparse matrix's indptr")
    if len(indices) and (indices.min() < 0 or indices.max() >= length):
        at = int(((indices < 0) | (indices >= length)).argmax())
        raise InvalidInput(
            f"{line} {run_of(matrix.indptr, at)} has the index {indices[at]}, outside 0 to {length - 1}"
        )
