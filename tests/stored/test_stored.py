"""What format 1 stored must open, whole, in every later release. Never renew a sample: add one beside it.

`python -m tests.stored.test_stored FOLDER` writes a new one.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import mixwell
from tests.samples import rents, reviews

SAMPLES = sorted(Path(__file__).parent.glob("format-*"))
TEXTS, LABELS = reviews(12)
RECORDS, RENTS = rents(12)[0].to_dict("records"), rents(12)[1]


def answers(model, inputs):
    return np.asarray(
        model.scores(inputs) if isinstance(model, mixwell.Classifier) else model.predict(inputs)
    ).tolist()


def write_sample(folder):
    """A data folder as a kill leaves it: a checkpoint, a merge after it, and a batch that is only in the journal."""
    mw = mixwell.connect(data_dir=folder / "data")
    records = json.loads(json.dumps(RECORDS, default=str))
    topics, rent = (
        mw.classifier("topics", mix_seconds=3600),
        mw.regressor("rent", method="pa1", mix_seconds=3600),
    )
    for step, rows in enumerate((slice(0, 4), slice(4, 8), slice(8, 12))):
        topics.train(TEXTS[rows], LABELS[rows])
        rent.train(records[rows], RENTS[rows])
        if step == 0:
            topics.save(folder / "topics.mixwell")
            saved = answers(topics, TEXTS)
            replica = mw._transport.worker.holdings.named("topics").replica
            replica._shelf.checkpoint(replica.export(replica.commit))
        if step == 1:
            topics.mix(), rent.mix()
    expected = {
        "topics": [TEXTS, answers(topics, TEXTS)],
        "rent": [records, answers(rent, records)],
        "file": [TEXTS, saved],
    }
    (folder / "expected.json").write_text(json.dumps(expected))
    os._exit(0)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_stored_sample_opens_and_answers_as_it_did(sample, tmp_path):
    shutil.copytree(sample / "data", tmp_path / "data")
    assert all(
        any((tmp_path / "data").rglob(kind)) for kind in ("checkpoint", "merge-*", "journal-*", "registry.*")
    )
    with mixwell.connect(data_dir=tmp_path / "data") as mw:
        mw.load(sample / "topics.mixwell", "file")
        for name, (inputs, expected) in json.loads((sample / "expected.json").read_text()).items():
            np.testing.assert_allclose(answers(mw.model(name), inputs), expected, rtol=1e-4, atol=1e-5)
        assert [mw.model(name).mix().examples for name in ("topics", "rent", "file")] == [12, 12, 4]


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
