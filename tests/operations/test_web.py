import base64
import contextlib
import socket
import ssl
import subprocess

import pytest

import mixwell
from mixwell_cluster.serving import Endpoint
from mixwell_cluster.web import MAX_CONNECTIONS, Page, WebServer
from mixwell_proto.channels import Access
from tests.operations.scraping import get
from tests.processes import eventually


@contextlib.contextmanager
def serving(**access):
    with WebServer(Endpoint(access=Access(**access)), 0) as web:
        web.pages = {"/": lambda: Page("text/plain", "secret"), "/broken": lambda: 1 / 0}
        yield web


def basic(credentials):
    return "Basic " + base64.b64encode(credentials).decode()


def test_only_the_health_check_answers_without_the_token(up):
    assert get(up.url + "healthz") == (200, "ready\n")
    for path in "", "metrics", "style.css", "refresh.js", "unknown", f"?token={up.token}":
        assert get(up.url + path)[0] == 401
    for wrong in (
        "Bearer s3cre",
        "Bearer ",
        "Bearer \xe9",
        "Basic !",
        "Basic \xe9",
        basic(b"s3cret:"),
        up.token,
    ):
        assert get(up.url, Authorization=wrong)[0] == 401
    assert get(up.url, up.token)[0] == get(up.url, Authorization=basic(b"anyone:s3cret"))[0] == 200
    assert get(up.url + "../pyproject.toml", up.token)[0] == 404


def test_it_does_not_listen_beyond_loopback_without_a_token():
    with pytest.raises(mixwell.InvalidInput, match="needs --token"):
        WebServer(Endpoint("0.0.0.0"), 0)


def test_without_a_token_only_loopback_names_are_served():
    with serving() as web:
        for host, status in ("localhost:1", 200), ("[::1]:80", 200), ("evil.example", 403), ("[", 403):
            assert get(web.url, Host=host)[0] == status
        assert get(web.url + "healthz")[0] == 503
        assert get(web.url + "broken") == (
            500,
            "the server failed with ZeroDivisionError; its log has the details\n",
        )
        with pytest.raises(mixwell.Conflict, match="--http-port"):
            WebServer(Endpoint(), web.server_address[1])


def test_a_flood_of_idle_connections_is_turned_away_and_leaves_no_trace():
    with serving() as web:
        with contextlib.ExitStack() as stack:
            for _ in range(MAX_CONNECTIONS + 1):
                last = stack.enter_context(socket.create_connection(web.server_address, 5))
            assert last.recv(1) == b""

        def answers():
            with contextlib.suppress(OSError):
                return get(web.url) == (200, "secret")

        eventually(answers)


def test_it_speaks_tls_where_the_daemon_does(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mixwell"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    with serving(token="t", tls_certificate=certificate, tls_key=key) as web:
        with pytest.raises(OSError):
            get(web.url.replace("https", "http"), "t")
        with socket.create_connection(web.server_address):  # a handshake that never comes holds nobody up
            assert get(web.url, "t", tls=ssl.create_default_context(cafile=certificate)) == (200, "secret")
    with pytest.raises(mixwell.InvalidInput, match="TLS certificate and its key"):
        WebServer(Endpoint(access=Access("t", None, certificate, certificate)), 0)
