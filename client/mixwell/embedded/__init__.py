"""The embedded mode: a worker and a coordinator in this process, called without sockets or copies."""

import atexit
import contextlib
import functools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor

from mixwell.transport import Result, Target, Transport
from mixwell_cluster.links import DirectLinks
from mixwell_cluster.overview import Overview
from mixwell_cluster.registry.memory import MemoryRegistry
from mixwell_cluster.threads import InOrder, ahead, in_background
from mixwell_core.batch import values
from mixwell_core.batch.blocks import Allocate
from mixwell_core.batch.executor import Executor, ThreadExecutor
from mixwell_core.errors import Cancelled, Conflict, Error, Overloaded
from mixwell_core.examples import Answers, Examples, Fields, Targets
from mixwell_core.interrupts import uninterrupted
from mixwell_core.spec import Limits
from mixwell_mix.coordinator import Coordinator
from mixwell_proto.calls import DirectLink, Stub
from mixwell_proto.services import EXPLAIN, MODELS, OVERVIEW, TRANSFER
from mixwell_proto.v1.batch_pb2 import DownloadRequest, Place
from mixwell_proto.v1.models_pb2 import MixRequest
from mixwell_server.explain_service import ExplainService
from mixwell_server.home import FolderHome, NoHome
from mixwell_server.journal import Lesson
from mixwell_server.services import services_of
from mixwell_server.worker import Ticket, Worker

DRAIN_SECONDS = 30.0
_READ_AHEAD, _OVERLAPPED_BYTES = 2, 1 << 16
_by_folder: dict[Path, "Embedded"] = {}
_opening = threading.RLock()


def _is_slow_to_parse(examples: Examples) -> bool:
    """A block of numbers is not, and is learnt fastest by the core that has it in its cache."""
    return (
        examples.nbytes - (examples.block.nbytes if isinstance(examples, Fields) else 0) > _OVERLAPPED_BYTES
    )


def _close(parts: contextlib.ExitStack) -> None:
    parts.close()
    atexit.unregister(parts.close)


def _close_aside(parts: contextlib.ExitStack) -> None:
    """The garbage collector may run on a thread that holds one of the engine's locks."""
    with contextlib.suppress(RuntimeError):  # no thread starts once Python is exiting
        in_background(_close, parts)


class Embedded(Transport):
    shares_memory = True

    def __init__(
        self,
        data_dir: Path | None,
        limits: Limits,
        *,
        sync_each: bool = False,
        address: str = "",
        executor: Executor | None = None,
    ) -> None:
        with contextlib.ExitStack() as stack:
            registry, links = MemoryRegistry(data_dir), DirectLinks()
            stack.callback(registry.close)
            home = FolderHome(data_dir, registry.cluster_id, sync_each=sync_each) if data_dir else NoHome()
            self.worker = Worker(registry, links, home, limits, address)
            self.coordinator = coordinator = Coordinator(
                registry, links, limits, address, executor or ThreadExecutor(self.worker.blocks.worker)
            )
            self.services = {
                **coordinator.services,
                EXPLAIN: ExplainService(self.worker),
                OVERVIEW: Overview(registry, links),
                TRANSFER: self.worker.blocks,
            }
            self._link = DirectLink(self.services)
            links.by_id = {
                self.worker.member.id: DirectLink(services_of(self.worker)),
                coordinator.member.id: self._link,
            }
            for role in self.worker, coordinator:
                stack.callback(role.stop)
                role.start()
            if data_dir:
                stack.callback(self.worker.drain, DRAIN_SECONDS)
            self._parts = stack.pop_all()
        self._users = 1
        atexit.register(self._parts.close)
        weakref.finalize(self, _close_aside, self._parts).atexit = False

    @staticmethod
    def open(data_dir: Path | None, limits: Limits) -> "Embedded":
        """Connections of this process to one folder share an engine, as when a notebook's cell is run again."""
        if data_dir is None:
            return Embedded(None, limits)
        with _opening:
            engine = _by_folder.get(folder := data_dir.resolve())
            if engine is None or engine.worker.limits != limits:
                engine = _by_folder[folder] = Embedded(folder, limits)
            else:
                engine._users += 1
            return engine

    def call(
        self, service: ServiceDescriptor, use: Callable[[Stub], Result], *, retry: bool = True
    ) -> Result:
        self._require_open()
        return use(self._link.stub(service))

    def train(self, model: Target, lessons: Iterable[tuple[Examples, Targets]]) -> Iterator[Error | None]:
        """The caller's thread reads and parses, so its iterator stays on it. Where that takes long, another learns."""
        failed, learner = threading.Event(), InOrder()
        waiting: deque[Future[Error | None]] = deque()

        def learn(ticket: Ticket | Error, lesson: Lesson) -> Error | None:
            try:
                if isinstance(ticket, Error) or failed.is_set():
                    raise ticket if isinstance(ticket, Error) else Cancelled("an earlier batch failed")
                self._learn(ticket, lesson)
            except Exception as error:
                failed.set()
                if not isinstance(error, Error):
                    raise
                return error
            return None

        # Ctrl-C within a thread's start or a future's lock would leave the learner stuck.
        @uninterrupted
        def hand_over(step: Callable[[], Error | None]) -> None:
            waiting.append(learner.submit(step))

        @uninterrupted
        def has_outcome() -> bool:
            if len(waiting) > _READ_AHEAD:
                waiting[0].exception()
            return waiting[0].done()

        try:
            for examples, targets in lessons:
                try:
                    ticket: Ticket | Error = self._prepare(model, examples)
                except Error as error:
                    ticket = error
                step = functools.partial(learn, ticket, Lesson("", examples, targets))
                if waiting or _is_slow_to_parse(examples):
                    hand_over(step)
                else:
                    yield step()
                while waiting and has_outcome():
                    yield waiting.popleft().result()
                if failed.is_set():
                    break
        except (Exception, KeyboardInterrupt):
            yield from (outcome.result() for outcome in waiting)
            raise
        finally:
            learner.close()
        yield from (outcome.result() for outcome in waiting)

    def train_one(self, model: Target, examples: Examples, targets: Targets) -> None:
        self._learn(self._prepare(model, examples), Lesson("", examples, targets))

    def predict(self, model: Target, batches: Iterable[Examples], scores: bool) -> Iterator[Answers]:
        for ticket in ahead((self._prepare(model, examples) for examples in batches), 2):
            yield self.worker.predict(ticket, scores)

    def predict_one(self, model: Target, examples: Examples, scores: bool) -> Answers:
        return self.worker.predict(self._prepare(model, examples), scores)

    def upload(self, place: Place, value: Any, *, lend: bool) -> Place:
        if not lend:
            value = values.copied(value, self.worker.blocks.worker.memory.copy)
        return self.worker.blocks.receive(place, value)

    def download(self, request: DownloadRequest, empty: Allocate) -> Any:
        return self.worker.blocks.look_up(request)

    def close(self) -> None:
        with _opening:
            self._users -= 1
            if not self._users:
                for folder in [folder for folder, engine in _by_folder.items() if engine is self]:
                    del _by_folder[folder]
                _close(self._parts)

    def _learn(self, ticket: Ticket, lesson: Lesson) -> None:
        try:
            self.worker.train(ticket, lesson)
        except Overloaded:  # the model or its journal is full, and a mix makes room
            self._link.stub(MODELS).mix(MixRequest(name=ticket.replica.identity.name))
            self.worker.train(ticket, lesson)

    def _prepare(self, model: Target, examples: Examples) -> Ticket:
        self._require_open()
        ticket = self.worker.prepare(model.name, "", examples)
        if not ticket.replica.ready:  # learning was interrupted half-way: rebuild now
            self.worker.holdings.refresh(model.name)
        return ticket

    def _require_open(self) -> None:
        if self.worker.stopped:
            raise Conflict("the connection is closed")
