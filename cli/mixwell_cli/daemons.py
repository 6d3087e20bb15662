"""The commands that serve until they are stopped: up, server, proxy and mix."""

import contextlib
import functools
import logging
import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from mixwell_cli.allocator import tune_allocator
from mixwell_cli.daemon_options import configured
from mixwell_cli.options import option
from mixwell_core.errors import Conflict, InvalidInput

if TYPE_CHECKING:
    from mixwell_cli.nodes import Node, NodeSettings
    from mixwell_cli.watch.dashboard import Dashboard
    from mixwell_cluster.web import WebServer

commands = typer.Typer()
_PANEL = "Serve"
log = logging.getLogger(__name__)


@commands.command(rich_help_panel=_PANEL)
@configured
def up(
    settings: "NodeSettings", workers: Annotated[int, option("workers", "How many.", min=1, max=256)] = 3
) -> None:
    """Run a whole cluster in one process: a proxy, a coordinator and workers."""
    _serve(
        settings, f"a cluster of {workers} workers", lambda node: node.add_cluster(workers), for_clients=True
    )


@commands.command(rich_help_panel=_PANEL)
@configured
def server(settings: "NodeSettings") -> None:
    """Run a worker. Without --zookeeper it is a whole one-node service."""
    if settings.zookeeper:
        _serve(settings, "a worker", lambda node: node.add_worker(settings.endpoint))
    else:
        _serve(settings, "a lone server", lambda node: node.add_lone_server(), for_clients=True)


@commands.command(rich_help_panel=_PANEL)
@configured
def proxy(settings: "NodeSettings") -> None:
    """Run a proxy, which clients connect to."""
    _require_zookeeper(settings)
    _serve(settings, "a proxy", lambda node: node.add_proxy(settings.endpoint), for_clients=True)


@commands.command(rich_help_panel=_PANEL)
@configured
def mix(settings: "NodeSettings") -> None:
    """Run a coordinator. One leads, and any others stand by."""
    _require_zookeeper(settings)
    _serve(settings, "a coordinator", lambda node: node.add_coordinator(settings.endpoint))


def _require_zookeeper(settings: "NodeSettings") -> None:
    if not settings.zookeeper:
        raise InvalidInput("this role needs --zookeeper; for a cluster without it, run `mixwell up`")


def _serve(
    settings: "NodeSettings", what: str, add_roles: Callable[["Node"], object], *, for_clients: bool = False
) -> None:
    from mixwell_cli.nodes import Node
    from mixwell_cluster.exposition import Exposition
    from mixwell_cluster.logs import log_to_stderr
    from mixwell_core.priority import put_calls_first

    tune_allocator()
    log_to_stderr(settings.log_level, as_json=settings.json_logs)
    announce = log.info if settings.json_logs else functools.partial(print, flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _web_server(settings, for_clients) as web, Node(settings) as node:
        try:
            log.info("Starting %s.", what)
            web.pages["/metrics"] = Exposition(node.samplers).page
            add_roles(node)
            put_calls_first()
            with _dashboard(node, web) if for_clients else contextlib.nullcontext():
                announce(f"Metrics: {web.url}metrics")
                if for_clients:
                    announce(f"Dashboard: {web.url}")
                web.ready = True
                announce(f"Ready: {what} at {node.address}")
                threading.Event().wait()
        except KeyboardInterrupt:
            # A second one ends the process at once; the journal is safe.
            for number in signal.SIGINT, signal.SIGTERM:
                signal.signal(number, signal.SIG_DFL)
            web.ready = False
            log.info("Stopping.")
    if not node.drained:
        raise typer.Exit(1)


def _web_server(settings: "NodeSettings", for_clients: bool) -> "WebServer":
    from mixwell_cluster.web import DEFAULT_HTTP_PORT, WebServer

    if for_clients and settings.http_port is None and settings.endpoint.port is None:
        # A port that nobody asked for must not keep the daemon from starting.
        with contextlib.suppress(Conflict):
            return WebServer(settings.endpoint, DEFAULT_HTTP_PORT)
    return WebServer(settings.endpoint, settings.http_port or 0)


def _dashboard(node: "Node", web: "WebServer") -> "Dashboard":
    from mixwell.connection import Connection
    from mixwell.remote import Remote
    from mixwell_cli.watch.dashboard import Dashboard

    dashboard = Dashboard(
        lambda: Connection(Remote([node.address], node.settings.endpoint.access, timeout=0))
    )
    web.pages.update(dashboard.pages)
    return dashboard
