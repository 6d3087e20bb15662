"""DataFrames and Arrow tables as batches, column by column."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from mixwell.inputs.cuts import cuts_by_size
from mixwell.inputs.records import record_batches
from mixwell_core.errors import InvalidInput
from mixwell_core.examples import NO_BLOCK, NO_CELLS, Cells, Examples, Fields, Layout, frozen
from mixwell_core.features.patterns import from_arrow

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def table_batches(X: Any, pieces: int = 1) -> tuple[int, Iterator[Examples]]:
    import pyarrow as pa

    is_pandas = hasattr(X, "iloc")
    if not is_pandas:
        X = pa.table(X)
    names = [str(name) for name in (X.columns if is_pandas else X.column_names)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidInput(f"the column {repeated[0]!r} appears more than once")
    try:
        columns = [pa.array(column, from_pandas=True) for _, column in X.items()] if is_pandas else X.columns
        flat = {name: _flat(column) for name, column in zip(names, columns, strict=True)}
    except (pa.ArrowException, UnicodeError, OverflowError):  # mixed or nested values are taken one by one
        return record_batches(_as_records(X) if is_pandas else X.to_pylist(), pieces, Layout.TABLE)
    numbers = {name: column for name, column in flat.items() if isinstance(column, np.ndarray)}
    texts = {name: column for name, column in flat.items() if name not in numbers}

    row_bytes = np.full(len(X), 8 * len(numbers) + 20 * len(texts))
    for column in texts.values():
        row_bytes += np.diff(from_arrow(column).offsets)
    batches = []
    for start, stop in cuts_by_size(row_bytes, pieces):
        block = _block([column[start:stop] for column in numbers.values()])
        cells = _cells([column[start:stop] for column in texts.values()], len(numbers))
        batches.append(Fields(stop - start, Layout.TABLE, (*numbers, *texts), block, cells))
        batches[-1].check(start)
    return len(X), iter(batches)


def _as_records(frame: Any) -> list[dict[Any, Any]]:
    """A categorical column stays text, as it is in a table of plain columns."""
    categorical = {name: "string" for name, kind in frame.dtypes.items() if kind == "category"}
    return list(frame.astype(categorical).to_dict("records"))


def _flat(column: Any) -> Any:
    """Numbers as a NumPy array with NaN for gaps, or text as an Arrow array with empty strings for them."""
    import pyarrow as pa

    kind = column.type
    if kind in (pa.string(), pa.large_string(), pa.string_view()) or pa.types.is_dictionary(kind):
        texts = column.cast(pa.large_string()).fill_null("")
        return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    if pa.types.is_date(kind):
        return _flat(column.cast(pa.timestamp("s")))
    if pa.types.is_temporal(kind) and hasattr(kind, "unit"):
        return _flat(column.cast(pa.int64() if kind.bit_width == 64 else pa.int32())) / _PER_SECOND[kind.unit]
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        raise pa.ArrowInvalid("bytes are neither text nor numbers")
    return column.cast(kind if kind == pa.float32() else pa.float64(), safe=False).to_numpy(
        zero_copy_only=False
    )


def _block(columns: list[np.ndarray]) -> np.ndarray:
    if not columns:
        return NO_BLOCK
    by_column = np.array(columns)
    return frozen(by_column.T, by_column.dtype)


def _cells(columns: list[Any], first_field: int) -> Cells:
    import pyarrow as pa

    if not columns:
        return NO_CELLS
    rows, width = len(columns[0]), len(columns)
    by_row = np.arange(rows * width).reshape(width, rows).T.ravel()
    return Cells(
        frozen(np.arange(rows + 1) * width, np.int64),
        frozen(np.tile(np.arange(width) + first_field, rows), np.uint32),
        frozen(np.full(rows * width, np.nan), np.float64),
        from_arrow(columns[0] if width == 1 else pa.concat_arrays(columns).take(by_row)),
    )
