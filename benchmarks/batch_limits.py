"""Products beyond the workers' memory, with skewed work, and with more than 2^31 non-zeros.

python -m benchmarks.batch_limits [memory] [skew] [huge]

`memory` needs Linux and 16 GB of disk, `huge` 20 GB of disk.
"""

import sys
import time

import numpy as np
import scipy.sparse as sp

import mixwell
from benchmarks.clusters import cluster_of
from tests.private_memory import peak_private_bytes

BUDGET = 512 << 20


def verify(product, a, b):
    for start in np.linspace(0, product.shape[0] - 5, 7).astype(int).tolist():
        found, expected = product.rows(start, start + 5), a[start : start + 5] @ b
        assert found.nnz == expected.nnz and abs(found - expected).max() < 1e-4


def memory():
    print(
        "| Strategy | Result / combined budget | Largest private memory / budget | Seconds |\n|---|---|---|---|"
    )
    with cluster_of(2, "--threads", 1, "--memory", BUDGET) as cluster:
        mw = cluster.connect()
        a, b = (mw.generate(2**15, 2**15, 2**-8, seed=seed) for seed in (0, 1))
        for name, setting in {
            "planner": {},
            "outer": {"strategy": "outer"},
            "hash (20, 6, 20)": {"schema": (20, 6, 20), "placement": "hash"},
        }.items():
            with peak_private_bytes([worker.popen.pid for worker in cluster.workers]) as peaks:
                product = mw.multiply(a, b, **setting)
            verify(product, a.get(), b.get())
            ratios = f"{product.nbytes / 2 / BUDGET:.1f}× | {max(peaks.values()) / BUDGET:.2f}×"
            print(f"| {name} | {ratios} | {product.job.seconds:.1f} |", flush=True)
            product.delete()


def skew():
    size = 2**12
    a = sp.random_array((size, size), density=2**-10, format="lil", rng=0)
    a[:, size // 3] = 1
    print("| Product | Strategy | Busiest of 4 workers / mean |\n|---|---|---|")
    with cluster_of(4, "--threads", 1) as cluster:
        mw = cluster.connect()
        a = mw.put(a)
        for name, operands in {"A · Aᵀ": (a, a.T), "Aᵀ · A": (a.T, a), "A · A": (a, a)}.items():
            for strategy in None, "outer":
                job = mw.multiply(*operands, strategy=strategy).job
                work, chosen = list(job.work.values()), strategy or f"planner ({job.plan.strategy})"
                print(f"| {name} | {chosen} | {max(work) / np.mean(work):.2f}× |", flush=True)


def huge():
    with mixwell.connect(memory="2GiB") as mw:
        a, b = (mw.generate(2**16, 2**16, 0.0034, seed=seed, dtype="float32") for seed in (0, 1))
        started = time.perf_counter()
        product = mw.multiply(a, b)
        seconds = time.perf_counter() - started
        verify(product, a.get(), b.get())
        sums = mw.multiply(product, np.ones((2**16, 1), np.float32)).get()
        np.testing.assert_allclose(sums, a.get() @ (b.get() @ np.ones((2**16, 1))), rtol=1e-4)
        print(
            f"{product.nnz:,} non-zeros ({product.nbytes / 1e9:.1f} GB) in {seconds:.0f} s, with a budget of 2 GiB"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["memory", "skew", "huge"]:
        {"memory": memory, "skew": skew, "huge": huge}[part]()
