"""What is particular to Dask. The suites of matrices and jobs run on it too, through the `mw` fixture."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from distributed import Client
from google.protobuf.empty_pb2 import Empty

import mixwell
from mixwell.batch import dask_arrays
from mixwell_cluster.dask_link import DaskLinks
from mixwell_proto.services import STEPS
from tests.dask_cluster import dask_client
from tests.processes import eventually

X = np.random.default_rng(0).random((101, 12))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with dask_client(tmp_path_factory.mktemp("dask"), processes=True) as client:
        yield client


@pytest.fixture
def mw(client):
    with mixwell.connect(dask=client) as mw:
        yield mw


def held(client):
    """For each worker, how many values each connection has there."""

    def count(dask_worker):
        outposts = [plugin for name, plugin in dask_worker.plugins.items() if name.startswith("mixwell")]
        return [len(outpost.blocks.worker.values) for outpost in outposts]

    return list(client.run(count).values())


def test_a_dask_array_never_passes_through_the_client(client, mw, monkeypatch):
    def rows(first, client_process=os.getpid()):  # noqa: B008
        assert os.getpid() != client_process
        return np.arange(first, first + 1_000_000.0).reshape(-1, 100)

    array = da.concatenate(
        [da.from_delayed(dask.delayed(rows)(n * 10**6), (10**4, 100), float) for n in range(3)]
    )
    with monkeypatch.context() as patch:
        for name in "upload", "download":
            patch.delattr(type(mw._transport), name)
        matrix = mw.put(array)
    assert mw.matrices()[0].copies == 2
    np.testing.assert_array_equal(matrix.get().ravel(), np.arange(3e6))
    eventually(lambda: not any(client.has_what().values()))  # Dask keeps no copy of its own


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (da.from_array(X, (7, 5)), X),
        (da.from_array(X.astype(np.float32), -1).T, X.astype(np.float32).T),
        (da.from_array(X > 0.5, (50, 12))[:1], X[:1] > 0.5),
        (da.from_array(X, (30, 12))[da.from_array(X[:, 0] > 0.5, 30)], X[X[:, 0] > 0.5]),
        (da.from_array(X.round(), (30, 5)).map_blocks(sp.csr_array), sp.csr_array(X.round())),
        (da.zeros((0, 3)), np.zeros((0, 3))),
    ],
    ids=["tiles", "one chunk", "one row", "unknown chunks", "sparse", "empty"],
)
def test_dask_arrays_of_any_chunking_on_dask_and_elsewhere(mw, monkeypatch, array, expected):
    monkeypatch.setattr(dask_arrays, "_BLOCK_BYTES", 2000)
    with mixwell.connect() as embedded:
        for connection in mw, embedded:
            result = connection.put(array).get()
            assert type(result) is type(expected) and result.shape == expected.shape
            assert not (result != expected).sum()


def test_bad_dask_arrays_are_refused_and_leave_nothing(client, mw):
    flawed = X.copy()
    flawed[77, 3] = np.nan
    for array, message in (
        (da.from_array(flawed, 10), "row 77: column 3 is NaN"),
        (da.ones(5), "two dimensions"),
        (da.ones((2, 2), dtype=complex), "real numbers"),
    ):
        with pytest.raises(mixwell.InvalidInput, match=message):
            mw.put(array)
    eventually(lambda: held(client) == [[0], [0]])


def test_connections_keep_apart_and_clean_up_also_through_the_scheduler(client, mw):
    kept = mw.put(X)
    with (
        Client(client.scheduler.address, set_as_default=False) as remote,
        mixwell.connect(dask=remote) as other,
    ):
        assert not other.matrices()
        np.testing.assert_allclose(other.multiply(X, da.from_array(X.T, 8)).get(), X @ X.T)
        assert list(map(len, held(client))) == [2, 2]
    assert list(map(len, held(client))) == [1, 1]
    np.testing.assert_array_equal(kept.get(), X)


def test_a_job_survives_a_killed_dask_worker(client, mw):
    x = np.random.default_rng(0).random((4000, 50))
    options = {"rank": 4, "solver": "mu", "max_iter": 150, "tol": 0}
    with pytest.warns(mixwell.ConvergenceWarning), mixwell.connect() as embedded:
        expected = embedded.nmf(x, **options).error
    victim = next(iter(client.run(os.getpid).values()))
    job = mw.nmf(x, **options, wait=False)
    eventually(lambda: job.progress().figures.get("iteration", 0) >= 2, 120, pause=0.002)
    os.kill(victim, signal.SIGKILL)
    with pytest.warns(mixwell.ConvergenceWarning):
        assert job.result().error == pytest.approx(expected)
    assert job.progress().attempts > 1
    client.wait_for_workers(2)  # the one that Dask starts in its place serves too
    assert mw.multiply(X, X.T, strategy="outer").job.bytes_moved > 0


def test_a_worker_without_the_outpost_counts_as_unavailable(client):
    links = DaskLinks(client, "not_installed")
    with pytest.raises(mixwell.Unavailable, match="does not serve"):
        links.stub(links.workers()[0], STEPS).offer(Empty())


def test_wrong_uses(client, tmp_path):
    for arguments in {"dask": "127.0.0.1:8786"}, {"dask": client, "data_dir": tmp_path}:
        with pytest.raises(mixwell.InvalidInput, match="dask="):
            mixwell.connect(**arguments)
    with Client(client.scheduler.address, set_as_default=False) as closing:
        mw = mixwell.connect(dask=closing)
    with mw, pytest.raises(mixwell.Unavailable, match="Dask client is closed"):
        mw.put(X)
