"""The jobs of one term: queued, run again when a worker is lost, and taken over from the leader before."""

import contextlib
import copy
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mixwell_cluster.logs import about
from mixwell_cluster.serving import as_error
from mixwell_cluster.threads import in_background
from mixwell_core.batch.run import Run
from mixwell_core.errors import Cancelled, Error, NotFound, Overloaded, Unavailable
from mixwell_mix.batch.attempts import Attempts
from mixwell_mix.batch.catalog import inputs_of
from mixwell_mix.batch.custody import MISSING, Custody, located
from mixwell_proto.errors import to_failure
from mixwell_proto.v1.batch_pb2 import Job, JobRecord, JobSpec

MOST_RUNNING, MOST_UNFINISHED, MOST_REMEMBERED = 4, 256, 100
MOST_ATTEMPTS = 5
PATIENCE_SECONDS = 30.0  # for workers, or the only copy of an input, to come back
DETACHED_SECONDS = 86400.0
_PAUSE_SECONDS = 0.2
Store = Callable[[str, JobRecord | None], None]
log = logging.getLogger(__name__)


def _results_of(job: Job) -> list[str]:
    return [*job.matrices.values(), *filter(None, [job.values])]


class _Entry:
    def __init__(self, record: JobRecord) -> None:
        self.record = JobRecord()
        self.record.CopyFrom(record)
        self.run: Run | None = None
        self.fraction = 0.0
        self.cancelled, self.ended = threading.Event(), threading.Event()

    def cancel(self) -> None:
        self.cancelled.set()
        if run := self.run:
            run.control.cancel()

    def snapshot(self) -> Job:
        job = Job()
        ended = self.ended.is_set()
        job.CopyFrom(self.record.job)
        if not ended:
            job.state, job.seconds = min(job.state, Job.STATE_RUNNING), time.time() - job.submitted_at
            if run := self.run:
                self.fraction = max(self.fraction, min(run.fraction, 1.0))
                job.message = run.message
                job.figures.update(run.figures)
                job.convergence.extend(run.convergence)
            job.fraction = self.fraction
        return job


class Jobs:
    def __init__(
        self, custody: Custody, records: Mapping[str, JobRecord], store: Store, checkpoints: bool
    ) -> None:
        self._custody, self._catalog, self.attempts = custody, custody.catalog, Attempts(custody)
        self._store, self._checkpoints = store, checkpoints
        self._lock, self._slots = threading.Lock(), threading.Semaphore(MOST_RUNNING)
        self._closed = False
        by_age = sorted(records.values(), key=lambda record: record.job.submitted_at)
        self._entries = {record.job.id: _Entry(record) for record in by_age}
        for entry in self._entries.values():
            record = entry.record
            if record.job.state > Job.STATE_RUNNING:
                self._catalog.pin(_results_of(record.job) if record.spec.detached else [])
                entry.ended.set()
            else:
                self._catalog.pin([*inputs_of(record.spec), *filter(None, [record.checkpoint])])
                self._catalog.renew([record.job.id])
        for entry in list(self._entries.values()):
            if not entry.ended.is_set():
                about(log, job=entry.record.job.id).info("taken over from the last leader")
                in_background(self._see_through, entry)

    def submit(self, spec: JobSpec) -> Job:
        if spec.id in self._entries:
            return self.wait(spec.id, 0)
        with self._catalog.pinned(inputs_of(spec)):
            with self._custody.run() as run:
                try:
                    self.attempts.check(run, spec)
                except Unavailable:
                    self._custody.take_stock()
                    raise
            entry = _Entry(
                JobRecord(spec=spec, job=Job(id=spec.id, kind=spec.kind, submitted_at=time.time()))
            )
            with self._lock:
                if spec.id in self._entries:
                    return self._entries[spec.id].snapshot()
                if sum(not other.ended.is_set() for other in self._entries.values()) >= MOST_UNFINISHED:
                    raise Overloaded(f"{MOST_UNFINISHED} jobs are queued or running already")
                self._store(spec.id, entry.record)
                self._catalog.pin(inputs_of(spec))
                self._catalog.renew([spec.id])
                self._entries[spec.id] = entry
        job = entry.snapshot()
        in_background(self._see_through, entry)
        return job

    def wait(self, id: str, seconds: float) -> Job:
        entry = self._find(id)
        entry.ended.wait(seconds)
        return entry.snapshot()

    def cancel(self, id: str) -> None:
        self._find(id).cancel()

    def abandon(self, ids: Iterable[str]) -> None:
        """Cancel those that are attached jobs."""
        for entry in filter(None, map(self._entries.get, ids)):
            if not (entry.ended.is_set() or entry.record.spec.detached):
                entry.cancel()

    def all(self) -> list[Job]:
        return [entry.snapshot() for entry in list(self._entries.values())]

    def tidy(self) -> None:
        """Cancel the attached jobs whose client has gone, and forget old ones."""
        entries = list(self._entries.values())
        self.abandon([id for id in list(self._entries) if not self._catalog.is_leased(id)])
        ended = [entry.record for entry in entries if entry.ended.is_set()]
        holding = [record for record in ended if record.spec.detached and record.job.state == Job.STATE_DONE]
        others = [
            record for record in ended if not (record.spec.detached and record.job.state == Job.STATE_DONE)
        ]
        stale = [r for r in holding if time.time() > r.job.submitted_at + r.job.seconds + DETACHED_SECONDS]
        for record in stale + others[:-MOST_REMEMBERED]:
            self._store(record.job.id, None)
            del self._entries[record.job.id]
            self._catalog.unpin(_results_of(record.job) if record.spec.detached else [])

    def let_go(self, matrix: str) -> None:
        """A deleted result is no longer kept for its detached job."""
        for entry in list(self._entries.values()):
            if entry.record.spec.detached and entry.ended.is_set():
                for role, id in list(entry.record.job.matrices.items()):
                    if id == matrix:
                        entry.record.job.matrices[role] = f"deleted-{id[:8]}"
                        self._store(entry.record.job.id, entry.record)
                        self._catalog.unpin([id])

    def close(self) -> None:
        """Stop all work, and leave the records to the next leader."""
        self._closed = True
        entries = list(self._entries.values())
        for entry in entries:
            entry.cancel()

    def _find(self, id: str) -> _Entry:
        try:
            return self._entries[id]
        except KeyError:
            raise NotFound(f"there is no job {id[:40]!r}") from None

    def _see_through(self, entry: _Entry) -> None:
        record, job = entry.record, entry.record.job
        try:
            while not self._slots.acquire(timeout=_PAUSE_SECONDS):
                if entry.cancelled.is_set():
                    raise Cancelled("the job was cancelled")
            try:
                job.MergeFrom(self._try_until_done(entry))
            finally:
                self._slots.release()
            job.state, job.fraction = Job.STATE_DONE, 1.0
        except Exception as cause:
            error = Cancelled("the job was cancelled") if entry.cancelled.is_set() else as_error(cause)
            job.state = Job.STATE_CANCELLED if entry.cancelled.is_set() else Job.STATE_FAILED
            job.fraction = entry.fraction
            job.failure.CopyFrom(to_failure(error))
        if self._closed:
            return
        job.seconds, entry.run = time.time() - job.submitted_at, None
        about(log, job=job.id).info(
            "%s ended after %.1f s: %s", job.kind, job.seconds, job.failure.message or "done"
        )
        self._store(job.id, record)
        self._catalog.pin(_results_of(job) if record.spec.detached else [])
        self._catalog.unpin([*inputs_of(record.spec), *filter(None, [record.checkpoint])])
        self._catalog.release([job.id])
        entry.ended.set()
        if record.checkpoint or record.spec.detached or entry.cancelled.is_set():
            self._custody.collect()

    def _try_until_done(self, entry: _Entry) -> Job:
        job, deadline = entry.record.job, time.monotonic() + PATIENCE_SECONDS
        while True:
            attempts = job.attempts
            try:
                return self._attempt(entry)
            except Unavailable as error:
                if job.attempts > attempts:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                if job.attempts >= MOST_ATTEMPTS or time.monotonic() > deadline:
                    raise Unavailable(f"the job gave up after {job.attempts} attempts: {error}") from None
                level = logging.WARNING if job.attempts > attempts else logging.DEBUG
                about(log, job=job.id).log(level, "%s", error)
            if entry.cancelled.wait(_PAUSE_SECONDS * job.attempts + _PAUSE_SECONDS):
                raise Cancelled("the job was cancelled")
            with contextlib.suppress(Error):
                self._custody.take_stock()

    def _attempt(self, entry: _Entry) -> Job:
        record, job = entry.record, entry.record.job

        def save(state: Any) -> None:
            earlier, record.checkpoint = record.checkpoint, self._custody.add_values(run, state)
            self._catalog.pin([record.checkpoint])
            self._catalog.release([record.checkpoint])
            self._store(job.id, record)
            self._catalog.unpin(filter(None, [earlier]))
            self._custody.collect()

        with self._custody.run(save=save if self._checkpoints else None) as run:
            entry.run = run
            if entry.cancelled.is_set():
                run.control.cancel()
            for id in inputs_of(record.spec):  # an attempt that cannot even start does not count
                self.attempts.locate(run, id)
            if checkpoint := self._catalog.record(record.checkpoint):
                with contextlib.suppress(*MISSING):
                    run.resume = copy.deepcopy(run.fetch(located(checkpoint.matrix, run.workers)))
            if job.attempts >= MOST_ATTEMPTS:
                raise Unavailable("its coordinator was lost each time")
            job.state, job.attempts = Job.STATE_RUNNING, job.attempts + 1
            self._store(job.id, record)
            about(log, job=job.id).info("%s runs on %d workers", job.kind, len(run.workers))
            outcome = self.attempts.carry_out(run, record.spec)
        outcome.message = run.message if run.figures else ""
        outcome.figures.update(run.figures)
        outcome.convergence.extend(run.convergence)
        outcome.phase_seconds.update(run.phase_seconds)
        outcome.work.update(
            {worker: int(work) for worker, work in run.work.items() if any(run.work.values())}
        )
        return outcome
