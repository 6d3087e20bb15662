"""Multiply, similarity and generate, and what all jobs share, in every way of running Mixwell."""

import _thread
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import cosine_similarity

import mixwell
from tests.core.batch.matrices import as_array, random_sparse
from tests.core.batch.running import run_job
from tests.processes import eventually

A, B = random_sparse(90, 70, 0.1), random_sparse(70, 50, 0.1, seed=1)


def endless(mw, **options):
    """Minutes of work on a few megabytes."""
    rows = mw.generate(1_000_000, 2, dtype=np.float32)
    return mw.similarity(rows, min_score=3, metric="dot", **options)


@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"strategy": "outer"},
        {"schema": (4, 3, 2), "placement": "row"},
        {"schema": (4, 3, 2), "placement": "hash"},
    ],
    ids=str,
)
@pytest.mark.parametrize("a", [A, A.toarray()], ids=["sparse", "dense"])
@pytest.mark.parametrize("b", [B, B.toarray()], ids=["sparse", "dense"])
def test_multiply(mw, a, b, setting):
    result = mw.multiply(a, b, **setting).get()
    assert type(result) is type(a @ b)
    np.testing.assert_array_equal(as_array(result), as_array(a @ b))


def test_results_feed_the_next_job(mw):
    a = mw.put(A)
    np.testing.assert_array_equal(np.ones((2, 90)) @ (a @ a.T) @ a, np.ones((2, 90)) @ A @ A.T @ A)


def test_a_product_reports_its_plan_times_and_traffic(mw):
    before = len(mw.matrices())
    plan = mw.multiply(A, B, explain=True)
    assert plan.strategy == "broadcast" and "strategy broadcast" in str(plan)
    assert len(mw.matrices()) <= before
    job = mw.multiply(A, B, schema=(4, 3, 2), placement="hash").job
    assert (job.plan.schema, job.plan.placement, job.state) == ((4, 3, 2), "hash", "done")
    assert min(job.partition_seconds, job.summation_seconds) > 0
    assert job.seconds >= job.partition_seconds + job.summation_seconds
    assert (job.bytes_moved > 0) == (len(mw.status().workers) > 1)
    assert sum(job.work.values()) == plan.products == (abs(A.sign()) @ abs(B.sign())).sum()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mw: mw.multiply(A, A, wait=False), "70 columns but the right has 90 rows"),
        (lambda mw: mw.multiply(A, B, schema=(1, 71, 1), wait=False), "finer than the matrices"),
        (lambda mw: mw.multiply(A, B, placement="column"), "placement='column'"),
        (lambda mw: mw.similarity(A, top_k=0), "top_k=0"),
        (lambda mw: mw.similarity(A, min_df=2), "min_df"),
        (lambda mw: mw.similarity(["a b"], A), "not made from documents"),
        (lambda mw: mw.similarity(mw.put(["a b"]), mw.put(["c d"])), "different vocabularies"),
        (lambda mw: mw.generate(5, 5, density=2), "density=2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_calls_are_refused_before_any_work(mw, call, message):
    before = {job.id for job in mw.jobs()}
    with pytest.raises(mixwell.InvalidInput, match=message):
        call(mw)
    assert {job.id for job in mw.jobs()} <= before


def test_a_job_that_fits_nowhere_is_refused(mw):
    with pytest.raises(mixwell.LimitExceeded, match=r"needs about 8,000\.0 GB"):
        mw.multiply(mw.generate(10**6, 1), mw.generate(1, 10**6), strategy="broadcast")


def test_generate_is_the_same_everywhere(mw):
    expected = run_job("generate", {}, rows=100, cols=80, density=0.1, seed=3)["matrix"]
    assert (mw.generate(100, 80, density=0.1, seed=3).get() != expected).nnz == 0


def test_similarity_and_its_pairs(mw):
    x = np.random.default_rng(0).normal(size=(600, 8))
    scores = cosine_similarity(x) - 9 * np.eye(600)
    found = mw.similarity(x, top_k=3)
    result = found.get()
    assert type(result) is sp.csr_array
    np.testing.assert_array_equal(result.indices.reshape(600, 3), np.sort(np.argsort(-scores)[:, :3]))
    pairs = found.pairs()
    assert {(i, j) for i, j, _ in pairs} == {(min(p), max(p)) for p in zip(*result.nonzero(), strict=True)}
    assert len({(i, j) for i, j, _ in pairs}) == len(pairs) and found.pairs(5) == pairs[:5]
    assert [pair.score for pair in pairs] == pytest.approx(
        sorted((scores[i, j] for i, j, _ in pairs), reverse=True)
    )


def test_distances_between_two_sets_come_nearest_first(mw):
    found = mw.similarity(
        [[1, 1], [5, 5]], [[5, 6], [1, 1], [4, 5], [0, 0]], metric="euclidean", max_distance=5
    )
    assert found.pairs() == [(0, 1, 0), (1, 0, 1), (1, 2, 1), (0, 2, 5)]


def test_similar_documents(mw):
    corpus = [
        "the cat sat on the mat",
        "stock markets fell today",
        "",
        "a cat on a mat",
        "markets rose today",
    ]
    assert {(i, j) for i, j, _ in mw.similarity(corpus, top_k=1).pairs()} == {(0, 3), (1, 4)}
    for other in corpus, mw.put(corpus):
        assert mw.similarity(["Stock prices", "zebra"], other, top_k=1).pairs()[0][:2] == (0, 1)


def test_a_detached_job_is_reopened_by_its_id(mw):
    a = A.copy()
    id = mw.multiply(a, B, wait=False).id
    a.data[:] = 0
    for _ in range(2):
        result = mw.job(id).result().get()
        np.testing.assert_array_equal(result.toarray(), (A @ B).toarray())
        result.data[:] = 0
    job = mw.job(id)
    assert job.done() and not job.cancel()
    assert (job.progress().state, job.progress().fraction) == ("done", 1)
    assert id in {listed.id for listed in mw.status().jobs}
    job.result().delete()
    for use in job.result, lambda: mw.job("0" * 32):
        with pytest.raises(mixwell.NotFound):
            use()


def test_a_running_job_shows_progress_lets_models_answer_and_can_be_cancelled(mw, name):
    job = endless(mw, wait=False)
    first = eventually(lambda: job.progress().message == "scoring" and job.progress().fraction)
    model = mw.classifier(name)
    model.train(["good", "bad"] * 5, ["yes", "no"] * 5)
    assert model.predict_one("good") == "yes"
    with pytest.raises(TimeoutError):
        job.result(timeout=0.05)
    eventually(lambda: first < job.progress().fraction < 1, 180)  # the workers may be compiling first
    assert job.cancel() and job.progress().state == "cancelled"
    with pytest.raises(mixwell.Cancelled):
        job.result()


def test_ctrl_c_cancels_a_blocking_job(mw):
    def interrupt():
        eventually(lambda: any(job.message == "scoring" and job.state == "running" for job in mw.jobs()))
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        endless(mw)
    assert mw.jobs()[-1].state == "cancelled"
