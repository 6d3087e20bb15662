"""One suite for every way to run: the same calls give the same results and the same errors."""

import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import mixwell
from tests.samples import blobs, rents, reviews


def test_text_is_read_back_at_once(mw, name):
    X, y = reviews(3000)
    clf = mw.classifier(name)
    assert clf.train(X[:2500], y[:2500]) == 2500
    assert (clf.predict(X[2500:]) == np.array(y[2500:])).mean() > 0.95
    scores = clf.scores(X[:5])
    assert scores.labels == clf.labels() == sorted(set(y))
    assert [scores.labels[best] for best in np.asarray(scores).argmax(axis=1)] == list(clf.predict(X[:5]))
    info = clf.info()
    assert (info.name, info.examples, info.spec.method) == (name, 2500, "arow")
    assert info.features > 10 and info.memory_bytes > 0


FORMS = {
    "float64": lambda X: X,
    "float32, by column": lambda X: np.asfortranarray(X, np.float32),
    "integers": lambda X: (100 * X).astype(int),
    "lists": lambda X: X.tolist(),
    "csr": scipy.sparse.csr_array,
    "coo": scipy.sparse.coo_matrix,
    "dicts": lambda X: [{f"f{j}": value for j, value in enumerate(row)} for row in X],
    "DataFrame": lambda X: pd.DataFrame(X).add_prefix("f"),
    "Arrow": lambda X: pa.table({f"f{j}": column for j, column in enumerate(X.T)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_numbers(mw, name, form):
    X, y = blobs(20_000)
    clf = mw.classifier(name)
    clf.train(FORMS[form](X[:19_000]), y[:19_000])
    assert (clf.predict(FORMS[form](X[19_000:])) == y[19_000:]).mean() > 0.95


def test_regression_on_a_raw_table(mw, name):
    X, y = rents(12_000)
    reg = mw.regressor(name)
    reg.train(X[:11_000], y[:11_000])
    predicted = reg.predict(X[11_000:])
    assert 1 - np.mean((predicted - y[11_000:]) ** 2) / y.var() > 0.9
    assert reg.predict_one(X.iloc[-1]) == pytest.approx(predicted[-1], rel=1e-4)
    np.testing.assert_allclose(reg.predict(X[11_000:].to_dict("records")), predicted, rtol=1e-4)
    np.testing.assert_allclose(reg.predict(X[11_000:][X.columns[::-1]]), predicted, rtol=1e-4)


@pytest.mark.parametrize(
    "labels", [["007", "7"], [-3, 2**40], [False, True], [0.5, 2.0], [1, "1"], ["", "猫"]]
)
def test_labels_keep_their_type(mw, name, labels):
    clf = mw.classifier(name)
    clf.train(["red apple", "blue sky"] * 5, labels * 5)
    for found in (
        clf.predict(["apple", "sky"]).tolist(),
        clf.labels(),
        [clf.predict_one("red"), clf.predict_one("blue")],
    ):
        assert [(type(label), label) for label in found] == [(type(label), label) for label in labels]


def test_single_examples_are_read_back_without_a_mix(mw, name):
    clf = mw.classifier(name, mix_seconds=3600)
    assert clf.predict_one({"word": "none"}) is None
    for number in range(12):
        for _ in range(3):
            clf.learn_one({"word": f"w{number}"}, number)
        assert clf.predict_one({"word": f"w{number}"}) == number
    assert (clf.info().version, clf.info().examples) == (0, 36)


def test_many_threads_lose_nothing(mw, name):
    X, y = reviews(200)
    clf = mw.classifier(name, mix_seconds=0.01)

    def work():
        for start in range(0, 200, 20):
            clf.train(X[start : start + 20], y[start : start + 20])
            clf.learn_one(X[start], y[start])
            clf.predict(X[:3])

    threads = [threading.Thread(target=work) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert clf.mix().examples == clf.info().examples == 6 * 210


def test_save_load_replace_clear_and_drop(mw, name, tmp_path):
    X, y = reviews(500)
    clf = mw.classifier(name, method="NHERD", c=0.5)
    clf.train(X, y)
    clf.save(path := tmp_path / f"{name} copy.mixwell")
    expected = np.asarray(clf.scores(X))

    copy = mw.load(path)
    assert (copy.name, copy.info().examples, copy.info().spec) == (f"{name} copy", 500, clf.info().spec)
    np.testing.assert_array_equal(copy.scores(X), expected)
    with mixwell.connect() as elsewhere:
        np.testing.assert_array_equal(elsewhere.load(path).scores(X), expected)

    clf.clear()
    assert (clf.info().examples, clf.labels()) == (0, [])
    clf.train(["other"], ["other"])
    with pytest.raises(mixwell.AlreadyExists, match="replace=True"):
        mw.load(path, name)
    mw.load(path, name, replace=True)
    np.testing.assert_array_equal(clf.scores(X), expected)

    mw.drop(name)
    assert name not in mw.models() and copy.name in mw.models()
    for call in (
        clf.info,
        clf.mix,
        clf.clear,
        lambda: clf.predict(X),
        lambda: clf.train(X, y),
        lambda: mw.drop(name),
    ):
        with pytest.raises(mixwell.NotFound, match=name):
            call()


def test_a_damaged_file_is_refused_by_name(mw, name, tmp_path):
    mw.classifier(name).save(path := tmp_path / "hurt.mixwell")
    assert mw.load(path, name + " empty").info().examples == 0
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(mixwell.DamagedData, match=r"hurt\.mixwell.*damaged"):
        mw.load(path, name, replace=True)
    with pytest.raises(mixwell.NotFound, match="nowhere"):
        mw.load(tmp_path / "nowhere")


@pytest.mark.parametrize("odd", ["../../etc", ".", "a/b c%2F", "名前 <b>"])
def test_any_printable_name(mw, odd):
    mw.classifier(odd).train(["a"], ["b"])
    assert odd in mw.models() and mw.model(odd).mix().examples == 1
    mw.drop(odd)


def test_reopening(mw, name):
    with pytest.raises(mixwell.NotFound):
        mw.classifier(name, create=False)
    mw.classifier(name, method="pa1")
    assert mw.classifier(name).info().spec.method == "pa1"
    with pytest.raises(mixwell.AlreadyExists, match="method='pa1', not 'cw'"):
        mw.classifier(name, method="cw")
    with pytest.raises(mixwell.AlreadyExists, match="kind='classifier'"):
        mw.regressor(name)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"method": "svn"}, "method='svn'.*'arow'"),
        ({"c": 0}, "c=0"),
        ({"c": np.nan}, "finite"),
        ({"speed": 2}, "speed"),
    ],
)
def test_bad_settings(mw, name, settings, cause):
    with pytest.raises(mixwell.InvalidInput, match=cause):
        mw.classifier(name, **settings)
    assert name not in mw.models()


def with_value(row, value):
    X = np.ones((20_000, 3))
    X[row, 2] = value
    return X


def broken_csr(part, position, value):
    X = scipy.sparse.csr_array(np.ones((4, 3)))
    getattr(X, part)[position] = value
    return X


BAD_TRAINING = [
    (lambda: (with_value(19_999, np.inf), np.ones(20_000)), "row 19999, field 2: .*infinite"),
    (
        lambda: (pd.DataFrame(with_value(15_000, -np.inf), columns=list("abc")), np.ones(20_000)),
        "row 15000, field 'c'",
    ),
    (lambda: ([{"a": 1}, {"b": {"c": np.inf}}], [1, 2]), "row 1, field 'b.c'"),
    (lambda: ([{"a": b"raw"}], [1]), "row 0, field 'a': a bytes"),
    (lambda: (["fine", "\ud800"], [1, 2]), "row 1.*not valid Unicode"),
    (lambda: (["fine", {"a": 1}], [1, 2]), "row 1 is a dict"),
    (lambda: ([[1, 2], [3]], [1, 2]), "row 1 has 1 values"),
    (lambda: ([[1, "two"]], [1]), "row 0, field 1: 'two'"),
    (lambda: (np.ones(3), [1, 2, 3]), "rows × columns"),
    (lambda: ("text", "label"), "learn_one"),
    (lambda: (["a", "b"], [1]), "2 examples, but 1 labels"),
    (lambda: (["a", "b"], [1, None]), "row 1: .*(missing|finite)"),
    (lambda: (["a", "b"], [1, np.nan]), "row 1: .*finite"),
    (lambda: (broken_csr("indices", 7, 3), [1] * 4), "row 2 has the index 3"),
    (lambda: (broken_csr("indices", 0, -1), [1] * 4), "row 0 has the index -1"),
    (lambda: (broken_csr("indptr", 1, 7), [1] * 4), "indptr must start at 0, never fall"),
    (lambda: (broken_csr("data", 4, np.inf), [1] * 4), "row 1, field 1: .*infinite"),
]


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
def test_bad_input_changes_nothing(mw, name, kind):
    model = getattr(mw, kind)(name)
    for make, cause in BAD_TRAINING:
        with pytest.raises(mixwell.InvalidInput, match=f"{cause}.*no row was learnt"):
            model.train(*make())
    assert model.train([], []) == 0 and len(model.predict([])) == 0
    assert (model.info().examples, model.info().features) == (0, 0)


def test_a_stream_that_fails_says_which_rows_were_learnt(mw, name):
    clf = mw.classifier(name)
    chunks = [(["a"] * 10, [1] * 10), (["b"] * 5, [2] * 5), (["c", "d"], [3, None]), (["e"], [4])]
    with pytest.raises(mixwell.InvalidInput, match=r"row 16: .*rows 0 to 14 were learnt") as caught:
        clf.train_stream(chunks)
    assert caught.value.learnt_rows == [range(15)]
    assert clf.mix().examples == 15


def test_a_batch_that_the_server_refuses_is_accounted_for(mw, name):
    clf = mw.classifier(name)
    chunks = [(["a"] * 4, [1] * 4), (["b", "long " * 4_000_000], [2, 2]), (["c"] * 3, [3] * 3)]
    with pytest.raises(mixwell.LimitExceeded, match=r"row 5, field 'text'.*limit") as caught:
        clf.train_stream(chunks)
    learnt = [row for rows in caught.value.learnt_rows for row in rows]
    assert learnt[:5] == [0, 1, 2, 3, 4] and 5 not in learnt
    assert clf.mix().examples == len(learnt)


def test_input_of_another_kind_is_an_error_not_a_guess(mw, name):
    X, y = blobs(300)
    clf = mw.classifier(name)
    with pytest.raises(mixwell.Conflict, match="no label yet"):
        clf.predict(X)
    clf.train(X, y)
    clf.mix()
    for call in lambda: clf.predict(X[:, :3]), lambda: clf.train(X[:, :3], y):
        with pytest.raises(mixwell.InvalidInput, match="3 columns, but the model learnt arrays of 8"):
            call()
    with pytest.raises(mixwell.InvalidInput, match="never learnt from"):
        clf.predict(["some text"])
    np.testing.assert_allclose(clf.scores(scipy.sparse.csr_array(X)), clf.scores(X), atol=1e-4)


def test_too_many_labels_suggest_a_regressor(mw, name):
    clf = mw.classifier(name)
    with pytest.raises(mixwell.LimitExceeded, match=r"use a regressor.*no row was learnt"):
        clf.train(np.ones((20_000, 1)), np.arange(20_000) / 7)
    assert clf.info().examples == 0


def test_status(mw):
    status = mw.status()
    assert status.workers and all(worker.state == "ready" for worker in status.workers)
    assert status.leader in status.coordinators and not status.absent_workers


@pytest.mark.parametrize("count", [2, 3, 10])
def test_one_example_of_each_label_is_enough(mw, name, count):
    words = [f"word{number}" for number in range(count)]
    mw.classifier(name).train(words, range(count))
    assert mw.model(name).mix() and mw.model(name).predict(words).tolist() == list(range(count))


def test_a_stream_is_read_on_the_callers_thread_and_may_reuse_its_arrays(mw, name):
    X, y = blobs(6000)
    caller, (rows, labels) = threading.current_thread(), (X[:200].copy(), y[:200].copy())

    def chunks():
        for start in range(0, 6000, 200):
            assert threading.current_thread() is caller
            rows[:], labels[:] = 0, 9
            rows[:], labels[:] = X[start : start + 200], y[start : start + 200]
            yield rows, labels
            rows[:] = np.roll(rows, 1, axis=1)

    clf = mw.classifier(name)
    clf.train_stream(chunks())
    assert (clf.predict(X) == y).mean() > 0.99


def test_ctrl_c_says_what_was_learnt_and_leaves_the_model_usable(mw, name):
    def chunks():
        yield from [(["a", "b"], [1, 2])] * 5
        raise KeyboardInterrupt

    clf = mw.classifier(name)
    with pytest.raises(KeyboardInterrupt, match=r"rows 0 to \d were learnt"):
        clf.train_stream(chunks())
    assert clf.predict_one("a") == 1


def test_a_value_means_the_same_as_a_number_and_as_text(mw, name):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"zip": pd.Categorical(random.integers(6, size=2000)), "amount": random.normal(size=2000)}
    )
    table["band"] = pd.cut(table["amount"], 3)
    reg = mw.regressor(name)
    reg.train(table, table["zip"].astype(int) % 2 + table["amount"])
    head = table[:20]
    for form in head.to_dict("records"), head.astype(str), head.astype({"zip": float}):
        np.testing.assert_allclose(reg.predict(form), reg.predict(head), atol=1e-4)
    assert reg.predict_one({"zip": 1, "amount": "n/a"}) == reg.predict_one({"zip": "1"})


def test_data_in_time_order_is_learnt_as_well_by_several_workers(mw, name):
    X, y = rents(17_000)
    X["day"], y = np.arange(17_000) // 24, y + np.arange(17_000) / 40
    errors = []
    with mixwell.connect() as alone:
        for reg in alone.regressor(name), mw.regressor(name):
            reg.train(X, y)
            errors.append(np.abs(reg.predict(X[-2000:]) - y[-2000:]).mean())
    assert errors[1] < 1.5 * errors[0]
