"""Puts roles behind gRPC ports: one for each daemon, or all of them for a lone server or a local cluster."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from google.protobuf.descriptor import ServiceDescriptor

from mixwell_cluster.links import GrpcLinks
from mixwell_cluster.meters import Sampler, membership, of_member
from mixwell_cluster.registry import Registry
from mixwell_cluster.registry.memory import MemoryRegistry
from mixwell_cluster.serving import Endpoint, Server
from mixwell_core.batch.memory import default_budget
from mixwell_core.batch.worker import available_cores
from mixwell_core.spec import Limits
from mixwell_proto.channels import DEFAULT_PORT
from mixwell_proto.services import ONLINE
from mixwell_proxy.proxy import Proxy

if TYPE_CHECKING:
    from mixwell_mix.coordinator import Coordinator
    from mixwell_server.worker import Worker

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NodeSettings:
    endpoint: Endpoint = field(default_factory=Endpoint)
    zookeeper: str | None = None
    zookeeper_auth: str | None = field(default=None, repr=False)
    data_dir: Path | None = None  # without one, nothing lasts
    sync_each: bool = False
    limits: Limits = field(default_factory=Limits)
    drain_seconds: float = 20.0
    http_port: int | None = None
    log_level: str = "info"
    json_logs: bool = False
    zookeeper_tls: bool = False
    warm_up: bool = (
        True  # whether to compile every online kernel before serving, so that no call waits for one
    )


class Node:
    """The roles of one process. They stop in the reverse of the order in which they were added.

    Workers and the coordinator are imported on demand, because a proxy must not load numba.
    """

    def __init__(self, settings: NodeSettings) -> None:
        self.settings = settings
        self.address = ""  # of the role that was added last
        self.drained = True  # whether commits covered all that the workers had learnt when they stopped
        self.samplers: list[Sampler] = []
        self._parts = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._parts.close()

    @functools.cached_property
    def registry(self) -> Registry:
        registry: Registry
        if self.settings.zookeeper:
            from mixwell_cluster.registry.zookeeper import ZooKeeperRegistry

            tls = self.settings.endpoint.access if self.settings.zookeeper_tls else None
            registry = ZooKeeperRegistry(self.settings.zookeeper, auth=self.settings.zookeeper_auth, tls=tls)
        else:
            registry = MemoryRegistry(self.settings.data_dir)
        self._parts.callback(registry.close)
        return registry

    @functools.cached_property
    def links(self) -> GrpcLinks:
        links = GrpcLinks(self.registry, self.settings.endpoint.access)
        self._parts.callback(links.close)
        return links

    def add_coordinator(self, endpoint: Endpoint) -> "Coordinator":
        from mixwell_mix.coordinator import Coordinator

        server = Server(endpoint)
        self._warm_up()
        coordinator = Coordinator(self.registry, self.links, self.settings.limits, server.address)
        self._serve(server, coordinator.services)
        self.samplers.append(of_member(coordinator.member, server.meter.samples, coordinator.samples))
        self._parts.callback(coordinator.stop)
        coordinator.start()
        server.set_ready(True)
        return coordinator

    def add_worker(self, endpoint: Endpoint) -> "Worker":
        from mixwell_server.home import FolderHome, NoHome
        from mixwell_server.metrics import worker_samples
        from mixwell_server.online_service import OnlineService
        from mixwell_server.services import services_of
        from mixwell_server.worker import Worker

        settings, server = self.settings, Server(endpoint)
        self._warm_up()
        home = (
            FolderHome(settings.data_dir, self.registry.cluster_id, sync_each=settings.sync_each)
            if settings.data_dir
            else NoHome()
        )
        worker = Worker(self.registry, self.links, home, settings.limits, server.address)
        server.add(ONLINE, OnlineService(worker), raw=True)
        self._serve(server, services_of(worker))
        self.samplers.append(of_member(worker.member, server.meter.samples, lambda: worker_samples(worker)))
        self._parts.callback(worker.stop)
        worker.start()
        self._parts.callback(self._drain, worker, server)
        server.set_ready(True)
        return worker

    def add_proxy(self, endpoint: Endpoint) -> None:
        self._bind_proxy(endpoint)()

    def add_cluster(self, workers: int) -> list["Worker"]:
        """Every role on a port of its own. Only the proxy's is the one in the settings."""
        endpoint = self.settings.endpoint
        # Behind ZooKeeper, other machines may call every role.
        inner = (
            dataclasses.replace(endpoint, port=0)
            if self.settings.zookeeper
            else Endpoint(access=endpoint.access)
        )
        # Bound first, so that a port in use is found out at once. An early client waits until all roles are up.
        start_proxy = self._bind_proxy(endpoint)
        self.add_coordinator(inner)
        limits = self.settings.limits
        shares = {  # by default the workers share out what one would take
            "memory": limits.memory or default_budget() // workers,
            "threads": limits.threads or -(-available_cores() // workers),
        }
        self.settings = dataclasses.replace(self.settings, limits=limits.model_copy(update=shares))
        started = [self.add_worker(inner) for _ in range(workers)]
        start_proxy()
        return started

    def add_lone_server(self) -> None:
        """The embedded engine behind one port."""
        from mixwell.embedded import Embedded
        from mixwell_server.metrics import worker_samples
        from mixwell_server.online_service import OnlineService

        settings, server = self.settings, Server(self.settings.endpoint, DEFAULT_PORT)
        self._warm_up()
        engine = Embedded(
            settings.data_dir, settings.limits, sync_each=settings.sync_each, address=server.address
        )
        self._parts.callback(engine.close)
        server.add(ONLINE, OnlineService(engine.worker), raw=True)
        self._serve(server, engine.services)
        self.samplers += [
            of_member(engine.worker.member, server.meter.samples, lambda: worker_samples(engine.worker)),
            of_member(engine.coordinator.member, engine.coordinator.samples),
        ]
        server.set_ready(True)

    def _warm_up(self) -> None:
        from mixwell_core.online.warm_up import warm_up

        if self.settings.warm_up:
            warm_up()

    def _bind_proxy(self, endpoint: Endpoint) -> Callable[[], None]:
        """The function that starts it."""
        server = Server(endpoint, DEFAULT_PORT)
        proxy = Proxy(self.registry, self.links, server, self.settings.limits)
        self.samplers.append(of_member(proxy.member, server.meter.samples, lambda: membership(self.registry)))
        self._parts.callback(server.stop)
        self._parts.callback(proxy.stop)

        def start() -> None:
            server.start()
            self.address = server.address
            proxy.start()
            server.set_ready(True)

        return start

    def _serve(self, server: Server, services: Mapping[ServiceDescriptor, object]) -> None:
        for service, implementation in services.items():
            server.add(service, implementation)
        server.start()
        self._parts.callback(server.stop)
        self.address = server.address

    def _drain(self, worker: "Worker", server: Server) -> None:
        server.set_ready(False)
        if worker.home.folder is None and not self.settings.zookeeper:
            return  # nothing will outlive this process
        if not worker.drain(self.settings.drain_seconds):
            self.drained = False
            log.error(
                "no mix took the last batches of %s; they stay in %s until it is restarted",
                worker.member.id,
                worker.home.folder,
            )
        if self.settings.zookeeper and not worker.blocks.await_handover(self.settings.drain_seconds):
            self.drained = False
            log.error(
                "no other worker took the blocks of %s; only named matrices stay on its disk",
                worker.member.id,
            )
