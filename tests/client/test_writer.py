import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import mixwell
from mixwell import writer
from tests.processes import eventually
from tests.samples import blobs


def test_every_example_of_every_thread_is_learnt_by_the_exit(mw, name):
    model = mw.classifier(name)

    def add(thread):
        for number in range(3000):
            w.add({"thread": thread, "rest": str(number % 3)}, number % 3)

    with model.writer() as w, ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert w.learnt == model.info().examples == 12_000
    assert model.predict_one({"thread": 1, "rest": "2"}) == 2
    with pytest.raises(mixwell.Conflict, match="closed"):
        w.add({"n": 1}, 1)


def test_a_lone_example_is_sent_without_a_flush(mw, name):
    with (model := mw.regressor(name)).writer() as w:
        for sent in 1, 2:
            w.add({"x": 1.0}, 2.0)
            eventually(lambda sent=sent: model.info().examples == sent)


def test_a_failure_is_raised_with_what_was_learnt(mw, name):
    model = mw.classifier(name)
    with pytest.raises(mixwell.InvalidInput, match=r"row 11, field 'x'.*rows 0 to 9 were learnt") as failure:  # noqa: SIM117
        with model.writer(delay=60) as w:
            for value in range(10):
                w.add({"x": value}, "a")
            w.flush()
            w.add({"x": 1}, "a")
            w.add({"x": np.inf}, "a")
    assert failure.value.learnt_rows == [range(10)] and model.info().examples == w.learnt == 10
    with pytest.raises(mixwell.InvalidInput):
        w.add({"x": 1}, "a")


@pytest.mark.parametrize("form", ["dict", "array", "sparse"])
def test_it_learns_what_train_does_even_from_a_refilled_example(form):
    X, y = blobs(300)
    weights = np.arange(300) % 3
    whole = {"dict": [{"v": list(row)} for row in X], "array": X, "sparse": scipy.sparse.csr_array(X)}[form]
    with mixwell.connect() as mw:
        mw.classifier("whole").train(whole, y, weights)
        x = np.empty(8)
        with mw.classifier("single").writer() as w:
            for x[:], label, weight in zip(X, y, weights, strict=True):
                w.add(
                    {"v": x} if form == "dict" else x if form == "array" else scipy.sparse.csr_array([x]),
                    label,
                    weight,
                )
        assert np.allclose(
            mw.classifier("single").scores(whole), mw.classifier("whole").scores(whole), atol=1e-5
        )


def test_a_slow_model_holds_the_caller_back(monkeypatch):
    monkeypatch.setattr(writer, "_MOST_WAITING", 3)
    started, go_on, learnt = threading.Event(), threading.Event(), []

    def train(X, y, weights):
        started.set()
        go_on.wait()
        learnt.extend(y)

    with writer.Writer(train, 0) as w:
        w.add("x", 0)
        started.wait()
        assert [w.offer("x", number) for number in range(1, 5)] == [True, True, True, False]
        threading.Timer(0.05, go_on.set).start()
        w.add("x", 4)
        assert go_on.is_set()
    assert learnt == [0, 1, 2, 3, 4]


def test_the_callers_error_survives_a_failing_flush():
    with (
        mixwell.connect() as mw,
        pytest.raises(KeyError) as failure,
        mw.classifier("m").writer(delay=60) as w,
    ):
        w.add("text", None)
        raise KeyError
    assert "The writer failed too" in failure.value.__notes__[0]


def test_a_program_that_ends_without_closing_loses_nothing(tmp_path):
    program = (
        f"import mixwell; mixwell.connect(data_dir={str(tmp_path)!r}).classifier('m').writer().add('a', 1)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    with mixwell.connect(data_dir=tmp_path) as mw:
        assert mw.model("m").info().examples == 1


def test_it_takes_the_examples_that_learn_one_takes():
    def sent(*examples):
        batches = []
        with writer.Writer(lambda X, *_: batches.append(X), delay=60) as w:
            for x in examples:
                w.add(x, "label")
        return batches[0]

    assert sent(pd.Series({"a": 1}), {"a": 2}, pd.DataFrame({"a": [3]})) == [{"a": 1}, {"a": 2}, {"a": 3}]
    assert np.array(sent(np.ones((1, 2)), np.zeros(2))).tolist() == [[1, 1], [0, 0]]
    narrow, wide = scipy.sparse.csr_array([[1.0]]), scipy.sparse.csr_array([[2.0, 3.0]])
    assert sent(narrow, wide).toarray().tolist() == [[1, 0], [2, 3]]
    with pytest.raises(mixwell.InvalidInput, match="2 examples instead of one"):
        sent(scipy.sparse.eye_array(2))
