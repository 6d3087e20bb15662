"""Holds Ctrl-C back while the main thread calls kernels.

numba runs a few lines of Python to hand back a kernel's arrays, and crashes if a signal's handler raises there.
"""

import _signal  # type: ignore[import-not-found]  # `signal` adds conversions that cost a small call 15 µs
import functools
import threading
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec, TypeVar

from numba.core.compiler_lock import global_compiler_lock

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def uninterrupted(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Ctrl-C takes effect once the function has returned or, as that takes long, while it compiles a kernel."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if threading.get_ident() != threading.main_thread().ident or not callable(
            handler := _signal.getsignal(_signal.SIGINT)
        ):
            return function(*args, **kwargs)
        held: list[FrameType | None] = []

        def hold(number: int, frame: FrameType | None) -> None:
            if global_compiler_lock.is_locked():
                handler(number, frame)
            else:
                held.append(frame)

        try:
            _signal.signal(_signal.SIGINT, hold)
            return function(*args, **kwargs)
        finally:
            _signal.signal(_signal.SIGINT, handler)
            if held:
                handler(_signal.SIGINT, held[0])

    return call
