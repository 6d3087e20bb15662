"""NMF's loops. A factor has one row for each row of the matrix that it explains.

With A ≈ W · Fᵀ and F fixed, the best W depends only on B = A · F and G = Fᵀ · F, row by row. Factors are
padded with zero columns to whole vectors, and G with zero rows and columns.
"""

import sys
from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Allocate, Block, Csr
from mixwell_core.batch.memory import Memory
from mixwell_core.intrinsics import (
    VECTOR_BYTES,
    filled,
    lanes,
    larger,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
)
from mixwell_core.jit import inlined, kernel, reordered_kernel

# How `update` makes W: as it is, W = B, Lee and Seung's rule, or that many sweeps of HALS if positive.
KEEP, PRODUCT, MULTIPLICATIVE = 0, -1, -2
_TILE = 64  # rows
_AHEAD = 12  # entries


scratch = Memory(budget=sys.maxsize)  # outside any budget, but its arrays start on a cache line


def blank(rows: int, rank: int, dtype: Any, zeros: Allocate = scratch.zeros) -> np.ndarray:
    return zeros((rows, rank + -rank % (VECTOR_BYTES // np.dtype(dtype).itemsize)), dtype)


def padded(factor: np.ndarray, dtype: Any) -> np.ndarray:
    copy = blank(len(factor), factor.shape[1], dtype)
    copy[:, : factor.shape[1]] = factor
    return copy


def multiply(block: Block, f: np.ndarray, out: np.ndarray) -> None:
    if isinstance(block, Csr):
        gather(*block.arrays, f, out)
    else:
        np.matmul(block, f, out=out)


@reordered_kernel
def summarise(values: np.ndarray) -> tuple[float, float, int]:
    """The sum of the values and of their squares, and the place of the first negative one or -1."""
    total, squares, negatives = 0.0, 0.0, 0
    for i in range(len(values)):
        value = np.float64(values[i])
        total, squares, negatives = total + value, squares + value * value, negatives + int(value < 0)
    for i in range(len(values) if negatives else 0):
        if values[i] < 0:
            return total, squares, i
    return total, squares, -1


@reordered_kernel
def inner(a: np.ndarray, b: np.ndarray) -> float:
    left, right, total = a.ravel(), b.ravel(), 0.0
    for i in range(len(left)):
        total += np.float64(left[i]) * right[i]
    return total


@inlined
def _coming(indices: np.ndarray, p: int) -> int:
    """The column of an entry that will be reached when its row of a factor has arrived in the cache."""
    return indices[min(np.uint64(p + _AHEAD), np.uint64(len(indices) - 1))]


@kernel
def gather(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, f: np.ndarray, b: np.ndarray) -> None:
    """B = A · F, with each row's sums in registers."""
    width, step = f.shape[1], lanes(f)
    wide = width - width % (4 * step)
    for row in range(len(b)):
        for c in range(0, wide, 4 * step):
            s0 = s1 = s2 = s3 = filled(f, 0)
            for p in range(indptr[row], indptr[row + 1]):
                if not c:
                    for line in range(0, width, step):
                        prefetch(f, _coming(indices, p) * width + line)
                a, at = splat(data[p]), indices[p] * width + c
                s0 = multiply_add(a, load(f, at), s0)
                s1 = multiply_add(a, load(f, at + step), s1)
                s2 = multiply_add(a, load(f, at + 2 * step), s2)
                s3 = multiply_add(a, load(f, at + 3 * step), s3)
            for offset, sums in enumerate((s0, s1, s2, s3)):
                store(b, row * width + c + offset * step, sums)
        for c in range(wide, width - step, 2 * step):
            s0 = s1 = filled(f, 0)
            for p in range(indptr[row], indptr[row + 1]):
                prefetch(f, _coming(indices, p) * width + c)
                prefetch(f, _coming(indices, p) * width + c + step)
                a, at = splat(data[p]), indices[p] * width + c
                s0, s1 = multiply_add(a, load(f, at), s0), multiply_add(a, load(f, at + step), s1)
            store(b, row * width + c, s0)
            store(b, row * width + c + step, s1)
        if width % (2 * step):
            s0 = filled(f, 0)
            for p in range(indptr[row], indptr[row + 1]):
                prefetch(f, (_coming(indices, p) + 1) * width - step)
                s0 = multiply_add(splat(data[p]), load(f, (indices[p] + 1) * width - step), s0)
            store(b, (row + 1) * width - step, s0)


@kernel
def scatter(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, w: np.ndarray, out: np.ndarray
) -> None:
    """out += Aᵀ · W"""
    width, step = w.shape[1], lanes(w)
    for row in range(len(w)):
        if width == step:
            factor = load(w, row * width)
            for p in range(indptr[row], indptr[row + 1]):
                prefetch(out, _coming(indices, p) * width)
                at = indices[p] * width
                store(out, at, multiply_add(splat(data[p]), factor, load(out, at)))
            continue
        for p in range(indptr[row], indptr[row + 1]):
            a, at, soon = splat(data[p]), indices[p] * width, _coming(indices, p) * width
            for c in range(0, width, step):
                prefetch(out, soon + c)
                store(out, at + c, multiply_add(a, load(w, row * width + c), load(out, at + c)))


@kernel
def add_gram(w: np.ndarray, gram: np.ndarray) -> None:
    """gram += Wᵀ · W. It is float64, and takes the sums of a tile at a time so that little is lost."""
    width, step = w.shape[1], lanes(w)
    sums = np.empty((width, width), w.dtype)
    for tile in range(0, len(w), _TILE):
        for i in range(0, width, 4):
            for j in range(0, width, step):
                s0 = s1 = s2 = s3 = filled(w, 0)
                for row in range(tile, min(tile + _TILE, len(w))):
                    part, r = load(w, row * width + j), np.uint64(row)
                    s0 = multiply_add(splat(w[r, np.uint64(i)]), part, s0)
                    s1 = multiply_add(splat(w[r, np.uint64(i + 1)]), part, s1)
                    s2 = multiply_add(splat(w[r, np.uint64(i + 2)]), part, s2)
                    s3 = multiply_add(splat(w[r, np.uint64(i + 3)]), part, s3)
                for offset, partial in enumerate((s0, s1, s2, s3)):
                    store(sums, (i + offset) * width + j, partial)
        for i in range(width):
            for j in range(width):
                gram[i, j] += sums[i, j]


@kernel
def _hals_sweep(b: np.ndarray, g: np.ndarray, w: np.ndarray) -> None:
    """For each component c in turn, the exact minimum w[c] ← max(0, w[c] + (b[c] − G[c] · w) / G[c, c]).

    b and w are transposed tiles, so that each lane works on a row of its own.
    """
    step, zero = lanes(w), filled(w, 0)
    for c in range(len(w)):
        if g[c, c] < np.finfo(g.dtype).tiny:  # the other factor has lost this component
            continue
        inverse = filled(w, 1 / g[c, c])
        for lane in range(0, _TILE, 4 * step):
            s0 = s1 = s2 = s3 = zero
            for other in range(len(w)):
                weight, at = splat(g[c, other]), other * _TILE + lane
                s0 = multiply_add(weight, load(w, at), s0)
                s1 = multiply_add(weight, load(w, at + step), s1)
                s2 = multiply_add(weight, load(w, at + 2 * step), s2)
                s3 = multiply_add(weight, load(w, at + 3 * step), s3)
            for offset, fitted in enumerate((s0, s1, s2, s3)):
                at = c * _TILE + lane + offset * step
                store(w, at, larger(multiply_add(load(b, at) - fitted, inverse, load(w, at)), zero))


@reordered_kernel
def _multiplicative(b: np.ndarray, g: np.ndarray, w: np.ndarray, before: np.ndarray) -> None:
    """w ← w ∘ b ⊘ wG, which is 0 where wG is. An entry on its way to 0 skips the slow subnormal numbers."""
    for row in range(len(w)):
        for c in range(len(g)):
            before[row, c] = w[row, c]
        for c in range(len(g)):
            fitted = 0.0
            for other in range(len(g)):
                fitted += g[c, other] * before[row, other]
            value = before[row, c] * (b[row, c] / fitted) if fitted > 0 else 0.0
            w[row, c] = value if value > np.finfo(w.dtype).tiny / np.finfo(w.dtype).eps else 0.0


@kernel
def update(
    b: np.ndarray, g: np.ndarray, rank: int, rule: int, momentum: float, w: np.ndarray, plain: np.ndarray
) -> None:
    """Improve W by `rule`.

    HALS leaves its result in `plain`, and in `w` the result pushed on by `momentum` times its change.
    """
    if rule == MULTIPLICATIVE:
        _multiplicative(b, g, w, plain)
    elif rule == PRODUCT:
        for at in range(0, w.size, lanes(w)):
            store(w, at, load(b, at))
    elif rule > 0:
        b_tile, w_tile = np.zeros((rank, _TILE), w.dtype), np.zeros((rank, _TILE), w.dtype)
        for tile in range(0, len(w), _TILE):
            b_rows, w_rows = b[tile : tile + _TILE], w[tile : tile + _TILE]
            for row in range(len(w_rows)):
                for c in range(rank):
                    b_tile[c, row], w_tile[c, row] = b_rows[row, c], w_rows[row, c]
            for _ in range(rule):
                _hals_sweep(b_tile, g, w_tile)
            for row in range(len(w_rows)):
                for c in range(rank):
                    w_rows[row, c] = w_tile[c, row]
            for at in range(tile * w.shape[1], tile * w.shape[1] + w_rows.size, lanes(w)):
                new = load(w, at)
                store(
                    w, at, larger(multiply_add(filled(w, momentum), new - load(plain, at), new), filled(w, 0))
                )
                store(plain, at, new)


@kernel
def sparse_pass(
    a: tuple,
    f: np.ndarray,
    g: np.ndarray,
    rank: int,
    rule: int,
    momentum: float,
    w: np.ndarray,
    plain: np.ndarray,
    product: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Update W, and add Aᵀ · W to `product` and Wᵀ · W to `gram`, while each run of rows is in the cache."""
    (indptr, indices, data), run = a, 4 * _TILE
    b = np.empty((run, w.shape[1]), w.dtype)
    for start in range(0, len(w), run):
        pointers, rows = indptr[start : start + run + 1], w[start : start + run]
        gather(pointers, indices, data, f, b[: len(rows)])
        update(b[: len(rows)], g, rank, rule, momentum, rows, plain[start : start + run])
        scatter(pointers, indices, data, rows, product)
        add_gram(rows, gram)
