"""The learnt numbers of a model, in arrays that grow. A replica has two: the mixed base, and its own."""

import copy

import numpy as np

from mixwell_core.features.moments import MOMENT_COUNT
from mixwell_core.online import tally
from mixwell_core.online.loop import LANES, Weights

_ROW_STEP = 256


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """`array` if it has that length, else a copy with room to spare and zeros at its end."""
    if length <= len(array):
        return array
    # Pages that are never written cost nothing, but each growth copies: small arrays grow in large steps.
    larger = np.zeros(
        (max(length, (4 if len(array) < 1 << 18 else 2) * len(array)), *array.shape[1:]), array.dtype
    )
    larger[: len(array)] = array
    return larger


def stride_for(labels: int) -> int:
    """Room for a few more labels, because each widening copies all weights."""
    step = 1 if labels <= 4 else max(4, 1 << labels.bit_length() - 4) if labels > 16 else 4
    return max(1, -(-labels // step) * step)


class Layer:
    def __init__(self, confident: bool) -> None:
        self.confident = confident
        self.rows = 0  # initialised; the arrays may have room for more
        self.seen = np.zeros(0, np.int64)  # by row: the examples that had the feature
        self.weights = Weights(np.zeros(LANES, np.float32), np.zeros(0, np.float32), 1)
        self.moments = np.zeros((0, MOMENT_COUNT))
        self.label_counts = np.zeros(0, np.int64)
        self.tally = np.zeros(tally.SIZE)
        self.widths = (0, 0)  # of the arrays and the sparse matrices that were learnt

    def fit(self, rows: int, columns: int, labels: int) -> None:
        """Make room for that many features, numeric columns and labels."""
        self.moments = grown(self.moments, columns)
        if labels > len(self.label_counts):
            self.label_counts = np.append(
                self.label_counts, np.zeros(labels - len(self.label_counts), np.int64)
            )
        if rows <= self.rows and labels <= self.weights.stride:
            return
        rows = max(self.rows, -(-rows // _ROW_STEP) * _ROW_STEP)
        stride = max(self.weights.stride, stride_for(labels))
        if rows > len(self.seen) or stride > self.weights.stride:
            self.seen = grown(self.seen, rows)
            means, variances, _ = self.weights
            means = self._moved(means, stride, 0)
            self.weights = Weights(
                means, self._moved(variances, stride, 1) if self.confident else variances, stride
            )
        self.weights.variances[self.rows * stride : rows * stride] = 1
        self.rows = rows

    def _moved(self, old: np.ndarray, stride: int, blank: float) -> np.ndarray:
        # Zeroed pages cost no memory until they are written, so only the rows in use are touched.
        new = np.zeros(len(self.seen) * stride + LANES, np.float32)
        old_stride = self.weights.stride
        used = new[: self.rows * stride].reshape(-1, stride)
        used[:, :old_stride] = old[: self.rows * old_stride].reshape(-1, old_stride)
        used[:, old_stride:] = blank
        return new

    def snapshot(self) -> "Layer":
        """A copy of what predictions read, which is all but the variances."""
        twin, (means, variances, stride) = copy.copy(self), self.weights
        twin.weights = Weights(means[: self.rows * stride + LANES].copy(), variances[:0], stride)
        twin.seen, twin.moments, twin.tally = (
            self.seen[: self.rows].copy(),
            self.moments.copy(),
            self.tally.copy(),
        )
        return twin

    def table(self, flat: np.ndarray) -> np.ndarray:
        """The means or the variances, as rows × stride."""
        return flat[: self.rows * self.weights.stride].reshape(self.rows, self.weights.stride)

    def keep(self, rows: np.ndarray, columns: np.ndarray, slots: np.ndarray | None) -> None:
        """Shrink to these rows, numeric columns and, for a classifier, label slots."""
        kept, outputs = Layer(self.confident), np.arange(1) if slots is None else slots
        kept.fit(len(rows), len(columns), 0 if slots is None else len(slots))
        kept.seen[: len(rows)], kept.moments[: len(columns)] = self.seen[rows], self.moments[columns]
        for part in range(2 if self.confident else 1):
            old, new = self.table(self.weights[part]), kept.table(kept.weights[part])  # type: ignore[arg-type]
            new[: len(rows), : len(outputs)] = old[np.ix_(rows, outputs)]
        self.rows, self.seen, self.weights, self.moments = kept.rows, kept.seen, kept.weights, kept.moments
        if slots is not None:
            self.label_counts = self.label_counts[slots]

    def row_bytes(self, labels: int) -> int:
        return 8 + 4 * stride_for(labels) * (2 if self.confident else 1)
