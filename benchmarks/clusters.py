"""A cluster of real processes, with a ZooKeeper of its own."""

import contextlib
import tempfile
from pathlib import Path

from tests.processes import Cluster, ZooKeeper


@contextlib.contextmanager
def cluster_of(workers, *options):
    with tempfile.TemporaryDirectory() as folder:
        zookeeper = ZooKeeper(Path(folder) / "zookeeper")
        try:
            with Cluster(zookeeper.ready().address, Path(folder), *options, workers=workers) as cluster:
                yield cluster
        finally:
            zookeeper.kill()
