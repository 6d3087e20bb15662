"""A file or standard input, unzipped, as blocks of whole lines in UTF-8."""

import codecs
import contextlib
import gzip
import itertools
import os
import re
import select
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
import pyarrow as pa

from mixwell.readers.options import Format, ReadOptions
from mixwell_core.errors import InvalidInput, LimitExceeded, NotFound

BLOCK_BYTES = 4 << 20
MAX_RECORD_BYTES = 64 << 20
_TAIL_BYTES, _CACHED_BYTES = 1 << 16, 1 << 18
# A pipe that pauses ends its block early, once there are enough lines to tell the columns' types from.
_PAUSE_SECONDS = 0.5
_FEWEST_LINES = 1000
_NOT_READ = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"BZh91AY": "compressed with bzip2; pipe it through bzcat",
    b"\xfd7zXZ": "compressed with xz; pipe it through xzcat",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; pipe it through zstdcat",
    b"MATLAB 5": "a MATLAB file; save it as Matrix Market or CSV",
}
_SUFFIXES: dict[str, Format] = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "csv"}
_NO_DATE = r"(?!\S*\d[-.]\d+[-.]\d)"  # with a time after it, one looks like a label and a pair
_SVMLIGHT_LINE = re.compile(rf"[ \t]*{_NO_DATE}[-+.,\deE]*([ \t]+qid:\d+)?([ \t]+\d+:\S+)*[ \t]*")
_UTF_16 = re.compile(rb"(\x00)?(?:[^\x00]\x00){3}")  # without a byte-order mark, and read as UTF-8
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?")


class Block(NamedTuple):
    first_line: int  # counted from 1
    data: bytes  # valid UTF-8 that ends in a line feed, and has no carriage return
    end_line: int = 0  # of a block straight from a source: where the next one starts


class Source:
    """`-` is standard input. A source is read once."""

    def __init__(self, path: str | os.PathLike[str], options: ReadOptions | None = None) -> None:
        self.options = options or ReadOptions()
        self.name = "standard input" if path == "-" else os.fspath(path)
        self.block_bytes = BLOCK_BYTES
        self._parts = contextlib.ExitStack()
        with self._reading():
            self._file = open(0 if path == "-" else path, "rb", closefd=path != "-")  # noqa: SIM115
            # Closing a pipe would wait for a thread that is blocked in reading it.
            self.size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else None
            if self.size is not None:
                self._parts.callback(self._file.close)
        try:
            with self._reading():
                is_zipped = self._file.peek(2).startswith(b"\x1f\x8b")
                self._bytes = gzip.GzipFile(fileobj=self._file) if is_zipped else self._file
                self._blocks = self._whole_lines()
                self.format = self.options.format or self._format(self._bytes.peek(8))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._parts.close()

    def error(self, place: str, cause: str) -> InvalidInput:
        return InvalidInput(f"{self.name}, {place}: {cause}")

    def fraction_read(self) -> float | None:
        return self._file.tell() / self.size if self.size else None

    def blocks(self) -> Iterator[Block]:
        return self._blocks

    def head(self, size: int = 1 << 18) -> str:
        """The text of the first block's first bytes. It stays to be read."""
        first = next(self._blocks, None)
        if first is None:
            raise InvalidInput(f"{self.name} is empty")
        self._blocks = itertools.chain([first], self._blocks)
        return first.data[:size].decode(errors="ignore")  # the cut may split a character

    def seekable(self) -> IO[bytes]:
        """The unzipped bytes, for a format that is not read in order."""
        if self._bytes is self._file and self.size is not None:
            return self._file
        copy = self._parts.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with self._reading():
            shutil.copyfileobj(self._bytes, copy)
            copy.seek(0)
        return copy

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidInput(f"{self.name} is a damaged or unfinished gzip file ({error})") from None
        except OSError as error:
            kind = NotFound if isinstance(error, FileNotFoundError) else InvalidInput
            raise kind(f"cannot read {self.name}: {error.strerror}") from None

    def _format(self, magic: bytes) -> Format:
        if magic.startswith(b"PAR1"):
            return "parquet"
        for start, what in _NOT_READ.items():
            if magic.startswith(start):
                raise InvalidInput(f"{self.name} is {what}")
        text = self.head()
        if text.lstrip()[:14].lower() == "%%matrixmarket":
            return "mtx"
        lines = [line for line in text.split("\n", 100)[:-1] if line.strip()] or [text]
        lines = [line for line in lines if not line.lstrip().startswith(("#", "%", "//"))] or lines
        if re.match(r'\s*(\[\s*)?\{\s*["}]', "\n".join(lines[:3])):
            return "jsonl"
        for suffix in Path(self.name.lower()).suffixes[-2:]:
            if suffix in _SUFFIXES:
                return _SUFFIXES[suffix]
        rows = [line.partition("#")[0] for line in lines]
        pairs = [row for row in rows if ":" in row and _SVMLIGHT_LINE.fullmatch(row)]
        is_svmlight = any(not _TIME_OF_DAY.fullmatch(pair) for row in pairs for pair in row.split()[1:])
        return "svmlight" if is_svmlight and self.options.delimiter is None else "csv"

    def _read(self, lines_so_far: int) -> tuple[bytes, bool]:
        """Some bytes, and whether they are the last."""
        with self._reading():
            if self._bytes is not self._file:
                return (whole := self._bytes.read(self.block_bytes)), len(whole) < self.block_bytes
            if self.size is not None:
                # Stopping at the end of a line spares the block a copy.
                start = self.block_bytes - min(_TAIL_BYTES, self.block_bytes)
                tail = os.pread(self._file.fileno(), self.block_bytes - start, self._file.tell() + start)
                wanted = start + (tail.rfind(b"\n") + 1 or self.block_bytes - start)
                return self._file.read(wanted), not self._file.peek(1)
            data = bytearray()
            while len(data) < self.block_bytes:
                if not (more := self._file.read1(self.block_bytes - len(data))):
                    return bytes(data), True
                data += more
                if lines_so_far < _FEWEST_LINES:
                    lines_so_far += more.count(b"\n")
                if (
                    lines_so_far >= _FEWEST_LINES
                    and not select.select([self._file], [], [], _PAUSE_SECONDS)[0]
                ):
                    break
            return bytes(data), False

    def _transcoder(self) -> codecs.IncrementalDecoder | None:
        """None for UTF-8, which needs none."""
        encoding = self.options.encoding
        try:
            "".encode(encoding)
        except LookupError:
            raise InvalidInput(f"--encoding {encoding!r} is not a known text encoding") from None
        return None if codecs.lookup(encoding).name == "utf-8" else codecs.getincrementaldecoder(encoding)()

    def _whole_lines(self) -> Iterator[Block]:
        transcoder, line, unfinished, is_last = self._transcoder(), 1, b"", False
        try:
            while not is_last:
                data, is_last = self._read(line)
                if transcoder:
                    data = transcoder.decode(data, final=is_last).encode()
                data, unfinished = _cut_after_lines(unfinished, data, is_last)
                if line == 1:
                    data = self._without_mark(data)
                if len(unfinished) > MAX_RECORD_BYTES:
                    raise LimitExceeded(
                        f"{self.name}, line {line}: a line may have {MAX_RECORD_BYTES >> 20} MiB at most"
                    )
                if data:
                    _check_utf8(data)
                    yield Block(line, data, line := line + _count_lines(data))
        except UnicodeError as error:
            encoding = self.options.encoding
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(encoding, "ignore").count("\n")
            raise self.error(
                f"line {line}",
                f"the text is not {encoding.upper()}; name its encoding with --encoding, such as cp1252 or utf-16",
            ) from None

    def _without_mark(self, start: bytes) -> bytes:
        if wide := _UTF_16.match(start):
            name = "utf-16-be" if wide[1] else "utf-16-le"
            raise self.error("line 1", f"the text seems to be UTF-16; say --encoding {name}")
        return start.removeprefix(codecs.BOM_UTF8)


def _cut_after_lines(unfinished: bytes, more: bytes, is_last: bool) -> tuple[bytes, bytes]:
    """The lines that are now whole, each ended by a line feed, and the rest."""
    # A carriage return at the very end may be half of a line's end.
    end = len(more) if is_last else more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1
    if not (end or is_last):
        return b"", unfinished + more
    lines = unfinished + more[:end]
    if b"\r" in lines:
        lines = lines.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return lines + b"\n" if lines and not lines.endswith(b"\n") else lines, more[end:]


def _count_lines(data: bytes) -> int:
    """Several times faster than `data.count`."""
    octets = np.frombuffer(data, np.uint8)
    pieces = (octets[start : start + _CACHED_BYTES] for start in range(0, len(data), _CACHED_BYTES))
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


def _check_utf8(data: bytes) -> None:
    bounds = np.array([0, len(data)], np.int64)
    try:
        pa.LargeStringArray.from_buffers(1, pa.py_buffer(bounds), pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        data.decode()  # which is slower, but says where
