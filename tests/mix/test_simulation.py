"""The real replicas and the real round, on a seeded network that drops, repeats and delays, with crashes and coups."""

import contextlib
import itertools
import os
import random
from collections import Counter

import numpy as np
import pytest

from mixwell.inputs import batches_of, targets
from mixwell_cluster.threads import in_background
from mixwell_core.errors import Error, Unavailable
from mixwell_core.models import model_of, read_changes
from mixwell_core.online.model import Model
from mixwell_core.spec import Limits
from mixwell_mix.round import Apply, Seal, Write, mix_round
from mixwell_proto.v1.mixing_pb2 import ModelRecord, Round
from mixwell_proto.v1.models_pb2 import ModelIdentity, ModelSpec
from mixwell_server.home import FolderHome, NoHome
from mixwell_server.journal import Lesson
from mixwell_server.replica import Replica
from tests.core.online.learning import lessons, new_model, quality
from tests.shared_data import FLOORS, real_set

IDENTITY = ModelIdentity(name="model", id="0" * 32, spec=ModelSpec(kind="classifier"))
PROBE = next(batches_of([f"word{number} common" for number in range(20)])[1])


class Leader:
    """It goes on with its round after it has been deposed, as one that was frozen would."""

    def __init__(self, world):
        world.term += 1
        self.world, self.term, self.model = world, world.term, world.record
        self.numbers = itertools.count(1)
        self.steps = self.answers = None

    def advance(self):
        """End the step in hand with the answers that have come, and begin the next."""
        world = self.world
        if self.steps is None:
            visible = [worker for worker in world.replicas if worker not in world.out_of_sight]
            self.steps = mix_round(self.model, visible, Round(term=self.term, number=next(self.numbers)))
            self.answers = None
        try:
            step = self.steps.send(None if self.answers is None else dict(self.answers))
        except (StopIteration, Error):
            self.steps = None
            return
        if not isinstance(step, Write):
            self.answers = {worker: Unavailable("no answer") for worker in step.workers}
            world.network += [(step, worker, self.answers) for worker in step.workers]
        elif self.term == world.term:
            world.record = self.model = step.model
            world.commits.append(step.model.commit)
            self.answers = None
        else:
            world.leaders.remove(self)


class World:
    def __init__(self, seed, folder=None, identity=IDENTITY):
        self.random, self.folder = random.Random(seed), folder
        self.term, self.record, self.commits = 0, ModelRecord(identity=identity), []
        self.network, self.out_of_sight, self.homes, self.replicas = [], set(), {}, {}
        self.acknowledged, self.sent, self.events = Counter(), [], Counter()
        for _ in range(3):
            self.start_worker()
        self.leaders = [Leader(self)]

    def start_worker(self):
        home = FolderHome(self.folder, "cluster") if self.folder else NoHome()
        self.homes[home.worker_id], self.replicas[home.worker_id] = (
            home,
            Replica(self.record.identity, home, Limits()),
        )
        self.replicas[home.worker_id].hear(self.record.commit)

    def pick(self):
        return self.random.choice(list(self.replicas))

    def train(self, worker=None):
        worker, label, rows = worker or self.pick(), f"batch{len(self.sent)}", self.random.randint(1, 3)
        examples = next(batches_of([f"word{self.random.randrange(20)} common" for _ in range(rows)])[1])
        lesson, replica = (
            Lesson(label, examples, targets.labels_of([label] * rows, rows)),
            self.replicas[worker],
        )
        with contextlib.suppress(Unavailable):
            replica.train(lesson, replica.prepare(examples))
            self.acknowledged[label] = rows
            self.sent.append((worker, lesson))

    def repeat_a_batch(self):
        if self.sent and not self.folder:  # after a restart, a batch that a commit covers may count again
            worker, lesson = self.random.choice(self.sent)
            self.replicas[worker].train(lesson, self.replicas[worker].prepare(lesson.examples))

    def deliver(self, *, faulty=True):
        if not self.network:
            return
        position = self.random.randrange(len(self.network)) if faulty and self.random.random() < 0.3 else -1
        fate = self.random.choice(["lost", "answer lost", "repeated", *["fine"] * 7]) if faulty else "fine"
        step, worker, answers = self.network[position] if fate == "repeated" else self.network.pop(position)
        if fate == "lost":
            return
        replica = self.replicas[worker]
        try:
            if isinstance(step, Seal):
                answer = replica.seal(step.model.commit, step.round)
            elif isinstance(step, Apply):
                answer = replica.hear(step.model.commit)
            else:
                answer = replica.stage(step.model.commit, step.merge)
        except Error as error:
            answer = error
        if fate != "answer lost":
            answers[worker] = answer

    def catch_up(self, worker=None, peer=None):
        replica = self.replicas[worker or self.pick()]
        replica.hear(self.record.commit)
        if replica.is_behind:
            with contextlib.suppress(Unavailable):
                replica.adopt(self.replicas[peer or self.pick()].export(replica.newest))
                self.events["copied"] += 1

    def lead(self):
        self.random.choice([*self.leaders, *self.leaders[-1:] * 4]).advance()

    def coup(self):
        self.leaders = [*self.leaders[-2:], Leader(self)]

    def lose_sight(self):
        self.out_of_sight = set(self.random.sample(list(self.replicas), self.random.randrange(3)))

    def crash(self):
        if self.folder:
            worker = self.pick()
            self.replicas[worker].journal.close()
            self.homes[worker].close()
            self.start_worker()

    def checkpoint(self):
        self.replicas[self.pick()].checkpoint_if_due()

    def join(self):
        if len(self.replicas) < 5:
            self.start_worker()

    def heal_and_check(self):
        while self.network:
            self.deliver(faulty=False)
        self.out_of_sight, self.leaders = set(), [Leader(self)]
        for worker, peer in itertools.product(self.replicas, repeat=2):
            self.catch_up(worker, peer)
        for _ in range(5):
            self.leaders[0].advance()
            while self.network:
                self.deliver(faulty=False)

        assert [commit.version for commit in self.commits] == list(range(1, len(self.commits) + 1))
        assert self.record.commit.examples == self.acknowledged.total()
        answers = []
        for replica in self.replicas.values():
            assert (replica.ready, replica.unmixed, replica.commit) == (True, 0, self.record.commit)
            assert not list(replica.journal.after(0))
            whole = read_changes(replica.export(self.record.commit).changes, "a base")
            assert dict(zip(whole.labels, whole.label_counts, strict=True)) == self.acknowledged
            answers.append(np.asarray(replica.predict(replica.prepare(PROBE), True)))
        for other in answers[1:]:
            np.testing.assert_array_equal(other, answers[0])
        for worker, home in self.homes.items():
            self.replicas[worker].close()
            home.close()


@pytest.mark.parametrize("on_disk", [False, True])
def test_random_histories_lose_nothing(tmp_path, monkeypatch, on_disk):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # no power is cut here
    monkeypatch.setattr("mixwell_server.shelf._MOST_MERGES", 2)
    odds = {
        World.train: 16,
        World.deliver: 50,
        World.lead: 14,
        World.catch_up: 8,
        World.repeat_a_batch: 2,
        World.checkpoint: 2,
        World.coup: 1.5,
        World.lose_sight: 1,
        World.crash: 1.5,
        World.join: 0.3,
    }
    commits = copies = 0
    for seed in range(int(os.environ.get("SIMULATION_SEEDS", 30))):
        world = World(seed, tmp_path / str(seed) if on_disk else None)
        for event in world.random.choices(list(odds), list(odds.values()), k=600):
            event(world)
        commits, copies = commits + len(world.commits), copies + world.events["copied"]
        world.heal_and_check()
    assert commits > 100 and copies > 50  # the histories did get somewhere


@pytest.mark.parametrize("old_leader_goes_first", [False, True])
@pytest.mark.parametrize("moment", range(15))
def test_a_change_of_leader_at_every_step(moment, old_leader_goes_first):
    """A round is 14 moments: five moves of the leader, and three messages to each of three workers."""
    world = World(moment)
    old = world.leaders[0]

    def one_moment(leader):
        for worker in world.replicas:
            world.train(worker)
        if world.network:
            world.deliver(faulty=False)
        elif leader in world.leaders:
            leader.advance()

    for _ in range(moment):
        one_moment(old)
    assert len(world.commits) == (moment > 8)
    world.coup()
    new, late = world.leaders[-1], world.network
    world.network = []
    for leader in (old, new) if old_leader_goes_first else (new, old):
        world.network += late if leader is old else []
        for _ in range(14):
            one_moment(leader)
    world.heal_and_check()


def test_predictions_neither_wait_for_a_merge_nor_see_part_of_it(monkeypatch):
    world = World(0)
    for worker in world.replicas:
        world.train(worker)
    replica, apply, meanwhile = next(iter(world.replicas.values())), Model.apply, []

    def answer():
        return np.asarray(replica.predict(replica.prepare(PROBE), True))

    def apply_and_ask(model, *changes):
        apply(model, *changes)
        if model is replica._model:
            meanwhile.append(in_background(answer).result(30))

    before, replica.predicted = answer(), PROBE.rows
    monkeypatch.setattr(Model, "apply", apply_and_ask)
    world.heal_and_check()
    np.testing.assert_array_equal(meanwhile, [before])


@pytest.mark.parametrize("name", ["reuters-r8", "california"])
def test_a_worker_that_returns_after_missed_rounds_does_no_harm(name):
    """It learnt its batches on version 0, and merging that diff would ruin the model."""
    kind, X, y, *test = real_set(name)
    world, model = (
        World(0, identity=ModelIdentity(name="m", id="0" * 32, spec=ModelSpec(kind=kind))),
        new_model(kind),
    )
    late, *others = world.replicas

    def one_round():
        for _ in range(5):
            world.leaders[0].advance()
            while world.network:
                world.deliver(faulty=False)

    def quality_at(worker):
        return quality(
            model_of(read_changes(world.replicas[worker].export(world.record.commit).changes, "")), *test
        )

    world.out_of_sight = {late}
    for number, start in enumerate(range(0, len(y), 256)):
        replica = world.replicas[late if number < 2 else others[number % 2]]
        ((batch, labels),) = lessons(model, X[start : start + 256], y[start : start + 256])
        replica.train(Lesson("", batch.examples, labels), batch)
        if number % 2:
            one_round()
    one_round()
    before, world.out_of_sight = quality_at(others[0]), set()
    assert world.record.commit.examples == len(y) - 512 and len(world.commits) > 8
    world.catch_up(late, others[0])
    one_round()
    assert world.record.commit.examples == len(y)
    assert quality_at(late) > max(before - 1, FLOORS[name] - 1)
