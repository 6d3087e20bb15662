"""The promises, with real processes that are killed, frozen and drained under load, behind a real ZooKeeper."""

import contextlib
import json
import shutil
import time

import pytest

import mixwell
from tests.processes import ZOOKEEPER_JAR, Cluster, ZooKeeper, eventually, free_port
from tests.system.traffic import LABELS, TEXTS, Traffic, mixed, scores_on

CLIENTS = 3


@pytest.fixture(scope="module")
def shared_cluster(zookeeper, tmp_path_factory):
    with Cluster(
        zookeeper, tmp_path_factory.mktemp("faults"), workers=3, proxies=2, coordinators=2
    ) as cluster:
        yield cluster, cluster.connect()


@pytest.fixture
def cluster(shared_cluster):
    """Whole again, whatever the test before did to it."""
    shared_cluster[0].restart_the_dead()
    return shared_cluster[0]


@pytest.fixture
def mw(shared_cluster, cluster):
    return shared_cluster[1]


@pytest.fixture
def traffic(cluster, name):
    return Traffic(cluster.address, name, CLIENTS)


def leader_of(cluster, mw):
    def running_leader():
        address = getattr(mw.status().leader, "address", None)
        return next((one for one in cluster.coordinators if one.address == address and one.is_running), None)

    return eventually(running_leader)


def mixes_go_on(mw, name, rounds=2):
    goal = mw.classifier(name).info().version + rounds
    eventually(lambda: mw.classifier(name).info().version >= goal, 60, 0.1)


def test_nonstop_training_and_mixing_counts_exactly(mw, traffic):
    with traffic:
        mixes_go_on(mw, traffic.name, 4)
    traffic.check(mw)
    assert all(replica.trained for replica in mw.classifier(traffic.name).info().replicas)


def test_an_update_reaches_every_worker_within_two_seconds(cluster, mw, name):
    mw.classifier(name).learn_one("news", "only")
    eventually(
        lambda: all(scores_on(worker.address, name).shape[1] == 1 for worker in cluster.workers), 2, 0.1
    )


def test_a_killed_worker(cluster, mw, traffic):
    with traffic:
        cluster.workers[0].kill()
        traffic.flows(100)
        assert traffic.longest_stall < 1
        cluster.workers[0].start().ready()
        traffic.flows()
    traffic.check(mw, may_repeat=CLIENTS)


def test_a_killed_proxy_repeats_nothing(cluster, mw, traffic):
    with traffic:
        for proxy in cluster.proxies:
            proxy.kill()
            traffic.flows()
            proxy.start().ready()
    traffic.check(mw)


def test_a_killed_leader_is_replaced(cluster, mw, traffic):
    with traffic:
        leader_of(cluster, mw).kill()
        mixes_go_on(mw, traffic.name)
    traffic.check(mw)


def test_a_leader_frozen_past_its_session_is_fenced_and_stands_by(cluster, mw, traffic):
    with traffic:
        frozen = leader_of(cluster, mw)
        frozen.freeze()
        try:
            mixes_go_on(mw, traffic.name)
        finally:
            frozen.wake()
        eventually(lambda: frozen.address in [member.address for member in mw.status().coordinators])
        traffic.flows()
    assert leader_of(cluster, mw) is not frozen
    traffic.check(mw)


def test_a_frozen_worker_misses_rounds_and_registers_again(cluster, mw, traffic):
    with traffic:
        cluster.workers[1].freeze()
        try:
            eventually(lambda: mw.status().absent_workers, pause=0.2)
            mixes_go_on(mw, traffic.name)
        finally:
            cluster.workers[1].wake()
        assert traffic.longest_stall < 5
        eventually(lambda: not mw.status().absent_workers)
        traffic.flows()
    traffic.check(mw, may_repeat=CLIENTS)


def test_workers_join_and_drain_and_restart_in_turn(cluster, mw, traffic):
    with traffic:
        newcomer = cluster.add("server").ready()
        traffic.flows(100)
        assert sum(replica.trained > 0 for replica in mw.classifier(traffic.name).info().replicas) == 4
        cluster.daemons.remove(newcomer)
        assert newcomer.terminate() == 0
        for worker in cluster.workers:
            assert worker.terminate() == 0
            assert mw.status().absent_workers == []
            worker.start().ready()
    traffic.check(mw)


def test_killing_everything(cluster, mw, traffic):
    with traffic:
        mixes_go_on(mw, traffic.name)
        for daemon in cluster.daemons:
            daemon.kill()
        cluster.restart_the_dead()
        traffic.flows()
    traffic.check(mw, may_repeat=CLIENTS)


def test_a_damaged_base_is_named_and_copied_from_a_peer(cluster, mw, traffic):
    with traffic:
        mixes_go_on(mw, traffic.name)
    worker = cluster.workers[2]
    worker.kill()
    damaged = [path for pattern in ("checkpoint", "merge-*") for path in worker.folder.rglob(pattern)]
    for path in damaged:
        path.write_bytes(path.read_bytes()[:-100])
    worker.start().ready()
    assert any(f"{path} is damaged" in worker.log.read_text() for path in damaged)
    traffic.check(mw)


def test_a_dead_workers_batches_are_named_and_come_back_or_are_given_up(cluster, mw, name, tmp_path):
    model = mw.classifier(name, mix_seconds=3600, mix_examples=10**6)
    model.train_stream((TEXTS[row : row + 1], LABELS[row : row + 1]) for row in range(90))
    trained = {replica.worker: replica.trained for replica in model.info().replicas}
    returning, lost = dead = cluster.workers[:2]
    ids = [json.loads((worker.folder / "worker-0/identity.json").read_text())["id"] for worker in dead]
    returning.kill()
    lost.kill()

    result = model.mix()
    assert result.absent_workers == mw.status().absent_workers == sorted(ids)
    assert result.examples == 90 - trained[ids[0]] - trained[ids[1]] < 90
    with pytest.raises(mixwell.Conflict, match=f"{ids[0]}.*partial=True"):
        model.save(tmp_path / "file")
    model.save(tmp_path / "file", partial=True)

    returning.start().ready()
    with pytest.raises(mixwell.Conflict, match="is running"):
        mw.forget_worker(ids[0])
    mw.forget_worker(ids[1])
    shutil.rmtree(lost.folder)
    assert mixed(model).examples == 90 - trained[ids[1]]
    model.save(tmp_path / "file")


def test_without_a_coordinator_traffic_goes_on_and_a_drain_says_that_it_failed(zookeeper, tmp_path, name):
    with Cluster(zookeeper, tmp_path, "--drain-seconds", 1, workers=1) as cluster:
        mw = cluster.connect()
        mw.classifier(name)
        assert cluster.coordinators[0].terminate() == 0
        with Traffic(cluster.address, name) as traffic:
            assert mw.classifier(name).predict(TEXTS).shape == (400,)
        assert cluster.workers[0].terminate() == 1
        assert "no mix took the last batches" in cluster.workers[0].log.read_text()
        cluster.restart_the_dead()
        traffic.check(mw)


@pytest.mark.skipif(not ZOOKEEPER_JAR.exists(), reason="it stops ZooKeeper, so MIXWELL_ZOOKEEPER will not do")
def test_losing_one_zookeeper_node_and_then_all_for_thirty_seconds(tmp_path, name):
    peers = "".join(f"server.{node}=127.0.0.1:{free_port()}:{free_port()}\n" for node in range(3))
    with contextlib.ExitStack() as stack:
        nodes = []
        for node in range(3):
            (folder := tmp_path / f"zookeeper-{node}").mkdir()
            (folder / "myid").write_text(str(node))
            nodes.append(ZooKeeper(folder, peers))
            stack.callback(nodes[-1].kill)
        cluster = stack.enter_context(Cluster(",".join(node.ready().address for node in nodes), tmp_path))
        mw = cluster.connect()
        with Traffic(cluster.address, name, pause=0.05) as traffic:
            next(node for node in nodes if node.mode() == "leader").kill()
            mixes_go_on(mw, name)

            for node in nodes:
                node.kill()
            before = len(traffic.acknowledged)
            time.sleep(30)
            assert len(traffic.acknowledged) > before + 300
            with mixwell.connect(cluster.address) as latecomer:
                assert latecomer.classifier(name).predict_one(TEXTS[0]) == LABELS[0]

            for node in nodes:
                node.start()
            mixes_go_on(mw, name)
        traffic.check(mw)
