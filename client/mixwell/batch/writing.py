"""Writes matrices to files, a block of rows at a time wherever the format allows it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.io
import scipy.sparse as sp

from mixwell.batch.files import suffix_of
from mixwell.batch.matrix import Matrix
from mixwell_core import files
from mixwell_core.errors import InvalidInput

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_DENSE_ENTRIES = 1 << 23


def check_target(path: Path) -> None:
    """Raise what can be known to go wrong before the work is done."""
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInput(
            f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "its folder does not exist")
        )
    if suffix_of(path) in (".npy", ".npz") and path.suffix.lower() != suffix_of(path):
        raise InvalidInput(f"cannot write {path}: NumPy's files cannot be compressed like that")


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Any]:
    """The file appears only once it is whole. A name that ends in .gz or .bz2 is compressed."""
    check_target(path)
    is_stream = path.exists() and not path.is_file()  # such as /dev/stdout, which must not be replaced
    partial = path if is_stream else path.with_name(f".{os.getpid()}.partial.{path.name}")
    compression = {".gz": "gzip", ".bz2": "bz2"}.get(path.suffix.lower())
    with files.writing(path):
        try:
            with (
                partial.open("wb") as raw,
                (
                    pa.CompressedOutputStream(raw, compression)
                    if compression
                    else contextlib.nullcontext(raw)
                ) as file,
            ):
                yield file
            if not is_stream:
                partial.replace(path)
        finally:
            if not is_stream:
                partial.unlink(missing_ok=True)


def _write_lines(
    file: Any, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, separator: str
) -> None:
    table = pa.table([rows, columns, values], ["row", "column", "value"])
    lines = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, lines, pyarrow.csv.WriteOptions(include_header=False, delimiter=separator))
    file.write(lines.getvalue())


def _write_elements(file: Any, matrix: Matrix, separator: str, first_index: int) -> None:
    top = first_index
    for block in matrix.blocks():
        if matrix.sparse:
            block.sort_indices()
        part = sp.coo_array(block)
        _write_lines(file, part.row + top, part.col + first_index, part.data, separator)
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


def _heading(path: Path, *names: str) -> tuple[bytes, str]:
    separator = _SEPARATORS.get(suffix_of(path))
    return (f"{separator.join(names)}\n".encode(), separator) if separator else (b"", " ")


def write(matrix: Matrix, path: str | os.PathLike[str]) -> None:
    path, (rows, columns) = Path(path), matrix.shape
    suffix = suffix_of(path)
    with _replacing(path) as file:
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
            heading, separator = _heading(path, "row", "column", "value")
            file.write(
                heading if _shows_its_shape(matrix) else f"# shape {rows} {columns}\n".encode() + heading
            )
            _write_elements(file, matrix, separator, first_index=0)


def write_pairs(pairs: tuple[np.ndarray, np.ndarray, np.ndarray], path: Path) -> None:
    heading, separator = _heading(path, "row", "other", "score")
    with _replacing(path) as file:
        file.write(heading)
        _write_lines(file, *pairs, separator)
