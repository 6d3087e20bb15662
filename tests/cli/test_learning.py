"""train, predict and evaluate, as users run them."""

import csv
import gzip
import io
import json
import os
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, load_iris
from typer.testing import CliRunner

import mixwell
from mixwell.readers import source
from mixwell_cli.main import app
from mixwell_cli.nodes import Node, NodeSettings
from tests.processes import MIXWELL, eventually
from tests.samples import blobs, rents, reviews
from tests.shared_data import shared


@pytest.fixture(scope="module")
def address():
    with Node(NodeSettings()) as node:
        node.add_cluster(2)
        yield node.address


@pytest.fixture
def served(address):
    with mixwell.connect(address) as connection:
        yield connection


@pytest.fixture
def run(address):
    def run(*arguments):
        return CliRunner().invoke(app, [*map(str, arguments), "--at", address], catch_exceptions=False)

    return run


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def review_table(count, seed=0):
    return pd.DataFrame(dict(zip(("text", "topic"), reviews(count, seed), strict=True)))


def column(result, name="prediction"):
    return [row[name] for row in csv.DictReader(io.StringIO(result.stdout))]


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "jsonl", "jsonl.gz", "parquet"])
def test_train_predict_and_evaluate_in_each_format(run, served, name, tmp_path, suffix):
    table, path = review_table(300), tmp_path / f"reviews.{suffix}"
    if "json" in suffix:
        table.to_json(path, orient="records", lines=True)
    elif suffix == "parquet":
        table.to_parquet(path)
    else:
        table.to_csv(path, index=False, sep="\t" if "tsv" in suffix else ",")
    trained = json.loads(run("train", name, path, "--label", "topic", "--json").stdout)
    assert (trained["rows"], trained["examples"]) == (300, 300)
    assert trained["columns"] == {"text": "text", "topic": "label"}
    assert all(replica.unmixed == 0 for replica in served.model(name).info().replicas)
    assert column(run("predict", name, path)) == table.topic.tolist()
    assert json.loads(run("evaluate", name, path, "--label", "Topic", "--json").stdout)["accuracy"] == 1


def test_evaluation_of_a_classifier_agrees_with_scikit_learn(run, served, name, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 20_000)
    X, y = blobs(600)
    served.classifier(name).train(X, y)
    served.classifier(name).mix()
    y[::5], y[7] = 0, 9
    np.savetxt(tmp_path / "blobs.txt", np.c_[X, y])
    result = run("evaluate", name, tmp_path / "blobs.txt", "--label", "-1", "--json")
    found, predicted = json.loads(result.stdout), served.classifier(name).predict(X)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted))
    expected = metrics.precision_recall_fscore_support(y, predicted, zero_division=0)
    for key, values in zip(("precision", "recall", "f1", "rows"), expected, strict=True):
        assert [entry[key] or 0 for entry in found["labels"]] == pytest.approx(values)
    assert "never seen these labels: 9" in result.stderr
    assert "precision" in run("evaluate", name, tmp_path / "blobs.txt", "--label", "9").stdout


def test_evaluation_of_a_regressor_agrees_with_scikit_learn(run, served, name, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 20_000)
    table, rent = rents(2000)
    table.assign(rent=rent).to_csv(path := tmp_path / "rents.csv", index=False)
    assert "date: built" in run("train", name, path, "--label", "rent", "--regression").stderr
    found = json.loads(run("evaluate", name, path, "--label", "rent", "--json").stdout)
    predicted = served.regressor(name).predict(table)
    assert found["r2"] == pytest.approx(metrics.r2_score(rent, predicted)) and found["r2"] > 0.9
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(rent, predicted))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(rent, predicted))


@pytest.mark.parametrize(
    ("known", "text", "after"),
    [
        ([7, 8], "x,y\n1,7\n2,8.0\n3,007\n", [7, 8, "007"]),
        (["7", "8"], '{"x": 1, "y": 7}\n{"x": 2, "y": 8.0}\n', ["7", "8"]),
        (["+1", "-1"], "+1 1:1\n-1 2:1\n", ["+1", "-1"]),
        ([False, True], "x,y\n1,TRUE\n2,false\n", [False, True]),
        (["1.1", "007"], "x,y\n1,1.10\n2,7\n3, 007\n", ["007", "1.1", "1.10", "7"]),
    ],
)
def test_a_files_labels_meet_the_models(run, served, name, write, known, text, after):
    model = served.classifier(name)
    model.train([{"x": 1.0}, {"x": 2.0}], known)
    model.mix()
    run("train", name, write(text, "data"), "--label", "y")
    assert [(type(label), label) for label in model.labels()] == [(type(label), label) for label in after]


def test_predictions_do_not_depend_on_how_the_columns_are_saved(run, served, name, write):
    table = pd.DataFrame({"Zip Code": ["10115", "AB1", "75001"] * 20, "Age": [30, 40, 55] * 20})
    model = served.regressor(name)
    model.train(table, [1, 2, 3] * 20)
    expected = [str(value) for value in model.predict(table.iloc[[0, 2]]).tolist()]
    for text in (
        " age ;when;ZIP  CODE\n30;01/02/2024;10115\n55;03/04/2024;75001\n",
        '{"AGE": "30", "zip code": 10115}\n{"AGE": "55", "zip code": 75001}\n',
    ):
        assert column(run("predict", name, write(text, "data"))) == expected
    assert (
        "lacks fields that the model learnt from: Age"
        in run("predict", name, write("zip code\n10115\n")).stderr
    )
    for text, message in [
        ("Zip Code,Age\n1,old\n", "line 2, column 'Age': 'old' is not a number"),
        ("10115,30\n", "has no header, but the model knows its fields by name: Age, Zip Code"),
        ("a,b\n1,2\n", "has none of the model's fields"),
    ]:
        with pytest.raises(mixwell.InvalidInput, match=message):
            run("predict", name, write(text))


def test_without_a_header_columns_count_from_the_first_that_is_no_label(run, name, write):
    labelled = write("a,1,0\nb,0,1\n" * 10)
    run("train", name, labelled, "--label", "1")
    assert column(run("predict", name, write("0,1\n1,0\n", "new.csv"))) == ["b", "a"]
    assert column(run("predict", name, labelled, "--label", "1"))[:2] == ["a", "b"]
    with pytest.raises(mixwell.InvalidInput, match="has 3 columns, but the model learnt from 2"):
        run("predict", name, labelled)


def test_weights_and_probabilities(run, served, name, write):
    path = write("word,y,w\n" + "same,often,0.01\nsame,often,0\nsame,heavy,3\n" * 20)
    assert "running accuracy" in run("train", name, path, "--label", "y", "--weight", "w").stdout
    assert served.model(name).info().fields == {"word": "text"}
    result = run("predict", name, path, "--probabilities")
    assert set(column(result)) == {"heavy"}
    expected = served.model(name).predict_proba_one({"word": "same"})["heavy"]
    assert float(column(result, "p(heavy)")[0]) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(mixwell.InvalidInput, match="line 3, column 'w': a weight must be 0 or more"):
        run("train", name, write("word,y,w\na,b,1\na,b,\n"), "--label", "y", "--weight", "w")


def test_columns_are_read_as_the_feature_rules_need_them(run, served, name, write):
    rules = [
        {"kind": "regex", "field": "zip", "pattern": "^.."},
        {"kind": "date", "field": "day", "format": "%Y%m%d", "parts": "month"},
        {"kind": "replace", "field": "zip", "pattern": "0", "suffix": "-short"},
    ]
    path = write("ZIP,Day,y\n10115,20240131,a\n75001,20240701,b\n")
    run("train", name, path, "--label", "y", "--features", write(json.dumps(rules), "rules.json"))
    assert {"zip@regex:10", "day@date=month 1"} <= dict(served.model(name).top_features("a", 20)).keys()
    result = run("predict", name, path)
    assert column(result) == ["a", "b"] and "lacks" not in result.stderr


def test_a_jubatus_configuration(run, served, name, write):
    config = {"method": "PA", "converter": {"num_rules": [{"key": "*", "type": "num"}]}}
    run(
        "train",
        name,
        write("x,y\n1,a\n-1,b\n"),
        "--label",
        "y",
        "--config",
        write(json.dumps(config), "pa.json"),
    )
    assert served.model(name).info().spec.method == "pa"
    assert served.model(name).features({"x": 3}) == {"x@num": 3}


@pytest.mark.parametrize("form", ["csv", "nested jsonl", "svmlight"])
def test_a_file_sorted_by_its_label_is_shuffled(run, name, tmp_path, monkeypatch, form):
    (X, y), path = load_iris(return_X_y=True), tmp_path / "iris"
    if form == "csv":
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path, index=False)
    elif form == "svmlight":
        dump_svmlight_file((X - X.mean(0)) / X.std(0), y, str(path))  # sparse values are learnt unscaled
    else:
        path.write_text(
            "".join(json.dumps({"y": int(b), "x": a.tolist()}) + "\n" for a, b in zip(X, y, strict=True))
        )
    monkeypatch.setattr(source, "BLOCK_BYTES", int(0.7 * path.stat().st_size))
    accuracy = {}
    for model, options in (name, []), (f"{name}-kept", ["--no-shuffle"]):
        result = run("train", model, path, "--label", "y", *options)
        assert "Learnt 150 rows" in result.stdout and ("Shuffling" in result.stderr) == (not options)
        accuracy[model] = json.loads(run("evaluate", model, path, "--label", "y", "--json").stdout)[
            "accuracy"
        ]
    assert accuracy[name] > max(0.85, accuracy[f"{name}-kept"])


def test_only_sorted_targets_are_shuffled(run, name, tmp_path):
    table, rent = rents(1000)
    table.assign(rent=rent).to_csv(path := tmp_path / "rents.csv", index=False)
    assert "Shuffling" not in run("train", f"{name}-mixed", path, "--label", "rent", "--regression").stderr
    table.assign(rent=rent).sort_values("rent").to_csv(path, index=False)
    assert "Shuffling" in run("train", name, path, "--label", "rent", "--regression").stderr
    assert json.loads(run("evaluate", name, path, "--label", "rent", "--json").stdout)["r2"] > 0.9


def test_an_error_part_way_says_what_was_learnt(run, served, name, write, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 1000)
    path = write("x,y\n" + "1.5,a\n2.5,b\n" * 500 + "1,a,extra\n")
    with pytest.raises(mixwell.InvalidInput, match=r"line 1002: '1,a,extra' has 3 fields") as failure:
        run("train", name, path, "--label", "y")
    learnt = served.model(name).info().examples
    assert 0 < learnt < 1000 and f"(rows 0 to {learnt - 1} were learnt)" in str(failure.value)


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("x,y\n1,a\n2,\n", ["--label", "y"], "line 3, column 'y': the label is missing"),
        ("x,y\n1,a\n2,NA\n", ["--label", "y"], "if 'NA' is a label, say --missing"),
        ("x,y\n1,2\n2,a\n3,4\n", ["--label", "y", "--regression"], "line 3, column 'y': 'a' is not a number"),
        ("x,y\n1,a\n", ["--label", "z"], "has the columns 'x', 'y'"),
        ("x,y\n1,a\n", [], "--label NAME"),
        ("y\na\nb\n", ["--label", "y"], "no column besides the label"),
        ("x,y\n1,a\n", ["--label", "y", "--method", "forest"], "method='forest'"),
        ("x,y\n" + "".join(f"1,{n}.5\n" for n in range(300)), ["--label", "y"], "say --regression"),
    ],
)
def test_a_refused_file_creates_no_model(run, served, name, write, text, arguments, message):
    with pytest.raises(mixwell.InvalidInput, match=message):
        run("train", name, write(text), *arguments)
    assert name not in served.models()


def test_svmlight_files_agree_on_their_columns(run, name, tmp_path):
    """The second file has neither the lowest index nor the highest."""
    X, y = blobs(400)
    dump_svmlight_file(np.c_[np.ones(400), X, np.ones(400)], y, str(tmp_path / "train"))
    dump_svmlight_file(np.c_[np.zeros(400), X], y, str(tmp_path / "test"))
    run("train", name, tmp_path / "train")
    assert json.loads(run("evaluate", name, tmp_path / "test", "--json").stdout)["accuracy"] > 0.95


def test_predictions_cannot_run_as_formulas(run, name, write, tmp_path):
    path = write("id,word,y\n" + "@one,red,=1+1\n-2,blue,-1\n" * 5)
    run("train", name, path, "--label", "y", "--ignore", "id")
    result = run("predict", name, path, "--keep", "id")
    assert result.stdout.splitlines()[:3] == ["id,prediction", "'@one,'=1+1", "-2,-1"]
    run("predict", name, path, "-o", tmp_path / "out.jsonl.gz")
    with gzip.open(tmp_path / "out.jsonl.gz") as lines:
        assert json.loads(next(lines)) == {"prediction": "=1+1"}
    run("predict", name, path, "-o", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").prediction.tolist() == ["=1+1", "-1"] * 5


def test_a_failed_prediction_leaves_the_output_as_it_was(run, name, write, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 100)
    run("train", name, write("x,y\n1,a\n2,b\n"), "--label", "y")
    path, output = write("x\n" + "1\n" * 200 + "1,2\n"), write("old", "out.csv")
    with pytest.raises(mixwell.InvalidInput, match="line 202"):
        run("predict", name, path, "-o", output)
    with pytest.raises(mixwell.InvalidInput, match="is the file to read"):
        run("predict", name, path, "-o", path)
    assert output.read_text() == "old" and {file.name for file in tmp_path.iterdir()} == {
        "data.csv",
        "out.csv",
    }


@pytest.mark.parametrize("embedded", [True, False])
def test_a_slow_pipe_is_learnt_as_it_comes_and_ctrl_c_leaves_nothing(
    address, served, name, tmp_path, embedded
):
    (scratch := tmp_path / "tmp").mkdir()
    where = ["--data-dir", tmp_path / "models"] if embedded else ["--at", address]
    with subprocess.Popen(
        [*MIXWELL, "train", name, "-", "--label", "topic", *where],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
    ) as process:
        process.stdin.write(review_table(1500).to_csv(index=False))
        process.stdin.flush()
        assert "Columns of standard input" in process.stderr.readline()
        if not embedded:
            eventually(lambda: served.model(name).info().examples == 1500)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("train", "test", "arguments", "key", "floor"),
    [
        (
            "text/reuters-r8-train.jsonl.gz",
            "text/reuters-r8-test.jsonl.gz",
            "--label label",
            "accuracy",
            0.96,
        ),
        ("svm/a9a.gz", "svm/a9a.t.gz", "", "accuracy", 0.84),
        ("text/SMSSpamCollection.tsv", None, "--label 1", "accuracy", 0.99),
        ("nmf/digits.csv.gz", None, "--label -1", "accuracy", 0.9),
        ("regression/abalone.csv", None, "--label 9", "r2", 0.4),
    ],
)
def test_public_data(run, name, train, test, arguments, key, floor):
    run("train", name, shared(f"data/{train}"), *arguments.split(), *["--regression"] * (key == "r2"))
    result = run("evaluate", name, shared(f"data/{test or train}"), *arguments.split(), "--json")
    assert json.loads(result.stdout)[key] > floor
