"""The ways to reach Mixwell. Servers are real processes with their journals on disk, started at first use."""

import contextlib
import functools
import itertools
import tempfile
from pathlib import Path

import mixwell
from benchmarks.cases import COMMAND, EMBEDDED, SERVER
from benchmarks.harness import run_process, scratch
from tests.processes import MIXWELL, Cluster, Daemon, ZooKeeper


@contextlib.contextmanager
def cluster_of(workers, *options):
    with tempfile.TemporaryDirectory() as folder:
        zookeeper = ZooKeeper(Path(folder) / "zookeeper")
        try:
            with Cluster(zookeeper.ready().address, Path(folder), *options, workers=workers) as cluster:
                yield cluster
        finally:
            zookeeper.kill()


class Interface:
    """One of `cases.INTERFACES`, shared by all cases. `stack` ends what it starts."""

    def __init__(self, name, stack):
        self.name, self._stack = name, stack
        self.daemons = []
        self._numbers = itertools.count()

    @functools.cached_property
    def address(self):
        """Of the lone server, or of the proxy before two workers."""
        if self.name in (EMBEDDED, COMMAND):
            return None
        if self.name == SERVER:
            folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self.daemons = [Daemon("server", folder / "server")]
            self._stack.callback(self.daemons[0].kill)
            return self.daemons[0].ready().address
        cluster = self._stack.enter_context(cluster_of(2))
        self.daemons = cluster.daemons
        return cluster.address

    @functools.cached_property
    def mw(self):
        return self._stack.enter_context(mixwell.connect(self.address))

    def fresh(self, kind="classifier", **settings):
        """A new model in place of all earlier ones."""
        for name in self.mw.models():
            self.mw.drop(name)
        return getattr(self.mw, kind)(f"model-{next(self._numbers)}", **settings)

    def command(self, *arguments, data_dir=None):
        """Runs `mixwell ARGUMENTS` embedded, on an empty data folder unless given one. Returns its output."""
        return run_process(*MIXWELL, *arguments, MIXWELL_DATA_DIR=str(data_dir or scratch("data")))
