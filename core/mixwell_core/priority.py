"""Keeps a daemon's long computations from delaying the calls that it answers."""

import ctypes
import functools
import gc
import os
import platform
import struct
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from mixwell_core.batch.crew import Crew

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# What each kind of work adds to its niceness. On saturated cores a job gets a tenth of a call's share. A mix keeps
# its whole share: reads and training wait for it, and a round leaves out the workers that are late.
MIXES, JOBS = 0, 10
_SLICE_NANOSECONDS = (
    4_000_000  # longer than Linux's default, so that an ordinary thread that wakes goes first
)
_SWITCH_SECONDS = 0.0002  # a prediction takes the GIL back after each of its kernels
_MOST_THREADS = 4096
_SCHED_SETATTR = {("linux", "x86_64"): 314, ("linux", "aarch64"): 274}  # Python has no name for the call
_crews: dict[int, Crew] = {}


def put_calls_first() -> None:
    """For a whole process, once it has started. A program that embeds Mixwell keeps its own settings."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # or each full collection holds the GIL while it walks all of numba
    if number := _SCHED_SETATTR.get((sys.platform, platform.machine())):
        for kind in MIXES, JOBS:
            _crews[kind] = Crew(_MOST_THREADS, functools.partial(_step_back, number, kind))


def behind_calls(kind: int) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Runs the function on another thread, since none can regain its priority. Threads that it starts inherit it."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            work = functools.partial(function, *args, **kwargs)
            return _crews[kind].submit(work).result() if kind in _crews else work()

        return call

    return decorate


def _step_back(syscall: int, added: int) -> None:
    niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + added
    attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, niceness, 0, _SLICE_NANOSECONDS, 0, 0)
    ctypes.CDLL(None).syscall(syscall, 0, attributes, 0)
