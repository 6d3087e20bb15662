"""The commands nmf, svm and pagerank, and the demo's batch jobs."""

import json
import subprocess

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from sklearn.datasets import dump_svmlight_file, load_digits, load_wine
from typer.testing import CliRunner

import mixwell
from mixwell_cli import demo_batch
from mixwell_cli.main import app
from mixwell_cli.nodes import Node, NodeSettings
from tests.client.test_iterative import THEMES, documents
from tests.processes import MIXWELL
from tests.shared_data import shared


@pytest.fixture(scope="module")
def address():
    with Node(NodeSettings()) as node:
        node.add_cluster(2)
        yield node.address


@pytest.fixture
def run(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, [*map(str, words), "--at", address], catch_exceptions=False)


@pytest.fixture
def facts(run):
    return lambda *words: json.loads(run(*words, "--json").stdout)


def test_pagerank_shows_writes_draws_and_starts_again(run, facts, tmp_path):
    graph = nx.karate_club_graph()
    nx.to_pandas_edgelist(graph).to_csv("club.csv", index=False)
    options = "club.csv", "--undirected", "--personalize", 0, "--personalize", 33
    expected = nx.pagerank(graph, personalization={0: 1, 33: 1}, tol=1e-14, max_iter=1000)
    shown = run("pagerank", *options, "--top", 1, "-o", "ranks.csv", "--plot", "ranks.svg")
    assert shown.stdout.split() == [
        "rank",
        "node",
        "score",
        "in-links",
        "1",
        "33",
        f"{expected[33]:.4g}",
        "17",
    ]
    written = pd.read_csv("ranks.csv")
    assert written.score.is_monotonic_decreasing
    assert dict(zip(written.node, written.score, strict=True)) == pytest.approx(expected, abs=1e-9)
    picture = (tmp_path / "ranks.svg").read_text()
    assert all(title in picture for title in ("Convergence", "Rank curve", "Lognormal probability plot"))
    assert facts("pagerank", *options, "--start", "ranks.csv", "--tol", 1e-8)["iterations"] == 1
    assert "Warning: pagerank stopped after 2 iterations" in run("pagerank", *options, "--max-iter", 2).stderr


def test_pagerank_runs_embedded_on_standard_input_and_keeps_ids_as_text(tmp_path):
    command = [*MIXWELL, "pagerank", "-", "-o", "ranks.csv", "--json"]
    links = "source,target\nb,=1+1\nc,=1+1\n"
    done = subprocess.run(command, input=links, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["top"][0] == {
        "node": "=1+1",
        "score": pytest.approx(2.7 / 4.7),
        "in_links": 2,
    }
    assert (tmp_path / "ranks.csv").read_text().splitlines()[1].startswith("'=1+1,")


def test_nmf_writes_its_factors(run, facts, tmp_path):
    a = load_digits().data[:200]
    np.save("digits.npy", a)
    found = facts("nmf", "digits.npy", "--rank", 4, "--starts", 1, "-o", "factors.npz", "--plot", "nmf.png")
    with np.load("factors.npz") as factors:
        w, h = factors["w"], factors["h"]
    assert found["error"] == pytest.approx(np.linalg.norm(a - w @ h) / np.linalg.norm(a))
    assert (tmp_path / "nmf.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "pixels.txt").write_text("".join(f"pixel{number}\n" for number in range(64)))
    shown = run("nmf", "digits.npy", "--rank", 4, "--starts", 1, "-o", "factors.mtx", "--terms", "pixels.txt")
    np.testing.assert_allclose(scipy.io.mmread("factors.h.mtx"), h)
    assert f"pixel{h[0].argmax()} " in shown.stdout


@pytest.mark.parametrize("form", ["named", "bare", "svmlight", "text"])
def test_an_svm_from_a_file_is_saved_loaded_and_evaluated(run, facts, name, form):
    table, options, label = load_wine(as_frame=True).frame, ["--standardize"], []
    if form == "text":
        table, options = (
            pd.DataFrame(dict(zip(("text", "label"), documents(60), strict=True))),
            ["--kernel", "linear"],
        )
    for file, part in ("train", table[::2]), ("test", table[1::2]):
        if form == "svmlight":
            dump_svmlight_file(part.to_numpy()[:, :-1], part.target, file, zero_based=False)
        else:
            part.to_csv(file, index=False, header=form != "bare")
            label = ["--label", -1 if form == "bare" else table.columns[-1]]
    trained = facts(
        "svm", "train", *label, *options, "--test", "test", "-o", "model.mixwell", "--publish", name
    )
    assert trained["converged"] and trained["accuracy"] > 0.95 and trained["training_accuracy"] > 0.97
    assert run("load", name + "-loaded", "model.mixwell").exit_code == 0
    for served in name, name + "-loaded":
        assert facts("evaluate", served, "test", *label)["accuracy"] == trained["accuracy"]
    with pytest.raises(mixwell.InvalidInput, match="add --replace"):
        run("svm", "train", *label, "--publish", name)


def test_a9a_and_r8_reach_libsvms_accuracy(facts):
    a9a = facts("svm", shared("data/svm/a9a.gz"), "--gamma", 1 / 123, "--test", shared("data/svm/a9a.t.gz"))
    assert a9a["accuracy"] == pytest.approx(0.848, abs=0.002)
    assert a9a["objective"] == pytest.approx(11596.35, rel=1e-3)  # LIBSVM's, with a free intercept
    train, test = (shared(f"data/text/reuters-r8-{part}.jsonl.gz") for part in ("train", "test"))
    assert facts("svm", train, "--kernel", "linear", "--test", test)["accuracy"] > 0.974 - 0.01


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["svm", "table.csv"], "which of the columns"),
        (["svm", "table.csv", "--label", "y"], "line 3, column 'a': an SVM needs a number"),
        (["svm", "missing.csv", "-c", 0], "c=0"),
        (["pagerank", "missing.csv", "--damping", 1.5], "damping=1.5"),
        (["pagerank", "table.csv", "-o", "table.csv"], "is the file to read"),
        (["pagerank", "table.csv", "--plot", "picture.doc"], "cannot draw"),
        (["nmf", "missing.npy", "--rank", 0], "rank=0"),
    ],
)
def test_bad_input(run, tmp_path, words, message):
    (tmp_path / "table.csv").write_text("a,y\n1,0\n,1\n")
    with pytest.raises(mixwell.InvalidInput, match=message):
        run(*words)


def test_the_demo_runs_each_batch_job(address, capsys):
    with mixwell.connect(address) as mw:
        demo_batch.show_jobs(mw)
        findings = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()[3:]}
        assert list(findings) == ["multiply", "similarity", "nmf", "svm", "pagerank"]
        assert "node 0 leads" in findings["pagerank"] and "98.9% are nearest" in findings["similarity"]
        assert mw.model("digits-svm").info().examples == 899


def test_nmf_names_the_topics_of_documents(facts):
    pd.DataFrame({"text": documents(90)[0]}).to_json("posts.jsonl", orient="records", lines=True)
    topics = facts("nmf", "posts.jsonl", "--rank", 3, "--top", 5)["topics"]
    assert sorted(map(sorted, topics)) == sorted(sorted(words.split()) for words in THEMES.values())
