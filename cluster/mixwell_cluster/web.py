"""A daemon's read-only HTTP port. It listens where the gRPC port does, under the same token and TLS."""

import base64
import contextlib
import hmac
import http.server
import ipaddress
import logging
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mixwell_cluster.serving import Endpoint, as_error, listening_address, with_port
from mixwell_core.errors import Conflict, InvalidInput

DEFAULT_HTTP_PORT = 9191
MAX_CONNECTIONS = 64
_IDLE_SECONDS = 10
_STOP_SECONDS = 0.2
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
}
log = logging.getLogger(__name__)


class Page(NamedTuple):
    type: str
    text: str
    status: HTTPStatus = HTTPStatus.OK


def _notice(status: HTTPStatus, text: str) -> Page:
    return Page("text/plain", text + "\n", status)


def _token_in(authorization: str) -> bytes:
    """Programs send it as a bearer token, and browsers as the password of any user."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode()
    with contextlib.suppress(ValueError):
        return base64.b64decode(credentials).partition(b":")[2].strip()
    return b""


def _is_loopback_name(host_header: str) -> bool:
    with contextlib.suppress(ValueError):
        name = urlsplit(f"//{host_header}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False


class _Handler(http.server.BaseHTTPRequestHandler):
    server: "WebServer"
    timeout = _IDLE_SECONDS

    def do_GET(self) -> None:
        page = self.server.answer(self.path.partition("?")[0], self.headers)
        body = page.text.encode(errors="replace")
        headers = _HEADERS | {"Content-Type": f"{page.type}; charset=utf-8", "Content-Length": str(len(body))}
        if page.status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = (
                'Basic realm="Mixwell: any user name, and the token as the password"'
            )
        self.send_response(page.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def version_string(self) -> str:
        return "Mixwell"

    def log_message(self, format: str, *args: Any) -> None:
        pass


class WebServer(socketserver.ThreadingTCPServer):
    """Answers within a `with` block."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, endpoint: Endpoint, port: int) -> None:
        self.pages: dict[str, Callable[[], Page]] = {}
        self.ready = False
        address, access = listening_address(endpoint), endpoint.access
        self.address_family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        self._token = (access.token or "").strip().encode()
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        self._tls = None
        if access.tls_certificate:
            self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            try:
                self._tls.load_cert_chain(access.tls_certificate, access.tls_key)
            except OSError as error:
                raise InvalidInput(
                    f"cannot read {access.tls_certificate} and {access.tls_key} as a TLS certificate and its key: "
                    f"{error.strerror}"
                ) from None
        try:
            super().__init__((str(address), port), _Handler)
        except OSError as error:
            raise Conflict(
                f"cannot listen on {with_port(endpoint.host, port)}: {error.strerror}; choose another --http-port"
            ) from None
        host = socket.gethostname() if address.is_unspecified else endpoint.host
        self._host = endpoint.host
        self.url = f"{'https' if self._tls else 'http'}://{with_port(host, self.server_address[1])}/"

    def __enter__(self) -> "WebServer":
        threading.Thread(target=self.serve_forever, args=[_STOP_SECONDS], name="web", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, path: str, headers: Any) -> Page:
        if path == "/healthz":
            if self.ready:
                return _notice(HTTPStatus.OK, "ready")
            return _notice(HTTPStatus.SERVICE_UNAVAILABLE, "not ready")
        if self._token:
            if not hmac.compare_digest(_token_in(headers.get("Authorization", "")), self._token):
                return _notice(
                    HTTPStatus.UNAUTHORIZED, "Give the token as the password, or as a bearer token."
                )
        # Else any web site could read these pages, by pointing a name of its own at 127.0.0.1.
        elif not _is_loopback_name(host := headers.get("Host", "")) and host.partition(":")[0] != self._host:
            return _notice(
                HTTPStatus.FORBIDDEN, "Without a token, only localhost and its addresses are served."
            )
        if path not in self.pages:
            return _notice(HTTPStatus.NOT_FOUND, f"This port serves {', '.join(['/healthz', *self.pages])}.")
        try:
            return self.pages[path]()
        except Exception as error:
            return _notice(HTTPStatus.INTERNAL_SERVER_ERROR, str(as_error(error)))

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, peer = super().get_request()
        if self._tls:  # the handshake is left to the connection's own thread
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, peer

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._room.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError as error:
            log.debug("an HTTP connection broke: %s", error)
        finally:
            self._room.release()
