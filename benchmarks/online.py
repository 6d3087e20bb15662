"""The online speed targets: `python -m benchmarks.online [text] [dense] [single] [latency]`.

Servers are separate processes behind a real ZooKeeper, with their journals on disk.
"""

import contextlib
import dataclasses
import functools
import itertools
import statistics
import sys
import time

import numpy as np
import psutil

from benchmarks import echo
from benchmarks.cases import EMBEDDED, PROXY, SERVER
from benchmarks.clusters import Interface
from benchmarks.harness import print_heading, print_row
from benchmarks.latency import latency
from benchmarks.measuring import time_call
from benchmarks.online_calls import scikit, training, wabbit
from benchmarks.online_inputs import newsgroups, numbers
from mixwell.features import Words


def rate(call, examples, runs):
    timing = time_call(dataclasses.replace(call, least_runs=runs))
    return examples / timing.seconds, timing.quality


def our_rate(at, examples, **settings):
    """On a cluster, the final mix is included."""
    return rate(training(at.name == PROXY, **settings)(at, examples), len(examples.y), 5)


def compare(case, ours, peer_name, peer, target=None):
    texts = [f"{speed:,.0f}/s ({quality})" for speed, quality in (ours, peer)]
    print_row(case, texts[0], f"{peer_name} {texts[1]}", ours[0] / peer[0], target)


def text(at):
    posts = newsgroups()
    for case, way, times, target in ("embedded", EMBEDDED, 1, 3), ("× 10, proxy", PROXY, 10, 2):
        ours = our_rate(at[way], dataclasses.replace(posts, X=posts.X * times, y=np.tile(posts.y, times)))
        # Its default table of 2^18 weights fits the cache, but 20 labels collide in it.
        for bits in 24, 18:
            peer = rate(wabbit(f"-b {bits}", times)(posts), times * len(posts.y), 2)
            compare(f"20 Newsgroups {case}", ours, f"VW `-b {bits}`", peer, target)

    model, started = at[PROXY].fresh(), time.monotonic()
    while time.monotonic() - started < 8:
        model.train(posts.X, posts.y)
    share = max(replica.mix_seconds for replica in model.info().replicas) / (time.monotonic() - started)
    print_row("A busy worker's time spent mixing", f"{share:.1%}", "limit 15%", share / 0.15, 1, at_most=True)
    workers = [psutil.Process(daemon.popen.pid) for daemon in at[PROXY].daemons if daemon.role == "server"]
    memory = max(worker.memory_info().rss for worker in workers) / 1e6
    print_row(
        "Its resident memory after that", f"{memory:.0f} MB", "limit 400 MB", memory / 400, 1, at_most=True
    )

    peer = rate(wabbit("--ngram 2 -b 22")(posts), len(posts.y), 2)
    for way in EMBEDDED, PROXY:
        compare(
            f"20 Newsgroups with word pairs, {way}",
            our_rate(at[way], posts, features=Words(max_n=2)),
            "VW",
            peer,
        )


def dense(at):
    for width, rows in (32, 1_000_000), (1024, 40_000):
        examples = numbers(rows, width)
        ours, peer = our_rate(at[EMBEDDED], examples, method="pa"), rate(scikit()(examples), rows, 5)
        compare(f"{width} dense features, PA, embedded", ours, "scikit-learn", peer, 1)
        fifth = dataclasses.replace(examples, X=examples.X[: rows // 5], y=examples.y[: rows // 5])
        peer = rate(wabbit(times=5)(fifth), rows, 2)
        compare(f"{width} dense features, AROW, proxy", our_rate(at[PROXY], examples), "VW", peer, 3)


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


def single(at):
    event = {"amount": 12.5, "hour": 14.0, "country": "DE", "note": "second order this week"}
    for way in SERVER, PROXY:
        model, labels = at[way].fresh(), itertools.cycle("aab")
        floor, learning, predicting = median_seconds(
            functools.partial(echo.caller(echo.address(way == PROXY)), bytes(200)),
            lambda model=model, labels=labels: model.learn_one(event, next(labels)),
            functools.partial(model.predict_one, event),
        )
        for verb, seconds in ("learn_one", learning), ("predict_one", predicting):
            ours, peer = f"{seconds * 1e6:.0f} µs", f"echo {floor * 1e6:.0f} µs"
            print_row(f"`{verb}`, {way}, median", ours, peer, seconds / floor, 1.5, at_most=True)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (text, dense, single, latency)}
    print_heading("vowpalwabbit", "scikit-learn", "grpcio")
    with contextlib.ExitStack() as stack:
        interfaces = {name: Interface(name, stack) for name in (EMBEDDED, SERVER, PROXY)}
        for name in sys.argv[1:] or cases:
            cases[name](interfaces)
