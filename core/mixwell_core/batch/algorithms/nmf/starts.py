"""Where a factorisation starts. For one seed it is the same on any number of workers."""

import numpy as np

from mixwell_core.batch.algorithms.nmf.state import Factors, Rows, set_long
from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.kernels.factors import PRODUCT, padded
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each
from mixwell_core.batch.worker import Here

_SUBSPACE_ROUNDS = 5
_SPARE_DIRECTIONS = 8


def _uniform(seed: list[int], side: int, first: int, shape: tuple[int, int]) -> np.ndarray:
    """These rows of one endless random matrix, so that a start does not depend on the sharding."""
    return np.random.Generator(np.random.PCG64([*seed, side]).advance(first * shape[1])).random(shape)


@step
def randomise(here: Here, rows: Rows, first: int, rank: int, seed: list[int], scale: float) -> None:
    values = scale * _uniform(seed, 0, first, (len(rows.long), rank))
    set_long(here, rows, values, values)


def start_randomly(state: Factors, seed: list[int], mean: float) -> None:
    state.run.map(randomise, state.shards, Each(state.a.cuts), state.rank, seed, 2 * mean)
    short = 2 * mean * _uniform(seed, 1, 0, (state.a.shape[1], state.rank))
    state.set_short(short, short)


@step
def draw_basis(here: Here, rows: Rows, width: int, seed: list[int], norm: float) -> None:
    basis = _uniform(seed, 1, rows.own.start, (len(rows.short_plain), width)) - 0.5
    rows.short[rows.own, :width] = here.device.put(basis)
    rows.short[rows.own] /= norm


@step
def take_product(here: Here, rows: Rows, arrivals: list[np.ndarray]) -> np.ndarray:
    """Keep AᵀL as the plain S. Returns its Gram matrix in float64, for it squares the singular values twice."""
    arrivals = list(map(here.device.put, arrivals))
    rows.short_plain[:] = product = rows.product(arrivals, slice(None)).astype(np.float64, copy=False)
    with serial_blas():
        return here.device.get(product.T @ product)


@step
def rotate(here: Here, rows: Rows, rotation: np.ndarray) -> None:
    with serial_blas():
        rows.short[rows.own] = rows.short_plain @ here.device.put(rotation)


def _singular_vectors(target: Factors, seed: list[int], norm: float) -> tuple[np.ndarray, np.ndarray]:
    """A's leading singular values and right vectors, by subspace iteration with S as the basis. ‖A‖ is `norm`."""
    run, width = target.run, min(target.rank + _SPARE_DIRECTIONS, target.a.shape[1])
    state = Factors(run, target.a, width)
    run.map(draw_basis, state.shards, width, seed, norm)
    for _ in range(_SUBSPACE_ROUNDS - 1):
        state.update_long(PRODUCT)
        squares, rotation = np.linalg.eigh(run.sum(take_product, state.shards, state.arrivals) / norm**2)
        # Orthogonal columns of length 1 / ‖A‖, and zero ones for the directions that A lacks.
        present = squares > 1e-15 * squares[-1]
        run.map(rotate, state.shards, rotation * present / (norm**2 * np.sqrt(np.where(present, squares, 1))))
    state.rank = state.long_gram.shape[1]  # the rotations have spread the basis over the padding too
    state.update_long(PRODUCT)
    basis = run.gather(state.factor("short"))
    state.free()
    squares, rotation = np.linalg.eigh(state.long_gram)
    leading = np.argsort(-squares)[: target.rank]
    return norm * np.sqrt(np.maximum(squares[leading], 0)), basis @ (norm * rotation[:, leading])


@step
def project(here: Here, rows: Rows, directions: np.ndarray) -> np.ndarray:
    """Set L = A · directions. Returns the squared norms of its columns' positive parts."""
    rows.matrix.multiply(here, here.device.put(padded(directions, rows.long.dtype)), rows.long)
    return here.device.factorising.gram_of(np.maximum(rows.long, 0, out=rows.long_plain)).diagonal().copy()


@step
def rectify(here: Here, rows: Rows, scales: np.ndarray, floor: float) -> None:
    rows.long *= here.device.put(padded(scales[None], rows.long.dtype))
    np.maximum(rows.long, 0, out=rows.long)
    rows.long[:, : len(scales)] += floor
    rows.long_plain[:] = rows.long


def start_by_svd(state: Factors, seed: list[int], norm: float, floor: float) -> None:
    """Start each component as the larger of the positive and negative parts of a singular pair, plus `floor`.

    This is NNDSVD, from Boutsidis and Gallopoulos, "SVD based initialization" (2008).
    """
    values, right = _singular_vectors(state, seed, norm)
    positive = state.run.sum(project, state.shards, right)[: state.rank]
    long_norms = np.sqrt([positive, np.maximum(values**2 - positive, 0)])
    short_norms = np.linalg.norm([np.maximum(right, 0), np.minimum(right, 0)], axis=1)
    side = np.argmax(long_norms * short_norms, axis=0), np.arange(state.rank)
    balance, signs = np.sqrt((long_norms[side] + 1e-9 * norm) / (short_norms[side] + 1e-9)), 1 - 2 * side[0]
    state.run.map(rectify, state.shards, signs / balance, floor)
    short = np.maximum(right * (signs * balance), 0) + floor
    state.set_short(short, short)
