"""Cutting and joining flat strings."""

import itertools
from collections.abc import Sequence

import numpy as np

from mixwell_core.examples import Strings, frozen
from mixwell_core.features.words import append
from mixwell_core.jit import kernel

EMPTY = -1  # as a position: the empty string


@kernel
def _measure(offsets: np.ndarray, positions: np.ndarray, taken_offsets: np.ndarray) -> int:
    size = 0
    for i, position in enumerate(positions):
        size += 0 if position == EMPTY else offsets[position + 1] - offsets[position]
        taken_offsets[i + 1] = size
    return size


@kernel
def _copy(utf8: np.ndarray, offsets: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """Neighbours are copied as one stretch."""
    start = stop = end = 0
    for position in positions:
        if position != EMPTY:
            if offsets[position] != stop:
                end, start = append(utf8, start, stop, out, end), offsets[position]
            stop = offsets[position + 1]
    append(utf8, start, stop, out, end)


def take_strings(utf8: np.ndarray, offsets: np.ndarray, positions: np.ndarray) -> Strings:
    """The strings at `positions`, in NumPy's memory, which is quicker to fill than a kernel's."""
    offsets, taken_offsets = frozen(offsets, np.int64), np.zeros(len(positions) + 1, np.int64)
    taken = np.empty(_measure(offsets, positions, taken_offsets), np.uint8)
    _copy(frozen(utf8, np.uint8), offsets, positions, taken)
    return _read_only(taken, taken_offsets)


def _read_only(utf8: np.ndarray, offsets: np.ndarray) -> Strings:
    return Strings(frozen(utf8, np.uint8), frozen(offsets, np.int64))


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def blanks(count: int) -> Strings:
    return _read_only(np.empty(0, np.uint8), np.zeros(count + 1, np.int64))


def joined_offsets(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Of the runs of each part, one part after another."""
    starts = itertools.accumulate((part[-1] for part in parts), initial=0)
    return np.concatenate(
        [parts[0][:1], *(part[1:] + start for part, start in zip(parts, starts, strict=False))]
    )


def chained(lists: Sequence[Strings]) -> Strings:
    """One list after another."""
    if len(lists) == 1:
        return _read_only(*lists[0])
    return _read_only(
        np.concatenate([part.utf8 for part in lists]), joined_offsets([part.offsets for part in lists])
    )


def concatenated(count: int, *columns: Strings | str) -> Strings:
    """String i is that of every column in turn. A plain string stands in each of the `count` rows."""
    lists = [Strings.of([column]) if isinstance(column, str) else column for column in columns]
    pieces, first = np.empty((count, len(columns)), np.int64), 0
    for number, column in enumerate(columns):
        pieces[:, number] = first if isinstance(column, str) else np.arange(first, first + count)
        first += 1 if isinstance(column, str) else count
    utf8, offsets = take_strings(*chained(lists), pieces.ravel())
    return _read_only(utf8, offsets[:: len(columns)])


def as_list(strings: Strings) -> list[str]:
    return [strings.text(position) for position in range(len(strings.offsets) - 1)]


def decimals(numbers: np.ndarray) -> Strings:
    """Integers, written out."""
    padded = numbers.astype("S20")
    utf8 = padded.view(np.uint8)
    return _read_only(utf8[utf8 != 0], offsets_of(np.strings.str_len(padded)))
