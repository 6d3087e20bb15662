"""NMF on the CPU: each thread takes a range of rows, and makes a part of AᵀL of its own."""

from itertools import pairwise
from typing import Any

import numpy as np

from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import Block, Csr, row_cuts, stored_entries
from mixwell_core.batch.kernels import factors
from mixwell_core.batch.run import total
from mixwell_core.batch.worker import Here

_WORK_PER_THREAD = 1 << 19  # multiplications

update, inner = factors.update, factors.inner


def lanes(here: Here, work: int) -> int:
    return max(1, min(here.threads, work // _WORK_PER_THREAD))


def gram_of(factor: np.ndarray) -> np.ndarray:
    gram = np.zeros((factor.shape[1],) * 2)
    factors.add_gram(factor, gram)
    return gram


class FactorBlock:
    def __init__(self, here: Here, block: Block, rank: int) -> None:
        cuts = row_cuts(block, lanes(here, (stored_entries(block) + len(block) * rank) * rank))
        self._ranges = [(slice(a, b), block[a:b]) for a, b in pairwise(cuts)]
        self.lanes = len(self._ranges)

    def multiply(self, here: Here, short: np.ndarray, out: np.ndarray) -> None:
        with serial_blas():
            here.parallel(lambda part: factors.multiply(part[1], short, out[part[0]]), self._ranges)

    def improve(
        self,
        here: Here,
        short: np.ndarray,
        step: tuple[Any, ...],
        long: np.ndarray,
        plain: np.ndarray,
        products: np.ndarray,
    ) -> np.ndarray:
        g, rank, rule, momentum = step

        def improve_range(lane: int) -> np.ndarray:
            (span, block), product, gram = self._ranges[lane], products[lane], np.zeros((short.shape[1],) * 2)
            rows = long[span], plain[span]
            if isinstance(block, Csr):
                product.fill(0)
                factors.sparse_pass(block.arrays, short, g, rank, rule, momentum, *rows, product, gram)
            else:
                update(block @ short, g, rank, rule, momentum, *rows)
                np.matmul(block.T, long[span], out=product)
                factors.add_gram(long[span], gram)
            return gram

        with serial_blas():
            return total(here.parallel(improve_range, range(self.lanes)))


attach = FactorBlock
