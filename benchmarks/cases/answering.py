"""Online models: predictions, single calls, mixing, saving and loading."""

import itertools
import pickle
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import mixwell
from benchmarks import echo
from benchmarks import online_inputs as inputs
from benchmarks.cases import COMMAND, EMBEDDED, PROXY, SERVER, Call, Case
from benchmarks.cases.learning import CAUSES, encoded
from benchmarks.harness import run_process, scratch
from benchmarks.online_calls import (
    river,
    river_features,
    river_model,
    scikit,
    trained,
    wabbit,
    wabbit_file,
)
from mixwell.features import Category, Date, Words

PEERS = ["grpcio", "river", "scikit-learn", "vowpalwabbit"]
LIVE = EMBEDDED, SERVER, PROXY
MAIL = {"subject": "Second order this week", "zip": 10001, "sent": "2024-03-01 11:30", "amount": 12.5}
MAIL_RULES = [Words("subject", max_n=2), Category("zip"), Date("sent")]
_CALLS = 100  # of which the median counts


def predicting(at, examples):
    return partial(trained(at, examples).predict, examples.X)


def scikit_predicting(steps=list):
    return lambda examples: Call(partial(scikit(steps)(examples).run().predict, examples.X), least_runs=1)


def wabbit_model(examples):
    wabbit()(examples).run().save(path := scratch("model.vw"))
    return path


def wabbit_predicting(examples):
    from vowpalwabbit import Workspace

    return partial(Workspace, f"-d {wabbit_file(examples)} -t -i {wabbit_model(examples)} --quiet")


def median_of(call):
    def times():
        marks = [time.perf_counter()]
        for _ in range(_CALLS):
            call()
            marks.append(time.perf_counter())
        return [after - before for before, after in itertools.pairwise(marks)]

    return Call(times, seconds=statistics.median)


def one_example(fields):
    return inputs.records(1, numeric=fields // 2, categorical=fields // 2).X[0]


def single(verb, **settings):
    def call(at, x):
        model, labels = at.fresh(**settings), itertools.cycle("aab")
        model.train([x, x], ["a", "b"])
        model.mix()
        return median_of(
            partial(model.predict_one, x) if verb == "predict" else lambda: model.learn_one(x, next(labels))
        )

    return call


def river_single(verb):
    def call(x):
        model, labels = river_model(x), itertools.cycle([True, True, False])
        model.learn_one(river_features(x), True)
        if verb == "predict":
            return median_of(lambda: model.predict_one(river_features(x)))
        return median_of(lambda: model.learn_one(river_features(x), next(labels)))

    return call


def echoed(interface):
    return lambda x: median_of(partial(echo.caller(echo.address(interface == PROXY)), pickle.dumps(x)))


def at_once(calls, times):
    def run():
        with ThreadPoolExecutor(len(calls)) as clients:
            list(clients.map(lambda call: [call() for _ in range(times // len(calls))], calls))

    return run


def fifty_clients(at, times):
    name = trained(at, inputs.texts(100)).name
    models = [mixwell.connect(at.address).model(name) if at.address else at.mw.model(name) for _ in range(50)]
    texts = inputs.texts(100).X
    calls = [
        partial(model.learn_one, text, 1) if number % 2 else partial(model.predict_one, text)
        for number, (model, text) in enumerate(zip(models, texts, strict=False))
    ]
    return at_once(calls, times)


def fifty_echoes(interface):
    def call(times):
        address, texts = echo.address(interface == PROXY), inputs.texts(100).X[:50]
        return at_once([partial(echo.caller(address), text.encode()) for text in texts], times)

    return call


def writing(at, examples):
    def run(model):
        with model.writer() as writer:
            for x, y in zip(examples.X, examples.y.tolist(), strict=True):
                writer.add(x, y)

    return Call(run, lambda: (at.fresh(),))


def mixing(at, examples):
    def unmixed():
        model = at.fresh(mix_seconds=3600, mix_examples=10**9)
        model.train(examples.X, examples.y)
        return (model,)

    return Call(lambda model: model.mix(), unmixed)


def model_file(examples):
    with mixwell.connect() as mw:
        model = mw.classifier("saved")
        model.train(examples.X, examples.y)
        model.save(path := scratch("model.mixwell"))
    return path


def saving(at, examples):
    if at.name != COMMAND:
        return partial(trained(at, examples).save, scratch("model.mixwell"))
    at.command("load", "m", model_file(examples), data_dir=(folder := scratch("data")))
    return lambda: at.command("save", "m", scratch("model.mixwell"), data_dir=folder)


def loading(at, examples):
    if at.name == COMMAND:
        return partial(at.command, "load", "m", model_file(examples))
    return partial(at.mw.load, model_file(examples), at.fresh().name, replace=True)


def vocabulary_model(examples):
    """One that, like Mixwell's, knows its features by name."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    return scikit(lambda: [TfidfVectorizer()])(examples).run()


def pickling(examples):
    model, path = vocabulary_model(examples), scratch("model.pickle")
    return lambda: path.write_bytes(pickle.dumps(model))


def unpickling(examples):
    (path := scratch("model.pickle")).write_bytes(pickle.dumps(vocabulary_model(examples)))
    return lambda: pickle.loads(path.read_bytes())


def wabbit_loading(examples):
    from vowpalwabbit import Workspace

    return partial(Workspace, f"-i {wabbit_model(examples)} --quiet")


def wabbit_command(saves):
    def call(examples):
        arguments = f"-i {wabbit_model(examples)} --quiet" + f" -f {scratch('copy.vw')}" * saves
        code = f"import vowpalwabbit; vowpalwabbit.Workspace({arguments!r}).finish()"
        return partial(run_process, sys.executable, "-c", code)

    return call


def with_words(count):
    return inputs.texts(max(count // 20, 10), vocabulary=count)


PYTHON = (
    "Python around the kernels: the example is made flat, checked, and passed through half a dozen of them"
)
FILES = {
    COMMAND: "Start-up: importing numba and gRPC, and loading the compiled kernels",
    "": "Saving mixes, checksums and syncs; a loaded model is checked, indexed and stored by every worker",
}
CASES = [
    *(
        Case(
            f"`predict`, {what}",
            sizes,
            "examples",
            make,
            predicting,
            peers,
            interfaces=LIVE,
            cause=CAUSES | cause,
        )
        for what, sizes, make, peers, cause in [
            ("text", (100, 3000, 30_000), inputs.texts, {"VW": wabbit_predicting}, {}),
            (
                "32 numbers",
                (100, 40_000, 400_000),
                inputs.numbers,
                {"scikit-learn": scikit_predicting()},
                {"": "The peer is one BLAS call; here each value is also checked, standardised and clipped"},
            ),
            (
                "DataFrame",
                (100, 10_000, 100_000),
                inputs.table,
                {"VW": wabbit_predicting, "scikit-learn": scikit_predicting(encoded)},
                {},
            ),
        ]
    ),
    *(
        Case(
            f"`{verb}_one`, median",
            (2, 10, 100),
            "fields",
            one_example,
            single(verb),
            {"River": river_single(verb)} if interface == EMBEDDED else {"gRPC echo": echoed(interface)},
            interfaces=(interface,),
            cause=PYTHON if interface == EMBEDDED else "The echo does nothing, so it is the floor",
        )
        for verb in ("learn", "predict")
        for interface in LIVE
    ),
    *(
        Case(
            f"`{verb}_one` with three rules, median",
            (len(MAIL), None, None),
            "fields",
            lambda _: MAIL,
            single(verb, features=MAIL_RULES),
            interfaces=LIVE,
        )
        for verb in ("learn", "predict")
    ),
    *(
        Case(
            "50 clients, half of them learning",
            (50, 200, 2000),
            "calls",
            int,
            fifty_clients,
            {} if interface == EMBEDDED else {"gRPC echo": fifty_echoes(interface)},
            interfaces=(interface,),
            cause="The echo does nothing, so it is the floor",
        )
        for interface in LIVE
    ),
    Case(
        "`writer`, dicts",
        (100, 5000, 50_000),
        "examples",
        inputs.records,
        writing,
        {"River": river},
        interfaces=LIVE,
        cause=CAUSES,
    ),
    Case("`mix`, text", (100, 3000, 30_000), "examples", inputs.texts, mixing, interfaces=LIVE),
    *(
        Case(
            f"`{verb}`, text",
            (100, 10_000, 100_000),
            "words",
            with_words,
            ours,
            peers,
            {"VW": wabbit_command(verb == "save")},
            (*LIVE, COMMAND),
            cause=FILES,
        )
        for verb, ours, peers in [
            (
                "save",
                saving,
                {"pickle": pickling, "VW": lambda given: partial(wabbit()(given).run().save, scratch("vw"))},
            ),
            ("load", loading, {"pickle": unpickling, "VW": wabbit_loading}),
        ]
    ),
]
