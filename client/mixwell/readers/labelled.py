"""An SVM's examples from a file: svmlight, or a table of numbers or of one text."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from mixwell.batch import sources
from mixwell.readers.labels import LabelMatcher
from mixwell.readers.options import ReadOptions
from mixwell.readers.source import Source
from mixwell.readers.table import Table
from mixwell_core.errors import InvalidInput

Path = str | os.PathLike[str]


def holds_matrix(path: Path) -> bool:
    return os.fspath(path).lower().removesuffix(".gz").endswith((".npy", ".npz", ".mtx"))


def _positions(count: int) -> list[str]:
    return [str(position) for position in range(count)]


def _whole(table: Table, kinds: Any, label: str | None) -> tuple[pa.Table, list[Any]]:
    blocks: list[pa.Table] = []
    labels: list[Any] = []
    for rows in table.read(kinds.get):
        for name, column in rows.columns.items():
            is_text = column.type in (pa.string(), pa.large_string()) and name != label
            if column.null_count and not is_text:
                place = rows.place(column.is_null().to_pylist().index(True))
                cause = "the label is missing" if name == label else "an SVM needs a number for every feature"
                raise table.source.error(f"{place}, column {name!r}", cause)
        labels += rows.columns.pop(label).to_pylist() if label else []
        blocks.append(pa.table(rows.columns))
    return pa.concat_tables(blocks, promote_options="permissive"), labels


def read(
    path: Path, label: str | int | None, reading: dict[str, Any], known: Iterable[Any] = ()
) -> tuple[Any, Any]:
    """The examples and their labels, which are spelt as the `known` ones are."""
    matcher = LabelMatcher(known)
    with Source(path, ReadOptions.of(**reading)) as source:
        if source.format == "svmlight":
            from mixwell.readers.svmlight import read_svmlight

            matrix, targets = read_svmlight(source)
            return sources.of_matrices([matrix]), matcher.match_numbers(np.asarray(targets))
        table = Table(source, [label or "label"] if not isinstance(label, int) else [])
        if label is None and table.has_header and "label" not in map(str.lower, table.names):
            raise InvalidInput(
                f"say which of the columns {table.names[:12]} has the labels, with --label (y=)"
            )
        name = table.column(label or ("label" if table.has_header else -1), "--label")
        examples, labels = _whole(table, {name: "as is"}, name)
    if not table.has_header:  # the names that `predict` and `evaluate` give such columns
        examples = examples.rename_columns(_positions(examples.num_columns))
    spelt = {value: matcher.match(value) for value in dict.fromkeys(labels)}
    return examples, [spelt[value] for value in labels]


def unlabelled(path: Path, columns: list[str] | None, text_field: str | None) -> Any:
    """The examples in a file, whether it has labels or not, with the columns that the SVM was trained on."""
    if holds_matrix(path):
        return path
    wanted = columns or ([text_field] if text_field else [])
    with Source(path) as source:
        if source.format == "svmlight":
            from mixwell.readers.svmlight import read_svmlight

            return sources.of_matrices([read_svmlight(source, with_targets=False)[0]])
        table = Table(source, wanted)
        if not (wanted and table.has_header):
            examples = _whole(table, {}, None)[0]
            if wanted and examples.num_columns != len(wanted):
                raise InvalidInput(
                    f"{source.name} has no header, so it must have just the SVM's {len(wanted)} columns"
                )
            return examples.rename_columns(wanted or table.names)
        names = [table.column(name, "the SVM's feature") for name in wanted]
        kinds = dict.fromkeys(table.names, "ignored") | dict.fromkeys(names, "number" if columns else "text")
        return _whole(table, kinds, None)[0].select(names).rename_columns(wanted)
