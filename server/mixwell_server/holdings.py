"""The replicas that a worker holds, kept in step with the registry and caught up from its peers."""

import contextlib
import logging
import random
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from mixwell_cluster.links import Links
from mixwell_cluster.logs import about
from mixwell_cluster.registry import Registry
from mixwell_cluster.registry.view import MODELS, path_to
from mixwell_core.errors import Error, Unavailable
from mixwell_core.spec import MAX_NAME_LENGTH, Limits
from mixwell_proto import arrays
from mixwell_proto.services import REPLICAS
from mixwell_proto.v1.mixing_pb2 import ModelRecord
from mixwell_proto.v1.models_pb2 import Member, ModelIdentity, ModelRequest
from mixwell_server.home import Home
from mixwell_server.pace import Pace
from mixwell_server.replica import Replica
from mixwell_server.shelf import Stored

# A model that is being loaded is staged before the registry lists it.
_UNLISTED_SECONDS = 600
_REPORT_SECONDS = 2.0
log = logging.getLogger(__name__)


@dataclass
class Holding:
    replica: Replica
    pace: Pace = field(default_factory=Pace)
    was_listed: bool = False
    checkpoint_considered_at: int = 0  # a version
    opened_at: float = field(default_factory=time.monotonic)
    fetching: threading.Lock = field(default_factory=threading.Lock)


class Holdings:
    def __init__(self, registry: Registry, links: Links, home: Home, limits: Limits) -> None:
        self._registry, self._links, self._home, self._limits = registry, links, home, limits
        self._lock = threading.RLock()
        self._by_id: dict[str, Holding] = {}
        self.by_name: dict[str, Holding] = {}
        self._draining = self._closed = False

    def all(self) -> list[Holding]:
        return list(self._by_id.values())

    def named(self, name: str, expected_id: str = "") -> Holding:
        holding = self.by_name.get(name)
        if holding is None or (expected_id and expected_id != holding.replica.id):
            self.refresh(name)
            if (holding := self.by_name.get(name)) is None:
                holding = self.of(
                    self._registry.view.model(name).identity
                )  # raises what kept it from opening
        return holding

    def of(self, identity: ModelIdentity) -> Holding:
        with self._lock:
            if self._closed:
                raise Unavailable(f"{self._home.worker_id} has stopped")
            if identity.id not in self._by_id:
                self._by_id[identity.id] = Holding(Replica(identity, self._home, self._limits))
                if self._draining:
                    self._by_id[identity.id].replica.refuse_training()
            return self._by_id[identity.id]

    def refresh(self, name: str) -> None:
        if 0 < len(name) <= MAX_NAME_LENGTH:
            self._registry.refresh(path_to(MODELS, name))
            self.follow_list()
            if (record := self._registry.view.models.get(name)) is not None:
                self.hear(record)

    def follow_list(self) -> None:
        """Hold exactly the models that the registry lists."""
        with self._lock:
            if self._closed:
                return
            records, listed = self._registry.view.models, {}
            for name, record in records.items():
                with _logged(name):
                    listed[name] = holding = self.of(record.identity)
                    holding.was_listed = True
            self.by_name = listed
            gone = [
                self._by_id.pop(model_id)
                for model_id, holding in list(self._by_id.items())
                if listed.get(holding.replica.identity.name) is not holding
                and (holding.was_listed or time.monotonic() - holding.opened_at > _UNLISTED_SECONDS)
            ]
        for holding in gone:
            holding.replica.close(destroy=True)

    def discard_unknown(self) -> None:
        """Delete the folders of models that were dropped while this worker was down."""
        with self._lock:
            listed = {record.identity.id for record in self._registry.view.models.values()}
            self._home.discard_all_but(listed | self._by_id.keys())

    def hear(self, record: ModelRecord) -> Holding:
        holding = self.of(record.identity)
        if not holding.replica.ready or record.commit.version > holding.replica.commit.version:
            holding.pace.work(lambda: holding.replica.hear(record.commit))
        return holding

    def catch_up(self, record: ModelRecord) -> Holding:
        """Reach the record's version, from a peer if need be. The replica's `ready` tells whether it has."""
        holding = self.hear(record)
        replica = holding.replica
        with holding.fetching:
            peers = [peer for peer in self._registry.view.workers if peer.id != self._home.worker_id]
            random.shuffle(peers)
            for peer in peers:
                if not replica.is_behind:
                    break
                wanted = ModelRecord(identity=replica.identity, commit=replica.newest)
                with _logged(replica.identity.name, logging.DEBUG):
                    first, changes = arrays.join(self._links.to(peer).stub(REPLICAS).export(wanted))
                    replica.adopt(Stored(first.commit, changes))
                    about(log, model=replica.identity.name, round=first.commit.round).info(
                        "copied version %d from %s", first.commit.version, peer.id
                    )
        return holding

    def maintain(self) -> None:
        self.follow_list()
        for name, record in self._registry.view.models.items():
            with _logged(name):
                if (
                    holding := self.by_name.get(name)
                ) is not None and holding.replica.id == record.identity.id:
                    version = holding.replica.commit.version
                    self.catch_up(record)
                    if version != holding.checkpoint_considered_at:
                        holding.checkpoint_considered_at = version
                        holding.pace.work(holding.replica.checkpoint_if_due)

    def sync_journals(self) -> None:
        for holding in self.all():
            with _logged(holding.replica.identity.name):
                holding.replica.journal.sync()

    def are_safe_without_this_worker(self) -> bool:
        """Commits cover all that it learnt and, unless it is the last to leave, a peer has each model's version."""
        replicas = [holding.replica for holding in self.by_name.values()]
        if any(replica.has_uncovered_batches for replica in replicas):
            return False
        peers = [peer for peer in self._registry.view.workers if peer.id != self._home.worker_id]
        staying = [peer for peer in peers if peer.state != Member.STATE_DRAINING]
        needed = {replica.id: replica.commit.version for replica in replicas if replica.commit.version}
        for peer in staying:
            with contextlib.suppress(Error):
                for held in (
                    self._links.to(peer).stub(REPLICAS).report(ModelRequest(), _REPORT_SECONDS).replicas
                ):
                    if held.version >= needed.get(held.model_id, 0):
                        needed.pop(held.model_id, None)
            if not needed:
                break
        return not (needed and staying)

    def refuse_training(self) -> None:
        with self._lock:
            self._draining = True
            for holding in self.all():
                holding.replica.refuse_training()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for holding in self.all():
            with _logged(holding.replica.identity.name):
                holding.replica.close()


@contextlib.contextmanager
def _logged(model: str, level: int = logging.WARNING) -> Iterator[None]:
    """Trouble with one model must not stop the others."""
    try:
        yield
    except Exception as error:
        about(log, model=model).log(
            level if isinstance(error, Error) else logging.ERROR,
            "%s",
            error,
            exc_info=not isinstance(error, Error),
        )
