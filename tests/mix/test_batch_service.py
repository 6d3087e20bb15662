"""What the workers hold, and for how long, on a cluster whose insides the test can see."""

import contextlib
import itertools
import json
import subprocess
import sys
import uuid

import numpy as np
import pytest
from google.protobuf.empty_pb2 import Empty

import mixwell
from mixwell.batch import leases
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_cluster.serving import Endpoint
from mixwell_core.batch.options import Options
from mixwell_core.batch.registry import job, step
from mixwell_core.batch.run import identity
from mixwell_core.errors import Unavailable
from mixwell_mix.batch import attempts, catalog, jobs, service
from mixwell_proto import parcels, wire
from mixwell_proto.calls import GrpcLink
from mixwell_proto.channels import Access
from mixwell_proto.services import BATCH, STEPS, TRANSFER
from mixwell_proto.v1 import batch_pb2 as pb
from tests.core.batch.matrices import random_sparse
from tests.processes import eventually

A = random_sparse(200, 200, 0.05)


@step
def lose_touch(here):
    raise Unavailable("the cable is loose")


@step
def divide_by_zero(here):
    return here.keep(np.ones((9, 9))), 1 // 0


@job("test-failing", Options)
def failing(run, options, *, how):
    run.place(np.ones((9, 9)))
    run.call([(worker, {"lost": lose_touch, "bug": divide_by_zero}[how], []) for worker in run.workers])


@job("test-counting", Options)
def counting(run, options):
    """Counts until it is interrupted. A later attempt tells where it took over."""
    if run.resume:
        return {"resumed_at": run.resume["count"]}
    for count in itertools.count(1):  # on a busy machine the first checkpoint may be the only one
        run.checkpoint(lambda count=count: {"count": np.array([count])})
        run.call([(worker, identity, [count]) for worker in run.workers])
        run.progress(0.5, count=count)


class Local:
    def __init__(self, stack, workers=3):
        self.node = stack.enter_context(Node(NodeSettings()))
        self.workers = self.node.add_cluster(workers)
        self.address = self.node.address
        self.mw = stack.enter_context(mixwell.connect(self.address, timeout=1))
        self.link = stack.enter_context(contextlib.closing(GrpcLink(self.address, Access())))

    def held(self):
        return sum(len(worker.blocks.worker.keys()) for worker in self.workers if not worker.stopped)

    def upload(self, stream):
        id = uuid.uuid4().hex
        worker = self.link.stub(BATCH).reserve(pb.ReserveRequest(id=id)).workers[0]
        stream = list(stream)
        stream[0].place.CopyFrom(pb.Place(worker=worker, key=id))
        return pb.PutRequest.Part(id=id, uploads=[self.link.stub(TRANSFER).upload(iter(stream))])


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(service, "ROUND_SECONDS", 0.05)
    monkeypatch.setattr(catalog, "LEASE_ROUNDS", 20)
    monkeypatch.setattr(leases, "RENEW_SECONDS", 0.05)
    monkeypatch.setattr(jobs, "_PAUSE_SECONDS", 0.01)
    with contextlib.ExitStack() as stack:
        yield Local(stack)


@pytest.mark.parametrize("strategy", ["broadcast", "block", "outer"])
def test_a_job_leaves_only_its_result_and_that_in_two_copies(cluster, strategy):
    product = cluster.mw.multiply(A, A, strategy=strategy)
    shards = cluster.link.stub(BATCH).open(pb.OpenRequest(id=product.id)).shards
    assert cluster.held() == 2 * len(shards) and {len(set(shard.workers)) for shard in shards} == {2}
    product.delete()
    assert cluster.held() == 0


@pytest.mark.parametrize("strategy", ["broadcast", "block", "outer"])
def test_no_block_passes_through_the_coordinator(cluster, monkeypatch, strategy):
    a, sizes, whole = cluster.mw.put(random_sparse(1500, 1500, 0.1)), [], parcels.whole
    serialise = wire.serialiser(pb.Parcel.DESCRIPTOR)
    monkeypatch.setattr(parcels, "whole", lambda value: sizes.append(len(serialise(p := whole(value)))) or p)
    product = cluster.mw.multiply(a, a, strategy=strategy)
    assert 0 < sum(sizes) < a.nbytes / 10 < product.job.bytes_moved


def test_what_a_vanished_client_held_is_freed_but_for_named_matrices_and_detached_jobs(cluster):
    mine = cluster.mw.put(A)
    script = f"""if True:
        import os, threading, time, mixwell.batch.leases, numpy
        mixwell.batch.leases.RENEW_SECONDS = 0.05
        mw = mixwell.connect("{cluster.address}")
        mw.put(numpy.eye(3), name="kept")
        print(mw.generate(4, 4, wait=False).id, flush=True)
        threading.Thread(target=mw.similarity, args=[mw.generate(1_000_000, 2)], kwargs=dict(top_k=1)).start()
        while mw.jobs()[-1].kind != "similarity":
            time.sleep(0.01)
        os._exit(0)
    """
    detached = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.strip()
    eventually(lambda: cluster.mw.jobs()[-1].state == "cancelled")
    eventually(lambda: sorted(info.shape for info in cluster.mw.matrices()) == [(3, 3), (4, 4), (200, 200)])
    assert cluster.mw.job(detached).result().get().shape == (4, 4)
    assert (mine.get() != A).nnz == 0
    eventually(lambda: cluster.held() == 3 * 3 * 2)


def test_an_upload_that_is_never_put_is_dropped(cluster):
    cluster.upload(parcels.in_pieces({"dense": np.ones((2, 2))}))
    assert cluster.held() == 1
    eventually(lambda: cluster.held() == 0)


def test_a_lost_copy_is_made_again(cluster):
    matrix = cluster.mw.put(A)
    for worker in cluster.workers:
        worker.blocks.worker.values.clear()
        eventually(lambda: cluster.held() == 6)
    assert (matrix.get() != A).nnz == 0


def test_a_lost_result_is_computed_again_from_inputs_that_were_deleted(cluster, monkeypatch):
    monkeypatch.setattr(attempts, "COPIED_BYTES", 0)
    a = cluster.mw.put(A)
    square = a @ a
    cube = square @ a
    assert {info.id: info.copies for info in cluster.mw.matrices()} == {a.id: 2, square.id: 1, cube.id: 1}
    a.delete(), square.delete()
    cluster.workers[1].blocks.worker.values.clear()
    assert (cube.get() != A @ A @ A).nnz == 0
    cube.delete()
    eventually(lambda: cluster.held() == 0)


def test_a_long_chain_of_results_does_not_keep_every_link(cluster, monkeypatch):
    monkeypatch.setattr(attempts, "COPIED_BYTES", 0)
    x = cluster.mw.generate(30, 30)
    for _ in range(20):
        x = x.T
    eventually(lambda: cluster.held() <= 3 * 5)


def test_a_matrix_with_no_copy_left_says_so(cluster):
    matrix = cluster.mw.put(A)
    for worker in cluster.workers:
        worker.blocks.worker.values.clear()
    for use in matrix.get, matrix.transpose:
        with pytest.raises(mixwell.DamagedData, match="are lost"):
            use()


def test_a_new_worker_shares_the_next_job(cluster):
    a = cluster.mw.put(random_sparse(2000, 200, 0.1))
    cluster.node.add_worker(Endpoint())
    work = list(cluster.mw.multiply(a, A).job.work.values())
    assert len(work) == 4 and max(work) < 1.3 * min(work)


@pytest.mark.parametrize(
    ("how", "message", "tries"),
    [("lost", "after 5 attempts: the cable is loose", 5), ("bug", "ZeroDivisionError", 1)],
)
def test_a_step_that_always_fails_ends_the_job_with_its_cause(cluster, how, message, tries):
    with pytest.raises(mixwell.Error, match=message):
        cluster.mw._batch.run("test-failing", Options(), {}, {"how": how})
    assert (cluster.mw.jobs()[-1].state, cluster.mw.jobs()[-1].attempts) == ("failed", tries)
    eventually(lambda: cluster.held() == 0)


@pytest.mark.parametrize("lost", ["worker", "leader"])
def test_a_later_attempt_resumes_from_a_checkpoint(cluster, monkeypatch, lost):
    monkeypatch.setattr("mixwell_core.batch.run.CHECKPOINT_SECONDS", 0.0)
    counting = cluster.mw._batch.run("test-counting", Options(), {}, wait=False)
    eventually(lambda: counting.progress().figures.get("count", 0) > 300)
    if lost == "worker":
        cluster.workers[0].stop()
    else:
        cluster.node.add_coordinator(Endpoint())
        cluster.node.registry.withdraw(cluster.node.registry.view.leader)
    assert counting.result(30)["resumed_at"][0] > 0
    eventually(lambda: cluster.held() == 2)  # the result, and no checkpoint


@pytest.mark.parametrize("at", [1, 5, 8])
def test_the_upload_of_an_iterator_outlasts_a_worker(cluster, monkeypatch, at):
    monkeypatch.setattr("mixwell.batch.sources._STREAMED_BYTES", 1)
    monkeypatch.setattr("mixwell.batch.spool._MEMORY_BYTES", 9000)

    def blocks():
        for number in range(9):
            if number == at:
                cluster.workers[1].stop()
                cluster.workers[1].blocks.worker.values.clear()
            yield A[25 * number : 25 * number + 25]

    assert (cluster.mw.put(blocks()).get() != A).nnz == 0


def test_an_iterator_that_fails_is_not_taken_for_one_that_has_ended(cluster, monkeypatch):
    monkeypatch.setattr("mixwell.batch.sources._STREAMED_BYTES", 1)

    def blocks():
        yield from (A, A, A)
        raise Unavailable("its own source is down")

    with pytest.raises(Unavailable, match="its own source"):
        cluster.mw.put(blocks())


def test_a_full_disk_on_the_client_does_not_stop_an_upload(cluster, monkeypatch):
    monkeypatch.setattr("mixwell.batch.spool._MEMORY_BYTES", 1)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: SIM115
    assert (cluster.mw.put(iter([A[:100], A[100:]])).get() != A).nnz == 0


def test_an_upload_that_loses_its_worker_starts_again(cluster, monkeypatch):
    blocks = cluster.workers[1].blocks
    receive = blocks.receive

    def forget_once(place, value):
        monkeypatch.undo()
        kept = receive(place, value)
        blocks.worker.values.clear()
        return kept

    monkeypatch.setattr(blocks, "receive", forget_once)
    assert (cluster.mw.put(A).get() != A).nnz == 0
    assert blocks.receive == receive


def test_a_worker_refuses_a_deposed_coordinator(cluster):
    steps = cluster.node.links.to(cluster.workers[0].member).stub(STEPS)
    steps.execute(pb.StepCalls(term=9, calls=parcels.whole([])))
    with pytest.raises(Unavailable, match="term 8 is over"):
        steps.execute(pb.StepCalls(term=8, calls=parcels.whole([])))


def csr(indptr, indices, columns=3):
    arrays = {"indptr": np.uint32(indptr), "indices": np.uint32(indices), "data": np.ones(len(indices))}
    return parcels.in_pieces(arrays | {"columns": columns})


def test_malformed_uploads_are_refused(cluster):
    floats = [pb.ArrayType(type="<f8", shape=[1, 2])]
    dense = json.dumps({"dict": {"dense": {"array": 0}}})
    for stream in (
        csr([0, 5], [0]),
        csr([1, 1], [0]),
        csr([0, 1], [3]),
        csr([], []),
        csr([0, 1], [0], columns=2**40),
        parcels.in_pieces({"dense": np.ones(3)}),
        parcels.in_pieces([1, 2]),
        [pb.Parcel(value=dense, arrays=floats, data=bytes(15))],
        [pb.Parcel(value=dense, arrays=floats, data=bytes(17))],
        [pb.Parcel(value=dense)],
        [pb.Parcel(value=dense, arrays=[pb.ArrayType(type="|O", shape=[1])], data=bytes(8))],
        [pb.Parcel(value=dense, arrays=[pb.ArrayType(type="<f8", shape=[2**20, 2**20])])],
        [pb.Parcel(value='{"ref": ["worker", "key"]}')],
        [pb.Parcel(value="[" * 100_000)],
    ):
        with pytest.raises((mixwell.InvalidInput, mixwell.LimitExceeded)):
            cluster.link.stub(BATCH).put(pb.PutRequest(parts=[cluster.upload(stream)]))
    assert not cluster.link.stub(BATCH).list_matrices(Empty()).matrices


def test_malformed_jobs_are_refused(cluster):
    a = cluster.mw.put(A)
    for fields in (
        {"kind": "rm -rf"},
        {"kind": "transpose"},
        {"kind": "transpose", "matrices": {"a": a.id, "b": a.id}},
        {"kind": "transpose", "matrices": {"a": a.id}, "options": "[1]"},
        {"kind": "transpose", "matrices": {"a": a.id}, "options": '{"cls": 1}'},
        {"kind": "transpose", "values": a.id},
        {"kind": "transpose", "matrices": {"a": "nothing"}},
    ):
        with pytest.raises((mixwell.InvalidInput, mixwell.NotFound)):
            cluster.link.stub(BATCH).submit(pb.JobSpec(id=uuid.uuid4().hex, **fields))
    assert not cluster.mw.jobs()
