"""Options that several commands share. Each also has a MIXWELL_* variable."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from mixwell_cli.output import note
from mixwell_cli.starting import on_compiling

if TYPE_CHECKING:
    from mixwell import Connection

DATA_DIR = Path("mixwell-data")
Command = TypeVar("Command", bound=Callable[..., Any])


def option(name: str, help: str, *short: str, **more: Any) -> Any:
    return typer.Option(
        f"--{name}", *short, help=help, envvar="MIXWELL_" + name.upper().replace("-", "_"), **more
    )


Json = Annotated[bool, option("json", "Print the result as JSON.")]
Output = Annotated[Path | None, option("output", "Write the result to this file.", "-o")]
Token = Annotated[str | None, option("token", "The cluster's secret. The variable keeps it out of `ps`.")]
TlsCa = Annotated[Path | None, option("tls-ca", "Use TLS, and trust this PEM certificate.")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"],
    option("device", "Where the job runs. This release has kernels for the CPU only.", case_sensitive=False),
]
DataDir = Annotated[Path, option("data-dir", "Where models are kept.")]


def size(text: str | int) -> int:
    """Bytes, from a number with or without a unit such as MB or GiB."""
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        return int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        raise typer.BadParameter(f"{text!r} is not a size such as 512MB or 4GiB") from None


def size_option(name: str, help: str, **more: Any) -> Any:
    return option(name, help, parser=size, metavar="SIZE", **more)


Memory = Annotated[
    int | None,
    size_option("memory", "A worker's budget for matrices; half of the machine's. The rest goes to disk."),
]


def with_options_of(build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Gives a command the parameters of `build` in place of its first one, which gets what `build` returns."""
    shared = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*built_outside: Any, **arguments: Any) -> Any:
            built = build(**{name: arguments.pop(name) for name in shared})
            return command(built, *built_outside, **arguments)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run  # type: ignore[return-value]

    return decorate


def _connection(
    context: typer.Context,
    at: Annotated[
        str | None, option("at", "A proxy or lone server, as host:port. Without it, run embedded.")
    ] = None,
    data_dir: DataDir = DATA_DIR,
    token: Token = None,
    tls_ca: TlsCa = None,
    memory: Memory = None,
) -> "Connection":
    import mixwell

    if sys.stderr.isatty():
        on_compiling(note)
    return context.with_resource(
        mixwell.connect(at, token=token, tls_ca=tls_ca)
        if at
        else mixwell.connect(data_dir=data_dir, memory=memory)
    )


connected = with_options_of(_connection)
