"""svmlight (LIBSVM) files as sparse blocks.

A column's number is its index as written, less `first_index`. It never depends on which indices a file happens to
use, so a training file and a test file agree.

Arrow parses a block of plain rows; scikit-learn takes one with comments, query ids, several labels or a fault.
"""

import io
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

from mixwell.readers.rows import in_parallel
from mixwell.readers.source import Block, Source
from mixwell_core.errors import InvalidInput

_MARKS = bytes(range(ord(" ") + 1)) + b":"


class SparseRows(NamedTuple):
    matrix: scipy.sparse.csr_array  # as wide as its highest index needs
    targets: np.ndarray | None


def svmlight_blocks(source: Source, *, with_targets: bool = True) -> Iterator[SparseRows]:
    """Without `with_targets`, a row may have several labels or none."""

    def parse(block: Block) -> SparseRows:
        try:
            return _parse(block, source.options.first_index, with_targets)
        except (ValueError, OverflowError) as error:
            raise _located(source, block, with_targets, error) from None

    found = False
    for rows in in_parallel((partial(parse, block) for block in source.blocks()), source):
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
    if not (parsed := _in_bulk(block, first_index)):
        from sklearn.datasets import load_svmlight_file  # slow to import

        parsed = load_svmlight_file(
            io.BytesIO(block.data), zero_based=first_index == 0, multilabel=not with_targets
        )
    matrix, targets = parsed
    if np.isinf(matrix.data).any() or (with_targets and not np.isfinite(targets).all()):
        raise ValueError("a value is not finite")
    return SparseRows(scipy.sparse.csr_array(matrix), targets if with_targets else None)


def _in_bulk(block: Block, first_index: int) -> tuple[scipy.sparse.csr_array, np.ndarray] | None:
    octets = np.frombuffer(block.data, np.uint8)
    marks = np.flatnonzero((octets <= ord(" ")) | (octets == ord(":")))
    after = octets[marks]
    # The words lie between the marks. Only spaces may have none before them.
    lengths = np.diff(marks, prepend=-1) - 1
    is_index, is_label = after == ord(":"), np.append(True, after[:-1] == ord("\n"))
    is_value = np.append(False, is_index[:-1])
    if (is_index.view(np.uint8) + is_value + is_label != (lengths > 0)).any():
        return None
    spelt = block.data.translate(None, _MARKS)
    if spelt.translate(None, b"0123456789+-.eE"):
        return None
    offsets = pa.py_buffer(np.append(0, np.cumsum(lengths)))
    words = pa.LargeStringArray.from_buffers(len(marks), offsets, pa.py_buffer(spelt))
    try:
        indices, values, labels = (
            words.filter(pa.array(chosen)).cast(kind).to_numpy(zero_copy_only=False, writable=True)
            for chosen, kind in ((is_index, pa.int32()), (is_value, pa.float64()), (is_label, pa.float64()))
        )
    except pa.ArrowInvalid:
        return None
    if indices.min(initial=first_index) < first_index:
        return None
    indices -= first_index
    starts = np.append(np.cumsum(is_index, dtype=np.int32)[is_label], np.int32(len(indices)))
    matrix = scipy.sparse.csr_array((values, indices, starts), (len(labels), int(indices.max(initial=0)) + 1))
    return (matrix, labels) if matrix.has_canonical_format else None


def _located(source: Source, block: Block, with_targets: bool, error: Exception) -> InvalidInput:
    """scikit-learn's errors name no line, so halve the block until one is left."""
    first, lines = block.first_line, block.data.decode().split("\n")[:-1]
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            _parse(
                Block(first, "\n".join([*lines[:half], ""]).encode()),
                source.options.first_index,
                with_targets,
            )
            first, lines = first + half, lines[half:]
        except (ValueError, OverflowError) as earlier:
            lines, error = lines[:half], earlier
    label = "".join(lines[0].split()[:1])
    cause = "the row needs exactly one label" if with_targets and ("," in label or ":" in label) else error
    return source.error(f"line {first}", f"{lines[0][:60]!r} is not `label index:value …` ({cause})")
