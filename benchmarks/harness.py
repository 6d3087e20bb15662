"""What the benchmarks share: the data folder, timing, and the table of ratios."""

import os
import platform
import sys
import time
from importlib.metadata import version
from pathlib import Path


def data_file(relative):
    if "MIXWELL_SHARED" not in os.environ:
        sys.exit("Set MIXWELL_SHARED to the folder of data sets; docs/benchmarks.md lists them.")
    return Path(os.environ["MIXWELL_SHARED"]) / "data" / relative


def best_seconds(work, repeats=3, prepare=lambda: ()):
    """The least time that `work(*prepare())` takes. Compile before calling this."""
    times = []
    for _ in range(repeats):
        arguments = prepare()
        started = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def print_heading(*peers):
    """Names the machine and each peer's version, then begins the table."""
    info = Path("/proc/cpuinfo")
    models = (
        [line.partition(": ")[2] for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    print(
        f"{os.cpu_count()} cores, {models[0] if models else platform.machine()}, Python {platform.python_version()}"
    )
    print(", ".join(f"{peer} {version(peer)}" for peer in ("numba", *peers)))
    print("\n| Case | Mixwell | Peer | Ratio | Target |\n|---|---|---|---|---|")


def print_row(case, ours, peer, ratio, target=None, *, at_most=False):
    """`ours` and `peer` are text. The ratio must reach the target or, with `at_most`, stay within it."""
    goal = ""
    if target is not None:
        goal = f"{'≤' if at_most else '≥'} {target:g}×" + (
            "" if (ratio <= target if at_most else ratio >= target) else " **missed**"
        )
    print(f"| {case} | {ours} | {peer} | {ratio:.2f}× | {goal} |", flush=True)
