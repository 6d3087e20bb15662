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
def find_slot(slots: np.ndarray, ids: np.ndarray, feature: uint64, salt: int) -> uint64:
    """Linear probing. A slot holds 1 + the position of an id in `ids`, or 0 if it is free."""
    slot = home_slot(slots, feature, salt)
    while slots[slot] and ids[uint64(slots[slot] - 1)] != feature:
        slot = (slot + uint64(1)) & uint64(len(slots) - 1)
    return slot


@kernel
def slots_for(ids: np.ndarray, count: int, room: int, salt: int) -> np.ndarray:
    """A table of the first `count` ids that is at most half full with `room` of them."""
    size = 16
    while size < 2 * room:
        size *= 2
    slots = np.zeros(size, np.uint32)
    for position in range(count):
        prefetch(slots, home_slot(slots, ids[min(position + 16, count - 1)], salt))
        slot = home_slot(slots, ids[position], salt)
        while slots[slot]:
            slot = (slot + uint64(1)) & uint64(size - 1)
        slots[slot] = position + 1
    return slots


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
        slots = slots_for(self.ids, count, count + extra, self.salt)
        ids = np.empty(len(slots) // 2, np.uint64)
        ids[:count] = self.ids[:count]
        return Index(slots, ids, self.size, self.salt)


@kernel
def positions_of(index: Index, wanted: np.ndarray, insert: bool) -> np.ndarray:
    """Where each id stands in the index. An unknown one is appended if `insert`, else it is ABSENT."""
    slots, ids, count, salt = index
    positions = np.empty(len(wanted), np.int64)
    for i in range(len(wanted)):
        if i + 16 < len(wanted):
            prefetch(slots, home_slot(slots, wanted[i + 16], salt))
            prefetch(ids, slots[home_slot(slots, wanted[i + 8], salt)] - 1)
        slot = find_slot(slots, ids, wanted[i], salt)
        if insert and not slots[slot]:
            ids[count[0]] = wanted[i]
            count[0] += 1
            slots[slot] = count[0]
        positions[i] = int64(slots[slot]) - 1
    return positions


def distinct(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in order of arrival, and where each of `ids` stands among them."""
    index = Index.empty().with_room(len(ids))
    positions = positions_of(index, ids, True)
    return index.ids[: index.size[0]], positions
