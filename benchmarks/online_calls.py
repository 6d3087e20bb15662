"""One training pass, and predictions, by Mixwell and by its peers. Each gives a `Call` for some `Examples`."""

import warnings

from benchmarks.cases import Call
from benchmarks.harness import scratch

PASSIVE_AGGRESSIVE = {"penalty": None, "learning_rate": "pa1", "eta0": 1.0}
_MOST_RIVER_ROWS = 5000  # it is never the fastest on more, and takes seconds


def training(then_mix=False, **settings):
    """Until the last batch is acknowledged."""

    def call(at, examples):
        def run(model):
            model.train(examples.X, examples.y)
            if then_mix:
                model.mix()
            return model

        def quality(model):
            answers = model.predict(examples.test_X)
            assert model.info().examples == len(examples.y)
            return examples.quality(answers)

        return Call(run, lambda: (at.fresh(examples.kind, **settings),), quality)

    return call


def trained(at, examples, **settings):
    model = at.fresh(examples.kind, **settings)
    model.train(examples.X, examples.y)
    model.mix()
    return model


def wabbit_file(examples, times=1):
    (path := scratch("rows.vw")).write_text(examples.wabbit_text * times)
    return path


def wabbit_options(examples):
    labels = examples.y.max()
    return "--quiet" + ("" if examples.kind == "regressor" or labels == 2 else f" --oaa {labels}")


def wabbit(options="", times=1):
    """Vowpal Wabbit reads its own format from a file, with its parser on a second thread and the words split.

    It learns the two labels 1 and 2 as numbers, which is its quickest way.
    """

    def call(examples):
        from vowpalwabbit import Workspace

        def quality(learner):
            answers = [learner.predict(f"|f {x}") for x in examples.spell(examples.test_X)]
            return examples.quality(answers if examples.kind == "regressor" else [*map(round, answers)])

        arguments = f"-d {wabbit_file(examples, times)} {wabbit_options(examples)} {options}"
        return Call(lambda: Workspace(arguments), quality=quality, least_runs=1)

    return call


def scikit(steps=list, **settings):
    """The transformers that `steps()` makes, then one pass of SGD, by default with the steps of PA."""

    def call(examples):
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import SGDClassifier, SGDRegressor
        from sklearn.pipeline import make_pipeline

        def run():
            given = {"max_iter": 1, "tol": None, "shuffle": False} | (settings or PASSIVE_AGGRESSIVE)
            if examples.kind == "regressor":
                learner = SGDRegressor(**{"loss": "epsilon_insensitive"} | given)
            else:
                learner = SGDClassifier(n_jobs=-1, **given)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return make_pipeline(*steps(), learner).fit(examples.X, examples.y)

        return Call(
            run, quality=lambda fitted: examples.quality(fitted.predict(examples.test_X)), least_runs=1
        )

    return call


def hashed_tf_idf(**options):
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    hashing = HashingVectorizer(n_features=2**18, alternate_sign=False, norm=None, **options)
    return [hashing, TfidfTransformer(sublinear_tf=True)]


def river_model(example):
    """For the words of a text with any label, or a dict with one of two."""
    from river import feature_extraction, linear_model

    if isinstance(example, str):
        return feature_extraction.BagOfWords() | linear_model.SoftmaxRegression()
    return linear_model.PAClassifier()


def river_features(x):
    """Its own encoders are slower than this."""
    if isinstance(x, str):
        return x
    return dict(
        (f"{name}={value}", 1) if isinstance(value, str) else (name, value) for name, value in x.items()
    )


def river(examples):
    def run():
        model = river_model(examples.X[0])
        for x, y in zip(examples.X, examples.y.tolist(), strict=True):
            model.learn_one(river_features(x), y if isinstance(x, str) else y == 2)
        return model

    return Call(run, least_runs=1) if len(examples.y) <= _MOST_RIVER_ROWS else None
