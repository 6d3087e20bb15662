"""The loops of Newton's method for a linear SVM. Every row has one more feature, the constant `one`.

Example i has the slack s = 1 − y · w·x, and pulls on w with α = clip(centre + σ · C · s, 0, cap · C).
"""

import numpy as np

from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.intrinsics import filled, larger, load, multiply_add, smaller, store
from mixwell_core.jit import kernel, reordered_kernel

TRIAL_STEPS = 8  # one vector


@reordered_kernel
def _sparse_times(x: tuple, v: np.ndarray, offset: float, out: np.ndarray) -> None:
    indptr, indices, data = x
    for row in range(len(out)):
        product = offset
        for p in range(indptr[row], indptr[row + 1]):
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
def _sparse_combination(x: tuple, weights: np.ndarray, out: np.ndarray) -> None:
    indptr, indices, data = x
    for row, weight in enumerate(weights):
        if weight:
            for p in range(indptr[row], indptr[row + 1]):
                out[indices[p]] += weight * data[p]


@reordered_kernel
def _dense_combination(x: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for row, weight in enumerate(weights):
        if weight:
            for column in range(x.shape[1]):
                out[column] += weight * x[row, column]


@kernel
def _sparse_half_gram(x: tuple, one: float, weights: np.ndarray, half: np.ndarray) -> None:
    indptr, indices, data = x
    last = np.uint64(len(half) - 1)
    for row, weight in enumerate(weights):
        if weight:
            half[last, last] += weight * one * one / 2
            for p in range(indptr[row], indptr[row + 1]):
                column, scaled = indices[p], weight * data[p]
                for q in range(indptr[row], p):
                    half[column, indices[q]] += scaled * data[q]
                half[column, column] += scaled * data[p] / 2
                half[column, last] += scaled * one


def times(x: Block, one: float, v: np.ndarray, out: np.ndarray) -> None:
    """out = X · v"""
    if isinstance(x, Csr):
        _sparse_times(x.arrays, v, one * v[-1], out)
    else:
        _dense_times(x, v, one * v[-1], out)


def combination(x: Block, one: float, weights: np.ndarray) -> np.ndarray:
    """Xᵀ · weights"""
    out = np.zeros(x.shape[1] + 1)
    out[-1] = one * weights.sum()
    if isinstance(x, Csr):
        _sparse_combination(x.arrays, weights, out)
    else:
        _dense_combination(x, weights, out)
    return out


def add_half_gram(x: Block, one: float, weights: np.ndarray, half: np.ndarray) -> None:
    """half + halfᵀ grows by Xᵀ · diag(weights) · X. Rows of weight 0 cost nothing."""
    if isinstance(x, Csr):
        _sparse_half_gram(x.arrays, one, weights, half)
        return
    for sign in 1, -1:
        chosen = np.flatnonzero(sign * weights > 0)
        for start in range(0, len(chosen), 2048):
            rows = chosen[start : start + 2048]
            scaled = np.column_stack([x[rows], np.full(len(rows), one)])
            scaled *= np.sqrt(sign * weights[rows] / 2)[:, None]
            half += sign * (scaled.T @ scaled)


@reordered_kernel
def move(examples: np.ndarray, step: float, sigma: float, cap: float, recentre: bool) -> np.ndarray:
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
    return np.array([alphas, squares, loss, squared_loss])


@kernel
def pulls_along(examples: np.ndarray, steps: np.ndarray, sigma: float, cap: float) -> np.ndarray:
    """Σ α · y · (x · direction), as it would be after each of the trial steps."""
    y, costs, slacks, along, centres = examples[0], examples[1], examples[2], examples[3], examples[4]
    pulls = zero = filled(steps, 0)
    for i in range(len(y)):
        gain, stiffness = y[i] * along[i], sigma * costs[i]
        now = filled(steps, centres[i] + stiffness * slacks[i])
        wanted = multiply_add(load(steps, 0), filled(steps, -stiffness * gain), now)
        alpha = smaller(larger(wanted, zero), filled(steps, cap * costs[i]))
        pulls = multiply_add(alpha, filled(steps, gain), pulls)
    out = np.empty(TRIAL_STEPS)
    store(out, 0, pulls)
    return out
