"""How large a batch is."""

from collections.abc import Iterator

import numpy as np

# Small enough to stay in a core's cache and to keep predictions waiting only briefly.
BATCH_BYTES = 1 << 20
BATCH_ROWS = 8192
_LEAST_ROWS = 256


def most_rows(rows: int, pieces: int) -> int:
    """For about that many batches, unless they would be tiny or too large."""
    return min(max(-(-rows // pieces), _LEAST_ROWS), BATCH_ROWS)


def cuts_of_equal_rows(rows: int, row_bytes: int, pieces: int) -> Iterator[tuple[int, int]]:
    step = min(max(BATCH_BYTES // max(row_bytes, 1), 1), most_rows(rows, pieces))
    return ((start, min(start + step, rows)) for start in range(0, rows, step))


def cuts_by_size(row_bytes: np.ndarray, pieces: int = 1) -> Iterator[tuple[int, int]]:
    ends = np.cumsum(row_bytes)
    start = 0
    while start < len(ends):
        fitting = int(np.searchsorted(ends, ends[start] - row_bytes[start] + BATCH_BYTES, side="right"))
        stop = min(max(fitting, start + 1), start + most_rows(len(ends), pieces))
        yield start, stop
        start = stop
