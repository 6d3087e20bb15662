"""multiply, similarity, generate, jobs and matrices, as users run them."""

import io
import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from typer.testing import CliRunner

import mixwell
from mixwell_cli.main import app
from mixwell_cli.nodes import Node, NodeSettings
from tests.processes import MIXWELL, eventually


@pytest.fixture(scope="module")
def address():
    with Node(NodeSettings()) as node:
        node.add_cluster(2)
        yield node.address


@pytest.fixture(params=["embedded", "cluster"])
def run(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    where = ["--at", request.getfixturevalue("address")] if request.param == "cluster" else []

    def invoke(line):
        result = CliRunner().invoke(app, [*line.split(), *where], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return invoke


def test_generate_then_multiply_across_formats(run):
    run("generate 60 40 --density 2^-3 --seed 1 -o a.mtx")
    run("generate 40 30 --density 0.2 -o b.npz")
    expected = (scipy.io.mmread("a.mtx") @ sp.load_npz("b.npz")).toarray()
    facts = json.loads(run("multiply a.mtx b.npz -o c.npy --schema 3,2,2 --placement hash --json").stdout)
    np.testing.assert_allclose(np.load("c.npy"), expected)
    assert (facts["shape"], facts["plan"]["schema"]) == ([60, 30], [3, 2, 2])
    assert facts["partition_seconds"] > 0 and facts["nnz"] == np.count_nonzero(expected)
    printed = run("multiply a.mtx b.npz --memory 1MiB")
    rows, columns, values = np.loadtxt(io.StringIO(printed.stdout)).T
    np.testing.assert_allclose(values, expected[rows.astype(int), columns.astype(int)])
    assert len(values) == facts["nnz"] and "bytes moved" in printed.stderr
    assert run("multiply a.mtx b.npz --explain").stdout.startswith("strategy broadcast")


def test_stored_matrices_serve_later_commands(run, name):
    run(f"generate 5 5 --name {name}")
    with pytest.raises(mixwell.AlreadyExists, match="--replace"):
        run(f"generate 5 5 --name {name}")
    run("generate 5 5 -o same.npy")
    run(f"multiply {name} {name} -o square.npy")
    np.testing.assert_allclose(np.load("square.npy"), np.load("same.npy") @ np.load("same.npy"))
    assert name in run("matrices").stdout
    run(f"matrices --delete {name}")
    assert name not in run("matrices --json").stdout


def test_similar_lines_of_text(run, tmp_path):
    (tmp_path / "d.txt").write_text("the red fox\nmarkets fell\n\na red fox ran\nmarkets fell\n")
    (tmp_path / "q.txt").write_text("fox ran\n")
    assert [line.split()[:2] for line in run("similarity d.txt").stdout.splitlines()] == [
        ["1", "4"],
        ["0", "3"],
    ]
    assert [
        pair[:2] for pair in json.loads(run("similarity d.txt --min-score 0.9 --json").stdout)["pairs"]
    ] == [[1, 4]]
    run("similarity q.txt --other d.txt -k 1 -o near.npz")
    assert sp.load_npz("near.npz").indices.tolist() == [3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("multiply a b", "no file 'a'"),
        ("multiply a b --schema 2,two,2", "three whole numbers"),
        ("multiply a b -o nowhere/c.mtx", "folder does not exist"),
        ("generate 2 2 --density lots", "--density"),
    ],
)
def test_mistakes_are_named(run, line, message):
    with pytest.raises(mixwell.Error, match=message):
        run(line)


@pytest.mark.parametrize("how", ["ctrl-c", "jobs --cancel"])
def test_a_command_shows_progress_on_a_terminal_and_can_be_stopped(address, name, how):
    def invoke(*words):
        return CliRunner().invoke(app, [*words, "--at", address], catch_exceptions=False).stdout

    invoke("generate", "1000000", "2", "--name", name)
    screen, terminal = pty.openpty()
    command = [*MIXWELL, "similarity", name, "--metric", "dot", "--min-score", "3", "--at", address]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        try:
            eventually(lambda: b"scoring" in os.read(screen, 1 << 16))
            job = json.loads(invoke("jobs", "--json"))[-1]
            assert job["state"] == "running" and job["id"] in invoke("status")
            process.send_signal(signal.SIGINT) if how == "ctrl-c" else invoke("jobs", "--cancel", job["id"])
            assert process.wait(30) == (130 if how == "ctrl-c" else 1)
        finally:
            process.kill()
            os.close(screen), os.close(terminal)
    assert "cancelled" in invoke("jobs").splitlines()[-1]
