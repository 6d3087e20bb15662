"""Many dicts are read in bulk. They must make the batches that they make one at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixwell.inputs import batch_of_one, batches_of
from mixwell.inputs.cuts import BATCH_BYTES
from mixwell_core.errors import InvalidInput

values = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(10**30), 10**30),
    st.floats(allow_infinity=False),
    st.floats(-9, 9).map(np.float32),
    st.text("aé川 ", max_size=4),
)


def rows_of(batch):
    offsets, fields, numbers, texts = batch.cells
    cells = [(batch.names[field], repr(numbers[at]), texts.text(at)) for at, field in enumerate(fields)]
    return [cells[offsets[row] : offsets[row + 1]] for row in range(batch.rows)]


@given(st.lists(st.dictionaries(st.sampled_from("abcé"), values), min_size=20, max_size=30))
def test_many_dicts_read_as_each_alone(dicts):
    (batch,) = batches_of(dicts)[1]
    assert rows_of(batch) == [rows_of(batch_of_one(row))[0] for row in dicts]


@pytest.mark.parametrize("gap", [None, float("nan"), np.float32("nan"), np.float64("nan")])
def test_dicts_of_one_shape_read_as_each_alone(gap):
    dicts = [{"n": row / 2, "gap": gap, "text": f"é{row}", "flag": row > 9} for row in range(20)]
    assert rows_of(next(batches_of(dicts)[1])) == [rows_of(batch_of_one(row))[0] for row in dicts]


def test_long_texts_are_cut_into_batches():
    dicts = [{"n": row, "text": "x" * 20_000} for row in range(200)]
    batches = list(batches_of(dicts)[1])
    assert max(batch.nbytes for batch in batches) < 1.05 * BATCH_BYTES
    assert np.concatenate([batch.cells.numbers[::2] for batch in batches]).tolist() == list(range(200))


@pytest.mark.parametrize("fault", [float("inf"), 10**400, "\ud800", b"bytes"])
def test_a_fault_among_many_dicts_is_named(fault):
    with pytest.raises(InvalidInput, match="row 40, field 'b'"):
        batches_of([{"a": 1, "b": "x"}] * 40 + [{"a": 2, "b": fault}])
