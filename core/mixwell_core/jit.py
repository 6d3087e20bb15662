"""How kernels are compiled: serial, cached on disk, and without the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
        try:
            compiled.enable_caching()
        except RuntimeError:  # no writable cache folder: compile in each process instead
            return compiled
        return compiled

    return compile_lazily


kernel = _compiler()
reordered_kernel = _compiler(fastmath=_REORDER)
# For helpers of hot loops: a real call would pass every array field by field and count references.
inlined = _compiler(forceinline=True)
