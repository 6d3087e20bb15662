"""Seeded examples for the online cases. Each set has further ones for testing."""

import functools
import gzip
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from benchmarks.harness import data_file

LATIN, CYRILLIC = "etaoinshrdlucmfwypvbgkqjxz", "оеаинтсрвлкмдпуяыьгзбчйхжшюцщэф"
HAN = "".join(map(chr, range(0x4E00, 0x4E00 + 2500)))
_TEST_ROWS = 500


@dataclass(frozen=True)
class Examples:
    """Labels count from 1, as Vowpal Wabbit needs. `spell` gives the features of each row in its format."""

    X: Any
    y: np.ndarray
    test_X: Any
    test_y: np.ndarray
    spell: Callable[[Any], list[str]] | None = None

    @staticmethod
    def split(X, y, spell=None):
        return Examples(X[:-_TEST_ROWS], y[:-_TEST_ROWS], X[-_TEST_ROWS:], y[-_TEST_ROWS:], spell)

    @property
    def kind(self):
        return "regressor" if self.y.dtype.kind == "f" else "classifier"

    @functools.cached_property
    def wabbit_text(self):
        return "".join(f"{y} |f {x}\n" for y, x in zip(self.y.tolist(), self.spell(self.X), strict=True))

    def given_as(self, convert):
        return replace(self, X=convert(self.X), test_X=convert(self.test_X), spell=None)

    def quality(self, predictions):
        errors = np.asarray(predictions) - self.test_y
        if self.kind == "regressor":
            return f"R² {1 - np.mean(errors**2) / self.test_y.var():.2f}"
        return f"{np.mean(errors == 0):.1%}"


def _words(texts):
    return [" ".join(re.findall(r"\w+", text.lower())) for text in texts]


def newsgroups():
    parts = []
    for part in "train", "test":
        with gzip.open(data_file(f"text/20news-{part}.jsonl.gz"), "rt") as file:
            posts = [json.loads(line) for line in file]
        labels = np.unique([post["label"] for post in posts], return_inverse=True)[1] + 1
        parts += [post["text"] for post in posts], labels
    return Examples(*parts, _words)


@functools.cache
def texts(rows, words=80, labels=10, vocabulary=50_000, letters=LATIN, space=" "):
    """Words follow Zipf's law. A fifth of them, and the first of each text, come in an order that is the label's."""
    random, rows = np.random.default_rng(41), rows + _TEST_ROWS
    lengths = random.integers(*((1, 4) if letters is HAN else (2, 11)), vocabulary)
    spelt = "".join(np.array([*letters])[random.integers(len(letters), size=lengths.sum())])
    ends = lengths.cumsum().tolist()
    known = np.array([spelt[start:stop] for start, stop in zip([0, *ends], ends, strict=False)], object)
    y = random.integers(1, labels + 1, rows)
    ranks = (vocabulary ** random.random((rows, words))).astype(np.int64)
    is_topical = random.random((rows, words)) < 0.2
    is_topical[:, 0] = True
    chosen = known[(ranks + is_topical * y[:, None] * 997) % vocabulary].tolist()
    X = [space.join(text) for text in chosen]
    return Examples.split(X, y, list if space else lambda part: [" ".join(text) for text in part])


def _numbered(rows):
    pattern = " ".join(f"{column}:%.4f" for column in range(rows.shape[1]))
    return [pattern % tuple(row) for row in rows.tolist()]


@functools.cache
def numbers(rows, columns=32, dtype=np.float32, regression=False, quadratic=False):
    random = np.random.default_rng(42)
    X = random.standard_normal((rows + _TEST_ROWS, columns), dtype)
    if quadratic:
        score = ((X @ np.triu(random.standard_normal((columns, columns)), 1)) * X).sum(axis=1)
    else:
        score = X @ random.standard_normal(columns).astype(dtype)
    score = score / score.std() + 0.2 * random.standard_normal(len(X))
    return Examples.split(X, score if regression else 1 + (score > 0), _numbered)


def sparse(rows, columns=100_000, in_row=50):
    """Half of a row's entries are common columns. The others go through all columns in a random order."""
    random, rows = np.random.default_rng(43), rows + _TEST_ROWS
    common = (columns ** random.random((rows, in_row // 2))).astype(np.int32) - 1
    rare = np.resize(random.permutation(columns).astype(np.int32), common.shape)
    indices = np.sort(np.hstack([common, rare])).ravel()
    offsets = np.arange(0, len(indices) + 1, 2 * common.shape[1], np.int32)
    X = scipy.sparse.csr_array((random.random(len(indices), np.float32), indices, offsets), (rows, columns))
    weights = random.standard_normal(columns) / np.arange(10, columns + 10) ** 0.5
    return Examples.split(X, 1 + ((score := X @ weights) > np.median(score)))


def _named(frame):
    columns = [
        name
        + (":" if column.dtype.kind == "f" else "=")
        + column.astype(str).str.replace(r"[ :]", "_", regex=True)
        for name, column in frame.items()
    ]
    return functools.reduce(lambda left, right: left + " " + right, columns).tolist()


@functools.cache
def table(rows, numeric=4, categorical=4):
    """Column `c0` has 10 values, and each further one five times as many, up to 6,250."""
    random, rows = np.random.default_rng(44), rows + _TEST_ROWS
    columns, score = {}, 0.3 * random.standard_normal(rows)
    for number in range(numeric):
        values = random.standard_normal(rows)
        columns[f"n{number}"], score = (50 + 10 * values).round(3), score + values / 2
    for number in range(categorical):
        count = 10 * 5 ** (number % 5)
        codes = (count ** random.random(rows)).astype(np.int64)
        columns[f"c{number}"] = np.array([f"v{code}" for code in range(count)], object)[codes]
        score += random.standard_normal(count)[codes]
    return Examples.split(pd.DataFrame(columns), 1 + (score > np.median(score)), _named)


def records(rows, **shape):
    examples = table(rows, **shape).given_as(lambda frame: frame.to_dict("records"))
    return replace(examples, spell=lambda dicts: _named(pd.DataFrame(dicts)))


def moments(rows):
    """Text in ISO 8601, whose hour and weekday tell the label."""
    random = np.random.default_rng(45)
    sent = pd.to_datetime(random.integers(1.6e9, 1.7e9, rows + _TEST_ROWS), unit="s")
    frame = pd.DataFrame({"sent": sent.to_numpy().astype("datetime64[s]").astype(str)})
    return Examples.split(frame, 1 + ((sent.hour < 8) | (sent.weekday > 4)))
