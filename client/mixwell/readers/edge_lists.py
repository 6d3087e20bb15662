"""Edge lists in files: SNAP's and other text tables, JSON Lines and Parquet."""

import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mixwell.iterative import edges
from mixwell.iterative.outcome import warn
from mixwell.readers.cells import first_row
from mixwell.readers.layout import find_layout
from mixwell.readers.options import ReadOptions
from mixwell.readers.source import Source
from mixwell_core.errors import InvalidInput

# Not 007, which is a code and keeps its zeros. pandas writes 7.0 in a column that once had a gap.
_INTEGER = r"^(0|-?[1-9]\d*)(\.0)?$"
_SAMPLE_BYTES = 1 << 16


def first_id(path: Any) -> int | None:
    """The number of a matrix file's first node, or None for an edge list."""
    if Path(path).suffix.lower() in (".npy", ".npz"):
        return 0
    if path == "-" or not Path(path).is_file():
        return None
    with Source(path, ReadOptions(encoding="latin-1")) as source:
        return 1 if source.format == "mtx" else None


def _header_names(source: Source, columns: edges.Columns) -> list[str]:
    """What marks a header above columns of text. One word such as "to" would not: it may be a node."""
    if source.format != "csv":
        return []
    named = [name for name in (*(columns.ends or ()), columns.weight) if isinstance(name, str)]
    for line in source.head(_SAMPLE_BYTES).lower().split("\n")[:20]:
        words = set(re.findall(r"\w+", line))
        named += [name for pair in edges.END_NAMES if set(pair) <= words for name in pair]
    return named


def _read_plain_numbers(source: Source, columns: edges.Columns) -> tuple[Any, Any, Any] | None:
    """Most large edge lists are nothing but numbers below their heading, which Arrow parses on all cores."""
    if source.format != "csv" or source.size is None or source.options.model_fields_set - {"header"}:
        return None
    layout, sample = find_layout(source, _header_names(source, columns)), source.head(_SAMPLE_BYTES)
    body = sample.split("\n", layout.first_line - 1)[-1]
    if (
        layout.width < 2
        or not re.fullmatch(r"[-\d.eE \t,;|\n]+", body)
        or re.search(r"(?<![\d.eE-])-?0\d", body)
    ):
        return None
    names = [f"column {position}" for position in range(1, layout.width + 1)]
    chosen = [place if place is None else names[place] for place in columns.places(layout.header or names)]
    types = dict(zip(filter(None, chosen), (pa.int64(), pa.int64(), pa.float64()), strict=False))
    delimiter = "\t" if layout.dialect.delimiter == " " and "\t" in body else layout.dialect.delimiter
    try:
        table = pyarrow.csv.read_csv(
            source.name,
            pyarrow.csv.ReadOptions(skip_rows=layout.first_line - 1, column_names=names, block_size=1 << 22),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=False),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
        )
    except (pa.ArrowException, OSError):  # the table reader copes, or names the line
        return None
    sources, targets, weights = (name and table[name] for name in chosen)
    is_sound = weights is None or pc.all(pc.and_(pc.is_finite(weights), pc.greater_equal(weights, 0))).as_py()
    return (sources, targets, weights) if is_sound else None


def _as_integers(ends: list[Any]) -> list[Any]:
    if all(pc.all(pc.match_substring_regex(end, _INTEGER)).as_py() for end in (ends[0][:100], *ends)):
        ends = [pc.replace_substring(end, ".0", "") for end in ends]
        for kind in pa.int64(), pa.uint64():
            try:
                return [end.cast(kind) for end in ends]
            except pa.ArrowInvalid:
                continue
    return ends


def _read_table(source: Source, columns: edges.Columns) -> tuple[Any, Any, Any]:
    from mixwell.readers.table import Table

    table = Table(source, _header_names(source, columns))
    chosen = [table.names[place] for place in columns.places(table.names) if place is not None]
    kinds: Any = dict.fromkeys(table.names, "ignored") | dict(
        zip(chosen, ("as is", "as is", "number"), strict=False)
    )
    parts: list[list[Any]] = [[] for _ in chosen]
    for rows in table.read(kinds.get):
        for place, name in enumerate(chosen):
            column = rows.columns[name]
            unusable = column.is_null() if place < 2 else pc.less(column, 0).fill_null(True)
            if (row := first_row(unusable)) is not None:
                cause = (
                    "a node is missing"
                    if place < 2
                    else "a link's weight must be a number that is not negative"
                )
                raise source.error(f"{rows.place(row)}, {name!r}", cause)
            parts[place].append(column)
    try:
        sources, targets, *weights = map(pa.chunked_array, parts)
    except pa.ArrowException:
        raise InvalidInput(f"{source.name} mixes nodes of several types") from None
    if source.format == "csv":
        sources, targets = _as_integers([sources, targets])
        if not table.has_header and source.options.header is None and pa.types.is_string(sources.type):
            _warn_of_header(source, sources, targets)
    return sources, targets, weights[0] if weights else None


def _warn_of_header(source: Source, sources: Any, targets: Any) -> None:
    first = pa.array([sources[0], targets[0]])
    if len(sources) > 2 and not any(pc.any(pc.is_in(end[1:], first)).as_py() for end in (sources, targets)):
        warn(
            f"{source.name} starts with {first.to_pylist()}, nodes that no other row has. It is read as a link; "
            "if it is a header, say --header (header=True)"
        )


def read(
    path: str | os.PathLike[str], columns: edges.Columns, reading: dict[str, Any]
) -> tuple[Any, Any, Any]:
    """The sources, the targets and the weights, if any. "NA" or "null" is a node like any other."""
    options = ReadOptions.of(**reading)
    with Source(path, options) as source:
        found = _read_plain_numbers(source, columns)
        source.options = options.model_copy(update={"missing": options.missing or ("",)})
        return found or _read_table(source, columns)


def read_nodes(path: str | os.PathLike[str]) -> tuple[list[Any], list[float] | None]:
    """A table's first column as ids, and its second, if any, as their numbers. A ranking that was saved is one."""
    from mixwell.readers.table import Table

    with Source(path, ReadOptions(missing=("",))) as source:
        table = Table(source, ["node"])
        kinds: Any = dict.fromkeys(table.names, "ignored") | dict(
            zip(table.names, ("as is", "number"), strict=False)
        )
        blocks = [list(rows.columns.values()) for rows in table.read(kinds.get)]
    ids, *values = (pa.chunked_array(parts) for parts in zip(*blocks, strict=True))
    ids = _as_integers([ids])[0] if source.format == "csv" else ids
    return ids.to_pylist(), values[0].to_pylist() if values else None
