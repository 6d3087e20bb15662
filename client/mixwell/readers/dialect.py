"""How a text table sets its fields apart: where its records end, and what their cells are."""

import csv
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mixwell.readers.source import MAX_RECORD_BYTES, Block

COMMENT_MARKS = "#", "%"
_QUOTED = r'"(?:[^"]++|"")*+"'
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


@dataclass
class Record:
    line: int
    text: str
    cells: list[str] | None  # None where its quotes are wrong

    @property
    def is_blank(self) -> bool:
        return self.cells is not None and not any(map(str.strip, self.cells))

    @property
    def starts_with_count(self) -> bool:
        """Whether its # stands for "number", as in the name "# of rooms"."""
        return bool(self.cells and self.cells[0].lower().startswith("# of "))

    @functools.cached_property
    def names(self) -> list[str]:
        """Its cells as a header's, which NumPy writes as a comment."""
        cells = [cell.strip() for cell in self.cells or ()]
        if cells and re.match(r"#\s", self.text) and not self.starts_with_count:
            return (
                cells[1:] if cells[0] == "#" and self.text[1] == " " else [cells[0][1:].strip(), *cells[1:]]
            )
        return cells

    @functools.cached_property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells or ())


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # a space stands for any run of spaces and tabs
    quoted: bool = True  # whether a field in quotes may hold delimiters and line breaks

    @functools.cached_property
    def _record(self) -> re.Pattern[str]:
        delimiter, padding = re.escape(self.delimiter), "" if self.delimiter == " " else " *+"
        field = rf'(?:{padding}{_QUOTED}{padding}|(?!{padding}")[^{delimiter}\n]*+)'
        return re.compile(rf"{field}(?:{delimiter}{field})*+\n")

    @functools.cached_property
    def _whole_records(self) -> re.Pattern[bytes]:
        delimiter = re.escape(self.delimiter)
        at_start = rf"(?:(?<![^{delimiter}\n])|(?<=[{delimiter} ] ))"
        return re.compile(rf'(?:[^"\n]*+(?:(?:{at_start}{_QUOTED}|(?!{at_start})")[^"\n]*+)*+\n)*+'.encode())

    def end_of_records(self, data: bytes) -> int:
        """Where the last record ends whose quotes are all closed."""
        quotes = self._regular_quotes(data)
        if quotes is None:
            whole = self._whole_records.match(data)
            return whole.end() if whole else 0
        end = len(data)
        while (before := int(quotes.searchsorted(end))) % 2:
            end = data.rfind(b"\n", 0, quotes[before - 1]) + 1
        return end

    def as_standard(self, data: bytes) -> bytes | None:
        """Whole records without spaces around their quoted fields, or None if a field's quotes are wrong."""
        if not self.quoted or ((quotes := self._regular_quotes(data)) is not None and len(quotes) % 2 == 0):
            return data
        if not re.fullmatch(f"(?:{self._record.pattern})*+".encode(), data):
            return None
        if self.delimiter == " " or not (b' "' in data or b'" ' in data):
            return data
        padded = rf"(?<![^{re.escape(self.delimiter)}\n]) *+({_QUOTED}) *+"
        return b"".join(re.split(padded.encode(), data))

    def _regular_quotes(self, data: bytes) -> np.ndarray | None:
        """Their places, if they open and close fields by turns. A doubled one closes and opens."""
        if b'"' not in data:
            return np.empty(0, int)
        octets = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(octets == ord('"'))
        # Before the first byte comes the last, which is a line feed.
        outside = octets[np.append(quotes[::2] - 1, quotes[1::2] + 1)].tobytes()
        return None if outside.translate(None, f'{self.delimiter}"\n'.encode()) else quotes

    def tidied(self, data: bytes) -> bytes:
        if self.delimiter != " ":
            return data
        data = data.replace(b"\t", b" ")
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")

    def records(self, block: Block) -> Iterator[Record]:
        line, text = block.first_line, block.data.decode()
        start = 0
        while start < len(text):
            record = text[start : text.index("\n", start) + 1]
            cells: list[str] | None = None
            if not self.quoted or '"' not in record:
                cells = record[:-1].split(self.delimiter)
            elif whole := self._record.match(text, start):
                record = whole[0]
                cells = next(csv.reader([record], delimiter=self.delimiter, skipinitialspace=True))
            yield Record(line, record, cells)
            line, start = line + record.count("\n"), start + len(record)
