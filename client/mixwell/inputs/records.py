"""Lists of strings and of dicts as batches."""

import contextlib
import datetime
import decimal
import enum
import math
import numbers
import struct
import uuid
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress, filterfalse
from pathlib import PurePath
from typing import Any

import numpy as np

from mixwell.inputs.cuts import BATCH_BYTES, cuts_by_size, most_rows
from mixwell_core.errors import Error, InvalidInput, LimitExceeded
from mixwell_core.examples import (
    DOCUMENT_NAMES,
    Cells,
    Examples,
    Fields,
    Layout,
    Strings,
    check_name,
    documents_of,
    frozen,
)

MAX_NESTING = 32
_CELL_BYTES, _MANY_ROWS = 20, 16
_PLAIN, _INFINITE = {float, str, bool}, {math.inf, -math.inf}
_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.int32}
_EPOCH = datetime.datetime(1970, 1, 1)
_ONE_CELL = frozen([0, 1], np.int64), frozen([0], np.uint32), frozen([np.nan], np.float64)


def is_missing(value: object) -> bool:
    return (
        value is None
        or type(value).__name__ in ("NAType", "NaTType")
        or (isinstance(value, float) and value != value)
    )


def _packed(values: Sequence[Any], code: str, dtype: type) -> np.ndarray:
    return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), dtype)


def numbered(values: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """The distinct values in their order of arrival, and the position of each value among them."""
    distinct = list(dict.fromkeys(values))
    position_of = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, frozen(
        np.fromiter(map(position_of.__getitem__, values), np.uint32, len(values)), np.uint32
    )


def _numbered_by_row(values: list[Any], rows: int) -> tuple[list[Any], np.ndarray]:
    """Mostly each row repeats the first, which is quick to check."""
    first = values[: len(values) // rows]
    if values != first * rows:
        return numbered(values)
    distinct, positions = numbered(first)
    return distinct, frozen(np.tile(positions, rows), np.uint32)


def _encoded(text: str, row: int, field: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"row {row}, field {field!r}: the text is not valid Unicode ({error.reason})"
        ) from None


def one_document(text: str) -> Fields:
    utf8 = _encoded(text, 0, "text")
    texts = Strings(np.frombuffer(utf8, np.uint8), _packed((0, len(utf8)), "q", np.int64))
    return Fields(1, Layout.DOCUMENTS, DOCUMENT_NAMES, cells=Cells(*_ONE_CELL, texts))


def checked_documents(documents: list[Any], first_row: int = 0) -> list[str]:
    """With an empty text for each that is missing."""
    texts = list(documents)
    with contextlib.suppress(TypeError, UnicodeEncodeError):
        for text in filterfalse(str.isascii, texts):
            text.encode()
        return texts
    for row, text in enumerate(texts, first_row):
        if isinstance(text, str):
            _encoded(text, row, "text")
        elif is_missing(text):
            texts[row - first_row] = ""
        else:
            raise InvalidInput(f"row {row} is a {type(text).__name__}, but other rows are strings")
    return texts


def document_batches(documents: list[Any], pieces: int = 1) -> tuple[int, Iterator[Examples]]:
    texts = checked_documents(documents)
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    return len(texts), (
        documents_of(Strings.of(texts[start:stop])) for start, stop in cuts_by_size(sizes, pieces)
    )


def record_batches(
    rows: list[Any], pieces: int = 1, layout: Layout = Layout.RECORDS
) -> tuple[int, Iterator[Examples]]:
    batches: list[Fields] = []
    start, most = 0, most_rows(len(rows), pieces)
    while start < len(rows):
        some = rows[start : start + (min(2 * batches[-1].rows, most) if batches else most)]
        batches.append(_flat_records(some, layout) or records(some, start, layout))
        start += batches[-1].rows
    return len(rows), iter(batches)


def _flat_records(rows: list[Any], layout: Layout) -> Fields | None:
    """`records` without a step of Python for each value. None unless all are sound texts, numbers or None."""
    if len(rows) < _MANY_ROWS or set(map(type, rows)) != {dict}:
        return None
    offsets = np.fromiter(chain([0], map(len, rows)), np.int64, len(rows) + 1).cumsum()
    rows = rows[: np.searchsorted(_CELL_BYTES * offsets, BATCH_BYTES)]
    offsets, values = offsets[: len(rows) + 1], list(chain.from_iterable(map(dict.values, rows)))
    types, type_of = _numbered_by_row(list(map(type, values)), len(rows))
    if not values or not _NUMBERS.issuperset(set(types) - {str, type(None)}):
        return None
    is_text = np.array([kind is str for kind in types])[type_of]
    is_number = np.array([kind in _NUMBERS for kind in types])[type_of]
    objects, keys = np.fromiter(values, object, len(values)), list(chain.from_iterable(rows))
    texts, lengths = objects[is_text].tolist(), np.zeros(len(values) + 1, np.int64)
    lengths[1:][is_text] = np.fromiter(map(len, texts), np.int64, len(texts))
    if (fitting := np.searchsorted(lengths.cumsum()[offsets], BATCH_BYTES)) < len(rows):
        return _flat_records(rows[:fitting], layout)
    is_kept, numbers = is_text | is_number, np.full(len(values), np.nan)
    names, fields = _numbered_by_row(
        keys if is_kept.all() else list(compress(keys, is_kept.tolist())), len(rows)
    )
    if set(map(type, names)) != {str}:
        return None
    with contextlib.suppress(Error, OverflowError, UnicodeEncodeError):  # `records` says where the fault is
        numbers[is_number], (utf8, text_offsets) = objects[is_number], Strings.of(texts)
        if np.float64 in types and np.isnan(numbers[type_of == types.index(np.float64)]).any():
            return None  # `records` leaves such a cell out
        text_offsets = text_offsets[np.append(0, is_text[is_kept].cumsum())]
        cells = Cells(
            frozen(np.append(0, is_kept.cumsum())[offsets], np.int64),
            fields,
            frozen(numbers[is_kept], np.float64),
            Strings(utf8, frozen(text_offsets, np.int64)),
        )
        (batch := Fields(len(rows), layout, tuple(names), cells=cells)).check()
        return batch
    return None


def records(rows: Sequence[Any], first_row: int, layout: Layout = Layout.RECORDS) -> Fields:
    """As many of the dicts as fill one batch."""
    fields: dict[str, int] = {}
    offsets, positions, values, text_offsets = [0], [], [], [0]
    utf8 = bytearray()
    for row, record in enumerate(rows, first_row):
        if type(record) is not dict and not isinstance(record, Mapping):
            if not is_missing(record):
                raise InvalidInput(f"row {row} is a {type(record).__name__}, but other rows are dicts")
            record = {}
        for key, given in record.items():
            plain = type(given) in _PLAIN and type(key) is str
            for name, value in ((key, given),) if plain else _flattened(str(key), given, row, 0):
                if isinstance(value, str):
                    utf8 += _encoded(value, row, name)
                    value = math.nan
                elif value in _INFINITE:
                    raise InvalidInput(f"row {row}, field {name!r}: the value is infinite")
                if name not in fields:
                    check_name(name, f"row {row}: the field name")
                    fields[name] = len(fields)
                positions.append(fields[name])
                values.append(value)
                text_offsets.append(len(utf8))
        offsets.append(len(values))
        if len(utf8) + _CELL_BYTES * len(values) >= BATCH_BYTES:
            break
    cells = Cells(
        _packed(offsets, "q", np.int64),
        _packed(positions, "I", np.uint32),
        _packed(values, "d", np.float64),
        Strings(np.frombuffer(bytes(utf8), np.uint8), _packed(text_offsets, "q", np.int64)),
    )
    return Fields(len(offsets) - 1, layout, tuple(fields), cells=cells)


def _flattened(name: str, value: Any, row: int, depth: int) -> Iterator[tuple[str, str | float]]:
    """Nested dicts get dotted names. A list's strings share its name, and its other items get their position."""
    if depth > MAX_NESTING:
        raise LimitExceeded(f"row {row}, field {name[:60]!r}: values may nest {MAX_NESTING} deep at most")
    if isinstance(value, str) or (type(value) is int and abs(value) < 1e300):
        yield name, value
    elif is_missing(value):
        return
    elif isinstance(value, uuid.UUID | enum.Enum | PurePath) or type(value).__name__ in (
        "Interval",
        "Period",
    ):
        yield name, str(value)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flattened(f"{name}.{key}", item, row, depth + 1)
    elif isinstance(value, list | tuple | set | frozenset) or (isinstance(value, np.ndarray) and value.ndim):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        for position, item in enumerate(items):
            yield from _flattened(
                name if isinstance(item, str) else f"{name}.{position}", item, row, depth + 1
            )
    else:
        yield name, _number(name, value, row)


def _number(name: str, value: Any, row: int) -> float:
    """Moments and spans of time count in seconds; a moment without a zone is taken as UTC."""
    if isinstance(value, np.datetime64):
        value = value - np.datetime64(0, "s")
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
        try:
            return float(value)
        except OverflowError:
            return math.inf
    if isinstance(value, datetime.datetime):
        return value.timestamp() if value.tzinfo else (value - _EPOCH).total_seconds()
    if isinstance(value, datetime.date):
        return (value - _EPOCH.date()).total_seconds()
    if isinstance(value, datetime.time):
        return value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 1e6
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    raise InvalidInput(f"row {row}, field {name!r}: a {type(value).__name__} is neither text nor a number")
