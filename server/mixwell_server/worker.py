"""The worker: its life in the cluster, and the training and prediction that it answers."""

import contextlib
import logging
import threading
import time
from typing import Any, NamedTuple

import numpy as np

from mixwell_cluster.links import Links
from mixwell_cluster.registry import Registry
from mixwell_cluster.registry.view import MODELS, ROSTER, path_to
from mixwell_cluster.threads import in_background
from mixwell_core.errors import Error, LimitExceeded, Unavailable
from mixwell_core.examples import Answers, Examples, Fields, run_of
from mixwell_core.spec import Limits
from mixwell_proto.v1.models_pb2 import Member
from mixwell_server.blocks_service import BlocksService
from mixwell_server.holdings import Holdings
from mixwell_server.home import Home
from mixwell_server.journal import Lesson
from mixwell_server.replica import Replica

SYNC_SECONDS = 0.8
_RETRY_SECONDS = 0.5
log = logging.getLogger(__name__)


class Ticket(NamedTuple):
    """A batch that is ready for its replica. Making one takes no lock, so it can overlap the batch before."""

    replica: Replica
    batch: Any
    rows: int


class Worker:
    def __init__(
        self, registry: Registry, links: Links, home: Home, limits: Limits, address: str = ""
    ) -> None:
        self.member = Member(id=home.worker_id, role=Member.ROLE_WORKER, address=address)
        self.registry, self.home, self.limits = registry, home, limits
        self.holdings = Holdings(registry, links, home, limits)
        self.blocks = BlocksService(registry, links, home.worker_id, home.folder, limits)
        self.has_unmixed = threading.Event()
        self.draining = False
        self._stopped = threading.Event()
        self._changed = registry.watch()

    @property
    def alone(self) -> bool:
        return len(self.registry.view.workers) <= 1

    def start(self) -> None:
        """Join the cluster, and take traffic once every model has been recovered or copied."""
        self.registry.announce(self.member)
        self.registry.refresh(MODELS)
        self.holdings.maintain()
        self.holdings.discard_unknown()
        self.has_unmixed.set()
        self.registry.put(path_to(ROSTER, self.member.id), self.member)
        self._become(Member.STATE_READY)
        in_background(self._follow_registry)
        if self.home.folder is not None:
            in_background(self._sync_journals)

    def prepare(self, model: str, model_id: str, examples: Examples) -> Ticket:
        if examples.nbytes > min(self.limits.batch_bytes, self.limits.text_bytes):
            self._check_size(examples)
        replica = self.holdings.named(model, model_id).replica
        return Ticket(replica, replica.prepare(examples), examples.rows)

    def train(self, ticket: Ticket, lesson: Lesson) -> None:
        ticket.replica.train(lesson, ticket.batch)
        if not self.has_unmixed.is_set():
            self.has_unmixed.set()

    def predict(self, ticket: Ticket, scores: bool) -> Answers:
        answers = ticket.replica.predict(ticket.batch, scores)
        ticket.replica.predicted += ticket.rows
        return answers

    def drain(self, seconds: float) -> bool:
        """Take no more training, and wait until commits cover all of it. False if they do not in time."""
        self.holdings.refuse_training()
        self.draining = True
        self.has_unmixed.set()
        self._become(Member.STATE_DRAINING)
        deadline = time.monotonic() + seconds
        while not self.holdings.are_safe_without_this_worker():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        self.home.mark_drained()
        try:
            self.registry.delete(path_to(ROSTER, self.member.id))
        except Unavailable as error:
            log.warning("all is mixed, but this worker will be listed as absent: %s", error)
        return True

    def stop(self) -> None:
        self._stopped.set()
        self._changed.set()
        self.has_unmixed.set()
        self.registry.withdraw(self.member)
        self.holdings.close()
        self.blocks.close()
        self.home.close()

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def _become(self, state: Member.State) -> None:
        self.member.state = state
        self.registry.announce(self.member)

    def _follow_registry(self) -> None:
        while not self.stopped:
            self._changed.clear()
            self.holdings.maintain()
            roster_path = path_to(ROSTER, self.member.id)
            if roster_path not in self.registry.view.nodes and not self.draining:  # forgotten while cut off
                with contextlib.suppress(Error):
                    self.registry.put(roster_path, self.member)
            self._changed.wait(_RETRY_SECONDS)

    def _sync_journals(self) -> None:
        while not self._stopped.wait(SYNC_SECONDS):
            self.holdings.sync_journals()

    def _check_size(self, examples: Examples) -> None:
        if isinstance(examples, Fields) and len(examples.cells.fields):
            sizes = np.diff(examples.cells.texts.offsets)
            if sizes[cell := int(sizes.argmax())] > self.limits.text_bytes:
                field = examples.names[examples.cells.fields[cell]]
                raise LimitExceeded(
                    f"row {run_of(examples.cells.offsets, cell)}, field {field!r}: "
                    f"the text has {sizes[cell]:,} bytes, and the limit is {self.limits.text_bytes:,}"
                )
        self.limits.check_request(examples.nbytes)
