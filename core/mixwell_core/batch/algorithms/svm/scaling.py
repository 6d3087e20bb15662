"""Standardises features to a mean of 0 and a deviation of 1."""

import math

import numpy as np

from mixwell_core.batch.blocks import Block
from mixwell_core.batch.kernels.rows import as_dense
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here

_ENTRIES_AT_ONCE = 1 << 20


def _spans(block: Block) -> list[slice]:
    rows = max(_ENTRIES_AT_ONCE // block.shape[1], 1)
    return [slice(start, start + rows) for start in range(0, len(block), rows)]


@step
def sum_powers(here: Here, block: Block, centre: np.ndarray, power: int) -> np.ndarray:
    sums = here.parallel(lambda span: ((as_dense(block[span]) - centre) ** power).sum(axis=0), _spans(block))
    return sum(sums, np.zeros_like(centre))


@step
def rescale(here: Here, block: Block, centre: np.ndarray, spread: np.ndarray) -> Ref:
    out = here.empty(block.shape, block.dtype)
    here.parallel(
        lambda span: np.divide(as_dense(block[span]) - centre, spread, out=out[span]), _spans(block)
    )
    return here.keep(out)


def standardised(run: Run, x: Sharded) -> tuple[Sharded, dict[str, np.ndarray]]:
    """A dense copy, with the centre and spread of each feature. A constant one is only centred."""
    run.require_room(math.prod(x.shape) * x.dtype.itemsize, "the standardised features, which are dense,")
    centre = run.sum(sum_powers, x.shards, np.zeros(x.shape[1]), 1) / x.shape[0]
    spread = np.sqrt(run.sum(sum_powers, x.shards, centre, 2) / x.shape[0])
    spread[spread <= 1e-12 * np.abs(centre)] = 1
    return Sharded.of(run.map(rescale, x.shards, centre, spread)), {"centre": centre, "spread": spread}
