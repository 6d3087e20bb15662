"""One worker's copy of one model, and its side of the mix protocol. It knows no network and no clock.

The model is always the base of `commit` plus exactly the journal's batches beyond this worker's position in
that commit. Where that cannot be kept up by applying a merge, the batches are learnt again on the new base.
"""

import contextlib
import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from mixwell_cluster.logs import about
from mixwell_core import container
from mixwell_core.errors import Conflict, DamagedData, LimitExceeded, Overloaded, Unavailable
from mixwell_core.examples import Answers
from mixwell_core.interrupts import uninterrupted
from mixwell_core.models import Changes, Mixable, blank_model, model_of, read_changes, stand_in_for
from mixwell_core.spec import EVICT_ABOVE, Limits, ModelSpec
from mixwell_proto import codec
from mixwell_proto.v1.mixing_pb2 import Commit, Position, Round
from mixwell_proto.v1.models_pb2 import ModelIdentity, ReplicaInfo, Tally
from mixwell_server.home import Home
from mixwell_server.journal import Lesson
from mixwell_server.shelf import Stored

REMEMBERED_BATCHES = 1 << 16
Seen = TypeVar("Seen")
log = logging.getLogger(__name__)


class _Sealed(NamedTuple):
    round: Round
    position: Position
    changes: Changes


class _Staged(NamedTuple):
    commit: Commit
    changes: Changes


def _order(round_: Round) -> tuple[int, int]:
    return round_.term, round_.number


class Replica:
    def __init__(self, identity: ModelIdentity, home: Home, limits: Limits) -> None:
        self.identity = identity
        self.id = identity.id
        self.spec = ModelSpec.of(**codec.given_settings(identity.spec))
        self.commit = Commit()  # of the base
        self.newest = Commit()  # that it has heard of
        self.ready = False
        self.unmixed = self.predicted = 0  # examples
        self._worker_id, self._limits = home.worker_id, limits
        self.journal, self._shelf = home.open(identity.id)
        self._model = blank_model(self.spec)
        self.prepare = uninterrupted(self._model.prepare)
        self._protocol = threading.RLock()  # for the steps of a mix, which take long
        self._learning = threading.Lock()  # keeps training out during those steps, but not predicting
        self._lock = threading.Lock()  # for the model, which calls wait for
        self._stand_in: Mixable | None = None  # answers while a merge is applied
        self._next_position, self._last_position = home.first_position, 0
        self._batch_ids: OrderedDict[str, None] = OrderedDict()
        self._latest_round = Round()
        self._sealed: _Sealed | None = None
        self._staged: _Staged | None = None
        self._replayed = self._draining = self._closed = False
        self._is_bare = True  # nothing has been learnt on top of the base
        self._damage = ""
        self._recover()

    @uninterrupted
    def _recover(self) -> None:
        try:
            for stored in self._shelf.history():
                self._model.apply(read_changes(stored.changes, stored.source))
                self.commit = self.newest = stored.commit
            if (staged := self._shelf.staged()) is not None:
                self._latest_round = staged.commit.round
                self._staged = _Staged(staged.commit, read_changes(staged.changes, staged.source))
        except DamagedData as error:
            about(log, model=self.identity.name).error("%s; it will be copied from a peer", error)
            self._damage = str(error)
        for _, lesson in self.journal.after(0):
            self._remember(lesson.batch_id)

    # Traffic

    @uninterrupted
    def train(self, lesson: Lesson, batch: Any) -> None:
        with self._learning, self._lock:
            if lesson.batch_id in self._batch_ids:
                return
            self._require_ready()
            if self._draining:
                raise Unavailable(f"{self._worker_id} is shutting down")
            if self.journal.nbytes > self._limits.journal_bytes:
                raise Overloaded(
                    f"the journal of {self.identity.name!r} is full until a coordinator mixes the model"
                )
            self._model.admit(batch, lesson.targets, self._limits)
            if lesson.examples.rows:
                self._next_position += 1
                self.journal.append(self._next_position, lesson)
                try:
                    self._learn(self._next_position, lesson, batch)
                except Exception as error:
                    self.journal.retract()  # or every replay would fail on it too
                    if isinstance(error, MemoryError):
                        raise LimitExceeded("the machine has too little memory to learn this batch") from None
                    raise
                self._remember(lesson.batch_id)

    def _learn(self, position: int, lesson: Lesson, batch: Any) -> None:
        self._is_bare = False
        try:
            self._model.learn(batch, lesson.targets)
        except BaseException:  # out of memory, half-way: the next `hear` rebuilds from the journal
            self.ready = self._replayed = False
            raise
        self._last_position = position
        self.unmixed += lesson.examples.rows

    def refuse_training(self) -> None:
        with self._lock:
            self._draining = True

    @property
    def has_uncovered_batches(self) -> bool:
        return bool(self.unmixed if self._replayed else self.journal.nbytes)

    @uninterrupted
    def predict(self, batch: Any, scores: bool) -> Answers:
        with self._lock:
            self._require_ready()
            return (self._stand_in or self._model).predict(batch, scores=scores)

    @property
    def is_crowded(self) -> bool:
        """Near its memory limit, where only a mix makes room."""
        return self._model.memory_bytes > EVICT_ABOVE * self._limits.model_bytes

    @uninterrupted
    def inspect(self, look: Callable[[Mixable], Seen]) -> Seen:
        with self._lock:
            self._require_ready()
            return look(self._stand_in or self._model)

    @uninterrupted
    def report(self, *, with_fields: bool = False) -> ReplicaInfo:
        with self._lock:
            model = self._stand_in or self._model
            facts = model.facts(with_fields=with_fields)
            info = ReplicaInfo(
                worker_id=self._worker_id,
                model_id=self.id,
                version=self.commit.version,
                ready=self.ready,
                trained=self._own(self.commit).examples + self.unmixed,
                unmixed=self.unmixed,
                memory_bytes=model.memory_bytes,
                features=facts.features,
                fields=facts.fields,
                tally=Tally(**{name: getattr(facts, name) for name in Tally.DESCRIPTOR.fields_by_name}),
            )
        codec.write_labels(info.labels, facts.labels)
        return info

    # The mix

    def seal(self, base: Commit, round_: Round) -> tuple[Position, container.Data]:
        with self._protocol:
            self._fence(round_)
            self.hear(base)
            self._require_ready()
            if self.commit.version != base.version:
                raise Conflict(f"version {base.version} is no longer the base")
            if self._sealed is None or self._sealed.round != round_:
                with self._learning:
                    position = Position(
                        batch=self._last_position, examples=self._own(base).examples + self.unmixed
                    )
                    self._sealed = _Sealed(round_, position, self._model.seal(self._limits))
                    self.journal.mark_seal()
            return self._sealed.position, self._sealed.changes.to_bytes()

    def stage(self, commit: Commit, merge: container.Data, *, is_loaded: bool = False) -> None:
        with self._protocol:
            self._fence(commit.round)
            if commit.version != self.commit.version + 1:
                raise Conflict(
                    f"a merge for version {commit.version} does not fit version {self.commit.version}"
                )
            changes = read_changes(merge, "the merge")
            if container.checksum(merge) != commit.checksum or changes.spec != self.spec:
                raise DamagedData("the merge is not the one that its commit names")
            if is_loaded:
                self._model.admit_whole(changes, self._limits)
            self._shelf.stage(Stored(commit, merge))
            self._staged = _Staged(commit, changes)

    @uninterrupted
    def hear(self, commit: Commit) -> None:
        """Learn that a version is committed, and reach it if no peer is needed. Else `is_behind` turns true."""
        with self._protocol:
            if self._closed:
                return
            if commit.version > self.newest.version:
                self.newest = commit
            staged = self._staged
            if staged and staged.commit == self.newest and staged.commit.version == self.commit.version + 1:
                self._apply(staged)
            if self.is_behind:
                with self._lock:
                    self.ready = False
            elif not self._replayed:
                self._replay()
            else:
                self.ready = True

    @property
    def is_behind(self) -> bool:
        return self.newest.version > self.commit.version

    def export(self, wanted: Commit) -> Stored:
        with self._protocol:
            self.hear(wanted)
            if self.commit.version < wanted.version:
                raise Unavailable(f"{self._worker_id} has only version {self.commit.version}")
            return self._base()

    def adopt(self, base: Stored) -> None:
        """Take a peer's base in place of this one."""
        with self._protocol:
            if base.commit.version > self.commit.version and not self._closed:
                model = model_of(read_changes(base.changes, "a peer's model"))
                self._shelf.checkpoint(base)
                with self._lock:
                    self.ready = self._replayed = False
                    self._model, self._is_bare, self._damage = model, True, ""
                    self._move_to(base.commit, unmixed=0)
                self.journal.trim(self._own(base.commit).batch)
            self.hear(base.commit)

    def checkpoint_if_due(self) -> None:
        with self._protocol:
            if self.ready and self._shelf.wants_checkpoint():
                self._shelf.checkpoint(self._base())

    def close(self, *, destroy: bool = False) -> None:
        with self._protocol:
            with self._lock:
                self.ready, self._closed = False, True
            if destroy:
                self.journal.mark_seal()
                self.journal.trim(self._next_position)
                self._shelf.destroy()
            self.journal.close()

    def _apply(self, staged: _Staged) -> None:
        commit, sealed = staged.commit, self._sealed
        own = self._own(commit)
        self._shelf.keep_staged(commit.version)  # if the disk refuses, the next `hear` tries again
        self._staged = None
        with self._learning:
            if self._replayed and sealed and sealed.round == commit.round and sealed.position == own:
                with self._readers_kept_off():
                    self._model.apply(staged.changes, sealed.changes)
                unmixed = self.unmixed - sealed.changes.examples
                self._is_bare = not unmixed
            else:
                # What was learnt on the old base without being sealed for this round is stale.
                with self._lock:
                    self._reset_to_base()
                    self._model.apply(staged.changes)
                unmixed = 0
            with self._lock:
                self._move_to(commit, unmixed)
        self.journal.trim(own.batch)

    @contextlib.contextmanager
    def _readers_kept_off(self) -> Iterator[None]:
        """Where there are predictions, a copy answers them meanwhile: they neither wait nor see half a merge."""
        if not self.predicted:
            with self._lock:
                yield
            return
        stand_in = stand_in_for(self._model)
        with self._lock:
            self._stand_in = stand_in
        try:
            yield
        finally:
            with self._lock:
                self._stand_in = None

    def _move_to(self, commit: Commit, unmixed: int) -> None:
        self.commit, self.unmixed, self._sealed = commit, unmixed, None
        self._latest_round = commit.round  # rounds compete only for the next version
        if self._staged and self._staged.commit.version <= commit.version:
            self._staged = None

    def _reset_to_base(self) -> None:
        self.ready = self._replayed = False
        if not self._is_bare:
            self._model = model_of(self._model.whole_base())
        self.unmixed, self._sealed, self._is_bare = 0, None, True

    def _replay(self) -> None:
        with self._lock:
            self._reset_to_base()
        self._last_position = self._own(self.commit).batch
        for position, lesson in self.journal.after(self._last_position):
            batch = self.prepare(lesson.examples)
            with self._lock:
                self._learn(position, lesson, batch)
        self._next_position = max(self._next_position, self._last_position)
        self.ready = self._replayed = True

    def _base(self) -> Stored:
        with self._learning:
            whole = self._model.whole_base()
        return Stored(self.commit, whole.to_bytes())

    def _fence(self, round_: Round) -> None:
        if self._closed or _order(round_) < _order(self._latest_round):
            raise Conflict(f"round {round_.term}.{round_.number} has been overtaken")
        self._latest_round = round_

    def _own(self, commit: Commit) -> Position:
        return commit.positions.get(self._worker_id) or Position()

    def _remember(self, batch_id: str) -> None:
        if batch_id:
            self._batch_ids[batch_id] = None
            if len(self._batch_ids) > REMEMBERED_BATCHES:
                self._batch_ids.popitem(last=False)

    def _require_ready(self) -> None:
        if not self.ready:
            behind = f"it has version {self.commit.version} of {self.newest.version}"
            cause = (self._damage or behind) if self.is_behind else "it is learning its journal again"
            raise Unavailable(
                f"{self._worker_id} is catching up on the model {self.identity.name!r}: {cause}"
            )
