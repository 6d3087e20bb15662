"""Feature ids, which are 64-bit hashes of names, and the table that numbers them.

The hash is part of the model file's format: changing it would orphan every stored weight.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mixwell_core.intrinsics import load_word, prefetch
from mixwell_core.jit import inlined, kernel

# Names come from strangers' text. A secret multiplier keeps them from piling ids onto one slot.
SALT = int(np.random.default_rng().integers(1 << 62)) | 1
ABSENT = -1
_ALL_BITS = np.uint64(0xFFFFFFFF)  # of a slot
_AHEAD = 32  # ids, by which slots are fetched early


@inlined
def scramble(value: uint64) -> uint64:
    """A bijection of 64-bit integers in which every bit affects every other."""
    value = (value ^ (value >> uint64(32))) * uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> uint64(29))) * uint64(0xD6E8FEB86659FD93)
    return value ^ (value >> uint64(32))


@inlined
def hash_bytes(data: np.ndarray, start: int, length: int, seed: uint64) -> uint64:
    """The id of data[start:start + length] under `seed`. Reads up to 8 bytes past the end."""
    state = seed + uint64(length) * uint64(0xA24BAED4963EE407)
    while length > 8:
        state = scramble(state ^ load_word(data, start))
        start += 8
        length -= 8
    tail = load_word(data, start) << uint64(64 - 8 * length) if length else uint64(0)
    return scramble(state ^ tail)


@inlined
def bucket_id(bucket: uint64, family: uint64) -> uint64:
    """The id that all features of a `family` share if they are hashed into this bucket."""
    return scramble(scramble(~family) + bucket)


@inlined
def home_slot(slots: np.ndarray, feature: uint64, salt: int) -> uint64:
    return ((feature * uint64(salt)) >> uint64(32)) & uint64(len(slots) - 1)


@inlined
def _content(feature: uint64, position: int, mask: uint64) -> uint64:
    """A slot holds 1 + the position of an id in the bits of `mask`, and the id's own bits above. 0 is free."""
    return feature & ~mask | uint64(position + 1)


@inlined
def _candidate(content: np.uint32, mask: uint64, feature: uint64) -> uint64:
    """The position in a slot, unless its high bits rule the feature out: then 0, whose id is in the cache.

    That id came first and lies in its home slot, so no search for it ever meets another.
    """
    position = (content & mask) - uint64(1)
    return position if (content ^ feature) & _ALL_BITS <= mask else uint64(0)


@inlined
def _probe(slots: np.ndarray, ids: np.ndarray, feature: uint64, salt: int, mask: uint64) -> uint64:
    """Linear probing, up to the slot that has the feature's position in `ids`, or to a free one."""
    slot = home_slot(slots, feature, salt)
    while slots[slot] and ids[_candidate(slots[slot], mask, feature)] != feature:
        slot = (slot + uint64(1)) & uint64(len(slots) - 1)
    return slot


@inlined
def find_slot(slots: np.ndarray, ids: np.ndarray, feature: uint64, salt: int) -> uint64:
    """In a table from `slots_for`. Its ids fit the cache, so a slot holds just 1 + a position."""
    return _probe(slots, ids, feature, salt, _ALL_BITS)


@kernel
def _table_size(room: int) -> int:
    size = 16
    while size < 2 * room:
        size *= 2
    return size


@kernel
def _entered(slots: np.ndarray, ids: np.ndarray, count: int, salt: int, mask: uint64) -> np.ndarray:
    slots[:] = 0  # fresh zeros that were read before they were written would cost two faults a page
    for position in range(count):
        prefetch(slots, home_slot(slots, ids[min(position + _AHEAD, count - 1)], salt))
        slot = home_slot(slots, ids[position], salt)
        while slots[slot]:
            slot = (slot + uint64(1)) & uint64(len(slots) - 1)
        slots[slot] = _content(ids[position], position, mask)
    return slots


@inlined
def slots_for(ids: np.ndarray, count: int, room: int, salt: int) -> np.ndarray:
    """A table of the first `count` ids that is at most half full with `room` of them."""
    return _entered(np.empty(_table_size(room), np.uint32), ids, count, salt, _ALL_BITS)


class Index(NamedTuple):
    """Numbers ids 0, 1, 2… in the order in which they arrive."""

    slots: np.ndarray
    ids: np.ndarray
    size: np.ndarray  # one element, so that kernels can change it
    salt: int

    @staticmethod
    def empty() -> "Index":
        return Index(np.zeros(16, np.uint32), np.empty(8, np.uint64), np.zeros(1, np.int64), SALT)

    def snapshot(self) -> "Index":
        return Index(self.slots.copy(), self.ids[: self.size.item()].copy(), self.size.copy(), self.salt)

    def with_room(self, extra: int) -> "Index":
        count = self.size.item()
        if count + extra <= len(self.ids):
            return self
        slots = np.empty(_table_size(count + extra), np.uint32)  # in huge pages, unlike a kernel's arrays
        _entered(slots, self.ids, count, self.salt, np.uint64(len(slots) - 1))
        ids = np.empty(len(slots) // 2, np.uint64)
        ids[:count] = self.ids[:count]
        return Index(slots, ids, self.size, self.salt)


@kernel
def positions_of(index: Index, wanted: np.ndarray, insert: bool) -> np.ndarray:
    """Where each id stands in the index. An unknown one is appended if `insert`, else it is ABSENT."""
    slots, ids, count, salt = index
    positions, mask = np.empty(len(wanted), np.int64), uint64(len(slots) - 1)
    for i in range(len(wanted)):
        if i + _AHEAD < len(wanted):
            prefetch(slots, home_slot(slots, wanted[i + _AHEAD], salt))
            soon = wanted[i + _AHEAD // 2]
            prefetch(ids, _candidate(slots[home_slot(slots, soon, salt)], mask, soon))
        slot = _probe(slots, ids, wanted[i], salt, mask)
        if insert and not slots[slot]:
            ids[count[0]] = wanted[i]
            slots[slot] = _content(wanted[i], count[0], mask)
            count[0] += 1
        positions[i] = int64(slots[slot] & mask) - 1
    return positions


def distinct(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order of arrival, and where each of `ids` stands among them."""
    index = Index.empty().with_room(len(ids))
    positions = positions_of(index, ids, True)
    return index.ids[: index.size[0]], positions
