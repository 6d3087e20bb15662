"""What every table format's parser gives, and their use of DuckDB."""

import contextlib
import functools
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import duckdb
import pyarrow as pa

from mixwell_core.errors import StorageFailure


@dataclass
class Rows:
    count: int
    columns: dict[str, pa.Array]
    place: Callable[[int], str]  # of a row, such as "line 12". It may be slow, and is for errors
    untyped: Collection[str] = ()  # the columns whose text may spell numbers or dates
    # JSON fields that fit no column, because they nest or because there are too many.
    extras: list[dict[str, Any]] | None = None
    skipped: Counter[str] = field(default_factory=Counter)  # lines, by what they were
    raw: dict[str, pa.Array] = field(default_factory=dict)  # once `columns` are typed, as they were before


def folded(name: str) -> str:
    """Column names that are equal in this form are taken for each other."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    # Our own threads each parse a block. Nothing is downloaded, and nothing spills into the user's folder.
    return duckdb.connect(
        config={
            "threads": 1,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
        }
    )


@contextlib.contextmanager
def duckdb_on(file: IO[bytes]) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """A connection, and the file's name for it. DuckDB would take a user's own path as a pattern or a URL."""
    with _database().cursor() as connection:
        connection.execute("SET enable_progress_bar = false")
        yield connection, f"/dev/fd/{file.fileno()}"


@contextlib.contextmanager
def duckdb_on_bytes(data: bytes) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    try:
        with tempfile.TemporaryFile() as file:  # it has no name, so not even a kill leaves it behind
            file.write(data)
            file.seek(0)
            with duckdb_on(file) as opened:
                yield opened
    except OSError as error:
        raise StorageFailure(f"cannot write a temporary file: {error.strerror}") from None


def literal(text: str) -> str:
    """As SQL. Bound parameters would make DuckDB import pandas, which takes longer than most files."""
    return "'" + text.replace("'", "''") + "'"
