"""The batches that a worker has acknowledged and that no commit covers yet.

On disk, a journal is a run of segments named journal-<position of the first batch, in hex>:

    segment = b"MWJRNL" | format: u16 | record…
    record  = position: u64 | size: u32 | XXH3-64 of the request | XXH32 of those 20 bytes | a TrainRequest
"""

import contextlib
import logging
import os
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import xxhash

from mixwell_core.errors import DamagedData
from mixwell_core.examples import Examples, Targets
from mixwell_core.files import sync_folder, writing
from mixwell_proto import codec
from mixwell_proto.v1.online_pb2 import TrainRequest

FORMAT = 1
_MAGIC = b"MWJRNL"
_START = _MAGIC + FORMAT.to_bytes(2, "little")
_HEAD = struct.Struct("<QIQ")
_HEAD_SIZE = _HEAD.size + 4
log = logging.getLogger(__name__)


class Lesson(NamedTuple):
    batch_id: str
    examples: Examples
    targets: Targets
    request: bytes | None = None  # as it arrived, which saves serialising it again

    @staticmethod
    def of(request: TrainRequest, serialised: bytes) -> "Lesson":
        return Lesson(request.batch_id, *codec.read_lesson(request), serialised)

    def serialised(self) -> bytes:
        if self.request is not None:
            return self.request
        request = TrainRequest(batch_id=self.batch_id)
        codec.write_examples(request.examples, self.examples)
        codec.write_targets(request, self.targets)
        return request.SerializeToString()


class Journal(Protocol):
    nbytes: int

    def append(self, position: int, lesson: Lesson) -> None: ...

    def retract(self) -> None:
        """Take back the batch that was just appended."""

    def after(self, position: int) -> Iterator[tuple[int, Lesson]]: ...

    def mark_seal(self) -> None:
        """A later trim is likely to end here."""

    def trim(self, position: int) -> None:
        """Batches up to this position may be forgotten."""

    def sync(self) -> None: ...

    def close(self) -> None: ...


class MemoryJournal(Journal):
    def __init__(self) -> None:
        self.nbytes = 0
        self._lock = threading.Lock()
        self._lessons: list[tuple[int, Lesson]] = []

    def append(self, position: int, lesson: Lesson) -> None:
        with self._lock:
            self._lessons.append((position, lesson))
            self.nbytes += lesson.examples.nbytes

    def retract(self) -> None:
        with self._lock:
            self.nbytes -= self._lessons.pop()[1].examples.nbytes

    def after(self, position: int) -> Iterator[tuple[int, Lesson]]:
        return (entry for entry in list(self._lessons) if entry[0] > position)

    def mark_seal(self) -> None:
        pass

    def trim(self, position: int) -> None:
        with self._lock:
            self._lessons = list(self.after(position))
            self.nbytes = sum(lesson.examples.nbytes for _, lesson in self._lessons)

    def sync(self) -> None:
        pass

    def close(self) -> None:
        pass


@dataclass
class _Segment:
    path: Path
    last: int  # no batch in it has a higher position
    nbytes: int
    file: BinaryIO | None = None  # open until all of it has been synced
    synced_bytes: int = 0


class FileJournal(Journal):
    def __init__(self, folder: Path, *, sync_each: bool = False) -> None:
        self._folder, self._sync_each = folder, sync_each
        self._lock, self._syncing = threading.Lock(), threading.Lock()
        self._active: _Segment | None = None
        self._last_size = 0
        self._segments = [
            _Segment(path, max((position for position, _ in _records(path)), default=0), path.stat().st_size)
            for path in sorted(folder.glob("journal-" + "?" * 16))
        ]
        self.nbytes = sum(segment.nbytes for segment in self._segments)

    def append(self, position: int, lesson: Lesson) -> None:
        request = lesson.serialised()
        head = _HEAD.pack(position, len(request), xxhash.xxh3_64_intdigest(request))
        head += xxhash.xxh32_digest(head)
        with self._lock:
            try:
                self._write(position, head, request)
            except OSError as error:
                if self._active is not None and self._active.file is not None:
                    with contextlib.suppress(OSError):  # what stays is a torn tail, which no reader minds
                        self._active.file.truncate(self._active.nbytes)
                self._active = None
                with writing(self._folder):
                    raise error

    def _write(self, position: int, head: bytes, request: bytes) -> None:
        if self._active is None:
            path = self._folder / f"journal-{position:016x}"
            self._active = _Segment(path, position, 0, path.open("xb", buffering=0))
            self._segments.append(self._active)
            head = _START + head
        segment, size = self._active, len(head) + len(request)
        assert segment.file is not None
        written = os.writev(segment.file.fileno(), (head, request))
        while written < size:
            written += segment.file.write((head + request)[written:])
        if self._sync_each:
            self._sync(segment, segment.nbytes + size)
        self._last_size = size
        segment.last, segment.nbytes, self.nbytes = position, segment.nbytes + size, self.nbytes + size

    def retract(self) -> None:
        with self._lock, writing(self._folder):
            segment, self._active = self._segments[-1], None
            segment.nbytes, self.nbytes = segment.nbytes - self._last_size, self.nbytes - self._last_size
            os.truncate(segment.path, segment.nbytes)
            segment.last -= 1

    def after(self, position: int) -> Iterator[tuple[int, Lesson]]:
        for segment in list(self._segments):
            for found, request in _records(segment.path) if segment.last > position else ():
                if found > position:
                    yield found, Lesson.of(TrainRequest.FromString(request), request)

    def mark_seal(self) -> None:
        with self._lock:
            self._active = None

    def trim(self, position: int) -> None:
        with self._lock:
            covered = [
                segment
                for segment in self._segments
                if segment.last <= position and segment is not self._active
            ]
            self._segments = [segment for segment in self._segments if segment not in covered]
            self.nbytes -= sum(segment.nbytes for segment in covered)
        with self._syncing:
            for segment in covered:
                _close(segment)
                segment.path.unlink(missing_ok=True)

    def sync(self) -> None:
        with self._syncing, writing(self._folder):
            with self._lock:
                states = [
                    (segment, segment.nbytes, segment is self._active)
                    for segment in self._segments
                    if segment.file
                ]
            for segment, nbytes, is_active in states:
                self._sync(segment, nbytes)
                if not is_active:
                    _close(segment)

    def _sync(self, segment: _Segment, nbytes: int) -> None:
        if segment.file is not None and nbytes > segment.synced_bytes:
            os.fsync(segment.file.fileno())
            if not segment.synced_bytes:
                sync_folder(self._folder)
            segment.synced_bytes = nbytes

    def close(self) -> None:
        self.mark_seal()
        self.sync()


def _close(segment: _Segment) -> None:
    if segment.file is not None:
        segment.file.close()
        segment.file = None


def _records(path: Path) -> Iterator[tuple[int, bytes]]:
    """A torn tail is what a crash leaves. Damage before the tail is reported, and what follows it is still read."""
    with path.open("rb") as file:
        start, size = file.read(len(_START)), os.fstat(file.fileno()).st_size
        if start.startswith(_MAGIC) and (version := int.from_bytes(start[len(_MAGIC) :], "little")) > FORMAT:
            raise DamagedData(
                f"{path} has format {version}; this release reads up to {FORMAT}, so upgrade Mixwell"
            )
        at, damaged_from = len(_START), None
        while len(head := file.read(_HEAD_SIZE)) == _HEAD_SIZE:
            position, length, checksum = _HEAD.unpack_from(head)
            is_record = head[_HEAD.size :] == xxhash.xxh32_digest(head[: _HEAD.size])
            request = file.read(min(length, size - at)) if is_record else b""
            if is_record and xxhash.xxh3_64_intdigest(request) == checksum:
                if damaged_from is not None:
                    log.error(
                        "%s is damaged from byte %d to %d; the batches there are lost", path, damaged_from, at
                    )
                damaged_from = None
                yield position, request
            elif damaged_from is None:
                damaged_from = at
            at += _HEAD_SIZE + length if is_record else 1
            file.seek(at)
