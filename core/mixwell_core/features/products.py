"""Features that are made of other features: products of two, and buckets of many.

Which pairs an example has is found with its counts. Their values wait for the factors' weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from mixwell_core.errors import LimitExceeded
from mixwell_core.examples import Strings
from mixwell_core.features.ids import ABSENT, Index, bucket_id, positions_of, scramble
from mixwell_core.features.strings import offsets_of
from mixwell_core.features.tokens import Allowance
from mixwell_core.features.weigh import LARGEST_VALUE, Vectors
from mixwell_core.jit import kernel

MAX_PRODUCTS = 1 << 18  # of one rule in one example
LEFT, RIGHT = 1, 2
_RUN = 1 << 15
_FNV_START, _FNV_PRIME = np.uint64(14695981039346656037), np.uint64(1099511628211)


class Pairs(NamedTuple):
    """Example r has the pairs which[offsets[r]:offsets[r + 1]], and pair p the two terms factors[p]."""

    offsets: np.ndarray  # int64
    which: np.ndarray  # uint32
    factors: np.ndarray  # uint32
    adds: bool


def find_pairs(terms: Vectors, sides: np.ndarray, adds: bool, allowance: Allowance) -> Pairs:
    """Each unordered pair of an example's terms of which one has LEFT in its `sides` and the other RIGHT."""
    found = sides[terms.rows[: terms.offsets[-1]]]
    left, right, both = (
        np.diff(np.searchsorted(np.flatnonzero(found & side == side), terms.offsets))
        for side in (LEFT, RIGHT, LEFT | RIGHT)
    )
    counts = left * right - both * (both + 1) // 2
    if counts.max(initial=0) > MAX_PRODUCTS:
        raise LimitExceeded(
            f"row {counts.argmax()}: a rule makes {counts.max():,} products of it, and the limit is {MAX_PRODUCTS:,}"
        )
    offsets = offsets_of(counts)
    allowance.spend(offsets[-1])
    keys, which, index = (
        _pair_keys(terms, sides, offsets[-1]),
        np.empty(offsets[-1], np.uint32),
        Index.empty(),
    )
    for start in range(
        0, len(keys), _RUN
    ):  # pairs mostly repeat, and a table with room for all would miss the cache
        run = keys[start : start + _RUN]
        index = index.with_room(len(run))
        which[start : start + _RUN] = positions_of(index, run, True)
    return Pairs(offsets, which, index.ids[: index.size[0]].view(np.uint32).reshape(-1, 2), adds)


@kernel
def _pair_keys(terms: Vectors, sides: np.ndarray, total: int) -> np.ndarray:
    offsets, entries, _ = terms
    keys, rights = np.empty(total, np.uint64), np.empty(len(sides), np.int64)
    end = 0
    for row in range(len(offsets) - 1):
        count = 0
        for at in range(offsets[row], offsets[row + 1]):
            if sides[entries[at]] & RIGHT:
                rights[count] = at
                count += 1
        for at in range(offsets[row], offsets[row + 1]):
            left = entries[at]
            for position in range(count if sides[left] & LEFT else 0):
                right = entries[uint64(rights[position])]
                # Terms that fit both sides meet twice.
                if rights[position] > at or sides[left] & sides[right] != LEFT | RIGHT:
                    keys[uint64(end)] = uint64(min(left, right)) << uint64(32) | uint64(max(left, right))
                    end += 1
    return keys


@kernel
def pair_ids(pairs: Pairs, term_ids: np.ndarray, buckets: int) -> np.ndarray:
    """The same whichever factor comes first. Unless `buckets` is 0, there are at most that many."""
    ids = np.empty(len(pairs.factors), np.uint64)
    for pair in range(len(ids)):
        a, b = term_ids[pairs.factors[pair, 0]], term_ids[pairs.factors[pair, 1]]
        both = scramble(scramble(min(a, b) + uint64(1)) ^ max(a, b))
        ids[pair] = bucket_id(both % uint64(buckets) if buckets else both, uint64(1 + pairs.adds))
    return ids


@kernel
def with_pairs(weighed: Vectors, terms: int, pairs: Pairs, start: int) -> Vectors:
    """Each example's vector, then the pairs of its first `terms` columns, from the column `start` on.

    A factor that weighs nothing takes its pairs with it.
    """
    offsets, columns, values = weighed
    most, largest = offsets[-1] + pairs.offsets[-1], float32(LARGEST_VALUE)
    out = Vectors(np.zeros(len(offsets), np.int64), np.empty(most, np.uint32), np.empty(most, np.float32))
    value_of, end = np.zeros(terms + 1, np.float32), uint64(0)
    for row in range(len(offsets) - 1):
        for at in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            out.rows[end], out.values[end] = columns[at], values[at]
            value_of[min(columns[at], terms)] = values[at]
            end += uint64(1)
        for at in range(uint64(pairs.offsets[row]), uint64(pairs.offsets[row + 1])):
            pair = pairs.which[at]
            a, b = value_of[pairs.factors[pair, 0]], value_of[pairs.factors[pair, 1]]
            out.rows[end], out.values[end] = (
                start + pair,
                min(max(a + b if pairs.adds else a * b, -largest), largest),
            )
            end += uint64((a != 0) & (b != 0))
        for at in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            value_of[min(columns[at], terms)] = 0
        out.offsets[row + 1] = end
    return out


@kernel
def jubatus_buckets(names: Strings, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each name's FNV-1 hash modulo `size`, and that bucket's id. Bytes are signed, as in Jubatus on x86."""
    utf8, offsets = names
    buckets, ids = np.empty(len(offsets) - 1, np.uint64), np.empty(len(offsets) - 1, np.uint64)
    for name in range(len(ids)):
        state = _FNV_START
        for at in range(offsets[name], offsets[name + 1]):
            state = state * _FNV_PRIME ^ uint64(int64(np.int8(utf8[at])))
        buckets[name] = state % uint64(size)
        ids[name] = bucket_id(buckets[name], uint64(0))
    return buckets, ids


def side_by_side(blocks: Sequence[Vectors], starts: Sequence[int]) -> Vectors:
    """One matrix, in which the columns of each block begin at its start."""
    if len(blocks) == 1:
        return blocks[0]
    offsets = sum((block.offsets for block in blocks[1:]), blocks[0].offsets)
    whole = Vectors(offsets, np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], np.float32))
    ends = offsets.copy()
    for block, start in zip(blocks, starts, strict=False):
        _place(block, start, whole, ends)
    return whole


@kernel
def _place(block: Vectors, start: int, whole: Vectors, ends: np.ndarray) -> None:
    for row in range(len(ends) - 1):
        end = uint64(ends[row])
        for at in range(uint64(block.offsets[row]), uint64(block.offsets[row + 1])):
            whole.rows[end], whole.values[end] = block.rows[at] + start, block.values[at]
            end += uint64(1)
        ends[row] = end


@kernel
def gather(by_term: Vectors, slot_of: np.ndarray, rows: np.ndarray) -> tuple[Vectors, np.ndarray]:
    """Term t adds its value to the row rows[slot_of[t]], unless either is ABSENT.

    Also returns how many examples have each slot.
    """
    offsets, terms, values = by_term
    out = Vectors(
        np.zeros(len(offsets), np.int64), np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], np.float32)
    )
    latest, examples = np.full(len(rows), ABSENT, np.int32), np.zeros(len(rows), np.int32)
    end = 0
    for example in range(len(offsets) - 1):
        start = end
        for at in range(uint64(offsets[example]), uint64(offsets[example + 1])):
            slot = slot_of[terms[at]]
            if slot == ABSENT or rows[uint64(slot)] == ABSENT:
                continue
            if latest[uint64(slot)] >= start:
                out.values[uint64(latest[uint64(slot)])] += values[at]
            else:
                out.rows[uint64(end)], out.values[uint64(end)] = rows[uint64(slot)], values[at]
                latest[uint64(slot)] = end
                examples[uint64(slot)] += 1
                end += 1
        out.offsets[example + 1] = end
    return out, examples
