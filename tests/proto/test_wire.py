"""Parcels that skip protobuf are the same on the wire as those that do not."""

import numpy as np
import pytest

from mixwell_proto import wire
from mixwell_proto.v1.batch_pb2 import Parcel

parse, serialise = wire.parser(Parcel.DESCRIPTOR), wire.serialiser(Parcel.DESCRIPTOR)


@pytest.mark.parametrize("length", [wire.SHORTEST_BULK, 100_001, 1 << 20, wire.LONGEST_BULK])
def test_bulk_is_written_as_protobuf_would(length):
    data = np.random.default_rng(0).bytes(length)
    assert serialise(wire.Bulk(memoryview(data))) == Parcel(data=data).SerializeToString()


@pytest.mark.parametrize("length", [0, wire.SHORTEST_BULK - 1, wire.SHORTEST_BULK, wire.LONGEST_BULK + 1])
@pytest.mark.parametrize("fields", [{}, {"value": "1"}, {"place": {"key": "k"}}])
def test_any_parcel_is_read_as_protobuf_would(length, fields):
    parcel = Parcel(data=np.random.default_rng(0).bytes(length), **fields)
    found = parse(parcel.SerializeToString())
    assert (found.data, found.value, found.place) == (parcel.data, parcel.value, parcel.place)
