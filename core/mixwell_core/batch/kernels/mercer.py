"""An SVM's kernel function between many rows and a panel of a few hundred vectors."""

import math
from dataclasses import dataclass

import numpy as np

from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.kernels import factors
from mixwell_core.batch.kernels.rows import squared_norms
from mixwell_core.intrinsics import exp2, filled, lanes, load, multiply_add, smaller, store, total
from mixwell_core.jit import kernel

PANEL = 512  # vectors
CHUNK = 512  # rows, whose values against a panel stay in the cache
_DENSE_PANEL_FROM = 0.02  # of its entries


@dataclass(frozen=True)
class KernelFunction:
    """exp(−γ‖x − z‖²) if the degree is 0, else (γ · x·z + coef0) to that degree."""

    gamma: float
    coef0: float
    degree: int

    def largest(self, squared_norm: float) -> float:
        """A bound on the function, for vectors of at most that squared norm."""
        with np.errstate(over="ignore"):
            return float(np.float64(self.gamma * squared_norm + self.coef0) ** self.degree)

    def apply(self, dots: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray) -> None:
        """Turn inner products into the function's values, in place. All is padded to whole vectors."""
        _finish(
            dots, row_norms, column_norms, self.gamma, self.coef0, self.degree, column_norms, row_norms[:0]
        )


@kernel
def _finish(
    dots: np.ndarray,
    row_norms: np.ndarray,
    column_norms: np.ndarray,
    gamma: float,
    coef0: float,
    degree: int,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """From inner products to values: added to `sums` with `weights`, or left in `dots` if it is empty."""
    width, rate = dots.shape[1], -gamma / math.log(2)
    zero, scale, twice = filled(dots, 0), filled(dots, rate), filled(dots, -2 * rate)
    for row in range(len(dots)):
        own, weighted = filled(dots, rate * row_norms[row]), zero
        for column in range(0, width, lanes(dots)):
            value = load(dots, row * width + column)
            if degree:
                base = value = multiply_add(value, filled(dots, gamma), filled(dots, coef0))
                for _ in range(degree - 1):
                    value = value * base
            else:
                norms = multiply_add(load(column_norms, column), scale, own)
                value = exp2(smaller(multiply_add(value, twice, norms), zero))
            if len(sums):
                weighted = multiply_add(value, load(weights, column), weighted)
            else:
                store(dots, row * width + column, value)
        if len(sums):
            sums[row] += total(weighted)


@kernel
def _inverted_dots(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, by_column: tuple, dots: np.ndarray
) -> None:
    starts, vectors, values = by_column
    dots[:] = 0
    for row in range(len(dots)):
        for p in range(indptr[row], indptr[row + 1]):
            for q in range(starts[indices[p]], starts[indices[p] + 1]):
                dots[row, vectors[q]] += data[p] * values[q]


class Panel:
    """Vectors laid out to be compared with rows of their own type, which must be sparse if they are."""

    def __init__(self, function: KernelFunction, vectors: Block) -> None:
        self._function, self.count, self.dtype = function, len(vectors), vectors.dtype
        self.width = self.count + -self.count % 64
        self._norms = self._padded(squared_norms(vectors))
        self._by_column: tuple | None = None
        if isinstance(vectors, Csr) and vectors.nnz < _DENSE_PANEL_FROM * math.prod(vectors.shape):
            self._by_column = Csr.from_scipy(vectors.to_scipy().tocsc()).arrays
            return
        self._columns = factors.scratch.zeros((vectors.shape[1], self.width), self.dtype)
        if isinstance(vectors, Csr):
            self._columns[vectors.indices, np.repeat(np.arange(self.count), np.diff(vectors.indptr))] = (
                vectors.data
            )
        else:
            self._columns[:, : self.count] = vectors.T

    def values(self, rows: Block, norms: np.ndarray) -> np.ndarray:
        """The function for each row and vector, in the first `count` of `width` columns."""
        dots = self._dots(rows, factors.scratch.empty((len(rows), self.width), self.dtype))
        self._function.apply(dots, norms, self._norms)
        return dots

    def add_sums(
        self, chunks: list[tuple[slice, Block]], norms: np.ndarray, weights: np.ndarray, sums: np.ndarray
    ) -> None:
        """sums[row] += Σ weights[j] · K(row, vector j), for chunks of at most `CHUNK` rows."""
        room, f = factors.scratch.empty((CHUNK, self.width), self.dtype), self._function
        weights = self._padded(weights)
        for span, rows in chunks:
            dots = self._dots(rows, room[: len(rows)])
            _finish(dots, norms[span], self._norms, f.gamma, f.coef0, f.degree, weights, sums[span])

    def _padded(self, values: np.ndarray) -> np.ndarray:
        padded = np.zeros(self.width, self.dtype)
        padded[: self.count] = values
        return padded

    def _dots(self, rows: Block, dots: np.ndarray) -> np.ndarray:
        if isinstance(rows, Csr) and self._by_column:
            _inverted_dots(*rows.arrays, self._by_column, dots)
        else:
            factors.multiply(rows, self._columns, dots)
        return dots
