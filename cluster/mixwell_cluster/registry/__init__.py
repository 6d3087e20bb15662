"""Where the cluster keeps its members, its leader and small records: ZooKeeper, or a twin within one process."""

import abc
import threading
from collections.abc import Mapping

from google.protobuf.message import Message

from mixwell_cluster.registry.view import View
from mixwell_core.errors import Unavailable
from mixwell_proto.v1.models_pb2 import Member


class Deposed(Unavailable):
    """A write was refused because a later term has begun."""


class Registry(abc.ABC):
    """A path is "folder/name". Writes raise Unavailable if their outcome is unknown; else `view` shows them."""

    cluster_id: str

    def __init__(self) -> None:
        self.view = View({})
        self._watchers: list[threading.Event] = []

    def watch(self) -> threading.Event:
        """An event that is set whenever the view changes. Clear it, then read the view."""
        event = threading.Event()
        self._watchers.append(event)
        return event

    def _publish(self, nodes: Mapping[str, bytes]) -> None:
        if nodes != self.view.nodes:
            self.view = View(nodes)
            for event in self._watchers:
                event.set()

    @abc.abstractmethod
    def refresh(self, *paths: str) -> View:
        """A view in which these records or folders are current. While the registry is out of reach, the last one."""

    @abc.abstractmethod
    def announce(self, member: Member) -> None:
        """Show the member for as long as this process lives, also after a session has expired."""

    @abc.abstractmethod
    def withdraw(self, member: Member) -> None:
        """Stop showing the member, as the leader too."""

    @abc.abstractmethod
    def campaign(self, member: Member) -> int | None:
        """Begin a new term unless another member leads. The view then has every write of earlier terms."""

    @abc.abstractmethod
    def leads(self, term: int) -> bool:
        """False as soon as there is doubt."""

    @abc.abstractmethod
    def put(self, path: str, record: Message, term: int | None = None) -> None:
        """Given a term, raise Deposed unless it is the latest."""

    @abc.abstractmethod
    def delete(self, path: str, term: int | None = None) -> None: ...

    @abc.abstractmethod
    def close(self) -> None: ...
