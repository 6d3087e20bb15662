"""Keeps the workers' blocks in step with the catalog: a second copy of each, and none that is not needed."""

import contextlib
import logging
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mixwell_cluster.registry import Registry
from mixwell_core.batch import housekeeping
from mixwell_core.batch.executor import Control, Executor
from mixwell_core.batch.registry import step_name
from mixwell_core.batch.run import Run, free, keep
from mixwell_core.batch.sharded import UPLOAD, Ref, Sharded
from mixwell_core.batch.worker import BlockLost
from mixwell_core.errors import DamagedData, Error, Unavailable
from mixwell_mix.batch.catalog import Catalog, pieces_of
from mixwell_mix.batch.roll_call import RollCall
from mixwell_proto.v1.batch_pb2 import Matrix, MatrixRecord, Piece

COPIES = 2
MISSING = (BlockLost, DamagedData)  # for now, or for good
log = logging.getLogger(__name__)


def _piece(ref: Ref) -> Piece:
    rows = ref.shape[0] if ref.shape else 0
    return Piece(key=ref.key, workers=[ref.worker], rows=rows, entries=ref.entries, bytes=ref.nbytes)


def described(id: str, value: Sharded | Ref) -> Matrix:
    """The record of a matrix, or of plain values."""
    if isinstance(value, Ref):
        return Matrix(id=id, extras={"values": _piece(value)})
    extras = {"terms": value.terms, "weights": value.weights}
    return Matrix(
        id=id,
        columns=value.shape[1],
        type=value.dtype.name,
        sparse=value.sparse,
        shards=map(_piece, value.shards),
        extras={name: _piece(ref) for name, ref in extras.items() if ref},
        vocabulary=value.vocabulary,
    )


def _holder(matrix: Matrix, piece: Piece, workers: Sequence[str]) -> str:
    for worker in piece.workers:
        if worker in workers:
            return worker
    blocks = f"some blocks of the matrix {repr(matrix.name) if matrix.name else matrix.id[:8]}"
    if piece.workers:
        raise BlockLost(f"{blocks} are only on {' and '.join(piece.workers)}, now down")
    raise DamagedData(f"{blocks} are lost: no worker has a sound copy")


def located(matrix: Matrix, workers: Sequence[str]) -> Any:
    """The `Sharded` matrix, or the `Ref` of plain values, on these workers. Else one of `MISSING`."""
    extras = {name: Ref(_holder(matrix, piece, workers), piece.key) for name, piece in matrix.extras.items()}
    if not matrix.shards:
        return extras["values"]
    shards = tuple(
        Ref(
            _holder(matrix, p, workers),
            p.key,
            (p.rows, matrix.columns),
            p.entries,
            p.bytes,
            matrix.type,
            matrix.sparse,
        )
        for p in matrix.shards
    )
    return Sharded(shards, extras.get("terms"), extras.get("weights"), matrix.vocabulary)


class Custody:
    def __init__(self, catalog: Catalog, executor: Executor, registry: Registry) -> None:
        self.catalog, self._executor, self._registry = catalog, RollCall(executor, registry), registry
        self._owners: set[str] = set()  # of the runs under way
        self._sweeping = threading.Lock()

    @contextlib.contextmanager
    def run(self, **settings: Any) -> Iterator[Run]:
        """Afterwards all that the run has kept is dropped, except what has entered the catalog."""
        run = Run(self._executor, Control(uuid.uuid4().hex), **settings)
        if not run.workers:
            raise Unavailable("no worker is up; is `mixwell server` running?")
        owner = run.control.owner
        self._owners.add(owner)
        try:
            yield run
        finally:
            if run.rounds:
                self.discard(owner, run.workers)
            self._owners.discard(owner)

    def discard(self, owner: str, workers: Sequence[str]) -> None:
        spared = [key for key in self.catalog.block_keys() if key.startswith(owner)]
        self._try(housekeeping.discard, {worker: [owner, spared] for worker in workers})

    def secure(self, run: Run, matrix: Matrix, *, durable: bool = False) -> None:
        """Bring each piece up to two live copies, where there are two workers, and note them in `matrix`."""
        tasks, load, staying = [], Counter[str](), self._staying(run)
        for piece in pieces_of(matrix):
            source = Ref(_holder(matrix, piece, run.workers), piece.key)
            holders = [worker for worker in piece.workers if worker in run.workers]
            turn = run.workers.index(source.worker)
            others = [w for w in run.workers[turn:] + run.workers[:turn] if w in staying and w not in holders]
            added = sorted(others, key=load.__getitem__)[
                : max(COPIES - len(staying.intersection(holders)), 0)
            ]
            load.update(added)
            tasks += [(worker, housekeeping.hold, [source, piece.key, durable]) for worker in added]
            if durable:
                tasks += [(w, housekeeping.hold, [Ref(w, piece.key), piece.key, True]) for w in holders]
            if added:
                piece.workers[:] = holders + added
        if tasks:
            run.call(tasks)

    def protect(self, run: Run, record: MatrixRecord, *, durable: bool) -> None:
        """`secure` a matrix that is in the catalog."""
        matrix = Matrix()
        matrix.CopyFrom(record.matrix)
        self.secure(run, matrix, durable=durable)
        holders = {piece.key: piece.workers for piece in pieces_of(matrix)}

        def note(record: MatrixRecord) -> None:
            for piece in pieces_of(record.matrix):
                piece.workers[:] = list(holders.get(piece.key, piece.workers))
            record.ClearField("recipe")
            record.depth = 0

        self.catalog.change(matrix.id, note)

    def add(self, run: Run, id: str, value: Sharded | Ref) -> Matrix:
        matrix = described(id, value)
        self.secure(run, matrix)
        self.catalog.add(MatrixRecord(matrix=matrix))
        return matrix

    def add_values(self, run: Run, value: Any) -> str:
        return self.add(run, uuid.uuid4().hex, run.call([(run.workers[0], keep, [value])])[0]).id

    def collect(self) -> None:
        unwanted = defaultdict(list)
        for piece in self.catalog.collect():
            for worker in piece.workers:
                unwanted[worker].append(piece.key)
        self._try(free, {worker: [keys] for worker, keys in unwanted.items()})

    def all_held(self, refs: Sequence[Ref]) -> bool:
        with self.run() as run:
            held = self._inventories(run)
        return all(ref.key in held.get(ref.worker, ()) for ref in refs)

    def take_stock(self, *, uploads_known: bool = False) -> None:
        """Learn what the workers really hold, and drop what nothing refers to."""
        with self._sweeping, self.run() as run:
            # What was recorded before the listing must be in it; what is listed must be recorded after it.
            before = self.catalog.all()
            held = self._inventories(run)
            owners, recorded = set(self._owners), self.catalog.block_keys()
            for record in before:
                self._relocate(record.matrix, held)

            def is_stray(key: str) -> bool:
                owner = key.partition(".")[0]
                if owner.startswith(UPLOAD):
                    return uploads_known and not self.catalog.is_leased(owner.removeprefix(UPLOAD))
                return owner not in owners

            strays = {worker: list(filter(is_stray, keys - recorded)) for worker, keys in held.items()}
            self._try(free, {worker: [keys] for worker, keys in strays.items() if keys})

    def repair(self) -> None:
        """Give a second copy again to the matrices that have lost one, or are about to."""
        with self.run() as run:
            staying = self._staying(run)
            for record in self.catalog.all():
                copies = min(len(staying.intersection(piece.workers)) for piece in pieces_of(record.matrix))
                if not record.HasField("recipe") and copies < min(COPIES, len(staying)):
                    with contextlib.suppress(*MISSING), self.catalog.pinned([record.matrix.id]):
                        self.protect(run, record, durable=bool(record.matrix.name))

    def _staying(self, run: Run) -> set[str]:
        """A copy on a worker that is draining does not count."""
        ready = {worker.id for worker in self._registry.view.ready_workers}
        return ready.intersection(run.workers) or set(run.workers)

    def _inventories(self, run: Run) -> dict[str, set[str]]:
        listed = run.call([(worker, housekeeping.inventory, []) for worker in run.workers])
        return {worker: set(keys) for worker, keys in zip(run.workers, listed, strict=True)}

    def _relocate(self, before: Matrix, held: Mapping[str, set[str]]) -> None:
        known = {(piece.key, worker) for piece in pieces_of(before) for worker in piece.workers}

        def note(record: MatrixRecord) -> None:
            for piece in pieces_of(record.matrix):
                gone = {w for w, keys in held.items() if piece.key not in keys and (piece.key, w) in known}
                found = [worker for worker, keys in held.items() if piece.key in keys]
                piece.workers[:] = [w for w in dict.fromkeys([*piece.workers, *found]) if w not in gone]

        self.catalog.change(before.id, note)

    def _try(self, function: Any, arguments: Mapping[str, Sequence[Any]]) -> None:
        """What a worker misses now, the next stock-taking drops."""
        calls = {worker: [(step_name(function), args)] for worker, args in arguments.items()}
        try:
            if calls:
                self._executor.execute(calls, Control(uuid.uuid4().hex, all_or_none=False))
        except Error as error:
            log.debug("cannot free blocks: %s", error)
