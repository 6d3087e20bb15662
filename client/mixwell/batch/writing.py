"""Writes matrices to files, a block of rows at a time wherever the format allows it."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.io
import scipy.sparse as sp

from mixwell.batch.matrix import Matrix
from mixwell.readers.writing import replacing
from mixwell_core.errors import InvalidInput

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_DENSE_ENTRIES = 1 << 23
_LINES_PER_TASK = 1 << 18


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_target(path: Path) -> None:
    """Raise what can be known to go wrong before the work is done."""
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInput(
            f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "its folder does not exist")
        )
    if _suffix(path) in (".npy", ".npz") and path.suffix.lower() != _suffix(path):
        raise InvalidInput(f"cannot write {path}: NumPy's files cannot be compressed like that")
    if _suffix(path) in (".parquet", ".json", ".jsonl", ".xlsx", ".mat", ".bz2", ".zip"):
        raise InvalidInput(
            f"cannot write {path}: a matrix goes to .mtx, .npy, .npz, .csv, .tsv or plain text"
        )


def write_lines(
    file: Any, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, separator: str = " "
) -> None:
    table = pa.table([rows, columns, values], ["row", "column", "value"])
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)

    def spelt(start: int) -> pa.Buffer:
        lines = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table.slice(start, _LINES_PER_TASK), lines, options)
        return lines.getvalue()

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for text in pool.map(spelt, range(0, len(table), _LINES_PER_TASK)):
            file.write(text)


def _write_elements(file: Any, matrix: Matrix, separator: str, first_index: int) -> None:
    top = first_index
    for block in matrix.blocks():
        if matrix.sparse:
            block.sort_indices()
        part = sp.coo_array(block)
        write_lines(file, part.row + np.int64(top), part.col + np.int64(first_index), part.data, separator)
        top += block.shape[0]


def _shows_its_shape(matrix: Matrix) -> bool:
    """Whether its last row and its last column both have an element."""
    if 0 in matrix.shape or not abs(matrix.rows(-1, matrix.shape[0])).sum():
        return False
    last = matrix.shape[1] - 1
    return any(
        (block.indices == last).any() if matrix.sparse else block[:, last].any() for block in matrix.blocks()
    )


def _write_npy(file: Any, matrix: Matrix) -> None:
    np.lib.format.write_array_header_1_0(
        file, {"descr": matrix.dtype.str, "fortran_order": False, "shape": matrix.shape}
    )
    step = max(_DENSE_ENTRIES // max(matrix.shape[1], 1), 1)
    for block in matrix.blocks():
        for start in range(0, block.shape[0], step):
            rows = block[start : start + step]
            file.write((rows.toarray() if matrix.sparse else rows).reshape(-1).data)


def write_elements(file: Any, matrix: Matrix, separator: str = " ") -> None:
    """`row column value` lines, counted from 0, after a comment with the shape if they do not show it."""
    if not _shows_its_shape(matrix):
        file.write(f"# shape {matrix.shape[0]} {matrix.shape[1]}\n".encode())
    if separator != " ":
        file.write(separator.join(["row", "column", "value\n"]).encode())
    _write_elements(file, matrix, separator, first_index=0)


def write(matrix: Matrix, path: str | os.PathLike[str]) -> None:
    path, (rows, columns) = Path(path), matrix.shape
    suffix = _suffix(path)
    check_target(path)
    with replacing(path) as file:
        if suffix == ".npy":
            _write_npy(file, matrix)
        elif suffix == ".npz":
            sp.save_npz(file, matrix.get(), compressed=False) if matrix.sparse else np.savez(
                file, matrix.get()
            )
        elif suffix == ".mtx" and matrix.sparse:
            file.write(
                f"%%MatrixMarket matrix coordinate real general\n{rows} {columns} {matrix.nnz}\n".encode()
            )
            _write_elements(file, matrix, " ", first_index=1)
        elif suffix == ".mtx":
            scipy.io.mmwrite(file, matrix.get(), symmetry="general")
        else:
            write_elements(file, matrix, _SEPARATORS.get(suffix, " "))
