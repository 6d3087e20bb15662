"""The name of each feature of a model, kept once."""

import numpy as np

from mixwell_core.examples import Strings, frozen
from mixwell_core.features.words import append
from mixwell_core.jit import kernel
from mixwell_core.online.layer import grown

NO_NAME = -1


@kernel
def _take(utf8: np.ndarray, offsets: np.ndarray, positions: np.ndarray) -> Strings:
    size = 0
    for position in positions:
        size += 0 if position == NO_NAME else offsets[position + 1] - offsets[position]
    taken = Strings(np.empty(size, np.uint8), np.zeros(len(positions) + 1, np.int64))
    end = 0
    for i, position in enumerate(positions):
        if position != NO_NAME:
            end = append(utf8, offsets[position], offsets[position + 1], taken.utf8, end)
        taken.offsets[i + 1] = end
    return taken


def take_strings(utf8: np.ndarray, offsets: np.ndarray, positions: np.ndarray) -> Strings:
    """The strings at `positions`, with an empty one for each NO_NAME."""
    return _take(frozen(utf8, np.uint8), frozen(offsets, np.int64), positions)


class Names:
    def __init__(self) -> None:
        self.count = 0
        self._utf8 = np.zeros(0, np.uint8)
        self._offsets = np.zeros(1, np.int64)

    @property
    def nbytes(self) -> int:
        return int(self._offsets[self.count]) + 8 * self.count

    def extend(self, names: Strings) -> None:
        start, count = self._offsets[self.count], self.count + len(names.offsets) - 1
        self._utf8 = grown(self._utf8, start + len(names.utf8))
        self._offsets = grown(self._offsets, count + 1)
        self._utf8[start : start + len(names.utf8)] = names.utf8
        self._offsets[self.count : count + 1] = start + names.offsets
        self.count = count

    def ending_in(self, byte: int) -> np.ndarray:
        return np.flatnonzero(self._utf8[self._offsets[1 : self.count + 1] - 1] == byte)

    def take(self, rows: np.ndarray) -> Strings:
        return take_strings(self._utf8, self._offsets, rows)
