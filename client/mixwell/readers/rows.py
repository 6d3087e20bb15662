"""What every table format's parser gives, and how its blocks are parsed side by side."""

import collections
import functools
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pyarrow as pa

from mixwell.readers.source import Source

Result = TypeVar("Result")
_THREADS = min(os.cpu_count() or 1, 4)


@dataclass
class Rows:
    count: int
    columns: dict[str, pa.Array]
    place: Callable[[int], str]  # of a row, such as "line 12". It may be slow, and is for errors
    untyped: Collection[str] = ()  # the columns whose text may spell numbers or dates
    # JSON fields that fit no column, because they nest or because there are too many.
    extras: list[dict[str, Any]] | None = None
    # Extras that were parsed in bulk, by their dotted names. Like the others, they keep their values as they are.
    inner: dict[str, pa.Array] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)  # lines, by what they were
    raw: dict[str, pa.Array] = field(default_factory=dict)  # once `columns` are typed, as they were before


@functools.lru_cache(1 << 16)
def folded(name: str) -> str:
    """Column names that are equal in this form are taken for each other. A header may lose its first # as a comment."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removeprefix("# ")


def columns_of(table: pa.Table) -> dict[str, pa.Array]:
    """Each in one piece."""
    batches = table.combine_chunks().to_batches()
    return dict(zip(table.schema.names, batches[0].columns, strict=True)) if batches else {}


def in_parallel(tasks: Iterable[Callable[[], Result]], source: Source) -> Iterator[Result]:
    """The tasks' results in order, with a few more under way. A failure of `tasks` also keeps its place."""
    if source.size is None:  # reading ahead of a pipe that pauses would hold back rows that have arrived
        yield from (task() for task in tasks)
        return
    waiting: collections.deque[Future[Result]] = collections.deque()
    tasks = iter(tasks)
    with ThreadPoolExecutor(_THREADS) as pool:
        while True:
            try:
                waiting.append(pool.submit(next(tasks)))
            except Exception as end:
                while waiting:
                    yield waiting.popleft().result()
                if isinstance(end, StopIteration):
                    return
                raise
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
