"""One file as a matrix, or as documents."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.io
import scipy.sparse as sp

from mixwell.readers.cells import first_row, looks_numeric
from mixwell.readers.options import ReadOptions
from mixwell.readers.rows import Rows, folded
from mixwell.readers.source import Source
from mixwell.readers.table import Table, find_name
from mixwell_core.batch.blocks import MAX_INDEX
from mixwell_core.errors import Error, InvalidInput

LAYOUTS = ("elements", "dense", "documents")
_SHAPE = re.compile(r"^\W*#\s*shape\W+(\d{1,10})\D+(\d{1,10})\W*$", re.MULTILINE | re.IGNORECASE)
_JUDGED_CELLS = 30  # of a line, to tell prose from numbers
_ROLES = ("row", "i"), ("column", "col", "j"), ("value", "val", "data", "v", "score")


class Elements(NamedTuple):
    """Entries by their positions from 0. Unless the file declares a shape, its highest indices give one."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    shape: tuple[int, int] | None


def read_matrix(path: str, options: ReadOptions, layout: str | None, column: str | None) -> Any:
    """An array, a sparse matrix, `Elements`, or a list of documents."""
    try:
        if Path(path).suffix.lower() in (".npy", ".npz"):
            return _read_numpy(path)
        with Source(path, options) as source:
            if source.format == "mtx" or ".mtx" in Path(path.lower()).suffixes[-2:]:
                return scipy.io.mmread(io.BufferedReader(_Bytes(source), 1 << 20), spmatrix=False)
            if source.format == "svmlight":
                from mixwell.readers.svmlight import read_svmlight

                return read_svmlight(source, with_targets=False)[0]
            return _read_text(source, layout, column)
    except Error:
        raise
    except (
        OSError,
        ValueError,
        EOFError,
        KeyError,
        OverflowError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InvalidInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _read_numpy(path: str) -> Any:
    with open(path, "rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("it is not a NumPy file")
    content = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(content, np.ndarray):
        return content
    with content:
        if {"format", "shape"} <= {*content.files}:
            return sp.load_npz(path)
        if len(content.files) != 1:
            raise ValueError(f"it must hold one array or a SciPy sparse matrix, but has {content.files}")
        return content[content.files[0]]


class _Bytes(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._blocks = (
            block.data.lstrip() if block.first_line == 1 else block.data for block in source.blocks()
        )
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _is_prose(source: Source, lines: list[str]) -> bool:
    """Whether each line is a document, rather than a row of a table."""
    options = source.options
    if {".csv", ".tsv"} & {*Path(source.name.lower()).suffixes[-2:]} or options.delimiter or options.header:
        return False
    cells = [re.split(r"[\s,;|\"]+", line.strip(' \t",;|'), maxsplit=_JUDGED_CELLS) for line in lines]
    numeric = [2 * sum(map(looks_numeric, row)) > len(row) for row in cells if row != [""]]
    return 2 * sum(numeric) < len(numeric)


def _documents(source: Source) -> list[str]:
    """An empty line keeps its row, so that rows and lines agree; those at the end are no documents."""
    lines = [line for block in source.blocks() for line in block.data.decode().split("\n")[:-1]]
    while not lines[-1].strip():
        lines.pop()
    return lines


def _read_text(source: Source, layout: str | None, column: str | None) -> Any:
    shape = None
    if source.format == "csv":
        top = source.head().split("\n", 200)[:200]
        lines = [line for line in top if line.strip() and not line.lstrip('" ').startswith("#")]
        if declared := _SHAPE.search("\n".join(top)):
            shape = int(declared[1]), int(declared[2])
            if not any(character.isdigit() for line in lines for character in line):
                return Elements(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0), shape)
        elif column is None and layout in (None, "documents") and _is_prose(source, lines):
            return _documents(source)
    table = Table(source, [column or "text"])
    names = [name for name in table.names if not table.is_ignored(name)]
    text = table.column(column, "--column") if column else None
    if not text and layout in (None, "documents"):
        text = find_name("text", names) or (names[0] if layout and len(names) == 1 else None)
    if text:
        parts = table.read(lambda name: "text" if name == text else "ignored")
        return [document or "" for rows in parts for document in rows.columns[text].to_pylist()]
    if layout == "documents":
        raise InvalidInput(
            f"{source.name} has several columns; name the one with the documents with --column"
        )
    return _read_numbers(table, names, layout, shape)


def _numbers(table: Table, names: list[str]) -> Iterator[tuple[Rows, list[np.ndarray]]]:
    left_out = {*table.names} - {*names}
    for rows in table.read(lambda name: "ignored" if name in left_out else None):
        if extra := (rows.columns.keys() - names).union(rows.inner, *rows.extras or ()):
            raise InvalidInput(f"{table.source.name}: the field {min(extra)!r} is no column of numbers")
        for name in names:
            cells = rows.columns.get(name, pa.nulls(rows.count))
            if (row := first_row(cells.is_null(nan_is_null=True))) is not None:
                raise table.source.error(f"{rows.place(row)}, column {name!r}", "the value is missing or NaN")
            if (
                table.treatment[name] == "text"
                or pa.types.is_nested(cells.type)
                or pa.types.is_temporal(cells.type)
            ):
                raise InvalidInput(
                    f"{table.source.name}: column {name!r} holds no numbers but values like {str(cells[0])[:40]!r}; "
                    "leave it out with --ignore, or read it as documents with --column"
                )
        yield rows, [rows.columns[name].cast(pa.float64(), safe=False).to_numpy() for name in names]


def _by_role(names: list[str]) -> list[str] | None:
    """The columns of elements in their order, if a header names them."""
    found = [[name for name in names if folded(name) in role] for role in _ROLES]
    return [name for (name,) in found] if len(names) == 3 and all(len(each) == 1 for each in found) else None


def _indices(table: Table, rows: Rows, indices: np.ndarray, noun: str, bound: int) -> np.ndarray:
    wrong = ~((indices >= 0) & (indices < bound) & (indices == np.floor(indices)))
    if wrong.any():
        row = int(wrong.argmax())
        raise table.source.error(
            rows.place(row),
            f"the {noun} index {indices[row]:.15g} is out of range: it must be a whole number from 0 to {bound - 1}. "
            "If the lines are not `row column value` but the rows of a matrix, say --layout dense",
        )
    return indices.astype(np.int32)


def _may_be_rows(elements: Elements, has_header: bool) -> bool:
    """Whether they look as much like a 3 × 3 matrix, or like measurements under their names."""
    indices = np.array([elements.rows, elements.columns])
    if has_header and indices.min() > 1:
        return True
    return len(elements.values) == 3 and bool(indices.max() > 3 or not elements.values.all())


def _read_numbers(table: Table, names: list[str], layout: str | None, shape: tuple[int, int] | None) -> Any:
    if table.has_header and names[0] == "column 1" and names[1:2] not in ([], ["column 2"]):
        names = names[1:]  # pandas and R write their row labels under no name
    if shape or _by_role(names):
        names, layout = _by_role(names) or names, layout or "elements"
    if len(names) == 2 and all(folded(name) in role for name, role in zip(names, _ROLES, strict=False)):
        layout = layout or "elements"  # and their values are missing
    if layout == "elements" and len(names) != 3:
        raise InvalidInput(
            f"{table.source.name} has {len(names)} columns, but elements are `row column value`"
        )
    parts: list[Any] = []
    is_guessed = layout is None
    for rows, columns in _numbers(table, names):
        if layout is None:
            is_whole = len(names) == 3 and np.mean([c == np.floor(c) for c in columns[:2]]) > 0.6
            layout = "elements" if is_whole else "dense"
        if layout == "dense":
            parts.append(np.column_stack(columns))
        else:
            bounds = zip(columns, ("row", "column"), shape or (MAX_INDEX, MAX_INDEX), strict=False)
            parts.append([*(_indices(table, rows, *each) for each in bounds), columns[2]])
    if layout == "dense":
        return np.concatenate(parts)
    row_indices, column_indices, values = map(np.concatenate, zip(*parts, strict=True))
    elements = Elements(row_indices, column_indices, values, shape)
    if is_guessed and _may_be_rows(elements, table.has_header):
        raise InvalidInput(
            f"{table.source.name} may hold the rows of a matrix with three columns, or `row column value` "
            "lines: say which with --layout dense or --layout elements (layout= in put)"
        )
    return elements
