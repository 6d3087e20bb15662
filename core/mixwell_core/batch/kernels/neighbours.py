"""Scoring one tile of rows against another, and keeping only the pairs that pass each row's floor.

A row's best k so far are a heap with the worst on top, whose score is the row's floor. Of equal scores
the lower row number wins, so the answer does not depend on the order in which tiles meet.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from mixwell_core import intrinsics as simd
from mixwell_core.jit import inlined, kernel

NOBODY = np.uint32(2**32 - 1)
SCAN_WIDTH = 64  # rows of scores and floors are padded to a multiple of this
_COLUMNS_PER_PRODUCT_TO_SCAN = 24
CANCELLED = 2.0**-22  # a squared distance below this part of the squared norms has lost too many digits


class Heaps(NamedTuple):
    floors: np.ndarray
    scores: np.ndarray  # rows × k; with k = 0, pairs are listed instead of ranked
    others: np.ndarray
    above_zero: float  # the floor that follows a worst score of 0: tiny where zeros are never stored, else 0


class Listed(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    scores: np.ndarray


@inlined
def _worse(score: float, other: int, than_score: float, than_other: int) -> bool:
    return score < than_score or (score == than_score and other > than_other)


@inlined
def _push(heaps: Heaps, row: int, score: float, other: int) -> None:
    scores, others = heaps.scores, heaps.others
    if not _worse(scores[row, 0], others[row, 0], score, other):
        return
    k, at, child = uint64(scores.shape[1]), uint64(0), uint64(1)
    while child < k:
        second = child + uint64(1)
        if second < k and _worse(
            scores[row, second], others[row, second], scores[row, child], others[row, child]
        ):
            child = second
        if not _worse(scores[row, child], others[row, child], score, other):
            break
        scores[row, at], others[row, at] = scores[row, child], others[row, child]
        at, child = child, child + child + uint64(1)
    scores[row, at], others[row, at] = score, other
    worst = scores[row, 0]
    heaps.floors[row] = max(heaps.floors[row], heaps.above_zero if worst == 0 else worst)


@kernel
def merge_heaps(heaps: Heaps, scores: np.ndarray, others: np.ndarray) -> None:
    for row in range(len(scores)):
        for place in range(scores.shape[1]):
            if others[row, place] != NOBODY and scores[row, place] >= heaps.floors[row]:
                _push(heaps, uint64(row), scores[row, place], others[row, place])


@inlined
def _add_products(left: tuple, index: tuple, i: int, scores: np.ndarray) -> int:
    """scores[j] += Σ over t of left[i, t] · index[t, j]. Returns the number of products."""
    indptr, terms, weights = left
    starts, rows, values = index
    products, last = uint64(0), uint64(max(len(terms) - 1, 0))
    for p in range(indptr[i], indptr[i + 1]):
        simd.prefetch(starts, terms[min(p + uint64(12), last)])
        ahead = starts[terms[min(p + uint64(3), last)]]
        for line in range(2):
            simd.prefetch(rows, ahead + 16 * line)
        for line in range(4):
            simd.prefetch(values, ahead + 8 * line)
        first, end, weight = starts[terms[p]], starts[terms[p] + uint32(1)], weights[p]
        for q in range(first, end):
            scores[rows[q]] += weight * values[q]
        products += end - first
    return products


@kernel
def _squared_distance(dense: tuple, left: tuple, right: tuple, i: int, j: int) -> float:
    """Of two rows, from their differences. The columns of their sparse parts must be sorted."""
    total = 0.0
    for column in range(dense[0].shape[1]):
        total += (dense[0][i, column] - dense[1][j, column]) ** 2
    p, p_end, q, q_end = left[0][i], left[0][i + 1], right[0][j], right[0][j + 1]
    while p < p_end or q < q_end:
        s, t = left[1][p] if p < p_end else NOBODY, right[1][q] if q < q_end else NOBODY
        total += ((left[2][p] if s <= t else 0.0) - (right[2][q] if t <= s else 0.0)) ** 2
        p, q = uint32(p + uint32(s <= t)), uint32(q + uint32(t <= s))
    return total


@inlined
def _pick_by_scan(scores: np.ndarray, floor: float, floors: np.ndarray, clear: bool, picked: Listed) -> int:
    """Pick the columns whose score reaches this row's floor, or their own."""
    lanes, own, zero, count = simd.lanes(scores), simd.splat(floor), simd.filled(scores, 0), uint64(0)
    for j in range(0, len(scores), 4 * lanes):
        bits = uint64(0)
        for part in range(4):
            at = j + part * lanes
            passed = simd.at_least_mask(simd.load(scores, at), simd.smaller(own, simd.load(floors, at)))
            bits |= passed << uint64(part * lanes)
        while bits:
            column = uint64(j + simd.trailing_zeros(bits))
            picked.right[count], picked.scores[count] = column, scores[column]
            count += uint64(1)
            bits &= bits - uint64(1)
        if clear:
            for part in range(4):
                simd.store(scores, j + part * lanes, zero)
    return count


@inlined
def _pick_by_walk(
    left: tuple, index: tuple, i: int, scores: np.ndarray, floor: float, floors: np.ndarray, picked: Listed
) -> int:
    """The same for a row that met few columns, when no floor admits 0: visit just those again."""
    indptr, terms, _ = left
    starts, rows, _ = index
    count = uint64(0)
    for p in range(indptr[i], indptr[i + 1]):
        for q in range(starts[terms[p]], starts[terms[p] + uint32(1)]):
            j = rows[q]
            picked.right[count], picked.scores[count] = j, scores[j]
            count += uint64(scores[j] >= min(floor, floors[j]))
            scores[j] = 0
    return count


@kernel
def compare_rows(
    left: tuple,
    index: tuple,
    right: tuple,
    dense: tuple,
    ids: tuple,
    biases: tuple,
    start: int,
    stop: int,
    block: np.ndarray,
    prefilled: bool,
    may_walk: bool,
    diagonal: bool,
    left_heaps: Heaps,
    right_heaps: Heaps,
    picked: Listed,
    listed: Listed,
) -> tuple[int, int]:
    """Offer the pairs of left rows `start` up to `stop` with all right rows to both rows' heaps.

    score(i, j) = block[i − start, j] + the sparse products + both rows' biases. Unless `prefilled`,
    `block` is one row of zeros, and is left so. On the `diagonal` only j > i counts.
    `index` is `right` transposed, and `dense` has both tiles' dense parts.
    Stops early if `listed` may fill up. Returns the next row and the number of pairs listed.
    """
    left_ids, right_ids = ids
    left_biases, right_biases = biases
    ranked, total = left_heaps.scores.shape[1] > 0, 0
    for i in range(start, stop):
        if not ranked and total + len(right_ids) > len(listed.scores):
            return i, total
        scores = block[i - start if prefilled else 0]
        products = _add_products(left, index, i, scores)
        if len(left_biases):
            doubtful = 0
            for j in range(len(right_biases)):
                bias = left_biases[i] + right_biases[j]
                scores[j] += bias
                doubtful += scores[j] >= bias * CANCELLED
            for j in range(len(right_biases) if doubtful else 0):
                if scores[j] >= (left_biases[i] + right_biases[j]) * CANCELLED:
                    scores[j] = _squared_distance(dense, left, right, i, j) / -2
        floor = left_heaps.floors[i]
        if may_walk and products * uint64(_COLUMNS_PER_PRODUCT_TO_SCAN) < uint64(len(scores)):
            count = _pick_by_walk(left, index, i, scores, floor, right_heaps.floors, picked)
        else:
            count = _pick_by_scan(scores, floor, right_heaps.floors, not prefilled, picked)
        for candidate in range(count):
            j, score = picked.right[candidate], picked.scores[candidate]
            if j >= len(right_ids) or (diagonal and j <= i):
                continue
            if ranked:
                if score >= left_heaps.floors[i]:
                    _push(left_heaps, uint64(i), score, right_ids[j])
                if score >= right_heaps.floors[j]:
                    _push(right_heaps, uint64(j), score, left_ids[i])
            elif score != 0 or not left_heaps.above_zero:
                listed.left[total], listed.right[total], listed.scores[total] = (
                    left_ids[i],
                    right_ids[j],
                    score,
                )
                total += 1
    return stop, total


@kernel
def row_norms(indptr: np.ndarray, data: np.ndarray) -> np.ndarray:
    norms = np.zeros(len(indptr) - 1)
    for i in range(len(norms)):
        squares, largest = 0.0, 0.0
        for p in range(indptr[i], indptr[i + 1]):
            squares += np.float64(data[p]) ** 2
            largest = max(largest, abs(data[p]))
        if 1e-140 < largest < 1e140:
            norms[i] = np.sqrt(squares)
        elif largest:  # the squares overflowed or vanished
            norms[i] = largest * np.sqrt(np.sum((data[indptr[i] : indptr[i + 1]] / largest) ** 2))
    return norms


@kernel
def split_frequent(
    block: tuple, rows: np.ndarray, divisors: np.ndarray, places: np.ndarray, dense: np.ndarray, rest: tuple
) -> None:
    """Copy these rows, each over its divisor: a column with a place goes to `dense`, the others to `rest`."""
    indptr, indices, data = block
    rest_indptr, rest_indices, rest_data = rest
    at = uint32(0)
    for i, row in enumerate(rows):
        for p in range(indptr[row], indptr[row + 1]):
            place, value = places[indices[p]], data[p] / divisors[i]
            if place:
                dense[i, place - 1] = value
            else:
                rest_indices[at], rest_data[at] = indices[p], value
                at += uint32(1)
        rest_indptr[i + 1] = at


@kernel
def scatter_pairs(
    rows: np.ndarray, others: np.ndarray, scores: np.ndarray, cursors: np.ndarray, out: tuple
) -> None:
    _, indices, data = out
    for pair, row in enumerate(rows):
        indices[cursors[row]], data[cursors[row]] = others[pair], scores[pair]
        cursors[row] += 1
