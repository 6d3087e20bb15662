"""A worker's memory budget. Arrays beyond it live in memory-mapped files, which the system pages."""

import math
import mmap
import os
import shutil
import tempfile
import weakref
from collections import deque
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from mixwell_core.errors import StorageFailure

_SMALL_BYTES = 1 << 16  # not worth a file, nor the book-keeping


def default_budget() -> int:
    """Half of the machine's memory, or of the container's."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        total = min(total, int(text))
    return total // 2


class Memory:
    def __init__(self, budget: int | None = None, folder: Path | None = None) -> None:
        self.budget = default_budget() if budget is None else budget
        self._folder = folder
        self._lock = Lock()
        self._used = 0
        self._released: deque[int] = deque()  # finalisers run anywhere, so they must take no lock

    @property
    def used(self) -> int:
        with self._lock:
            return self._settle()

    @property
    def free_disk(self) -> int:
        return shutil.disk_usage(self._folder or tempfile.gettempdir()).free

    def empty(self, shape: Any, dtype: Any) -> np.ndarray:
        return self._allocate(shape, dtype, np.empty)

    def zeros(self, shape: Any, dtype: Any) -> np.ndarray:
        return self._allocate(shape, dtype, np.zeros)

    def copy(self, array: np.ndarray, dtype: Any = None) -> np.ndarray:
        copied = self.empty(array.shape, dtype or array.dtype)
        copied[...] = array
        return copied

    def _settle(self) -> int:
        while self._released:
            self._used -= self._released.popleft()
        return self._used

    def _allocate(self, shape: Any, dtype: Any, in_memory: Any) -> np.ndarray:
        size = math.prod(map(int, np.atleast_1d(shape))) * np.dtype(dtype).itemsize
        if size < _SMALL_BYTES:
            return in_memory(shape, dtype)
        with self._lock:
            fits = self._settle() + size <= self.budget
            self._used += size * fits
        if not fits:
            return np.frombuffer(self._mapped(size), dtype).reshape(shape)
        array = in_memory(shape, dtype)
        weakref.finalize(array, self._released.append, size)
        return array

    def _mapped(self, size: int) -> mmap.mmap:
        """A file with no name, so that its space returns however the process ends."""
        try:
            with tempfile.TemporaryFile(dir=self._folder) as file:
                # Claim the space now: on a full disk, a write to a mapping would kill the process.
                os.posix_fallocate(file.fileno(), 0, size)
                return mmap.mmap(file.fileno(), size)
        except OSError as error:
            raise StorageFailure(
                f"no room on disk for a block of {size:,} bytes: {error.strerror}"
            ) from error
