"""svmlight (LIBSVM) files as sparse blocks.

A column's number is its index as written, less `first_index`. It never depends on which indices a file happens to
use, so a training file and a test file agree.
"""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.datasets import load_svmlight_file

from mixwell.readers.source import Block, Source
from mixwell_core.errors import InvalidInput


class SparseRows(NamedTuple):
    matrix: scipy.sparse.csr_array  # as wide as its highest index needs
    targets: np.ndarray | None
    first_line: int


def svmlight_blocks(source: Source, *, with_targets: bool = True) -> Iterator[SparseRows]:
    """Without `with_targets`, a row may have several labels or none."""
    found = False
    for block in source.blocks():
        try:
            rows = _parse(block, source.options.first_index, with_targets)
        except (ValueError, OverflowError) as error:
            raise _located(source, block, with_targets, error) from None
        if rows.matrix.shape[0]:
            found = True
            yield rows
    if not found:
        raise InvalidInput(f"{source.name} has no rows")


def read_svmlight(
    source: Source, *, with_targets: bool = True
) -> tuple[scipy.sparse.csr_array, np.ndarray | None]:
    """The whole file."""
    blocks = list(svmlight_blocks(source, with_targets=with_targets))
    matrix = stacked([block.matrix for block in blocks])
    return matrix, np.concatenate(
        [block.targets for block in blocks if block.targets is not None]
    ) if with_targets else None


def stacked(matrices: list[scipy.sparse.csr_array]) -> scipy.sparse.csr_array:
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    return scipy.sparse.vstack(matrices, format="csr")


def _parse(block: Block, first_index: int, with_targets: bool) -> SparseRows:
    matrix, targets = load_svmlight_file(
        io.BytesIO(block.text.encode()), zero_based=first_index == 0, multilabel=not with_targets
    )
    if np.isinf(matrix.data).any() or (with_targets and not np.isfinite(targets).all()):
        raise ValueError("a value is not finite")
    return SparseRows(scipy.sparse.csr_array(matrix), targets if with_targets else None, block.first_line)


def _located(source: Source, block: Block, with_targets: bool, error: Exception) -> InvalidInput:
    """scikit-learn's errors name no line, so halve the block until one is left."""
    first, lines = block.first_line, block.text.split("\n")[:-1]
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            _parse(Block(first, "\n".join(lines[:half])), source.options.first_index, with_targets)
            first, lines = first + half, lines[half:]
        except (ValueError, OverflowError) as earlier:
            lines, error = lines[:half], earlier
    label = "".join(lines[0].split()[:1])
    cause = "the row needs exactly one label" if with_targets and ("," in label or ":" in label) else error
    return source.error(f"line {first}", f"{lines[0][:60]!r} is not `label index:value …` ({cause})")
