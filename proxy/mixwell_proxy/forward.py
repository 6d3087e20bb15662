"""Passes every call of a service to one member, unparsed."""

import abc
import random
from collections.abc import Callable
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor

from mixwell_cluster.links import GrpcLinks
from mixwell_cluster.registry import Registry
from mixwell_core.errors import Unavailable
from mixwell_proto.v1.models_pb2 import Member

_LONGEST_CALL_SECONDS = 86400


class _Forwarder(abc.ABC):
    def __init__(self, service: ServiceDescriptor, registry: Registry, links: GrpcLinks) -> None:
        self._service, self._registry, self._links = service, registry, links

    @abc.abstractmethod
    def _member(self) -> Member: ...

    def __getattr__(self, method: str) -> Callable[[Any, Any], Any]:
        def forward(request: Any, context: Any) -> Any:
            call = getattr(self._links.to(self._member()).stub(self._service, raw=True), method)
            return call(request, timeout=min(context.time_remaining(), _LONGEST_CALL_SECONDS))

        return forward


class ToLeader(_Forwarder):
    def _member(self) -> Member:
        if (leader := self._registry.view.leader) is None:
            raise Unavailable("no coordinator leads; is `mixwell mix` running?")
        return leader


class ToAnyWorker(_Forwarder):
    """By chance, so that a repeated call gets past a worker that has just died."""

    def _member(self) -> Member:
        if not (workers := self._registry.view.ready_workers):
            raise Unavailable("no worker is ready; is `mixwell server` running?")
        return random.choice(workers)
