"""A Dask array as blocks of whole rows. It is never gathered in one place."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from mixwell_core.batch.blocks import Block, even_cuts
from mixwell_core.batch.conversion import as_block, float_type
from mixwell_core.errors import InvalidInput

_BLOCK_BYTES = 128 << 20


def is_dask_array(value: object) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "numblocks")


def row_blocks(array: Any, workers: int) -> list[Any]:
    """Delayed blocks, in equal numbers for each worker."""
    if array.ndim != 2:
        raise InvalidInput(f"a matrix has two dimensions, but this has the shape {array.shape}")
    float_type(array.dtype)
    if math.isnan(array.size):
        array = array.copy().compute_chunk_sizes()
    # `nbytes` counts a sparse array's zeros too, so its own number of chunks is the better guide.
    needed = min(array.nbytes / _BLOCK_BYTES, array.npartitions)
    count = max(min(workers * math.ceil(needed / workers), array.shape[0]), 1)
    heights = tuple(stop - start for start, stop in pairwise(even_cuts(array.shape[0], count)))
    return list(array.rechunk((heights, array.shape[1:])).to_delayed().ravel())


def block_of(chunk: Any) -> Block:
    return as_block(chunk.to_scipy_sparse() if hasattr(chunk, "to_scipy_sparse") else chunk)


def computed_blocks(array: Any) -> Iterator[Block]:
    """For workers that are not Dask's: one block at a time passes through this process."""
    return (block_of(delayed.compute()) for delayed in row_blocks(array, 1))
