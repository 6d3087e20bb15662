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

    def __init__(self, source: Source, known_names: Collection[str]) -> None:
        self._source = source
        self._fields: pa.StructType | None = None  # of the last block, which the next one probably shares
        self._known = {folded(name) for name in known_names}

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
        columns = self._fields and _columns(block, self._fields)
        if not columns:
            if not (fields := _fields_of(_sample(block.data))) or not (columns := _columns(block, fields)):
                return None
            self._fields = fields
        # Arrow does not mind where lines end.
        count, lines = len(next(iter(columns.values()))), block.end_line - block.first_line
        if count != lines and count != sum(1 for line in block.data.splitlines() if line.strip()):
            return None
        return Rows(count, columns, lambda row: self._by_line(block).place(row))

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
        for record in records:
            _flatten(record)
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


def paths_in(records: Iterable[dict[str, Any]]) -> Iterator[str]:
    """Of the values that are no objects, such as `user.age`."""
    waiting = [("", record) for record in records]
    while waiting:
        prefix, record = waiting.pop()
        for key, value in record.items():
            if isinstance(value, dict):
                waiting.append((f"{prefix}{key}.", value))
            else:
                yield prefix + key


def _flatten(record: dict[str, Any]) -> None:
    """Gives the fields of inner objects dotted names, in place, unless one of those is taken."""
    objects = [key for key, value in record.items() if type(value) is dict]
    for key in objects:
        inner = {f"{key}.{name}": value for name, value in record[key].items()}
        if record.keys().isdisjoint(inner):
            del record[key]
            record.update(inner)
            objects += [name for name, value in inner.items() if type(value) is dict]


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


def _with_fractions(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.StructType):
        return pa.struct({field.name: _with_fractions(field.type) for field in kind})
    return pa.float64() if kind == pa.int64() else kind


def _columns(block: Block, fields: pa.StructType) -> dict[str, pa.Array] | None:
    """None if a record does not fit. A field that had whole numbers so far may now have fractions."""
    for kind in dict.fromkeys([fields, _with_fractions(fields)]):
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(block.data),
                pyarrow.json.ReadOptions(use_threads=block.first_line == 1),  # later blocks run side by side
                pyarrow.json.ParseOptions(explicit_schema=pa.schema(kind), unexpected_field_behavior="error"),
            )
            table.validate(full=True)  # an escape may be half of a character
        except pa.ArrowException:
            continue
        columns = columns_of(table)
        return None if any(map(_is_inexact, columns.values())) else columns
    return None


def _is_inexact(column: pa.Array) -> bool:
    """Whether a whole number may have been rounded, or a name that is taken has kept an object in one column."""
    if column.type == pa.float64():
        return any(abs(bound or 0) >= 2**53 for bound in pc.min_max(column).as_py().values())
    return bool(pa.types.is_nested(column.type))
