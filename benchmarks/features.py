"""Feature rules beside scikit-learn and Vowpal Wabbit: `python -m benchmarks.features [CASE…]`.

Each figure is one training pass from raw input, embedded unless it says otherwise, with the test accuracy.
"""

import contextlib
import re
import sys

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

from benchmarks.harness import best_seconds, print_heading
from benchmarks.online import Bench, compare, newsgroups
from mixwell.features import Characters, Product, Regex, Words
from mixwell_core.online.warm_up import warm_up

POSTS = 4000  # scikit-learn is slow on more
PATTERN = r"[A-Za-z]{3,}"
JUBATUS_BIGRAMS = {
    "method": "AROW",
    "parameter": {"regularization_weight": 1.0},
    "converter": {
        "string_types": {"pairs": {"method": "ngram", "char_num": "2"}},
        "string_rules": [{"key": "*", "type": "pairs", "sample_weight": "tf", "global_weight": "idf"}],
    },
}


def posts():
    return [[column[:POSTS] for column in newsgroups(part)] for part in ("train", "test")]


def scikit(X, y, test, scaled=True, **options):
    pipeline = make_pipeline(
        HashingVectorizer(n_features=2**18, alternate_sign=False, norm=None, **options),
        TfidfTransformer(sublinear_tf=scaled, norm="l2" if scaled else None),
        SGDClassifier(
            penalty=None, learning_rate="pa1", eta0=1.0, max_iter=1, tol=None, shuffle=False, n_jobs=-1
        ),
    )
    return len(y) / best_seconds(lambda: pipeline.fit(X, y), 1), pipeline.score(*test)


def text(bench):
    (X, y), test = posts()
    for case, settings, options in (
        ("Words and their pairs", {"features": Words(max_n=2)}, {"ngram_range": (1, 2)}),
        (
            "2 to 4 characters",
            {"features": Characters(min_n=2, max_n=4)},
            {"analyzer": "char", "ngram_range": (2, 4)},
        ),
        (
            "A regular expression",
            {"features": Regex("*", PATTERN, lowercase=True)},
            {"token_pattern": PATTERN},
        ),
        (
            "Jubatus configuration, character pairs",
            {"config": JUBATUS_BIGRAMS},
            {"analyzer": "char", "ngram_range": (2, 2), "lowercase": False, "scaled": False},
        ),
    ):
        ours = bench.train(bench.embedded, X, y, test, **settings)
        compare(case, ours, "scikit-learn", scikit(X, y, test, **options), None)


def pairs(bench):
    """Vowpal Wabbit gets its words already split."""
    (X, y), test = posts()
    number = {label: position for position, label in enumerate(sorted(set(y)), 1)}
    words = [[" ".join(re.findall(r"\w+", post.lower())) for post in part] for part in (X, test[0])]
    lines = [f"{number[label]} | {post}\n" for label, post in zip(y, words[0], strict=True)]
    answers = [number[label] for label in test[1]]
    peer = bench.wabbit(lines, [f"| {post}" for post in words[1]], answers, "--oaa 20 --ngram 2 -b 22")
    for way, mw in ("embedded", bench.embedded), ("proxy", bench.proxy):
        ours = bench.train(mw, X, y, test, features=Words(max_n=2))
        compare(f"Words and their pairs, {way}", ours, "VW", peer, None)


def products(bench):
    rows, random = 100_000, np.random.default_rng(0)
    X = random.standard_normal((rows + 2000, 16), np.float32)
    y = np.where(((X @ np.triu(random.standard_normal((16, 16)), 1)) * X).sum(axis=1) > 0, 1, -1)
    X, y, test = X[:rows], y[:rows], (X[rows:], y[rows:])
    pattern = "|a " + " ".join(f"{column}:%.4f" for column in range(16))
    lines = [f"{label} {pattern % tuple(row)}\n" for label, row in zip(y, X, strict=True)]
    peer = bench.wabbit(lines, [pattern % tuple(row) for row in test[0]], test[1], "--binary -q aa")
    ours = bench.train(bench.embedded, X, y, test, features=Product("*", "*"))
    compare("All products of 16 numbers", ours, "VW", peer, None)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (text, pairs, products)}
    warm_up()
    print_heading("scikit-learn", "vowpalwabbit")
    with contextlib.ExitStack() as stack:
        bench = Bench(stack)
        for name in sys.argv[1:] or cases:
            cases[name](bench)
