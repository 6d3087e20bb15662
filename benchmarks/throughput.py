"""Draws one server's training throughput against features and client threads: `python -m benchmarks.throughput`."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.cases import SERVER
from benchmarks.clusters import Interface
from benchmarks.harness import best_seconds, machine_and_versions
from benchmarks.online_inputs import numbers

FEATURES, THREADS, CELLS = (32, 64, 128, 256, 512, 1024), (1, 2, 4, 8), 1 << 24
PICTURE = Path(__file__).parents[1] / "docs" / "throughput.png"


def examples_a_second(at, examples, threads):
    def work(model):
        with ThreadPoolExecutor(threads) as clients:
            list(
                clients.map(
                    model.train, np.array_split(examples.X, threads), np.array_split(examples.y, threads)
                )
            )

    return len(examples.y) / best_seconds(work, 4, lambda: (at.fresh(),))


if __name__ == "__main__":
    print(machine_and_versions("grpcio"))
    with contextlib.ExitStack() as stack:
        at = Interface(SERVER, stack)
        inputs = [numbers(CELLS // width, width) for width in FEATURES]
        rates = {threads: [examples_a_second(at, given, threads) for given in inputs] for threads in THREADS}
    axes = (figure := Figure((6.4, 4), layout="constrained")).subplots()
    for threads, line in rates.items():
        axes.loglog(FEATURES, line, "o-", label=str(threads))
        print(f"{threads} threads:", ", ".join(f"{rate:,.0f}/s" for rate in line))
    axes.set(
        xlabel="Features (float32)", ylabel="Examples a second", title="One server learning AROW, journal on"
    )
    axes.set_xticks(FEATURES, map(str, FEATURES))
    axes.set_xticks([], minor=True)
    axes.grid(which="both", alpha=0.3)
    axes.legend(title="Client threads")
    figure.savefig(PICTURE, dpi=110)
