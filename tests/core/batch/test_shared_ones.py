"""Blocks whose values are all 1 share one array of them."""

import numpy as np

from mixwell_core.batch.memory import Memory


def test_only_arrays_of_ones_are_shared():
    memory, other = Memory(), np.append(np.ones(9999), 2)
    first, second, single = (
        memory.ones_shared(a) for a in (np.ones(10_000), np.ones(9000), np.ones(9000, "f4"))
    )
    assert np.shares_memory(first, second) and second.tolist() == [1.0] * 9000 and single.dtype == np.float32
    assert memory.ones_shared(other) is other
