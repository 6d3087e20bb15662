"""Products and sums of blocks of either kind."""

from collections.abc import Sequence

import numpy as np

from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.kernels.dense import dense_product
from mixwell_core.batch.kernels.gustavson import sparse_product
from mixwell_core.batch.kernels.layout import Placed, as_type, overlay
from mixwell_core.batch.worker import Here


def multiply(here: Here, a: Block, b: Block) -> tuple[Sequence[Block], int]:
    """A · B as blocks of rows, nearly always one, and the number of scalar products that it took."""
    dtype = np.result_type(a.dtype, b.dtype)
    a, b = as_type(here, a, dtype), as_type(here, b, dtype)
    if isinstance(a, Csr) and isinstance(b, Csr):
        return sparse_product(here, a, b)
    out, products = dense_product(here, a, b)
    return [out], products


def add(here: Here, pieces: Sequence[Placed], shape: tuple[int, int]) -> Block:
    """The sum of pieces that may overlap. A row of a sparse piece may name a column more than once."""
    total = overlay(here, pieces, shape)
    if not isinstance(total, Csr):
        return total
    # Multiplying by the identity adds up the entries that share a column.
    steps = np.arange(shape[0] + 1, dtype=np.uint32)
    identity = Csr(steps, steps[:-1], np.ones(shape[0], total.dtype), shape[0])
    return sparse_product(here, identity, total)[0][0]
