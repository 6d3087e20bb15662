"""The loops of Newton's method for a linear SVM. Every row has one more feature, the constant `one`.

Example i has the slack s = 1 − y · w·x, and pulls on w with α = clip(centre + σ · C · s, 0, cap · C).
"""

import numpy as np
from numba import uint64

from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.intrinsics import filled, larger, load, multiply_add, smaller, store
from mixwell_core.jit import kernel, reordered_kernel

TRIAL_STEPS = 8  # one vector
_GRAM_ROWS = 1024
_ONE = np.uint64(1)


@reordered_kernel
def _sparse_times(x: tuple, v: np.ndarray, offset: float, out: np.ndarray) -> None:
    indptr, indices, data = x
    for row in range(len(out)):
        product = offset
        for p in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            product += data[p] * v[indices[p]]
        out[row] = product


@reordered_kernel
def _dense_times(x: np.ndarray, v: np.ndarray, offset: float, out: np.ndarray) -> None:
    for row in range(len(out)):
        product = offset
        for column in range(x.shape[1]):
            product += x[row, column] * v[column]
        out[row] = product


@kernel
def _sparse_combination(x: tuple, one: float, weights: np.ndarray, out: np.ndarray) -> None:
    indptr, indices, data = x
    total = 0.0
    for row, weight in enumerate(weights):
        if weight:
            total += weight
            for p in range(uint64(indptr[row]), uint64(indptr[row + 1])):
                out[indices[p]] += weight * data[p]
    out[-1] = one * total


@reordered_kernel
def _dense_combination(x: np.ndarray, one: float, weights: np.ndarray, out: np.ndarray) -> None:
    total = 0.0
    for row, weight in enumerate(weights):
        if weight:
            total += weight
            for column in range(x.shape[1]):
                out[column] += weight * x[row, column]
    out[-1] = one * total


@reordered_kernel
def _sparse_half_gram(
    x: tuple, one: float, weights: np.ndarray, counted: np.ndarray, half: np.ndarray
) -> None:
    """Two entries of a row at a time, which share the loads of those before them."""
    indptr, indices, data = x
    side, flat = uint64(len(half)), half.reshape(-1)
    last = side * (side - _ONE)
    for row in range(len(weights)):
        weight, counted[row] = weights[row] - counted[row], weights[row]
        if not weight:
            continue
        start, stop = uint64(indptr[row]), uint64(indptr[row + 1])
        flat[last + side - _ONE] += weight * one * one / 2
        p = start + ((stop - start) & _ONE)
        if p > start:
            flat[indices[start] * (side + _ONE)] += weight * data[start] * data[start] / 2
            flat[last + indices[start]] += weight * data[start] * one
        while p < stop:
            i, j = uint64(indices[p]), uint64(indices[p + _ONE])
            a, b = weight * data[p], weight * data[p + _ONE]
            for q in range(start, p):
                column, value = indices[q], data[q]
                flat[i * side + column] += a * value
                flat[j * side + column] += b * value
            flat[i * side + i] += a * data[p] / 2
            flat[j * side + i] += b * data[p]
            flat[j * side + j] += b * data[p + _ONE] / 2
            flat[last + i] += a * one
            flat[last + j] += b * one
            p += _ONE + _ONE


@kernel
def _changed_rows(
    x: np.ndarray, one: float, weights: np.ndarray, counted: np.ndarray, first: int, out: np.ndarray
) -> tuple[int, int, int]:
    """Fill `out` with rows times √|change of weight / 2|: those that gained from its top, the others from its end.

    Returns the next row to look at, and the bounds of the part of `out` that is not used.
    """
    top, bottom = 0, len(out)
    for row in range(first, len(x)):
        change = weights[row] - counted[row]
        if not change:
            continue
        if top == bottom:
            return row, top, bottom
        if change > 0:
            place = top
            top += 1
        else:
            place = bottom = bottom - 1
        source, target, scale = x[row], out[place], np.sqrt(abs(change) / 2)
        for column in range(len(source)):
            target[column] = scale * source[column]
        target[-1], counted[row] = scale * one, weights[row]
    return len(x), top, bottom


def times(x: Block, one: float, v: np.ndarray, out: np.ndarray) -> None:
    """out = X · v"""
    if isinstance(x, Csr):
        _sparse_times(x.arrays, v, one * v[-1], out)
    else:
        _dense_times(x, v, one * v[-1], out)


def combination(x: Block, one: float, weights: np.ndarray) -> np.ndarray:
    """Xᵀ · weights"""
    out = np.zeros(x.shape[1] + 1)
    if isinstance(x, Csr):
        _sparse_combination(x.arrays, one, weights, out)
    else:
        _dense_combination(x, one, weights, out)
    return out


def update_half_gram(
    x: Block, one: float, weights: np.ndarray, counted: np.ndarray, half: np.ndarray
) -> None:
    """Take half + halfᵀ from Xᵀ · diag(counted) · X to the same of `weights`, which `counted` then holds.

    Rows whose weight stays cost nothing.
    """
    if isinstance(x, Csr):
        return _sparse_half_gram(x.arrays, one, weights, counted, half)
    row, scaled = 0, np.empty((min(len(x), _GRAM_ROWS), len(half)))
    while row < len(x):
        row, top, bottom = _changed_rows(x, one, weights, counted, row, scaled)
        if top:
            half += scaled[:top].T @ scaled[:top]
        if bottom < len(scaled):
            half -= scaled[bottom:].T @ scaled[bottom:]


@reordered_kernel
def move(examples: np.ndarray, step: float, sigma: float, cap: float, recentre: bool) -> tuple:
    """Take a step along the direction, and set β = y · α and the curvature of each example.

    Returns Σα, Σα² / C, and the hinge loss and its squared form.
    """
    y, costs, slacks, along = examples[0], examples[1], examples[2], examples[3]
    centres, beta, curvatures = examples[4], examples[5], examples[6]
    alphas = squares = loss = squared_loss = 0.0
    for i in range(len(y)):
        slack = slacks[i] - step * y[i] * along[i]
        centre = y[i] * beta[i] if recentre else centres[i]
        wanted = centre + sigma * costs[i] * slack
        alpha, hinge = min(max(wanted, 0.0), cap * costs[i]), max(slack, 0.0)
        slacks[i], centres[i], beta[i] = slack, centre, y[i] * alpha
        curvatures[i] = costs[i] if (wanted > 0) & (wanted <= cap * costs[i]) else 0.0
        alphas, squares = alphas + alpha, squares + alpha * alpha / costs[i]
        loss, squared_loss = loss + costs[i] * hinge, squared_loss + costs[i] * hinge * hinge
    return alphas, squares, loss, squared_loss


@kernel
def pulls_along(examples: np.ndarray, steps: np.ndarray, sigma: float, cap: float, out: np.ndarray) -> None:
    """Σ α · y · (x · direction), as it would be after each of the trial steps."""
    y, costs, slacks, along, centres = examples[0], examples[1], examples[2], examples[3], examples[4]
    pulls = zero = filled(steps, 0)
    for i in range(len(y)):
        gain, stiffness = y[i] * along[i], sigma * costs[i]
        now = filled(steps, centres[i] + stiffness * slacks[i])
        wanted = multiply_add(load(steps, 0), filled(steps, -stiffness * gain), now)
        alpha = smaller(larger(wanted, zero), filled(steps, cap * costs[i]))
        pulls = multiply_add(alpha, filled(steps, gain), pulls)
    store(out, 0, pulls)
