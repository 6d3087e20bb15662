"""The three ways to share a product among workers."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from mixwell_core.batch.algorithms.multiply.partition import Pair, Part, cut, multiply_parts, sum_parts
from mixwell_core.batch.algorithms.multiply.planner import bands_needed
from mixwell_core.batch.algorithms.multiply.survey import Survey
from mixwell_core.batch.blocks import Block, Csr, even_cuts, row_cuts, stored_entries, weighted_cuts
from mixwell_core.batch.kernels import arithmetic, layout
from mixwell_core.batch.options import Placement
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here

_TOLERATED_IMBALANCE = 1.1
_TASKS_PER_WORKER = 12  # of the outer strategy: no task is then more than a small share of a worker's load


@step
def keep_operand(here: Here, pieces: list[Block], left_is_sparse: bool, dtype: str) -> Ref:
    return here.keep(arithmetic.right_operand(here, pieces, left_is_sparse, dtype))


@step
def multiply_shard(here: Here, a: Block, b: list[Block]) -> tuple[list[Ref], int]:
    rows, products = here.device.arithmetic.multiply(here, a, *b)
    return [here.keep(block) for block in rows], products


def _balanced(run: Run, survey: Survey) -> Sharded:
    """A itself, or A cut anew if its shards would give one worker clearly more than its share."""
    loads: dict[str, float] = defaultdict(float)
    for shard, products in zip(survey.a.shards, survey.products_between(survey.a.cuts), strict=True):
        loads[shard.worker] += products
    cuts = survey.balanced_cuts(len(run.workers))
    if max(loads.values()) <= _TOLERATED_IMBALANCE * survey.products_between(cuts).max():
        return survey.a
    # Shards are cut but never joined, so that none outgrows a block.
    fine = sorted({*cuts, *survey.a.cuts})
    owners = [run.workers[np.searchsorted(cuts, start, "right") - 1] for start in fine[:-1]]
    return run.reshard(survey.a, fine, owners)


def broadcast(run: Run, survey: Survey, fan_out: int) -> Sharded:
    with run.phase("partition", 0.05):
        a = _balanced(run, survey)
        workers = list(dict.fromkeys(shard.worker for shard in a.shards))
        whole = run.broadcast(survey.b, workers, fan_out, keep_operand, a.sparse, survey.dtype.name)
    with run.phase("partition", 1.0):
        results = run.map(multiply_shard, a.shards, Each([whole[shard.worker] for shard in a.shards]))
        for shard, (_, products) in zip(a.shards, results, strict=True):
            run.work[shard.worker] += products
        run.free(list(whole.values()))
    return Sharded.of([ref for refs, _ in results for ref in refs])


def _hash_order(triples: Sequence[tuple[int, int, int]]) -> np.ndarray:
    """Each triple's rank by its hash. Dealing ranks out in turn gives all workers equal shares."""
    primes = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
    mixed = np.array(triples, np.uint64).reshape(-1, 3) @ primes
    return ((mixed ^ (mixed >> np.uint64(31))) * primes[0]).argsort().argsort()


def block(
    run: Run, survey: Survey, schema: tuple[int, int, int], placement: Placement, fan_out: int
) -> Sharded:
    """C[α, β] = Σ over γ of A[α, γ] · B[γ, β], for the blocks that have entries."""
    m, n, k = schema
    bands, inner = even_cuts(survey.rows, m), even_cuts(survey.inner, n)
    with run.phase("partition", 0.05):
        a = cut(run, survey.a, bands, inner)
        b = cut(run, survey.b, inner, even_cuts(survey.columns, k))
        triples = [(i, j, g) for i, g in sorted(a) for j in range(k) if (g, j) in b]
        turns = [i for i, _, _ in triples] if placement == "row" else _hash_order(triples).tolist()
        workers = [run.workers[turn % len(run.workers)] for turn in turns]
        pairs = [(a[i, g], b[g, j], worker) for (i, j, g), worker in zip(triples, workers, strict=True)]
    partials = multiply_parts(run, pairs, bands, fan_out)
    with run.phase("summation", 1.0):
        overlap = placement == "hash" and n > 1 and len(run.workers) > 1
        return sum_parts(run, survey, partials, bands, overlap)


@step
def cut_segments(here: Here, line: Block, size: int, is_column: bool) -> list[tuple[int, Ref]]:
    """One column or row as segments of about `size` entries at most, each after its offset."""
    count = -(-stored_entries(line) // size)
    if is_column:
        cuts = row_cuts(line, count)
        segments = [line[start:stop] for start, stop in pairwise(cuts)]
    else:
        cuts = even_cuts(stored_entries(line), count)
        if isinstance(line, Csr):
            cuts = [0, *np.sort(line.indices)[cuts[1:-1]].tolist(), line.columns]
        segments = layout.split_columns(here, line, cuts)
    return [(offset, here.keep(s)) for offset, s in zip(cuts, segments, strict=False) if stored_entries(s)]


def _segments(run: Run, parts: list[Part], count: int, is_column: bool) -> list[Part]:
    size = -(-sum(part.entries for part in parts) // count)
    tiles = [(row, part.column, tile) for part in parts for row, tile in part.tiles]
    made, segments = run.map(cut_segments, [tile for *_, tile in tiles], size, is_column), []
    for (row, column, _), pieces in zip(tiles, made, strict=True):
        for offset, ref in pieces:
            top, left = (row + offset, column) if is_column else (row, column + offset)
            segments.append(Part(top, left, ref.shape[0], ref.shape[1], [(top, ref)]))
    return segments


def _level(tasks: list[tuple[float, list[tuple[Part, Part]]]], workers: Sequence[str]) -> list[Pair]:
    """Give each task, heaviest first, to the worker that has least so far."""
    loads, pairs = [(0.0, index) for index in range(len(workers))], []
    for weight, terms in sorted(tasks, key=lambda task: -task[0]):
        load, index = loads[0]
        heapq.heapreplace(loads, (load + weight, index))
        pairs += [(left, right, workers[index]) for left, right in terms]
    return pairs


def _outer_pairs(run: Run, survey: Survey, bands: list[int]) -> list[Pair]:
    in_column, in_row = survey.inner_lengths()
    work = in_column * in_row.astype(float)
    most = max(work.sum() / (_TASKS_PER_WORKER * len(run.workers)), 1.0)
    heavy = np.flatnonzero(work > most).tolist()
    running = np.cumsum(np.append(0, work))
    light = weighted_cuts(running, _TASKS_PER_WORKER * len(run.workers))
    inner = sorted({*light, *heavy, *(g + 1 for g in heavy)})
    a, b = cut(run, survey.a, bands, inner), cut(run, survey.b, inner, [0, survey.columns])
    tasks = []
    for g, (start, stop) in enumerate(pairwise(inner)):
        lefts = [a[i, g] for i in range(len(bands) - 1) if (i, g) in a]
        if not lefts or (g, 0) not in b:
            continue
        if start not in heavy:
            tasks.append((running[stop] - running[start], [(left, b[g, 0]) for left in lefts]))
            continue
        # Square pieces of the outer product need the fewest copies.
        pieces = math.ceil(work[start] / most)
        across = min(max(round(math.sqrt(pieces * float(in_row[start]) / in_column[start])), 1), pieces)
        columns = _segments(run, lefts, -(-pieces // across), is_column=True)
        rows = _segments(run, [b[g, 0]], across, is_column=False)
        tasks += [(left.entries * right.entries, [(left, right)]) for left, right in product(columns, rows)]
    return _level(tasks, run.workers)


def outer(run: Run, survey: Survey, fan_out: int) -> Sharded:
    """C = Σ over γ of (column γ of A) · (row γ of B), with heavy columns and rows cut into segments."""
    bands = survey.balanced_cuts(bands_needed(survey, len(run.workers)))
    with run.phase("partition", 0.05):
        pairs = _outer_pairs(run, survey, bands) if survey.products else []
    partials = multiply_parts(run, pairs, bands, fan_out)
    with run.phase("summation", 1.0):
        return sum_parts(run, survey, partials, bands, overlap=True)
