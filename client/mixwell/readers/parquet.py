"""Parquet as columns, a part at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import duckdb
import pyarrow as pa

from mixwell.readers.rows import Rows, duckdb_on
from mixwell.readers.source import BLOCK_BYTES, Source
from mixwell_core.errors import InvalidInput


class Parquet:
    has_header = True

    def __init__(self, source: Source) -> None:
        self._source = source
        self.fraction_read = 0.0

    def tasks(self) -> Iterator[Callable[[], Rows]]:
        try:
            with duckdb_on(self._source.seekable()) as (database, path):
                [(total,)] = database.sql(f"SELECT count(*) FROM read_parquet('{path}')").fetchall()
                [(size,)] = database.sql(
                    f"SELECT sum(total_uncompressed_size) FROM parquet_metadata('{path}')"
                ).fetchall()
                relation = database.sql(f"FROM read_parquet('{path}')")
                row_bytes = (size or 0) // max(total, 1) + 8 * len(relation.columns)
                start = 0
                for batch in relation.to_arrow_reader(max(BLOCK_BYTES // row_bytes, 1)):
                    yield partial(_rows, batch, start)
                    start += batch.num_rows
                    self.fraction_read = start / total
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InvalidInput(
                f"{self._source.name} is a damaged or unfinished Parquet file ({cause})"
            ) from None


def _rows(batch: pa.RecordBatch, start: int) -> Rows:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns.pop("__index_level_0__", None)  # pandas's row numbers
    return Rows(batch.num_rows, columns, lambda row: f"row {start + row + 1}")
