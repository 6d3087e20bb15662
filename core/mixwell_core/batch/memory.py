"""A worker's memory budget. Arrays beyond it live in memory-mapped files, which the system pages."""

import math
import mmap
import os
import shutil
import socket
import tempfile
import weakref
from collections import deque
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from mixwell_core.errors import StorageFailure
from mixwell_core.host import machine_memory

_SMALL_BYTES = 1 << 14  # not worth the book-keeping
_BLOCKS_SHARE = 0.7  # the rest of the budget is for the process itself, messages in flight and scratch
_SEGMENT_BYTES = 1 << 32
_LINE_BYTES = 64  # arrays start on a cache line, so that no vector straddles two


def default_budget() -> int:
    """Half of the machine's memory, or of the container's."""
    return machine_memory() // 2


class _Segment:
    """A sparse file with no name, so that its space returns however the process ends.

    Many arrays share one, because every mapping holds a file descriptor.
    """

    def __init__(self, size: int, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - closed with the segment
        weakref.finalize(self, self._file.close)
        self._file.truncate(size)
        self._mapping = mmap.mmap(self._file.fileno(), size)
        self._end = 0

    def has_room(self, size: int) -> bool:
        return self._end + size <= len(self._mapping)

    def take(self, size: int) -> np.ndarray:
        start, pages = self._end, -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        if hasattr(os, "posix_fallocate"):  # on a full disk, a write to an unclaimed page kills the process
            try:
                os.posix_fallocate(self._file.fileno(), start, size)
            except OSError:
                _give_back(self._mapping, start, pages)
                raise
        self._end += pages
        array = np.frombuffer(self._mapping, np.uint8, size, start)
        weakref.finalize(array, _give_back, self._mapping, start, pages).atexit = False
        return array


def _give_back(mapping: mmap.mmap, start: int, size: int) -> None:
    # Where holes cannot be punched, the space returns with the segment's last array.
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_REMOVE, start, size)


class Memory:
    def __init__(self, budget: int | None = None, folder: Path | None = None) -> None:
        self.budget = default_budget() if budget is None else budget
        self._folder = folder or Path(tempfile.gettempdir())
        self._lock = Lock()
        self._used = 0
        self._ones = weakref.WeakValueDictionary[str, np.ndarray]()
        self._released: deque[int] = deque()  # finalisers run anywhere, so they must take no lock
        self._segment: _Segment | None = None

    @property
    def used(self) -> int:
        with self._lock:
            return self._settle()

    @property
    def free_disk(self) -> int:
        return shutil.disk_usage(self._folder).free

    @cached_property
    def disk(self) -> str:
        return f"{socket.gethostname()}:{self._folder.stat().st_dev}"

    def empty(self, shape: Any, dtype: Any) -> np.ndarray:
        return self._allocate(shape, dtype, np.empty)

    def zeros(self, shape: Any, dtype: Any) -> np.ndarray:
        return self._allocate(shape, dtype, np.zeros)

    def copy(self, array: np.ndarray, dtype: Any = None) -> np.ndarray:
        copied = self.empty(array.shape, dtype or array.dtype)
        copied[...] = array
        return copied

    def ones_shared(self, values: np.ndarray) -> np.ndarray:
        """The values or, if all are 1 as a graph's are, a view of one such array that all blocks share."""
        if (
            values.ndim != 1
            or not _SMALL_BYTES < values.nbytes < self.budget // 16
            or values[0] != 1
            or (values != 1).any()
        ):
            return values
        ones = self._ones.get(values.dtype.str)
        if ones is None or len(ones) < len(values):
            ones = self._ones[values.dtype.str] = np.ones(len(values) + len(values) // 8, values.dtype)
        return ones[: len(values)]

    def _settle(self) -> int:
        while self._released:
            self._used -= self._released.popleft()
        return self._used

    def _allocate(self, shape: Any, dtype: Any, in_memory: Any) -> np.ndarray:
        count = math.prod(map(int, shape)) if isinstance(shape, tuple | list) else int(shape)
        size = count * np.dtype(dtype).itemsize
        if size < _SMALL_BYTES:
            return in_memory(shape, dtype)
        with self._lock:
            if self._settle() + size > self.budget * _BLOCKS_SHARE:
                return self._mapped(size).view(dtype).reshape(shape)
            raw = in_memory(size + _LINE_BYTES, np.uint8)
            self._used += size
        weakref.finalize(raw, self._released.append, size)
        start = -raw.ctypes.data % _LINE_BYTES
        return raw[start : start + size].view(dtype).reshape(shape)

    def _mapped(self, size: int) -> np.ndarray:
        try:
            if self._segment is None or not self._segment.has_room(size):
                self._segment = _Segment(max(size, _SEGMENT_BYTES), self._folder)
            return self._segment.take(size)
        except OSError as error:
            raise StorageFailure(
                f"no room on disk for a block of {size:,} bytes: {error.strerror}"
            ) from error
