"""Finds a text table's delimiter, width and header.

The sniffers of other libraries skip whatever rows come before the widest one, and say nothing.
"""

import itertools
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from mixwell.readers.cells import MISSING_NUMBERS, looks_numeric
from mixwell.readers.dialect import COMMENT_MARKS, Dialect, Record
from mixwell.readers.rows import folded
from mixwell.readers.source import Block, Source
from mixwell_core.errors import InvalidInput

_DELIMITERS = "\t;|,"  # the earlier one wins a tie, because commas also occur in numbers and prose
_SAMPLE_RECORDS = 200
_SAMPLE_BYTES, _FEWEST_SAMPLE_LINES = 1 << 18, 12


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    width: int
    header: list[str] | None
    first_line: int  # of the data
    titles: int  # lines above it that are neither blank, comments nor the header
    comments: int  # above it
    first_is_numeric: bool


class _Trial(NamedTuple):
    dialect: Dialect
    records: list[Record]  # none is blank
    width: int
    agreement: float  # the share of records with that width


def _tried(dialect: Dialect, sample: str) -> _Trial:
    every = dialect.records(Block(1, dialect.tidied(sample.encode())))
    records = list(itertools.islice((record for record in every if not record.is_blank), _SAMPLE_RECORDS))
    rows = [record for record in records if not record.text.startswith(COMMENT_MARKS)] or records
    widths = Counter(len(record.cells) for record in rows if record.cells)
    # In a short file, titles may outnumber the rows; a lone cell is the weakest evidence.
    width = max(widths, key=lambda width: widths[width] / (2.5 if width == 1 else 1), default=1)
    return _Trial(dialect, records, width, widths[width] / max(len(rows), 1))


def _numeric_columns(records: list[Record], width: int) -> list[bool]:
    rows = [
        record.cells
        for record in records[: 5 if width > 500 else 50]
        if record.cells and len(record.cells) == width
    ]
    columns = (
        [cell for cell in column if cell.strip() not in MISSING_NUMBERS] for column in zip(*rows, strict=True)
    )
    return [2 * sum(map(looks_numeric, cells)) > len(cells) for cells in columns] or [False] * width


def _best_trial(sample: str, delimiter: str | None) -> _Trial:
    dialects = [
        Dialect(candidate) for candidate in delimiter or _DELIMITERS if delimiter or candidate in sample
    ]
    # Tab-separated text is often written without quoting, even where a text starts with a quote.
    dialects += [replace(dialect, quoted=False) for dialect in dialects if dialect.delimiter == "\t"]
    dialects.sort(key=lambda dialect: _DELIMITERS.find(dialect.delimiter))
    trials = [_tried(dialect, sample) for dialect in dialects]
    if delimiter is None:
        trials = [trial for trial in trials if trial.width > 1 and trial.agreement >= 0.3]
        # Bars also join tags within a field, so they lose a tie unless they too set numbers apart.
        numeric = [trial for trial in trials if any(_numeric_columns(trial.records[1:], trial.width))]
        if numeric:
            trials.sort(key=lambda trial: trial.dialect.delimiter == "|" and trial not in numeric)
        spaces = _tried(Dialect(" "), sample)
        has_numbers = any(_numeric_columns(spaces.records[1:], spaces.width))
        is_padding = any(f"{trial.dialect.delimiter} " in sample for trial in trials if trial.agreement > 0.5)
        if spaces.width > 1 and (
            (has_numbers and spaces.agreement > 0.5 and not is_padding)
            or (spaces.agreement == 1 and not trials)
        ):
            trials.append(spaces)
    return max(trials, key=lambda trial: trial.agreement, default=None) or _tried(Dialect(","), sample)


def find_layout(source: Source, known_names: Collection[str]) -> Layout:
    """A row that holds one of the `known_names` is the header, even above columns of text."""
    options, size = source.options, _SAMPLE_BYTES
    text = source.head(size)
    while text.count("\n") < _FEWEST_SAMPLE_LINES and len(longer := source.head(size := 2 * size)) > len(
        text
    ):
        text = longer
    sample, delimiter = text[: text.rindex("\n") + 1], options.delimiter
    if declared := re.match(r'"?sep=([\t;|,])"?\n', sample, re.IGNORECASE):  # Excel's convention
        delimiter, sample = delimiter or declared[1], sample[declared.end() - 1 :]
    top = _Top(_best_trial(sample, delimiter), options.comments)
    if not top.rows:
        raise InvalidInput(f"{source.name} has no rows")
    header = None if options.header is False else top.header(known_names, surely=bool(options.header))
    start = header or top.first_row()
    names, width = header.names if header else None, top.used_width(header)
    if names is not None:
        names = [""] * (width - len(names)) + (names if any(names[width:]) else names[:width])
    return Layout(
        Dialect(top.delimiter),
        len(names) if names else width,
        names,
        start.line + (start.text.count("\n") if header else 0),
        sum(row.line < start.line for row in top.rows),
        sum(comment.line < start.line for comment in top.comments),
        top.numeric[0],
    )


class _Top:
    """The first records of a file, among which are its titles and its header."""

    def __init__(self, trial: _Trial, comments: bool | None) -> None:
        self.delimiter, self._records, self._width = trial.dialect.delimiter, trial.records, trial.width
        self.rows = [record for record in trial.records if not self._is_comment(record, comments)]
        self.comments = [record for record in trial.records if self._is_comment(record, comments)]
        usual = max(Counter(row.filled for row in self.rows).most_common(1), default=(0, 0))[0]
        # A spreadsheet pads its titles to the table's width, with empty cells.
        full = [row for row in self.rows if len(row.cells or ()) == trial.width and 2 * row.filled > usual]
        self._full = full or self.rows
        self.numeric = _numeric_columns(self._full[1:] or self._full, trial.width)

    def header(self, known_names: Collection[str], *, surely: bool) -> Record | None:
        first, known = self._full[0], {folded(name) for name in known_names if not looks_numeric(name)}
        # Export details or group names may fill rows above the header.
        last = [first, *itertools.takewhile(self._names_numbers, self._full[:10])][-1]
        # So may a title with a comma in it, which the space after the comma gives away.
        plain = next((row for row in self._full[:4] if f"{self.delimiter} " not in row.text), first)
        naming = [
            record
            for record in self._records
            if record.line <= max(last.line, plain.line)
            and abs(len(record.names) - self._width) <= 1
            and not known.isdisjoint(map(folded, record.names))
        ]
        if naming:
            return next((row for row in reversed(naming) if not self._recurs(row, known)), naming[0])
        if surely and not self._names_numbers(first):
            # A title does not reach the last column, as a header with unnamed columns does.
            for above in [row for row in self.rows if row.line < first.line][-1:]:
                names = above.names
                if len(names) == self._width and names[-1] and not any(map(looks_numeric, names)):
                    return above
        if surely or self._names_numbers(first) or self._names_positions(first):
            return first
        # R leaves its row names' column unnamed, and some exports end each row but the header with a delimiter.
        for above in [row for row in self.rows if row.line < first.line][-1:]:
            if above.filled == self._width - 1 > 1 and not any(map(looks_numeric, above.names)):
                return above
        return None

    def first_row(self) -> Record:
        """Without a header, only a lone piece of text is surely no row."""
        row = next(
            row
            for row in self.rows
            if row is self._full[0] or row.filled != 1 or looks_numeric("".join(row.names))
        )
        # A text may start with ##, in the first row as in any other.
        may_be_text = not self.numeric[0] and self._width > 1 and self.delimiter != " "
        for above in reversed([record for record in self._records if record.line < row.line]):
            is_full = may_be_text and len(above.cells or ()) == self._width
            if not (is_full and above in self.comments) or above.text[1].isspace():
                break
            row = above
        return row

    def used_width(self, header: Record | None) -> int:
        """Without the nameless, empty columns that a delimiter at the end of each line makes."""
        rows = [row.names for row in (*self._full, *filter(None, [header]))]
        width = self._width
        while width > 1 and not any("".join(cells[width - 1 : width]) for cells in rows):
            width -= 1
        return width

    def _is_comment(self, record: Record, comments: bool | None) -> bool:
        if not record.text.startswith(COMMENT_MARKS) or comments is False:
            return False
        is_marked = record.text[1] in "#% \t" and not record.starts_with_count
        return comments or is_marked or len(record.cells or ()) != self._width

    def _recurs(self, record: Record, known: Collection[str]) -> bool:
        """Whether the known names in it are also values of their columns, as y is in a column y of y and n."""
        below = [row.names for row in self._full if row.line > record.line and row.names != record.names]
        return all(
            any(names[at : at + 1] == [name] for names in below)
            for at, name in enumerate(record.names)
            if folded(name) in known
        )

    def _names_numbers(self, record: Record) -> bool:
        """Whether it has words where the rows below have numbers."""
        above = list(itertools.compress(record.names, self.numeric))
        words = [cell for cell in above if cell not in MISSING_NUMBERS and not looks_numeric(cell)]
        return bool(words) and len(words) >= sum(map(looks_numeric, above))

    def _names_positions(self, record: Record) -> bool:
        """Whether it is 0, 1, 2, … above fractions, as pandas writes columns that have no names."""
        numbers = list(filter(str.isdecimal, record.names))
        has_fractions = all("." in row.text for row in self._full[1:4]) and "." not in record.text
        return len(numbers) > 2 and numbers == list(map(str, range(len(numbers)))) and has_fractions
