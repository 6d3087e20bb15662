"""Mutates requests, journals and model files: `python -m tests.system.fuzz SEED ROUNDS`.

Run it with NUMBA_BOUNDSCHECK=1 and a NUMBA_CACHE_DIR of its own, as test_fuzz.py does.
"""

import json
import logging
import random
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.sparse
from google.protobuf.message import DecodeError

from mixwell.inputs import batches_of, targets
from mixwell_core import container
from mixwell_core.errors import Error
from mixwell_core.models import blank_model, merge, read_changes
from mixwell_core.spec import Limits, ModelSpec
from mixwell_proto import codec
from mixwell_proto.v1.online_pb2 import TrainRequest
from mixwell_server.journal import FileJournal, Lesson
from tests.samples import blobs, rents, reviews

LIMITS = Limits.of(model_bytes=64 << 20)
EXTREMES = [0, 1, -1, 2, 255, 2**31 - 1, 2**32 - 1, 2**62, -(2**63), 1e38, 1e308, 1e-320, np.inf, np.nan]
INPUTS = [reviews(12)[0], blobs(12)[0], rents(12)[0], scipy.sparse.csr_array(blobs(12)[0].round())]


def mutated_bytes(choose, data):
    data = bytearray(data)
    for _ in range(choose.randint(1, 3)):
        at = choose.randrange(len(data) + 1)
        data[at : at + choose.choice([0, 1, 1, 1, 4, 8])] = choose.randbytes(
            choose.choice([0, 1, 1, 1, 4, 8])
        )
    return bytes(data)


def mutated_array(choose, array):
    if not array.size or choose.random() < 0.25:
        return np.resize(array, (max(0, len(array) + choose.choice([-1, 1, -len(array)])), *array.shape[1:]))
    array = array.copy()
    with np.errstate(all="ignore"):
        array.flat[choose.randrange(array.size)] = np.array(
            choose.choice([*EXTREMES, *array.flat[:3]])
        ).astype(array.dtype)
    return array


def mutate_message(choose, message):
    field, value = choose.choice(message.ListFields())
    if isinstance(value, bytes):
        width = choose.choice(
            [kind for kind in ("u1", "u4", "f4", "i8", "f8") if len(value) % int(kind[1]) == 0]
        )
        setattr(message, field.name, mutated_array(choose, np.frombuffer(value, width)).tobytes())
    elif isinstance(value, int):
        setattr(message, field.name, choose.choice([0, 1, 3, value + 1, 2**20, 2**31 - 1]))
    elif hasattr(value, "ListFields") and value.ListFields() and choose.random() < 0.95:
        mutate_message(choose, value)
    else:
        message.ClearField(field.name)


def a_lesson(choose):
    kind, examples = choose.choice(["classifier", "regressor"]), next(batches_of(choose.choice(INPUTS))[1])
    y = (targets.labels_of if kind == "classifier" else targets.numbers_of)([0, 1, 2] * 4, 12)
    spec = ModelSpec.of(
        kind=kind, method=choose.choice(["arow", "pa", "cw"]), merge=choose.choice(["weighted", "mean"])
    )
    return blank_model(spec), Lesson("id", examples, targets.weighted(y, 12, choose.choice([None, [2] * 12])))


def use(model, lesson):
    """Whatever a model has accepted, it must go on learning, answering and mixing."""
    batch = model.prepare(lesson.examples)
    model.admit(batch, lesson.targets, LIMITS)
    model.learn(batch, lesson.targets)
    model.predict(batch, scores=True)
    model.facts(with_fields=True)
    sealed = model.seal(LIMITS)
    model.apply(merge([sealed, sealed]), sealed)
    return model.whole_base().to_bytes()


def request(choose):
    model, lesson = a_lesson(choose)
    message = TrainRequest.FromString(lesson.serialised())
    if choose.random() < 0.8:
        mutate_message(choose, message)
    else:
        message = TrainRequest.FromString(mutated_bytes(choose, lesson.serialised()))
    whole = use(model, Lesson("", *codec.read_lesson(message)))
    try:
        read_changes(whole, "what was learnt")
    except Error as error:
        raise AssertionError("an accepted batch must leave a model that can be mixed") from error


def model_file(choose):
    model, lesson = a_lesson(choose)
    data = use(model, lesson)
    content, meta, arrays = container.unpack(data, "the original")
    if (way := choose.random()) < 0.1:
        data = mutated_bytes(choose, data)
    else:  # with a fresh checksum, to get past it
        if way < 0.3:
            meta[choose.choice(list(meta))] = choose.choice(
                [None, [], {}, "x", [[]], [0, 0], [-1, 5], *EXTREMES]
            )
        else:
            arrays[name] = mutated_array(choose, arrays[name := choose.choice(list(arrays))])
        data = container.pack(content, meta, arrays)
    whole = read_changes(data, "the file")
    loaded = blank_model(whole.spec)
    loaded.admit_whole(whole, LIMITS)
    loaded.apply(whole)
    use(loaded, lesson)


def journal(choose):
    with tempfile.TemporaryDirectory() as name:
        written, log = [a_lesson(choose)[1] for _ in range(3)], FileJournal(Path(name))
        for position, lesson in enumerate(written, 1):
            log.append(position, lesson)
        path = next(Path(name).iterdir())
        path.write_bytes(mutated_bytes(choose, path.read_bytes()))
        for position, lesson in FileJournal(Path(name)).after(0):
            assert lesson.serialised() == written[position - 1].serialised()


if __name__ == "__main__":
    logging.disable()
    outcomes = Counter()
    for number in range(int(sys.argv[2])):
        for target in request, model_file, journal:
            try:
                target(random.Random(f"{sys.argv[1]} {number}"))
                outcomes[f"{target.__name__} accepted"] += 1
            except (Error, DecodeError):
                outcomes[f"{target.__name__} refused"] += 1
            except Exception as error:
                error.add_note(f"in round {number} of {target.__name__}")
                raise
    print(json.dumps({**outcomes, "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}))
