"""The Batch service. All its state belongs to one term, and is read from the registry when that begins."""

import logging
import re
import threading
from collections.abc import Callable
from typing import Any

from google.protobuf.empty_pb2 import Empty

from mixwell_cluster.registry.view import JOBS, MATRICES, path_to
from mixwell_cluster.threads import in_background
from mixwell_core.batch.executor import Executor
from mixwell_core.batch.options import DocumentOptions
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import UPLOAD, Ref, Sharded
from mixwell_core.errors import Conflict, Error, InvalidInput, LimitExceeded, Unavailable
from mixwell_core.spec import check_model_name
from mixwell_mix.batch import catalog
from mixwell_mix.batch.attempts import parse_options
from mixwell_mix.batch.catalog import Catalog
from mixwell_mix.batch.custody import Custody
from mixwell_mix.batch.jobs import Jobs
from mixwell_mix.leadership import Leadership
from mixwell_proto.v1 import batch_pb2 as pb

ROUND_SECONDS = 2.0
MOST_MATRICES = 10_000
_ROUNDS_PER_STOCKTAKING = 5
_LONGEST_WAIT_SECONDS = 5.0
log = logging.getLogger(__name__)


def _checked_id(id: str) -> str:
    if not re.fullmatch("[0-9a-f]{32}", id):
        raise InvalidInput(f"an id is 32 hexadecimal digits, not {id[:40]!r}")
    return id


class _Office:
    """Without `standby`, no other coordinator could take over, so only named matrices are recorded."""

    def __init__(self, leadership: Leadership, term: int, executor: Executor, standby: bool) -> None:
        self.term, self.rounds = term, 0
        self.uploading: dict[str, list[str]] = {}  # for each reserved id, the workers that may have uploads
        view = leadership.registry.view

        def store_matrix(id: str, record: pb.MatrixRecord | None) -> None:
            path = path_to(MATRICES, id)
            if standby or (record and record.matrix.name):
                leadership.write(path, record, term)
            elif path in leadership.registry.view.nodes:
                leadership.write(path, None, term)

        def store_job(id: str, record: pb.JobRecord | None) -> None:
            if standby:
                leadership.write(path_to(JOBS, id), record, term)

        self.catalog = Catalog(view.records(MATRICES, pb.MatrixRecord), store_matrix)
        self.custody = Custody(self.catalog, executor, leadership.registry)
        self.jobs = Jobs(
            self.custody, view.records(JOBS, pb.JobRecord) if standby else {}, store_job, standby
        )


class BatchService:
    def __init__(
        self, leadership: Leadership, executor_for: Callable[[int], Executor], *, standby: bool
    ) -> None:
        self._leadership, self._executor_for, self._standby = leadership, executor_for, standby
        self._lock = threading.Lock()
        self._current: _Office | None = None

    def start(self) -> None:
        in_background(self._keep_house)

    def stop(self) -> None:
        with self._lock:
            if self._current:
                self._current.jobs.close()

    def reserve(self, request: pb.ReserveRequest) -> pb.Reservation:
        office = self._office_with_room()
        office.catalog.renew([_checked_id(request.id)])
        with office.custody.run() as run:
            office.uploading[request.id] = run.workers
            return pb.Reservation(workers=run.workers)

    def put(self, request: pb.PutRequest) -> pb.PutReply:
        office, ids = self._office(), [_checked_id(part.id) for part in request.parts]
        sets = [[Ref(place.worker, place.key) for place in part.uploads] for part in request.parts]
        for id, uploads in zip(ids, sets, strict=True):
            if not uploads or not all(upload.key.startswith(f"{UPLOAD}{id}.") for upload in uploads):
                raise InvalidInput("a matrix needs at least one upload, and only uploads with its own id")
        if not all(map(office.catalog.record, ids)):
            with office.catalog.pinned([request.like]), office.custody.run() as run:
                try:
                    for id, value in zip(ids, self._admitted(office, run, request, sets), strict=True):
                        office.custody.add(run, id, value)
                except Unavailable:
                    if not office.custody.all_held([upload for uploads in sets for upload in uploads]):
                        raise Conflict(
                            "a worker was lost, and with it part of the upload; put it again"
                        ) from None
                    office.custody.take_stock()
                    raise
            for id, uploads in zip(ids, sets, strict=True):
                office.uploading.pop(id, None)
                office.custody.discard(UPLOAD + id, list({upload.worker for upload in uploads}))
        return pb.PutReply(matrices=[office.catalog.find(id).matrix for id in ids])

    def open(self, request: pb.OpenRequest) -> pb.Matrix:
        office = self._office()
        matrix = office.catalog.find(request.id, request.name).matrix
        if request.verify:
            office.custody.take_stock()
            with office.catalog.pinned([matrix.id]), office.custody.run() as run:
                office.jobs.attempts.locate(run, matrix.id)
        return office.catalog.find(matrix.id).matrix

    def keep(self, request: pb.KeepRequest) -> pb.Matrix:
        check_model_name(request.name)
        office = self._office()
        if not request.replace:
            office.catalog.check_free(request.name, request.id)
        office.catalog.find(request.id)
        office.custody.take_stock()
        with office.catalog.pinned([request.id]), office.custody.run() as run:
            office.jobs.attempts.locate(run, request.id)
            office.custody.protect(run, office.catalog.find(request.id), durable=True)
            office.catalog.name(request.id, request.name, request.replace)
        office.custody.collect()
        return office.catalog.find(request.id).matrix

    def delete(self, request: pb.OpenRequest) -> Empty:
        office = self._office()
        id = office.catalog.find(request.id, request.name).matrix.id
        office.catalog.hide(id)
        office.jobs.let_go(id)
        office.custody.collect()
        return Empty()

    def list_matrices(self, _: Empty) -> pb.Matrices:
        records = self._office().catalog.all()
        return pb.Matrices(
            matrices=[record.matrix for record in records if record.matrix.shards and not record.hidden]
        )

    def renew(self, request: pb.Ids) -> Empty:
        if len(request.ids) > 2 * MOST_MATRICES:
            raise LimitExceeded(f"a call may renew {2 * MOST_MATRICES:,} leases at most")
        self._office().catalog.renew(map(_checked_id, request.ids))
        return Empty()

    def release(self, request: pb.Ids) -> Empty:
        office = self._office()
        unfinished = [id for id in request.ids if id in office.uploading]
        office.catalog.release(request.ids)
        office.jobs.abandon(request.ids)
        office.custody.collect()
        for id in unfinished:
            office.custody.discard(UPLOAD + id, office.uploading.pop(id, []))
        return Empty()

    def submit(self, request: pb.JobSpec) -> pb.Job:
        _checked_id(request.id)
        if request.ByteSize() > 1 << 16:
            raise LimitExceeded("a job's options may have 64 KiB at most")
        return self._office_with_room().jobs.submit(request)

    def wait(self, request: pb.WaitRequest) -> pb.Job:
        seconds = min(request.seconds, _LONGEST_WAIT_SECONDS) if request.seconds > 0 else 0
        return self._office().jobs.wait(request.id, seconds)

    def cancel(self, request: pb.WaitRequest) -> pb.Job:
        self._office().jobs.cancel(request.id)
        return self.wait(request)

    def list_jobs(self, _: Empty) -> pb.Jobs:
        return pb.Jobs(jobs=self._office().jobs.all())

    def _admitted(
        self, office: _Office, run: Run, request: pb.PutRequest, sets: list[list[Ref]]
    ) -> list[Any]:
        # Loaded on first use, like every job: a coordinator that only mixes needs none of it.
        from mixwell_core.batch.algorithms import admission, documents

        if request.content == pb.PutRequest.CONTENT_VALUES:
            return [uploads[0] for uploads in sets]
        if request.content == pb.PutRequest.CONTENT_MATRIX:
            return [admission.admit(run, uploads) for uploads in sets]
        like = None
        if request.like:
            like = office.jobs.attempts.locate(run, office.catalog.find(request.like).matrix.id)
            if not isinstance(like, Sharded):
                raise InvalidInput("`like` must be a matrix")
        return documents.vectorise(run, sets, parse_options(DocumentOptions, request.options), like)

    def _office(self) -> _Office:
        with self._lock:
            term = self._leadership.term
            if self._current and self._current.term != term:
                self._current.jobs.close()
                self._current = None
            if term is None:
                raise Unavailable(f"{self._leadership.member.id} is not the leader")
            if self._current is None:
                self._current = _Office(self._leadership, term, self._executor_for(term), self._standby)
            return self._current

    def _office_with_room(self) -> _Office:
        office = self._office()
        if len(office.catalog.all()) >= MOST_MATRICES:
            raise LimitExceeded(f"the cluster holds {MOST_MATRICES:,} matrices already; delete some")
        return office

    def _keep_house(self) -> None:
        workers: list[Any] = []
        while not self._leadership.stopped.wait(ROUND_SECONDS):
            try:
                office = self._office()
                office.rounds += 1
                office.catalog.age_leases()
                for id in [id for id in list(office.uploading) if not office.catalog.is_leased(id)]:
                    office.custody.discard(UPLOAD + id, office.uploading.pop(id, []))
                office.jobs.tidy()
                office.custody.collect()
                present = self._leadership.registry.view.live_workers
                if present != workers or office.rounds % _ROUNDS_PER_STOCKTAKING == 1:
                    # A new leader knows of the uploads under way only once their clients have renewed them.
                    office.custody.take_stock(uploads_known=office.rounds > catalog.LEASE_ROUNDS)
                    office.custody.repair()
                    workers = present
            except Error as error:
                log.log(logging.DEBUG if isinstance(error, Unavailable) else logging.WARNING, "%s", error)
