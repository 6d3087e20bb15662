"""The 99th percentile of predictions while a server mixes, writes checkpoints or runs a job.

A post is due every 4 ms whether or not the last was answered, and its latency counts from then. A client that only
asked again once answered would meet each stall just once. Only the predictions that overlap the work count.
"""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.cases import PROXY, SERVER
from benchmarks.harness import print_row
from benchmarks.online_calls import trained
from benchmarks.online_inputs import newsgroups
from mixwell_server.shelf import is_checkpoint_due

INTERVAL_SECONDS, SAMPLES = 0.004, 500


def p99_during(predict, work, prepare=tuple):
    latencies = []
    with ThreadPoolExecutor(1) as aside:
        while len(latencies) < SAMPLES:
            prepare()
            working, due = aside.submit(work), time.perf_counter()
            while not working.done():
                due += INTERVAL_SECONDS
                time.sleep(max(due - time.perf_counter(), 0))
                predict()
                latencies.append(time.perf_counter() - due)
            working.result()
    return np.percentile(latencies, 99)


def latency(interfaces):
    posts = newsgroups()
    for way in SERVER, PROXY:
        measure(interfaces[way], posts)


def measure(at, posts):
    mw, model = at.mw, trained(at, posts, mix_seconds=3600, mix_examples=10**9)
    reader, texts = mw.model(model.name), itertools.cycle(posts.test_X)

    def predict():
        reader.predict_one(next(texts))

    def report(case, seconds, target):
        ours, peer = f"{seconds * 1e3:.1f} ms", f"idle {idle * 1e3:.1f} ms"
        print_row(
            f"Prediction p99 during {case}, {at.name}", ours, peer, seconds / idle, target, at_most=True
        )

    def mix():
        model.mix()
        while any(map(is_checkpoint_due, folders)):
            time.sleep(0.02)

    folders = [folder for daemon in at.daemons for folder in daemon.folder.glob("*/models/*")]
    idle = p99_during(predict, lambda: time.sleep(2 * SAMPLES * INTERVAL_SECONDS))
    report("mixes and checkpoints", p99_during(predict, mix, lambda: model.train(posts.X, posts.y)), 3)
    assert any((folder / "checkpoint").exists() for folder in folders)

    dense = mw.put(np.random.default_rng(0).standard_normal((3000, 3000), np.float32))
    sparse, documents = mw.generate(2**14, 2**14, density=2**-8), mw.put(posts.X)
    for case, job in (
        ("a dense product", lambda: mw.multiply(dense, dense).delete()),
        ("a sparse product", lambda: mw.multiply(sparse, sparse).delete()),
        ("NMF", lambda: mw.nmf(documents, rank=32)),
    ):
        job()  # loads its kernels
        report(case, p99_during(predict, job), 10)
