"""An online model favours what it saw last, so a file that is sorted by its label is learnt in a random order."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mixwell.readers.examples import Chunk, ExampleFile

BUFFER_BYTES = 128 << 20  # of the file, shuffled together
_FEWEST_ROWS = 20  # with fewer, chance may look like order


def is_sorted(y: np.ndarray, *, more_follow: bool) -> bool:
    """Whether targets nearly always rise or fall, or labels change far less often than by chance."""
    if len(y) < _FEWEST_ROWS:
        return False
    changes = int(np.count_nonzero(y[1:] != y[:-1]))
    if not changes:
        return more_follow
    if y.dtype != object:
        rises = int(np.count_nonzero(y[1:] > y[:-1]))
        if changes >= _FEWEST_ROWS:
            return max(rises, changes - rises) > 0.95 * changes
    if 4 * changes > len(y):
        return False
    counts: dict[Any, int] = {}
    for label, run in itertools.groupby(y.tolist()):
        counts[label] = counts.get(label, 0) + len(list(run))
    by_chance = len(y) * (1 - sum((count / len(y)) ** 2 for count in counts.values()))
    return 4 * changes < by_chance


def in_learning_order(
    file: ExampleFile, chunks: Iterator[Chunk], always: bool, on_shuffle: Callable[[bool], object]
) -> Iterator[Chunk]:
    """As they are, up to the first sorted one. `on_shuffle` hears of each buffer, and whether it is the last."""
    for first in chunks:
        if always or is_sorted(first.y, more_follow=first.rows > 1000 and file.source.size is not None):
            break
        yield first
    else:
        return
    random, blocks = np.random.default_rng(0), max(BUFFER_BYTES // file.source.block_bytes, 2)
    rest = itertools.chain([first], chunks)
    while buffer := list(itertools.islice(rest, blocks)):
        on_shuffle(len(buffer) < blocks)
        parts, whole = len(buffer), _joined(buffer)
        del buffer
        for rows in np.array_split(random.permutation(whole.rows), parts):
            weights = None if whole.weights is None else whole.weights[rows]
            yield Chunk(_taken(whole.X, rows), whole.y[rows], weights, len(rows), {})


def _joined(chunks: list[Chunk]) -> Chunk:
    y = np.concatenate([chunk.y for chunk in chunks])
    weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
    X = _stacked([chunk.X for chunk in chunks])
    return Chunk(X, y, np.concatenate(weights) if weights else None, len(y), {})


def _stacked(parts: list[Any]) -> Any:
    if hasattr(parts[0], "tocsr"):
        from mixwell.readers.svmlight import stacked

        return stacked(parts)
    try:
        return pa.concat_tables(parts, promote_options="permissive").combine_chunks()
    except (pa.ArrowException, TypeError):  # some are records, or a JSON field changes its type
        return [record for part in parts for record in (part if isinstance(part, list) else part.to_pylist())]


def _taken(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, list):
        return [X[row] for row in rows.tolist()]
    return X.take(rows) if isinstance(X, pa.Table) else X[rows]
