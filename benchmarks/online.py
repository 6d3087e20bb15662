"""Online learning beside Vowpal Wabbit, scikit-learn and bare gRPC: `python -m benchmarks.online [CASE…]`.

Servers are separate processes behind a real ZooKeeper, with their journals on disk.
"""

import contextlib
import functools
import gzip
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import vowpalwabbit
from sklearn.linear_model import SGDClassifier

import mixwell
from benchmarks import echo
from benchmarks.harness import best_seconds, data_file, print_heading, print_row
from mixwell_core.online.warm_up import warm_up
from tests.processes import Cluster, Daemon, ZooKeeper


class Bench:
    def __init__(self, stack):
        self.stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.embedded = stack.enter_context(mixwell.connect())
        self._names = itertools.count()

    @functools.cached_property
    def cluster(self):
        zookeeper = ZooKeeper(self.folder / "zookeeper")
        self.stack.callback(zookeeper.kill)
        return self.stack.enter_context(Cluster(zookeeper.ready().address, self.folder, workers=2))

    @functools.cached_property
    def proxy(self):
        return self.cluster.connect()

    def fresh(self, mw, **settings):
        for name in mw.models():
            mw.drop(name)
        return mw.classifier(f"model-{next(self._names)}", **settings)

    def train(self, mw, X, y, test, **settings):
        """Examples a second, the final mix included on a cluster, and the accuracy."""
        models = []

        def prepare():
            models.append(self.fresh(mw, **settings))
            return (models[-1],)

        def work(model):
            model.train(X, y)
            if mw is not self.embedded:
                model.mix()

        rate = len(y) / best_seconds(work, 5, prepare)
        assert models[-1].info().examples == len(y)
        return rate, np.mean(models[-1].predict(test[0]) == np.array(test[1]))

    def wabbit(self, lines, test_lines, test_labels, options, times=1):
        """Vowpal Wabbit reads its own format from a file, with its parser on a second thread."""
        data = self.folder / "data.vw"
        data.write_text("".join(lines) * times)
        learners = []

        def work():
            learners.append(vowpalwabbit.Workspace(f"-d {data} --quiet {options}"))

        rate = times * len(lines) / best_seconds(work, 2)
        return rate, np.mean(
            [learners[-1].predict(line) == label for line, label in zip(test_lines, test_labels, strict=True)]
        )


def compare(case, ours, peer_name, peer, target):
    texts = [f"{rate:,.0f}/s ({accuracy:.1%})" for rate, accuracy in (ours, peer)]
    print_row(case, texts[0], f"{peer_name} {texts[1]}", ours[0] / peer[0], target)


def newsgroups(part):
    with gzip.open(data_file(f"text/20news-{part}.jsonl.gz"), "rt") as file:
        posts = [json.loads(line) for line in file]
    return [post["text"] for post in posts], [post["label"] for post in posts]


def text(bench):
    (X, y), test = newsgroups("train"), newsgroups("test")
    number = {label: position for position, label in enumerate(sorted(set(y)), 1)}
    words = [[" ".join(re.findall(r"\w+", post.lower())) for post in posts] for posts in (X, test[0])]
    lines = [f"{number[label]} | {post}\n" for label, post in zip(y, words[0], strict=True)]
    tests = [f"| {post}" for post in words[1]], [number[label] for label in test[1]]
    for case, mw, times, target in ("embedded", bench.embedded, 1, 3), ("× 10, proxy", bench.proxy, 10, 2):
        ours = bench.train(mw, X * times, y * times, test)
        # Its default table of 2^18 weights fits the cache, but 20 labels collide in it.
        for bits in 24, 18:
            peer = bench.wabbit(lines, *tests, f"--oaa 20 -b {bits}", times)
            compare(f"20 Newsgroups {case}", ours, f"VW `-b {bits}`", peer, target)

    model = bench.fresh(bench.proxy)
    started = time.monotonic()
    while time.monotonic() - started < 8:
        model.train(X, y)
    share = max(replica.mix_seconds for replica in model.info().replicas) / (time.monotonic() - started)
    print_row("A busy worker's time spent mixing", f"{share:.1%}", "limit 15%", share / 0.15, 1, at_most=True)
    memory = max(psutil.Process(worker.popen.pid).memory_info().rss for worker in bench.cluster.workers) / 1e6
    print_row(
        "Its resident memory after all that",
        f"{memory:.0f} MB",
        "limit 400 MB",
        memory / 400,
        1,
        at_most=True,
    )


def dense(bench):
    for width, rows in (32, 1_000_000), (1024, 40_000):
        random = np.random.default_rng(0)
        X = random.standard_normal((rows + 2000, width), np.float32)
        y = np.where(X @ random.standard_normal(width) + random.standard_normal(len(X)) > 0, 1, -1)
        X, y, test = X[:rows], y[:rows], (X[rows:], y[rows:])

        learners = []

        def scikit(X=X, y=y, learners=learners):
            learners.append(SGDClassifier(penalty=None, learning_rate="pa1", eta0=1.0, shuffle=False))
            learners[-1].partial_fit(X, y, classes=[-1, 1])

        peer = rows / best_seconds(scikit, 5), learners[-1].score(*test)
        compare(
            f"{width} dense features, PA, embedded",
            bench.train(bench.embedded, X, y, test, method="pa"),
            "scikit-learn",
            peer,
            1,
        )

        pattern = "| " + " ".join(f"{column}:%.4f" for column in range(width))
        lines = [f"{label} {pattern % tuple(row)}\n" for label, row in zip(y[: rows // 5], X, strict=False)]
        peer = bench.wabbit(lines, [pattern % tuple(row) for row in test[0]], test[1], "--binary", times=5)
        compare(f"{width} dense features, AROW, proxy", bench.train(bench.proxy, X, y, test), "VW", peer, 3)


def median_seconds(*calls):
    """Taken in turns, so that each call meets the same weather."""
    times = [[] for _ in calls]
    for _ in range(10):
        for call, own in zip(calls, times, strict=True):
            for _ in range(200):
                started = time.perf_counter()
                call()
                own.append(time.perf_counter() - started)
    return [statistics.median(own) for own in times]


def single(bench):
    def start_echo(*upstream):
        process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.echo", *upstream], stdout=subprocess.PIPE, text=True
        )
        bench.stack.callback(process.kill)
        return process.stdout.readline().strip()

    lone = Daemon("server", bench.folder / "lone")
    bench.stack.callback(lone.kill)
    direct = start_echo()
    event = {"amount": 12.5, "hour": 14.0, "country": "DE", "note": "second order this week"}
    for way, mw, address in (
        ("lone server", mixwell.connect(lone.ready().address), direct),
        ("proxy", bench.proxy, start_echo(direct)),
    ):
        model, labels = bench.fresh(mw), itertools.cycle("aab")
        floor, learning, predicting = median_seconds(
            functools.partial(echo.caller(address), bytes(200)),
            lambda model=model, labels=labels: model.learn_one(event, next(labels)),
            functools.partial(model.predict_one, event),
        )
        for verb, seconds in ("learn_one", learning), ("predict_one", predicting):
            print_row(
                f"`{verb}`, {way}, median",
                f"{seconds * 1e6:.0f} µs",
                f"echo {floor * 1e6:.0f} µs",
                seconds / floor,
                1.5,
                at_most=True,
            )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (text, dense, single)}
    warm_up()
    print_heading("vowpalwabbit", "scikit-learn", "grpcio")
    with contextlib.ExitStack() as stack:
        bench = Bench(stack)
        for name in sys.argv[1:] or cases:
            cases[name](bench)
