"""Run a job on threads, without a coordinator."""

import scipy.sparse as sp

from mixwell_core.batch.blocks import Csr
from mixwell_core.batch.conversion import as_block
from mixwell_core.batch.executor import ThreadExecutor
from mixwell_core.batch.registry import find_job
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Sharded


def place(run, matrix):
    if sp.issparse(matrix):
        matrix = sp.csr_array(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    return run.place(as_block(matrix))


def gather(run, value):
    if not isinstance(value, Sharded):
        return value
    block = run.gather(value)
    return block.to_scipy() if isinstance(block, Csr) else block


def run_job(name, matrices, arrays=None, *, workers=1, threads=None, run=None, **settings):
    """The job's results, with its matrices brought back as NumPy or SciPy arrays."""
    run = run or Run(ThreadExecutor(workers, threads))
    kind = find_job(name)
    options = kind.options.of(**settings)
    inputs = {key: place(run, matrix) for key, matrix in matrices.items()} | (arrays or {})
    if kind.check:
        kind.check(options, **inputs)
    return {key: gather(run, value) for key, value in kind.driver(run, options, **inputs).items()}
