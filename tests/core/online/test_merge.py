"""The merge rules against their formulas, and what mixing must keep."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixwell_core.features.moments import Moments
from mixwell_core.models import model_of
from tests.core.online.learning import METHODS, mix, new_model, quality, scores, train
from tests.samples import blobs, rents, reviews


def weights(diff):
    """{(feature id, label): (w, σ)}"""
    ids = np.repeat(diff.ids, np.diff(diff.weight_offsets)).tolist()
    variances = diff.variances if len(diff.variances) else np.ones(len(ids))
    return {
        (i, diff.labels[k]): (float(w), float(v))
        for i, k, w, v in zip(ids, diff.weight_labels, diff.means, variances, strict=True)
    }


@pytest.mark.parametrize(("method", "rule"), [("arow", "weighted"), ("pa", "weighted"), ("arow", "mean")])
def test_merged_weights_follow_the_rule(method, rule):
    models = [new_model(method=method, merge=rule) for _ in range(3)]
    for seed, model in enumerate(models):
        train(model, *reviews(30, seed))
    mix(models)
    base = weights(models[0].whole_base())
    train(models[0], *reviews(50, 5))
    train(models[2], *reviews(5, 6))
    diffs = [model.seal() for model in models]
    changes = [(weights(diff), dict(zip(diff.ids.tolist(), diff.seen, strict=True))) for diff in diffs]
    mix(models)
    for key, (w, variance) in weights(models[1].whole_base()).items():
        old = base.get(key, (0, 1))
        changed = [(*own[key], seen[key[0]]) for own, seen in changes if key in own] or [(*old, 1)]
        evidence = [1 / v - 1 / old[1] + 1e-9 if method == "arow" else n for _, v, n in changed]
        values = np.array([value for value, _, _ in changed])
        expected = (
            old[0] + (values - old[0]).sum() / 3 if rule == "mean" else np.average(values, weights=evidence)
        )
        assert (w, variance) == pytest.approx((expected, min(v for _, v, _ in changed)), abs=1e-5)


@given(
    method=st.sampled_from(METHODS),
    rule=st.sampled_from(["weighted", "mean"]),
    sample=st.sampled_from([reviews, blobs]),
    rounds=st.lists(
        st.lists(st.tuples(st.integers(0, 2), st.integers(1, 40), st.booleans()), max_size=4), max_size=4
    ),
)
def test_replicas_agree_exactly_and_count_everything(method, rule, sample, rounds):
    models, total = [new_model(method=method, merge=rule) for _ in range(3)], 0

    def learn(steps, late):
        nonlocal total
        for worker, count, is_late in steps:
            if is_late == late:
                train(models[worker], *sample(count, total))
                total += count

    for steps in rounds:
        learn(steps, False)
        mix(models, lambda steps=steps: learn(steps, True))
    mix(models)
    X = sample(50, 999)[0]
    for model in *models[1:], model_of(models[2].whole_base()):
        assert (model.examples, model.facts().labels) == (total, models[0].facts().labels)
        np.testing.assert_array_equal(scores(model, X), scores(models[0], X))
    assert models[0].whole_base().label_counts.sum() == total


@pytest.mark.parametrize("rule", ["weighted", "mean"])
@pytest.mark.parametrize("method", ["arow", "pa1"])
def test_learning_during_a_round_is_not_added_on_top_of_the_same_lesson(method, rule):
    """A worker that seals nothing and then learns the whole model must not end up with twice the weights."""
    X, y = rents(9000)
    first, second = models = [new_model("regressor", method=method, merge=rule) for _ in range(2)]
    train(first, X[:4000], y[:4000])
    mix(models, lambda: train(second, X[4000:8000], y[4000:8000]))
    assert quality(second, X[8000:], y[8000:]) > (95 if rule == "weighted" else 80)
    mix(models)
    assert quality(first, X[8000:], y[8000:]) > (95 if rule == "weighted" else 75)


def test_statistics_and_names_mix():
    x = np.random.default_rng(0).normal(1e6, 4, 6000) + np.repeat([0, 5, 10], 2000)
    models = [new_model() for _ in range(3)]
    for worker, model in enumerate(models):
        train(model, [{"x": value, "only": f"w{worker}"} for value in x[2000 * worker :][:2000]], [0] * 2000)
    mix(models)
    whole = models[0].whole_base()
    moments = Moments(*whole.moments[0])
    assert (moments.values, moments.centre, moments.spread) == pytest.approx(
        (6000, x.mean(), x.std()), abs=0.05
    )
    names = whole.names.tobytes().decode()
    assert all(name in names for name in ("only:w0", "only=w1", "only:w2"))
    assert len(train(models[1], [{"only": "w2"}], [0]).seal().names) == 0


def test_equal_labels_get_one_spelling():
    models = [train(new_model(), ["a"], [label]) for label in (1, 1.0, True)]
    mix(models)
    assert [[type(label) for label in model.facts().labels] for model in models] == [[int]] * 3


@pytest.mark.parametrize("sample", [reviews, blobs])
def test_a_snapshot_answers_as_before_whatever_a_merge_brings(sample):
    models = [train(new_model(), *sample(40, 0)), train(new_model(), *sample(900, 1))]
    train(models[1], [{"new": f"word{number}"} for number in range(3000)], ["new"] * 3000)
    X = sample(50, 2)[0]
    snapshot, before = models[0].snapshot(), scores(models[0], X)
    facts = models[0].facts(with_fields=True)
    mix(models)
    assert scores(models[0], X).shape != before.shape
    np.testing.assert_array_equal(scores(snapshot, X), before)
    assert snapshot.facts(with_fields=True) == facts
