"""Which matrices exist, and for how long: by name, by lease, or because a job or a recipe needs them."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from mixwell_core.errors import AlreadyExists, LimitExceeded, NotFound
from mixwell_proto.v1.batch_pb2 import JobSpec, Matrix, MatrixRecord, Piece

# Leases run in the janitor's rounds, not by the clock, so that a paused machine loses none.
LEASE_ROUNDS = 45
MOST_SHARDS = 4096  # so that a record fits a ZooKeeper node
Store = Callable[[str, MatrixRecord | None], None]


def pieces_of(matrix: Matrix) -> list[Piece]:
    return [*matrix.shards, *matrix.extras.values()]


def inputs_of(spec: JobSpec) -> list[str]:
    return [*spec.matrices.values(), *filter(None, [spec.values])]


class Catalog:
    """Records are replaced, never changed, so one that was handed out stays as it was."""

    def __init__(self, records: Mapping[str, MatrixRecord], store: Store) -> None:
        self._records, self._store = dict(records), store
        self._lock = threading.RLock()
        self._leases = dict.fromkeys(records, LEASE_ROUNDS)  # of uploads and attached jobs too
        self._pins: Counter[str] = Counter()

    def all(self) -> list[MatrixRecord]:
        with self._lock:
            return list(self._records.values())

    def record(self, id: str) -> MatrixRecord | None:
        """Hidden or not."""
        return self._records.get(id)

    def find(self, id: str = "", name: str = "") -> MatrixRecord:
        if name:
            record = next((record for record in self.all() if record.matrix.name == name), None)
            if record is None:
                raise NotFound(f"there is no matrix {name[:200]!r}")
            return record
        record = self.record(id)
        if record is None or record.hidden:
            raise NotFound(f"the matrix {id[:8]} has been deleted, or freed when its client was gone")
        return record

    def add(self, record: MatrixRecord) -> None:
        with self._lock:
            self._put(record)
            self._leases[record.matrix.id] = LEASE_ROUNDS

    def change(self, id: str, edit: Callable[[MatrixRecord], object]) -> None:
        with self._lock:
            if id in self._records:
                record = MatrixRecord()
                record.CopyFrom(self._records[id])
                edit(record)
                if record != self._records[id]:
                    self._put(record)

    def check_free(self, name: str, id: str) -> None:
        if any(record.matrix.name == name and record.matrix.id != id for record in self.all()):
            raise AlreadyExists(f"there is a matrix {name!r} already; pass replace=True to replace it")

    def name(self, id: str, name: str, replace: bool) -> None:
        def rename(record: MatrixRecord) -> None:
            record.matrix.name = name

        with self._lock:
            self.find(id)
            if not replace:
                self.check_free(name, id)
            # The new one first: a crash between the two writes then leaves both, rather than neither.
            self.change(id, rename)
            for other in self.all():
                if other.matrix.name == name and other.matrix.id != id:
                    self.hide(other.matrix.id)

    def hide(self, id: str) -> None:
        def hidden(record: MatrixRecord) -> None:
            record.hidden, record.matrix.name = True, ""

        self.change(id, hidden)

    def pin(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._pins.update(ids)

    def unpin(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._pins -= Counter(ids)

    @contextlib.contextmanager
    def pinned(self, ids: list[str]) -> Iterator[None]:
        self.pin(ids)
        try:
            yield
        finally:
            self.unpin(ids)

    def renew(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._leases.update(dict.fromkeys(ids, LEASE_ROUNDS))

    def release(self, ids: Iterable[str]) -> None:
        with self._lock:
            for id in ids:
                self._leases.pop(id, None)

    def is_leased(self, id: str) -> bool:
        return id in self._leases

    def age_leases(self) -> None:
        with self._lock:
            self._leases = {id: rounds - 1 for id, rounds in self._leases.items() if rounds > 1}

    def block_keys(self) -> set[str]:
        return {piece.key for record in self.all() for piece in pieces_of(record.matrix)}

    def collect(self) -> list[Piece]:
        """Forget the matrices that nothing needs. Returns the pieces that no other matrix shares."""
        with self._lock:
            needed = [
                id
                for id, record in self._records.items()
                if id in self._pins or record.matrix.name or (id in self._leases and not record.hidden)
            ]
            kept: set[str] = set()
            while needed:
                if (id := needed.pop()) not in kept and id in self._records:
                    kept.add(id)
                    needed += inputs_of(self._records[id].recipe)
            pieces = []
            for id in self._records.keys() - kept:
                self._store(id, None)
                pieces += pieces_of(self._records.pop(id).matrix)
            shared = self.block_keys() if pieces else set()
            return [piece for piece in pieces if piece.key not in shared]

    def _put(self, record: MatrixRecord) -> None:
        if len(record.matrix.shards) > MOST_SHARDS:
            raise LimitExceeded(
                f"a matrix may have {MOST_SHARDS:,} shards, not {len(record.matrix.shards):,}"
            )
        self._store(record.matrix.id, record)
        self._records[record.matrix.id] = record
