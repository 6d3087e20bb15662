"""Seeded random matrices, with values uniform in (0, 1].

Every row has its own stream of SplitMix64 (Steele, Lea and Flood, 2014), so the matrix does not depend
on how its rows are shared out. A sparse row jumps from entry to entry by geometric gaps.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numba import uint64

from mixwell_core.batch import blocks
from mixwell_core.batch.blocks import Csr, even_cuts
from mixwell_core.batch.kernels.layout import empty_csr
from mixwell_core.batch.options import GenerateOptions
from mixwell_core.batch.registry import job, step
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here
from mixwell_core.jit import inlined, kernel

_ENTRIES_PER_TASK = 1 << 20


@inlined
def _bits(stream: Any, position: int) -> int:
    z = uint64(stream) + uint64(position + 1) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@inlined
def _uniform(stream: int, position: int) -> float:
    return (np.int64(_bits(stream, position) >> uint64(11)) + 1) * 2.0**-53


@kernel
def _fill_dense(seed: np.uint64, first_row: int, out: np.ndarray) -> None:
    for i in range(len(out)):
        stream = _bits(_bits(seed, 0), first_row + i)
        for j in range(out.shape[1]):
            out[i, j] = _uniform(stream, j)


@kernel
def _walk_sparse(
    seed: np.uint64, first_row: int, columns: int, gap_scale: float, counts: np.ndarray, out: tuple
) -> None:
    """Count each row's entries, and write them too if there is room for any."""
    indices, data = out
    at = 0
    for i in range(len(counts)):
        stream, count = _bits(_bits(seed, 0), first_row + i), 0
        column = np.floor(math.log(_uniform(stream, 0)) * gap_scale)
        while column < columns:
            if len(indices):
                indices[at + count], data[at + count] = column, _uniform(stream, 2 * count + 1)
            count += 1
            column += 1 + np.floor(math.log(_uniform(stream, 2 * count)) * gap_scale)
        counts[i] = count
        at += count


@step
def generate_shard(here: Here, settings: dict[str, Any], first: int, height: int) -> Ref:
    options = GenerateOptions.of(**settings)
    seed, density, columns = np.uint64(options.seed), options.density, options.cols
    parts = math.ceil(height * (1 + columns * (1 if density is None else density)) / _ENTRIES_PER_TASK)
    ranges = list(pairwise(even_cuts(height, min(max(parts, here.threads), max(height, 1)))))
    if density is None:
        dense = here.empty((height, columns), options.dtype)
        here.parallel(
            lambda rows: _fill_dense(seed, first + rows[0], dense[slice(*rows)]), ranges, report=True
        )
        return here.keep(dense)
    block = Csr.zeros(height, columns, options.dtype)
    if density:
        counts = np.empty(height, np.uint32)
        gap_scale = 1 / math.log1p(-density) if density < 1 else 0.0

        def walk(rows: tuple[int, int]) -> None:
            out = block[slice(*rows)].arrays[1:]
            _walk_sparse(seed, first + rows[0], columns, gap_scale, counts[slice(*rows)], out)

        here.parallel(walk, ranges)
        block = empty_csr(here, counts, columns, options.dtype)
        here.parallel(walk, ranges, report=True)
    return here.keep(block)


@job("generate", GenerateOptions, repeatable=True)
def generate(run: Run, options: GenerateOptions) -> dict[str, Any]:
    sparse, workers = options.density is not None, len(run.workers)
    entries = options.rows * options.cols * (1 if options.density is None else options.density)
    size = entries * (np.dtype(options.dtype).itemsize + 4 * sparse) + 4 * options.rows * sparse
    run.require_room(size, f"a matrix of about {entries:,.0f} entries")
    shards = workers * max(math.ceil(2 * entries * sparse / blocks.MAX_ENTRIES / workers), 1)
    cuts = even_cuts(options.rows, max(min(shards, options.rows), 1))
    tasks = [
        (run.workers[index * workers // shards], generate_shard, [options.model_dump(), start, stop - start])
        for index, (start, stop) in enumerate(pairwise(cuts))
    ]
    with run.phase("generating", 1.0):
        return {"matrix": Sharded.of(run.call(tasks))}
