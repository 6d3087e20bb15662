import pytest

import mixwell
from mixwell_core.online.warm_up import warm_up
from tests.operations.scraping import url_of
from tests.processes import Daemon


@pytest.fixture(scope="session")
def up(tmp_path_factory):
    """`mixwell up` with a token and JSON logs. It has `.mw`, `.url` and `.token`."""
    warm_up()
    options = "--workers", "2", "--token", "s3cret", "--log-format", "json", "--log-level", "debug"
    daemon = Daemon("up", tmp_path_factory.mktemp("operations") / "up", *options)
    try:
        daemon.url, daemon.token = url_of(daemon.ready()), "s3cret"
        with mixwell.connect(daemon.address, token=daemon.token) as daemon.mw:
            yield daemon
    finally:
        daemon.kill()
