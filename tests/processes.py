"""Real ZooKeeper servers and Mixwell daemons, as processes on free loopback ports."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import mixwell

ZOOKEEPER_JAR = Path("/usr/share/java/zookeeper.jar")
_FIRST_PORT = 12_000 + 2000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 10)
_PORTS = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + 2000))  # each test process has its own
_CLASS_PATH = f"{ZOOKEEPER_JAR}:{ZOOKEEPER_JAR.parent}/netty-codec.jar"  # for TLS; Debian's manifest lacks it
MIXWELL = [sys.executable, "-m", "mixwell_cli"]


def eventually(condition, seconds=30, pause=0.02):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(pause)
    return result


def free_port():
    """Below the range of outgoing connections, one of which could take the port while its daemon restarts."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


class Process:
    def __init__(self, command, log):
        self.command, self.log = [str(part) for part in command], log
        self.start()

    def start(self):
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("w") as log:
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=subprocess.STDOUT)
        return self

    @property
    def is_running(self):
        return self.popen.poll() is None

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def terminate(self):
        self.popen.terminate()
        return self.popen.wait(60)

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def wake(self):
        self.popen.send_signal(signal.SIGCONT)

    def _await(self, condition, seconds=180):
        def met():
            assert self.popen.poll() is None, self.log.read_text()
            return condition()

        eventually(met, seconds)
        return self


class ZooKeeper(Process):
    def __init__(self, folder, extra_settings=""):
        assert ZOOKEEPER_JAR.exists(), "run tests/install-zookeeper.sh"
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "zoo.cfg").write_text(
            f"tickTime=500\ndataDir={folder}\nclientPort={self.port}\nclientPortAddress=127.0.0.1\n"
            f"maxClientCnxns=0\nadmin.enableServer=false\ninitLimit=20\nsyncLimit=10\n{extra_settings}"
        )
        java = [
            "java",
            "-Xmx256m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Dzookeeper.preAllocSize=1024",
        ]
        main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        super().__init__([*java, "-cp", _CLASS_PATH, main, folder / "zoo.cfg"], folder / "log")

    def mode(self):
        """ "standalone", "leader" or "follower" once it serves."""
        try:
            with socket.create_connection(("127.0.0.1", self.port), 1) as connection:
                connection.sendall(b"srvr")
                return connection.makefile().read().partition("Mode: ")[2].partition("\n")[0]
        except OSError:
            return ""

    def ready(self):
        return self._await(self.mode, 40)


class Daemon(Process):
    def __init__(self, role, folder, *options):
        self.role, self.folder = role, folder
        self.address = f"127.0.0.1:{free_port()}"
        port = self.address.rpartition(":")[2]
        super().__init__(
            [*MIXWELL, role, "--port", port, "--data-dir", folder, *options], folder.with_suffix(".log")
        )

    def ready(self):
        return self._await(lambda: "Ready: " in self.log.read_text())


class Cluster:
    """Each role in processes of its own, under a path of its own in ZooKeeper."""

    def __init__(self, zookeeper, folder, *options, workers=2, proxies=1, coordinators=1):
        self.zookeeper = f"{zookeeper}/test-{uuid.uuid4().hex}"
        self._folder, self._options, self._connections = folder, options, []
        self.daemons = []
        self.workers = [self.add("server") for _ in range(workers)]
        self.proxies = [self.add("proxy") for _ in range(proxies)]
        self.coordinators = [self.add("mix") for _ in range(coordinators)]

    def __enter__(self):
        try:
            for daemon in self.daemons:
                daemon.ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for connection in self._connections:
            connection.close()
        for daemon in self.daemons:
            daemon.kill()

    def add(self, role, *options):
        folder = self._folder / f"{role}-{len(self.daemons)}"
        self.daemons.append(Daemon(role, folder, "--zookeeper", self.zookeeper, *self._options, *options))
        return self.daemons[-1]

    def restart_the_dead(self):
        for daemon in [daemon.start() for daemon in self.daemons if not daemon.is_running]:
            daemon.ready()

    @property
    def address(self):
        return ",".join(proxy.address for proxy in self.proxies)

    def connect(self, **options):
        self._connections.append(mixwell.connect(self.address, **options))
        return self._connections[-1]
