"""Coordinate ascent on an SVM's dual, in the variables β = y ∘ α.

Maximise y·β − ½ βᵀKβ − ½ Σ ridge · β² within low ≤ β ≤ high. Its gradient is r = y − Kβ − ridge ∘ β.
"""

import numpy as np

from mixwell_core.intrinsics import (
    equal_mask,
    filled,
    greatest,
    lanes,
    larger,
    load,
    multiply_add,
    prefetch,
    smaller,
    splat,
    store,
    total,
    trailing_zeros,
)
from mixwell_core.jit import inlined, kernel, reordered_kernel

_LONGEST_REST = 4  # a row that stays put is skipped for up to 2^4 passes


@kernel
def _argmax(values: np.ndarray) -> int:
    best = load(values, 0)
    for at in range(0, len(values), lanes(values)):
        best = larger(best, load(values, at))
    top = splat(greatest(best))
    for at in range(0, len(values), lanes(values)):
        found = equal_mask(load(values, at), top)
        if found != 0:
            return at + trailing_zeros(found)
    return 0


@reordered_kernel
def solve_working_set(
    k: np.ndarray, bias: float, r: np.ndarray, low: np.ndarray, high: np.ndarray, shrink: float, steps: int
) -> np.ndarray:
    """The change of β, within `low` and `high`, that cuts the largest violation to `shrink` of what it was.

    K is k + bias. Each step takes the worst violator i, and moves it either alone or against the partner j
    that promises most, whichever gains more. A pair leaves Σβ as it is, so the near-constant part of K,
    which holds single steps back, does not slow it. Arrays are padded, with low = high = 0.
    """
    real, count = r.dtype.type, len(k)
    change, scores, diagonal = np.zeros_like(r), np.zeros_like(r), np.zeros_like(r)
    for i in range(count):
        diagonal[i] = k[i, i]
    enough, zero, flat = -1.0, real(0), real(1e-12)
    for _ in range(steps):
        for j in range(len(r)):
            scores[j] = max(r[j] if change[j] < high[j] else zero, -r[j] if change[j] > low[j] else zero)
        i = _argmax(scores)
        enough = shrink * scores[i] if enough < 0 else enough
        if scores[i] <= enough:
            break
        sign, row, own, pull = real(np.sign(r[i])), k[i], diagonal[i], r[i]
        for j in range(len(r)):
            slope = sign * (pull - r[j])
            movable = ((sign > 0) & (change[j] > low[j])) | ((sign < 0) & (change[j] < high[j]))
            gain = slope * slope / max(own + diagonal[j] - row[j] - row[j], flat)
            scores[j] = gain if movable & (slope > 0) else zero
        j = _argmax(scores)
        end_i, end_j = (high[i], low[j]) if sign > 0 else (low[i], high[j])
        room_i, room_j = abs(end_i - change[i]), abs(end_j - change[j])
        curvature = max(own + real(bias), flat)
        length = min(abs(pull) / curvature, room_i)
        slope, bend = sign * (pull - r[j]), max(own + diagonal[j] - row[j] - row[j], flat)
        paired = min(slope / bend, room_i, room_j) if scores[j] > 0 else zero
        if paired * (slope - paired * bend / 2) > length * (abs(pull) - length * curvature / 2):
            length, moved, partner = paired, sign * paired, k[j]
            change[j] = end_j if paired == room_j else change[j] - moved
            for at in range(len(r)):
                r[at] -= moved * (row[at] - partner[at])
        else:
            moved = sign * length
            for at in range(len(r)):
                r[at] -= moved * (row[at] + real(bias))
        change[i] = end_i if length == room_i else change[i] + sign * length
    return change


@inlined
def _scores(x: tuple, row: int, w: np.ndarray):  # type: ignore[no-untyped-def]
    """x[row] · w: one lane for each problem, or the only problem's score in all lanes."""
    indptr, indices, data = x
    start, stop = np.int64(indptr[row]), np.int64(indptr[row + 1])
    if w.shape[1] == 1:
        score = w.dtype.type(0)
        for p in range(indptr[row], indptr[row + 1]):
            score += data[p] * w[indices[p], 0]
        return splat(score)
    even = odd = filled(w, 0)
    for p in range(start, stop - 1, 2):
        first, second = np.uint64(p), np.uint64(p + 1)
        even = multiply_add(splat(data[first]), load(w, indices[first] * lanes(w)), even)
        odd = multiply_add(splat(data[second]), load(w, indices[second] * lanes(w)), odd)
    if (stop - start) & 1:
        even = multiply_add(splat(data[stop - 1]), load(w, indices[stop - 1] * lanes(w)), even)
    return even + odd


@reordered_kernel
def linear_pass(
    x: tuple,
    order: np.ndarray,
    classes: np.ndarray,
    tables: np.ndarray,
    ridges: np.ndarray,
    norms: np.ndarray,
    bias: float,
    rests: np.ndarray,
    beta: np.ndarray,
    w: np.ndarray,
    intercepts: np.ndarray,
) -> None:
    """Visit the rows in `order`, and maximise each one's β exactly, for one problem in each lane.

    w = Xᵀβ and intercepts = bias · Σβ are kept up to date. tables[class] holds y, low and high.
    From Hsieh and others, "A dual coordinate descent method for large-scale linear SVM" (2008).
    """
    indptr, indices, data = x
    width, intercept = lanes(w), load(intercepts, 0)
    for place, row in enumerate(order):
        coming = order[min(place + 2, len(order) - 1)]
        for p in range(indptr[coming], min(indptr[coming + 1], indptr[coming] + 128), 16):
            prefetch(indices, p)
            prefetch(data, p)
        prefetch(beta, coming * width)
        table, ridge, old = classes[row] * 3 * width, ridges[classes[row]], load(beta, row * width)
        r = load(tables, table) - _scores(x, row, w) - intercept - filled(w, ridge) * old
        new = multiply_add(r, filled(w, 1 / max(norms[row] + bias + ridge, 1e-20)), old)
        new = smaller(larger(new, load(tables, table + width)), load(tables, table + 2 * width))
        if equal_mask(new, old) == (1 << width) - 1:
            rests[row] = min(rests[row] + 1, _LONGEST_REST)
            continue
        rests[row], change = 0, new - old
        store(beta, row * width, new)
        intercept = multiply_add(change, filled(w, bias), intercept)
        if w.shape[1] == 1:
            step = total(change)
            for p in range(indptr[row], indptr[row + 1]):
                w[indices[p], 0] += step * data[p]
        else:
            for p in range(indptr[row], indptr[row + 1]):
                at = indices[p] * width
                store(w, at, multiply_add(splat(data[p]), change, load(w, at)))
    store(intercepts, 0, intercept)


@reordered_kernel
def linear_gaps(
    x: tuple,
    classes: np.ndarray,
    tables: np.ndarray,
    costs: np.ndarray,
    ridges: np.ndarray,
    rests: np.ndarray,
    beta: np.ndarray,
    w: np.ndarray,
    intercepts: np.ndarray,
) -> np.ndarray:
    """Each lane's dual objective and duality gap. Wakes the resting rows that add to the gap."""
    width, zero = lanes(w), filled(w, 0)
    sums, parts = np.zeros((2, width)), np.empty((2, width), w.dtype)
    for row in range(len(classes)):
        y, ridge = load(tables, classes[row] * 3 * width), ridges[classes[row]]
        alpha = y * load(beta, row * width)
        slack = y * (y - _scores(x, row, w) - load(intercepts, 0))
        loss, penalty = larger(slack, zero), filled(w, ridge / 2) * alpha * alpha
        loss = filled(w, costs[classes[row]]) * (loss * loss if ridge else loss)
        gap = loss - alpha * slack + penalty
        store(parts, 0, filled(w, 0.5) * multiply_add(alpha, slack, alpha) - penalty)
        store(parts, width, gap)
        for lane in range(width):
            sums[0, lane] += parts[0, lane]
            sums[1, lane] += parts[1, lane]
        if greatest(gap) > 0:
            rests[row] = 0
    return sums
