"""From the arrays that users bring to blocks, copying only what has the wrong type or layout.

The entries themselves are checked by the worker that takes the block: see `admission`.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from mixwell_core.batch.blocks import MAX_INDEX, Block, Csr
from mixwell_core.errors import InvalidInput, LimitExceeded


def float_type(dtype: np.dtype) -> np.dtype:
    """Floats of up to 32 bits are held as float32; other real numbers as float64."""
    if dtype.kind not in "biuf":
        raise InvalidInput(f"a matrix must hold real numbers, not {dtype}")
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def _plain(array: np.ndarray, dtype: Any) -> np.ndarray:
    # A read-only array would make numba compile every kernel a second time.
    return np.require(array, dtype, ["C", "A", "W", "E"])


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InvalidInput(f"a matrix has two dimensions, but this has the shape {shape}")
    if max(shape) > MAX_INDEX:
        raise LimitExceeded(f"a matrix has at most {MAX_INDEX:,} rows and columns, but this is {shape}")


def _check_range(indices: np.ndarray, bound: int, noun: str) -> None:
    if len(indices) and not 0 <= indices.min() <= indices.max() < bound:
        wrong = indices[(indices < 0) | (indices >= bound)][0]
        raise InvalidInput(f"the {noun} index {wrong} is out of range: the matrix has {bound} {noun}s")


def check_pointers(indptr: np.ndarray, count: int, entries: int) -> None:
    if len(indptr) != count + 1 or indptr[0] or indptr[-1] > entries or (indptr[1:] < indptr[:-1]).any():
        raise InvalidInput("the index pointers must rise from 0 to the number of entries, one for each row")


def as_csr(matrix: Any) -> Any:
    """Any SciPy format as CSR. SciPy's converters trust their input, so its indices are checked first."""
    check_shape(matrix.shape)
    rows, columns = matrix.shape
    if matrix.format == "csr":
        check_pointers(matrix.indptr, rows, min(len(matrix.indices), len(matrix.data)))
        if matrix.indices.itemsize > 4:  # narrowing could wrap an index into range
            _check_range(matrix.indices[: matrix.indptr[-1]], columns, "column")
        return matrix
    if matrix.format == "csc":
        check_pointers(matrix.indptr, columns, min(len(matrix.indices), len(matrix.data)))
        _check_range(matrix.indices[: matrix.indptr[-1]], rows, "row")
    elif matrix.format == "bsr":
        check_pointers(matrix.indptr, rows // matrix.blocksize[0], min(len(matrix.indices), len(matrix.data)))
    elif matrix.format == "coo":
        _check_range(matrix.row, rows, "row")
        _check_range(matrix.col, columns, "column")
    return matrix.astype(float_type(matrix.dtype), copy=False).tocsr()


def as_dense(matrix: Any) -> np.ndarray:
    if np.ma.is_masked(matrix):
        raise InvalidInput("the matrix has masked entries: fill them first")
    try:
        array = np.asarray(matrix)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"this is not a matrix of numbers: {error}") from None
    check_shape(array.shape)
    return array


def as_block(matrix: Any) -> Block:
    if isinstance(matrix, Csr):
        return matrix
    if not sp.issparse(matrix):
        array = as_dense(matrix)
        return _plain(array, float_type(array.dtype))
    csr = as_csr(matrix)
    entries = int(csr.indptr[-1])
    return Csr(
        _plain(csr.indptr, np.int32).view(np.uint32),
        _plain(csr.indices[:entries], np.int32).view(np.uint32),
        _plain(csr.data[:entries], float_type(csr.dtype)),
        int(csr.shape[1]),
    )
