"""The transpose of a sharded matrix: each shard is flipped where it is, and the new owners collect rows."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch import blocks
from mixwell_core.batch.blocks import Block, Csr, even_cuts, weighted_cuts
from mixwell_core.batch.kernels import layout
from mixwell_core.batch.options import Options
from mixwell_core.batch.registry import job, step
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here

_MARKS = 4096


@step
def flip(here: Here, shard: Block, marks: np.ndarray) -> tuple[Ref, np.ndarray]:
    """Keep the shard's transpose, and tell how many of its entries come before each of these rows."""
    flipped = layout.transpose(here, shard)
    before = flipped.indptr[marks] if isinstance(flipped, Csr) else marks * len(shard)
    return here.keep(flipped), before.astype(np.int64)


@step
def join_columns(here: Here, pieces: list[layout.Placed], shape: tuple[int, int]) -> Ref:
    return here.keep(layout.overlay(here, pieces, shape))


def transposed(run: Run, a: Sharded) -> Sharded:
    rows, columns = a.shape
    run.require_room(2 * a.nbytes + 4 * columns * len(a.shards), "this transpose")
    marks = np.array(even_cuts(columns, max(min(_MARKS, columns), 1)))
    flipped, before = zip(*run.map(flip, a.shards, marks), strict=True)
    rounds = math.ceil(2 * a.nnz * a.sparse / blocks.MAX_ENTRIES / len(run.workers))
    cuts = marks[weighted_cuts(np.sum(before, axis=0), len(run.workers) * max(rounds, 1))].tolist()
    tasks = []
    for index, (start, stop) in enumerate(pairwise(cuts)):
        pieces = [(0, first, ref.rows(start, stop)) for first, ref in zip(a.cuts, flipped, strict=False)]
        tasks.append((run.workers[index % len(run.workers)], join_columns, [pieces, (stop - start, rows)]))
    result = Sharded.of(run.call(tasks))
    run.free(flipped)
    return result


@job("transpose", Options, repeatable=True)
def transpose(run: Run, options: Options, *, a: Sharded) -> dict[str, Any]:
    with run.phase("transposing", 1.0):
        return {"matrix": transposed(run, a)}
