"""The textbook solver: build the kernel matrix by block multiply, then take projected gradient steps.

α ← clip(α + η · (1 − y ∘ K(y ∘ α))), for all problems at once. No eigenvalue of K exceeds its largest
absolute row sum, so with η the inverse of that, the dual never falls.
"""

from dataclasses import astuple
from functools import partial
from typing import Any

import numpy as np

from mixwell_core.batch.algorithms.multiply import product
from mixwell_core.batch.algorithms.svm.problems import Problems, Solution, relative_gap
from mixwell_core.batch.algorithms.transpose import transposed
from mixwell_core.batch.blocks import Block
from mixwell_core.batch.iterating import History
from mixwell_core.batch.kernels.factors import padded
from mixwell_core.batch.kernels.layout import as_type
from mixwell_core.batch.kernels.mercer import CHUNK, KernelFunction
from mixwell_core.batch.kernels.rows import as_dense, squared_norms
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here


@step
def in_float64(here: Here, block: Block) -> tuple[Ref, np.ndarray]:
    return here.keep(as_type(here, block, np.float64)), squared_norms(block)


@step
def apply_kernel(
    here: Here,
    dots: Block,
    first: int,
    norms: np.ndarray,
    function: list[Any],
    bias: float,
    taking_part: np.ndarray,
) -> tuple[Ref, np.ndarray]:
    """These rows of K, from those of XXᵀ, and their absolute sums over each problem's examples."""
    k, sums = here.empty(dots.shape, np.float64), np.empty((len(dots), taking_part.shape[1]))

    def apply_chunk(start: int) -> None:
        span = slice(start, start + CHUNK)
        values = padded(as_dense(dots[span]), np.float64)
        KernelFunction(*function).apply(values, norms[first + start :], padded(norms[None], np.float64)[0])
        k[span] = values[:, : len(norms)] + bias
        sums[span] = np.abs(k[span]) @ taking_part

    here.parallel(apply_chunk, range(0, len(dots), CHUNK))
    return here.keep(k), sums


@step
def times(here: Here, k: np.ndarray, beta: np.ndarray) -> np.ndarray:
    return k @ beta


def solve(run: Run, problems: Problems) -> list[Solution]:
    options, classes = problems.options, problems.classes
    run.require_room(16 * len(classes) ** 2, "the kernel matrix of solver='gradient'")
    y = problems.signs[classes].astype(np.float64)
    shards, norms = zip(*run.map(in_float64, problems.x.shards), strict=True)
    x = Sharded.of(shards)
    dots = product(run, x, transposed(run, x))
    arguments = np.concatenate(norms), list(astuple(problems.function)), options.bias, np.abs(y)
    k, sums = zip(*run.map(apply_kernel, dots.shards, Each(dots.cuts), *arguments), strict=True)
    run.free(dots.shards)

    costs, ridges = problems.costs[classes, None], problems.ridges[classes, None]
    low, high = (bound[classes] for bound in problems.bounds())
    eta = 1 / np.maximum(((np.vstack(sums) + ridges) * np.abs(y)).max(axis=0), 1e-100)
    history = History(run, options.tol, options.max_iter or 200_000, "gap")
    beta = history.resumed["beta"] if history.resumed else np.zeros_like(y)
    while True:
        r = y - np.vstack(run.map(times, k, beta))
        alpha, slack, penalty = y * beta, y * r, ridges * beta**2 / 2
        loss = costs * np.maximum(slack, 0) ** (2 if options.loss == "squared_hinge" else 1)
        duals, gaps = (
            (alpha * (1 + slack) / 2 - penalty).sum(axis=0),
            (loss - alpha * slack + penalty).sum(axis=0),
        )
        history.add(relative_gap(duals, gaps).max(), partial(dict, beta=beta))
        if history.over:
            return [Solution.of(column, dual, history) for column, dual in zip(beta.T, duals, strict=True)]
        beta = np.clip(beta + eta * (r - ridges * beta), low, high)
