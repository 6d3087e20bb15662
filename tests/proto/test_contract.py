"""The contract as a client in another language meets it: bare gRPC, and messages packed by hand."""

import struct

import grpc
import pytest

import mixwell
from mixwell_cli.nodes import Node, NodeSettings
from mixwell_proto.v1 import examples_pb2, models_pb2, online_pb2
from tests.system.traffic import ask_directly


@pytest.fixture(scope="module")
def node():
    with Node(NodeSettings()) as node:
        node.add_cluster(3)
        yield node


@pytest.fixture
def model(node, name):
    with grpc.insecure_channel(node.address) as channel:
        request = models_pb2.CreateRequest(name=name, spec=models_pb2.ModelSpec(kind="classifier"))
        channel.unary_unary("/mixwell.v1.Models/Create")(request.SerializeToString(), timeout=30)
    with mixwell.connect(node.address) as mw:
        yield mw.model(name)


def train_request(model, **changes):
    cells = {
        "offsets": struct.pack("<3q", 0, 2, 3),
        "fields": struct.pack("<3I", 0, 1, 0),
        "numbers": struct.pack("<3d", float("nan"), 4.5, float("nan")),
        "text_offsets": struct.pack("<4q", 0, 3, 3, 7),
        "text": b"redblue",
    }
    examples = examples_pb2.Examples(rows=2, names=["colour", "size"], cells=cells | changes)
    labels = examples_pb2.Labels(values=[{"text": "warm"}, {"integer": 7}], codes=struct.pack("<2I", 0, 1))
    return online_pb2.TrainRequest(model=model.name, examples=examples, labels=labels)


def test_a_hand_packed_batch_is_what_the_python_client_sends(node, model):
    ask_directly(node.address, "Train", train_request(model).SerializeToString())
    model.mix()
    rows = [{"colour": "red", "size": 4.5}, {"colour": "blue"}]
    with mixwell.connect() as mw:
        mw.classifier("same").train(rows, ["warm", 7])
        assert model.scores(rows).values.tolist() == mw.model("same").scores(rows).values.tolist()


def test_a_repeated_batch_meets_its_worker_and_counts_once(node, model):
    for number in range(12):
        request = train_request(model)
        request.batch_id = f"key/{number}"
        for _ in range(3):
            route = ("mixwell-route", "key"), ("mixwell-first-batch", str(number))
            ask_directly(node.address, "Train", request.SerializeToString(), route)
    assert sum(replica.trained > 0 for replica in model.info().replicas) > 1
    assert model.mix().examples == 24


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"offsets": struct.pack("<3q", 0, 3, 2)}, "offsets must start at 0, never fall"),
        ({"offsets": struct.pack("<2q", 0, 3)}, "has 2 entries, but needs 3"),
        ({"text_offsets": struct.pack("<4q", 0, 3, 3, 7000)}, "end at 7"),
        ({"text_offsets": struct.pack("<4q", 0, -3, 3, 7)}, "never fall"),
        ({"fields": struct.pack("<3I", 0, 2, 0)}, "names field 2"),
        ({"fields": b"12345"}, "no whole number"),
        ({"numbers": struct.pack("<3d", 0, float("inf"), 0)}, "row 0, field 'size'"),
        ({"numbers": b""}, "3 cells, but 0 numbers"),
        ({"text": b"red\xc3(ue"}, "row 1, field 'colour'.*not UTF-8"),
    ],
)
def test_a_malformed_batch_gets_its_cause_and_changes_nothing(node, model, changes, cause):
    with pytest.raises(mixwell.InvalidInput, match=cause):
        ask_directly(node.address, "Train", train_request(model, **changes).SerializeToString())
    assert (model.info().examples, model.info().features) == (0, 0)


def test_a_failure_leaves_the_stream_open_and_the_replies_in_order(node, model):
    good, unknown = train_request(model), train_request(model)
    unknown.model = "nobody"
    requests = [good.SerializeToString(), b"\xff\xff", unknown.SerializeToString(), good.SerializeToString()]
    with grpc.insecure_channel(node.address) as channel:
        train = channel.stream_stream("/mixwell.v1.Online/Train", None, online_pb2.TrainReply.FromString)
        replies = train(iter(requests), timeout=30, metadata=[("mixwell-first-batch", "0")])
        assert [reply.failure.code for reply in replies] == [0, 3, 5, 0]
    assert model.mix().examples == 4
