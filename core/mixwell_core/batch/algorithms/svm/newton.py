"""Newton's method for the linear kernel: a few rounds, whatever the scale of the features.

It minimises ½‖w‖² + Σ C · max(0, 1 − y · w·x)² directly. The plain hinge has no curvature, so it is replaced
by a sequence of smooth problems, each centred on the last one's α and sharper than it (the augmented
Lagrangian; Yan and Li, "An efficient augmented Lagrangian method for support vector machine", 2020).
Shards return the Hessian for few features, and its products with a vector, for conjugate gradients, for many.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from mixwell_core.batch.algorithms.svm.problems import Problems, Solution, members, relative_gap
from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import Block, row_cuts, stored_entries
from mixwell_core.batch.iterating import History
from mixwell_core.batch.kernels import margins
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Run, total
from mixwell_core.batch.sharded import Ref
from mixwell_core.batch.worker import Here

HESSIAN_FEATURES = 1024  # up to so many, the Hessian is formed
_ENTRIES_PER_THREAD = 1 << 17
_FIRST_TRIALS = np.array([1 / 256, 1 / 32, 1 / 8, 0.4, 0.75, 1.0, 1.4, 2.5])
_SHARPEN, _SHARPEST = 3.0, 1e5
_CONJUGATE_STEPS = 200


@dataclass
class _Range:
    """The rows of one thread."""

    x: Block
    one: float
    examples: np.ndarray  # y, C, slack, x · direction, centre, β and curvature, one a row
    counted: np.ndarray  # the curvatures that `half` holds
    half: np.ndarray


@step
def begin(here: Here, block: Block, y: np.ndarray, costs: np.ndarray, one: float, w: np.ndarray) -> Ref:
    chosen, rows = members(block, y)
    side = rows.shape[1] + 1 if rows.shape[1] <= HESSIAN_FEATURES else 0
    ranges = []
    for a, b in pairwise(
        row_cuts(rows, max(1, min(here.threads, stored_entries(rows) // _ENTRIES_PER_THREAD)))
    ):
        examples = here.zeros((8, b - a), np.float64)
        examples[0], examples[1] = y[chosen[a:b]], costs[chosen[a:b]]
        ranges.append(_Range(rows[a:b], one, examples[:7], examples[7], np.zeros((side, side))))
        if w.any():
            margins.times(ranges[-1].x, one, w, examples[3])
        examples[2] = 1 - examples[0] * examples[3]
    return here.keep(ranges)


@step
def move(here: Here, ranges: list[_Range], length: float, sigma: float, cap: float, recentre: bool) -> tuple:
    """Returns `margins.move`'s sums, Xᵀβ, and half of Xᵀ · diag(curvature) · X where that is formed."""

    def move_range(part: _Range) -> tuple:
        sums = margins.move(part.examples, length, sigma, cap, recentre)
        if part.half.size:  # few examples change sides from one step to the next
            margins.update_half_gram(part.x, part.one, part.examples[6], part.counted, part.half)
        return *sums, margins.combination(part.x, part.one, part.examples[5]), part.half

    with serial_blas():
        return total(here.parallel(move_range, ranges))


@step
def try_steps(
    here: Here,
    ranges: list[_Range],
    direction: np.ndarray | None,
    steps: np.ndarray,
    sigma: float,
    cap: float,
) -> np.ndarray:
    def try_range(part: _Range) -> np.ndarray:
        if direction is not None:
            margins.times(part.x, part.one, direction, part.examples[3])
        margins.pulls_along(part.examples, steps, sigma, cap, pulls := np.empty(margins.TRIAL_STEPS))
        return pulls

    return total(here.parallel(try_range, ranges))


@step
def curve(here: Here, ranges: list[_Range], v: np.ndarray) -> np.ndarray:
    """Xᵀ · diag(curvature) · X · v"""

    def curve_range(part: _Range) -> np.ndarray:
        margins.times(part.x, part.one, v, part.examples[3])
        return margins.combination(part.x, part.one, part.examples[3] * part.examples[6])

    return total(here.parallel(curve_range, ranges))


def _direction(
    run: Run, shards: list[Ref], half: np.ndarray, sigma: float, descent: np.ndarray
) -> np.ndarray:
    if half.size:
        hessian = half + half.T  # over σ
        diagonal = hessian.reshape(-1)[:: len(half) + 1]
        # Beside huge features the identity would be lost to rounding, and the matrix singular.
        diagonal += 1 / sigma + 1e-14 * np.abs(diagonal)
        _, direction, indefinite = dposv(hessian.T, descent, lower=True)
        return (np.linalg.solve(hessian, descent) if indefinite else direction) / sigma
    from scipy.sparse.linalg import LinearOperator, cg

    def times(v: np.ndarray) -> np.ndarray:
        return v + sigma * run.sum(curve, shards, v)

    operator = LinearOperator((len(descent),) * 2, times, dtype=np.float64)
    return cg(operator, descent, rtol=0.1, maxiter=_CONJUGATE_STEPS)[0]


def _line_search(
    run: Run,
    shards: list[Ref],
    w: np.ndarray,
    direction: np.ndarray,
    slope: float,
    smoothing: tuple[float, float],
) -> float:
    """The step at which the objective's slope, which starts at `slope` < 0 and rises, is about 0."""
    trials, known, known_slope = _FIRST_TRIALS, 0.0, slope
    along, length = w @ direction, direction @ direction
    for attempt in range(8):
        pulls = run.sum(try_steps, shards, None if attempt else direction, trials, *smoothing)
        steps, slopes = [known, *trials.tolist()], [known_slope, *(along + trials * length - pulls).tolist()]
        past = bisect_left(slopes, 0, 1)
        if past == len(steps):
            return steps[-1]
        known, known_slope = steps[past - 1], slopes[past - 1]
        if min(-known_slope, slopes[past]) < -0.1 * slope:
            break
        trials = np.linspace(known, steps[past], margins.TRIAL_STEPS + 1)[1:]
    return known + (steps[past] - known) * known_slope / min(known_slope - slopes[past], -1e-300)


def solve(
    run: Run, problems: Problems, number: int, history: History, solved: Callable[[], dict[str, Any]]
) -> Solution:
    x, one, squared = problems.x, math.sqrt(problems.options.bias), problems.options.loss == "squared_hinge"
    y, costs = problems.signs[problems.classes, number], problems.costs[problems.classes]
    w = history.resumed["w"] if history.resumed else np.zeros(x.shape[1] + 1)
    shards = run.map(begin, x.shards, problems.per_shard(y), problems.per_shard(costs), one, w)
    sigma, cap = (2.0, math.inf) if squared else (1.0, 1.0)
    length, recentre = 0.0, False

    def saved() -> dict[str, Any]:
        return {"w": w, **solved()}

    while True:
        alphas, squares, loss, squared_loss, pull, half = run.sum(move, shards, length, sigma, cap, recentre)
        descent = pull - w
        dual = alphas - pull @ pull / 2 - (squares / 4 if squared else 0)
        gap = w @ w / 2 + (squared_loss if squared else loss) - dual
        if not recentre:
            # The dual is at least 0, at α = 0, however poor a bound this α gives.
            history.add(relative_gap(max(dual, 0), gap + min(dual, 0)), saved)
        if history.over:
            run.free(shards)
            weights = np.append(w[:-1], one * w[-1])
            return Solution(weights, None, max(float(dual), 0), np.array(history.values), history.converged)
        # Of the gap, ½‖descent‖² is this smooth problem's own, and the rest is due to the smoothing.
        if recentre := not (squared or recentre) and bool(descent @ descent <= gap):
            length, sigma = 0.0, min(_SHARPEN * sigma, _SHARPEST)
            continue
        direction = _direction(run, shards, half, sigma, descent)
        length = _line_search(run, shards, w, direction, -float(descent @ direction), (sigma, cap))
        w = w + length * direction
