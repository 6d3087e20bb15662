"""The settings of every gRPC link, on both ends."""

from dataclasses import dataclass, field
from pathlib import Path

import grpc
from grpc.experimental import ChannelOptions

from mixwell_core.errors import InvalidInput

DEFAULT_PORT = 9190
MAX_MESSAGE_BYTES = 512 << 20
_PING_MS = 1500  # so a frozen or cut-off peer is noticed within twice this

_COMMON = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.max_frame_size", 4 << 20),  # the default cuts a chunk of 1 MiB into 64 frames
]
SERVER_OPTIONS = [
    *_COMMON,
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", _PING_MS // 3),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.keepalive_time_ms", 30_000),
]
_CHANNEL_OPTIONS = [
    *_COMMON,
    (ChannelOptions.SingleThreadedUnaryStream, 1),  # a download is read on its caller's thread
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    (
        "grpc.min_reconnect_backoff_ms",
        2 * _PING_MS,
    ),  # gRPC also takes this as the time allowed for connecting
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.keepalive_time_ms", _PING_MS),
    ("grpc.keepalive_timeout_ms", _PING_MS),
    ("grpc.http2.ping_timeout_ms", _PING_MS),
]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None


@dataclass(frozen=True)
class Access:
    """The cluster's shared token, and the PEM files that turn TLS on."""

    token: str | None = field(default=None, repr=False)
    tls_ca: Path | None = None  # whom to trust when calling
    tls_certificate: Path | None = None  # what to show when answering
    tls_key: Path | None = None

    def __post_init__(self) -> None:
        if self.token is not None and not (
            self.token.isascii() and self.token.isprintable() and self.token.strip()
        ):
            raise InvalidInput("a token must be printable ASCII, and not empty")
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise InvalidInput("a TLS certificate and its key must be given together")

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token.strip()}"),) if self.token else ()

    def channel(self, address: str) -> grpc.Channel:
        trusted = self.tls_ca or self.tls_certificate
        if trusted is None:
            return grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(_read(trusted)), _CHANNEL_OPTIONS)

    def server_credentials(self) -> grpc.ServerCredentials | None:
        if self.tls_certificate is None or self.tls_key is None:
            return None
        return grpc.ssl_server_credentials([(_read(self.tls_key), _read(self.tls_certificate))])
