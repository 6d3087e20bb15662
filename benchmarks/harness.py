"""What the benchmarks share: folders, processes, timing, and the table of ratios."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

_SCRATCH = tempfile.TemporaryDirectory(prefix="mixwell-bench-")
process_peaks = []  # bytes that each process of `run_process` held at most


def data_file(relative):
    if "MIXWELL_SHARED" not in os.environ:
        sys.exit("Set MIXWELL_SHARED to the folder of data sets; docs/benchmarks.md lists them.")
    return Path(os.environ["MIXWELL_SHARED"]) / "data" / relative


def scratch(name):
    """A path that nothing has used. It lasts until the next input is made."""
    return Path(tempfile.mkdtemp(dir=_SCRATCH.name)) / name


def clear_scratch():
    for folder in Path(_SCRATCH.name).iterdir():
        shutil.rmtree(folder)


def run_process(*command, **variables):
    """Its standard output. GNU time gives the peak of memory; a child of ours would inherit our own peak."""
    done = subprocess.run(
        ["time", "--format=%M", *map(str, command)],
        env=os.environ | variables | {"PYTHONDONTWRITEBYTECODE": ""},  # compilation is left out
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{command}: {done.stderr}"
    process_peaks.append(1024 * int(done.stderr.split()[-1]))
    return done.stdout


def best_seconds(work, repeats=3, prepare=lambda: ()):
    """The least time that `work(*prepare())` takes. Compile before calling this."""
    times = []
    for _ in range(repeats):
        arguments = prepare()
        started = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def machine_and_versions(*peers):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores, {processor[1] if processor else platform.machine()}, "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{peer} {version(peer)}" for peer in ("numba", *peers))
    )


def print_table_head(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def print_cells(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def verdict(ratio, target, *, at_most=False):
    """The ratio must reach the target or, with `at_most`, stay within it."""
    if target is None:
        return ""
    met = ratio <= target if at_most else ratio >= target
    return f"{'≤' if at_most else '≥'} {target:.3g}×" + ("" if met else " **missed**")


def print_heading(*peers):
    """Names the machine and each peer's version, then begins the table."""
    print(machine_and_versions(*peers))
    print_table_head("Case", "Mixwell", "Peer", "Ratio", "Target")


def print_row(case, ours, peer, ratio, target=None, *, at_most=False):
    print_cells(case, ours, peer, f"{ratio:.2f}×", verdict(ratio, target, at_most=at_most))
