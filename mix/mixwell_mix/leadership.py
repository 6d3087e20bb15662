"""Stands for election, and holds the term while this coordinator leads."""

import logging
import threading
import uuid

from google.protobuf.message import Message

from mixwell_cluster.registry import Registry
from mixwell_cluster.threads import in_background
from mixwell_core.errors import Error, Unavailable
from mixwell_proto.v1.models_pb2 import Member

_RETRY_SECONDS = 0.5
log = logging.getLogger(__name__)


class Leadership:
    def __init__(self, registry: Registry, address: str = "") -> None:
        self.registry = registry
        self.member = Member(
            id=f"mix-{uuid.uuid4().hex[:10]}",
            role=Member.ROLE_COORDINATOR,
            address=address,
            state=Member.STATE_READY,
        )
        self.stopped = threading.Event()
        self._term: int | None = None
        self._changed = registry.watch()
        self._campaigning = threading.Lock()

    @property
    def term(self) -> int | None:
        term = self._term
        return term if term is not None and self.registry.leads(term) else None

    def require_term(self) -> int:
        if (term := self.term) is None:
            raise Unavailable(f"{self.member.id} is not the leader")
        return term

    def write(self, path: str, record: Message | None, term: int) -> None:
        """Put a record, or delete it. A write in doubt ends the term: the next one fences it, then reads."""
        try:
            if term != self.term:
                raise Unavailable(f"term {term} is over")
            if record is None:
                self.registry.delete(path, term)
            else:
                self.registry.put(path, record, term)
        except Unavailable:
            if self._term == term:
                self._term = None
                self._changed.set()
            raise

    def start(self) -> None:
        self.registry.announce(self.member)
        self._campaign()
        in_background(self._keep_standing)

    def stop(self) -> None:
        with self._campaigning:
            self.stopped.set()
            self._term = None
        self._changed.set()
        self.registry.withdraw(self.member)

    def _keep_standing(self) -> None:
        while not self.stopped.is_set():
            self._changed.wait(_RETRY_SECONDS)
            self._changed.clear()
            self._campaign()

    def _campaign(self) -> None:
        leader = self.registry.view.leader
        with self._campaigning:
            if (
                self.stopped.is_set()
                or self.term is not None
                or (leader is not None and leader.id != self.member.id)
            ):
                return
            try:
                self._term = self.registry.campaign(self.member)
            except Error as error:
                log.debug("cannot stand for election: %s", error)
        if self.term is not None:
            log.info("%s leads in term %d", self.member.id, self.term)
