"""The commands that serve until they are stopped: up, server, proxy and mix."""

import logging
import signal
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from mixwell_cli.allocator import tune_allocator
from mixwell_cli.options import configured, option
from mixwell_core.errors import InvalidInput

if TYPE_CHECKING:
    from mixwell_cli.nodes import Node, NodeSettings

commands = typer.Typer()
_PANEL = "Serve"


@commands.command(rich_help_panel=_PANEL)
@configured
def up(
    settings: "NodeSettings", workers: Annotated[int, option("workers", "How many.", min=1, max=256)] = 3
) -> None:
    """Run a whole cluster in one process: a proxy, a coordinator and workers."""
    _serve(settings, f"a cluster of {workers} workers", lambda node: node.add_cluster(workers))


@commands.command(rich_help_panel=_PANEL)
@configured
def server(settings: "NodeSettings") -> None:
    """Run a worker. Without --zookeeper it is a whole one-node service."""
    if settings.zookeeper:
        _serve(settings, "a worker", lambda node: node.add_worker(settings.endpoint))
    else:
        _serve(settings, "a lone server", lambda node: node.add_lone_server())


@commands.command(rich_help_panel=_PANEL)
@configured
def proxy(settings: "NodeSettings") -> None:
    """Run a proxy, which clients connect to."""
    _require_zookeeper(settings)
    _serve(settings, "a proxy", lambda node: node.add_proxy(settings.endpoint))


@commands.command(rich_help_panel=_PANEL)
@configured
def mix(settings: "NodeSettings") -> None:
    """Run a coordinator. One leads, and any others stand by."""
    _require_zookeeper(settings)
    _serve(settings, "a coordinator", lambda node: node.add_coordinator(settings.endpoint))


def _require_zookeeper(settings: "NodeSettings") -> None:
    if not settings.zookeeper:
        raise InvalidInput("this role needs --zookeeper; for a cluster without it, run `mixwell up`")


def _serve(settings: "NodeSettings", what: str, add_roles: Callable[["Node"], object]) -> None:
    from mixwell_cli.nodes import Node

    tune_allocator()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kazoo").setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Starting {what}. The first start compiles the kernels, which takes a while.", file=sys.stderr)
    with Node(settings) as node:
        try:
            add_roles(node)
            print(f"Ready: {what} at {node.address}", flush=True)
            threading.Event().wait()
        except KeyboardInterrupt:
            for number in signal.SIGINT, signal.SIGTERM:
                signal.signal(
                    number, signal.SIG_DFL
                )  # a second one ends the process at once; the journal is safe
            print("Stopping.", file=sys.stderr)
    if not node.drained:
        raise typer.Exit(1)
