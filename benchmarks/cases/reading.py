"""Reading files.

Mixwell reads a table a part at a time and checks each part; the peers load it whole. DuckDB stands only
where it comes near pyarrow.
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


TINY_TEXT = {"tiny": "Finding the format, header and column types takes milliseconds"}
CHECKS = TINY_TEXT | {"": "Each part's encoding, lines and quotes are checked, and its texts trimmed"}


def reader(feature, usual, make, ours, peers, cause=CHECKS):
    return Case(
        feature,
        sizes=(min(100, usual // 10), usual, 10 * usual),
        unit="rows",
        make=make,
        ours=lambda _, path: lambda: ours(path),
        peers={name: lambda path, read=read: lambda: read(path) for name, read in peers.items()},
        cause=cause,
    )


def table(feature, usual, make, suffix, peer, cause=CHECKS, **more_peers):
    def file(rows):
        return inputs.table_file(make(rows), suffix)

    return reader(feature, usual, file, examples, {"pyarrow": peer} | more_peers, cause)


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


NUMBERS = TINY_TEXT | {"": "The first 4 MiB are read as text, to settle the columns' types"}
PARQUET = "Each part is checked for infinities and missing values after it is decoded, not meanwhile"
CASES = [
    table("CSV, 32 numbers", 30_000, inputs.numbers, "csv", by_arrow(), NUMBERS, DuckDB=by_duckdb),
    table(
        "CSV, 32 numbers, gzipped",
        6000,
        inputs.numbers,
        "csv.gz",
        by_arrow(),
        NUMBERS,
    ),
    table("CSV, categories, dates and gaps", 150_000, inputs.orders, "csv", by_arrow()),
    table("CSV, quoted posts", 8000, inputs.posts, "csv", by_arrow(has_breaks=True)),
    table(
        "CSV, Cyrillic posts",
        4000,
        lambda n: inputs.posts(n, inputs.CYRILLIC),
        "csv",
        by_arrow(has_breaks=True),
    ),
    reader("CSV, decimal commas", 20_000, german_file, examples, {"pyarrow": by_arrow(";", ",")}, NUMBERS),
    reader(
        "CSV, 10,000 columns",
        50,
        wide_file,
        examples,
        {"pyarrow": by_arrow(block=16 << 20)},
        "Python settles each column's type, at about 0.1 ms a column",
    ),
    table(
        "JSON Lines, 32 numbers", 15_000, inputs.numbers, "jsonl", pyarrow.json.read_json, DuckDB=by_duckdb
    ),
    table("JSON Lines, posts", 8000, inputs.posts, "jsonl", pyarrow.json.read_json),
    table("JSON Lines, nested", 40_000, inputs.nested_orders, "jsonl", pyarrow.json.read_json),
    table("Parquet, 32 numbers", 30_000, inputs.numbers, "parquet", pyarrow.parquet.read_table, PARQUET),
    table(
        "Parquet, categories, dates and gaps",
        150_000,
        inputs.orders,
        "parquet",
        pyarrow.parquet.read_table,
        PARQUET,
    ),
    reader(
        "svmlight",
        5000,
        inputs.svmlight_file,
        lambda path: examples(path, None),
        {"scikit-learn": by_scikit_learn},
    ),
    reader(
        "Edge list, numbers",
        500_000,
        lambda rows: inputs.table_file(inputs.links(rows), "csv", "\t"),
        links,
        {"pyarrow": by_arrow("\t")},
        "The same parser, after a look at the file's first 4 MiB",
    ),
    reader(
        "Edge list, names",
        300_000,
        lambda rows: inputs.table_file(inputs.named_links(rows), "csv"),
        links,
        {"pyarrow": by_arrow()},
    ),
    reader(
        "Matrix as CSV, 32 numbers",
        20_000,
        lambda rows: inputs.table_file(inputs.numbers(rows), "csv"),
        matrix,
        {"pyarrow": lambda path: np.column_stack(by_arrow()(path).columns)},
        NUMBERS,
    ),
    reader(
        "Documents, one a line",
        8000,
        lambda rows: inputs.lines_file(inputs.posts(rows, punctuated=False)["text"].chunk(0), "posts.txt"),
        matrix,
        {"`str.split`": lambda path: path.read_text().split("\n")},
        "Telling prose from a table takes milliseconds",
    ),
    reader(
        "Matrix Market",
        8000,
        saved(scipy.io.mmwrite, "a.mtx", inputs.sparse_rows),
        matrix,
        {"SciPy": lambda path: scipy.io.mmread(path, spmatrix=False)},
        "The same parser, fed through the check of encoding and line ends",
    ),
    reader(
        "NumPy array, summed",
        150_000,
        saved(np.save, "a.npy", dense),
        lambda path: matrix(path).sum(),
        {"NumPy": lambda path: np.load(path).sum()},
        "Mapping a small file costs more than reading it",
    ),
    reader(
        "SciPy `.npz`",
        20_000,
        saved(lambda path, a: sp.save_npz(path, a, compressed=False), "a.npz", inputs.sparse_rows),
        matrix,
        {"SciPy": sp.load_npz},
        "The same call, after a look at what the file holds",
    ),
]
