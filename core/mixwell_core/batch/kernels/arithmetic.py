"""Products and sums of blocks of either kind."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Block, Csr, stack_rows
from mixwell_core.batch.kernels.dense import dense_product
from mixwell_core.batch.kernels.gustavson import sparse_product
from mixwell_core.batch.kernels.layout import Placed, as_type, overlay
from mixwell_core.batch.worker import Here

_WIDE = 16  # columns, from which a copy of a dense right operand costs more than finding its rows in pieces


def right_operand(here: Here, pieces: Sequence[Block], left_is_sparse: bool, dtype: Any) -> list[Block]:
    """Blocks of rows in the form in which `multiply` can use them again and again without a copy."""
    pieces = [as_type(here, piece, dtype) for piece in pieces]
    if left_is_sparse and not isinstance(pieces[0], Csr) and pieces[0].shape[1] >= _WIDE:
        return pieces
    return [stack_rows(pieces, here.empty)]


def multiply(here: Here, a: Block, *b: Block) -> tuple[Sequence[Block], int]:
    """A · B as blocks of rows, nearly always one, and the number of scalar products that it took."""
    dtype = np.result_type(a.dtype, b[0].dtype)
    a, pieces = as_type(here, a, dtype), right_operand(here, b, isinstance(a, Csr), dtype)
    if isinstance(a, Csr) and isinstance(pieces[0], Csr):
        return sparse_product(here, a, pieces[0])
    out, products = dense_product(here, a, pieces)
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
