"""The options of the commands that serve."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from mixwell_cli.options import (
    DATA_DIR,
    DataDir,
    Memory,
    TlsCa,
    Token,
    option,
    size_option,
    with_options_of,
)

if TYPE_CHECKING:
    from mixwell_cli.nodes import NodeSettings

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


configured = with_options_of(_node_settings)
