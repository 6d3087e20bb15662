"""Seeded tables, and files in each format that Mixwell reads."""

import functools

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse as sp

from benchmarks.harness import scratch

LATIN, CYRILLIC = "abcdefghijklmnoprstuvwy", "абвгдежзиклмнопрстуфхшя"
TOPICS = 20
_WORDS = 50_000


def joined(values, counts, separator):
    """Each row takes the next of its `counts` from the `values`."""
    offsets = np.append(0, np.cumsum(np.asarray(counts)))
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, values), separator)


def spelt(*parts):
    """Columns and constant strings, side by side as one text."""
    columns = (part if isinstance(part, str) else pc.cast(part, pa.string()) for part in parts)
    return pc.binary_join_element_wise(*columns, "")


@functools.cache
def vocabulary(letters=LATIN):
    random = np.random.default_rng(1)
    lengths = random.integers(2, 10, _WORDS)
    return joined(
        pa.array(list(letters)).take(random.integers(len(letters), size=lengths.sum())), lengths, ""
    )


def numbers(rows, width=32):
    X = np.random.default_rng(2).normal(size=(width, rows)).round(5)
    return pa.table({f"f{n}": X[n] for n in range(width)} | {"label": np.where(X[:4].sum(axis=0) > 0, 1, -1)})


def posts(rows, letters=LATIN, punctuated=True):
    """About 150 words of Zipf frequencies, a tenth of them from the ranking of the post's own topic."""
    random = np.random.default_rng(3)
    topics, lengths = random.integers(TOPICS, size=rows), random.integers(10, 290, rows)
    ranks = (_WORDS ** random.random(lengths.sum(), np.float32)).astype(np.int32)
    shifts = np.repeat(1000 * (topics + 1), lengths) * (random.random(len(ranks), np.float32) < 0.1)
    words = vocabulary(letters).to_pylist()
    if punctuated:
        words[5], words[9], words[40] = f"{words[5]},", f"{words[9]}.\n", f'"{words[40]}"'
    return pa.table(
        {"text": joined(pa.array(words).take((ranks + shifts) % _WORDS), lengths, " "), "label": topics + 1}
    )


def orders(rows):
    """A business table: categories, a date, a truth value, whole numbers and a column with gaps."""
    random, words = np.random.default_rng(4), vocabulary()
    seconds = 1_600_000_000 + random.integers(100_000_000, size=rows)
    return pa.table(
        {
            "town": words.take(random.integers(300, size=rows)),
            "product": words.take(random.integers(20_000, size=rows)),
            "placed": seconds.astype("datetime64[s]"),
            "gift": random.random(rows) < 0.1,
            "items": random.integers(1, 20, rows),
            "price": pa.array(random.lognormal(3, 1, rows).round(2), mask=random.random(rows) < 0.05),
            "label": pa.array(["kept", "returned"]).take(random.integers(2, size=rows)),
        }
    )


def nested_orders(rows):
    flat = orders(rows)
    item = pa.StructArray.from_arrays(
        [flat[name].chunk(0) for name in ("product", "items")], ["name", "count"]
    )
    return flat.select(["town", "price", "label"]).append_column("item", item)


def links(rows):
    random, nodes = np.random.default_rng(5), max(rows // 16, 10)
    targets = (nodes * random.random(rows) ** 3).astype(np.int64)
    return pa.table({"source": np.sort(random.integers(nodes, size=rows)), "target": targets})


def named_links(rows):
    ends = links(rows)
    return pa.table({name: spelt("page/", ends[name]) for name in ends.column_names})


def sparse_rows(rows, per_row=40):
    random, steps = np.random.default_rng(6), 2000
    columns = np.cumsum(random.integers(1, steps, (rows, per_row), np.int32), axis=1, dtype=np.int32)
    values = random.random(rows * per_row).round(4) + 1
    return sp.csr_array((values, columns.ravel(), np.arange(rows + 1) * per_row), (rows, per_row * steps))


def table_file(table, suffix, delimiter=","):
    """As CSV, JSON Lines or Parquet, and gzipped, by its suffix. CSV has quotes only where it needs them."""
    path = scratch(f"table.{suffix}")
    if suffix == "parquet":
        pyarrow.parquet.write_table(table, path)
    else:
        options = f"DELIMITER '{delimiter}'" if "csv" in suffix else "FORMAT json"
        duckdb.from_arrow(table).query("rows", f"COPY rows TO '{path}' ({options})")
    return path


def lines_file(lines, name):
    (path := scratch(name)).write_bytes(joined(lines, [len(lines)], "\n")[0].as_buffer().to_pybytes() + b"\n")
    return path


def svmlight_file(rows):
    X = sparse_rows(rows)
    pairs = joined(spelt(X.indices, ":", X.data.round(4)), np.diff(X.indptr), " ")
    return lines_file(spelt(np.where(X.data[::40] > 1.5, 1, -1), " ", pairs), "rows.svm")
