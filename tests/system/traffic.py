"""Clients that train and predict without pause, and the check that the cluster kept all they were promised."""

import contextlib
import itertools
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np

import mixwell
from mixwell.inputs import batches_of
from mixwell_core.examples import Strings
from mixwell_core.models import read_changes
from mixwell_proto import codec
from mixwell_proto.calls import GrpcLink
from mixwell_proto.channels import Access
from mixwell_proto.errors import failure_in
from mixwell_proto.services import ONLINE
from mixwell_proto.v1.online_pb2 import PredictReply, PredictRequest
from tests.processes import eventually
from tests.samples import reviews

ROWS = 4
TEXTS, LABELS = reviews(400)


def ask_directly(address, method, request, metadata=()):
    """One serialised request to one server, without the client's checks and retries."""
    with contextlib.closing(GrpcLink(address, Access())) as link:
        stream = link.stream(ONLINE.methods_by_name[method], metadata, 10)
        stream.send(request)
        reply = stream.receive()
    if error := failure_in(reply):
        raise error
    return reply


def scores_on(address, model):
    request = PredictRequest(model=model, scores=True)
    codec.write_examples(request.examples, next(batches_of(TEXTS[:50])[1]))
    reply = PredictReply.FromString(ask_directly(address, "Predict", request.SerializeToString()))
    return np.asarray(codec.read_answers(reply))


def mixed(model):
    """The result of a mix that no worker is absent from."""
    return eventually(lambda: (result := model.mix()).absent_workers == [] and result, 60, 0.2)


class Traffic:
    """Every batch carries a word of its own, so the saved model tells how often each was learnt.

    `marks` bounds the number of such words: batches then share them in turn.
    """

    def __init__(self, address, name, clients=3, pause=0.01, marks=2**62):
        self.name, self.errors, self.longest_stall = name, [], 0.0
        self._address, self._pause, self._marks = address, pause, marks
        self._numbers, self.acknowledged = itertools.count(), []
        self._stopped = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(client,)) for client in range(clients)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        try:
            self.flows()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._stopped.set()
        for thread in self._threads:
            thread.join()

    def flows(self, batches=30):
        goal = len(self.acknowledged) + batches
        eventually(lambda: len(self.acknowledged) >= goal, 60)

    def _run(self, client):
        try:
            with mixwell.connect(self._address, timeout=60) as mw:
                # Reads have a handle of their own, so that they do not wait for a mix after each write.
                writer, reader = mw.classifier(self.name), mw.classifier(self.name)
                while not self._stopped.wait(self._pause):
                    number, started = next(self._numbers), time.monotonic()
                    mark, first = f"mark{number % self._marks}", number % 100 * ROWS
                    writer.train([f"{text} {mark}" for text in TEXTS[first:][:ROWS]], LABELS[first:][:ROWS])
                    self.acknowledged.append(mark)
                    reader.predict_one(TEXTS[client])
                    self.longest_stall = max(self.longest_stall, time.monotonic() - started)
        except Exception as error:
            self.errors.append(error)

    def check(self, mw, may_repeat=0):
        """Nothing acknowledged is missing, at most `may_repeat` batches count twice, and all replicas agree."""
        assert self.errors == []
        model = mw.classifier(self.name)
        examples = mixed(model).examples
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            whole = read_changes(path.read_bytes(), "the model")
        names = Strings(whole.names, whole.name_offsets)
        learnt = Counter({names.text(row): seen // ROWS for row, seen in enumerate(whole.seen.tolist())})
        assert not Counter(f"text:{mark}" for mark in self.acknowledged) - learnt
        assert 0 <= examples - ROWS * len(self.acknowledged) <= ROWS * may_repeat
        first, *others = (scores_on(worker.address, self.name) for worker in mw.status().workers)
        for other in others:
            np.testing.assert_array_equal(other, first)
