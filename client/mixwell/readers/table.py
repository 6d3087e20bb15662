"""Any table as typed columns, a block at a time. No row is dropped and no column changes its type unannounced."""

import contextlib
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator

import pyarrow.compute as pc

from mixwell.readers.cells import looks_numeric
from mixwell.readers.columns import ColumnTypes, Kind
from mixwell.readers.delimited import Delimited
from mixwell.readers.jsonlines import JsonLines
from mixwell.readers.parquet import Parquet
from mixwell.readers.rows import Rows, folded, in_parallel
from mixwell.readers.source import Source
from mixwell_core.errors import InvalidInput

_TOTALS = "total", "totals", "sum", "grand total"


def find_name(wanted: str, names: Collection[str]) -> str | None:
    """The name itself, or the only one that differs from it just in case and spaces."""
    if wanted in names:
        return wanted
    alike = [name for name in names if folded(name) == folded(wanted)]
    return alike[0] if len(alike) == 1 else None


class Table:
    """A header above columns of text is known by the `known_names`, which the user gave, or the `expected` ones."""

    def __init__(
        self, source: Source, known_names: Collection[str] = (), expected: Collection[str] = ()
    ) -> None:
        self.source, self._options = source, source.options
        named = [
            name
            for name in (*known_names, *self._options.text, *self._options.number, *self._options.ignore)
            if isinstance(name, str)
        ]
        self._parser: Delimited | JsonLines | Parquet
        if source.format == "csv":
            self._parser = Delimited(source, [*named, *expected])
        elif source.format == "jsonl":
            self._parser = JsonLines(source, named, expected)
        elif source.format == "parquet":
            self._parser = Parquet(source)
        else:
            raise InvalidInput(
                f"{source.name} is in {source.format} format, which is not a table with columns"
            )
        self.has_header = self._parser.has_header
        self.rows_read = 0
        self.skipped = Counter[str]()  # lines, by what they were
        layout = self._parser.layout if isinstance(self._parser, Delimited) else None
        if layout:
            self.skipped += Counter(title=layout.titles, comment=layout.comments)
        self._types = ColumnTypes(
            source, has_semicolons=layout is not None and layout.dialect.delimiter == ";"
        )
        self.treatment = self._types.treatment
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
            rows.raw, rows.columns = rows.columns, self._types.typed(rows, kinds)
            self.rows_read += rows.count
            yield rows

    def _parsed_ahead(self, spelt: Collection[str]) -> Iterator[Rows]:
        """Starts once the first block has settled the columns' types."""
        if isinstance(self._parser, Delimited):
            names, mark = self._types.plain_numbers()
            self._parser.expect_numbers({*names} - {*spelt}, mark)
        yield from in_parallel(self._tasks, self.source)

    def _check_total(self, rows: Rows) -> None:
        """A spreadsheet's last row may be its sums."""
        if self.source.format != "csv" or self.names[0] in self._kinds:
            return
        first = rows.columns[self.names[0]]
        if folded(title := str(first[-1].as_py())).rstrip(":") not in _TOTALS:
            return
        others = [
            cell for name in self.names[1:] if (cell := str(rows.columns[name][-1].as_py() or "").strip())
        ]
        if others and all(map(looks_numeric, others)) and pc.sum(pc.equal(first, title)).as_py() == 1:
            raise self.source.error(
                rows.place(rows.count - 1),
                f"{title!r} seems to start a row of totals; delete it, or keep it with --text 1",
            )
