"""Similarity on the CPU: threads take a right tile each, and run it past the left tiles."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.devices.contracts import Goal, Meeting
from mixwell_core.batch.kernels import layout, neighbours
from mixwell_core.batch.kernels.neighbours import NOBODY, SCAN_WIDTH, Heaps, Listed
from mixwell_core.batch.worker import Here

_SCORES_BYTES = 1 << 21  # of one BLAS call's output, which is scanned while it is still in the cache
_LISTED_PAIRS = 1 << 18


def new_heaps(here: Here, goal: Goal, rows: int, k: int) -> Heaps:
    dtype = np.dtype(goal["dtype"])
    floors = np.full(-(-rows // SCAN_WIDTH) * SCAN_WIDTH, np.inf, dtype)
    floors[:rows] = goal["floor"]
    scores, others = here.empty((rows, k), dtype), here.empty((rows, k), np.uint32)
    scores[...], others[...] = -np.inf, NOBODY
    return Heaps(
        floors, scores, others, dtype.type(0 if goal["metric"] == "euclidean" else np.finfo(dtype).tiny)
    )


class _Search:
    def __init__(self, here: Here, goal: Goal, lefts: list[Any], rights: list[Any]) -> None:
        self.here, self.goal, self.lefts, self.rights = here, goal, lefts, rights
        self.locks = [threading.Lock() for _ in lefts]
        self._busy: set[int] = set()
        # For each left tile: its rows' heaps, or the pairs listed for them.
        self.heaps = [tile and new_heaps(here, goal, len(tile["ids"]), goal["k"]) for tile in lefts]
        self.listed: dict[int, list[tuple[np.ndarray, ...]]] = defaultdict(list)

    def compare(self, meeting: Meeting) -> None:
        """One right tile with a run of left tiles. The right rows have heaps of their own meanwhile."""
        j, first, count = meeting
        here, goal, right = self.here, self.goal, self.rights[j]
        rows, dtype = len(right["ids"]), np.dtype(goal["dtype"])
        if not rows:
            return
        own = new_heaps(here, goal, rows, goal["k"] * goal["symmetric"])
        own.floors[:] = self.heaps[j].floors if goal["symmetric"] else np.inf
        width, depth = len(own.floors), right["dense"].shape[1]
        columns = here.zeros((depth, width), dtype)
        columns[:, :rows] = right["dense"].T
        index = layout.transpose(here, right["rest"])
        block = here.zeros((max(_SCORES_BYTES // (width * dtype.itemsize), 64) if depth else 1, width), dtype)
        picked, listed = (
            Listed(np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, dtype))
            for size in (width + 1, 0 if goal["k"] else max(_LISTED_PAIRS, 2 * width))
        )
        may_walk = not depth and goal["floor"] > 0
        for i in self._in_turn(first, count):
            left, start = self.lefts[i], 0
            ids, biases = (left["ids"], right["ids"]), (left["biases"], right["biases"])
            while start < len(left["ids"]):
                here.check()
                stop = min(start + (len(block) if depth else 4096), len(left["ids"]))
                if depth:
                    np.matmul(left["dense"][start:stop], columns, out=block[: stop - start])
                while start < stop:
                    with self.locks[i]:
                        start, found = neighbours.compare_rows(
                            left["rest"].arrays,
                            index.arrays,
                            right["rest"].arrays,
                            (left["dense"], right["dense"]),
                            ids,
                            biases,
                            start,
                            stop,
                            block[(start % len(block)) :],
                            depth > 0,
                            may_walk,
                            goal["symmetric"] and i == j,
                            self.heaps[i],
                            own,
                            picked,
                            listed,
                        )
                    if found:
                        self._list(i, j, *(here.memory.copy(array[:found]) for array in listed))
        if goal["symmetric"] and goal["k"]:
            with self.locks[j]:
                neighbours.merge_heaps(self.heaps[j], own.scores, own.others)

    def _in_turn(self, first: int, count: int) -> Iterator[int]:
        """These left tiles, putting off one that another thread is at, since they would share its lock."""
        waiting = deque(turn % len(self.lefts) for turn in range(first, first + count))
        while waiting:
            i = next((i for i in waiting if i not in self._busy), waiting[0])
            waiting.remove(i)
            self._busy.add(i)
            yield i
            self._busy.discard(i)

    def _list(self, i: int, j: int, left: np.ndarray, right: np.ndarray, scores: np.ndarray) -> None:
        self.listed[i].append((left, right, scores))
        if self.goal["symmetric"]:
            self.listed[j].append((right, left, scores))


def compare(
    here: Here, goal: Goal, lefts: list[Any], rights: list[Any], meetings: list[Meeting]
) -> dict[int, Any]:
    search = _Search(here, goal, lefts, rights)
    with serial_blas():
        here.parallel(search.compare, meetings, report=True)
    if goal["k"]:
        return {i: (heaps.scores, heaps.others) for i, heaps in enumerate(search.heaps) if heaps}
    return search.listed
