"""A payload that is cut into messages and joined again."""

import tracemalloc

import numpy as np
import pytest

from mixwell_proto import arrays
from mixwell_proto.v1.mixing_pb2 import SealChunk


@pytest.mark.parametrize("lengths", [[0], [5_000], [1, 0, 2_000, 3_000_000], [1 << 18] * 3])
def test_a_joined_payload_keeps_no_spare_room(lengths):
    parts = [np.random.default_rng(length).bytes(length) for length in lengths]
    chunks = [SealChunk(data=part) for part in parts]
    tracemalloc.start()
    try:
        _, payload = arrays.join(chunks)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert payload == b"".join(parts)
    assert held < sum(lengths) + 100_000
