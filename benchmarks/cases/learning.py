"""Online learning: one training pass by each learner, from each input, and with each feature rule."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import online_inputs as inputs
from benchmarks.cases import EMBEDDED, PROXY, SERVER, TINY, Case
from benchmarks.online_calls import hashed_tf_idf, river, scikit, training, wabbit
from mixwell import features as rules

PEERS = ["river", "scikit-learn", "vowpalwabbit"]
TEXTS, NUMBERS, ROWS = (100, 2000, 20_000), (100, 20_000, 200_000), (100, 5000, 50_000)
WIRE = "The peer is in the caller's process; here each byte crosses a socket and enters the journal, on the same cores"
CAUSES = {
    f"{EMBEDDED} {TINY}": "A call's fixed cost: checking the input, and a few dozen NumPy and kernel calls",
    TINY: "The peer is in the caller's process, and needs no round trip",
    SERVER: WIRE,
    PROXY: WIRE,
}
JUBATUS_PAIRS = {
    "method": "AROW",
    "parameter": {"regularization_weight": 1.0},
    "converter": {
        "string_types": {"pairs": {"method": "ngram", "char_num": "2"}},
        "string_rules": [{"key": "*", "type": "pairs", "sample_weight": "tf", "global_weight": "idf"}],
    },
}
SCIKIT_STEPS = {  # the nearest that it has; the other methods meet PA
    "perceptron": {"penalty": None, "learning_rate": "constant", "eta0": 0.003, "loss": "squared_error"},
    "pa1": {"penalty": None, "learning_rate": "pa1", "eta0": 0.01},
    "pa2": {"penalty": None, "learning_rate": "pa2", "eta0": 0.01},
}
METHODS = "perceptron", "pa", "pa1", "pa2", "cw", "arow", "nherd"


def case(
    feature, sizes, make, peers, cause="", unit="examples", interfaces=(EMBEDDED, SERVER, PROXY), **settings
):
    causes = CAUSES | ({"": cause, SERVER: f"{cause}. {WIRE}", PROXY: f"{cause}. {WIRE}"} if cause else {})
    return Case(feature, sizes, unit, make, training(**settings), peers, interfaces=interfaces, cause=causes)


def on_text(**options):
    return {"scikit-learn": scikit(partial(hashed_tf_idf, **options))}


def by(transformer, *arguments, **options):
    """scikit-learn, after one of its preprocessors."""

    def steps():
        from sklearn import preprocessing

        return [getattr(preprocessing, transformer)(*arguments, **options)]

    return {"scikit-learn": scikit(steps)}


def encoded():
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = StandardScaler(), make_column_selector(dtype_include="number")
    return [make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore"))]


def hashed_dicts():
    from sklearn.feature_extraction import FeatureHasher

    return [FeatureHasher(2**18)]


def from_arrow():
    from sklearn.preprocessing import FunctionTransformer

    return [FunctionTransformer(pa.Table.to_pandas), *encoded()]


def with_ids(rows):
    """The peer gets the table without them."""
    table = inputs.table(rows)
    numbered = table.given_as(lambda frame: frame.assign(id=frame.index.astype(str)))
    return replace(numbered, spell=lambda frame: table.spell(frame.drop(columns="id")))


def calendar():
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

    def parts(frame):
        sent = pd.to_datetime(frame["sent"], format="ISO8601").dt
        return np.column_stack([sent.month, sent.weekday, sent.hour])

    return [FunctionTransformer(parts), OneHotEncoder(handle_unknown="ignore")]


VW, SCIKIT = {"VW": wabbit()}, {"scikit-learn": scikit()}
ON_TABLES = VW | {"scikit-learn": scikit(encoded)}
STANDARDISES = "Each column is standardised too"
VARIANCES = "Each weight has a variance too, which the peer's learner lacks"
CELLS = "Each text cell is split into words and kept whole too; VW's file has one ready feature for it"
short_texts = partial(inputs.texts, words=10)
LEARNERS = [
    *(case(f"Classifier `{method}`, text", TEXTS, inputs.texts, VW, method=method) for method in METHODS),
    *(
        case(
            f"Regressor `{method}`, 32 numbers",
            NUMBERS,
            partial(inputs.numbers, regression=True),
            {"scikit-learn": scikit(**SCIKIT_STEPS.get(method, {}))},
            VARIANCES if method in ("cw", "arow", "nherd") else STANDARDISES,
            method=method,
        )
        for method in METHODS
    ),
]
INPUTS = [
    case("List of str", TEXTS, inputs.texts, VW | on_text() | {"River": river}),
    case(
        "List of dict",
        ROWS,
        inputs.records,
        VW | {"scikit-learn": scikit(hashed_dicts), "River": river},
        "Python objects are read one by one; VW's file was made from them off the clock",
    ),
    case("DataFrame", ROWS, inputs.table, ON_TABLES, CELLS),
    case(
        "Arrow table",
        ROWS,
        lambda rows: inputs.table(rows).given_as(pa.table),
        {"scikit-learn": scikit(from_arrow)},
    ),
    case("Array of float32", NUMBERS, inputs.numbers, SCIKIT, STANDARDISES, method="pa"),
    case(
        "Array of float64",
        NUMBERS,
        partial(inputs.numbers, dtype=np.float64),
        SCIKIT,
        STANDARDISES,
        method="pa",
    ),
    case(
        "Sparse matrix",
        ROWS,
        inputs.sparse,
        SCIKIT,
        "Columns are hashed to the model's rows and counted, so that models mix; the peer indexes an array",
        method="pa",
    ),
]
SHAPES = [
    case(
        "1,000 labels",
        TEXTS,
        partial(inputs.texts, words=40, labels=1000, vocabulary=5000),
        VW,
        "Every feature gets 1,000 weights and variances of its own, where VW's share a table of fixed size",
    ),
    case(
        "10M features",
        (1000, 1_000_000, 10_000_000),
        lambda columns: inputs.sparse(columns // 25, columns),
        SCIKIT,
        "Each new feature enters a hash table and gets a name, and long runs include a mix; the peer indexes an array",
        unit="features",
        interfaces=(EMBEDDED, SERVER),  # a cluster takes too long to mix it for the check of quality
        method="pa",
    ),
    case("One-word texts", ROWS, partial(inputs.texts, words=1), VW),
    case(
        "Cyrillic text",
        TEXTS,
        partial(inputs.texts, letters=inputs.CYRILLIC),
        VW,
        "VW neither splits nor folds",
    ),
    case(
        "Chinese text",
        TEXTS,
        partial(inputs.texts, words=40, letters=inputs.HAN, space=""),
        {"VW": wabbit("--ngram 2")},
        "Each pair of characters keeps its own weights and name, where VW's share a table of fixed size",
    ),
    case("DataFrame of strings", ROWS, partial(inputs.table, numeric=0, categorical=10), ON_TABLES, CELLS),
]
RULES = [
    case(
        "`Words`, with pairs",
        TEXTS,
        inputs.texts,
        {"VW": wabbit("--ngram 2")},
        "Each pair keeps its own weights and name, where VW's share a table of fixed size",
        features=rules.Words(max_n=2),
    ),
    case(
        "`Words`, with pairs and `hash_size`",
        TEXTS,
        inputs.texts,
        {"VW": wabbit("--ngram 2")},
        features=rules.Features([rules.Words(max_n=2)], hash_size=2**14),
    ),
    case(
        "`Characters`",
        (100, 1000, 10_000),
        short_texts,
        on_text(analyzer="char", ngram_range=(2, 4)),
        features=rules.Characters(min_n=2, max_n=4),
    ),
    case("`Split`", TEXTS, inputs.texts, VW, features=rules.Split("*", " ")),
    case(
        "`Regex`",
        TEXTS,
        short_texts,
        on_text(token_pattern="[a-z]{3,}"),
        features=rules.Regex("*", "[a-z]{3,}"),
    ),
    case(
        "`Replace`",
        TEXTS,
        short_texts,
        on_text(preprocessor=partial(re.compile("[xz]+").sub, "x")),
        features=rules.Replace("*", "[xz]+", "x"),
    ),
    case(
        "`Category`",
        ROWS,
        inputs.table,
        ON_TABLES,
        "The table is turned into rows on the clock, and VW's file off it",
        features=rules.Category("c*"),
    ),
    case("`Ignore`", ROWS, with_ids, VW, CELLS, features=rules.Ignore("id")),
    case("`Date`", ROWS, inputs.moments, {"scikit-learn": scikit(calendar)}, features=rules.Date("sent")),
    case(
        "`Bins`",
        ROWS,
        partial(inputs.numbers, columns=8),
        by("KBinsDiscretizer", 6, strategy="uniform"),
        "Each bin is hashed by its name, and learnt with a variance",
        features=rules.Bins("*", [-2, -1, 0, 1, 2]),
    ),
    case(
        "`Number`",
        ROWS,
        inputs.numbers,
        by("FunctionTransformer", lambda X: np.copysign(np.log1p(abs(X)), X)),
        "A rule's numbers are learnt as sparse entries, and standardised too",
        features=rules.Number(curve="log1p"),
        method="pa",
    ),
    case(
        "`Rescale`",
        ROWS,
        inputs.numbers,
        by("FunctionTransformer", lambda X: 1 / (1 + np.exp(-X))),
        STANDARDISES,
        features=rules.Rescale(curve="sigmoid"),
        method="pa",
    ),
    case(
        "`Product`",
        (100, 4000, 40_000),
        partial(inputs.numbers, columns=16, quadratic=True),
        {"VW": wabbit("-q ff")} | by("PolynomialFeatures", interaction_only=True),
        "Each product is looked up, and learnt as a sparse entry with a variance",
        features=rules.Product("*", "*"),
    ),
    case(
        "Jubatus configuration",
        (100, 1000, 10_000),
        short_texts,
        on_text(analyzer="char", ngram_range=(2, 2), lowercase=False),
        config=JUBATUS_PAIRS,
    ),
]
CASES = [*LEARNERS, *INPUTS, *SHAPES, *RULES]
