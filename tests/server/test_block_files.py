"""Named matrices on disk."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import mixwell
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_core.batch.block_files import BlockFiles
from mixwell_core.errors import DamagedData
from tests.core.batch.matrices import random_sparse

A = random_sparse(60, 50, 0.2)
STORED = Path(__file__).parent.parent / "stored" / "blocks-1"


@contextlib.contextmanager
def running(folder, workers):
    if not workers:
        with mixwell.connect(data_dir=folder) as mw:
            yield mw
        return
    with Node(NodeSettings(data_dir=folder)) as node:
        node.add_cluster(workers)
        with mixwell.connect(node.address, timeout=1) as mw:
            yield mw


@pytest.mark.parametrize("workers", [0, 2])
def test_named_matrices_outlast_a_restart_until_they_are_deleted(tmp_path, workers):
    with running(tmp_path, workers) as mw:
        mw.put(A, name="../a")
        mw.put(["red fox", "blue fox"], name="documents")
        unnamed = mw.put(A)
    with running(tmp_path, workers) as mw:
        assert {info.name for info in mw.matrices()} == {"../a", "documents"} and unnamed.name is None
        assert (mw.multiply(mw.matrix("../a"), A.T).get() != A @ A.T).nnz == 0
        assert mw.similarity(["blue"], mw.matrix("documents"), top_k=1).pairs()[0].other == 1
        mw.matrix("../a").delete(), mw.matrix("documents").delete()
        assert not list(tmp_path.rglob("*.block"))
    with running(tmp_path, workers) as mw:
        assert not mw.matrices()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_damaged_block_is_named_and_its_other_copy_is_used(tmp_path, caplog, workers):
    with running(tmp_path, workers) as mw:
        mw.put(A, name="a")
    for path in (tmp_path / "worker-0").rglob("*.block"):
        path.write_bytes(path.read_bytes()[:-20] + bytes(20))
    with running(tmp_path, workers) as mw:
        if workers:
            assert (mw.matrix("a").T.get() != A.T).nnz == 0
        else:
            with pytest.raises(DamagedData, match="'a' are lost"):
                mw.matrix("a").get()
    assert ".block is damaged" in caplog.text


def test_every_flipped_byte_and_every_cut_is_noticed(tmp_path):
    files, key = BlockFiles(tmp_path), "job.0123456789abcdef"
    files.write(key, np.eye(2))
    path = next(tmp_path.iterdir())
    whole = path.read_bytes()
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(DamagedData):
                files.read(key, np.empty)


def test_the_first_release_s_blocks_and_records_still_open(tmp_path):
    shutil.copytree(STORED, tmp_path / "data")
    with mixwell.connect(data_dir=tmp_path / "data") as mw:
        np.testing.assert_array_equal(mw.matrix("dense"), np.float32([[1, 2, 3], [4, 5, 6]]), strict=True)
        np.testing.assert_array_equal(mw.matrix("sparse"), [[0, 1.5], [0, 0], [-2, 0]])
        assert mw.matrix("documents").terms == ["blue", "fox", "red"]
        np.testing.assert_allclose(
            mw.put(["Red fox"], like=mw.matrix("documents")), [[0, 0.5797, 0.8148]], atol=1e-4
        )
