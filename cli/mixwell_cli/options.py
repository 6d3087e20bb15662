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
    from mixwell_cli.nodes import NodeSettings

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
    option("device", "`auto` uses a GPU where there is one and a job is large enough.", case_sensitive=False),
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


_LIMITS = {"rich_help_panel": "Limits"}


def _node_settings(
    zookeeper: Annotated[
        str | None, option("zookeeper", "ZooKeeper's host:port list, with an optional /path.")
    ] = None,
    zookeeper_auth: Annotated[
        str | None, option("zookeeper-auth", "user:password that owns our records there.")
    ] = None,
    zookeeper_tls: Annotated[bool, option("zookeeper-tls", "Reach it by TLS, with the --tls files.")] = False,
    host: Annotated[
        str, option("host", "Where to listen. Beyond loopback, a token is required.")
    ] = "127.0.0.1",
    advertise: Annotated[
        str | None, option("advertise", "The host by which other members reach this one.")
    ] = None,
    port: Annotated[
        int | None,
        option("port", "9190 where clients connect, else a free one.", min=0, max=65535, show_default=False),
    ] = None,
    http_port: Annotated[
        int | None,
        option(
            "http-port",
            "Of metrics and the dashboard. 9191 beside the default port 9190, else a free one.",
            min=0,
            max=65535,
            show_default=False,
        ),
    ] = None,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        option("log-level", "`debug` has a line for each mix.", case_sensitive=False),
    ] = "info",
    log_format: Annotated[
        Literal["text", "json"], option("log-format", "`json` is one object a line.", case_sensitive=False)
    ] = "text",
    data_dir: DataDir = DATA_DIR,
    sync: Annotated[
        bool, option("sync", "Sync the journal to disk before each answer, not once a second.")
    ] = False,
    drain_seconds: Annotated[
        float, option("drain-seconds", "How long a stopping worker waits for a mix.")
    ] = 20,
    token: Token = None,
    tls_certificate: Annotated[
        Path | None, option("tls-certificate", "Serve TLS with this PEM certificate.")
    ] = None,
    tls_key: Annotated[Path | None, option("tls-key", "The certificate's PEM key.")] = None,
    tls_ca: TlsCa = None,
    memory: Memory = None,
    threads: Annotated[
        int | None, option("threads", "A worker's threads for jobs; one for each core.")
    ] = None,
    device: Device = "auto",
    max_batch: Annotated[int | None, size_option("max-batch", "Of one batch; 64MiB.", **_LIMITS)] = None,
    max_text: Annotated[int | None, size_option("max-text", "Of one text; 16MiB.", **_LIMITS)] = None,
    max_labels: Annotated[int | None, option("max-labels", "Of one model; 10,000.", **_LIMITS)] = None,
    max_models: Annotated[int | None, option("max-models", "Of the cluster; 1,000.", **_LIMITS)] = None,
    max_model_memory: Annotated[
        int | None, size_option("max-model-memory", "Of one replica; 8GiB.", **_LIMITS)
    ] = None,
    max_journal: Annotated[
        int | None, size_option("max-journal", "Unmixed, of one replica; 16GiB.", **_LIMITS)
    ] = None,
) -> "NodeSettings":
    from mixwell_cli.nodes import NodeSettings
    from mixwell_cluster.serving import Endpoint
    from mixwell_core.spec import Limits
    from mixwell_proto.channels import Access

    access = Access(token or None, tls_ca, tls_certificate, tls_key)
    limits = Limits.of(
        batch_bytes=max_batch,
        text_bytes=max_text,
        labels=max_labels,
        models=max_models,
        model_bytes=max_model_memory,
        journal_bytes=max_journal,
        memory=memory,
        threads=threads,
        device=device,
    )
    endpoint = Endpoint(host, port, advertise, access)
    return NodeSettings(
        endpoint,
        zookeeper,
        zookeeper_auth,
        data_dir.absolute(),
        sync,
        limits,
        drain_seconds,
        http_port,
        log_level,
        log_format == "json",
        zookeeper_tls,
    )


connected = with_options_of(_connection)
configured = with_options_of(_node_settings)
