"""From files and single examples to a model, beside the peers: `python -m benchmarks.files [CASE…]`.

Commands are timed whole, from the start of their process to its end.
"""

import contextlib
import gzip
import re
import subprocess
import sys
import time

import duckdb
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
from river import linear_model

from benchmarks.harness import best_seconds, data_file, print_heading, print_row
from benchmarks.online import Bench, newsgroups
from mixwell.readers.examples import ExampleFile
from tests.processes import MIXWELL


def dense_table(rows):
    X = np.random.default_rng(0).normal(size=(rows, 32)).round(5)
    return pa.table(
        {f"f{n}": X[:, n] for n in range(32)} | {"label": np.where(X[:, :4].sum(axis=1) > 0, 1, -1)}
    )


def saved(table, path, options=""):
    duckdb.from_arrow(table).query("rows", f"COPY rows TO '{path}' {options}")
    return path


def reading(bench):
    """Into typed columns, a part at a time."""
    dense = dense_table(400_000)
    posts = pa.concat_tables([pa.table(dict(zip(("text", "label"), newsgroups("train"), strict=True)))] * 8)
    for what, table, rows in ("32 numbers", dense, 15_000), ("posts", posts, 3000):
        for suffix, peer in (
            ("csv", pd.read_csv),
            ("jsonl", lambda *a, **k: pd.read_json(*a, lines=True, **k)),
        ):
            path = saved(table, bench.folder / f"table.{suffix}")

            def ours(path=path, table=table):
                with ExampleFile(path, "label") as file:
                    assert sum(chunk.rows for chunk in file.chunks()) == len(table)

            def theirs(path=path, peer=peer, rows=rows, table=table):
                assert sum(map(len, peer(path, chunksize=rows))) == len(table)

            rates = [path.stat().st_size / 1e6 / best_seconds(work, 2) for work in (ours, theirs)]
            print_row(
                f"Read {what}, {suffix}",
                f"{rates[0]:,.0f} MB/s",
                f"pandas {rates[1]:,.0f} MB/s",
                rates[0] / rates[1],
            )


def run(*command):
    """Seconds, and the peak of memory in MB."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0, command
    return time.perf_counter() - started, peak / 1e6


def train_beside_wabbit(bench, case, path, wabbit_text, options, times):
    """Vowpal Wabbit gets its own format, with its text already cut into words."""
    (own_format := bench.folder / "data.vw").write_text(wabbit_text * times)
    arguments = f"-d {own_format} --quiet -f {own_format}.model {options}"
    program = f"import vowpalwabbit; vowpalwabbit.Workspace({arguments!r}).finish()"
    theirs = run(sys.executable, "-c", program)[0]
    ours, peak = min(
        run(*MIXWELL, "train", "m", path, "--label", "label", "--data-dir", bench.folder / f"{case}{attempt}")
        for attempt in range(2)
    )
    size = path.stat().st_size / 1e6
    print_row(
        f"`train`, {case}, {size:,.0f} MB",
        f"{ours:.1f} s, {peak:,.0f} MB",
        f"VW {theirs:.1f} s",
        theirs / ours,
    )


def posts(bench, times=20):
    texts, labels = newsgroups("train")
    number = {label: position for position, label in enumerate(sorted(set(labels)), 1)}
    words = (" ".join(re.findall(r"\w+", text.lower())) for text in texts)
    lines = "".join(f"{number[label]} | {text}\n" for label, text in zip(labels, words, strict=True))
    (path := bench.folder / "posts.jsonl").write_bytes(
        gzip.decompress(data_file("text/20news-train.jsonl.gz").read_bytes()) * times
    )
    train_beside_wabbit(bench, f"20 Newsgroups × {times}, jsonl", path, lines, "--oaa 20", times)


def numbers(bench, times=40):
    table = dense_table(50_000)
    lines = "".join(
        f"{row.pop('label')} | {' '.join(f'{name}:{value}' for name, value in row.items())}\n"
        for row in table.to_pylist()
    )
    path = saved(pa.concat_tables([table] * times), bench.folder / "numbers.csv")
    train_beside_wabbit(bench, f"{times * len(table):,} × 32 numbers, csv", path, lines, "--binary", times)


def writer(bench, count=300_000):
    """River gets the category as a feature of its own, and learns in this process."""
    random = np.random.default_rng(0)
    values, towns = random.normal(size=(count, 4)).tolist(), random.integers(50, size=count).tolist()
    rows = [
        dict(zip("abcd", row, strict=True), town=f"t{town}") for row, town in zip(values, towns, strict=True)
    ]
    labels = [row["a"] > row["b"] for row in rows]

    def ours(model):
        with model.writer() as w:
            for x, y in zip(rows, labels, strict=True):
                w.add(x, y)
        assert model.mix().examples == count

    encoded = [
        dict(zip("abcd", row, strict=True)) | {f"t{town}": 1} for row, town in zip(values, towns, strict=True)
    ]

    def theirs():
        model = linear_model.PAClassifier()
        for x, y in zip(encoded, labels, strict=True):
            model.learn_one(x, y)

    rate = count / best_seconds(ours, 3, lambda: (bench.fresh(bench.proxy),))
    peer = count / best_seconds(theirs, 1)
    print_row("`writer`, dicts of 5 fields, proxy", f"{rate:,.0f}/s", f"River {peer:,.0f}/s", rate / peer)


CASES = {case.__name__: case for case in (reading, posts, numbers, writer)}

if __name__ == "__main__":
    print_heading("duckdb", "pandas", "vowpalwabbit", "river")
    with contextlib.ExitStack() as stack:
        bench = Bench(stack)
        for name in sys.argv[1:] or CASES:
            CASES[name](bench)
