"""Feature rules against plain Python and scikit-learn, and the promises that they keep like the defaults."""

import datetime
import itertools
import re
import zoneinfo
from collections import Counter
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from mixwell.features import (
    Bins,
    Category,
    Characters,
    Date,
    Features,
    Ignore,
    Number,
    Product,
    Regex,
    Replace,
    Rescale,
    Split,
    Words,
)
from mixwell.inputs import batch_of_one, batches_of
from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import Strings
from mixwell_core.features import spec
from mixwell_core.models import merge, model_of
from mixwell_core.spec import Limits, ModelSpec
from mixwell_proto import codec
from mixwell_proto.v1 import features_pb2, models_pb2
from tests.core.online.learning import lessons, mix, new_model, quality, scores, through_bytes, train
from tests.samples import blobs, rents, reviews

COUNTS = {"tf": "count", "idf": "none", "unit_length": False}
texts = st.text("abAB1 ,;é川🦦\n\0", max_size=40)
ranges = st.tuples(st.integers(1, 4), st.integers(0, 3)).map(lambda n: {"min_n": n[0], "max_n": sum(n)})


def features(model, x):
    names, values = model.features_of(batch_of_one(x))
    return dict(zip(names, values.tolist(), strict=True))


def only(*rules):
    return new_model(features=Features(rules, others="ignore", bias=False))


def tokens(rule, x):
    return {re.split("[:=]", name, maxsplit=1)[1]: value for name, value in features(only(rule), x).items()}


def ngrams(pieces, joiner, min_n, max_n):
    found = (pieces[at : at + n] for n in range(min_n, max_n + 1) for at in range(len(pieces) - n + 1))
    return Counter(map(joiner.join, found))


def short(counter):
    return all(len(token.encode()) <= 64 for token in counter)


@given(texts, ranges, st.booleans())
def test_characters(text, n, lowercase):
    expected = ngrams(text.lower() if lowercase else text, "", **n)
    assert tokens(Characters(lowercase=lowercase, **n, **COUNTS), text) == expected


@given(st.text("abAB_1 ,.", max_size=40), ranges)
def test_words(text, n):
    assert tokens(Words(**n, **COUNTS), text) == ngrams(re.findall(r"\w+", text.lower()), " ", **n)


@given(texts, ranges, st.booleans())
def test_split(text, n, strip):
    pieces = [piece.strip(" \n" if strip else "") for piece in re.split("[,川]", text.lower())]
    if short(expected := ngrams([piece for piece in pieces if piece], " ", **n)):
        assert tokens(Split("*", ",川", strip=strip, **n, **COUNTS), text) == expected


@pytest.mark.parametrize(
    ("pattern", "group"),
    [(r"\w+", 0), (r"[a-z]*", 0), (r"(\d)|,(.)", 2), (r"[^\w,]\S", 0), (r"\W([\s\d])", 1)],
)
@given(texts)
def test_regular_expressions(pattern, group, text):
    if short(expected := Counter(match[group] for match in re.finditer(pattern, text) if match[group])):
        assert tokens(Regex("*", pattern, group=group, **COUNTS), text) == expected


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        (Words(max_n=2), {"ngram_range": (1, 2), "sublinear_tf": True}),
        (Words(tf="binary", idf="none"), {"binary": True, "use_idf": False}),
        (Characters(min_n=2, max_n=4, tf="count"), {"analyzer": "char", "ngram_range": (2, 4)}),
        (Split("*", " ", unit_length=False), {"sublinear_tf": True, "norm": None}),
    ],
)
def test_weights_equal_scikit_learns(rule, options):
    random = np.random.default_rng(0)
    documents = [" ".join(f"w{n}" for n in random.zipf(1.5, 30)) for _ in range(300)]
    model, peer = train(only(rule), documents, [0] * 300), TfidfVectorizer(**options).fit(documents)
    for document in documents[:5]:
        row = peer.transform([document])
        expected = dict(zip(peer.get_feature_names_out()[row.indices], row.data, strict=True))
        found = {name.partition(":")[2]: value for name, value in features(model, document).items()}
        assert found == pytest.approx(expected, rel=1e-4)


def test_categories_and_bins():
    rule = Category(lowercase=True)
    assert tokens(rule, {"a": ["Deep Red", "deep red", ""], "b": 12345678901, "c": 0.1, "d": -0.0, "e": -1e-20}) == {
        "deep red": 1, "12345678901": 1, "0.1": 1, "0": 1, "-1e-20": 1
    }  # fmt: skip
    found = [tokens(Bins("*", [0, 2.5]), {"a": value}) for value in (-1, 0, 2.4, 2.5, None)]
    assert found == [{"..0": 1}, {"0..2.5": 1}, {"0..2.5": 1}, {"2.5..": 1}, {}]


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
@given(st.datetimes(datetime.datetime(1920, 1, 1), datetime.datetime(2035, 1, 1)))
def test_dates_in_every_form(zone, moment):
    aware = moment.replace(tzinfo=datetime.UTC)
    local = aware.astimezone(zoneinfo.ZoneInfo(zone))
    parts = ["year", "month", "day", "weekday", "hour", "minute"]
    expected = {
        f"{part} {local.isoweekday() if part == 'weekday' else getattr(local, part)}": 1 for part in parts
    }
    tokyo = aware.astimezone(datetime.timezone(datetime.timedelta(hours=9)))
    for form in moment, tokyo, moment.isoformat(), f" {tokyo} ", f"{moment:%Y-%m-%dT%H:%MZ}":
        assert tokens(Date(parts=parts, zone=zone), {"at": form}) == expected
    rule = Date(parts=parts, zone=zone, format="%d/%m/%Y %H.%M")
    assert tokens(rule, {"at": f"{moment:%d/%m/%Y %H.%M}", "gap": ""}) == expected
    assert tokens(rule, {"at": moment}) == expected
    assert (
        tokens(Date(parts=parts, zone=zone, format="%Y%m%d%H%M"), {"at": int(f"{moment:%Y%m%d%H%M}")})
        == expected
    )


@pytest.mark.parametrize(
    ("number", "layout"),
    [
        (202403, "%Y%m"),
        (20240301, "%Y%m%d"),
        (202403011430, "%Y%m%d%H%M"),
        (31032024, "%d%m%Y"),
        (1032024, "%d%m%Y"),
        (3312024, "%m%d%Y"),
        (240331, "%y%m%d"),
    ],
)
def test_a_dates_digits_are_not_taken_for_seconds(number, layout):
    with pytest.raises(InvalidInput, match=f"row 1, field 'at': {number} .*format, '{layout}'"):
        train(only(Date()), [{"at": 1709251200}, {"at": number}], [0, 1])
    assert tokens(Date(parts=["year", "month"], format=layout), {"at": number}) == {
        "year 2024": 1,
        "month 3": 1,
    }
    year = (datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=number)).year
    for form in number, str(number):
        assert tokens(Date(parts="year", format="%s"), {"at": form}) == {f"year {year}": 1}
    with pytest.raises(InvalidInput, match="format"):
        tokens(Date(), {"at": str(number)})


def test_a_mistyped_value_is_converted_unless_a_rule_takes_it_either_way():
    rules = [Bins("age", [35]), Words("code"), Date("at", parts="year")]
    typed = {"age": 41, "code": "7", "at": "2024-03-01", "size": 3, "zip": "10001"}
    model = train(new_model(features=rules), [typed, typed | {"age": 30, "size": 5}] * 20, [0, 1] * 20)
    mistyped = {"age": "41", "code": 7, "at": datetime.date(2024, 3, 1), "size": "3", "zip": 10001}
    assert features(model, mistyped) == features(model, typed)
    for X in [mistyped], pd.DataFrame([mistyped]):
        np.testing.assert_allclose(scores(model, X), scores(model, [typed]), atol=1e-6)


def test_no_day_of_1970_is_taken_for_digits():
    days = pd.DataFrame({"at": pd.date_range("1970-01-01", periods=365)})
    assert train(only(Date()), days, [0] * 365).facts(with_fields=True).fields == {"at": "number"}


@pytest.mark.parametrize(
    "form",
    [
        lambda ids: [{"0": id} for id in ids],
        lambda ids: pd.DataFrame({"0": ids}),
        lambda ids: np.array(ids)[:, None],
        lambda ids: scipy.sparse.csr_array(np.array(ids)[:, None]),
    ],
    ids=["dicts", "frame", "array", "sparse"],
)
def test_long_ids_are_distinct_categories_or_refused(form):
    limit = 2**24 if scipy.sparse.issparse(form([1])) else 2**53
    ids = [limit - 2, limit - 1]
    found = scores(train(only(Category()), form(ids), [0, 1]), form(ids))
    assert np.argmax(found, axis=1).tolist() == [0, 1]
    with pytest.raises(InvalidInput, match=r"row 1, field '0'.*as text"):
        train(only(Category()), form([7, -limit - 1]), [0, 1])
    assert tokens(Category(), {"id": str(2**53 + 1)}) == {str(2**53 + 1): 1}
    assert tokens(Category(digits=3), {"id": 10**20}) == {"1e+20": 1}


def test_a_weekly_rhythm_is_learnt_from_a_date_column():
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.random.default_rng(0).integers(9000, size=6000), "h"
    )
    X, y = pd.DataFrame({"at": moments}), np.sin(moments.hour) * np.where(moments.day_of_week < 5, 1, -1)
    rules = [Date("at", parts="hour"), Date("at", parts="weekday")]
    found = [
        quality(train(new_model("regressor", features=rules + more), X[:5000], y[:5000]), X[5000:], y[5000:])
        for more in ([], [Product("at", "at")])
    ]
    assert found[0] < 30 and found[1] > 95


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ({"standardise": False}, [-3, 0.5, 20]),
        ({"centre": 1, "spread": -2}, [2, 0.25, -9.5]),
        ({"spread": 10, "curve": "clip"}, [0, 0.05, 1]),
        ({"curve": "sigmoid"}, 1 / (1 + np.exp([3, -0.5, -20]))),
        ({"curve": "log", "standardise": False}, np.log([1, 1, 20])),
        ({"curve": "log1p", "standardise": False}, np.log([1 / 4, 1.5, 21])),
    ],
)
def test_numeric_scalings(scaling, expected):
    for x in [-3, 0.5, 20], {"0": -3, "1": 0.5, "2": 20}, scipy.sparse.csr_array([[-3, 0.5, 20]]):
        found = features(only(Number(**scaling)), x)
        assert [found.get(f"{column}@number", 0) for column in range(3)] == pytest.approx(expected, rel=1e-6)


def test_what_no_rule_takes_gets_the_defaults():
    x = {"title": "A b", "town": "Ely", "age": 3, "user_id": "u7", "order_id": 9}
    rules = [
        Words(["t*", "/^a/"], exclude="town", **COUNTS),
        Split("title", "x", name="words"),
        Ignore("*_id"),
    ]
    assert features(new_model(features=Features(rules, others="raw")), x) == {
        "(bias)": 1, "age": 3, "town:ely": 1, "town=Ely": 1,
        "title@words:a": 1, "title@words:b": 1, "title@words(2):a b": 1,
    }  # fmt: skip


@pytest.mark.parametrize("gaps", [False, True])
def test_an_ignored_column_changes_nothing(gaps):
    X, y = rents(500)
    X = X if gaps else X.drop(columns="floor")
    leaky = X.assign(rent=y, note=[f"about {rent:.0f}" if rent > 6000 else None for rent in y])
    found = scores(train(new_model("regressor", features=Ignore(["rent", "note"])), leaky, y), leaky)
    np.testing.assert_allclose(found, scores(train(new_model("regressor"), X, y), X), rtol=1e-4)


def test_filters_change_a_field_or_add_one():
    rules = [
        Replace("body", "<[^>]*>"),
        Replace("body", r"(\w)\w*", r"\1", suffix="_initials"),
        Rescale("size", spread=1000, suffix="_kb"),
    ]
    x = {"body": f"<p class='{'x' * 40}'>Été</p> chaud", "size": 2500}
    found = features(new_model(features=Features([*rules, Category("body*")], others="raw", bias=False)), x)
    assert found == {
        "body@category=Été chaud": 1,
        "body_initials@category=É c": 1,
        "size": 2500,
        "size_kb": 2.5,
    }


@given(
    st.dictionaries(st.sampled_from("abcde"), st.integers(-3, 3)),
    st.sets(st.sampled_from("abcde"), min_size=1),
)
def test_products_are_unordered_pairs(x, left):
    rule = Product(sorted(left), "*", exclude_right="e")
    expected = {name: value for name, value in x.items() if value}
    for a, b in itertools.combinations(sorted(expected), 2):
        if (a in left and b != "e") or (b in left and a != "e"):
            expected[f"{a} * {b}"] = x[a] * x[b]
    assert features(new_model(features=Features([rule], others="raw", bias=False)), x) == expected


def test_a_product_is_one_feature_whatever_the_order_of_the_keys():
    random = np.random.default_rng(0)
    pairs = random.normal(size=(3000, 2))
    X = [dict(random.permutation([("a", a), ("b", b)], axis=0).tolist()) for a, b in pairs]
    X, y = [{key: float(value) for key, value in x.items()} for x in X], pairs.prod(axis=1)
    model = train(new_model("regressor", features=Product("a", "b")), X[:2500], y[:2500])
    assert quality(model, X[2500:], y[2500:]) > 97
    assert [name for name in model.top_features(None, 10)[0] if "*" in name] == ["a * b"]


def test_a_hash_size_bounds_the_model():
    X, y = reviews(2000)
    rules = [Words(max_n=2), Product("text", "text")]
    small = train(new_model(features=Features(rules, hash_size=500)), X, y)
    assert (
        900
        < small.facts().features
        <= 2 * 500 + 1
        < train(new_model(features=rules), X, y).facts().features / 20
    )
    assert quality(small, *reviews(300, 1)) > 90
    assert (
        train(new_model(features=Features(hash_size=50)), X, y).facts().features == 50 + 1
    )  # and its presence


def shop(count, seed=0):
    random = np.random.default_rng(seed)
    notes, labels = reviews(count, seed)
    table = pd.DataFrame(
        {
            "note": [
                note if keep else None for note, keep in zip(notes, random.random(count) < 0.9, strict=True)
            ],
            "price": random.lognormal(3, 1, count),
            "zip": random.integers(5, size=count),
            "at": 1.7e9 + random.uniform(0, 1e7, count),
            "weight": random.normal(size=count),
        }
    )
    return table, labels


SPECS = {
    "tokens": Features(
        [Words("note", max_n=2, idf="bm25"), Characters("note"), Regex("note", r"\d+"), Date("at")]
    ),
    "numbers": Features([Number("price", curve="log1p"), Bins("price", [10, 30]), Category("zip")]),
    "filters": Features([Replace("note", "filler", "f"), Rescale("price", curve="log", suffix="_log")]),
    "products": Features([Category("zip"), Product("zip", ["note", "price"])], hash_size=300),
    "jubatus": Features(
        [
            Split("note", " ", tf="log1p", idf="bm25"),
            Number("weight"),
            Product("*@number", "*", match="features"),
        ],
        others="ignore",
        hash_size=999,
        style="jubatus",
    ),
}


@pytest.mark.parametrize("form", ["table", "records"])
@pytest.mark.parametrize("rules", SPECS)
def test_a_model_does_not_depend_on_cuts_mixes_or_saving(rules, form):
    X, y = shop(300)
    X = X if form == "table" else X.to_dict("records")
    whole, cut = train(new_model(features=SPECS[rules]), X, y), new_model(features=SPECS[rules])
    for start, stop in itertools.pairwise([0, 1, 2, 3, 40, 41, 170, 300]):
        train(cut, X[start:stop], y[start:stop])
        mix([cut])
        cut = model_of(through_bytes(cut.whole_base())) if stop == 41 else cut
    np.testing.assert_array_equal(scores(cut, X), scores(whole, X))
    assert quality(whole, X, y) > 85


@pytest.mark.parametrize("rules", SPECS)
def test_statistics_mix(rules):
    X, y = shop(900)
    one, workers = (
        train(new_model(features=SPECS[rules]), X, y),
        [new_model(features=SPECS[rules]) for _ in range(3)],
    )
    for turn, start in enumerate(range(0, 900, 100)):
        train(workers[turn % 3], X[start : start + 100], y[start : start + 100])
        if turn % 3 == 2:
            mix(workers)
    for worker in workers:
        np.testing.assert_array_equal(scores(worker, X), scores(workers[0], X))
        # Standardising holds out each worker's extremes, so it agrees only roughly.
        tolerance = 1e-5 if rules == "tokens" else 0.1
        expected = {
            name: value for name, value in features(one, X[5:6]).items() if rules != "tokens" or "@" in name
        }
        assert {name: features(worker, X[5:6])[name] for name in expected} == pytest.approx(
            expected, abs=tolerance, rel=tolerance
        )


@pytest.mark.parametrize("rules", SPECS)
def test_empty_examples(rules):
    X = [{}, {"note": ""}, {"note": " ", "at": None, "price": np.nan}]
    for examples in X, X[:1], ["", ""]:
        assert np.isfinite(
            scores(train(new_model(features=SPECS[rules]), examples, [0] * len(examples)), X)
        ).all()


names = st.sampled_from(["a", "b", "a_x", "é"])
where = {"field": st.sampled_from(["*", "a", "a*", "/b|é/"])}
weighing = {"tf": st.sampled_from(get_args(spec.Tf)), "idf": st.sampled_from(get_args(spec.Idf))}
any_rule = st.one_of(
    st.builds(Category, digits=st.just(16), **where, **weighing),
    st.builds(Characters, **where, **weighing),
    st.builds(Words, max_n=st.integers(1, 3), **where, **weighing),
    st.builds(Split, separators=st.just(" 川"), max_n=st.integers(1, 3), **where, **weighing),
    st.builds(Regex, pattern=st.sampled_from([r"\w*", "."]), max_n=st.integers(1, 2), **where, **weighing),
    st.builds(Bins, edges=st.just([0, 1]), **where),
    *(st.builds(kind, **where) for kind in (Number, Ignore)),
    st.builds(Replace, pattern=st.just("[aé]"), suffix=st.sampled_from([None, "", "_x"]), **where),
    st.builds(Rescale, spread=st.just(1e-300), suffix=st.sampled_from([None, "", "_x"]), **where),
    st.builds(
        Product, left=where["field"], right=where["field"], match=st.sampled_from(["fields", "features"])
    ),
)
any_spec = st.builds(
    Features,
    rules=st.lists(any_rule, max_size=5),
    others=st.sampled_from(["auto", "raw", "ignore"]),
    hash_size=st.sampled_from([None, 1, 5]),
    style=st.sampled_from(["mixwell", "jubatus"]),
)
any_value = texts | st.floats(allow_infinity=False) | st.lists(texts, max_size=2) | st.none()


@settings(max_examples=150)
@given(any_spec, st.lists(st.dictionaries(names, any_value), min_size=1, max_size=6))
def test_any_rules_learn_the_same_one_example_at_a_time(rules, X):
    y = [row % 2 for row in range(len(X))]
    whole, singly = train(new_model(features=rules), X, y), new_model(features=rules)
    for x, label in zip(X, y, strict=True):
        train(singly, [x], [label])
    np.testing.assert_array_equal(scores(singly, X), scores(whole, X))
    mix([whole])  # which checks that every number is usable
    assert all(np.isfinite(list(features(whole, x).values())).all() for x in X)


@pytest.mark.parametrize("rules", ["tokens", "jubatus"])
def test_rules_go_on_learning_at_the_memory_limit(rules):
    model, limits = new_model(features=SPECS[rules]), Limits(model_bytes=1 << 20)
    for seed in range(6):
        X, y = shop(600, seed)
        X["note"] += [" " + " ".join(f"rare{seed}x{row}x{n}" for n in range(5)) for row in range(600)]
        sealed = train(model, X, y).seal(limits)
        model.apply(through_bytes(merge([sealed])), sealed)
    assert model.facts().evicted_features > 0 and model.memory_bytes < 1.1 * limits.model_bytes
    assert quality(model, *shop(300, 9)) > 85


def test_ids_stay_those_that_saved_models_hold():
    rules = Features([Words("a", max_n=2), Number("b"), Product("a", "b")], hash_size=1000)
    ids = train(new_model(features=rules), [{"a": "x y", "b": b} for b in (1, 2, 4)], [0, 1, 0]).seal().ids
    assert (len(ids), sum(ids.tolist()) % 2**64) == (11, 18176170277997174296)


def test_fields_are_those_of_the_input():
    X, y = shop(50)
    for rules in SPECS.values():
        fields = train(new_model(features=rules), X, y).facts(with_fields=True).fields
        assert fields == dict.fromkeys(X, "number") | {"note": "text"}


def test_a_sparse_matrix_is_taken_as_it_is_beside_rules():
    X, y = blobs(300)
    X = scipy.sparse.csr_array(X * (X > 0))
    found = scores(train(new_model(features=Ignore("7")), X, y), X)
    np.testing.assert_allclose(found, scores(train(new_model(), X[:, :7], y), X[:, :7]), atol=1e-5)


def test_text_without_spaces_learns_by_default():
    """The same characters make up both topics' words, so only their order tells the topics apart."""
    topics = [
        ["東京", "会社", "日本", "上海", "事故", "ロシア"],
        ["京東", "社会", "本日", "海上", "故事", "アシロ"],
    ]
    random = np.random.default_rng(0)
    y = random.integers(2, size=1500)
    filler = [chr(code) for code in (*range(0x3042, 0x3090), *range(0x4E00, 0x4F00))]
    X = [
        "".join(word + "".join(random.choice(filler, 5)) for word in random.choice(topics[k], 2)) + "。"
        for k in y
    ]
    assert quality(train(new_model(), X[:1000], y[:1000]), X[1000:], y[1000:]) > 98
    assert quality(train(new_model(features=Split("*", " ")), X[:1000], y[:1000]), X[1000:], y[1000:]) < 60


@pytest.mark.parametrize(
    ("rules", "X", "cause"),
    [
        ([Product("*", "*")], np.ones((2, 5000)), "row 0: a rule makes 12,497,500 products"),
        ([Product("*", "*")], np.ones((180, 700)), "more than 33,554,432 tokens and products"),
        ([Characters(max_n=32)], ["ab" * 1_000_000], "more than 33,554,432 tokens"),
        ([Replace("*", "", "x" * 256)], ["a" * 2_000_000], "filters would make more than"),
        (
            Features([Characters(max_n=5)], hash_size=9, style="jubatus"),
            [{"n" * 1000: "".join(map(chr, np.random.default_rng(0).integers(0x4E00, 0x9000, 100_000)))}],
            "names of one batch's features",
        ),
        ([Rescale(suffix=str(n)) for n in range(40)], [{"a": 1}], "filters would add more than"),
    ],
)
def test_rules_that_blow_up_are_refused_before_they_do(rules, X, cause):
    with pytest.raises(LimitExceeded, match=cause):
        new_model(features=rules).prepare(next(batches_of(X)[1]))


@pytest.mark.timeout(20)
def test_an_expression_never_backtracks():
    assert tokens(Regex("*", "(a+)+b"), "a" * 1_000_000) == {}


def test_a_filter_may_not_cut_a_character():
    with pytest.raises(InvalidInput, match="row 0, field 'text': the text is not UTF-8"):
        only(Replace("*", r"^\C"), Split("*", ",")).prepare(batch_of_one("é"))


def test_a_matrix_that_is_too_large_in_the_models_form_is_refused_before_it_is_learnt():
    model = train(new_model(features=Product("*", "*")), np.ones((1, 200)), [0])
    ((batch, labels),) = lessons(model, scipy.sparse.eye_array(2000, 200, format="csr"), [0] * 2000)
    with pytest.raises(LimitExceeded, match="tokens and products"):
        model.admit(batch, labels, Limits())


@pytest.mark.parametrize("data", [b"ab\xff", b"ab\xc3\xa9"])
def test_rules_refuse_text_that_is_not_utf8(data):
    batch = batch_of_one({"a": "x", "b": "y"})
    offsets = np.frombuffer(np.array([0, 3, len(data)]).tobytes(), np.int64)
    batch.cells = batch.cells._replace(texts=Strings(np.frombuffer(data, np.uint8), offsets))
    with pytest.raises(InvalidInput, match="row 0, field 'a': the text is not UTF-8"):
        only(Split("*", ",")).prepare(batch)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"kind": "word"}, "'word'.*'words'"),
        ({"field": "a", "kind": "words", "ngrams": 2}, "rules.0.words: ngrams=2: Extra"),
        ({"kind": "words", "min_n": 3, "max_n": 2}, "max_n=2 is below min_n=3"),
        ({"kind": "characters", "max_n": 1000}, "max_n=1000"),
        ({"kind": "split"}, "separators is required"),
        ({"kind": "regex", "pattern": "(a"}, "RE2 refuses"),
        ({"kind": "regex", "pattern": "a", "group": 1}, "RE2 refuses"),
        ({"kind": "ignore", "field": r"/(a)\1/"}, "RE2 refuses"),
        ({"kind": "ignore", "field": "\ud800"}, "field"),
        ({"kind": "date", "zone": "../Mars"}, "no such time zone"),
        ({"kind": "bins", "edges": [2, 1]}, "must rise"),
        ({"kind": "number", "spread": 0}, "must not be 0"),
        ({"kind": "ignore", "field": ["x" * 1000] * 100}, "65,536 bytes"),
    ],
)
def test_a_wrong_rule_is_refused_by_name(rule, cause):
    with pytest.raises(InvalidInput, match=cause):
        new_model(features=[rule])


def test_the_contract_has_every_setting():
    kinds = [Bins, Category, Characters, Date, Ignore, Number, Product, Regex, Replace, Rescale, Split, Words]
    assert {key for kind in kinds for key in kind.model_fields} == set(
        features_pb2.FeatureRule.DESCRIPTOR.fields_by_name
    )
    assert set(Features.model_fields) == set(features_pb2.FeatureSpec.DESCRIPTOR.fields_by_name)
    for rules in SPECS.values():
        given_spec = ModelSpec.of(kind="classifier", features=rules)
        assert ModelSpec.of(**codec.given_settings(codec.spec_message(given_spec))) == given_spec
    message = models_pb2.ModelSpec(feature_spec={"rules": [{"kind": "words", "max_n": 2}]})
    assert ModelSpec.of(kind="classifier", **codec.given_settings(message)).features == Features(
        [Words(max_n=2)]
    )
