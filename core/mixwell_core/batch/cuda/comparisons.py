"""Similarity on the card: score two tiles, mark the few scores that reach a floor, and push those on the heaps.

The heaps are those of `kernels/neighbours.py`: the worst on top, and of equal scores the lower row number wins.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupyx import jit

from mixwell_core.batch.blocks import Csr
from mixwell_core.batch.cuda import sparse
from mixwell_core.batch.cuda.card import card_of
from mixwell_core.batch.cuda.launch import (
    WARP,
    first_lane,
    lane_number,
    launch,
    rawkernel,
    rawkernel_helper,
    thread_number,
    warp_union,
)
from mixwell_core.batch.cuda.transfers import to_host
from mixwell_core.batch.devices.contracts import Goal, Meeting, Tile
from mixwell_core.batch.kernels.neighbours import CANCELLED, NOBODY
from mixwell_core.batch.worker import Here

_NO_COLUMN = 2**31 - 1


class _Rows(NamedTuple):
    ids: Any
    biases: Any
    dense: Any
    rest: Csr


@rawkernel
def _add_biases(
    scores: Any,
    left_biases: Any,
    left_dense: Any,
    left_indptr: Any,
    left_indices: Any,
    left_data: Any,
    right_biases: Any,
    right_dense: Any,
    right_indptr: Any,
    right_indices: Any,
    right_data: Any,
) -> None:
    """x·y − ‖x‖²/2 − ‖y‖²/2, or where that cancels too far −‖x − y‖²/2 from the differences."""
    i = thread_number() // len(right_biases)
    if i < len(left_biases):
        j = thread_number() - i * len(right_biases)
        bias = left_biases[i] + right_biases[j]
        score = scores[i, j] + bias
        if score >= bias * CANCELLED:
            score = 0
            for c in range(left_dense.shape[1]):
                difference = left_dense[i, c] - right_dense[j, c]
                score -= difference * difference / 2
            p = left_indptr[i]
            q = right_indptr[j]
            while p < left_indptr[i + 1] or q < right_indptr[j + 1]:
                s = left_indices[p] if p < left_indptr[i + 1] else _NO_COLUMN
                t = right_indices[q] if q < right_indptr[j + 1] else _NO_COLUMN
                difference = (left_data[p] if s <= t else 0) - (right_data[q] if t <= s else 0)
                score -= difference * difference / 2
                p += np.int32(s <= t)
                q += np.int32(t <= s)
        scores[i, j] = score


@rawkernel
def _mark(scores: Any, left_floors: Any, right_floors: Any, left_marks: Any, right_marks: Any) -> None:
    """A warp reads 32 × 32 scores. marks[g, row] tells whether one of the row's group g reaches its floor."""
    groups = len(left_marks)
    band = (thread_number() >> 5) // groups
    if band < len(right_marks):
        group = (thread_number() >> 5) - band * groups
        lane = lane_number()
        last = np.int32(len(scores) - 1)
        top = np.int32(band) * WARP
        j = np.int32(min(group * WARP + lane, scores.shape[1] - 1))
        best = scores[top, j]
        reached = np.uint32(0)
        for r in jit.range(WARP, unroll=True):
            i = min(top + r, last)
            score = scores[i, j]
            best = score if score > best else best
            reached |= np.uint32(score >= left_floors[i]) << np.uint32(r)
        reached = warp_union(reached)
        right_marks[band, j] = best >= right_floors[j]
        if top + lane <= last:
            left_marks[group, top + lane] = (reached >> np.uint32(lane)) & 1 != 0


@rawkernel_helper
def _worse(score: Any, other: Any, than_score: Any, than_other: Any) -> Any:
    return score < than_score or (score == than_score and other > than_other)


@rawkernel_helper
def _push(floors: Any, best: Any, others: Any, above_zero: Any, row: Any, score: Any, other: Any) -> None:
    if _worse(best[row, 0], others[row, 0], score, other):
        at = 0 * row
        child = at + 1
        while child < best.shape[1]:
            second = min(child + 1, best.shape[1] - 1)
            if _worse(best[row, second], others[row, second], best[row, child], others[row, child]):
                child = second
            if not _worse(best[row, child], others[row, child], score, other):
                break
            best[row, at] = best[row, child]
            others[row, at] = others[row, child]
            at = child
            child = 2 * child + 1
        best[row, at] = score
        others[row, at] = other
        floors[row] = max(floors[row], above_zero if best[row, 0] == 0 else best[row, 0])


@rawkernel
def _offer(scores: Any, marks: Any, ids: Any, floors: Any, best: Any, others: Any, above_zero: Any) -> None:
    """A warp goes through one row's marked groups, and its lanes take turns at the row's heap."""
    row = thread_number() >> 5
    if row < len(scores):
        lane = lane_number()
        for base in range(0, len(marks), WARP):
            marked = marks[base + lane, row] if base + lane < len(marks) else False
            group = first_lane(marked)
            while group < WARP:
                j = (base + group) * WARP + lane
                score = scores[row, min(j, len(ids) - 1)]
                waiting = j < len(ids) and score >= floors[row]
                turn = first_lane(waiting)
                while turn < WARP:
                    if lane == turn:
                        _push(floors, best, others, above_zero, row, score, ids[j])
                    jit.syncwarp()
                    waiting = waiting and lane != turn and score >= floors[row]
                    turn = first_lane(waiting)
                marked = marked and lane != group
                group = first_lane(marked)


class _Search:
    def __init__(self, here: Here, goal: Goal, lefts: list[Any], rights: list[Any]) -> None:
        self.here, self.card, self.goal, self.lefts, self.rights = here, card_of(here), goal, lefts, rights
        self.dtype = dtype = np.dtype(goal["dtype"])
        self.above_zero = dtype.type(0 if goal["metric"] == "euclidean" else np.finfo(dtype).tiny)
        self.listed: dict[int, list[tuple[np.ndarray, ...]]] = defaultdict(list)
        self.heaps = {i: self._new_heaps(len(tile["ids"])) for i, tile in enumerate(lefts) if tile}

    def meet(self, i: int, j: int) -> None:
        left, right = self._on_card(self.lefts[i]), self._on_card(self.rights[j])
        if not (len(left.ids) and len(right.ids)):
            return
        scores, mutual = self._scores(left, right, self.rights[j]), self.goal["symmetric"]
        if mutual and i == j:
            cupy.fill_diagonal(scores, -np.inf)
        if not self.goal["k"]:
            return self._list(i, j, scores)
        mutual = mutual and i != j
        marks = [
            cupy.empty((-(-across // WARP), rows), np.bool_)
            for rows, across in (scores.shape, scores.T.shape)
        ]
        floors = self.heaps[i][0], self.heaps[j][0] if mutual else cupy.empty(len(right.ids), self.dtype)
        launch(_mark, len(marks[0]) * len(marks[1]) * WARP, scores, *floors, *marks)
        launch(_offer, len(left.ids) * WARP, scores, marks[0], right.ids, *self.heaps[i], self.above_zero)
        if mutual:
            launch(
                _offer, len(right.ids) * WARP, scores.T, marks[1], left.ids, *self.heaps[j], self.above_zero
            )

    def _new_heaps(self, rows: int) -> tuple[Any, Any, Any]:
        shape = rows, self.goal["k"]
        floors = cupy.full(rows, self.goal["floor"], self.dtype)
        return floors, cupy.full(shape, -np.inf, self.dtype), cupy.full(shape, NOBODY, np.uint32)

    def _on_card(self, tile: Tile) -> _Rows:
        parts = tile["ids"], tile["biases"], tile["dense"], tile["rest"]
        return self.card.form(self.here, tile["ids"], "tile", lambda: _Rows(*map(self.card.put, parts)))

    def _scores(self, left: _Rows, right: _Rows, right_tile: Tile) -> Any:
        has_dense = left.dense.shape[1] > 0
        scores = (
            left.dense @ right.dense.T
            if has_dense
            else cupy.empty((len(left.ids), len(right.ids)), self.dtype)
        )
        if not has_dense or (left.rest.nnz and right.rest.nnz):
            index = self.card.form(
                self.here, right_tile["ids"], "index", lambda: sparse.transposed(right.rest)
            )
            sparse.times_narrow_sparse(left.rest, index, scores, add=has_dense)
        if len(left.biases):
            parts = [part for rows in (left, right) for part in (rows.biases, rows.dense, *rows.rest.arrays)]
            launch(_add_biases, scores.size, scores, *parts)
        return scores

    def _list(self, i: int, j: int, scores: Any) -> None:
        wanted = scores >= self.dtype.type(self.goal["floor"])
        if self.above_zero:
            wanted &= scores != 0
        rows, columns = cupy.nonzero(cupy.triu(wanted) if self.goal["symmetric"] and i == j else wanted)
        keep = self.here.memory.copy
        left, right = keep(self.lefts[i]["ids"][rows.get()]), keep(self.rights[j]["ids"][columns.get()])
        values = keep(scores[rows, columns].get())
        self.listed[i].append((left, right, values))
        if self.goal["symmetric"]:
            self.listed[j].append((right, left, values))


def compare(
    here: Here, goal: Goal, lefts: list[Any], rights: list[Any], meetings: list[Meeting]
) -> dict[int, Any]:
    search = _Search(here, goal, lefts, rights)
    with search.card.turn:
        for done, (j, first, count) in enumerate(meetings):
            for turn in range(first, first + count):
                here.check()
                search.meet(turn % len(lefts), j)
            search.card.release(rights[j]["ids"], "index")
            here.report((done + 1) / len(meetings))
    if goal["k"]:
        return {
            i: (to_host(best, here.empty), to_host(others, here.empty))
            for i, (_, best, others) in search.heaps.items()
        }
    return search.listed
