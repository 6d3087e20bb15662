"""The soft-margin support vector machine with a fixed bias.

Maximise Σα − ½ (y ∘ α)ᵀ (K + bias) (y ∘ α) over 0 ≤ α ≤ C. The constant added to the kernel stands in for
the intercept, so the bounds are the dual's only constraints. Every solver stops on the duality gap.
Many classes make several two-class problems: one for each pair, or for each class against the rest.
"""

import math
from dataclasses import astuple, replace
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from mixwell_core.batch import machine
from mixwell_core.batch.algorithms.svm import coordinate, gradient, newton, working_sets
from mixwell_core.batch.algorithms.svm.problems import (
    Problems,
    Solution,
    fetch_rows,
    solve_in_turn,
    worst_gaps,
)
from mixwell_core.batch.algorithms.svm.scaling import centred, standardised, uncentred
from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import MAX_INDEX, Block, Csr, row_cuts, stored_entries
from mixwell_core.batch.iterative_options import SvmOptions
from mixwell_core.batch.kernels.mercer import KernelFunction
from mixwell_core.batch.kernels.rows import squared_norms
from mixwell_core.batch.options import Options
from mixwell_core.batch.registry import job, step
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here
from mixwell_core.errors import InvalidInput, LimitExceeded

MAX_CLASSES = 2_000
MAX_PAIRED_CLASSES = 200
_PAIRED_BY_DEFAULT = 50
_ENTRIES_PER_TASK = 1 << 20


@step
def moments(here: Here, block: Block, with_sum: bool) -> tuple[float, float, float]:
    """The sum of the entries, the sum of their squares, and the largest squared norm of a row."""

    def of_rows(bounds: tuple[int, int]) -> tuple[float, float, float]:
        rows = block[slice(*bounds)]
        norms, values = squared_norms(rows), rows.data if isinstance(rows, Csr) else rows
        return values.sum(dtype=np.float64) if with_sum else 0.0, norms.sum(), norms.max(initial=0)

    cuts = row_cuts(block, stored_entries(block) // _ENTRIES_PER_TASK + 1)
    sums, squares, norms = zip(*here.parallel(of_rows, pairwise(cuts)), strict=True)
    return float(sum(sums)), float(sum(squares)), float(max(norms))


def _kernel_function(run: Run, x: Sharded, options: SvmOptions) -> tuple[KernelFunction, float]:
    by_scale = options.kernel != "linear" and options.gamma is None
    sums, squares, norms = zip(*run.map(moments, x.shards, by_scale), strict=True)
    if max(norms) > 1e60:
        raise InvalidInput("the features are too large to be multiplied: scale them down")
    if options.kernel == "linear":
        return KernelFunction(1.0, 0.0, 1), max(norms)
    entries = math.prod(x.shape)
    variance = sum(squares) / entries - (sum(sums) / entries) ** 2
    gamma = options.gamma or (1 / (x.shape[1] * variance) if variance > 1e-60 else 1.0)
    function = KernelFunction(gamma, options.coef0, options.degree if options.kernel == "poly" else 0)
    if function.largest(max(norms)) > 1e100:
        raise InvalidInput("the polynomial kernel overflows: scale the features, or lower gamma or degree")
    return function, max(norms)


def _signs(classes: int, multiclass: str) -> np.ndarray:
    """For two classes, or a pair of them, the later one is the positive."""
    if multiclass == "ovr" and classes > 2:
        return 2 * np.eye(classes, dtype=np.int8) - 1
    negative, positive = np.array(list(combinations(range(classes), 2))).T
    identity = np.eye(classes, dtype=np.int8)
    return np.ascontiguousarray(identity[:, positive] - identity[:, negative])


def _has_many_features(x: Sharded) -> bool:
    return x.shape[1] > min(newton.HESSIAN_FEATURES, max(x.shape[0], 256))


def _default_solver(run: Run, x: Sharded, options: SvmOptions) -> str:
    if options.kernel != "linear":
        return "coordinate"
    can_be_copied = x.nnz < MAX_INDEX and 4 * x.nbytes < min(worker.memory for worker in run.capacities)
    return "coordinate" if _has_many_features(x) and can_be_copied else "newton"


def _solve(run: Run, problems: Problems, solver: str) -> list[Solution]:
    if solver == "gradient":
        return gradient.solve(run, problems)
    if solver == "newton":
        return solve_in_turn(run, problems, newton.solve, 1000)
    if problems.options.kernel == "linear":
        return coordinate.solve(run, problems)
    return solve_in_turn(run, problems, working_sets.solve, 10_000 + len(problems.classes) // 10)


def _machine(run: Run, problems: Problems, solutions: list[Solution]) -> dict[str, Any]:
    """The arrays of the model file."""
    if solutions[0].support is None:
        weights = np.stack([solution.values for solution in solutions], axis=1)
        return {"weights": weights[:-1], "intercepts": weights[-1].astype(np.float64)}
    supports = [solution.support for solution in solutions if solution.support is not None]
    support, places = np.unique(np.concatenate(supports), return_inverse=True)
    values, starts = np.concatenate([s.values for s in solutions]), np.cumsum([0, *map(len, supports)])
    coefficients = sp.csc_array((values, places, starts), (len(support), len(solutions))).tocsr()
    vectors = fetch_rows(run, problems.x, support)
    intercepts = problems.options.bias * coefficients.sum(axis=0)
    if problems.options.kernel == "linear":
        weights = coefficients.T @ (vectors.to_scipy() if isinstance(vectors, Csr) else vectors)
        weights = weights.toarray() if sp.issparse(weights) else weights
        return {"weights": np.ascontiguousarray(weights.T), "intercepts": intercepts}
    return {
        "vectors": vectors,
        "support": support,
        "coefficients": Csr.from_scipy(coefficients),
        "intercepts": intercepts,
    }


def check(options: SvmOptions, *, x: Sharded, y: np.ndarray, class_weights: np.ndarray, **names: Any) -> None:
    """`y` gives each example's class, as its place in `class_weights`."""
    if not all(isinstance(array, np.ndarray) and array.ndim == 1 for array in (y, class_weights)):
        raise InvalidInput("y and class_weights must be one-dimensional arrays")
    classes = len(class_weights)
    if np.shape(y) != x.shape[:1]:
        raise InvalidInput(f"there are {x.shape[0]:,} examples, but {np.size(y):,} labels")
    if classes < 2:
        raise InvalidInput(f"an SVM needs at least two classes, but the labels have {classes}")
    if not x.shape[1]:
        raise InvalidInput("the examples have no features")
    if classes > (most := MAX_PAIRED_CLASSES if options.multiclass == "ovo" else MAX_CLASSES):
        raise LimitExceeded(f"the labels have {classes:,} classes, and the limit is {most:,}")
    if y.dtype.kind not in "iu" or not len(y) or not 0 <= y.min() <= y.max() < classes:
        raise InvalidInput(f"y must number the classes from 0 to {classes - 1}")
    costs = options.c * np.asarray(class_weights, np.float64)
    if not 1e-15 < costs.min() <= costs.max() < 1e15:
        raise InvalidInput("c times each class weight must be between 1e-15 and 1e15")


@job("svm", SvmOptions, check)
@serial_blas()
def svm(
    run: Run,
    options: SvmOptions,
    *,
    x: Sharded,
    y: np.ndarray,
    class_weights: np.ndarray,
    labels: list[Any] | None = None,
    columns: list[str] | None = None,
) -> dict[str, Any]:
    """`labels` and `columns` name the classes and the features, or the text, in the model file."""
    classes, linear, given = len(class_weights), options.kernel == "linear", x
    x, parts = standardised(run, x) if options.standardize else (x, {})
    x, centre = centred(run, x, options)
    # In few dimensions a class seldom stands apart from all the rest; among words it does.
    paired = classes <= _PAIRED_BY_DEFAULT and not (linear and _has_many_features(x))
    multiclass = options.multiclass or ("ovo" if paired else "ovr")
    signs = _signs(classes, multiclass)
    if linear:
        run.require_room(16 * x.shape[1] * signs.shape[1], "a linear SVM's weights")
    function, largest_norm = _kernel_function(run, x, options)
    costs = options.c * np.asarray(class_weights, np.float64)
    problems = Problems(x, y.astype(np.int32), signs, costs, function, largest_norm, options)
    solver = options.solver or _default_solver(run, x, options)
    if linear and run.resume and ("w" in run.resume) != (solver == "newton"):
        run.resume = None  # the workers that are left call for the other solver
    solutions = _solve(run, problems, solver)
    history = worst_gaps(solutions)
    meta = {
        "labels": labels or list(range(classes)),
        "features": x.shape[1],
        "columns": None if given.weights else columns,
        "text_field": columns[0] if given.weights and columns else None,
        "kernel": options.kernel,
        "function": astuple(function),
        "c": options.c,
        "examples": x.shape[0],
    }
    parts |= {"signs": signs.astype(np.int32), **_machine(run, problems, solutions)}
    if centre is not None:
        parts |= uncentred(parts, centre)
    results = {}
    if given.weights:
        words = dict(run.fetch(given.weights))
        meta["documents"] = words.pop("documents")
        parts |= {f"words.{name}": array for name, array in words.items()}
        results["words"] = replace(given, shards=run.place(Csr.zeros(1, x.shape[1], np.float32)).shards)
    return results | {
        "model": np.frombuffer(machine.pack(meta, parts), np.uint8),
        "solver": solver,
        "objective": sum(solution.dual for solution in solutions),
        "history": history,
        "iterations": len(history),
        "converged": all(solution.converged for solution in solutions),
    }


@step
def score_rows(here: Here, block: Block, model: np.ndarray) -> Ref:
    trained = machine.Machine(model.tobytes(), "the SVM")
    scores, size = here.empty((len(block), len(trained.labels)), np.float64), trained.rows_at_once

    def score_chunk(start: int) -> None:
        scores[start : start + size] = trained.scores(block[start : start + size])

    with serial_blas():
        here.parallel(score_chunk, range(0, len(block), size), report=True)
    return here.keep(scores)


def check_scoring(options: Options, *, x: Sharded, model: np.ndarray, words: Sharded | None = None) -> None:
    if not isinstance(model, np.ndarray):
        raise InvalidInput("the model must be the bytes of its file")
    if words and x.vocabulary and x.vocabulary != words.vocabulary:
        raise InvalidInput("this matrix was made from documents with another vocabulary; pass the documents")


@job("svm-scores", Options, check_scoring)
def svm_scores(
    run: Run, options: Options, *, x: Sharded, model: np.ndarray, words: Sharded | None = None
) -> dict[str, Any]:
    """`words` is there so that documents are put with the vocabulary that the SVM was trained on."""
    with run.phase("scoring", 1.0):
        return {"matrix": Sharded.of(run.map(score_rows, x.shards, model))}
