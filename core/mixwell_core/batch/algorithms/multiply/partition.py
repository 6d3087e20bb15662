"""Partition, then sum: the two phases that the block and outer strategies share.

A strategy cuts A and B into parts and names the worker of each pair of parts. That worker multiplies
its pairs into one partial sum for each band of the result's rows, and each band's owner adds those up.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.algorithms.multiply.survey import Survey
from mixwell_core.batch.blocks import Block, Csr, stack_rows, stored_entries
from mixwell_core.batch.kernels import arithmetic, layout
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here


@dataclass(eq=False)
class Part:
    """A rectangle of an operand. It may span shards, so it has tiles, each after the row where it starts."""

    row: int
    column: int
    height: int
    width: int
    tiles: list[tuple[int, Ref]] = field(default_factory=list)

    @property
    def entries(self) -> int:
        return sum(tile.entries for _, tile in self.tiles)


Pair = tuple[Part, Part, str]  # of A, of B, and the worker that multiplies them


@step
def cut_shard(here: Here, shard: Block, first: int, row_cuts: list[int], column_cuts: list[int]) -> list[Any]:
    """Keep the shard's share of each block of the grid, unless it is empty."""

    def cut_band(i: int) -> list[tuple[int, int, int, Ref]]:
        start, stop = max(row_cuts[i], first), min(row_cuts[i + 1], first + len(shard))
        tiles = layout.split_columns(here, shard[start - first : stop - first], column_cuts)
        return [(i, j, start, here.keep(tile)) for j, tile in enumerate(tiles) if stored_entries(tile)]

    bands = [i for i, (lo, hi) in enumerate(pairwise(row_cuts)) if lo < first + len(shard) and first < hi]
    return [tile for band in here.parallel(cut_band, bands) for tile in band]


def cut(
    run: Run, matrix: Sharded, row_cuts: list[int], column_cuts: list[int]
) -> dict[tuple[int, int], Part]:
    """The blocks of a grid that have entries."""
    parts: dict[tuple[int, int], Part] = {}
    for tiles in run.map(cut_shard, matrix.shards, Each(matrix.cuts), row_cuts, column_cuts):
        for i, j, row, tile in tiles:
            whole = Part(row_cuts[i], column_cuts[j], row_cuts[i + 1] - row_cuts[i], tile.shape[1])
            parts.setdefault((i, j), whole).tiles.append((row, tile))
    return parts


def _joined(here: Here, parts: list[Part], side_by_side: bool) -> Block:
    """Parts of A side by side, or parts of B one below the other, with no gaps between them."""
    pieces, offset = [], 0
    for part in parts:
        for row, tile in part.tiles:
            pieces.append(
                (row - part.row, offset, tile) if side_by_side else (offset + row - part.row, 0, tile)
            )
        offset += part.width if side_by_side else part.height
    return layout.overlay(
        here, pieces, (parts[0].height, offset) if side_by_side else (offset, parts[0].width)
    )


@step
def multiply_pairs(here: Here, described: list[Any], pairs: np.ndarray, bands: list[int]) -> tuple[Any, int]:
    """This worker's partial sums as (band, row, column, block), and the scalar products that they took."""
    parts = [Part(*fields) for fields in described]
    # The pairs that add to the same rectangle are one product: Σ A[γ] · B[γ] = [A₁ A₂ …] · [B₁; B₂; …].
    terms: dict[tuple[int, ...], list[tuple[Part, Part]]] = defaultdict(list)
    for i, j in pairs.tolist():
        terms[parts[i].row, parts[i].height, parts[j].column, parts[j].width].append((parts[i], parts[j]))
    lefts_of: dict[tuple[Part, ...], list[list[Part]]] = defaultdict(list)
    for rectangle in terms.values():
        lefts_of[tuple(right for _, right in rectangle)].append([left for left, _ in rectangle])
    products: list[int] = []
    sums: list[list[layout.Placed]] = [[] for _ in bands[1:]]

    def multiply_by(rights: tuple[Part, ...]) -> None:
        right = _joined(here, list(rights), side_by_side=False)
        for lefts in lefts_of[rights]:
            left = _joined(here, lefts, side_by_side=True)
            rows, count = here.device.arithmetic.multiply(here, left, right)
            products.append(count)
            if stored_entries(block := stack_rows([here.device.get(block) for block in rows])):
                sums[bisect_right(bands, lefts[0].row) - 1].append((lefts[0].row, rights[0].column, block))

    def keep_band(band: int) -> tuple[int, int, int, Ref]:
        pieces, sums[band] = sorted(sums[band], key=lambda piece: piece[:2]), []
        top, left = pieces[0][0], min(column for _, column, _ in pieces)
        pieces = [(row - top, column - left, block) for row, column, block in pieces]
        shape = np.max([np.add((row, column), block.shape) for row, column, block in pieces], axis=0).tolist()
        return band, top, left, here.keep(layout.overlay(here, pieces, tuple(shape)))

    here.parallel(multiply_by, lefts_of, report=True)
    return here.parallel(keep_band, [band for band, pieces in enumerate(sums) if pieces]), sum(products)


@step
def sum_band(
    here: Here, pieces: list[layout.Placed], shape: tuple[int, int], dtype: str, sparse: bool, overlap: bool
) -> Ref:
    if not pieces:
        return here.keep(Csr.zeros(*shape, dtype) if sparse else here.zeros(shape, dtype))
    return here.keep((arithmetic.add if overlap else layout.overlay)(here, pieces, shape))


def multiply_parts(run: Run, pairs: Sequence[Pair], bands: list[int], fan_out: int) -> list[Any]:
    """Bring each worker the parts that it needs, and multiply. Returns (band, row, column, partial sum)."""
    needs: dict[str, dict[Part, int]] = defaultdict(dict)
    numbered: dict[str, list[list[int]]] = defaultdict(list)
    wanted_by: dict[Ref, list[str]] = defaultdict(list)
    for left, right, worker in pairs:
        numbered[worker].append(
            [needs[worker].setdefault(part, len(needs[worker])) for part in (left, right)]
        )
    for worker, parts in needs.items():
        for part in parts:
            for _, tile in part.tiles:
                wanted_by[tile].append(worker)
    with run.phase("partition", 0.1):
        copies = dict(zip(wanted_by, run.spread(list(wanted_by.items()), fan_out), strict=True))

    def described(part: Part, worker: str) -> list[Any]:
        tiles = [(row, copies[tile][worker]) for row, tile in part.tiles]
        return [part.row, part.column, part.height, part.width, tiles]

    tasks = [
        (
            worker,
            multiply_pairs,
            [[described(part, worker) for part in parts], np.array(numbered[worker]), bands],
        )
        for worker, parts in needs.items()
    ]
    with run.phase("partition", 0.8):
        results = run.call(tasks)
    partials = []
    for worker, (sums, products) in zip(needs, results, strict=True):
        run.work[worker] += products
        partials += sums
    run.free([ref for held in copies.values() for ref in held.values()])
    return partials


def sum_parts(run: Run, survey: Survey, partials: list[Any], bands: list[int], overlap: bool) -> Sharded:
    """Add each band's partial sums on a worker that has one. `overlap`: may two reach the same entry?"""
    pieces: list[list[layout.Placed]] = [[] for _ in bands[1:]]
    for band, row, column, partial in partials:
        pieces[band].append((row - bands[band], column, partial))
    tasks, owned = [], dict.fromkeys(run.workers, 0)
    for (start, stop), band in zip(pairwise(bands), pieces, strict=True):
        owner = min([partial.worker for _, _, partial in band] or run.workers, key=owned.__getitem__)
        owned[owner] += 1
        shape = (stop - start, survey.columns)
        tasks.append((owner, sum_band, [band, shape, survey.dtype.name, survey.sparse, overlap]))
    result = Sharded.of(run.call(tasks))
    run.free([partial for *_, partial in partials])
    return result
