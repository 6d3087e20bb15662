"""Feature rules, `features` and `top_features`, the same in every way of running Mixwell."""

import json

import numpy as np
import pytest

import mixwell
from mixwell.features import Category, Characters, Date, Features, Ignore, Number, Product, Regex, Words
from tests.samples import rents, reviews

RULES = [
    Words("text", max_n=2, idf="bm25"),
    Regex("text", r"filler(\d)", group=1, tf="count", idf="none", unit_length=False),
    Category("zip"),
    Date("sent", parts=["weekday"]),
    Number("size", curve="log1p"),
    Product("zip", "sent"),
    Ignore("id"),
]


def mail(count, seed=0):
    texts, labels = reviews(count, seed)
    X = [
        {"text": text, "zip": 100 + row % 3, "sent": "2024-03-01", "size": row % 50, "id": row}
        for row, text in enumerate(texts)
    ]
    return X, labels


def test_rules_are_learnt_mixed_saved_and_loaded(mw, name, tmp_path):
    model, (X, y), (tests, answers) = mw.classifier(name, features=RULES), mail(900), mail(100, 1)
    for start in range(0, 900, 100):
        model.train(X[start : start + 100], y[start : start + 100])
    assert np.mean(model.predict(tests) == np.array(answers)) > 0.9  # it varies with the timing of mixes

    x = {"text": "Tasty soup filler12", "zip": 101, "sent": "2024-03-03T10:00", "size": 40, "id": 7}
    found = model.features(x)
    assert set(found) == {
        "(bias)", "text@words:tasty", "text@words:soup", "text@words:filler12", "text@words:tasty soup",
        "text@words:soup filler12", "text@regex:1", "zip@category=101", "sent@date=weekday 7", "size@number",
        "zip@category=101 * sent@date=weekday 7",
    }  # fmt: skip
    sizes = np.log1p(np.arange(50))
    assert found["size@number"] == pytest.approx((np.log(41) - sizes.mean()) / sizes.std(), rel=0.05)
    assert model.info().examples == 900
    assert model.info().fields == {
        "text": "text",
        "zip": "number",
        "sent": "text",
        "size": "number",
        "id": "number",
    }

    model.save(tmp_path / "mail.mixwell")
    copy = mw.load(tmp_path / "mail.mixwell", f"{name}-copy")
    assert copy.info().spec.features == Features(RULES)
    assert copy.features(x) == model.features(x)
    assert copy.top_features("food") == model.top_features("food")
    np.testing.assert_array_equal(copy.scores(tests), model.scores(tests))


def test_objects_plain_values_text_and_files_are_one_spec(mw, name, tmp_path):
    plain = [{"kind": "characters", "field": "name", "min_n": 2}]
    (tmp_path / "rules.json").write_text(json.dumps({"rules": plain}))
    mw.classifier(name, features=Characters("name", min_n=2))
    for same in plain, plain[0], json.dumps(plain), tmp_path / "rules.json", str(tmp_path / "rules.json"):
        assert set(mw.classifier(name, features=same).features({"name": "Abc"})) == {
            "(bias)", "name@characters:ab", "name@characters:bc", "name@characters:abc"
        }  # fmt: skip
    with pytest.raises(mixwell.AlreadyExists, match=r"Characters\(field=\('name',\), min_n=2"):
        mw.classifier(name, features="auto")


def test_a_jubatus_configuration(mw, name):
    converter = {"num_rules": [{"key": "*", "type": "num"}]}
    model = mw.classifier(name, config={"method": "PA", "converter": converter})
    model.learn_one({"a": 2, "b": -1, "note": "no rule takes this"}, "p")
    assert model.top_features("p") == [("a@num", pytest.approx(0.2))]
    np.testing.assert_allclose(model.scores([{"b": 1}]), [[-0.1]])


def test_features_and_weights_add_up_to_a_score(mw, name):
    model = mw.regressor(name, features="raw")
    model.train([{"a": 1, "b": -2, "note": "red fox"}, {"a": 3, "note": "red"}] * 5, [5, -1] * 5)
    x, top = {"a": 0.5, "b": 4, "note": "red red newt"}, model.top_features(100)
    assert model.features(x) == {"a": 0.5, "b": 4, "note:red": 2, "note:newt": 1, "note=red red newt": 1}
    assert sum(weight * model.features(x).get(feature, 0) for feature, weight in top) == pytest.approx(
        model.predict([x])[0], rel=1e-5
    )
    assert top == sorted(top, key=lambda pair: -abs(pair[1])) and model.top_features(2) == top[:2]


def test_top_features_name_what_matters(mw, name):
    model = mw.classifier(name)
    model.train(*reviews(1000))
    assert {feature for feature, _ in model.top_features("sport", 4)} <= {
        f"text:{word}" for word in ("goal", "match", "coach", "футбол", "試", "合", "試合")
    }
    model.add_label("new")
    assert model.top_features("new") == []
    with pytest.raises(mixwell.NotFound, match="no label 'cars'"):
        model.top_features("cars")
    with pytest.raises(mixwell.InvalidInput, match="count"):
        model.top_features("sport", -1)
    rent = mw.regressor(f"{name}-rent")
    rent.train(*rents(2000))
    assert rent.top_features(1)[0][0] == "area"


def test_bad_input_for_a_rule_names_its_row_and_changes_nothing(mw, name):
    model = mw.classifier(name, features=[Date("sent")])
    with pytest.raises(mixwell.InvalidInput, match=r"row 2, field 'sent': '2024-02-30' is not a date"):
        model.train([{"sent": f"2024-02-{day}"} for day in (28, 29, 30, 27)], [0, 1, 0, 1])
    assert model.info().examples == 0


def test_features_show_a_mistyped_value_as_predicting_reads_it(mw, name):
    model = mw.regressor(name, features="raw")
    model.train([{"age": 30}, {"age": 40}], [1, 2])
    assert model.features({"age": "41"}) == {"age": 41}
