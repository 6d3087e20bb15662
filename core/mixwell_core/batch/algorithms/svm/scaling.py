"""Standardises features to a mean of 0 and a deviation of 1, or only centres those that lie far from 0."""

import math

import numpy as np
import scipy.sparse as sp

from mixwell_core.batch.algorithms.svm.problems import fetch_rows
from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.iterative_options import SvmOptions
from mixwell_core.batch.kernels.rows import as_dense, squared_norms
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here

_ENTRIES_AT_ONCE = 1 << 20
_SAMPLED_ROWS = 256
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly, and meet no period of the data
_AFFORDABLE = 0.05  # of the objective at w = 0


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


@step
def shift(here: Here, block: Block, centre: np.ndarray) -> Ref:
    if not isinstance(block, Csr):
        return rescale(here, block, centre, np.ones(1))
    offsets = sp.kron(np.ones((len(block), 1), block.dtype), sp.csr_array(centre[None]), format="csr")
    return here.keep(Csr.from_scipy(block.to_scipy() - offsets))


def _means_and_variances(sample: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """After the columns that they are of: only those that occur, since a sparse X may have billions."""
    rows = len(sample)
    if not isinstance(sample, Csr):
        means = sample.sum(axis=0, dtype=np.float64) / rows
        return np.arange(len(means)), means, squared_norms((sample - means).T) / rows
    columns, places, counts = np.unique(sample.indices, return_inverse=True, return_counts=True)
    means = np.bincount(places, sample.data) / rows
    squares = np.bincount(places, (sample.data - means[places]) ** 2) + (rows - counts) * means**2
    return columns, means, squares / rows


def centred(run: Run, x: Sharded, options: SvmOptions) -> tuple[Sharded, np.ndarray | None]:
    """A copy of X less a centre, for a linear SVM that could not afford its intercept b, which costs b² / 2.

    A margin of 1 a deviation needs b = mean / deviation, so a column of years would be of no use as it is.
    A given `bias` asks for exactly its own problem. The centre comes from a sample, as any nearby one will do.
    """
    if options.kernel != "linear" or options.standardize or "bias" in options.model_fields_set:
        return x, None
    rows = x.shape[0]
    count = min(max(_ENTRIES_AT_ONCE * rows // max(x.nnz, 1), 32), _SAMPLED_ROWS)
    chosen = np.arange(rows) if rows <= count else np.sort(np.arange(count) * _GOLDEN % 1 * rows).astype(int)
    with np.errstate(over="ignore", invalid="ignore"):  # such features are refused later
        columns, means, variances = _means_and_variances(fetch_rows(run, x, chosen))
        # Then a fifth of the rows have the feature, so a sparse X stays sparse.
        far = 4 * means**2 > variances
        varying = far & (variances > 1e-24 * means**2)
        if not (means[varying] ** 2 / variances[varying]).sum() / 2 > _AFFORDABLE * options.c * rows:
            return x, None
    run.require_room((5 if x.sparse else 1) * x.nbytes + 8 * x.shape[1], "the centred features")
    centre = np.zeros(x.shape[1], x.dtype)
    centre[columns[far]] = means[far]
    return Sharded.of(run.map(shift, x.shards, centre)), centre


def uncentred(machine: dict[str, np.ndarray], centre: np.ndarray) -> dict[str, np.ndarray]:
    """The same decisions from the features as they were given: in float64, for large terms cancel."""
    weights = machine["weights"].astype(np.float64)
    return {"weights": weights, "intercepts": machine["intercepts"] - centre @ weights}
