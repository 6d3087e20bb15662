"""Passes every call of a service to one member, unparsed."""

from collections.abc import Callable
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor

from mixwell_cluster.links import GrpcLinks
from mixwell_cluster.registry import Registry
from mixwell_core.errors import Unavailable

_LONGEST_CALL_SECONDS = 86400


class ToLeader:
    def __init__(self, service: ServiceDescriptor, registry: Registry, links: GrpcLinks) -> None:
        self._service, self._registry, self._links = service, registry, links

    def __getattr__(self, method: str) -> Callable[[Any, Any], Any]:
        def forward(request: Any, context: Any) -> Any:
            leader = self._registry.view.leader
            if leader is None:
                raise Unavailable("no coordinator leads; is `mixwell mix` running?")
            call = getattr(self._links.to(leader).stub(self._service, raw=True), method)
            return call(request, timeout=min(context.time_remaining(), _LONGEST_CALL_SECONDS))

        return forward
