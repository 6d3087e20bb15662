"""A worker's identity and storage: a folder of its own, or nothing that lasts."""

import contextlib
import fcntl
import itertools
import json
import math
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Protocol

from mixwell_core import files
from mixwell_core.errors import Conflict, DamagedData, InvalidInput
from mixwell_server.journal import FileJournal, Journal, MemoryJournal
from mixwell_server.shelf import FolderShelf, NoShelf, Shelf

_POSITION_BITS = 40
_UNLISTED_SECONDS = 7 * 86400
_DRAINED = "drained"


class Home(Protocol):
    worker_id: str
    folder: Path | None
    # Above every position of an earlier run, even one that a power cut took from the journal but not from a commit.
    first_position: int

    def open(self, model_id: str) -> tuple[Journal, Shelf]: ...

    def discard_all_but(self, model_ids: set[str]) -> None: ...

    def mark_drained(self) -> None:
        """Note that commits cover all that was learnt here."""

    def close(self) -> None: ...


def _new_id() -> str:
    return f"worker-{uuid.uuid4().hex[:10]}"


class NoHome(Home):
    def __init__(self) -> None:
        self.worker_id, self.folder, self.first_position = _new_id(), None, 1

    def open(self, model_id: str) -> tuple[Journal, Shelf]:
        return MemoryJournal(), NoShelf()

    def discard_all_but(self, model_ids: set[str]) -> None:
        pass

    def mark_drained(self) -> None:
        pass

    def close(self) -> None:
        pass


class FolderHome(Home):
    """One of data_dir/worker-0, worker-1… that no other worker holds."""

    folder: Path

    def __init__(self, data_dir: Path, cluster_id: str, *, sync_each: bool = False) -> None:
        self._sync_each = sync_each
        self.folder, self._lock = _claim(data_dir)
        try:
            self.worker_id, run = self._begin_run(cluster_id)
        except BaseException:
            self.close()
            raise
        self.first_position = run << _POSITION_BITS
        self._models = self.folder / "models"

    def _begin_run(self, cluster_id: str) -> tuple[str, int]:
        path = self.folder / "identity.json"
        try:
            identity: dict[str, Any] = (
                json.loads(path.read_bytes())
                if path.exists()
                else {"id": _new_id(), "cluster": cluster_id, "run": 0}
            )
            worker_id, cluster, run = identity["id"], identity["cluster"], identity["run"] + 1
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedData(f"{path} is damaged: {error!r}") from None
        if cluster != cluster_id:
            raise Conflict(
                f"{self.folder} belongs to another cluster, whose models this registry does not list; "
                "start with the registry that it had, or with another data folder"
            )
        files.write_atomically(path, json.dumps(identity | {"run": run}).encode())
        with files.writing(self.folder):
            (self.folder / _DRAINED).unlink(missing_ok=True)
        return worker_id, run

    def open(self, model_id: str) -> tuple[Journal, Shelf]:
        if not re.fullmatch("[0-9a-f]{32}", model_id):
            raise InvalidInput(f"{model_id[:40]!r} is not a model id")
        folder = self._models / model_id
        if not folder.exists():
            with files.writing(folder):
                folder.mkdir(parents=True)
                files.sync_folder(self._models)
                files.sync_folder(self.folder)
        return FileJournal(folder, sync_each=self._sync_each), FolderShelf(folder)

    def discard_all_but(self, model_ids: set[str]) -> None:
        """After a week, because a registry that was restored from an old backup also lists too few."""
        for folder in self._models.glob("*"):
            mark = folder / "unlisted"
            with contextlib.suppress(OSError):
                if folder.name in model_ids:
                    mark.unlink(missing_ok=True)
                elif not mark.exists():
                    mark.touch()
                elif time.time() - mark.stat().st_mtime > _UNLISTED_SECONDS:
                    shutil.rmtree(folder)

    def mark_drained(self) -> None:
        with contextlib.suppress(OSError):  # without the mark, the folder is only claimed sooner
            (self.folder / _DRAINED).touch()

    def close(self) -> None:
        self._lock.close()


def _by_need(data_dir: Path) -> Iterator[Path]:
    """First the folders that may hold unmixed batches, then those drained last, which have the newest models.

    After scaling down, the lowest numbers may be those that were left behind long ago.
    """

    def drained_at(folder: Path) -> float:
        try:
            return (folder / _DRAINED).stat().st_mtime
        except OSError:
            return math.inf

    used = sorted(lock.parent for lock in data_dir.glob("worker-*/lock"))
    yield from sorted(used, key=drained_at, reverse=True)
    yield from (data_dir / f"worker-{number}" for number in itertools.count())


def _claim(data_dir: Path) -> tuple[Path, IO[bytes]]:
    for folder in _by_need(data_dir):
        with files.writing(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (folder / "lock").open("ab")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                lock.close()
    return folder, lock
