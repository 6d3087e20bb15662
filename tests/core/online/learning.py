"""Drives core models directly, with the client's batches."""

import numpy as np

from mixwell.inputs import batches_of, targets
from mixwell_core.examples import Labels
from mixwell_core.models import merge, read_changes
from mixwell_core.online.model import Model
from mixwell_core.spec import ModelSpec

METHODS = ["perceptron", "pa", "pa1", "pa2", "cw", "arow", "nherd"]


def new_model(kind="classifier", **settings):
    return Model(ModelSpec.of(kind=kind, **settings))


def lessons(model, X, y):
    rows, batches = batches_of(X)
    whole = (targets.labels_of if model.spec.kind == "classifier" else targets.numbers_of)(y, rows)
    start = 0
    for batch in batches:
        yield model.prepare(batch), targets.cut(whole, start, start := start + batch.rows)


def train(model, X, y):
    for lesson in lessons(model, X, y):
        model.learn(*lesson)
    return model


def scores(model, X):
    return np.concatenate(
        [np.asarray(model.predict(model.prepare(batch), scores=True)) for batch in batches_of(X)[1]]
    )


def quality(model, X, y):
    """Accuracy or R², in points."""
    answers, y = [model.predict(model.prepare(batch)) for batch in batches_of(X)[1]], np.asarray(y)
    if isinstance(answers[0], Labels):
        return 100 * np.mean(np.concatenate([np.array(part.values)[part.codes] for part in answers]) == y)
    return 100 * (1 - np.mean((np.concatenate(answers) - y) ** 2) / y.var())


def through_bytes(changes):
    return read_changes(changes.to_bytes(), "a test's diff")


def mix(models, meanwhile=lambda: None):
    sealed = [model.seal() for model in models]
    meanwhile()
    merged = through_bytes(merge([through_bytes(diff) for diff in sealed]))
    for model, diff in zip(models, sealed, strict=True):
        model.apply(merged, diff)
