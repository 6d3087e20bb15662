"""JSON Lines as columns. DuckDB parses a block whose fields are flat and keep their types; `json` takes any other."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from mixwell.readers.rows import Rows, duckdb_on_bytes, folded
from mixwell.readers.source import MAX_RECORD_BYTES, Block, Source
from mixwell_core.errors import LimitExceeded

# Bags of words have thousands of keys, and a column for each would be nearly all gaps.
_MOST_COLUMNS = 200
# DuckDB would also turn strings into dates and UUIDs, which changes their spelling.
_STRINGS = "VARCHAR", "DATE", "TIME", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "UUID", '"NULL"'
_READ_AS = dict.fromkeys(_STRINGS, "VARCHAR") | {kind: kind for kind in ("BIGINT", "DOUBLE", "BOOLEAN")}
# Told a type, DuckDB would round 1.5 and take 2 for true. These are read wider and narrowed by Arrow, which refuses.
_WIDENED = {"BIGINT": ("DOUBLE", pa.int64()), "BOOLEAN": ("VARCHAR", pa.bool_())}


class JsonLines:
    has_header = True

    def __init__(self, source: Source, known_names: Collection[str]) -> None:
        self._source = source
        self._types: dict[str, str] = {}  # of the last block, which the next one probably shares
        self._known = {folded(name) for name in known_names}

    def tasks(self) -> Iterator[Callable[[], Rows]]:
        """Each parses one block, on any thread."""
        if self._source.first_block().text.lstrip().startswith("["):
            yield partial(self._array, self._whole_text())
        for block in self._source.blocks():
            yield partial(self._parse, block)

    def _whole_text(self) -> str:
        text = ""
        for block in self._source.blocks():
            text += block.text
            if len(text) > MAX_RECORD_BYTES:
                raise LimitExceeded(
                    f"{self._source.name} is one JSON array of more than {MAX_RECORD_BYTES >> 20} MiB; "
                    "write one object a line instead, as `jq -c '.[]'` does"
                )
        return text

    def _array(self, text: str) -> Rows:
        return self._rows(self._decoded(text, 1), lambda row: f"record {row + 1}")

    def _parse(self, block: Block) -> Rows:
        return self._in_bulk(block) or self._by_line(block)

    def _in_bulk(self, block: Block) -> Rows | None:
        try:
            with duckdb_on_bytes(block.text.encode()) as (database, path):
                columns = _as_before(database, path, self._types) if self._types else None
                if columns is None:
                    if (types := _flat_types(database, path, block.text)) is None:
                        return None
                    columns = _read(database, path, {name: _READ_AS[kind] for name, kind in types.items()})
                    self._types = {} if '"NULL"' in types.values() else types
        except duckdb.Error:
            return None
        count = len(next(iter(columns.values())))
        return Rows(count, columns, lambda row: self._by_line(block).place(row))

    def _by_line(self, block: Block) -> Rows:
        records, lines, comments = [], [], 0
        for line, text in enumerate(block.text.split("\n"), block.first_line):
            if text.lstrip().startswith(("#", "//")):
                comments += 1
            elif text.strip():
                records.append(self._decoded(text, line))
                lines.append(line)
        rows = self._rows(records, lambda row: f"line {lines[row]}")
        rows.skipped = +Counter(comment=comments)
        return rows

    def _decoded(self, text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            place = f"line {line + error.lineno - 1}, character {error.colno}"
            raise self._source.error(place, f"{error.msg}; each line must be one JSON object") from None
        except (RecursionError, ValueError):
            raise self._source.error(
                f"line {line}", "the JSON nests too deep, or has too long a number"
            ) from None

    def _rows(self, records: list[Any], place: Callable[[int], str]) -> Rows:
        nested, counts = set[str](), Counter[str]()
        for row, record in enumerate(records):
            if not isinstance(record, dict):
                raise self._source.error(place(row), f"{json.dumps(record):.60} is not a JSON object")
            counts.update(record.keys())
            nested.update(key for key, value in record.items() if isinstance(value, dict | list))
        # A column is worth its gaps if it is asked for by name, or if one row in twenty fills it.
        names = [
            name
            for name, count in counts.items()
            if name not in nested
            and (len(counts) <= _MOST_COLUMNS or 20 * count > len(records) or folded(name) in self._known)
        ]
        rows = Rows(len(records), {}, place, untyped := set())
        for name in names:
            values = [record.pop(name, None) for record in records]
            try:
                if {type(value) for value in values} >= {bool, float}:
                    raise TypeError("Arrow would take true for 1")
                rows.columns[name] = pa.array(values)
            except UnicodeError:
                row = next(
                    row for row, value in enumerate(values) if re.search("[\ud800-\udfff]", str(value))
                )
                raise self._source.error(place(row), f"the text of {name!r} is not valid Unicode") from None
            except (pa.ArrowException, OverflowError, TypeError):
                untyped.add(name)
                spelt = [
                    value if value is None or isinstance(value, str) else json.dumps(value)
                    for value in values
                ]
                rows.columns[name] = pa.array(spelt, pa.string())
        rows.extras = records if any(records) else None
        return rows


def _read(database: duckdb.DuckDBPyConnection, path: str, types: dict[str, str]) -> dict[str, pa.Array]:
    table = database.read_json(
        path, columns=types, format="newline_delimited", records="true"
    ).to_arrow_table()
    return {name: table[name].combine_chunks() for name in types}


def _flat_types(database: duckdb.DuckDBPyConnection, path: str, text: str) -> dict[str, str] | None:
    """From every record of the block; None unless each field has one plain type."""
    found = database.sql(
        f"DESCRIBE FROM read_json('{path}', format = 'newline_delimited', records = true, sample_size = -1, "
        f"maximum_depth = 2, map_inference_threshold = {_MOST_COLUMNS})"
    ).fetchall()
    types = {name: kind for name, kind, *_ in found}
    # DuckDB renames an empty key, and one that differs from another only in case.
    renamed = any(re.search(r"(_|^C)\d+$", name) and json.dumps(name) not in text for name in types)
    return None if renamed or len(types) > _MOST_COLUMNS or not {*types.values()} <= {*_READ_AS} else types


def _as_before(
    database: duckdb.DuckDBPyConnection, path: str, types: dict[str, str]
) -> dict[str, pa.Array] | None:
    """The block's columns, if it brings no new key and nothing nested. This is thrice as fast as finding types."""
    try:
        shapes = database.sql(
            f"SELECT DISTINCT json_keys(json) FROM read_ndjson_objects('{path}')"
        ).fetchall()
        if not all(keys and types.keys() >= {*keys} for (keys,) in shapes):
            return None
        wide = {
            name: _WIDENED[kind][0] if kind in _WIDENED else _READ_AS[kind] for name, kind in types.items()
        }
        columns = _read(database, path, wide)
        for name, kind in types.items():
            if kind == "BIGINT" and (pc.max(pc.abs(columns[name])).as_py() or 0) >= 2**53:
                return None
            if kind in _WIDENED:
                columns[name] = columns[name].cast(_WIDENED[kind][1])
            elif (
                kind in _STRINGS
                and pc.any(pc.match_substring_regex(columns[name], r'^(\{["}]|\[[^ ]*\]$|\[["\[{])')).as_py()
            ):
                return None
    except (duckdb.Error, pa.ArrowInvalid):
        return None
    return columns
