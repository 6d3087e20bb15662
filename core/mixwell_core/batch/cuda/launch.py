"""How kernels for the card are written and started, and what the 32 lanes of a warp do together.

CuPy translates them from Python. There a variable keeps its first type, and a plain number has 32 bits.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from cupyx import jit

WARP = 32
ALL_LANES = 0xFFFFFFFF


def _translator(**options: Any) -> Callable[[Any], Any]:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # CuPy calls it experimental
        return jit.rawkernel(**options)


# CuPy accepts only decorators whose names have this word.
rawkernel, rawkernel_helper = _translator(), _translator(device=True)


def launch(kernel: Any, threads: int, *arguments: Any, block: int = 256) -> None:
    """Start at least so many threads, in whole blocks."""
    if threads:
        exact = tuple(np.float64(value) if type(value) is float else value for value in arguments)
        kernel((-(-int(threads) // block),), (block,), exact)


@rawkernel_helper
def thread_number() -> Any:
    return np.int64(jit.blockIdx.x) * np.int64(jit.blockDim.x) + np.int64(jit.threadIdx.x)


@rawkernel_helper
def lane_number() -> Any:
    return np.int32(jit.threadIdx.x) & 31


@rawkernel_helper
def warp_sum(value: Any) -> Any:
    for level in jit.range(5, unroll=True):
        value += jit.shfl_xor_sync(ALL_LANES, value, 1 << level)
    return value


@rawkernel_helper
def warp_union(bits: Any) -> Any:
    for level in jit.range(5, unroll=True):
        bits |= jit.shfl_xor_sync(ALL_LANES, bits, 1 << level)
    return bits


@rawkernel_helper
def first_lane(condition: Any) -> Any:
    """The first lane in which it holds, or 32."""
    first = lane_number() if condition else WARP
    for level in jit.range(5, unroll=True):
        first = min(first, jit.shfl_xor_sync(ALL_LANES, first, 1 << level))
    return first
