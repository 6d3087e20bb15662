"""Parquet as columns, a part at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from mixwell.readers.rows import Rows
from mixwell.readers.source import BLOCK_BYTES, Source
from mixwell_core.errors import InvalidInput

_PLAIN_TYPES = {pa.string_view(): pa.string(), pa.float16(): pa.float32(), pa.time64("ns"): pa.time64("us")}


class Parquet:
    has_header = True

    def __init__(self, source: Source) -> None:
        self._source = source
        self.fraction_read = 0.0

    def tasks(self) -> Iterator[Callable[[], Rows]]:
        from pyarrow.parquet import ParquetFile  # slow to import

        try:
            opened = pa.OSFile(f"/dev/fd/{self._source.seekable().fileno()}")  # Arrow's own needs no GIL
            # With a buffer, a large row group is not read whole.
            # In nanoseconds, Spark's moments would wrap round after the year 2262.
            file = ParquetFile(
                opened, buffer_size=1 << 18, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
            names, about = file.schema_arrow.names, file.metadata
            if len({*names}) < len(names):
                raise InvalidInput(
                    f"{self._source.name} names {max(names, key=names.count)!r} more than once"
                )
            size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
            row_bytes, start = size // max(about.num_rows, 1) + 8 * about.num_columns, 0
            for batch in file.iter_batches(max(BLOCK_BYTES * (1 + len(names) // 256) // row_bytes, 1)):
                yield partial(_rows, batch, start)
                start += batch.num_rows
                self.fraction_read = start / about.num_rows
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InvalidInput(
                f"{self._source.name} is a damaged or unfinished Parquet file ({cause})"
            ) from None


def _rows(batch: pa.RecordBatch, start: int) -> Rows:
    columns = dict(zip(batch.schema.names, map(_plain, batch.columns), strict=True))
    columns.pop("__index_level_0__", None)  # pandas's row numbers
    return Rows(batch.num_rows, columns, lambda row: f"row {start + row + 1}")


def _plain(column: pa.Array) -> pa.Array:
    """In a type that Arrow's functions take, and that needs no pandas."""
    if column.type == pa.uuid():
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if isinstance(column, pa.ExtensionArray):
        return _plain(column.storage)
    kind = _plain_type(column.type)
    return column if kind == column.type else column.cast(kind, safe=False)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Python's moments have no nanoseconds. Parquet itself has no durations, and stores a count of their unit."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = _plain_type(kind.value_type)
        return kind if items == kind.value_type else pa.large_list(items)
    if pa.types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    return pa.int64() if pa.types.is_duration(kind) else _PLAIN_TYPES.get(kind, kind)
