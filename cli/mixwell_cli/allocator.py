"""Settings of the C allocator for a daemon, whose many threads pass megabyte buffers around."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def tune_allocator() -> None:
    """By default glibc keeps a heap for every few threads, each of which grows to hold the largest diff.

    One heap that recycles batch-sized buffers and returns larger ones at once is smaller and faults less.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in (_ARENA_MAX, 1), (_MMAP_THRESHOLD, 4 << 20), (_TRIM_THRESHOLD, 32 << 20):
            ctypes.CDLL(None).mallopt(parameter, value)
