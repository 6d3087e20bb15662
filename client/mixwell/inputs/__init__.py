"""Checks a user's examples whole, then cuts them into flat batches."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from mixwell.inputs import matrices, records, tables
from mixwell_core.errors import InvalidInput
from mixwell_core.examples import Examples


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` that does not import a library which the user has not imported.

    `import_module` waits if another thread is half-way through importing it.
    """
    return module in sys.modules and isinstance(value, getattr(import_module(module), name))


def _is_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and import_module("scipy.sparse").issparse(value)


def batches_of(X: Any, pieces: int = 1) -> tuple[int, Iterator[Examples]]:
    """The number of rows, and about `pieces` batches or more. Any fault in X is raised before the first is made."""
    if isinstance(X, str | bytes | Mapping) or not (
        isinstance(X, Iterable) or hasattr(X, "__arrow_c_stream__")
    ):
        raise InvalidInput(
            f"X is a {type(X).__name__}, but must hold many examples: a list of strings or dicts, a table or a "
            "matrix. For a single example, use learn_one or predict_one"
        )
    if _is_sparse(X):
        return matrices.sparse_batches(X, pieces)
    if hasattr(X, "columns") or is_instance(X, "pyarrow", "RecordBatchReader"):
        return tables.table_batches(X, pieces)
    if isinstance(X, np.ndarray) and (X.ndim != 1 or X.dtype.kind not in "OUT"):
        return matrices.array_batches(X, pieces)
    rows = as_list(X)
    first = next((row for row in rows if not records.is_missing(row)), "")
    if isinstance(first, str):
        return records.document_batches(rows, pieces)
    if isinstance(first, Mapping):
        return records.record_batches(rows, pieces)
    return matrices.array_batches(rows, pieces)


def batch_of_one(x: Any) -> Examples:
    if isinstance(x, str):
        return records.one_document(x)
    if type(x) is dict or isinstance(x, Mapping):
        return records.records([x], 0)
    if is_instance(x, "pandas", "Series"):
        return records.records([x.to_dict()], 0)
    if _is_sparse(x):
        rows, batches = matrices.sparse_batches(x.reshape(1, -1) if x.ndim == 1 else x)
    else:
        rows, batches = batches_of(x if hasattr(x, "columns") or getattr(x, "ndim", 1) == 2 else [x])
    if rows != 1:
        raise InvalidInput(f"x holds {rows} examples instead of one")
    return next(batches)


def as_list(values: Any) -> list[Any]:
    """With Python's own scalars, where the values were NumPy's, pandas's or Arrow's."""
    if isinstance(values, list):
        return values
    for conversion in "to_pylist", "tolist", "to_list":
        if hasattr(values, conversion):
            return list(getattr(values, conversion)())
    return list(values)
