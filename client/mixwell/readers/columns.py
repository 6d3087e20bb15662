"""Gives each column of a table its type. Its first values settle that, and later blocks keep to it."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from mixwell.readers import cells
from mixwell.readers.cells import Misfit, Numbers, Reading
from mixwell.readers.rows import Rows
from mixwell.readers.source import Source

# "as is" keeps a typed format's values, and only trims text.
Kind = Literal["number", "text", "as is", "ignored"]
_NOTED_RECORDS = 1000  # of a block, whose nested fields are named in the treatment


class ColumnTypes:
    """A table with semicolons may have decimal commas, so that 1.234 is no evident number there."""

    def __init__(self, source: Source, has_semicolons: bool) -> None:
        self._source, self._options, self._has_semicolons = source, source.options, has_semicolons
        self.treatment: dict[str, str] = {}  # of each column, in words
        self._readings: dict[str, Reading | None] = {}  # None is text
        given = self._options.missing
        self._missing_texts = cells.MISSING_TEXTS if given is None else given
        self._missing_numbers = cells.MISSING_NUMBERS if given is None else {*cells.MISSING_NUMBERS, *given}

    def typed(self, rows: Rows, kinds: Mapping[str, Kind | None]) -> dict[str, pa.Array]:
        """The columns that are not ignored."""
        columns, evidence = {}, functools.cache(lambda: _evident_marks(rows, kinds))
        for name, kind in kinds.items():
            if kind == "ignored":
                self.treatment[name] = kind
                continue
            try:
                columns[name] = self._typed(name, rows.columns[name], kind, name in rows.untyped, evidence)
            except Misfit as misfit:
                raise self._source.error(f"{rows.place(misfit.row)}, column {name!r}", misfit.cause) from None
        nested = [path.partition(".")[0] for path in rows.inner]
        for record in (rows.extras or [])[:_NOTED_RECORDS]:
            nested += [name for name, value in record.items() if value and isinstance(value, dict | list)]
        self.treatment |= dict.fromkeys(nested, "nested")
        return columns

    def plain_numbers(self) -> tuple[Collection[str], str]:
        """The columns so far that a parser could read as numbers by itself, and their decimal mark."""
        marks = {
            name: way.decimal
            for name, way in self._readings.items()
            if isinstance(way, Numbers) and not way.unit
        }
        if not marks or self._options.missing is not None:
            return (), "."
        [(usual, _)] = Counter(marks.values()).most_common(1)
        return [name for name, mark in marks.items() if mark == usual], usual

    def _typed(
        self, name: str, column: pa.Array, kind: Kind | None, untyped: bool, evidence: Callable[[], str]
    ) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.null_count == len(column):
            self.treatment.setdefault(name, "empty")
            return column if kind == "as is" else pa.nulls(len(column), pa.float64())
        if pa.types.is_nested(column.type):
            self.treatment[name] = "nested"
            return column
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        if kind == "as is":
            return self._text(column, untyped) if is_text else column
        if is_text and kind != "text" and name not in self._readings:
            if untyped and (found := self._evident_numbers(column)):
                self._readings[name], self.treatment[name] = found[0], str(found[0])
                return _finite(found[1])
            texts = cells.present(column, self._missing_numbers)
            if texts.null_count == len(texts):
                self.treatment.setdefault(name, "empty")
                return pa.nulls(len(column), pa.float64())
            self._readings[name] = self._choose(texts, kind == "number", untyped, evidence)
        reading = None if kind == "text" else self._readings.setdefault(name, Numbers("."))
        if reading is None:
            self._readings[name], self.treatment[name] = None, "text"
            return self._text(column, untyped)
        if not is_text:
            if not untyped:
                self.treatment[name] = "date" if pa.types.is_temporal(column.type) else "number"
            return _finite(column)
        self.treatment[name] = str(reading)
        try:
            column = reading.read(column, self._missing_numbers)
        except Misfit as misfit:
            fix = f"name it with --missing{'' if kind else ', or read the column with --text'}"
            raise Misfit(misfit.row, f"{misfit.cause}; correct it, {fix}") from None
        return _finite(column)

    def _text(self, column: pa.Array, untyped: bool) -> pa.Array:
        texts = column.cast(pa.string())
        if untyped:
            return cells.composed(cells.present(texts, self._missing_texts))
        return cells.present(texts, self._options.missing or ())

    def _evident_numbers(self, texts: pa.Array) -> tuple[Numbers, pa.Array] | None:
        """Most columns of numbers need no trial of other readings."""
        options = self._options
        if options.missing is not None or options.date_format:
            return None
        mark = options.decimal or (cells.evident_decimal(texts) if self._has_semicolons else ".")
        if mark and (values := cells.as_floats(texts, mark)) is not None and not cells.has_codes(texts):
            return None if math.isnan(values[0].as_py() or 0) else (Numbers(mark), values)
        return None

    def _choose(
        self, texts: pa.Array, numeric: bool, untyped: bool, evidence: Callable[[], str]
    ) -> Reading | None:
        date_format = self._options.date_format
        if (
            numeric
            or (untyped and (date_format or not cells.are_words(texts)))
            or (self._source.format == "jsonl" and cells.are_fractions(texts))
        ):
            return cells.choose(texts, self._decimals(texts, evidence), date_format, numeric=numeric)
        return None

    def _decimals(self, texts: pa.Array, evidence: Callable[[], str]) -> str:
        """The decimal marks that a column may use. Where its own values allow both, the other columns decide."""
        if self._options.decimal:
            return self._options.decimal
        if not self._has_semicolons and not pc.match_substring(texts, ",").true_count:
            return "."
        own = _marks_of(texts)
        return evidence() if len(own) == 2 else min(own, default=".")


def _marks_of(texts: pa.Array) -> set[str]:
    return cells.decimal_marks(cells.present(texts[:1000], cells.MISSING_NUMBERS))


def _evident_marks(rows: Rows, kinds: Mapping[str, Kind | None]) -> str:
    """Those that some column surely uses, or else both."""
    allowed = (
        _marks_of(rows.columns[name])
        for name in rows.untyped
        if kinds[name] in (None, "number") and rows.columns[name].type != pa.float64()
    )
    return "".join(sorted({marks.pop() for marks in allowed if len(marks) == 1} or ".,", reverse=True))


def _finite(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type) and (row := cells.first_row(pc.is_inf(column))) is not None:
        raise Misfit(row, "the value is infinite")
    return column
