"""The commands that show the cluster and manage its models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mixwell_cli.batch import print_jobs
from mixwell_cli.options import Json, connected, option
from mixwell_cli.output import note, print_json, print_table

if TYPE_CHECKING:
    from mixwell import Connection
    from mixwell.reports import ModelInfo

commands = typer.Typer()
_PANEL = "Manage"


def _print_models(infos: "list[ModelInfo]") -> None:
    from rich.filesize import decimal

    print_table(
        ["model", "kind", "method", "examples", "labels", "features", "mixes", "memory"],
        [
            (
                m.name,
                m.spec.kind,
                m.spec.method,
                m.examples,
                len(m.labels),
                m.features,
                m.version,
                decimal(m.memory_bytes),
            )
            for m in infos
        ],
    )


@commands.command(rich_help_panel=_PANEL)
@connected
def status(
    mw: "Connection",
    json: Json = False,
    watch: Annotated[bool, option("watch", "Keep showing them, with rates over time.", "-w")] = False,
) -> None:
    """Show the members, the models and the running jobs."""
    if watch:
        from mixwell_cli.watch import terminal

        return terminal.watch(mw, as_json=json)
    found = mw.status()
    if json:
        return print_json(found)
    roles = {"worker": found.workers, "proxy": found.proxies, "coordinator": found.coordinators}
    leader = found.leader and found.leader.id
    members = [
        (role, member.id, member.address or "embedded", "leader" if member.id == leader else member.state)
        for role, members in roles.items()
        for member in members
    ]
    absent = [("worker", worker, "", "absent: may hold unmixed batches") for worker in found.absent_workers]
    print_table(["role", "id", "address", "state"], members + absent)
    if found.models:
        print()
        _print_models(found.models)
    if running := [job for job in found.jobs if job.state in ("queued", "running")]:
        print()
        print_jobs(running)


@commands.command(rich_help_panel=_PANEL)
@connected
def models(mw: "Connection", json: Json = False) -> None:
    """List the models."""
    (print_json if json else _print_models)(mw.status().models)


@commands.command(rich_help_panel=_PANEL)
@connected
def save(
    mw: "Connection",
    model: str,
    file: Path,
    partial: Annotated[
        bool, option("partial", "Save even if a worker with unmixed batches is down.")
    ] = False,
) -> None:
    """Write a model to one portable file."""
    mw.model(model).save(file, partial=partial)
    note(f"Saved {model} to {file}.")


@commands.command(rich_help_panel=_PANEL)
@connected
def load(
    mw: "Connection",
    model: str,
    file: Path,
    replace: Annotated[bool, option("replace", "Swap a live model of that name atomically.")] = False,
) -> None:
    """Serve a saved model under a name."""
    mw.load(file, model, replace=replace)
    note(f"Loaded {model} from {file}.")


@commands.command(rich_help_panel=_PANEL)
@connected
def drop(mw: "Connection", model: str) -> None:
    """Delete a model."""
    mw.drop(model)
    note(f"Dropped {model}.")


@commands.command(rich_help_panel=_PANEL)
@connected
def forget_worker(mw: "Connection", worker: str) -> None:
    """Give up the unmixed batches of a worker that will not come back."""
    mw.forget_worker(worker)
    note(f"Forgot {worker}.")
