"""The default features against plain Python and NumPy."""

import re
from collections import Counter

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from mixwell.inputs import batch_of_one
from mixwell_core.errors import InvalidInput
from mixwell_core.examples import Strings
from mixwell_core.features.ids import ABSENT, Index, positions_of
from mixwell_core.features.parse import CATEGORY, WORD, parse, spell_names
from mixwell_core.features.strings import EMPTY, as_list, take_strings
from mixwell_core.online.vectoriser import Vectoriser
from tests.core.online.learning import lessons, mix, new_model, quality, train


def words(x):
    parsed = parse(batch_of_one(x))
    (_, end), terms, counts = parsed.counts
    textual = np.isin(parsed.vocabulary.kinds[terms[:end]], [WORD, CATEGORY])
    names = spell_names(parsed, terms[:end][textual].astype(np.int64), not isinstance(x, str))
    return {names.text(i): count for i, count in enumerate(counts[:end][textual])}


def vectors(model, X):
    """Each example as {feature name: value}, learning the statistics."""
    found = []
    for batch, _ in lessons(model, X, [0] * (len(X) if isinstance(X, list) else X.shape[0])):
        (offsets, rows, values), _ = Vectoriser(model.state).vectors(batch, learn=True)
        names = model.state.names.take(rows[: offsets[-1]].astype(np.int64))
        found += [
            {names.text(i): values[i] for i in range(*offsets[r : r + 2])} for r in range(len(offsets) - 1)
        ]
    return found


@settings(max_examples=200)
@given(st.lists(st.text(st.characters(max_codepoint=127), max_size=60)).map(" ".join))
def test_ascii_words_equal_a_regular_expression(text):
    assert words(text) == Counter(re.findall(r"\w+", text.lower()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Привет, МИР—мир", {"привет": 1, "мир": 2}),
        ("Straße STRASSE", {"strasse": 2}),
        ("caf\u00e9 CAFE\u0301", {"cafe\u0301": 2}),
        ("ＡＢＣ abc\u00a0soft\u00adware", {"abc": 2, "software": 1}),
        ("नमस्ते दुनिया", {"नमस्ते": 1, "दुनिया": 1}),
        ("東京都、ok京", {"東": 1, "京": 2, "都": 1, "東京": 1, "京都": 1, "ok": 1}),
        ("great👍👍 5€", {"great": 1, "👍": 2, "5": 1, "€": 1}),
    ],
)
def test_words_in_any_script(text, expected):
    assert words(text) == expected


@settings(max_examples=300)
@given(st.binary(max_size=12) | st.text(max_size=200).map(str.encode))
def test_exactly_what_python_decodes_is_accepted(data):
    batch = batch_of_one("x")
    offsets = np.frombuffer(np.array([0, len(data)]).tobytes(), np.int64)
    batch.cells = batch.cells._replace(texts=Strings(np.frombuffer(data, np.uint8), offsets))
    if data.decode(errors="ignore").encode() == data:
        assert parse(batch).counts.offsets[-1] >= 1
    else:
        with pytest.raises(InvalidInput, match=r"row 0, field 'text'.*not UTF-8"):
            parse(batch)


def test_a_short_named_field_is_also_a_category():
    long = "a long sentence of which no other row will have a copy"
    assert words({"town": "New York", "tags": ["a", "a"]}) == {
        "town:new": 1, "town:york": 1, "town=New York": 1, "tags:a": 2, "tags=a": 2
    }  # fmt: skip
    assert not any("=" in name for name in words({"body": long}))


def test_words_get_running_tf_idf_at_unit_length():
    random = np.random.default_rng(0)
    documents = [[f"w{n}" for n in random.zipf(1.5, 30)] for _ in range(1500)]
    frequency = Counter()
    for number, (document, found) in enumerate(
        zip(documents, vectors(new_model(), [" ".join(d) for d in documents]), strict=True), 1
    ):
        frequency.update(set(document))
        weights = {
            f"text:{word}": (1 + np.log(count)) * (1 + np.log((number + 1) / (frequency[word] + 1)))
            for word, count in Counter(document).items()
        }
        length = np.linalg.norm(list(weights.values()))
        assert found == pytest.approx(
            {"(bias)": 1} | {name: w / length for name, w in weights.items()}, rel=1e-4
        )


def test_numbers_are_standardised_even_at_a_large_level():
    x = 1.7e9 + np.random.default_rng(0).normal(0, 3, 3000)
    found = [vector["t"] for vector in vectors(new_model(), [{"t": value} for value in x])[2000:]]
    np.testing.assert_allclose(found, ((x - x.mean()) / x.std())[2000:], atol=0.12)


def test_a_missing_value_is_an_absent_feature():
    found = vectors(new_model(), [{"a": 1.0}, {"a": 2.0}, {"a": None}, {"a": np.nan, "b": ""}, {}])
    assert found[2:] == [{"(bias)": 1}] * 3


def test_dicts_of_counts_keep_their_presence():
    random = np.random.default_rng(0)
    y = random.integers(2, size=2000)
    X = [{f"w{2 * random.integers(20) + label}": 1, f"noise{random.integers(50)}": 2} for label in y]
    assert quality(train(new_model(), X[:1500], y[:1500]), X[1500:], y[1500:]) > 99


def line(count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(50, 5, (count, 2))
    return X, X @ [3, -2] + random.normal(0, 2, count)


@pytest.mark.parametrize("row", [0, 1, 2, 20, 2500])
@pytest.mark.parametrize("where", ["column", "target"])
def test_one_wild_value_is_harmless_wherever_it_stands(row, where):
    X, y = line(5000)
    clean = quality(train(new_model("regressor"), X, y), *line(1000, 1))
    (X[:, 0] if where == "column" else y)[row] = 1e12
    assert quality(train(new_model("regressor"), X, y), *line(1000, 1)) > clean - 1 > 97


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("where", ["column", "target"])
def test_a_shift_of_level_is_followed(where, workers):
    models = [new_model("regressor") for _ in range(workers)]
    for step in range(24):
        X, y = line(500, step)
        (X[:, 0] if where == "column" else y)[:] += 1e5 * (step >= 12)
        train(models[step % workers], X, y)
        if step % 2:
            mix(models)
    assert quality(models[0], X, y) > 95


def test_a_flag_that_switches_in_long_runs_keeps_its_meaning():
    flag = np.repeat([0.0, 1, 0, 1, 0, 1], [2000, 100, 500, 100, 500, 100])
    y = 10 * flag + np.random.default_rng(0).normal(0, 1, len(flag))
    assert quality(train(new_model("regressor"), flag[:, None], y), [[0], [1]], [0, 10]) > 75


@pytest.mark.parametrize("width", [12, 2**32])
def test_sparse_columns_keep_their_numbers_and_values(width):
    edges = [0, width - 1, *(10**digits - less for digits in range(1, 10) for less in (0, 1))]
    columns = [column for column in edges if column < width]
    rows = [dict.fromkeys(columns, 2.0), {3: -1.0, 10: 0.5}]
    # The second row repeats column 3, and its two entries for column 5 cancel.
    entries = [2.0] * len(columns) + [1, 0.5, 4, -2, -4], [*columns, 3, 10, 5, 3, 5]
    X = scipy.sparse.csr_array((*entries, [0, len(columns), len(columns) + 5]), (2, width))
    assert vectors(new_model(), X) == [
        {"(bias)": 1} | {f"#{column}": value for column, value in row.items()} for row in rows
    ]


@pytest.mark.parametrize("shift", [0, 20, 40])  # which of the ids' bits differ
def test_the_index_numbers_ids_like_a_dict(shift):
    random, index, expected = np.random.default_rng(0), Index.empty(), {}
    for count in 1, 5, 100, 3000, 3000:
        ids = random.integers(5000, size=count).astype(np.uint64) << np.uint64(shift)
        assert positions_of(index, ids, False).tolist() == [expected.get(i, ABSENT) for i in ids.tolist()]
        index = index.with_room(count)
        positions = [expected.setdefault(i, len(expected)) for i in ids.tolist()]
        assert positions_of(index, ids, True).tolist() == positions


@given(st.lists(st.integers(EMPTY, 4)))
def test_strings_are_taken_in_any_order(positions):
    texts = ["ab", "", "é", "cde", "f"]
    taken = take_strings(*Strings.of(texts), np.array(positions, np.int64))
    assert as_list(taken) == ["" if position == EMPTY else texts[position] for position in positions]
