"""How kernels are compiled: serial, cached on disk, and without the GIL."""

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numba.cpython.hashing  # defines symbols that a cached kernel may need
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)
Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


class _Cache(FunctionCache):
    """numba's own sets up its whole compiler before it loads a kernel, which costs each process half a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if (loaded := self._load_overload(signature, context)) is not None:
                return loaded
        _announce_compiling()
        return None


@functools.cache
def _announce_compiling() -> None:
    log.info("Compiling kernels for this machine. Each is compiled once, and later runs skip the wait.")


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
        with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process instead
            compiled._cache = _Cache(function)
        return compiled

    return compile_lazily


kernel = _compiler()
reordered_kernel = _compiler(fastmath=_REORDER)
# For helpers of hot loops: a real call would pass every array field by field and count references.
inlined = _compiler(forceinline=True)
