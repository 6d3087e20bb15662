"""Runs docker-compose.yml on a real Docker engine, and harms it while a client on the host trains.

`make check-compose` builds the image and runs this; pytest collects it only when it is named.
"""

import contextlib
import json
import os
import shlex
import subprocess
import threading
import time
import uuid
from pathlib import Path

import numpy as np
import pytest

import mixwell
from tests.operations.scraping import Scrape, get
from tests.processes import MIXWELL, eventually, free_port

pytestmark = pytest.mark.timeout(600)
RESTART_SECONDS = 10
ROWS = 20  # in a batch


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, f"{shlex.join(command)}\n{done.stdout}{done.stderr}"
    return done.stdout


class Stack:
    def __init__(self):
        self.project = f"mixwell-test-{uuid.uuid4().hex[:8]}"
        self.network = f"{self.project}_cluster"
        proxy, dashboard = free_port(), free_port()
        self.address, self.url = f"127.0.0.1:{proxy}", f"http://127.0.0.1:{dashboard}/"
        self._environment = os.environ | {
            "MIXWELL_IMAGE": "mixwell-test",
            "PROXY_PORT": str(proxy),
            "DASHBOARD_PORT": str(dashboard),
        }

    def compose(self, *arguments):
        command = [*shlex.split(os.environ.get("COMPOSE", "docker compose")), "-p", self.project, *arguments]
        return run(*command, env=self._environment, cwd=Path(__file__).parents[1])

    def containers(self, service=None):
        labels = {"project": self.project, "service": service}
        filters = [
            f"--filter=label=com.docker.compose.{key}={value}" for key, value in labels.items() if value
        ]
        return json.loads(run("docker", "inspect", *run("docker", "ps", "-q", *filters).split()))

    def up(self, *options, containers=7):
        self.compose("up", "--detach", *options)
        eventually(
            lambda: [c["State"]["Health"]["Status"] for c in self.containers()] == ["healthy"] * containers,
            120,
            0.5,
        )

    def token(self):
        return self.compose("exec", "-T", "proxy", "cat", "/secrets/token")


class Trainer(threading.Thread):
    """Trains without a break, and counts what was acknowledged."""

    def __init__(self, model):
        super().__init__(daemon=True)
        self.model, self.acknowledged, self.error, self._stopping = model, 0, None, threading.Event()

    def run(self):
        random = np.random.default_rng(0)
        try:
            while not self._stopping.wait(0.03):
                X = random.standard_normal((ROWS, 8))
                # A label of its own marks each batch, so that a loss cannot hide behind a repeat.
                self.model.train(X, np.full(ROWS, self.acknowledged // ROWS))
                self.acknowledged += ROWS
        except Exception as error:
            self.error = error

    def go_on(self):
        """Wait for a few more batches."""
        wanted = self.acknowledged + 10 * ROWS
        eventually(lambda: self.error or self.acknowledged >= wanted, 60)
        assert self.error is None

    def stop(self):
        self._stopping.set()
        self.join()
        assert self.error is None


def container_of(member):
    return member.address.partition(":")[0]  # a container's host name is its id


@pytest.fixture
def stack():
    stack = Stack()
    try:
        yield stack
        print(stack.compose("logs", "--no-color", "--tail=60"))  # pytest shows it if the test failed
    finally:
        stack.compose("kill")
        stack.compose("down", "--volumes", "--timeout=0")


@pytest.fixture
def step(capsys):
    @contextlib.contextmanager
    def timed(name):
        began = time.monotonic()
        yield
        with capsys.disabled():
            print(f"\n{time.monotonic() - began:5.1f} s  {name}", end="")

    return timed


def test_no_acknowledged_example_is_lost(stack, step):
    with step("up"):
        stack.up()
        token = stack.token()
        mw = mixwell.connect(stack.address, token=token, timeout=60)

    def ready(count):
        status = mw.status()
        return [worker.state for worker in status.workers] == ["ready"] * count and not status.absent_workers

    def trained():
        return {replica.worker: replica.trained for replica in trainer.model.info().replicas}

    def all_take_traffic(count):
        trainer.go_on()
        eventually(lambda: ready(count), 60, 0.1)
        before = trained()
        eventually(lambda: sum(now > before.get(id, 0) for id, now in trained().items()) == count, 60, 0.1)

    with step("only the proxy and the dashboard are published, and they want the token"):
        containers = stack.containers()
        bindings = [
            b for c in containers for port in c["NetworkSettings"]["Ports"].values() for b in port or ()
        ]
        assert {f"{b['HostIp']}:{b['HostPort']}" for b in bindings} == {stack.address, stack.url[7:-1]}
        assert all(run("docker", "exec", c["Id"], "id", "-u") != "0\n" for c in containers)
        assert len(token) == 48 and get(stack.url)[0] == 401
        with pytest.raises(mixwell.Unauthenticated):
            mixwell.connect(stack.address)
        assert Scrape(stack.url, token).total("mixwell_members", state="ready") == 6
        environment = os.environ | {"MIXWELL_AT": stack.address, "MIXWELL_TOKEN": token}
        assert run(*MIXWELL, "status", env=environment).count("ready") >= 4
        assert "leader" in stack.compose("exec", "-T", "proxy", "mixwell", "status")

    with step("train, and run a job"):
        trainer = Trainer(mw.classifier("stream", method="perceptron"))
        trainer.start()
        all_take_traffic(3)
        a = np.random.default_rng(1).random((300, 40))
        mw.put(a, name="kept")
        np.testing.assert_allclose(mw.multiply(mw.matrix("kept"), a.T).get(), a @ a.T)

    with step("scale up to 5"):
        stack.compose("up", "--detach", "--scale", "server=5")
        all_take_traffic(5)
        product = mw.multiply(mw.put(a), a.T).keep("spread")

    with step("scale down to 2"):
        stack.compose("up", "--detach", "--scale", "server=2")
        all_take_traffic(2)
        np.testing.assert_allclose(product.get(), a @ a.T)

    victim = mw.status().workers[0]
    with step("kill a worker"):
        run("docker", "kill", container_of(victim))
        trainer.go_on()
    with step("restart it"):
        began = time.monotonic()
        run("docker", "start", container_of(victim))
        eventually(lambda: run("docker", "logs", container_of(victim)).count("Ready: ") == 2, 60, 0.2)
        assert time.monotonic() - began < RESTART_SECONDS
    all_take_traffic(2)
    assert victim.id in trained()  # it took its own folder, not one of those that were drained

    with step("cut a worker off, and reconnect it"):
        run("docker", "network", "disconnect", stack.network, container_of(victim))
        eventually(lambda: mw.status().absent_workers == [victim.id], 60, 0.2)
        trainer.go_on()
        run("docker", "network", "connect", stack.network, container_of(victim))
        all_take_traffic(2)

    with step("cut the leader off, and reconnect it"):
        leader = mw.status().leader
        run("docker", "network", "disconnect", stack.network, container_of(leader))
        trainer.go_on()
        version = trainer.model.mix().version
        assert mw.status().leader.id != leader.id
        run("docker", "network", "connect", stack.network, container_of(leader))
        eventually(lambda: len(mw.status().coordinators) == 2, 60, 0.2)
        eventually(lambda: trainer.model.info().version > version)

    with step("down and up"):
        trainer.stop()
        stack.compose("down")
        stack.up()
        assert stack.token() == token
        eventually(lambda: ready(3), 60, 0.1)

    mixed, batches = trainer.model.mix(), trainer.acknowledged // ROWS
    assert not mixed.absent_workers
    assert trainer.model.labels() == list(range(batches))
    # The batch that was in flight when a worker was killed, or cut off, may count twice.
    assert trainer.acknowledged <= mixed.examples <= trainer.acknowledged + 2 * ROWS
    np.testing.assert_array_equal(mw.matrix("kept").get(), a)
    np.testing.assert_allclose(mw.matrix("spread").get(), a @ a.T)
    eventually(lambda: "stream" in get(stack.url, token)[1])
    mw.close()
