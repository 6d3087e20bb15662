"""`make soak`: fifty clients for ten minutes, with a seeded fault every ten seconds. Not part of `make test`."""

import os
import random
import time

import numpy as np
import psutil
import pytest

from tests.processes import Cluster
from tests.system.traffic import Traffic

CLIENTS, FAULT_SECONDS = 50, 10


def kill(daemon):
    daemon.kill()
    daemon.start().ready()


def drain(daemon):
    assert daemon.terminate() == 0, daemon.log.read_text()
    daemon.start().ready()


def freeze(daemon):
    daemon.freeze()
    time.sleep(8)
    daemon.wake()


@pytest.mark.timeout(0)
def test_soak(zookeeper, tmp_path):
    choose = random.Random(int(os.environ.get("SOAK_SEED", 0)))
    with Cluster(zookeeper, tmp_path, workers=3, proxies=2, coordinators=2) as cluster:
        # One of each role is only ever frozen, so that a leak has the whole run to show.
        usage = {daemons[0]: [] for daemons in (cluster.workers, cluster.proxies, cluster.coordinators)}
        worker_faults = 0
        with Traffic(cluster.address, "soak", CLIENTS, pause=0.25, marks=5000) as traffic:
            started = time.monotonic()
            while (now := time.monotonic() - started) < float(os.environ.get("SOAK_SECONDS", 600)):
                victim = choose.choice(cluster.daemons)
                fault = freeze if victim in usage else choose.choice([kill, kill, drain, freeze])
                print(f"{now:4.0f} s: {fault.__name__} {victim.folder.name}", flush=True)
                fault(victim)
                worker_faults += victim.role == "server" and fault is not drain
                time.sleep(max(0, now + FAULT_SECONDS - (time.monotonic() - started)))
                for daemon, samples in usage.items():
                    process = psutil.Process(daemon.popen.pid)
                    samples.append((process.memory_info().rss / 1e6, process.num_fds()))
        mw = cluster.connect()
        traffic.check(mw, may_repeat=CLIENTS * worker_faults)
        print(
            f"{len(traffic.acknowledged):,} batches; {mw.classifier('soak').info().examples:,} examples learnt"
        )
        print(f"the longest stall was {traffic.longest_stall:.1f} s")

    for daemon, samples in usage.items():
        _, early, _, late = (np.median(quarter, axis=0) for quarter in np.array_split(samples, 4))
        print(f"{daemon.role}: {early[0]:.0f} → {late[0]:.0f} MB, {early[1]:.0f} → {late[1]:.0f} open files")
        assert late[0] < 1.1 * early[0] + 5
        assert late[1] < early[1] + CLIENTS + 10  # clients may all have moved to this proxy
