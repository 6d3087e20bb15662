"""Reading files.

Mixwell reads a table a part at a time and checks each part; the peers load it whole.
"""

import duckdb
import numpy as np
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import scipy.io
import scipy.sparse as sp

from benchmarks import file_inputs as inputs
from benchmarks.cases import Case
from benchmarks.harness import scratch
from mixwell.iterative.edges import Columns
from mixwell.readers import edge_lists
from mixwell.readers.examples import ExampleFile
from mixwell.readers.matrices import read_matrix
from mixwell.readers.options import ReadOptions

PEERS = ["pyarrow", "duckdb", "scikit-learn", "scipy", "numpy"]


def examples(path, label="label"):
    with ExampleFile(path, label) as file:
        return sum(chunk.rows for chunk in file.chunks())


def matrix(path):
    return read_matrix(str(path), ReadOptions(), None, None)


def links(path):
    return edge_lists.read(path, Columns(), {})


def by_duckdb(path):
    return duckdb.sql(f"FROM '{path}'").to_arrow_table()


def by_arrow(delimiter=",", decimal=".", has_breaks=False, block=1 << 20):
    return lambda path: pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=block),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_breaks),
        pyarrow.csv.ConvertOptions(decimal_point=decimal),
    )


def by_scikit_learn(path):
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(path)


def reader(feature, usual, make, ours, peers, cause="", unit="rows"):
    return Case(
        feature,
        sizes=(min(100, usual // 10), usual, 10 * usual),
        unit=unit,
        make=make,
        ours=lambda _, path: lambda: ours(path),
        peers={name: lambda path, read=read: lambda: read(path) for name, read in peers.items()},
        cause={"tiny": "Finding the format, header and column types takes milliseconds", "": cause},
    )


def table(feature, usual, make, suffix, peer, cause=""):
    peers = {"pyarrow": peer, "DuckDB": by_duckdb}
    return reader(feature, usual, lambda rows: inputs.table_file(make(rows), suffix), examples, peers, cause)


def german_file(rows):
    path = inputs.table_file(inputs.numbers(rows), "csv", ";")
    path.write_bytes(path.read_bytes().replace(b".", b","))
    return path


def wide_file(rows):
    pyarrow.csv.write_csv(inputs.numbers(rows, 10_000), path := scratch("wide.csv"))
    return path


def saved(save, name, make):
    def write(rows):
        save(path := scratch(name), make(rows))
        return path

    return write


def dense(rows):
    return np.random.default_rng(7).normal(size=(rows, 32))


CASES = [
    table("CSV, 32 numbers", 40_000, inputs.numbers, "csv", by_arrow()),
    table("CSV, 32 numbers, gzipped", 10_000, inputs.numbers, "csv.gz", by_arrow()),
    table("CSV, categories, dates and gaps", 200_000, inputs.orders, "csv", by_arrow()),
    table("CSV, quoted posts", 10_000, inputs.posts, "csv", by_arrow(has_breaks=True)),
    table(
        "CSV, Cyrillic posts",
        5000,
        lambda n: inputs.posts(n, inputs.CYRILLIC),
        "csv",
        by_arrow(has_breaks=True),
    ),
    reader("CSV, decimal commas", 40_000, german_file, examples, {"pyarrow": by_arrow(";", ",")}),
    reader("CSV, 10,000 columns", 100, wide_file, examples, {"pyarrow": by_arrow(block=16 << 20)}),
    table("JSON Lines, 32 numbers", 20_000, inputs.numbers, "jsonl", pyarrow.json.read_json),
    table("JSON Lines, posts", 10_000, inputs.posts, "jsonl", pyarrow.json.read_json),
    table("JSON Lines, nested", 40_000, inputs.nested_orders, "jsonl", pyarrow.json.read_json),
    table("Parquet, 32 numbers", 40_000, inputs.numbers, "parquet", pyarrow.parquet.read_table),
    table(
        "Parquet, categories, dates and gaps", 200_000, inputs.orders, "parquet", pyarrow.parquet.read_table
    ),
    reader(
        "svmlight",
        8000,
        inputs.svmlight_file,
        lambda path: examples(path, None),
        {"scikit-learn": by_scikit_learn},
    ),
    reader(
        "Edge list, numbers",
        1_000_000,
        lambda rows: inputs.table_file(inputs.links(rows), "csv", "\t"),
        links,
        {"pyarrow": by_arrow("\t"), "DuckDB": by_duckdb},
    ),
    reader(
        "Edge list, names",
        400_000,
        lambda rows: inputs.table_file(inputs.named_links(rows), "csv"),
        links,
        {"pyarrow": by_arrow(), "DuckDB": by_duckdb},
    ),
    reader(
        "Matrix as CSV, 32 numbers",
        40_000,
        lambda rows: inputs.table_file(inputs.numbers(rows), "csv"),
        matrix,
        {"pyarrow": lambda path: np.column_stack(by_arrow()(path).columns)},
    ),
    reader(
        "Documents, one a line",
        10_000,
        lambda rows: inputs.lines_file(inputs.posts(rows, punctuated=False)["text"].chunk(0), "posts.txt"),
        matrix,
        {"`readlines`": lambda path: path.read_text().split("\n")},
    ),
    reader(
        "Matrix Market",
        10_000,
        saved(scipy.io.mmwrite, "a.mtx", inputs.sparse_rows),
        matrix,
        {"SciPy": lambda path: scipy.io.mmread(path, spmatrix=False)},
    ),
    reader(
        "NumPy array, summed",
        40_000,
        saved(np.save, "a.npy", dense),
        lambda path: matrix(path).sum(),
        {"NumPy": lambda path: np.load(path).sum()},
    ),
    reader(
        "SciPy `.npz`",
        20_000,
        saved(lambda path, a: sp.save_npz(path, a, compressed=False), "a.npz", inputs.sparse_rows),
        matrix,
        {"SciPy": sp.load_npz},
    ),
]
