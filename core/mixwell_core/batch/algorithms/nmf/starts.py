"""Where a factorisation starts. For one seed it is the same on any number of workers."""

import numpy as np

from mixwell_core.batch.algorithms.nmf.state import Rows, attach, set_long, update_long
from mixwell_core.batch.blocks import Block
from mixwell_core.batch.kernels import factors
from mixwell_core.batch.kernels.factors import PRODUCT, padded
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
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


def random_start(
    run: Run, a: Sharded, shards: list[Ref], rank: int, seed: list[int], mean: float
) -> np.ndarray:
    """Sets L and returns S."""
    run.map(randomise, shards, Each(a.cuts), rank, seed, 2 * mean)
    return 2 * mean * _uniform(seed, 1, 0, (a.shape[1], rank))


@step
def project(here: Here, rows: Rows, directions: np.ndarray) -> np.ndarray:
    """Set L = A · directions. Returns the squared norms of its columns' positive parts."""
    directions = padded(directions, rows.long.dtype)

    def project_range(part: tuple[slice, Block]) -> np.ndarray:
        span, block = part
        factors.multiply(block, directions, rows.long[span])
        positive = np.maximum(rows.long[span], 0, out=rows.plain[span])
        return np.einsum("ij,ij->j", positive, positive).astype(np.float64)

    return np.sum(here.parallel(project_range, rows.ranges), axis=0)


@step
def rectify(here: Here, rows: Rows, scales: np.ndarray, floor: float) -> None:
    rows.long *= padded(scales[None], rows.long.dtype)
    np.maximum(rows.long, 0, out=rows.long)
    rows.long[:, : len(scales)] += floor
    rows.plain[:] = rows.long


def _singular_vectors(run: Run, a: Sharded, rank: int, seed: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """A's leading singular values and right vectors, by subspace iteration from a random start."""
    width = min(rank + _SPARE_DIRECTIONS, a.shape[1])
    shards = run.map(attach, a.shards, width)
    product = _uniform(seed, 1, 0, (a.shape[1], width)) - 0.5
    for _ in range(_SUBSPACE_ROUNDS):
        basis = padded(_orthonormal(product[:, :width]), a.dtype)
        unused = np.zeros((basis.shape[1],) * 2, a.dtype)
        product, gram = run.sum(update_long, shards, basis, unused, width, PRODUCT, 0.0)
    run.free(shards)
    squares, rotation = np.linalg.eigh(gram[:width, :width])
    leading = np.argsort(-squares)[:rank]
    return np.sqrt(np.maximum(squares[leading], 0)), basis[:, :width] @ rotation[:, leading]


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the columns' span, with zero columns for the directions that they lack."""
    columns = columns / np.float64(np.abs(columns).max())
    squares, rotation = np.linalg.eigh(columns.T @ columns)
    present = squares > 1e-15 * squares[-1]
    return columns @ (rotation * present / np.sqrt(np.where(present, squares, 1)))


def nndsvd(run: Run, a: Sharded, shards: list[Ref], rank: int, seed: list[int], floor: float) -> np.ndarray:
    """Start each component as the larger of the positive and negative parts of a singular pair.

    From Boutsidis and Gallopoulos, "SVD based initialization" (2008). Sets L and returns S.
    """
    values, right = _singular_vectors(run, a, rank, seed)
    positive = run.sum(project, shards, right)[:rank]
    long_norms = np.sqrt([positive, np.maximum(values**2 - positive, 0)])
    short_norms = np.linalg.norm([np.maximum(right, 0), np.minimum(right, 0)], axis=1)
    side = np.argmax(long_norms * short_norms, axis=0), np.arange(rank)
    tiny = 1e-9 * values[0]
    balance, signs = np.sqrt((long_norms[side] + tiny) / (short_norms[side] + 1e-9)), 1 - 2 * side[0]
    run.map(rectify, shards, signs / balance, floor)
    return np.maximum(right * (signs * balance), 0) + floor
