"""States that a worker must get out of by itself."""

import gc
import shutil
import subprocess
import sys
import threading
import time
from unittest import mock

import pytest

import mixwell
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_cluster.serving import Endpoint
from mixwell_cluster.threads import in_background
from mixwell_core.online import loop
from mixwell_core.spec import Limits
from mixwell_server.replica import Replica
from tests.processes import eventually
from tests.samples import reviews

X, Y = reviews(300)


def test_a_batch_that_runs_out_of_memory_is_taken_back(tmp_path):
    with mixwell.connect(data_dir=tmp_path) as mw:
        model = mw.classifier("model", mix_seconds=3600)
        model.train(X, Y)
        before = model.scores(X).values.tolist()
        with mock.patch.object(loop, "learn", side_effect=MemoryError), pytest.raises(mixwell.LimitExceeded):
            model.train(["too much"], ["new"])
        assert (model.scores(X).values.tolist(), model.mix().examples) == (before, 300)


INTERRUPTED = """
import os, random, signal, threading, mixwell
from tests.samples import reviews

signal.signal(signal.SIGINT, signal.default_int_handler)
X, y = reviews(1000)
model = mixwell.connect().classifier("model")
model.train(X, y)
model.predict(X)
for _ in range(40):
    try:
        threading.Timer(random.uniform(0.005, 0.02), os.kill, [os.getpid(), signal.SIGINT]).start()
        while True:
            model.train(X, y)
            model.predict(X)
    except KeyboardInterrupt:
        pass
print(model.mix().examples % 1000, signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""


def test_ctrl_c_in_a_kernel_is_only_an_interrupt():
    assert subprocess.check_output([sys.executable, "-c", INTERRUPTED], text=True) == "0 True\n"


def test_a_model_over_a_lowered_limit_shrinks_and_goes_on(tmp_path):
    with mixwell.connect(data_dir=tmp_path) as mw:
        mw.classifier("model").train([f"a{number} b{number}" for number in range(30_000)], Y * 100)
    with mixwell.connect(data_dir=tmp_path, limits={"model_bytes": 1 << 20}) as mw:
        model = mw.model("model")
        for _ in range(2):
            model.train(X, Y)
        assert model.mix().examples == 30_600 and model.info().memory_bytes < 1 << 20


def test_labels_that_first_meet_in_a_merge_count_towards_the_limit():
    with Node(NodeSettings(limits=Limits.of(model_bytes=2 << 20))) as node:
        node.add_cluster(3)
        with mixwell.connect(node.address) as mw:
            model = mw.classifier("model", mix_seconds=3600, mix_examples=10**6)
            model.train_stream(
                ([f"w{label}x{row}" for row in range(50)], [label] * 50) for label in range(72)
            )
            model.mix()
            assert model.info().memory_bytes < 2 << 20 and model.info().evicted_features


def test_a_merge_is_kept_once_the_disk_allows_it(tmp_path):
    with mixwell.connect(data_dir=tmp_path) as mw:
        model = mw.classifier("model", mix_seconds=3600)
        model.train(X, Y)
        refusal = mock.patch(
            "mixwell_server.shelf.FolderShelf.keep_staged", side_effect=mixwell.StorageFailure
        )
        with refusal, pytest.raises(mixwell.StorageFailure):
            model.mix()
        assert model.mix().examples == 300 and model.predict_one(X[0]) == Y[0]


def test_a_registry_from_an_older_backup_takes_the_workers_versions(tmp_path):
    for step in range(3):
        with mixwell.connect(data_dir=tmp_path) as mw:
            mw.classifier("model").train(X, Y)
            mw.classifier(f"model {step}")
        if step == 0:
            shutil.copy(tmp_path / "registry.sqlite", tmp_path / "backup")
    shutil.copy(tmp_path / "backup", tmp_path / "registry.sqlite")
    with Node(NodeSettings(data_dir=tmp_path)) as node:
        node.add_lone_server()
        with mixwell.connect(node.address) as mw:
            mw.model("model").train(X, Y)
            assert mw.model("model").mix().examples == 1200
    assert len(list(tmp_path.glob("*/models/*"))) == 4


def test_a_drain_waits_for_a_peer_that_is_still_copying(tmp_path):
    export = Replica.export
    with Node(NodeSettings(data_dir=tmp_path)) as node:
        (old,) = node.add_cluster(1)
        with (
            mixwell.connect(node.address) as mw,
            mock.patch.object(Replica, "export", lambda *a: time.sleep(1) or export(*a)),
        ):
            mw.classifier("model").train(X, Y)
            mw.model("model").mix()
            joining = in_background(node.add_worker, Endpoint())
            eventually(lambda: len(node.registry.view.workers) == 2)
            assert not old.drain(0.2) and old.drain(10)
            assert joining.result().holdings.named("model").replica.commit.examples == 300


def test_connections_to_one_folder_share_it_and_forgotten_ones_end(tmp_path):
    first = mixwell.connect(data_dir=tmp_path)
    first.classifier("model").train(X, Y)
    with mixwell.connect(data_dir=tmp_path) as second:
        first.close()
        first.close()
        assert second.model("model").info().examples == 300
    threads = threading.active_count()
    for _ in range(5):
        mixwell.connect().classifier("model").train(X, Y)
    gc.collect()
    eventually(lambda: threading.active_count() <= threads)
