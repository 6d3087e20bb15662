"""How well a model predicted each example before it learnt it, and the calibration that follows from that.

A tally is one float64 array. Its sums add up in a mix, and its calibration is averaged.
"""

import math
from collections.abc import Sequence

import numpy as np
from numba import float64

from mixwell_core.jit import inlined, kernel

SCORED, HITS, SQUARED_ERROR, ABSOLUTE_ERROR, EVICTED, LOG_SHARPNESS, CURVATURE = range(7)
SUMS, SIZE = LOG_SHARPNESS, CURVATURE + 1
LARGEST_ERROR = 1e100
_CALIBRATE_ALL, _CALIBRATE_EVERY = 4096, 16  # after that many examples, one in this many is enough
_MEMORY = 1 - 1 / 1000  # of the curvature, so that the calibration follows a model that is still improving
_LARGEST_STEP, LARGEST_LOG = 0.25, 80.0


@inlined
def count_error(tally: np.ndarray, error: float) -> None:
    size = min(abs(error), LARGEST_ERROR) if error == error else LARGEST_ERROR
    tally[SQUARED_ERROR] += size * size
    tally[ABSOLUTE_ERROR] += size


@inlined
def calibrates(scored: int) -> bool:
    return scored < _CALIBRATE_ALL or scored % _CALIBRATE_EVERY == 0


@kernel
def calibrate(tally: np.ndarray, scores: np.ndarray, label_counts: np.ndarray, label: int) -> None:
    """Probabilities are p = softmax(β s). One online Newton step on ln β for the loss −ln p[label]:

    gradient = β (E_p[s] − s[label])        curvature = β² Var_p[s]
    """
    sharpness, highest = math.exp(tally[LOG_SHARPNESS]), -np.inf
    for k in range(len(label_counts)):
        highest = max(highest, float64(scores[k])) if label_counts[k] else highest
    total = first = second = 0.0
    for k in range(len(label_counts)):
        below = sharpness * (scores[k] - highest)
        if label_counts[k] and below > -30:
            share = math.exp(below)
            total, first, second = total + share, first + share * below, second + share * below * below
    gradient = first / total - sharpness * (scores[label] - highest)
    if abs(gradient) < np.inf:
        tally[CURVATURE] = _MEMORY * tally[CURVATURE] + max(second / total - (first / total) ** 2, 0.0)
        step = min(max(gradient / (tally[CURVATURE] + 1), -_LARGEST_STEP), _LARGEST_STEP)
        tally[LOG_SHARPNESS] = min(max(tally[LOG_SHARPNESS] - step, -LARGEST_LOG), LARGEST_LOG)


def difference(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    return np.concatenate([np.maximum(after[:SUMS] - before[:SUMS], 0), after[SUMS:]])


def merged(tallies: Sequence[np.ndarray]) -> np.ndarray:
    table = np.array([tally for tally in tallies if tally[SCORED]] or tallies[:1])
    shares = table[:, SCORED] / table[:, SCORED].sum() if len(table) > 1 else np.ones(1)
    return np.concatenate([table[:, :SUMS].sum(axis=0), (shares[:, None] * table[:, SUMS:]).sum(axis=0)])


def apply(merge: np.ndarray, sealed: np.ndarray | None, base: np.ndarray, current: np.ndarray) -> None:
    since = current[:SUMS] - base[:SUMS] - (0 if sealed is None else sealed[:SUMS])
    base[:SUMS] += merge[:SUMS]
    base[SUMS:] = merge[SUMS:]
    current[:SUMS] = base[:SUMS] + (since if since[SCORED] else 0)
    if not since[SCORED]:
        current[SUMS:] = merge[SUMS:]
