"""JSON Lines as columns. Arrow parses a block without lists whose fields keep their types; `json` takes any other."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from mixwell.readers.rows import Rows, columns_of, folded
from mixwell.readers.source import MAX_RECORD_BYTES, Block, Source
from mixwell_core.errors import LimitExceeded

# Bags of words have thousands of keys, and a column for each would be nearly all gaps.
_MOST_COLUMNS = 200
_SAMPLE_LINES = 64
_PLAIN_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.null(),
    frozenset([str]): pa.string(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}


class JsonLines:
    has_header = True

    def __init__(self, source: Source, named: Collection[str], expected: Collection[str]) -> None:
        """An inner field is a column only if the user `named` it. One that is `expected` may be rare."""
        self._source = source
        self._fields: pa.StructType | None = None  # of the last block, which the next one probably shares
        self._named = {folded(name) for name in named}
        self._known = self._named | {folded(name) for name in expected}

    def tasks(self) -> Iterator[Callable[[], Rows]]:
        """Each parses one block, on any thread."""
        if self._source.head().lstrip().startswith("["):
            yield partial(self._array, self._whole_text())
        for block in self._source.blocks():
            yield partial(self._parse, block)

    def _whole_text(self) -> str:
        data = bytearray()
        for block in self._source.blocks():
            data += block.data
            if len(data) > MAX_RECORD_BYTES:
                raise LimitExceeded(
                    f"{self._source.name} is one JSON array of more than {MAX_RECORD_BYTES >> 20} MiB; "
                    "write one object a line instead, as `jq -c '.[]'` does"
                )
        return data.decode()

    def _array(self, text: str) -> Rows:
        return self._rows(self._decoded(text, 1), lambda row: f"record {row + 1}")

    def _parse(self, block: Block) -> Rows:
        return self._in_bulk(block) or self._by_line(block)

    def _in_bulk(self, block: Block) -> Rows | None:
        """Arrow is told the fields, or it would respell dates and make a column for each word of a bag."""
        fields = self._fields
        if not (fields and (columns := _columns(block, fields))):
            if not (fields := _fields_of(_sample(block.data))) or not (columns := _columns(block, fields)):
                return None
            self._fields = fields
        # Arrow does not mind where lines end.
        count, lines = len(next(iter(columns.values()))), block.end_line - block.first_line
        if count != lines and count != sum(1 for line in block.data.splitlines() if line.strip()):
            return None
        outer = {
            field.name: columns.pop(field.name) for field in fields if not pa.types.is_struct(field.type)
        }
        named = {name: columns.pop(name) for name in list(columns) if folded(name) in self._named}
        inner = {name: column for name, column in columns.items() if column.null_count < count}
        return Rows(count, outer | named, lambda row: self._by_line(block).place(row), inner=inner)

    def _by_line(self, block: Block) -> Rows:
        records, lines, comments = [], [], 0
        for line, text in enumerate(block.data.decode().split("\n"), block.first_line):
            if text.lstrip().startswith(("#", "//")):
                comments += 1
            elif text.strip():
                records.append(self._decoded(text, line))
                lines.append(line)
        self._fields = _fields_of(records)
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
        for row, record in enumerate(records):
            if not isinstance(record, dict):
                raise self._source.error(place(row), f"{json.dumps(record):.60} is not a JSON object")
        nested, counts = set[str](), Counter[str]()
        dotted = {name for name in self._named if "." in name}
        for record in records:
            if dotted:
                _lift(record, dotted)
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


def _leaves(records: Iterable[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each value that is no object: its path, such as `user.age`, the object that holds it, and its key there."""
    waiting = [("", record) for record in records]
    while waiting:
        prefix, record = waiting.pop()
        for key, value in record.items():
            if isinstance(value, dict):
                waiting.append((f"{prefix}{key}.", value))
            else:
                yield prefix + key, record, key


def paths_in(records: Iterable[dict[str, Any]]) -> Iterator[str]:
    return (path for path, _, _ in _leaves(records))


def _lift(record: dict[str, Any], paths: Collection[str]) -> None:
    """Moves these inner fields to the top, in place, unless their names are taken there."""
    for path, holder, key in list(_leaves([record])):
        if path not in record and folded(path) in paths:
            record[path] = holder.pop(key)


def _sample(data: bytes) -> list[Any]:
    """Records from all over a block; none if a line is no JSON."""
    starts = {data.rfind(b"\n", 0, at) + 1 for at in range(0, len(data), len(data) // _SAMPLE_LINES + 1)}
    lines = (data[start : data.index(b"\n", start)] for start in sorted(starts))
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except (ValueError, RecursionError):
        return []


def _fields_of(records: list[Any]) -> pa.StructType | None:
    """None unless they have few fields, and each has one plain type."""
    found = _type_of(records, iter(range(_MOST_COLUMNS)))
    return found if isinstance(found, pa.StructType) else None


def _type_of(values: list[Any], allowance: Iterator[int]) -> pa.DataType | None:
    kinds = frozenset(map(type, values)) - {type(None)}
    if kinds != {dict}:
        return _PLAIN_TYPES.get(kinds)
    objects, fields = list(filter(None, values)), {}
    for key in dict.fromkeys(itertools.chain.from_iterable(objects)):
        if next(allowance, None) is None or not key.isprintable():
            return None
        fields[key] = _type_of([each.get(key) for each in objects], allowance)
        if fields[key] is None:
            return None
    return pa.struct(fields)


def _columns(block: Block, fields: pa.StructType) -> dict[str, pa.Array] | None:
    """Inner fields get dotted names, as they do in a record. None if a record does not fit, or such a name is taken."""
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block.data),
            pyarrow.json.ReadOptions(use_threads=block.first_line == 1),  # later blocks run side by side
            pyarrow.json.ParseOptions(explicit_schema=pa.schema(fields), unexpected_field_behavior="error"),
        )
        table.validate(full=True)  # an escape may be half of a character
    except pa.ArrowException:
        return None
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    columns = columns_of(table)
    return (
        None if len(columns) < table.num_columns or any(map(_may_be_rounded, columns.values())) else columns
    )


def _may_be_rounded(column: pa.Array) -> bool:
    """Floats hold whole numbers exactly only up to 2**53."""
    is_float = column.type == pa.float64()
    return is_float and any(abs(bound or 0) >= 2**53 for bound in pc.min_max(column).as_py().values())
