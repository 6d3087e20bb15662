"""Edge lists: which columns they have, the numbering of their ids, and their matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from mixwell.iterative.outcome import warn
from mixwell_core.batch.blocks import MAX_ENTRIES, MAX_INDEX, Csr
from mixwell_core.errors import InvalidInput, LimitExceeded

WEIGHT = "weight"
END_NAMES = [("source", "target"), ("src", "dst"), ("from", "to"), ("fromnodeid", "tonodeid")]


@dataclass
class Columns:
    """What a user says of an edge list's columns: by their names, or by their numbers from 1."""

    ends: tuple[str | int, str | int] | None = None
    weight: str | int | None = WEIGHT
    unused = 0  # a third column, which may or may not hold weights

    def places(self, names: list[Any]) -> tuple[int, int, int | None]:
        """Those of the sources, the targets and the weights. Unless named so, the first two are the ends."""
        plain = [str(name).strip().lower() for name in names]
        if len(plain) < 2:
            raise InvalidInput(
                "an edge list needs a source and a target in each row, but this has one column"
            )

        def place_of(wanted: str | int) -> int:
            if isinstance(wanted, str) and wanted.strip().lower() in plain:
                return plain.index(wanted.strip().lower())
            if str(wanted).isdecimal() and 0 < int(wanted) <= len(plain):
                return int(wanted) - 1
            raise InvalidInput(f"{wanted!r} is neither the name nor the number of a column in {names[:10]}")

        ends = self.ends or next((pair for pair in END_NAMES if set(pair) <= set(plain)), (1, 2))
        if isinstance(ends, str) or len(ends) != 2:
            raise InvalidInput(f"columns={ends!r}: it must be a pair, for the source and the target")
        source, target = map(place_of, ends)
        if self.weight == WEIGHT and WEIGHT not in plain:
            if len(plain) == 3:
                self.unused = 4 - source - target
            return source, target, None
        return source, target, None if self.weight is None else place_of(self.weight)

    def warn_of_unused(self) -> None:
        if self.unused:
            warn(
                f"column {self.unused} of the edge list is not used; "
                f"if it holds weights, say --weight {self.unused} (weight={self.unused})"
            )


def checked_weights(values: Any, describe: Callable[[int], str]) -> np.ndarray:
    try:
        weights = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"the weights must be numbers: {error}") from None
    for at in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1].tolist():
        problem = f"the negative weight {weights[at]:g}" if weights[at] < 0 else "no finite weight"
        raise InvalidInput(f"{describe(at)} has {problem}")
    return weights


def _as_ids(column: Any) -> Any:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if column.null_count:
        raise InvalidInput(f"row {pc.index(column.is_null(), True)} of the edge list lacks a node")
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return column.cast(pa.large_string())
    try:
        return column.cast(pa.uint64() if kind == pa.uint64() else pa.int64())
    except pa.ArrowException:
        raise InvalidInput(f"nodes must be integers or strings, but these are of the type {kind}") from None


def numbered(columns: list[Any]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted ids that occur in these Arrow columns, and each column as places among them."""
    columns = [_as_ids(column) for column in columns]
    kinds = {column.type for column in columns}
    if len(kinds) > 1:
        common = pa.large_string() if pa.large_string() in kinds else pa.decimal128(20)
        columns = [column.cast(common) for column in columns]
    elif kinds == {pa.int64()}:
        # Arrow's own conversion would import pandas.
        numbers = [np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks]) for column in columns]
        least, most = min(int(n.min()) for n in numbers), max(int(n.max()) for n in numbers)
        if least >= 0 and most < min(max(8 * len(numbers[0]), 1 << 20), MAX_INDEX):
            return _numbered_by_table(numbers, most + 1)
    encoded = pa.chunked_array([chunk for column in columns for chunk in column.chunks]).dictionary_encode()
    found = encoded.chunk(0).dictionary
    order = pc.sort_indices(found).to_numpy()
    place_of = np.empty(len(order), np.uint32)
    place_of[order] = np.arange(len(order), dtype=np.uint32)
    places = place_of[np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])]
    ids = found.take(order).to_numpy(zero_copy_only=False)
    if pa.types.is_decimal(found.type):
        ids = np.fromiter(map(int, ids), object, len(ids))
    return ids, np.split(places, np.cumsum([len(column) for column in columns[:-1]]))


def _numbered_by_table(numbers: list[np.ndarray], bound: int) -> tuple[np.ndarray, list[np.ndarray]]:
    occurs = np.zeros(bound, bool)
    for column in numbers:
        occurs[column] = True
    ids = np.flatnonzero(occurs)
    if len(ids) == bound:
        return ids, numbers
    place_of = np.cumsum(occurs, dtype=np.uint32) - np.uint32(1)
    return ids, [place_of.take(column, mode="wrap") for column in numbers]


def matrix_of(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, size: int) -> Csr:
    """Repeated links are added up."""
    if len(sources) > MAX_ENTRIES:
        raise LimitExceeded(
            f"an edge list has at most {MAX_ENTRIES:,} links; put a larger graph as blocks of rows"
        )
    if weights is not None:
        return Csr.from_scipy(sp.coo_array((weights, (sources, targets)), (size, size)).tocsr())
    # Each link as one little-endian number: sorting those is several times faster than SciPy's conversion.
    pairs = np.empty((len(sources), 2), "<u4")
    pairs[:, 1], pairs[:, 0] = sources, targets
    links = pairs.view("<u8").ravel()
    if (links[1:] < links[:-1]).any():
        links.sort()
    is_new = np.append(True, links[1:] != links[:-1])[: len(links)]
    repeats = np.flatnonzero(~is_new)
    links = links[is_new] if len(repeats) else links
    counts = np.ones(len(links), np.float32 if len(repeats) < 2**24 else np.float64)
    np.add.at(counts, repeats - np.arange(1, len(repeats) + 1), 1)
    indptr = np.searchsorted(links, np.arange(size + 1, dtype=np.uint64) << np.uint64(32))
    return Csr(indptr.astype(np.uint32), links.astype(np.uint32), counts, size)
