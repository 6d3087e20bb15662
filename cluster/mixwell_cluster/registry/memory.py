"""The registry of a cluster that lives in one process. Given a folder, its lasting records are kept there."""

import sqlite3
import threading
import uuid
from pathlib import Path

from google.protobuf.message import Message

from mixwell_cluster.registry import Deposed, Registry
from mixwell_cluster.registry.view import LEADER, MEMBERS, View, encode, path_to
from mixwell_core.errors import Conflict, DamagedData, StorageFailure, Unavailable
from mixwell_proto.v1.models_pb2 import Member

_TERM, _CLUSTER = "term", "cluster"


def _open(file: Path | None) -> tuple[sqlite3.Connection, dict[str, bytes]]:
    try:
        if file is not None:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = sqlite3.connect(
            file or ":memory:", timeout=0, isolation_level=None, check_same_thread=False
        )
        # The lock of the first write is held until closing, which keeps a second process out.
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
            "CREATE TABLE IF NOT EXISTS records (path TEXT PRIMARY KEY, data BLOB NOT NULL); COMMIT"
        )
        return database, dict(database.execute("SELECT path, data FROM records"))
    except (OSError, sqlite3.OperationalError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise Conflict(
                f"{file} is in use by another Mixwell; connect to that one, or use another folder"
            ) from None
        raise StorageFailure(f"cannot open {file}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise DamagedData(f"{file} is damaged: {error}") from None


class MemoryRegistry(Registry):
    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._database, nodes = _open(folder and folder / "registry.sqlite")
        self._closed = False
        self._publish(nodes)
        if _CLUSTER not in nodes:
            self._store(_CLUSTER, uuid.uuid4().hex.encode())
        self.cluster_id = self.view.nodes[_CLUSTER].decode()

    def refresh(self, *paths: str) -> View:
        return self.view

    def announce(self, member: Member) -> None:
        self._show(path_to(MEMBERS, member.id), encode(member))

    def withdraw(self, member: Member) -> None:
        with self._lock:
            self._show(path_to(MEMBERS, member.id), None)
            if self.view.leader and self.view.leader.id == member.id:
                self._show(LEADER, None)

    def campaign(self, member: Member) -> int | None:
        with self._lock:
            if self.view.leader and self.view.leader.id != member.id:
                return None
            self._store(_TERM, b"%d" % (self._term + 1))
            self._show(LEADER, encode(member))
            return self._term

    def leads(self, term: int) -> bool:
        return term == self._term and LEADER in self.view.nodes

    def put(self, path: str, record: Message, term: int | None = None) -> None:
        self._store(path, encode(record), term)

    def delete(self, path: str, term: int | None = None) -> None:
        self._store(path, None, term)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._database.close()

    @property
    def _term(self) -> int:
        return int(self.view.nodes.get(_TERM, 0))

    def _store(self, path: str, data: bytes | None, term: int | None = None) -> None:
        with self._lock:
            if self._closed:
                raise Unavailable("the registry is closed")
            if term is not None and term != self._term:
                raise Deposed(f"term {term} is over")
            try:
                if data is None:
                    self._database.execute("DELETE FROM records WHERE path = ?", (path,))
                else:
                    self._database.execute("REPLACE INTO records VALUES (?, ?)", (path, data))
            except sqlite3.Error as error:
                raise StorageFailure(f"cannot write the registry: {error}") from None
            self._show(path, data)

    def _show(self, path: str, data: bytes | None) -> None:
        with self._lock:
            others = {other: value for other, value in self.view.nodes.items() if other != path}
            self._publish(others if data is None else others | {path: data})
