"""A kernel SVM's rounds on the CPU."""

import numpy as np

from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import Block
from mixwell_core.batch.kernels.mercer import CHUNK, KernelFunction, Panel
from mixwell_core.batch.kernels.rows import squared_norms, with_type
from mixwell_core.batch.worker import Here
from mixwell_core.jit import reordered_kernel

_CHUNKS_PER_TASK = 256  # between two looks at whether the job was cancelled


class KernelRows:
    def __init__(self, here: Here, rows: Block, dtype: str) -> None:
        rows = with_type(rows, dtype)
        spans = [slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK)]
        self._chunks, self._norms = [(span, rows[span]) for span in spans], squared_norms(rows)

    def add_sums(
        self, here: Here, function: KernelFunction, vectors: Block, weights: np.ndarray, sums: np.ndarray
    ) -> None:
        panel, chunks = Panel(function, vectors), self._chunks
        tasks = max(min(here.threads, len(chunks) // 2), len(chunks) // _CHUNKS_PER_TASK, 1)
        with serial_blas():
            here.parallel(
                lambda t: panel.add_sums(chunks[t::tasks], self._norms, weights, sums), range(tasks)
            )


attach = KernelRows


def kernel_matrix(function: KernelFunction, rows: Block) -> np.ndarray:
    return Panel(function, rows).values(rows, squared_norms(rows))


@reordered_kernel
def survey(
    y: np.ndarray, costs: np.ndarray, beta: np.ndarray, f: np.ndarray, offset: float, pulls: np.ndarray
) -> tuple[float, float]:
    """With r = y − Kβ, α = yβ and slack = yr: dual = Σ α (1 + slack) / 2, gap = Σ C · max(slack, 0) − α · slack."""
    dual, gap = 0.0, 0.0
    for i in range(len(y)):
        r, alpha = y[i] - f[i] - offset, y[i] * beta[i]
        slack = y[i] * r
        dual += alpha * (1 + slack) / 2
        gap += costs[i] * max(slack, 0.0) - alpha * slack
        pulls[i] = r if ((slack > 0) & (alpha < costs[i])) | ((slack < 0) & (alpha > 0)) else 0.0
    return dual, gap
