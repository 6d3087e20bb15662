"""Results as CSV, TSV, JSON Lines or Parquet, gzipped or not, by the name of the file."""

import contextlib
import csv
import functools
import gzip
import io
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from mixwell_core import files

Columns = Mapping[str, Sequence[Any]]
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[-+]\d+(\.\d+)?([eE][-+]?\d+)?", re.ASCII)


def inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A signed number is safe."""
    if isinstance(cell, bool):
        return json.dumps(cell)
    return (
        f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
    )


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """As `files.replacing`, but through a link or into a device. A name that ends in .gz is compressed."""
    is_device = path.exists() and not path.is_file()
    target = path.resolve() if path.is_symlink() else path
    with files.writing(path), path.open("wb") if is_device else files.replacing(target) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile(path.stem, "wb", 6, file) as zipped:
                yield zipped  # type: ignore[misc]
        else:
            yield file


@contextlib.contextmanager
def table_writer(path: Path | None, *, as_json: bool = False) -> Iterator[Callable[[Columns], None]]:
    """A function that appends rows, given column by column. Without a path they go to standard output."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
    with replacing(path) if path else contextlib.nullcontext(sys.stdout.buffer) as file:
        if suffix == ".parquet":
            with contextlib.ExitStack() as stack:
                yield _parquet_writer(file, stack)
        elif as_json or suffix in (".jsonl", ".ndjson", ".json"):
            yield _text_writer(file, _json_lines)
        else:
            yield _text_writer(
                file, lambda columns, first: _csv(columns, first, "\t" if suffix == ".tsv" else ",")
            )


def _text_writer(file: IO[bytes], spell: Callable[[Columns, bool], str]) -> Callable[[Columns], None]:
    first = True

    def write(columns: Columns) -> None:
        nonlocal first
        file.write(spell(columns, first).encode())
        file.flush()
        first = False

    return write


def _json_lines(columns: Columns, _: bool) -> str:
    encode = json.JSONEncoder(default=str).encode
    return "".join(
        encode(dict(zip(columns, row, strict=True))) + "\n" for row in zip(*columns.values(), strict=True)
    )


def _csv(columns: Columns, with_header: bool, delimiter: str) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    if with_header:
        writer.writerow(map(inert, columns))
    writer.writerows(zip(*map(_inert_column, columns.values()), strict=True))
    return text.getvalue()


def _inert_column(cells: Sequence[Any]) -> Sequence[Any]:
    kinds = {*map(type, cells)}
    if kinds <= {int, float}:
        return cells
    return list(map(functools.cache(inert) if kinds == {str} else inert, cells))  # labels recur


def _parquet_writer(file: IO[bytes], stack: contextlib.ExitStack) -> Callable[[Columns], None]:
    import pyarrow as pa
    import pyarrow.parquet

    writer = None

    def array(cells: Sequence[Any]) -> pa.Array:
        kinds = {*map(type, cells)} - {type(None)}
        if len(kinds) == 1 or kinds == {int, float}:
            return pa.array(cells)
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())

    def write(columns: Columns) -> None:
        nonlocal writer
        table = pa.table({name: array(cells) for name, cells in columns.items()})
        writer = writer or stack.enter_context(pyarrow.parquet.ParquetWriter(file, table.schema))
        writer.write_table(table.cast(writer.schema))

    return write
