"""A worker's folder: journals, checkpoints, locks and a disk that refuses."""

import contextlib
import logging
import os
import resource

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mixwell
from mixwell.inputs import batch_of_one, targets
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_core.spec import Limits
from mixwell_server.home import FolderHome
from mixwell_server.journal import FileJournal, Lesson
from tests.processes import Daemon, eventually
from tests.samples import reviews

X, Y = reviews(3000)


def write_journal(folder, count):
    """The segment's path, and its size after each record."""
    journal, sizes = FileJournal(folder), []
    for number in range(1, count + 1):
        journal.append(
            number, Lesson(f"batch {number}", batch_of_one(X[number]), targets.one_label(Y[number]))
        )
        sizes.append(journal.nbytes)
    journal.close()
    return next(folder.glob("journal-*")), sizes


def positions(folder):
    return [position for position, _ in FileJournal(folder).after(0)]


@given(share=st.floats(0, 1), zeros=st.integers(0, 100))
def test_a_torn_tail_is_dropped(tmp_path_factory, share, zeros):
    path, sizes = write_journal(folder := tmp_path_factory.mktemp("torn"), 5)
    kept = int(share * sizes[-1])
    path.write_bytes(path.read_bytes()[:kept] + b"\xff" * zeros)
    assert positions(folder) == [number for number, size in enumerate(sizes, 1) if size <= kept]


@pytest.mark.parametrize("offset", [3, 60])
def test_damage_in_the_middle_is_named_and_costs_one_batch(tmp_path, caplog, offset):
    path, sizes = write_journal(tmp_path, 5)
    data = bytearray(path.read_bytes())
    data[sizes[1] + offset] ^= 1
    path.write_bytes(data)
    with caplog.at_level(logging.ERROR):
        assert positions(tmp_path) == [1, 2, 4, 5]
    assert f"{path} is damaged" in caplog.text


def test_newer_formats_are_refused_by_name(tmp_path):
    path, _ = write_journal(tmp_path, 1)
    path.write_bytes(path.read_bytes().replace(b"MWJRNL\x01", b"MWJRNL\x02"))
    with pytest.raises(mixwell.DamagedData, match=f"{path.name} has format 2"):
        FileJournal(tmp_path)
    with mixwell.connect() as mw:
        mw.classifier("model").save(file := tmp_path / "next.mixwell")
        file.write_bytes(file.read_bytes().replace(b"MIXWELL\0\x01", b"MIXWELL\0\x02"))
        with pytest.raises(mixwell.DamagedData, match=r"next\.mixwell.* has format 2.*upgrade"):
            mw.load(file)


def test_workers_claim_folders_of_their_own_and_of_their_cluster(tmp_path):
    first, second = FolderHome(tmp_path, "one"), FolderHome(tmp_path, "one")
    assert first.folder != second.folder and first.worker_id != second.worker_id
    first.close()
    with pytest.raises(mixwell.Conflict, match="another cluster"):
        FolderHome(tmp_path, "two")
    again = FolderHome(tmp_path, "one")
    assert again.worker_id == first.worker_id and again.first_position > first.first_position


def test_a_killed_lone_server_resumes_to_the_last_bit_and_keeps_others_out(tmp_path):
    server = Daemon("server", tmp_path / "data")
    with contextlib.ExitStack() as stack:
        stack.callback(server.kill)
        reference = stack.enter_context(mixwell.connect()).classifier("model")
        reference.train(X, Y)
        model = stack.enter_context(mixwell.connect(server.ready().address)).classifier(
            "model", mix_seconds=3600
        )
        model.train(X[:1000], Y[:1000])
        model.mix()
        model.train(X[1000:2000], Y[1000:2000])
        with pytest.raises(mixwell.Conflict, match="in use"):
            mixwell.connect(data_dir=server.folder)
        server.kill()
        server.start().ready()
        model.train(X[2000:], Y[2000:])
        np.testing.assert_array_equal(model.scores(X), reference.scores(X))

        # A limit on the size of files fails a write part-way, as a full disk does.
        process = psutil.Process(server.popen.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
        with pytest.raises(mixwell.StorageFailure, match=r"cannot write.*no row was learnt"):
            model.train(X, Y)
        process.rlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        with pytest.raises(mixwell.StorageFailure):
            model.mix()
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        for each in model, reference:
            each.learn_one("after the disk had room again", "food")
        server.kill()
        server.start().ready()
        assert model.mix().examples == 3001
        np.testing.assert_array_equal(model.scores(X), reference.scores(X))


def test_the_folder_stays_bounded_and_a_dropped_model_leaves_it(tmp_path, monkeypatch):
    monkeypatch.setattr("mixwell_server.shelf._LEAST_MERGED_BYTES", 0)
    with mixwell.connect(data_dir=tmp_path) as mw:
        model = mw.classifier("model")
        for _ in range(40):
            model.train(X[:500], Y[:500])
            model.mix()
        expected = model.scores(X)
        eventually(lambda: list(tmp_path.rglob("checkpoint")) and len(list(tmp_path.rglob("merge-*"))) < 20)
        assert not list(tmp_path.rglob("journal-*"))
    with mixwell.connect(data_dir=tmp_path) as mw:
        np.testing.assert_array_equal(mw.model("model").scores(X), expected)
        mw.drop("model")
        eventually(lambda: not list(tmp_path.glob("*/models/*")))


@pytest.mark.parametrize("sync_each", [False, True])
def test_the_journal_is_synced_each_second_or_before_each_answer(tmp_path, monkeypatch, sync_each):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.append(os.fstat(file).st_ino), fsync(file)))
    with Node(NodeSettings(data_dir=tmp_path, sync_each=sync_each)) as node:
        node.add_lone_server()
        with mixwell.connect(node.address) as mw:
            model = mw.classifier("model", mix_seconds=3600)
            synced.clear()
            model.learn_one("a", "b")
            journal = next(tmp_path.rglob("journal-*")).stat().st_ino
            eventually(lambda: journal in synced, 0 if sync_each else 3)


def test_a_full_journal_makes_the_client_back_off_until_a_mix(tmp_path):
    with Node(NodeSettings(data_dir=tmp_path, limits=Limits.of(journal_bytes=10_000, models=1))) as node:
        node.add_cluster(2)
        with (
            mixwell.connect(node.address, timeout=0.2) as impatient,
            mixwell.connect(node.address) as patient,
        ):
            model = impatient.classifier("model", mix_seconds=1.5, mix_examples=10**6)
            with pytest.raises(mixwell.Overloaded, match="journal") as caught:
                model.train_stream([(X[:200], Y[:200])] * 4)
            learnt = sum(map(len, caught.value.learnt_rows))
            patient.model("model").train(X[:200], Y[:200])
            assert patient.model("model").mix().examples == learnt + 200
            with pytest.raises(mixwell.LimitExceeded, match="limit of 1 models"):
                patient.classifier("another")
