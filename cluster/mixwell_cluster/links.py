"""Links to the other members of the cluster."""

import threading
from typing import Protocol

from mixwell_cluster.registry import Registry
from mixwell_proto.calls import GrpcLink, Link
from mixwell_proto.channels import Access
from mixwell_proto.v1.models_pb2 import Member


class Links(Protocol):
    def to(self, member: Member) -> Link: ...


class DirectLinks:
    """Between roles in one process, by member id."""

    def __init__(self) -> None:
        self.by_id: dict[str, Link] = {}

    def to(self, member: Member) -> Link:
        return self.by_id[member.id]


class GrpcLinks:
    def __init__(self, registry: Registry, access: Access) -> None:
        self._registry, self._access = registry, access
        self._lock = threading.Lock()
        self._links: dict[tuple[str, str], GrpcLink] = {}

    def to(self, member: Member) -> GrpcLink:
        key = member.id, member.address
        with self._lock:
            if key not in self._links:
                # A link to a member that has gone closes when its last call drops it.
                present = {(other.id, other.address) for other in self._registry.view.members}
                self._links = {other: link for other, link in self._links.items() if other in present}
                self._links[key] = GrpcLink(member.address, self._access)
            return self._links[key]

    def close(self) -> None:
        with self._lock:
            for link in self._links.values():
                link.close()
