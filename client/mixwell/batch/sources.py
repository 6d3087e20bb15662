"""Turns whatever `put` takes into batches of uploads, each batch shared out among the workers."""

import copy
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from mixwell.batch.dask_arrays import computed_blocks, is_dask_array
from mixwell.inputs import as_list
from mixwell.inputs.records import checked_documents
from mixwell_core.batch.blocks import MAX_ENTRIES, Block, Csr, even_cuts, row_cuts, stack_rows, weighted_cuts
from mixwell_core.batch.conversion import as_block, as_csr
from mixwell_core.errors import InvalidInput
from mixwell_core.examples import Strings

UPLOAD_BYTES = 256 << 20  # to one worker at a time
_STREAMED_BYTES = 64 << 20  # of a stream or a mapped file: how much is gathered before it is sent
_DOCUMENTS_PER_BATCH = 1 << 16


@dataclass
class Source:
    """Blocks of rows, or lists of documents."""

    parts: Iterable[Any]
    is_documents: bool = False
    repeatable: bool = True  # False for an iterator, which a failed upload has used up
    shape: tuple[int, int] | None = None  # of a file, where it is known beforehand
    dask_array: Any = None  # whose blocks the parts are
    elements: Any = None  # the matrix of a file whose shape had to be taken from its highest indices


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _row_blocks(matrix: Any) -> Iterator[Block]:
    """A matrix as one block, unless it is too large for one, or is a file that need not be read at once."""
    if isinstance(matrix, np.memmap) and matrix.ndim == 2:
        cuts = even_cuts(len(matrix), max(min(matrix.nbytes // _STREAMED_BYTES, len(matrix)), 1))
    elif sp.issparse(matrix) and matrix.nnz > MAX_ENTRIES:
        matrix = as_csr(matrix)
        cuts = weighted_cuts(matrix.indptr, 16 * matrix.nnz // MAX_ENTRIES)
    else:
        yield as_block(matrix)
        return
    for start, stop in pairwise(cuts):
        yield as_block(matrix[start:stop])


def _gathered(matrices: Iterable[Any]) -> Iterator[Block]:
    """Small blocks joined into larger ones. Each is copied, as its maker may fill the same array again."""
    waiting: list[Block] = []
    size = 0
    for matrix in matrices:
        is_row = not sp.issparse(matrix) and np.ndim(matrix) == 1
        for block in _row_blocks([matrix] if is_row else matrix):
            kinds = [(type(each), each.dtype, each.shape[1]) for each in (*waiting[:1], block)]
            if waiting and (size >= _STREAMED_BYTES or kinds[0] != kinds[-1]):
                yield stack_rows(waiting)
                waiting, size = [], 0
            waiting.append(copy.deepcopy(block))
            size += block.nbytes
    if not waiting:
        raise InvalidInput("the source has no rows")
    yield stack_rows(waiting)


def _batches(documents: Iterator[Any]) -> Iterator[list[str]]:
    first_row = 0
    while batch := list(itertools.islice(documents, _DOCUMENTS_PER_BATCH)):
        yield checked_documents(batch, first_row)
        first_row += len(batch)


class _Again:
    """An iterable that starts afresh each time."""

    def __init__(self, make: Any) -> None:
        self._make = make

    def __iter__(self) -> Iterator[Any]:
        return iter(self._make())


def of_matrices(matrices: list[Any]) -> Source:
    return Source(_Again(lambda: (block for matrix in matrices for block in _row_blocks(matrix))))


def of_documents(documents: list[Any]) -> Source:
    return Source(list(_batches(iter(documents))) or [[]], is_documents=True)


def _documents_or_table(table: Any) -> Any:
    """The texts of a table that has nothing else, or else the table, which must hold no text."""
    if hasattr(table, "iloc"):
        texts = dict(table.select_dtypes(exclude=["number", "bool"]).items())
    else:
        import pyarrow as pa

        arrow = pa.table(table)
        texts = {f.name: arrow[at] for at, f in enumerate(arrow.schema) if "string" in str(f.type)}
    for name, column in texts.items():
        listed = as_list(column)
        if any(isinstance(item, str) for item in listed):
            if len(table.columns) == 1:
                return listed
            raise InvalidInput(
                f"the column {name!r} holds text, but a matrix holds numbers: "
                "leave that column out, or pass it alone as documents"
            )
    return table


def source_of(data: Any, **reading: Any) -> Source:
    """`reading` is for files: see `files.read`."""
    if isinstance(data, Source):
        return data
    if is_path(data):
        from mixwell.batch import files

        return files.read(data, **reading)
    if given := [name for name, value in reading.items() if value is not None]:
        raise InvalidInput(f"{given[0]}= is no option of put, unless it reads a file")
    if is_dask_array(data):
        return Source(_Again(lambda: computed_blocks(data)), dask_array=data)
    if isinstance(data, Iterator):
        head = list(itertools.islice(data, 1))
        items = itertools.chain(head, data)
        if head and isinstance(head[0], str):
            return Source(_batches(items), is_documents=True, repeatable=False)
        return Source(_gathered(items), repeatable=False)
    if isinstance(data, Mapping) and not sp.issparse(data):  # the DOK format is a dict
        raise InvalidInput("a dict is not a matrix; if it holds columns, pass pandas.DataFrame(it)")
    if hasattr(data, "columns") and not isinstance(data, Csr):
        data = _documents_or_table(data)
    is_column = getattr(data, "ndim", 2) == 1 or hasattr(data, "null_count")
    if isinstance(data, list | tuple) or (is_column and not sp.issparse(data)):
        listed = as_list(data)
        if any(isinstance(item, str) for item in listed):
            return of_documents(listed)
        if listed and getattr(listed[0], "ndim", 1) == 2:
            return Source(_Again(lambda: _gathered(listed)))
    return of_matrices([data])


def uploads_of(part: Any, workers: int, most_bytes: float) -> list[tuple[int, dict[str, Any]]]:
    """A block or a list of documents as uploads in the order of their rows, each after its worker's number."""
    if isinstance(part, list):
        utf8, offsets = Strings.of(part)
        count = workers * (int(len(utf8) / workers / most_bytes) + 1)
        ranges = pairwise(weighted_cuts(offsets + np.arange(len(offsets)), count))
        values = [
            {"utf8": utf8[offsets[a] : offsets[b]], "offsets": offsets[a : b + 1] - offsets[a]}
            for a, b in ranges
        ]
    else:
        count = workers * (int(part.nbytes / workers / most_bytes) + 1)
        values = [fields_of(part[a:b]) for a, b in pairwise(row_cuts(part, count))]
    return [(index * workers // count, value) for index, value in enumerate(values)]


def fields_of(block: Block) -> dict[str, Any]:
    if isinstance(block, Csr):
        return {
            "indptr": block.indptr,
            "indices": block.indices,
            "data": block.data,
            "columns": block.columns,
        }
    return {"dense": block}


def in_order_of(table: Any, other: Any) -> Any:
    """`other`, rearranged if both are data frames with the same columns."""
    if all(hasattr(each, "iloc") and each.ndim == 2 and each.columns.is_unique for each in (table, other)):
        return other[table.columns] if set(table.columns) == set(other.columns) else other
    return other


def fitted(left: Any, right: Any, axes: tuple[int, int]) -> tuple[Any, Any]:
    """Two operands whose sides along `axes` must be equal, with empty rows or columns added to a file of
    elements that ends too early: such a file cannot show them."""
    if is_path(left) and is_path(right) and left == right:
        left = right = source_of(left)
    if not (is_path(left) or is_path(right) or isinstance(left, Source) or isinstance(right, Source)):
        return left, right
    operands = [source_of(given) if is_path(given) else given for given in (left, right)]
    shapes: list[Any] = [getattr(operand, "shape", None) or () for operand in operands]
    longest = max(
        (shape[axis] for shape, axis in zip(shapes, axes, strict=True) if len(shape) == 2), default=0
    )
    for operand, shape, axis in zip(operands, shapes, axes, strict=True):
        if isinstance(operand, Source) and operand.elements is not None and shape:
            rows, columns = operand.elements.shape
            operand.elements.resize((longest, columns) if axis == 0 else (rows, longest))
    return operands[0], operands[1]
