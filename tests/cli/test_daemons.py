"""The commands that serve and manage, as real processes."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest
from sklearn.metrics import accuracy_score, r2_score

import mixwell
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_cluster.serving import Endpoint
from tests.processes import MIXWELL, Daemon, free_port
from tests.shared_data import FLOORS, real_set


def run(*arguments, check=True):
    done = subprocess.run([*MIXWELL, *map(str, arguments)], capture_output=True, text=True, timeout=200)
    assert not check or done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def four_workers(tmp_path_factory):
    daemon = Daemon("up", tmp_path_factory.mktemp("up") / "data", "--workers", 4)
    try:
        yield daemon.ready()
    finally:
        daemon.kill()


@pytest.mark.parametrize("name", FLOORS)
def test_four_workers_come_within_half_a_point_of_one(four_workers, name):
    kind, X, y, test_X, test_y = real_set(name)
    points = []
    for address in None, four_workers.address:
        with mixwell.connect(address) as mw:
            model = getattr(mw, kind)(name)
            model.train(X, y)
            points.append(
                100
                * (accuracy_score if kind == "classifier" else r2_score)(
                    test_y, model.predict(test_X).tolist()
                )
            )
    assert points[0] >= FLOORS[name] and points[1] > points[0] - 0.5


def test_status_models_save_load_and_drop(four_workers, tmp_path):
    at = "--at", four_workers.address
    with mixwell.connect(four_workers.address) as mw:
        mw.classifier("[bold]x").train(["a", "b"], ["A", "B"])
    status = json.loads(run("status", "--json", *at).stdout)
    assert (len(status["workers"]), len(status["proxies"])) == (4, 1) and status["leader"]
    run("save", "[bold]x", tmp_path / "file", *at)
    run("load", "copy", tmp_path / "file", "--data-dir", tmp_path / "embedded")
    assert re.search(
        r"copy +classifier +arow +2 +2", run("models", "--data-dir", tmp_path / "embedded").stdout
    )
    assert "[bold]x" in run("status", *at).stdout
    run("drop", "[bold]x", *at)
    refused = run("drop", "[bold]x", *at, check=False)
    assert (refused.returncode, refused.stderr) == (1, "Error: there is no model '[bold]x'\n")


def test_ctrl_c_leaves_no_process_and_loses_nothing(tmp_path):
    daemon = Daemon("up", tmp_path / "data", "--workers", 2)
    try:
        with mixwell.connect(daemon.ready().address) as mw:
            mw.classifier("model", mix_seconds=3600).train_stream([(["a"], ["b"])] * 20)
        children = psutil.Process(daemon.popen.pid).children(recursive=True)
        daemon.popen.send_signal(signal.SIGINT)
        assert daemon.popen.wait(30) == 0 and not any(child.is_running() for child in children)
        assert "Traceback" not in daemon.log.read_text()
    finally:
        daemon.kill()
    with mixwell.connect(data_dir=daemon.folder) as mw:
        assert (mw.model("model").info().examples, mw.status().absent_workers) == (20, [])


def test_a_client_that_comes_while_a_local_cluster_starts_is_served(monkeypatch):
    port, early = free_port(), []

    def open_model():
        with mixwell.connect(f"127.0.0.1:{port}", timeout=0) as mw:
            return mw.classifier("early").name

    def slow_start(_):
        if not early:
            early.append(pool.submit(open_model))
            wait(early, 1)

    monkeypatch.setattr(Node, "_warm_up", slow_start)
    with ThreadPoolExecutor() as pool, Node(NodeSettings(Endpoint(port=port))) as node:
        node.add_cluster(1)
        assert early[0].result() == "early"


def test_a_command_says_once_that_it_compiles_and_a_cached_kernel_needs_no_compiler(tmp_path):
    (tmp_path / "program.py").write_text("""
import sys
from mixwell_cli.starting import on_compiling
from mixwell_core.jit import kernel
on_compiling(print)
@kernel
def twice(n): return 2 * n
print(twice(1), twice(1.5), "numba.np.linalg" in sys.modules)
""")
    cold, warm = (
        subprocess.check_output([sys.executable, tmp_path / "program.py"], text=True) for _ in range(2)
    )
    assert re.fullmatch(r"Compiling .*\n2 3.0 True\n", cold) and warm == "2 3.0 False\n"


def test_help_the_proxy_and_a_remote_client_do_without_numba(four_workers):
    program = f"""
import sys, mixwell, mixwell_cli.main, mixwell_cli.nodes
mixwell_cli.main.app(["--help"], standalone_mode=False)
model = mixwell.connect({four_workers.address!r}).classifier("light")
model.train(["a"], ["b"]), model.predict(["a"]), model.info()
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_the_demo_shows_accuracy_rising_and_loses_nothing():
    output = run("demo").stdout
    accuracies = [float(found) for found in re.findall(r"([\d.]+)% #* ", output)]
    assert accuracies[0] < 60 and accuracies[-1] > 90
    assert re.search(r"([\d,]+) examples were sent, and the mixed model counts \1\.", output)
