"""A worker's share of the comparisons, and the assembly of what all workers found."""

from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Csr, stack_rows
from mixwell_core.batch.devices.contracts import Goal, Meeting, Tile
from mixwell_core.batch.kernels import layout, neighbours
from mixwell_core.batch.kernels.comparisons import new_heaps
from mixwell_core.batch.kernels.neighbours import NOBODY
from mixwell_core.batch.registry import step
from mixwell_core.batch.sharded import Ref
from mixwell_core.batch.worker import Here

_ENTRIES_PER_SHARD = 1 << 26


@step
def compare_tiles(
    here: Here, goal: Goal, lefts: list[Any], rights: list[Any], meetings: list[Meeting]
) -> list[tuple[int, Ref]]:
    """Keeps what was found for each left tile."""
    found = here.device.comparisons.compare(here, goal, lefts, rights, meetings)
    return [(i, here.keep(pairs)) for i, pairs in found.items()]


def _best_pairs(here: Here, goal: Goal, tile: Tile, found: list[Ref]) -> tuple[np.ndarray, ...]:
    heaps = new_heaps(here, goal, len(tile["ids"]), goal["k"])
    for ref in found:
        neighbours.merge_heaps(heaps, *here.fetch(ref))
    kept = heaps.others != NOBODY
    if heaps.above_zero:
        kept &= heaps.scores != 0
    return np.repeat(tile["ids"], kept.sum(axis=1)), heaps.others[kept], heaps.scores[kept]


def _rows_of(here: Here, goal: Goal, start: int, stop: int, tile: Tile, found: list[Ref]) -> Csr:
    if goal["k"]:
        runs = [_best_pairs(here, goal, tile, found)]
    else:
        runs = [pairs for ref in found for pairs in here.fetch(ref)]
    counts = np.zeros(stop - start, np.int64)
    for rows, _, _ in runs:
        counts += np.bincount(rows - np.uint32(start), minlength=stop - start)
    out = layout.empty_csr(here, counts, goal["columns"], goal["result_dtype"])
    cursors = out.indptr[:-1].copy()
    for rows, others, scores in runs:
        values = np.sqrt(np.abs(2 * scores)) if goal["metric"] == "euclidean" else scores
        values = values.clip(*goal["bounds"]).astype(out.dtype, copy=False)
        neighbours.scatter_pairs(rows - np.uint32(start), others, values, cursors, out.arrays)
    out.to_scipy().sort_indices()
    return out


@step
def assemble(here: Here, goal: Goal, tiles: list[tuple[int, int, Tile, list[Ref]]]) -> list[Ref]:
    """The result's rows for the tiles of one shard."""
    rows = here.parallel(lambda tile: _rows_of(here, goal, *tile), tiles, report=True)
    shards, group, entries = [], [], 0
    rows.reverse()
    while rows:
        group.append(rows.pop())
        entries += group[-1].nnz
        if not rows or entries + rows[-1].nnz > _ENTRIES_PER_SHARD:
            shards.append(here.keep(stack_rows(group, here.empty)))
            group, entries = [], 0
    return shards
