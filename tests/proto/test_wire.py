"""Messages that skip protobuf mean the same on the wire as those that do not."""

import numpy as np
import pytest
from google.protobuf.message import DecodeError

from mixwell_proto import wire
from mixwell_proto.v1.batch_pb2 import Parcel, StepCalls

LENGTHS = pytest.mark.parametrize("length", [0, wire.BULK_BYTES - 1, wire.BULK_BYTES, 100_001, 1 << 21])
FIELDS = pytest.mark.parametrize("fields", [{}, {"value": "1", "place": {"key": "k"}}])
parse = wire.parser(Parcel.DESCRIPTOR)


@LENGTHS
@FIELDS
def test_protobuf_reads_what_is_written(length, fields):
    data = np.random.default_rng(0).bytes(length)
    parcel = wire.with_data(Parcel(**fields), [memoryview(data)[:7], memoryview(data)[7:]])
    assert Parcel.FromString(wire.serialiser(Parcel.DESCRIPTOR)(parcel)) == Parcel(data=data, **fields)
    sent = wire.serialiser(StepCalls.DESCRIPTOR)(wire.step_calls(parcel, term=3))
    assert StepCalls.FromString(sent) == StepCalls(term=3, calls=Parcel(data=data, **fields))
    found = wire.parser(StepCalls.DESCRIPTOR)(sent)
    assert (found.term, found.calls.value, found.calls.data) == (3, parcel.value, data)


@LENGTHS
@FIELDS
def test_what_protobuf_writes_is_read(length, fields):
    parcel = Parcel(data=np.random.default_rng(0).bytes(length), **fields)
    found = parse(parcel.SerializeToString())
    assert (found.data, found.value, found.place) == (parcel.data, parcel.value, parcel.place)


def test_a_repeated_or_cut_field_is_left_to_protobuf():
    large = Parcel(data=bytes(100_000)).SerializeToString()
    assert parse(large + Parcel(data=b"last").SerializeToString()).data == b"last"
    with pytest.raises(DecodeError):
        parse(large[:-1])
