"""Choose the strategy, schema and placement under which the busiest worker should finish first."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mixwell_core.batch import blocks
from mixwell_core.batch.algorithms.multiply.survey import Survey
from mixwell_core.batch.blocks import even_cuts
from mixwell_core.batch.options import MultiplyOptions, Placement, Strategy
from mixwell_core.batch.plan import Plan
from mixwell_core.batch.run import Run
from mixwell_core.batch.worker import Capacity

# Nanoseconds on one core. Only their proportions matter.
_PER_PRODUCT = {(True, True): 1.5, (True, False): 0.3, (False, True): 0.3, (False, False): 0.03}
_PER_BYTE_COPIED = 0.3
_PER_BYTE_SENT = 2.0
_PER_EXTRA_ROUND = 1e6
_MOST_IMBALANCE = 1.25  # the busiest worker's products over the mean, unless no plan can keep to it


@dataclass(frozen=True)
class _Candidate:
    strategy: Strategy
    reason: str
    # Of the busiest worker:
    products: float
    bytes_sent: float
    bytes_copied: float
    schema: tuple[int, int, int] | None = None
    placement: Placement | None = None


def bands_needed(survey: Survey, workers: int) -> int:
    """A multiple of the workers at which a range of the result's rows, and its partial sums, fit a block."""
    if not survey.sparse:
        return workers
    entries = min(survey.products, survey.entries * workers) + survey.a.nnz
    return workers * max(math.ceil(4 * entries / blocks.MAX_ENTRIES / workers), 1)


def _partial_bytes(survey: Survey, parts: int) -> float:
    """The size of all partial sums, when `parts` workers each add to every entry that they can."""
    entries = survey.entries * parts
    return (min(entries, survey.products) if survey.sparse else entries) * survey.entry_bytes


def _broadcast(survey: Survey, workers: int) -> _Candidate:
    reason = "every row shard can multiply by a whole copy of the right operand, and nothing is left to sum"
    products = survey.products_between(survey.balanced_cuts(workers)).max()
    sent = survey.b.nbytes * (workers - 1) / workers
    return _Candidate("broadcast", reason, products, sent, survey.b.nbytes * (workers > 1))


def _outer(survey: Survey, workers: int) -> _Candidate:
    reason = "cutting along the inner dimension evens the work and copies the least"
    share = (survey.a.nbytes + survey.b.nbytes + _partial_bytes(survey, workers)) / workers
    return _Candidate("outer", reason, survey.products / workers, share * (workers - 1) / workers, 3 * share)


def _block(
    survey: Survey, workers: int, schema: tuple[int, int, int], placement: Placement, reason: str
) -> _Candidate:
    m, n, k = schema
    a, b = survey.a.nbytes, survey.b.nbytes
    bands = survey.products_between(even_cuts(survey.rows, m))
    if placement == "row":
        products = np.bincount(np.arange(m) % workers, bands).max()
        received = a / min(m, workers) + b
    else:
        products = max(survey.products / min(m * n * k, workers), bands.max() / (n * k))
        partials = _partial_bytes(survey, min(n, workers)) * (n * k > 1)
        received = (a * min(k, workers) + b * min(m, workers)) / workers + partials / min(m, workers)
    copied = (a + b + survey.result_bytes * (k > 1)) / workers + received
    return _Candidate(
        "block", reason, products, received * (workers - 1) / workers, copied, schema, placement
    )


def _panels_needed(survey: Survey, memory: int) -> int:
    """Into how many ranges of columns B must be cut for one to fit in memory, and in a block."""
    by_entries = 2 * survey.b.nnz / blocks.MAX_ENTRIES if survey.b.sparse else 0
    return max(min(math.ceil(max(survey.b.nbytes / (memory / 2 + 1), by_entries)), survey.columns, 256), 1)


def _candidates(survey: Survey, options: MultiplyOptions, workers: int, memory: int) -> Iterator[_Candidate]:
    if options.blocks:
        placement = options.placement or ("row" if options.blocks[0] >= workers else "hash")
        yield _block(survey, workers, options.blocks, placement, "as asked")
        return
    strategy = "block" if options.placement else options.strategy
    panels = _panels_needed(survey, memory)
    if strategy == "broadcast" or (strategy is None and panels == 1):
        yield _broadcast(survey, workers)
    if strategy == "outer" or (strategy is None and workers > 1):
        yield _outer(survey, workers)
    if strategy not in (None, "block"):
        return
    rows, columns, bands = max(survey.rows, 1), max(survey.columns, 1), bands_needed(survey, workers)
    if options.placement != "hash":
        reason = "each worker sums its own rows, from one range of the right operand's columns at a time"
        yield _block(survey, workers, (min(bands, rows), 1, panels), "row", reason)
    if options.placement != "row":
        reason = "a grid of workers needs fewer copies than a broadcast"
        for k in (k for k in range(1, workers + 1) if workers % k == 0):
            m = max(bands // k, bands_needed(survey, 1))
            yield _block(
                survey, workers, (min(m, rows), 1, min(k * -(-panels // k), columns)), "hash", reason
            )


def choose(capacities: Sequence[Capacity], survey: Survey, options: MultiplyOptions) -> Plan:
    workers, threads = len(capacities), min(capacity.threads for capacity in capacities)

    def nanoseconds(candidate: _Candidate) -> float:
        return (
            candidate.products * _PER_PRODUCT[survey.a.sparse, survey.b.sparse] / threads
            + candidate.bytes_sent * _PER_BYTE_SENT
            + candidate.bytes_copied * _PER_BYTE_COPIED
            + _PER_EXTRA_ROUND * (candidate.strategy != "broadcast")
        )

    memory = min(capacity.memory for capacity in capacities)
    candidates = list(_candidates(survey, options, workers, memory))
    level = [c for c in candidates if c.products <= _MOST_IMBALANCE * survey.products / workers + 1000]
    best = min(level or candidates, key=nanoseconds)
    reason = "as asked" if options.strategy in ("broadcast", "outer") else best.reason
    estimates = survey.products, round(survey.result_bytes), round(best.bytes_sent * workers)
    return Plan(best.strategy, best.schema, best.placement, reason, workers, *estimates)


def require_room(run: Run, survey: Survey, plan: Plan) -> None:
    def needed() -> float:
        if plan.strategy == "broadcast":
            return survey.result_bytes + 2 * plan.bytes_moved
        sharers = plan.workers if plan.schema is None else min(plan.schema[1], plan.workers)
        partials = _partial_bytes(survey, 1 if plan.placement == "row" else sharers)
        return survey.result_bytes + partials + survey.a.nbytes + survey.b.nbytes + plan.bytes_moved

    if survey.sparse and needed() > run.room:
        survey.count_by_sample()
    run.require_room(needed(), f"this product of about {survey.entries:,.0f} entries")
