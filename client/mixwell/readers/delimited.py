"""CSV, TSV and their kin as columns of text.

Arrow parses each block. One that it refuses, or that may hold a comment or an empty row, is walked
record by record, which skips those lines and finds the place and cause of any fault.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mixwell.readers.cells import MISSING_NUMBERS, looks_numeric
from mixwell.readers.dialect import COMMENT_MARKS, Dialect, Record
from mixwell.readers.layout import find_layout
from mixwell.readers.rows import Rows, columns_of
from mixwell.readers.source import MAX_RECORD_BYTES, Block, Source
from mixwell_core.errors import InvalidInput

_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # such as #DIV/0! or #NAME?
# Arrow parses a piece at a time, fastest one that stays in the cache. Each column of each piece has a fixed cost.
_PIECE_BYTES, _PIECE_BYTES_A_COLUMN = 1 << 19, 1 << 12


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
        dialect, line, unfinished = self.layout.dialect, self.layout.first_line, b""
        for block in self._source.blocks():
            data = unfinished + dialect.tidied(block.data)
            if block.first_line == 1:
                data = data.split(b"\n", line - 1)[-1]
            end = dialect.end_of_records(data)
            if len(data) - end > MAX_RECORD_BYTES:
                end = len(data)  # a quote was left open, which the parser will report
            if end:
                yield partial(self._parse, Block(line, data[:end]))
            unfinished = data[end:]
            line = block.end_line - unfinished.count(b"\n")
        if unfinished:
            yield partial(self._parse, Block(line, unfinished))

    def _parse(self, block: Block) -> Rows:
        dialects = [self.layout.dialect]
        if dialects[0].delimiter == "\t" and b'"' in block.data:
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
        if (data := dialect.as_standard(block.data)) is None:
            return None
        block, numbers = block._replace(data=data), self._numbers
        columns = self._columns(dialect, block, numbers)
        if columns is None and numbers:
            columns = self._columns(dialect, block, frozenset())
            if columns is not None:
                self._numbers = frozenset()  # this file spells its numbers in ways that Arrow does not know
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

    def _columns(self, dialect: Dialect, block: Block, numbers: Collection[str]) -> list[pa.Array] | None:
        """Delimiters at the end of each line make further columns, which must be empty."""
        width, has_quotes = len(self.names), dialect.quoted and b'"' in block.data
        first = next(dialect.records(Block(1, block.data[: block.data.index(b"\n") + 1])))
        kinds = [pa.float64() if name in numbers else pa.string() for name in self.names]
        kinds += [pa.string()] * (len(first.cells or ()) - width)
        names = list(map(str, range(len(kinds))))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block.data),
                pyarrow.csv.ReadOptions(
                    use_threads=block.first_line == self.layout.first_line,  # later blocks run side by side
                    block_size=max(_PIECE_BYTES, _PIECE_BYTES_A_COLUMN * width),
                    column_names=names,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter, quote_char=has_quotes and '"', newlines_in_values=has_quotes
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict(zip(names, kinds, strict=True)),
                    null_values=list(MISSING_NUMBERS),
                    decimal_point=self._decimal,
                ),
            )
        except pa.ArrowException:
            return None
        columns = list(columns_of(table).values())
        return None if any(map(_has_text, columns[width:])) else columns[:width] or None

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


def _has_text(column: pa.Array) -> bool:
    return bool(pc.max(pc.binary_length(column)).as_py())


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
