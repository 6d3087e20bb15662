"""The two-class problems of one training set, and what solvers return for them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Block, stack_rows
from mixwell_core.batch.iterating import History
from mixwell_core.batch.iterative_options import SvmOptions
from mixwell_core.batch.kernels.mercer import KernelFunction
from mixwell_core.batch.kernels.rows import take_rows
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Sharded
from mixwell_core.batch.worker import Here


@dataclass(frozen=True)
class Problems:
    x: Sharded
    classes: np.ndarray  # of each example
    signs: np.ndarray  # y for each class and problem; 0 where the class takes no part
    costs: np.ndarray  # C for each class
    function: KernelFunction
    largest_norm: float  # squared
    options: SvmOptions

    @property
    def count(self) -> int:
        return self.signs.shape[1]

    @property
    def ridges(self) -> np.ndarray:
        """For each class, what the squared hinge adds to the diagonal of the dual, where it has no bound."""
        return 0.5 / self.costs if self.options.loss == "squared_hinge" else np.zeros_like(self.costs)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest β for each class and problem."""
        most = np.where(self.ridges > 0, np.inf, self.costs)[:, None]
        return np.where(self.signs < 0, -most, 0), np.where(self.signs > 0, most, 0)

    def per_shard(self, values: np.ndarray) -> Each:
        return Each([values[start:stop] for start, stop in pairwise(self.x.cuts)])


@dataclass
class Solution:
    """Of one problem: weights with the intercept last, or the examples whose β is not 0 and their β."""

    values: np.ndarray
    support: np.ndarray | None
    dual: float
    gaps: np.ndarray
    converged: bool

    @staticmethod
    def of(beta: np.ndarray, dual: float, history: History) -> "Solution":
        support = np.flatnonzero(beta)
        return Solution(beta[support], support, float(dual), np.array(history.values), history.converged)


def relative_gap(dual: Any, gap: Any) -> Any:
    """The duality gap as a part of the primal objective: no model is better by more than that."""
    return np.maximum(gap, 0) / np.maximum(dual + gap, 1e-300)


def worst_gaps(solutions: list[Solution]) -> np.ndarray:
    """After each iteration, the largest gap of any problem."""
    iterations = np.arange(max(len(solution.gaps) for solution in solutions))
    return reduce(np.maximum, (solution.gaps.take(iterations, mode="clip") for solution in solutions))


# Given a problem's number, its history and a function that adds the finished problems to a checkpoint.
Solver = Callable[[Run, Problems, int, History, Callable[[], dict[str, Any]]], Solution]


def solve_in_turn(run: Run, problems: Problems, solver: Solver, max_iter: int) -> list[Solution]:
    options = problems.options
    solutions = [Solution(**fields) for fields in run.resume["solved"]] if run.resume else []
    for number in range(len(solutions), problems.count):
        history = History(run, options.tol, options.max_iter or max_iter, "gap", (number, problems.count))
        solutions.append(
            solver(run, problems, number, history, lambda: {"solved": list(map(asdict, solutions))})
        )
    return solutions


def members(block: Block, y: np.ndarray) -> tuple[np.ndarray, Block]:
    """The numbers and the rows of the examples that take part in a problem."""
    rows = np.flatnonzero(y)
    return rows, block if len(rows) == len(block) else take_rows(block, rows)


@step
def pick_rows(here: Here, block: Block, rows: np.ndarray) -> Block:
    return take_rows(block, rows)


def fetch_rows(run: Run, x: Sharded, rows: np.ndarray) -> Any:
    """These rows, given in rising order, as one block."""
    parts = np.split(rows, np.searchsorted(rows, x.cuts[1:-1]))
    return stack_rows(
        run.map(pick_rows, x.shards, Each([p - cut for p, cut in zip(parts, x.cuts, strict=False)]))
    )
