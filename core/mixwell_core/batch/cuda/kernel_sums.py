"""A kernel SVM's rounds on the card."""

from functools import partial
from typing import Any

import cupy
import numpy as np

from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.cuda import sparse
from mixwell_core.batch.cuda.launch import (
    WARP,
    lane_number,
    launch,
    rawkernel,
    rawkernel_helper,
    thread_number,
    warp_sum,
)
from mixwell_core.batch.cuda.tiles import Tile, tiles_of
from mixwell_core.batch.devices import Device
from mixwell_core.batch.kernels.mercer import PANEL, KernelFunction
from mixwell_core.batch.worker import Here


@rawkernel_helper
def _value(dot: Any, norms: Any, gamma: Any, coef0: Any, degree: Any) -> Any:
    """exp(−γ(‖x‖² + ‖z‖² − 2 x·z)) if the degree is 0, else (γ · x·z + coef0) to that degree."""
    if degree == 0:
        return cupy.exp(min(gamma * (dot + dot - norms), 0))
    base = gamma * dot + coef0
    value = base
    for _power in range(1, degree):
        value *= base
    return value


@rawkernel
def _add_sums(
    dots: Any, row_norms: Any, norms: Any, gamma: Any, coef0: Any, degree: Any, weights: Any, sums: Any
) -> None:
    """sums[i] += Σ weights[j] · K(i, j), with a warp for each i."""
    i = thread_number() >> 5
    if i < len(dots):
        total = np.float64(0)
        for j in range(lane_number(), np.int32(len(weights)), WARP):
            total += weights[j] * _value(dots[i, j], row_norms[i] + norms[j], gamma, coef0, degree)
        total = warp_sum(total)
        if lane_number() == 0:
            sums[i] += total


@rawkernel
def _fill_values(dots: Any, norms: Any, gamma: Any, coef0: Any, degree: Any, values: Any) -> None:
    i = thread_number() // len(norms)
    if i < len(norms):
        j = thread_number() - i * len(norms)
        values[i, j] = _value(dots[i, j], norms[i] + norms[j], gamma, coef0, degree)


@rawkernel
def _sum_squares(indptr: Any, data: Any, norms: Any) -> None:
    i = thread_number() >> 5
    if i < len(norms):
        total = np.float64(0)
        for p in range(np.int64(indptr[i]) + lane_number(), np.int64(indptr[i + 1]), WARP):
            total += np.float64(data[p]) * data[p]
        norms[i] = warp_sum(total)


class _Rows:
    """A block on the card in the type of the kernel's values, with its squared norms."""

    def __init__(self, device: Device, rows: Block, dtype: Any) -> None:
        block = device.put(rows)
        if isinstance(block, Csr):
            block = Csr(block.indptr, block.indices, block.data.astype(dtype, copy=False), block.columns)
            entries = block.indptr, block.data
        else:
            block = block.astype(dtype, copy=False)
            entries = cupy.arange(len(block) + 1) * block.shape[1], block.ravel()
        self.block, self.norms = block, cupy.empty(len(block), dtype)
        launch(_sum_squares, len(block) * WARP, *entries, self.norms)

    @staticmethod
    def of_tile(device: Device, tile: Tile, dtype: Any) -> "_Rows":
        return _Rows(device, tile.rows, dtype)

    def transposed(self) -> Any:
        return sparse.transposed(self.block) if isinstance(self.block, Csr) else self.block.T

    def times(self, columns: Any) -> Any:
        if not isinstance(self.block, Csr):
            return self.block @ columns
        dots = cupy.empty((len(self.block), columns.shape[1]), self.block.dtype)
        sparse.times_narrow_sparse(self.block, columns, dots, add=False)
        return dots


def _parameters(function: KernelFunction, dtype: np.dtype) -> tuple[Any, Any, int]:
    return dtype.type(function.gamma), dtype.type(function.coef0), function.degree


class KernelRows:
    def __init__(self, here: Here, rows: Block, dtype: str) -> None:
        self._dtype = np.dtype(dtype)
        self._tiles = tiles_of(here, rows, len(rows) * 2 * PANEL * self._dtype.itemsize + 2 * rows.nbytes)

    def add_sums(
        self, here: Here, function: KernelFunction, vectors: Block, weights: np.ndarray, sums: Any
    ) -> None:
        card, dtype = here.device, self._dtype
        panel, weights = _Rows(card, vectors, dtype), card.put(weights.astype(dtype))
        columns, parameters = panel.transposed(), _parameters(function, dtype)
        for tile in self._tiles:
            here.check()
            rows = tile.form(here, ("with norms", dtype), partial(_Rows.of_tile, card, tile, dtype))
            arguments = rows.times(columns), rows.norms, panel.norms, *parameters, weights, sums[tile.span]
            launch(_add_sums, len(rows.norms) * WARP, *arguments)


attach = KernelRows


def kernel_matrix(device: Device, function: KernelFunction, rows: Block) -> np.ndarray:
    count, panel = len(rows), _Rows(device, rows, rows.dtype)
    values = cupy.zeros((count, count + -count % 64), rows.dtype)
    dots = panel.times(panel.transposed())
    launch(_fill_values, count * count, dots, panel.norms, *_parameters(function, rows.dtype), values)
    return device.get(values)


def survey(y: Any, costs: Any, beta: Any, f: Any, offset: float, pulls: Any) -> tuple[float, float]:
    """With r = y − Kβ, α = yβ and slack = yr: dual = Σ α (1 + slack) / 2, gap = Σ C · max(slack, 0) − α · slack."""
    r, alpha = y - f - offset, y * beta
    slack = y * r
    pulls[...] = r * cupy.where(slack > 0, alpha < costs, alpha > 0)
    both = cupy.stack(
        [(alpha * (1 + slack)).sum(), (costs * cupy.maximum(slack, 0) - alpha * slack).sum()]
    ).get()
    return float(both[0] / 2), float(both[1])
