"""An SVM's model file: one that a release stored must open, and a malformed one must be refused."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell_core import container
from mixwell_core.batch.served import ServedSvm
from mixwell_core.errors import DamagedData, Error
from mixwell_core.examples import Strings, documents_of
from mixwell_core.models import read_changes

# An RBF machine trained on "red apple" and "green pear" as fruit, and on "red car" and "fast train" as vehicle.
STORED = (Path(__file__).parent / "stored" / "svm-1.mixwell").read_bytes()


def predictions(data):
    model = ServedSvm()
    model.apply(read_changes(data, "the file"))
    labels = model.predict(documents_of(Strings.of(["a green apple", "a fast car"])))
    return [labels.values[code] for code in labels.codes]


def test_the_first_format_still_opens():
    assert predictions(STORED) == ["fruit", "vehicle"]


def test_a_changed_byte_is_refused():
    with pytest.raises(DamagedData, match="the file is damaged"):
        predictions(STORED[:-20] + b"\xff" + STORED[-19:])


@settings(max_examples=400)
@given(st.data())
def test_a_malformed_file_with_a_right_checksum_gives_an_answer_or_an_error(data):
    content, meta, arrays = container.unpack(STORED, "the file")
    name = data.draw(st.sampled_from([*meta, *arrays]))
    if name in meta:
        meta[name] = data.draw(
            st.sampled_from([None, -1, 0, 2**40, 1e300, "x", [], [1], [0, 0, 99], [[]], {}])
        )
    else:
        array = arrays.pop(name)
        extreme = np.full_like(array, np.iinfo(array.dtype).max if array.dtype.kind in "iu" else np.nan)
        changed = [array[1:], array[::-1], array[None], array.astype(np.uint8), array * 7, array * 0, extreme]
        arrays |= data.draw(st.sampled_from([{}, *({name: other} for other in changed)]))
    try:
        assert len(predictions(container.pack(content, meta, arrays))) == 2
    except Error as error:
        assert any(cause in str(error) for cause in ("malformed", "overflow", "trained on a matrix"))
