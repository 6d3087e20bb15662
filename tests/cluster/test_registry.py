"""One suite for ZooKeeper and its in-memory twin."""

import contextlib
import uuid

import pytest
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError

from mixwell_cluster.registry import Deposed
from mixwell_cluster.registry.memory import MemoryRegistry
from mixwell_cluster.registry.view import JOBS, MODELS, path_to
from mixwell_cluster.registry.zookeeper import ZooKeeperRegistry
from mixwell_core.errors import Conflict, Unauthenticated, Unavailable
from mixwell_proto.v1.mixing_pb2 import Commit, ModelRecord
from mixwell_proto.v1.models_pb2 import Member
from tests.processes import eventually, free_port

PATH = path_to(MODELS, "a/b.c ü")
ANN, BEN = (Member(id=name, role=Member.ROLE_COORDINATOR) for name in ("ann", "ben"))


def record(version):
    return ModelRecord(commit=Commit(version=version))


@pytest.fixture
def connect(zookeeper):
    hosts = f"{zookeeper}/test-{uuid.uuid4().hex}"
    with contextlib.ExitStack() as stack:

        def connect(**options):
            return stack.enter_context(contextlib.closing(ZooKeeperRegistry(hosts, **options)))

        connect.hosts = hosts
        yield connect


@pytest.fixture(params=["memory", "zookeeper"])
def pair(request):
    """Two ends of one registry."""
    if request.param == "memory":
        return [MemoryRegistry()] * 2
    connect = request.getfixturevalue("connect")
    return connect(), connect()


@contextlib.contextmanager
def kazoo(hosts, **options):
    client = KazooClient(hosts, **options)
    client.start()
    try:
        yield client
    finally:
        client.stop()
        client.close()


def test_records_are_followed_by_watch(pair):
    one, other = pair
    changed = other.watch()
    assert one.cluster_id == other.cluster_id
    for version in 1, 2, 3:
        changed.clear()
        one.put(PATH, record(version))
        assert one.view.models == {"a/b.c ü": record(version)}
        assert changed.wait(5)
        eventually(lambda version=version: other.view.models == {"a/b.c ü": record(version)}, 5)
    one.delete(PATH)
    assert other.refresh(MODELS).models == {}


def test_members_come_change_and_go(pair):
    one, other = pair
    worker = Member(id="w", address="here:1")
    one.announce(worker)
    eventually(lambda: other.view.workers == [worker] and not other.view.ready_workers, 5)
    worker.state = Member.STATE_READY
    one.announce(worker)
    eventually(lambda: other.view.ready_workers == [worker], 5)
    one.withdraw(worker)
    eventually(lambda: not other.view.members, 5)


def test_one_leads_and_an_old_term_cannot_write(pair):
    one, other = pair
    first = one.campaign(ANN)
    assert one.leads(first) and other.campaign(BEN) is None
    one.put(PATH, record(1), first)
    one.withdraw(ANN)
    second = other.campaign(BEN)
    assert second > first and other.view.leader == BEN and not one.leads(first)
    for write in lambda: one.put(PATH, record(9), first), lambda: one.delete(PATH, first):
        with pytest.raises(Deposed):
            write()
    assert other.refresh(MODELS).model("a/b.c ü") == record(1)


def test_a_member_registers_again_after_its_session_is_ended(connect):
    registry, observer = connect(), connect()
    registry.announce(ANN)
    term, session = registry.campaign(ANN), registry._client.client_id
    with kazoo(connect.hosts, client_id=session):  # closing a second client of a session ends it
        pass
    eventually(lambda: registry._client.client_id not in (None, session))
    eventually(lambda: observer.refresh("members").members == [ANN])
    assert not registry.leads(term)
    observer.put(PATH, record(5))
    eventually(lambda: registry.view.models)


def test_a_restarted_member_does_not_vanish_with_its_predecessors_session(connect):
    before, after = ZooKeeperRegistry(connect.hosts), connect()
    before.announce(ANN)
    after.announce(ANN)
    before.close()
    assert after.refresh("members").members == [ANN]


def test_with_authentication_strangers_can_neither_read_nor_write(connect):
    connect(auth="mixwell:secret").put(PATH, record(1))
    assert connect(auth="mixwell:secret").view.models
    for auth in None, "mixwell:guess":
        with pytest.raises(Unauthenticated):
            connect(auth=auth)
    with kazoo(connect.hosts) as stranger:
        for call in stranger.get, stranger.delete:
            with pytest.raises(NoAuthError):
                call(f"/mixwell/{PATH}")


def test_no_zookeeper_is_a_clear_error():
    with pytest.raises(Unavailable, match="out of reach"):
        ZooKeeperRegistry(f"127.0.0.1:{free_port()}", wait_seconds=0.2)


def test_a_folder_keeps_records_and_terms_for_one_process_at_a_time(tmp_path):
    with contextlib.closing(MemoryRegistry(tmp_path)) as first:
        term = first.campaign(ANN)
        first.announce(ANN)
        first.put(PATH, record(1), term)
        with pytest.raises(Conflict, match="in use"):
            MemoryRegistry(tmp_path)
    with contextlib.closing(MemoryRegistry(tmp_path)) as second:
        assert (second.cluster_id, second.view.models, second.view.members) == (
            first.cluster_id,
            first.view.models,
            [],
        )
        assert second.campaign(BEN) > term


def test_records_of_jobs_are_read_on_demand_and_by_the_next_leader(connect):
    leader, standby, path = connect(), connect(), path_to(JOBS, "j")
    term = leader.campaign(ANN)
    for version in 1, 2:
        leader.put(path, record(version), term)
        assert leader.view.record(path, ModelRecord) == standby.refresh(JOBS).record(path, ModelRecord)
    leader.put(path, record(3), term)
    leader.withdraw(ANN)
    standby.campaign(BEN)
    assert standby.view.record(path, ModelRecord) == record(3)


def test_a_write_succeeds_where_the_view_is_out_of_date(connect):
    one, other, path = connect(), connect(), path_to(JOBS, "j")
    one.put(path, record(1))
    other.put(path, record(2))
    other.delete(path)
    other.delete(path)
    one.put(path, record(3))
    assert other.refresh(JOBS).record(path, ModelRecord) == record(3)
