"""Rows in the form in which they are compared: scaled for the metric, in tiles that fit the cache.

A tile has a dense part, which BLAS multiplies, and a sparse rest. For a sparse matrix the dense part
holds the few columns that many rows have, since those cause most of the products.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np

from mixwell_core.batch.blocks import Block, Csr, even_cuts, stack_rows
from mixwell_core.batch.devices.contracts import Tile
from mixwell_core.batch.kernels.neighbours import row_norms, split_frequent
from mixwell_core.batch.options import Metric, SimilarityOptions
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here

_SAMPLED_ROWS, _SAMPLED_ENTRIES = 1024, 1 << 20
_TILE_ROWS, _MOST_TILE_ROWS, _MOST_TILE_ENTRIES = 2048, 1 << 16, 1 << 24
# A column goes to the dense part if this share of rows has it: BLAS is about 30 times quicker a product.
_FREQUENT = 0.18
_NEARLY_EQUAL = 0.999  # a cosine
_DENSE_PART_COST = 1.0  # what having one at all costs, in sparse products for each pair of rows


class Form(TypedDict):
    """What all tiles of a job have in common."""

    metric: Metric
    dtype: str
    tile_rows: int
    frequent: np.ndarray | None  # the columns of the dense part, or None for all
    used: np.ndarray | None  # of a matrix with far more columns than entries: those that have any
    centre: np.ndarray | None


@step
def take_rows(here: Here, shard: Block, count: int) -> Block:
    # Random rows, since evenly spaced ones could fall in step with a pattern in the data.
    rows = np.sort(np.random.default_rng(len(shard)).choice(len(shard), count, replace=False))
    return Csr.from_scipy(shard.to_scipy()[rows]) if isinstance(shard, Csr) else shard[rows]


@step
def used_columns(here: Here, shard: Csr) -> np.ndarray:
    return np.unique(shard.indices)


def sample(run: Run, matrix: Sharded) -> Any:
    share = min(_SAMPLED_ROWS / max(matrix.shape[0], 1), _SAMPLED_ENTRIES / max(matrix.nnz, 1), 1)
    counts = np.diff(np.ceil(np.array(matrix.cuts) * share)).astype(int).tolist()
    counts = [min(count, shard.shape[0]) for count, shard in zip(counts, matrix.shards, strict=True)]
    return stack_rows(run.map(take_rows, matrix.shards, Each(counts)))


def _centre(rows: np.ndarray) -> np.ndarray:
    """Near the mean, since distances far from the origin lose digits; coarse, so that integers stay exact."""
    grid = 2.0 ** np.ceil(np.log2(np.ptp(rows, axis=0).astype(float).clip(1e-30)))
    return np.round(rows.mean(axis=0, dtype=float) / grid) * grid


def choose_form(run: Run, matrices: Sequence[Sharded], options: SimilarityOptions) -> Form:
    metric, min_score = options.metric, options.min_score
    columns, cores = matrices[0].shape[1], sum(capacity.threads for capacity in run.capacities)
    rows, entries = sum(matrix.shape[0] for matrix in matrices), sum(matrix.nnz for matrix in matrices)
    # Distances come from a difference of large terms, which float32 cannot hold.
    # Nor do its long sums tell equal rows from nearly equal ones.
    precise = metric == "euclidean" or (metric == "cosine" and (min_score or 0) > _NEARLY_EQUAL)
    dtype = np.result_type(*(matrix.dtype for matrix in matrices), *[np.float64] * precise)
    form = Form(
        metric=metric,
        dtype=dtype.name,
        tile_rows=_TILE_ROWS,
        frequent=None,
        used=None,
        centre=None,
    )
    if all(matrix.sparse for matrix in matrices):
        drawn = stack_rows([sample(run, matrix) for matrix in matrices])
        assert isinstance(drawn, Csr)
        seen, counts = np.unique(drawn.indices, return_counts=True)
        frequent = counts > _FREQUENT * len(drawn)
        frequent &= np.sum((counts[frequent] / len(drawn)) ** 2) > _DENSE_PART_COST
        form["frequent"] = seen[frequent]
        if not frequent.any():
            # Each term's list in a tile should be long enough to repay looking it up.
            shared = float(counts @ (counts - 1.0)) / max(len(drawn), 1) ** 2
            wanted = 64 * entries / max(rows, 1) / max(shared, 1e-9)
            form["tile_rows"] = int(np.clip(wanted, _TILE_ROWS, _MOST_TILE_ROWS))
        if columns > max(entries, 1 << 20):
            shards = [shard for matrix in matrices for shard in matrix.shards]
            form["used"] = used = np.unique(np.concatenate(run.map(used_columns, shards)))
            form["frequent"] = np.searchsorted(used, seen[frequent])
    elif metric == "euclidean" and (dense := next(m for m in matrices if not m.sparse)).shape[0]:
        form["centre"] = _centre(sample(run, dense))
    per_row = entries / max(rows, 1) if form["frequent"] is not None else columns
    by_cores, by_entries = max(rows // (4 * cores), 256), max(int(_MOST_TILE_ENTRIES / max(per_row, 1)), 16)
    form["tile_rows"] = min(form["tile_rows"], by_cores, by_entries)
    return form


def _dense_norms(rows: np.ndarray) -> np.ndarray:
    return row_norms(np.arange(len(rows) + 1, dtype=np.uint32) * np.uint32(rows.shape[1]), rows.ravel())


def _tile(here: Here, rows: Any, first: int, form: Form, places: np.ndarray | None) -> Tile:
    dtype, metric = form["dtype"], form["metric"]
    if places is None and isinstance(rows, Csr):
        rows = rows.to_scipy().toarray()
    norms = _dense_norms(rows) if places is None else row_norms(rows.indptr, rows.data)
    live = np.flatnonzero(norms)
    norms = norms[live]
    divisors = norms if metric == "cosine" else np.ones(len(live))
    if places is None:
        dense, rest = here.empty((len(live), rows.shape[1]), dtype), Csr.zeros(len(live), 0, dtype)
        np.divide(rows[live], divisors[:, None], out=dense)
        if form["centre"] is not None:
            dense -= form["centre"]
        squares = np.einsum("ij,ij->i", dense, dense) if metric == "euclidean" else np.empty(0)
    else:
        indices = rows.indices if form["used"] is None else np.searchsorted(form["used"], rows.indices)
        dense = here.zeros((len(live), places.max(initial=0)), dtype)
        out = np.zeros(len(live) + 1, np.uint32), here.empty(rows.nnz, np.uint32), here.empty(rows.nnz, dtype)
        split_frequent(
            (rows.indptr, indices.astype(np.uint32), rows.data), live, divisors, places, dense, out
        )
        rest = Csr(*out, len(places))[:]
        squares = np.empty(0)
        if metric == "euclidean":
            rest.to_scipy().sort_indices()
            squares = np.add.reduceat(np.square(rows.data, dtype=float), rows.indptr[live].astype(np.intp))
    return Tile(
        ids=(live + first).astype(np.uint32), dense=dense, rest=rest, biases=(squares / -2).astype(dtype)
    )


@step
def make_tiles(here: Here, shard: Block, first: int, form: Form) -> tuple[list[tuple[int, int, Ref]], bool]:
    """The shard's tiles, each after its range of rows, and whether any entry is negative."""
    places = None
    if form["frequent"] is not None:
        places = np.zeros(shard.shape[1] if form["used"] is None else len(form["used"]), np.uint32)
        places[form["frequent"]] = np.arange(1, len(form["frequent"]) + 1)
    count = -(-len(shard) // form["tile_rows"])
    if count > 1:
        count = min(-(-count // here.threads) * here.threads, len(shard))

    def keep_tile(rows: tuple[int, int]) -> tuple[int, int, Ref]:
        start, stop = rows
        return (
            first + start,
            first + stop,
            here.keep(_tile(here, shard[start:stop], first + start, form, places)),
        )

    values = shard.data if isinstance(shard, Csr) else shard
    return here.parallel(keep_tile, pairwise(even_cuts(len(shard), max(count, 1)))), bool(
        values.min(initial=0) < 0
    )
