"""The one loop that every learner runs, and the one that predicts.

An example has a sparse part and a dense part. For the sparse part, a feature's weights for all labels
lie side by side, so one vector load serves 16 labels. The weights of the dense part are transposed
for the length of a batch, so one vector load serves 16 columns.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from mixwell_core.features.moments import OFFSET, SCALED, SPREAD, UNIT
from mixwell_core.features.weigh import Vectors
from mixwell_core.intrinsics import load, multiply_add, prefetch, splat, store, total
from mixwell_core.jit import inlined, kernel, reordered_kernel
from mixwell_core.online.rules import Rule, classifier_loss, has_variances, regressor_loss, step
from mixwell_core.online.tally import HITS, SCORED, calibrate, calibrates, count_error

LANES = 16
LARGEST_WEIGHT = 1e20
LEAST_VARIANCE = 1e-35
_LEAST_SHRINK = 1e-7  # rounding must not take a variance to zero, which would freeze its weight
_NO_RIVAL = -1
_AHEAD = 24  # entries, by which weights are fetched early


class Weights(NamedTuple):
    """The weight of row r for label k is means[r * stride + k]. LANES spare numbers follow the last row."""

    means: np.ndarray
    variances: np.ndarray  # empty for the methods that have none
    stride: int


class Dense(NamedTuple):
    """Column j of `values` has the weights of rows[j]. Zeros pad the columns to a multiple of LANES."""

    rows: np.ndarray  # int64
    values: np.ndarray  # float32


@kernel
def _transposed(array: np.ndarray, stride: int, labels: int, dense: Dense) -> np.ndarray:
    by_label = np.zeros((labels, dense.values.shape[1]), np.float32)
    for column in range(len(dense.rows) if len(array) else 0):
        for label in range(labels):
            by_label[label, column] = array[dense.rows[column] * stride + label]
    return by_label


@kernel
def _put_back(by_label: np.ndarray, array: np.ndarray, stride: int, dense: Dense) -> None:
    for column in range(len(dense.rows) if len(array) else 0):
        for label in range(len(by_label)):
            array[dense.rows[column] * stride + label] = by_label[label, column]


@inlined
def _score(
    weights: Weights,
    by_label: np.ndarray,
    sparse: Vectors,
    dense: np.ndarray,
    example: int,
    scores: np.ndarray,
) -> None:
    """scores[k] = w_k · x"""
    means, _, stride = weights
    labels, width = by_label.shape
    start, stop = uint64(sparse.offsets[example]), uint64(sparse.offsets[example + 1])
    last = uint64(sparse.offsets[-1] - 1)
    for first in range(0, labels, 2 * LANES):
        sums = more_sums = splat(float32(0))
        for entry in range(start, stop):
            ahead = sparse.rows[min(entry + uint64(_AHEAD), last)] * stride + first
            at, x = sparse.rows[entry] * stride + first, splat(sparse.values[entry])
            prefetch(means, ahead)
            prefetch(means, ahead + LANES - 1)
            sums = multiply_add(load(means, at), x, sums)
            if first + LANES < labels:
                prefetch(means, ahead + min(2 * LANES, labels - first) - 1)
                more_sums = multiply_add(load(means, at + LANES), x, more_sums)
        store(scores, first, sums)
        store(scores, first + LANES, more_sums)
    for label in range(labels if width else 0):
        sums = splat(float32(0))
        for column in range(0, width, LANES):
            sums = multiply_add(
                load(by_label, label * width + column), load(dense, example * width + column), sums
            )
        scores[label] += total(sums)


@inlined
def _moved(mean: float32, change: float32) -> float32:
    return min(max(mean + change, float32(-LARGEST_WEIGHT)), float32(LARGEST_WEIGHT))


@inlined
def _shrunk(variance: float32, x: float32, beta: float32, gamma: float32) -> float32:
    weighted = variance * x * x
    factor = max(float32(1) - beta * weighted, float32(_LEAST_SHRINK)) / (float32(1) + gamma * weighted)
    return max(variance * factor, float32(LEAST_VARIANCE))


@inlined
def _finite(value: float) -> float32:
    return float32(min(max(value, -1e38), 1e38))


@reordered_kernel
def learn(
    rule: Rule,
    weights: Weights,
    label_counts: np.ndarray,
    sparse: Vectors,
    dense: Dense,
    labels: np.ndarray,
    targets: np.ndarray,
    importance: np.ndarray,
    record: np.ndarray,
) -> None:
    """Learn each example in turn: its entry in `labels` or, where that is empty, its row of `scale_targets`.

    `importance` has the examples' weights, or is empty. Each is first predicted, for the tally in `record`.

    A label is a rival only once it has been counted, wherever the batch was cut.
    """
    means, variances, stride = weights
    regression, confident = len(labels) == 0, has_variances(rule.method)
    outputs = 1 if regression else len(label_counts)
    dense_means = _transposed(means, stride, outputs, dense)
    dense_variances = _transposed(variances, stride, outputs, dense)
    scores = np.empty(outputs + 2 * LANES, np.float32)
    offsets, rows, values = sparse
    block, width, examples = dense.values, dense.values.shape[1], len(offsets) - 1
    scored, hits = int(record[SCORED]), 0

    for example in range(examples):
        start, stop = uint64(offsets[example]), uint64(offsets[example + 1])
        _score(weights, dense_means, sparse, block, example, scores)

        label, rival, direction = 0, _NO_RIVAL, 1.0
        if regression:
            error = targets[example, SCALED] - scores[0]
            count_error(record, targets[example, OFFSET] - targets[example, UNIT] * scores[0])
            margin, direction = -abs(error), np.sign(error)
            loss = regressor_loss(rule, error, targets[example, SPREAD])
        else:
            label, best = labels[example], float32(-np.inf)
            for other in range(outputs):
                if (scores[other] > best) & (other != label) & (label_counts[other] > 0):
                    rival, best = other, scores[other]
            margin = np.float64(scores[uint64(label)]) - (0.0 if rival == _NO_RIVAL else best)
            is_new, has_rival = label_counts[uint64(label)] == 0, rival != _NO_RIVAL
            loss = classifier_loss(rule, margin, is_new, has_rival)
            hits += int(not is_new and (margin > 0 or not has_rival))
            if calibrates(scored + example) and not is_new:
                calibrate(record, scores, label_counts, label)
            label_counts[uint64(label)] += 1
        if not loss > 0:
            continue

        # v = Σ (σ_label + σ_rival) x². A rival that is counted though absent has σ = 1.
        sparse_v, dense_v = float32(0), float32(0)
        own, other = uint64(label), uint64(max(rival, 0))
        has_rival, absent = rival != _NO_RIVAL, float32(rule.counts_absent_rival and not regression)
        if confident:
            for entry in range(start, stop):
                at = uint64(rows[entry] * stride)
                sigma = variances[at + own] + (variances[at + other] if has_rival else absent)
                sparse_v += sigma * values[entry] * values[entry]
            for column in range(width):
                sigma = dense_variances[own, column] + (
                    dense_variances[other, column] if has_rival else absent
                )
                dense_v += sigma * block[example, column] * block[example, column]
            v = np.float64(sparse_v) + dense_v
        else:
            for entry in range(start, stop):
                sparse_v += values[entry] * values[entry]
            for column in range(width):
                dense_v += block[example, column] * block[example, column]
            v = (np.float64(sparse_v) + dense_v) * (2.0 if has_rival else 1.0 + absent)
        alpha, beta, gamma = step(
            rule, loss, margin, v, importance[example] if len(importance) else 1.0, regression
        )
        if not (0 < v < np.inf and 0 < alpha < np.inf):
            continue

        shrink, sharpen = _finite(beta), _finite(gamma)
        for side in range(1 if rival == _NO_RIVAL else 2):
            k, size = (other, _finite(-alpha)) if side else (own, _finite(direction * alpha))
            if confident:
                for entry in range(start, stop):
                    at, x = uint64(rows[entry] * stride) + k, values[entry]
                    means[at] = _moved(means[at], size * (variances[at] * x))
                    variances[at] = _shrunk(variances[at], x, shrink, sharpen)
                for column in range(width):
                    x, sigma = block[example, column], dense_variances[k, column]
                    dense_means[k, column] = _moved(dense_means[k, column], size * (sigma * x))
                    dense_variances[k, column] = _shrunk(sigma, x, shrink, sharpen)
            else:
                for entry in range(start, stop):
                    at = uint64(rows[entry] * stride) + k
                    means[at] = _moved(means[at], size * values[entry])
                for column in range(width):
                    dense_means[k, column] = _moved(dense_means[k, column], size * block[example, column])

    record[SCORED], record[HITS] = scored + examples, record[HITS] + hits
    _put_back(dense_means, means, stride, dense)
    _put_back(dense_variances, variances, stride, dense)


@kernel
def predict(
    weights: Weights, outputs: int, order: np.ndarray, sparse: Vectors, dense: Dense, all_scores: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For the labels listed in `order`: the position of each example's best, and every score if asked."""
    examples = len(sparse.offsets) - 1
    by_label = _transposed(weights.means, weights.stride, outputs, dense)
    scores = np.empty(outputs + 2 * LANES, np.float32)
    best = np.zeros(examples, np.uint32)
    table = np.empty((examples if all_scores else 0, len(order)), np.float32)
    for example in range(examples):
        _score(weights, by_label, sparse, dense.values, example, scores)
        highest, winner = float32(-np.inf), 0
        for position in range(len(order)):
            score = scores[uint64(order[position])]
            if score > highest:
                highest, winner = score, position
            if all_scores:
                table[example, position] = score
        best[example] = winner
    return best, table
