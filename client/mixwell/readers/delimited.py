"""CSV, TSV and their kin as columns of text.

DuckDB parses each block strictly. One that it refuses, or that may hold a comment or an empty row, is walked
record by record, which skips those lines and finds the place and cause of any fault.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from mixwell.readers.cells import looks_numeric
from mixwell.readers.dialect import COMMENT_MARKS, Dialect, Record, find_layout
from mixwell.readers.rows import Rows, duckdb_on_bytes, literal
from mixwell.readers.source import MAX_RECORD_BYTES, Block, Source
from mixwell_core.errors import InvalidInput

_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # such as #DIV/0! or #NAME?


class _Fault(Exception):
    def __init__(self, line: int, cause: str) -> None:
        self.line, self.cause = line, cause


class Delimited:
    def __init__(self, source: Source, known_names: Collection[str]) -> None:
        self._source, self._numbers, self._decimal = source, frozenset[str](), "."
        self.layout = layout = find_layout(source, known_names)
        self.has_header = layout.header is not None
        header = layout.header or [""] * layout.width
        self.names = [name or f"column {position}" for position, name in enumerate(header, 1)]
        self._untyped = frozenset(self.names)
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise source.error(
                f"line {layout.first_line - 1}", f"the header names {repeated[0]!r} more than once"
            )
        # Files that were joined with `cat` each bring their header. A lone word or a number may be data.
        is_distinct = len(header) > 1 and header[-1] and not looks_numeric(header[-1])
        self._header_again = header if is_distinct else None

    def expect_numbers(self, names: Collection[str], decimal: str) -> None:
        """Later blocks may give these columns as numbers, which spares making their text."""
        self._numbers, self._decimal = frozenset(names), decimal

    def tasks(self) -> Iterator[Callable[[], Rows]]:
        """Each parses one block, on any thread."""
        dialect, line, unfinished = self.layout.dialect, self.layout.first_line, ""
        for block in self._source.blocks():
            text = unfinished + dialect.tidied(block.text)
            if block.first_line == 1:
                text = text.split("\n", line - 1)[-1]
            end = dialect.end_of_records(text)
            if len(text) - end > MAX_RECORD_BYTES:
                end = len(text)  # a quote was left open, which the parser will report
            if end:
                yield partial(self._parse, Block(line, text[:end]))
            unfinished = text[end:]
            line = block.end_line - unfinished.count("\n")
        if unfinished:
            yield partial(self._parse, Block(line, unfinished))

    def _parse(self, block: Block) -> Rows:
        dialects = [self.layout.dialect]
        if dialects[0].delimiter == "\t" and '"' in block.text:
            # If each line is a whole row, then a quote that opens in one and closes in another is mere text.
            dialects.insert(0, replace(dialects[0], quoted=False))
        faults = []
        for dialect in dialects:
            try:
                rows = self._in_bulk(dialect, block) or self._by_record(dialect, block)
            except _Fault as fault:
                faults.append(fault)
                continue
            if not dialect.quoted:
                rows.columns = {name: _unquoted(column) for name, column in rows.columns.items()}
            return rows
        furthest = max(faults, key=lambda fault: fault.line)
        raise self._source.error(f"line {furthest.line}", furthest.cause)

    def _in_bulk(self, dialect: Dialect, block: Block) -> Rows | None:
        # DuckDB allows only one space before an opening quote.
        if (
            dialect.quoted
            and '"' in block.text
            and re.search(f'{re.escape(dialect.delimiter)}  +"[^"]', block.text)
        ):
            return None
        data, numbers = block.text.encode(), self._numbers
        columns = self._columns(dialect, data, numbers)
        if columns is None and numbers:
            columns = self._columns(dialect, data, frozenset())
            if columns is not None:
                self._numbers = frozenset()  # this file spells its numbers in ways that DuckDB does not know
        if columns is None or _has_blank_row(columns) or _may_have_comment(columns[0]):
            return None
        if self._may_repeat_header(columns):
            return None
        return Rows(
            len(columns[0]),
            dict(zip(self.names, columns, strict=True)),
            lambda row: self._by_record(dialect, block).place(row),
            self._untyped,
        )

    def _columns(self, dialect: Dialect, data: bytes, numbers: Collection[str]) -> list[pa.Array] | None:
        types = {f"c{at}": "DOUBLE" if name in numbers else "VARCHAR" for at, name in enumerate(self.names)}
        texts = [column for column, kind in types.items() if kind == "VARCHAR"]
        quote = '"' if dialect.quoted else ""
        settings = (
            f"columns = {types}, delim = {literal(dialect.delimiter)}, quote = '{quote}', escape = '{quote}', "
            "new_line = '\\n', auto_detect = false, header = false, strict_mode = true, "
            f"max_line_size = {len(data) + 16}, buffer_size = {len(data) + 32}"
        )
        if numbers:
            settings += f", decimal_separator = '{self._decimal}', nullstr = ['', 'NA']"
            settings += f", force_not_null = {texts}" if texts else ""
        try:
            with duckdb_on_bytes(data) as (database, path):
                table = database.sql(f"FROM read_csv('{path}', {settings})").to_arrow_table()
        except duckdb.Error:
            return None
        return [column.combine_chunks() for column in table.columns]

    def _by_record(self, dialect: Dialect, block: Block) -> Rows:
        width, lines, rows, comments, headers = len(self.names), [], [], 0, 0
        for record in dialect.records(block):
            cells = record.cells
            if cells and self._is_header(cells):
                headers += 1
            elif record.text.startswith(COMMENT_MARKS) and self._is_comment(record):
                comments += 1
            elif cells is None:
                raise _Fault(
                    record.line,
                    'a field starts with a quote but does not end with one; inside quotes, write a quote as ""',
                )
            elif record.is_blank and not (width == 1 and '"' in record.text):  # "" is a lone empty cell
                continue
            elif len(cells) < width or any(map(str.strip, cells[width:])):
                fields = "field" if len(cells) == 1 else "fields"
                fix = f"; a field that holds {dialect.delimiter!r} needs quotes" if len(cells) > width else ""
                raise _Fault(
                    record.line,
                    f"{record.text.strip()[:60]!r} has {len(cells)} {fields}, but the table has {width}{fix}",
                )
            else:
                lines.append(record.line)
                rows.append(cells[:width])
        columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        found = Rows(
            len(rows),
            dict(zip(self.names, columns, strict=False)),
            lambda row: f"line {lines[row]}",
            self._untyped,
            skipped=+Counter(comment=comments),
        )
        found.skipped += Counter({"repeated header": headers})
        return found

    def _may_repeat_header(self, columns: list[pa.Array]) -> bool:
        header, last = self._header_again, columns[-1]
        if header is None or any(column.type == pa.float64() for column in columns):
            return False
        return pc.equal(pc.utf8_trim_whitespace(last), header[-1]).true_count > 0

    def _is_header(self, cells: list[str]) -> bool:
        header = self._header_again
        if header is None or len(cells) < len(header) or cells[len(header) - 1].strip() != header[-1]:
            return False
        return [cell.strip().lstrip("\ufeff").strip('"') for cell in cells[: len(header)]] == header

    def _is_comment(self, record: Record) -> bool:
        """A hashtag or a colour may start a row."""
        comments = self._source.options.comments
        if comments is not None:
            return comments
        delimiter, surplus = self.layout.dialect.delimiter, len(record.cells or ()) - len(self.names)
        # #3 may be an id, and a text that starts with a hashtag may lack its quotes.
        may_be_row = delimiter != " " and record.text[0] == "#" and record.text[1].isalnum()
        if self.layout.first_is_numeric and not _SPREADSHEET_ERROR.match(record.text):
            if may_be_row and self.has_header and not surplus and record.text[1].isdigit():
                raise self._ambiguous(record)
            return True
        if may_be_row and surplus > 0:
            raise self._ambiguous(record)
        if surplus or delimiter == record.text[1] == " ":
            return True
        if record.text.startswith("# "):
            raise self._ambiguous(record)
        return False

    def _ambiguous(self, record: Record) -> InvalidInput:
        return self._source.error(
            f"line {record.line}",
            f"{record.text.strip()[:60]!r} may be a comment or a row; say which with --comments or --no-comments",
        )


def _has_blank_row(columns: list[pa.Array]) -> bool:
    blank = None
    for column in columns:
        empty = column.is_null()
        if column.type != pa.float64():
            empty = pc.or_kleene(
                empty, pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))
            )
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return False
    return True


def _may_have_comment(first: pa.Array) -> bool:
    if first.type == pa.float64():
        return False
    return any(pc.any(pc.starts_with(first, mark)).as_py() for mark in COMMENT_MARKS)


def _unquoted(texts: pa.Array) -> pa.Array:
    if texts.type == pa.float64():
        return texts
    is_quoted = pc.match_substring_regex(texts, '^"([^"]|"")*"$')
    if not pc.any(is_quoted).as_py():
        return texts
    return pc.if_else(
        is_quoted, pc.replace_substring(pc.utf8_slice_codeunits(texts, 1, -1), '""', '"'), texts
    )
