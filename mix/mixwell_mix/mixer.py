"""Runs rounds against the workers: when they ask for one, and when a user does."""

import contextlib
import itertools
import logging
import threading
import time
import weakref
from collections.abc import Iterator
from concurrent import futures
from typing import Any

from google.protobuf.empty_pb2 import Empty

from mixwell_cluster.links import Links
from mixwell_cluster.logs import about
from mixwell_cluster.registry.view import MEMBERS, MODELS, ROSTER, path_to
from mixwell_cluster.threads import in_background
from mixwell_core.container import Data
from mixwell_core.errors import Conflict, Error, Unavailable
from mixwell_core.examples import NO_EDIT, LabelEdit
from mixwell_core.priority import MIXES, behind_calls
from mixwell_mix.leadership import Leadership
from mixwell_mix.metrics import MixMeter
from mixwell_mix.round import Apply, Outcome, Seal, Stage, Steps, Write, install, mix_round, summary_of
from mixwell_proto import arrays
from mixwell_proto.calls import DEFAULT_SECONDS, Stub
from mixwell_proto.services import REPLICAS
from mixwell_proto.v1.mixing_pb2 import ModelRecord, Round, SealRequest, StageChunk
from mixwell_proto.v1.models_pb2 import Member

PATIENCE_SECONDS = 2.0
_RETRY_SECONDS = 0.2
log = logging.getLogger(__name__)


class _Turn:
    """Rounds and other changes to one model take turns."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.complete: tuple[float, Outcome] | None = (
            None  # the last round that missed nobody, and when it began
        )


class Mixer:
    def __init__(self, leadership: Leadership, links: Links) -> None:
        self._leadership, self._registry, self._links = leadership, leadership.registry, links
        self._lock = threading.Lock()
        self._turns: weakref.WeakValueDictionary[str, _Turn] = weakref.WeakValueDictionary()
        self._round_numbers = itertools.count(1)
        self.meter = MixMeter(self._registry)
        self._patience: dict[tuple[str, str], float] = {}

    def start(self) -> None:
        in_background(self._watch_workers)

    @contextlib.contextmanager
    def turn(self, name: str) -> Iterator[int]:
        """Keep others from changing this model. Gives the term."""
        turn = self._turn(name)
        with turn.lock:
            yield self._leadership.require_term()

    def mix(self, name: str, *, best_effort: bool = False, edit: LabelEdit = NO_EDIT) -> Outcome:
        """Unless `best_effort`, raise Unavailable if a live worker missed the round."""
        asked_at, turn = time.monotonic(), self._turn(name)
        self._registry.refresh(MEMBERS, ROSTER)
        with turn.lock:
            # A round that began after this call was made serves it too.
            if edit == NO_EDIT and turn.complete and turn.complete[0] > asked_at:
                return turn.complete[1]
            outcome = self._mix(name, turn, edit)
        if outcome.missed and not best_effort:
            raise summary_of(outcome.missed)
        return outcome

    def load(self, model: ModelRecord, whole: Data, term: int) -> None:
        """Make a whole model the first version of a new record. The caller holds the turn."""
        model.commit.version = 1
        model.commit.round.CopyFrom(Round(term=term, number=next(self._round_numbers)))
        workers = self._live_workers()
        self._drive(install(model, whole, list(workers), {}), workers, term)

    def stub(self, worker: Member) -> Stub:
        return self._links.to(worker).stub(REPLICAS)

    def _turn(self, name: str) -> _Turn:
        with self._lock:
            return self._turns.setdefault(name, _Turn())

    def _live_workers(self) -> dict[str, Member]:
        return {worker.id: worker for worker in self._registry.view.live_workers}

    def _mix(self, name: str, turn: _Turn, edit: LabelEdit = NO_EDIT) -> Outcome:
        term, began = self._leadership.require_term(), time.monotonic()
        model, workers = self._registry.view.model(name), self._live_workers()
        if not workers:
            raise Unavailable("no worker is ready")
        round_ = Round(term=term, number=next(self._round_numbers))
        steps = self.meter.watch(name, mix_round(model, list(workers), round_, edit))
        outcome = self._drive(steps, workers, term)
        for worker, error in outcome.missed.items():
            about(log, model=name, round=round_).warning("%s missed it: %s", worker, error)
        about(log, model=name, round=round_).debug("version %d", outcome.model.commit.version)
        turn.complete = None if outcome.missed else (began, outcome)
        return outcome

    @behind_calls(MIXES)
    def _drive(self, steps: Steps, workers: dict[str, Member], term: int) -> Outcome:
        outcome: Any = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as finished:
                return finished.value
            if isinstance(step, Write):
                self._leadership.write(path_to(MODELS, step.model.identity.name), step.model, term)
            else:
                outcome = self._ask(step, [workers[worker] for worker in step.workers])
            for worker in step.workers if isinstance(step, Seal) else ():
                if isinstance(outcome[worker], Conflict):
                    self._follow_if_ahead(workers[worker], step.model, term)

    def _follow_if_ahead(self, worker: Member, model: ModelRecord, term: int) -> None:
        """A worker's base was once committed. If the registry lacks it, it was restored from a backup."""
        commit = next(iter(self.stub(worker).export(model))).commit
        if commit.version > model.commit.version:
            record = ModelRecord(identity=model.identity, commit=commit)
            self._leadership.write(path_to(MODELS, model.identity.name), record, term)
            raise Unavailable(
                f"the registry was behind {worker.id}, and now has its version {commit.version}"
            )

    def _ask(self, step: Seal | Stage | Apply, workers: list[Member]) -> dict[str, Any]:
        """After the first answer, wait only so long for the others.

        A worker that was too late gets twice as long next time, so that one with much to learn again gets back in.
        """
        began = time.monotonic()
        calls = {worker.id: in_background(_call, self.stub(worker), step) for worker in workers}
        for call in futures.as_completed(calls.values()):
            if call.exception() is None:
                break
        first, outcomes = time.monotonic(), {}
        for worker, call in calls.items():
            key = worker, step.model.identity.id
            patience = self._patience.pop(key, PATIENCE_SECONDS)
            if futures.wait([call], max(0, first + patience + (first - began) - time.monotonic())).done:
                error = call.exception()
                outcomes[worker] = (
                    call.result()
                    if error is None
                    else error
                    if isinstance(error, Error)
                    else Error(repr(error))
                )
                patience *= 0.98 if error is None else 0
            else:
                outcomes[worker] = Unavailable(f"no answer within {patience:.0f} s")
                patience = min(2 * patience, DEFAULT_SECONDS)
            if patience > PATIENCE_SECONDS:
                self._patience[key] = patience
        return outcomes

    def _watch_workers(self) -> None:
        listeners: dict[str, futures.Future[None]] = {}
        changed = self._registry.watch()
        while not self._leadership.stopped.is_set():
            changed.clear()
            listeners = {worker: listener for worker, listener in listeners.items() if not listener.done()}
            for worker in self._live_workers().keys() - listeners.keys() if self._leadership.term else ():
                listeners[worker] = in_background(self._listen, worker)
            changed.wait(_RETRY_SECONDS)

    def _listen(self, worker_id: str) -> None:
        while self._leadership.term and (worker := self._live_workers().get(worker_id)):
            try:
                for name in self.stub(worker).await_due(Empty(), timeout=10).names:
                    in_background(self._mix_unless_busy, name)
            except Error:
                self._leadership.stopped.wait(_RETRY_SECONDS)

    def _mix_unless_busy(self, name: str) -> None:
        turn = self._turn(name)
        if turn.lock.acquire(blocking=False):
            try:
                self._mix(name, turn)
            except Error as error:
                level = logging.WARNING if self._leadership.term else logging.DEBUG
                about(log, model=name).log(level, "no mix: %s", error)
            finally:
                turn.lock.release()


def _call(worker: Stub, step: Seal | Stage | Apply) -> Any:
    if isinstance(step, Seal):
        first, changes = arrays.join(worker.seal(SealRequest(model=step.model, round=step.round)))
        return first.position, changes
    if isinstance(step, Stage):
        worker.stage(arrays.split(StageChunk(model=step.model), step.merge))
    else:
        worker.apply(step.model)
    return None
