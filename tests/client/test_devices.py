"""`device=` and `--device`, on a machine with a card or without one."""

import functools
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import mixwell
from mixwell_cli.main import app
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_core.batch.devices import choice
from mixwell_core.batch.devices.finder import CardFinder
from mixwell_core.spec import Limits
from tests.devices import card, card_memory
from tests.processes import MIXWELL

with_card = pytest.mark.skipif(not card(), reason="needs CuPy and an NVIDIA GPU")
A = np.random.default_rng(0).random((60, 60))
JOBS = {
    "multiply": lambda mw, **how: ((found := mw.multiply(A, A, **how)).job, found.get()),
    "similarity": lambda mw, **how: ((found := mw.similarity(A, top_k=3, **how)).job, found.get().toarray()),
    "nmf": lambda mw, **how: ((found := mw.nmf(A, 2, starts=1, **how)).job, found.error),
    "svm": lambda mw, **how: ((found := mw.svm(A, A[:, 0] > 0.5, tol=1e-8, **how)).job, found.objective),
    "pagerank": lambda mw, **how: ((found := mw.pagerank(A, **how)).job, found.scores),
}


@pytest.fixture
def always_worth_it(monkeypatch):
    monkeypatch.setattr(choice, "_LEAST_SAVING", -1e9)
    monkeypatch.setattr(CardFinder, "is_worth_opening", lambda *_: True)


@pytest.mark.parametrize("job", JOBS)
def test_cuda_gives_the_cpus_result_or_says_what_is_missing(mw, job):
    report, expected = JOBS[job](mw, device="cpu")
    assert not report.gpus
    if card():
        report, found = JOBS[job](mw, device="cuda")
        assert set(report.gpus.values()) == {card().name}
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    else:
        with pytest.raises(mixwell.Conflict, match="cuda cannot be used: CuPy"):
            JOBS[job](mw, device="cuda")


@pytest.mark.parametrize("job", JOBS)
def test_auto_takes_a_card_where_there_is_one(job, always_worth_it):
    with mixwell.connect() as mw:
        report, found = JOBS[job](mw)
        assert bool(report.gpus) == bool(card())
        np.testing.assert_allclose(found, JOBS[job](mw, device="cpu")[1], rtol=1e-6)


def test_a_small_job_does_not_even_look_for_a_card():
    program = (
        "import sys, mixwell, numpy; mixwell.connect().multiply(numpy.eye(500), numpy.eye(500)).get();"
        "sys.exit('mixwell_core.batch.cuda' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_card_opens_once_it_would_have_repaid_that(monkeypatch):
    monkeypatch.setattr("mixwell_core.batch.devices.finder._open", functools.cache(lambda: None))
    finder = CardFinder("auto")
    assert [finder.is_worth_opening(0.7) for _ in range(3)] == [False, False, True]


def test_a_worker_that_is_kept_to_the_cpu(always_worth_it):
    with mixwell.connect(limits={"device": "cpu"}) as mw:
        assert not mw.multiply(A, A).job.gpus
        with pytest.raises(mixwell.Conflict, match="started with --device cpu"):
            mw.multiply(A, A, device="cuda")


@pytest.mark.parametrize("command", ["server --port 0", "multiply a.npy a.npy"])
@pytest.mark.parametrize("missing", ["CuPy", "card"])
def test_the_command_names_what_is_missing(command, missing, tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", A)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    hide = "import sys; sys.modules['cupy'] = None; from mixwell_cli.main import run; run()"
    start = [sys.executable, "-c", hide] if missing == "CuPy" else MIXWELL
    done = subprocess.run(
        [*start, *command.split(), "--device", "cuda"], cwd=tmp_path, capture_output=True, text=True
    )
    cause = "CuPy finds no usable GPU" if missing == "card" and card() else "cuda cannot be used: CuPy"
    assert done.returncode and "Traceback" not in done.stderr
    assert ("install mixwell[cuda13]" if missing == "CuPy" else cause) in " ".join(done.stderr.split())


def test_bad_devices():
    with mixwell.connect() as mw:
        with pytest.raises(mixwell.InvalidInput, match="device"):
            mw.multiply(A, A, device="tpu")
        with pytest.raises(mixwell.InvalidInput, match="linear solvers run on the CPU"):
            mw.svm(A, A[:, 0] > 0.5, kernel="linear", device="cuda")


@with_card
@pytest.mark.parametrize("job", JOBS)
def test_a_cluster_of_one_worker_with_a_card_and_two_without(job):
    with Node(NodeSettings(limits=Limits.of(device="cpu"))) as node:
        worker = node.add_cluster(3)[1]
        worker.blocks.worker.cards = CardFinder("cuda")
        with mixwell.connect(node.address) as mw:
            report, found = JOBS[job](mw, device="cuda")
            assert list(report.gpus) == [worker.member.id]
            np.testing.assert_allclose(found, JOBS[job](mw, device="cpu")[1], rtol=1e-6)


@with_card
def test_the_command_reports_the_card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", A)
    result = CliRunner().invoke(
        app, ["multiply", "a.npy", "a.npy", "-o", "c.npy", "--device", "cuda", "--json"]
    )
    assert card().name in result.stdout
    np.testing.assert_allclose(np.load("c.npy"), A @ A)


@with_card
def test_an_array_that_changed_between_jobs_is_uploaded_again():
    a = A.copy()
    with mixwell.connect() as mw:
        for _ in range(3):
            np.testing.assert_allclose(mw.multiply(a, a, device="cuda").get(), a @ a)
            a += 1


@with_card
def test_a_result_on_the_card_feeds_either_device_and_outlasts_a_restart(tmp_path):
    with mixwell.connect(data_dir=tmp_path) as mw:
        square = mw.multiply(A, A, device="cuda")
        for device in "cuda", "cpu":
            np.testing.assert_allclose(mw.multiply(square, A, device=device).get(), A @ A @ A)
        mw.multiply(A, A.T, device="cuda").keep("kept")
    with mixwell.connect(data_dir=tmp_path) as mw:
        np.testing.assert_allclose(mw.matrix("kept").get(), A @ A.T)


@with_card
def test_auto_falls_back_to_the_cpu_when_the_card_is_full(always_worth_it):
    rows = np.random.default_rng(0).random((1500, 3))
    with mixwell.connect() as mw, card_memory(1 << 20):
        found = mw.similarity(rows, top_k=500)
        assert (found.job.attempts, found.job.gpus, found.nnz) == (2, {}, 1500 * 500)
