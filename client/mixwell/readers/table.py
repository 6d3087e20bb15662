"""Any table as typed columns, a block at a time. No row is dropped and no column changes its type unannounced."""

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from mixwell.readers import cells
from mixwell.readers.cells import Misfit, Reading
from mixwell.readers.delimited import Delimited
from mixwell.readers.jsonlines import JsonLines
from mixwell.readers.parquet import Parquet
from mixwell.readers.rows import Rows, folded, in_parallel
from mixwell.readers.source import Source
from mixwell_core.errors import InvalidInput

# "as is" keeps a typed format's values, and only trims text.
Kind = Literal["number", "text", "as is", "ignored"]
_NOTED_RECORDS = 1000  # of a block, whose lists are named in the treatment


def find_name(wanted: str, names: Collection[str]) -> str | None:
    """The name itself, or the only one that differs from it just in case and spaces."""
    if wanted in names:
        return wanted
    alike = [name for name in names if folded(name) == folded(wanted)]
    return alike[0] if len(alike) == 1 else None


class Table:
    """`known_names` are columns that the caller expects, by which a header above columns of text is recognised."""

    def __init__(self, source: Source, known_names: Collection[str] = ()) -> None:
        self.source, self._options = source, source.options
        named = [
            name
            for name in (*known_names, *self._options.text, *self._options.number, *self._options.ignore)
            if isinstance(name, str)
        ]
        self._parser: Delimited | JsonLines | Parquet
        if source.format == "csv":
            self._parser = Delimited(source, named)
        elif source.format == "jsonl":
            self._parser = JsonLines(source, named)
        elif source.format == "parquet":
            self._parser = Parquet(source)
        else:
            raise InvalidInput(
                f"{source.name} is in {source.format} format, which is not a table with columns"
            )
        self.has_header = self._parser.has_header
        self.rows_read = 0
        self.skipped = Counter[str]()  # lines, by what they were
        self.treatment: dict[str, str] = {}  # of each column, in words
        self._readings: dict[str, Reading | None] = {}
        if isinstance(self._parser, Delimited):
            self.skipped += Counter(title=self._parser.layout.titles, comment=self._parser.layout.comments)
        self._has_semicolons = (
            isinstance(self._parser, Delimited) and self._parser.layout.dialect.delimiter == ";"
        )
        self._tasks = self._parser.tasks()
        for task in self._tasks:
            self._first = task()
            if self._first.count:
                break
            self.skipped += self._first.skipped
        else:
            raise InvalidInput(f"{source.name} has no rows")
        self.names = list(self._first.columns)
        source.block_bytes *= min(1 + len(self.names) // 256, 8)  # each column of each block has a fixed cost
        self._kinds: dict[str, Kind] = {self.column(name, "--text"): "text" for name in self._options.text}
        self._kinds |= {self.column(name, "--number"): "number" for name in self._options.number}
        self._kinds |= {self.column(name, "--ignore"): "ignored" for name in self._options.ignore}

    def column(self, wanted: str | int, option: str) -> str:
        """A column by its name, or by its position from 1; -1 is the last."""
        if isinstance(wanted, str) and (name := find_name(wanted, self.names)) is not None:
            return name
        with contextlib.suppress(ValueError):
            if 0 < abs(position := int(wanted)) <= len(self.names):
                return self.names[position - (position > 0)]
        listed = ", ".join(map(repr, self.names[:12])) + (", …" if len(self.names) > 12 else "")
        has = f"the columns {listed}" if self.has_header else "no header (if it has one, say --header)"
        raise InvalidInput(
            f"{option} {wanted!r} names no column: {self.source.name} has {has}. "
            f"Give a name, or a position from 1 to {len(self.names)}"
        )

    def fraction_read(self) -> float | None:
        return (
            self._parser.fraction_read if isinstance(self._parser, Parquet) else self.source.fraction_read()
        )

    def is_ignored(self, name: str) -> bool:
        return self._kinds.get(name) == "ignored"

    def read(
        self, kind_of: Callable[[str], Kind | None] = lambda _: None, spelt: Collection[str] = ()
    ) -> Iterator[Rows]:
        """Blocks whose columns are Arrow arrays: text stays text only if it spells no numbers, dates or truths.

        A column's kind is what the options say, else what `kind_of` says, else what its first values suggest.
        The `spelt` columns are also in each block's `raw`, as the file has them.
        """
        first, kind_of = self._first, functools.cache(kind_of)
        del self._first
        for rows in itertools.chain([first], self._parsed_ahead(spelt)):
            self.skipped += rows.skipped
            if not rows.count:
                continue
            kinds = {name: self._kinds.get(name) or kind_of(name) for name in rows.columns}
            self._check_total(rows)
            decimals = self._decimals(rows, kinds)
            columns = {}
            for name, kind in kinds.items():
                if kind == "ignored":
                    self.treatment[name] = kind
                    continue
                try:
                    columns[name] = self._typed(
                        name, rows.columns[name], kind, name in rows.untyped, decimals
                    )
                except Misfit as misfit:
                    raise self.source.error(
                        f"{rows.place(misfit.row)}, column {name!r}", misfit.cause
                    ) from None
            if rows.extras:
                self._note_extras(rows.extras)
            rows.raw, rows.columns = rows.columns, columns
            self.rows_read += rows.count
            yield rows

    def _note_extras(self, extras: list[dict[str, Any]]) -> None:
        for record in extras[:_NOTED_RECORDS]:
            self.treatment |= {name: "list" for name, value in record.items() if isinstance(value, list)}

    def _parsed_ahead(self, spelt: Collection[str]) -> Iterator[Rows]:
        """Starts once the first block has settled the columns' types."""
        marks = {
            name: way.decimal
            for name, way in self._readings.items()
            if isinstance(way, cells.Numbers) and not way.unit
        }
        if isinstance(self._parser, Delimited) and marks and self._options.missing is None:
            mark = Counter(marks.values()).most_common(1)[0][0]
            self._parser.expect_numbers(
                [name for name in marks if marks[name] == mark and name not in spelt], mark
            )
        yield from in_parallel(self._tasks, self.source)

    def _check_total(self, rows: Rows) -> None:
        """A spreadsheet's last row may be its sums."""
        if self.source.format != "csv" or self.names[0] in self._kinds:
            return
        first = rows.columns[self.names[0]]
        if folded(title := str(first[-1].as_py())).rstrip(":") not in (
            "total",
            "totals",
            "sum",
            "grand total",
        ):
            return
        others = [
            cell for name in self.names[1:] if (cell := str(rows.columns[name][-1].as_py() or "").strip())
        ]
        if others and all(map(cells.looks_numeric, others)) and pc.sum(pc.equal(first, title)).as_py() == 1:
            raise self.source.error(
                rows.place(rows.count - 1),
                f"{title!r} seems to start a row of totals; delete it, or keep it with --text 1",
            )

    def _decimals(self, rows: Rows, kinds: Mapping[str, Kind | None]) -> Callable[[pa.Array], str]:
        """The decimal marks that a column may use. Where its own values allow both, the other columns decide."""
        evidence: list[set[str]] = []

        def marks_of(texts: pa.Array) -> set[str]:
            return cells.decimal_marks(cells.present(texts[:1000], cells.MISSING_NUMBERS))

        def decimals(texts: pa.Array) -> str:
            if self._options.decimal:
                return self._options.decimal
            if not self._has_semicolons and not pc.match_substring(texts, ",").true_count:
                return "."
            if len(own := marks_of(texts)) < 2:
                return own.pop() if own else "."
            if not evidence:
                evidence.extend(
                    marks_of(rows.columns[name])
                    for name in rows.untyped
                    if kinds[name] in (None, "number") and rows.columns[name].type != pa.float64()
                )
            return "".join(
                sorted(
                    {mark for marks in evidence if len(marks) == 1 for mark in marks} or ".,", reverse=True
                )
            )

        return decimals

    def _evident_numbers(self, texts: pa.Array) -> tuple[cells.Numbers, pa.Array] | None:
        """Most columns of numbers need no trial of other readings."""
        options = self._options
        if options.missing is not None or options.date_format:
            return None
        mark = options.decimal or (cells.evident_decimal(texts) if self._has_semicolons else ".")
        if mark and (values := cells.as_floats(texts, mark)) is not None and not cells.has_codes(texts):
            return None if math.isnan(values[0].as_py() or 0) else (cells.Numbers(mark), values)
        return None

    def _typed(
        self,
        name: str,
        column: pa.Array,
        kind: Kind | None,
        untyped: bool,
        decimals: Callable[[pa.Array], str],
    ) -> pa.Array:
        given = self._options.missing
        missing_texts = cells.MISSING_TEXTS if given is None else given
        missing_numbers = cells.MISSING_NUMBERS if given is None else {*cells.MISSING_NUMBERS, *given}
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.null_count == len(column):
            self.treatment.setdefault(name, "empty")
            return column if kind == "as is" else pa.nulls(len(column), pa.float64())
        if pa.types.is_nested(column.type):
            self.treatment[name] = "list"
            return column
        is_text = column.type in (pa.string(), pa.large_string())

        def text() -> pa.Array:
            texts = column.cast(pa.string())
            return (
                cells.composed(cells.present(texts, missing_texts))
                if untyped
                else cells.present(texts, given or ())
            )

        if kind == "text" or (kind is None and self._readings.get(name, True) is None):
            self._readings[name], self.treatment[name] = None, "text"
            return text()
        if kind == "as is":
            return text() if is_text else column
        if untyped and is_text and name not in self._readings and (found := self._evident_numbers(column)):
            self._readings[name], column = found
            self.treatment[name], is_text = str(found[0]), False
        if is_text and name not in self._readings:
            texts = cells.present(column, missing_numbers)
            if texts.null_count == len(texts):
                self.treatment.setdefault(name, "empty")
                return pa.nulls(len(column), pa.float64())
            self._readings[name] = (
                cells.choose(texts, decimals(texts), self._options.date_format, numeric=kind == "number")
                if kind == "number"
                or (untyped and (self._options.date_format or not cells.are_words(texts)))
                or (self.source.format == "jsonl" and cells.are_fractions(texts))
                else None
            )
            return self._typed(name, column, kind, untyped, decimals)
        reading = self._readings.setdefault(name, cells.Numbers("."))
        assert reading is not None
        if is_text:
            self.treatment[name] = str(reading)
            try:
                column = reading.read(column, missing_numbers)
            except Misfit as misfit:
                fix = f"name it with --missing{'' if kind else ', or read the column with --text'}"
                raise Misfit(misfit.row, f"{misfit.cause}; correct it, {fix}") from None
        elif not untyped:
            self.treatment[name] = "date" if pa.types.is_temporal(column.type) else "number"
        if pa.types.is_floating(column.type) and (row := cells.first_row(pc.is_inf(column))) is not None:
            raise Misfit(row, "the value is infinite")
        return column
