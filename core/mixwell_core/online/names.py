"""The name of each feature of a model, kept once."""

import numpy as np

from mixwell_core.examples import Strings
from mixwell_core.features.strings import EMPTY, take_strings
from mixwell_core.online.layer import grown

NO_NAME = EMPTY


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
        np.add(names.offsets, start, out=self._offsets[self.count : count + 1])
        self.count = count

    def bytes_of(self, rows: np.ndarray) -> int:
        return int((self._offsets[rows + 1] - self._offsets[rows]).sum()) + 8 * len(rows)

    def ending_in(self, byte: int) -> np.ndarray:
        return np.flatnonzero(self._utf8[self._offsets[1 : self.count + 1] - 1] == byte)

    def take(self, rows: np.ndarray) -> Strings:
        return take_strings(self._utf8, self._offsets, rows)
