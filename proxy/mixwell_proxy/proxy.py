"""The proxy's parts, put together."""

import uuid

from mixwell_cluster.links import GrpcLinks
from mixwell_cluster.overview import Overview
from mixwell_cluster.registry import Registry
from mixwell_cluster.serving import Server
from mixwell_core.spec import Limits
from mixwell_proto.services import BATCH, EXPLAIN, MODELS, ONLINE, OVERVIEW, TRANSFER
from mixwell_proto.v1.models_pb2 import Member
from mixwell_proxy.forward import ToAnyWorker, ToLeader
from mixwell_proxy.relay import Relay
from mixwell_proxy.transfers import Transfers


class Proxy:
    def __init__(self, registry: Registry, links: GrpcLinks, server: Server, limits: Limits) -> None:
        self._registry = registry
        self.member = Member(
            id=f"proxy-{uuid.uuid4().hex[:10]}",
            role=Member.ROLE_PROXY,
            address=server.address,
            state=Member.STATE_READY,
        )
        server.add(ONLINE, Relay(registry, links, limits), raw=True)
        server.add(OVERVIEW, Overview(registry, links))
        for service in MODELS, BATCH:
            server.add(service, ToLeader(service, registry, links), raw=True)
        server.add(EXPLAIN, ToAnyWorker(EXPLAIN, registry, links), raw=True)
        server.add(TRANSFER, Transfers(registry, links), raw=True)

    def start(self) -> None:
        self._registry.announce(self.member)

    def stop(self) -> None:
        self._registry.withdraw(self.member)
