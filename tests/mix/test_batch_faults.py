"""Real processes that die or freeze during jobs, behind a real ZooKeeper."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp

import mixwell
from tests.core.batch.matrices import random_sparse
from tests.private_memory import peak_private_bytes
from tests.processes import Cluster, Daemon, eventually

RANDOM = np.random.default_rng(0)
SQUARE = abs(random_sparse(3000, 3000, 0.01))
POINTS = RANDOM.normal(size=(25_000, 16))
LABELS = np.sin(2 * POINTS[:6000, 0]) + POINTS[:6000, 1] * POINTS[:6000, 2] > 0
FACTORS = np.kron(np.eye(4), np.ones((500, 100))) * RANDOM.random((2000, 400))

# How to start each job on a handle, and the part of its result that must not depend on a fault.
JOBS = {
    "multiply": (
        SQUARE,
        lambda mw, a: mw.multiply(a, a, schema=(20, 6, 20), placement="hash", wait=False),
        lambda product: product.get(),
    ),
    "similarity": (POINTS, lambda mw, a: mw.similarity(a, top_k=3, wait=False), lambda found: found.get()),
    "nmf": (
        FACTORS,
        lambda mw, a: mw.nmf(a, 4, solver="mu", seed=0, tol=0, max_iter=250, wait=False),
        lambda result: result.w.get() @ result.h.get(),
    ),
    "svm": (
        POINTS[:6000],
        lambda mw, a: mw.svm(a, LABELS, tol=1e-4, wait=False),
        lambda machine: np.array(machine.objective),
    ),
    "pagerank": (
        SQUARE,
        lambda mw, a: mw.pagerank(a, solver="power", iterations=1200, wait=False),
        lambda ranking: ranking.scores,
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore::mixwell.ConvergenceWarning")


@pytest.fixture(scope="module")
def answers():
    with mixwell.connect() as mw:
        return {name: outcome(start(mw, data).result()) for name, (data, start, outcome) in JOBS.items()}


@pytest.fixture(scope="module")
def cluster(zookeeper, tmp_path_factory, answers):
    with Cluster(
        zookeeper, tmp_path_factory.mktemp("faults"), "--threads", 1, workers=3, coordinators=2
    ) as cluster:
        yield cluster


@pytest.fixture
def mw(cluster):
    mw = cluster.connect()
    yield mw
    for daemon in cluster.daemons:
        if daemon.popen.poll() is not None:
            daemon.start()
    for daemon in cluster.daemons:
        daemon.ready()
    eventually(lambda: [worker.state for worker in mw.status().workers] == ["ready"] * 3)


def start_jobs(mw, names):
    inputs = {name: mw.put(JOBS[name][0]) for name in names}
    jobs = {name: JOBS[name][1](mw, inputs[name]) for name in names}
    eventually(lambda: all(job.progress().state != "queued" for job in jobs.values()), pause=0.005)
    return jobs


def assert_unharmed(jobs, answers):
    for name, job in jobs.items():
        found, expected = JOBS[name][2](job.result(180)), answers[name]
        assert job.progress().attempts > 1, f"{name} ended before the fault"
        assert abs(found - expected).max() <= (1e-3 if name == "svm" else 1e-9) * abs(expected).max(), name


@pytest.mark.parametrize("names", [["multiply", "similarity"], ["pagerank", "nmf", "svm"]], ids="-".join)
@pytest.mark.parametrize("victim", ["worker", "leader"])
def test_a_process_killed_during_a_job_changes_no_answer(cluster, mw, answers, victim, names):
    address = mw.status().leader.address if victim == "leader" else cluster.workers[0].address
    jobs = start_jobs(mw, names)
    next(daemon for daemon in cluster.daemons if daemon.address == address).kill()
    assert_unharmed(jobs, answers)


def test_a_job_goes_on_without_a_frozen_worker(cluster, mw, answers):
    jobs = start_jobs(mw, ["multiply"])
    cluster.workers[1].freeze()
    try:
        assert_unharmed(jobs, answers)
    finally:
        cluster.workers[1].wake()


def test_matrices_outlast_a_worker_and_named_ones_every_worker(cluster, mw, name):
    uploaded, named = mw.put(SQUARE), mw.put(POINTS, name=name)
    derived = uploaded @ uploaded
    assert {info.id: info.copies for info in mw.matrices()}[derived.id] == 1
    cluster.workers[2].kill()
    assert (derived.get() != SQUARE @ SQUARE).nnz == 0
    assert (mw.put(SQUARE).get() != SQUARE).nnz == 0
    for worker in cluster.workers:
        worker.kill()
    for worker in [worker.start() for worker in cluster.workers]:
        worker.ready()
    np.testing.assert_array_equal(named, POINTS)


def test_workers_that_are_stopped_together_first_hand_over_their_blocks(cluster, mw):
    matrix = mw.put(SQUARE)
    for worker in cluster.workers[:2]:
        worker.popen.terminate()
    assert [worker.popen.wait(60) for worker in cluster.workers[:2]] == [0, 0]
    assert (matrix.get() != SQUARE).nnz == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_product_of_four_times_the_budget_leaves_private_memory_within_it(tmp_path, answers):
    budget = 300 << 20
    server = Daemon("server", tmp_path / "server", "--memory", budget)
    try:
        with mixwell.connect(server.ready().address) as mw, peak_private_bytes([server.popen.pid]) as peaks:
            a = sp.random_array((2**14, 2**14), density=0.0058, format="csr", rng=0)
            product = mw.multiply(a, a)
            assert product.nbytes > 4 * budget
            assert abs(product.rows(9000, 9010) - a[9000:9010] @ a).max() < 1e-12
        assert 0 < peaks[server.popen.pid] < 1.3 * budget
    finally:
        server.kill()
