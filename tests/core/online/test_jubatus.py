"""Configurations through `config=`, against what a real Jubatus 1.1.1 answered."""

import json
from pathlib import Path

import numpy as np
import pytest

import mixwell
from mixwell.settings import model_spec
from mixwell_core.online.model import Model
from tests.core.online.learning import mix, scores, train
from tests.shared_data import shared

GOLDEN = Path(__file__).parent / "golden"
METHODS = ["perceptron", "PA", "PA1", "PA2", "CW", "AROW", "NHERD"]
NUMBERS = {"num_rules": [{"key": "*", "type": "num"}]}


def golden(name):
    return json.loads((GOLDEN / f"{name}.json").read_text())


def cases(name, *, but=()):
    kept = [case for case in golden(name)["cases"] if not any(bug in case["name"] for bug in but)]
    return [pytest.param(case, id=case["name"]) for case in kept]


@pytest.fixture(scope="module")
def engine():
    with mixwell.connect() as mw:
        yield mw


def taught(model, case):
    if case["train"]:
        y, X = zip(*case["train"], strict=True)
        model.train(list(X), list(y))
    return model


def check_classifier(model, case):
    found = taught(model, case).scores(case["queries"])
    for row, expected in zip(np.asarray(found), case["expected"], strict=True):
        assert dict(zip(found.labels, row, strict=True)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_classifiers(engine, name, method):
    case = golden(f"classifier_{method}")
    check_classifier(engine.classifier(name, config=case["config"]), case)


@pytest.mark.parametrize("method", METHODS)
def test_regressors(engine, name, method):
    case = golden(f"regression_{method}")
    if method == "PA2":  # Jubatus drops the term 1 / 2C, as a huge C does
        case["config"]["parameter"]["regularization_weight"] = 1e30
    model = taught(engine.regressor(name, config=case["config"]), case)
    np.testing.assert_allclose(model.predict(case["queries"]), case["expected"], atol=1e-4)


# Jubatus breaks ties in the order of a hash table, and fails to list some labels that it has learnt.
CLASSIFIER_BUGS = (": ties", "PA: new label already", "AROW: empty datum", "NHERD: empty datum")
# Its PA2 ignores C, and rounding makes its PA family skip an example whose target is like all before.
REGRESSION_BUGS = ("PA2: first", "PA2: empty", "PA2: constant", "PA2: reg", "PA: constant", "PA1: constant")


@pytest.mark.parametrize("case", cases("edge_classifier", but=CLASSIFIER_BUGS))
def test_classifier_edges(engine, name, case):
    check_classifier(engine.classifier(name, config=case["config"]), case)


@pytest.mark.parametrize("case", cases("edge_regression", but=REGRESSION_BUGS))
def test_regression_edges(engine, name, case):
    model = taught(engine.regressor(name, config=case["config"]), case)
    np.testing.assert_allclose(model.predict(case["queries"]), case["expected"], atol=1e-5)


@pytest.mark.parametrize("case", cases("mix"))
def test_mixes(case):
    workers = [Model(model_spec("classifier", {"config": case["config"], "merge": "mean"})) for _ in range(3)]
    for shares, expected in zip(case["rounds"], case["expected_after_each_round"], strict=True):
        for worker, share in zip(workers, shares, strict=True):
            if share:
                y, X = zip(*share, strict=True)
                train(worker, list(X), list(y))
        mix(workers)
        for worker in workers:
            table = [[row[label] for label in worker.facts().labels] for row in expected]
            np.testing.assert_allclose(scores(worker, case["queries"]), table, atol=1e-4)


def check_features(model, datum, expected):
    # Jubatus names this product after the order of the datum's keys, and so learns it twice.
    expected = {
        name.replace("b@num&a@num", "a@num&b@num"): value for name, value in expected.items() if value
    }
    assert model.features(datum) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("case", cases("converter", but=["regexp_group_rescan_quirk"]))
def test_converter(engine, name, case):
    model = engine.classifier(name, config={"method": "PA"} | case["config"])
    for datum, expected in zip(case["data"], case["expected"], strict=True):
        if "__error__" in expected:
            with pytest.raises(mixwell.InvalidInput, match=r"row 0, field 'a\$b'"):
                model.learn_one(datum, 0)
            continue
        model.learn_one(datum, 0)  # a datum counts itself in the statistics
        check_features(model, datum, expected)
    for datum, expected in zip(case.get("queries", []), case.get("expected_queries", []), strict=True):
        check_features(model, datum, expected)


def test_a_group_is_found_once(engine, name):
    (case,) = [case for case in golden("converter")["cases"] if case["name"] == "regexp_group_rescan_quirk"]
    model = engine.classifier(name, config={"method": "PA"} | case["config"])
    assert model.features({"t": "abc=1 d=2"}) == {"t$1@rx#tf/bin": 1, "t$2@rx#tf/bin": 1}


def fnv1(name):
    state = 14695981039346656037
    for byte in name.encode():
        state = (state * 1099511628211 ^ (byte - 256 if byte > 127 else byte)) % 2**64
    return state


def test_hashing_follows_weights_and_combinations(engine, name):
    converter = NUMBERS | {
        "string_rules": [{"key": "*", "type": "space", "sample_weight": "tf", "global_weight": "idf1"}],
        "combination_rules": [{"key_left": "*@num", "key_right": "t$*", "type": "mul"}],
    }
    plain = engine.classifier(name, config={"method": "PA", "converter": converter})
    hashed = engine.classifier(
        f"{name}-2", config={"method": "PA", "converter": converter | {"hash_max_size": 7}}
    )
    X = [{"t": "mud reed é mud", "n": 2}, {"t": "reed 川 newt", "n": 3}, {"t": "otter mud", "n": -1}]
    for model in plain, hashed:
        model.train(X, [0, 1, 0])
    expected = {}
    for feature, value in plain.features(X[0]).items():
        expected[str(fnv1(feature) % 7)] = expected.get(str(fnv1(feature) % 7), 0) + value
    assert hashed.features(X[0]) == pytest.approx(expected, rel=1e-5)
    assert {feature for feature, _ in hashed.top_features(0, 100)} <= set("0123456")
    assert list(hashed.predict(X[1:])) == [1, 0]


def test_the_stock_configurations(engine):
    trained, refused = [], []
    for path in sorted(shared("jubatus/configs").glob("*.json")):
        method = json.loads(path.read_text())["method"]
        is_classifier = "classifier" in path.name
        create = engine.classifier if is_classifier else engine.regressor
        if method in ("NN", "cosine", "euclidean"):
            with pytest.raises(mixwell.InvalidInput, match=f"{path.name}: the neighbour method '{method}'"):
                create(path.stem, config=path)
            refused.append(path)
            continue
        random = np.random.default_rng(0)
        X = [{"a": a, "b": b, "side": "west" if a < 0 else "east"} for a, b in random.normal(size=(1500, 2))]
        y = np.array([2 * x["a"] - x["b"] for x in X])
        model = create(path.stem, config=str(path))
        model.train(X[:1000], y[:1000] > 0 if is_classifier else y[:1000])
        found, y = model.predict(X[1000:]), y[1000:]
        assert (
            np.mean(found == (y > 0)) if is_classifier else 1 - np.mean((found - y) ** 2) / y.var()
        ) > 0.9, path
        trained.append(path)
    assert (len(trained), len(refused)) == (17, 6)


MECAB = {"method": "dynamic", "path": "libmecab_splitter.so", "function": "create"}


def string_rule(kind, **more):
    return {
        "string_rules": [{"key": "*", "type": kind, "sample_weight": "bin", "global_weight": "bin"} | more]
    }


def test_a_plugin_that_no_rule_uses_and_nulls_are_harmless(engine, name):
    converter = string_rule("space", **{"except": None}) | {
        "string_types": {"mecab": MECAB},
        "num_rules": None,
    }
    model = engine.classifier(
        name, config=json.dumps({"method": "PA", "converter": converter, "parameter": None})
    )
    assert model.features("a b") == {"text$a@space#bin/bin": 1, "text$b@space#bin/bin": 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "NN"}, "neighbour method 'NN'"),
        ({"method": "pa"}, "no method 'pa'"),
        ({"method": "AROW"}, "needs the parameter 'regularization_weight'"),
        ({"method": "AROW", "parameter": {"regularization_weight": 0}}, "greater than 0"),
        ({"parameter": {"sensitivity": 0.1}}, "no parameter 'sensitivity'; is this .* for the regression"),
        ({"parameter": {"unlearner": "lru", "unlearner_parameter": {}}}, "unlearner 'lru'"),
        ({"converter": None}, "converter is required"),
        ({"colour": 1}, "colour"),
        ({"converter": {"num_rule": []}}, "converter.num_rule"),
        ({"converter": {"num_rules": [{"key": "*"}]}}, "converter.num_rules.0.type is required"),
        ({"converter": {"hash_max_size": 1.5}}, "hash_max_size"),
        ({"converter": string_rule("words")}, "string_rules.0: there is no type 'words'"),
        ({"converter": string_rule("str", global_weight="weight")}, "global_weight 'weight'"),
        ({"converter": string_rule("str", sample_weight="TF")}, "no sample_weight 'TF'"),
        ({"converter": string_rule("m") | {"string_types": {"m": MECAB}}}, "plugin 'libmecab_splitter.so'"),
        ({"converter": string_rule("g") | {"string_types": {"g": {"method": "ngram"}}}}, "needs 'char_num'"),
        (
            {
                "converter": string_rule("r")
                | {"string_types": {"r": {"method": "regexp", "pattern": "(?<=a)b"}}}
            },
            "RE2 refuses",
        ),
        (
            {
                "converter": {
                    "binary_types": {"i": {"method": "dynamic", "path": "libimage_feature.so"}},
                    "binary_rules": [{"key": "*", "type": "i"}],
                }
            },
            "plugin 'libimage_feature.so'",
        ),
    ],
)
def test_refusals_name_their_cause(engine, name, change, cause):
    with pytest.raises(mixwell.InvalidInput, match=cause):
        engine.classifier(name, config={"method": "PA", "converter": NUMBERS} | change)
    assert name not in engine.models()


def test_configuration_files(engine, name, tmp_path):
    path = tmp_path / "old.json"
    with pytest.raises(mixwell.NotFound, match=r"old\.json"):
        engine.classifier(name, config=path)
    path.write_text('{"method": "PA",')
    with pytest.raises(mixwell.InvalidInput, match=r"old\.json: it is not JSON.*line 1"):
        engine.classifier(name, config=path)
    path.write_text(json.dumps({"method": "PA", "converter": NUMBERS}), encoding="utf-8-sig")
    with pytest.raises(mixwell.InvalidInput, match="already sets method"):
        engine.classifier(name, config=path, method="arow")
    assert engine.classifier(name, config=path).features([0, 2.5]) == {"1@num": 2.5}
