"""Where a replica keeps its base: a checkpoint, the merges applied since, and the one that is staged."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from google.protobuf import json_format

from mixwell_core import container, files
from mixwell_core.errors import DamagedData
from mixwell_proto.v1.mixing_pb2 import Commit

_CONTENT = "committed changes"
_MOST_MERGES = 256
_LEAST_MERGED_BYTES = 1 << 20


class Stored(NamedTuple):
    commit: Commit
    changes: container.Data
    source: str = "a merge"


class Shelf(Protocol):
    def history(self) -> Iterator[Stored]:
        """The changes that make up the base, in order. Raises DamagedData where it cannot go on."""

    def staged(self) -> Stored | None: ...

    def stage(self, merge: Stored) -> None: ...

    def keep_staged(self, version: int) -> None:
        """The staged merge was committed."""

    def wants_checkpoint(self) -> bool: ...

    def checkpoint(self, base: Stored) -> None: ...

    def destroy(self) -> None: ...


class NoShelf(Shelf):
    """For a worker without a data folder."""

    def history(self) -> Iterator[Stored]:
        return iter(())

    def staged(self) -> None:
        return None

    def stage(self, merge: Stored) -> None:
        pass

    def keep_staged(self, version: int) -> None:
        pass

    def wants_checkpoint(self) -> bool:
        return False

    def checkpoint(self, base: Stored) -> None:
        pass

    def destroy(self) -> None:
        pass


class FolderShelf(Shelf):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checkpoint, self._staged = folder / "checkpoint", folder / "staged"
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()

    def history(self) -> Iterator[Stored]:
        version = 0
        if self._checkpoint.exists():
            yield (base := _read(self._checkpoint))
            version = base.commit.version
        while (path := self._merge(version := version + 1)).exists():
            yield _read(path)

    def staged(self) -> Stored | None:
        return _read(self._staged) if self._staged.exists() else None

    def stage(self, merge: Stored) -> None:
        _write(self._staged, merge)

    def keep_staged(self, version: int) -> None:
        kept = self._merge(version)
        files.rename(
            self._staged if self._staged.exists() else kept, kept
        )  # an earlier try may have got half-way

    def wants_checkpoint(self) -> bool:
        return is_checkpoint_due(self._folder)

    def checkpoint(self, base: Stored) -> None:
        _write(self._checkpoint, base)
        for path in self._folder.glob("merge-*"):
            path.unlink()

    def destroy(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _merge(self, version: int) -> Path:
        return self._folder / f"merge-{version:016x}"


def is_checkpoint_due(folder: Path) -> bool:
    """Once the merges outweigh it a few times, so that checkpoints cost less than the merges do."""
    sizes = [_size(path) for path in folder.glob("merge-*")]
    outweigh = sum(sizes) > max(4 * _size(folder / "checkpoint"), _LEAST_MERGED_BYTES)
    return len(sizes) > _MOST_MERGES or (len(sizes) > 4 and outweigh)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _write(path: Path, stored: Stored) -> None:
    meta = json_format.MessageToDict(stored.commit, preserving_proto_field_name=True)
    with files.replacing(path) as file:
        file.writelines(
            container.pieces(_CONTENT, meta, {"changes": np.frombuffer(stored.changes, np.uint8)})
        )


def _read(path: Path) -> Stored:
    try:
        _, meta, arrays = container.unpack(path.read_bytes(), str(path))
        return Stored(json_format.ParseDict(meta, Commit()), arrays["changes"].data, str(path))
    except (OSError, KeyError, json_format.ParseError) as error:
        raise DamagedData(f"{path} cannot be read: {error}") from None
