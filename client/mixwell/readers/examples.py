"""A file as examples for an online model, in blocks that `train_stream` and `predict` take."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from mixwell.readers import cells
from mixwell.readers.columns import Kind
from mixwell.readers.fields import LISTED_FIELDS, given_fields, named_by_rules
from mixwell.readers.jsonlines import paths_in
from mixwell.readers.labels import LabelMatcher
from mixwell.readers.options import ReadOptions
from mixwell.readers.rows import Rows, folded
from mixwell.readers.source import Source
from mixwell.readers.table import Table, find_name
from mixwell.reports import ModelInfo
from mixwell_core.errors import Error, InvalidInput
from mixwell_core.examples import check_label
from mixwell_core.spec import ModelSpec

_MOST_USUAL_KEYS = 200  # more make a bag of words, of which any file lacks some
_WORD_AND_PAIRS = re.compile(r"(\w[\w-]*)(?:[ \t]+\d+:[-+.\deE]+)+[ \t]*\n")
_FEWEST_TO_COMPARE = 10  # rows, among which a label that occurs once stands out


class Chunk(NamedTuple):
    X: Any
    y: Any  # None where no label was asked for
    weights: np.ndarray | None
    rows: int
    kept: dict[str, list[Any]]


class ExampleFile:
    """Reads the file to suit a `model`, given by its `info()` or, before it exists, by its spec.

    `label` and `weight` are columns, by name or position. `keep` names columns to pass on as they are.
    To "predict", the label is only left out, and unless the purpose is to "train", so are columns that the model
    does not know. Iterating gives (X, y, weights).
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        label: str | int | None = None,
        *,
        model: ModelInfo | ModelSpec | None = None,
        purpose: Literal["train", "evaluate", "predict"] = "train",
        weight: str | int | None = None,
        keep: Sequence[str | int] = (),
        options: ReadOptions | None = None,
    ) -> None:
        spec = model.spec if isinstance(model, ModelInfo) else model or ModelSpec.of(kind="classifier")
        self._regression, self._with_targets = spec.kind == "regressor", purpose != "predict"
        self._fields = given_fields(model) if isinstance(model, ModelInfo) else {}
        self._kinds = named_by_rules(spec) | self._fields
        self._absent = list(self._fields)
        self._skips_unknown = purpose != "train" and 0 < len(self._fields) < LISTED_FIELDS
        self._matcher = LabelMatcher(model.labels if isinstance(model, ModelInfo) else ())
        self.rows_read = 0
        self.source = Source(path, options)
        self.table: Table | None = None
        self.label: str | None = None
        self.weight: str | None = None
        if self.source.format in ("svmlight", "mtx"):
            if keep or weight is not None:
                self.close()
                raise InvalidInput(f"--keep and --weight need a table, but {self.source.name} is a matrix")
            return
        try:
            self._open_table(label, weight, keep)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return (chunk[:3] for chunk in self.chunks())

    def close(self) -> None:
        self.source.close()

    def fraction_read(self) -> float | None:
        return (self.table or self.source).fraction_read()

    def chunks(self) -> Iterator[Chunk]:
        for chunk in self._table_chunks(self.table) if self.table else self._matrix_chunks():
            self.rows_read += chunk.rows
            yield chunk

    def absent_fields(self) -> list[str]:
        """Those that the model learnt from and that the header lacks or, in JSON Lines, each record so far."""
        is_bag = self.source.format == "jsonl" and len(self._fields) > _MOST_USUAL_KEYS
        return [] if self.table is None or is_bag else self._absent

    def guessed_field(self) -> str | None:
        """The model's only field, if the file's only column stands for it and may yet have a header."""
        if not self.table or self.table.has_header or self.source.options.header is not None:
            return None
        return next((field for field in self._renamed.values() if not field.isdecimal()), None)

    def _meet(self, columns: Iterable[str], records: Iterable[dict[str, Any]] = ()) -> None:
        """Takes the fields that these give off the absent ones."""
        given = {*map(self._field, columns), *paths_in(records)}
        self._absent = [
            name
            for name in self._absent
            if given.isdisjoint(itertools.accumulate(name.split("."), "{}.{}".format))
        ]
        if self._skips_unknown and len(self._absent) == len(self._fields):
            raise InvalidInput(
                f"{self.source.name} has none of the model's fields: {', '.join(self._absent[:12])}"
            )

    def _open_table(
        self, label: str | int | None, weight: str | int | None, keep: Sequence[str | int]
    ) -> None:
        known = [name for name in (label, weight, *keep) if isinstance(name, str)]
        is_unlabelled = label is None and self._with_targets and self.source.format == "csv"
        if is_unlabelled and (found := _WORD_AND_PAIRS.match(self.source.head())):
            raise InvalidInput(
                f"{self.source.name} looks like svmlight, whose labels must be numbers, not {found[1]!r:.60}; "
                "if it is a table, name its --label"
            )
        self.table = table = Table(self.source, known, self._kinds)
        if label is None and self._with_targets:
            raise InvalidInput(
                f"say which column of {self.source.name} to learn, with --label NAME or --label POSITION"
            )
        if label is not None:
            self.label = table.column(label, "--label")
            if table.is_ignored(self.label):
                raise InvalidInput(f"--ignore names the label's column, {self.label!r}")
        if weight is not None:
            self.weight = table.column(weight, "--weight")
            if table.is_ignored(self.weight) or self.weight == self.label:
                raise InvalidInput(f"--weight names the column {self.weight!r}, which has another use")
        self._keep = [table.column(name, "--keep") for name in keep]
        self._by_folded = {folded(name): name for name in self._kinds}
        self._renamed = self._by_position(table, [name for name in table.names if name != self.label])
        if self.source.format != "jsonl":
            self._meet(table.names)

    def _by_position(self, table: Table, names: list[str]) -> dict[str, str]:
        """Columns without names become the fields "0", "1", …, as an array's do."""
        fields, positions = self._fields, {name: str(position) for position, name in enumerate(names)}
        is_positional = bool(fields) and all(map(str.isdecimal, fields))
        if table.has_header and (not is_positional or any(name in fields for name in names)):
            return {}
        used = {
            name: field
            for name, field in positions.items()
            if name != self.weight and not table.is_ignored(name)
        }
        if not fields or (is_positional and len(used) <= len(fields) and max(map(int, fields)) < len(names)):
            return positions
        if len(used) == len(fields) == 1:
            return dict(zip(used, fields, strict=True))
        if not is_positional:
            fix = "; if each line is one text, say --delimiter tab" if [*fields.values()] == ["text"] else ""
            raise InvalidInput(
                f"{self.source.name} has no header, but the model knows its fields by name: "
                + ", ".join(list(fields)[:12])
                + fix
            )
        raise InvalidInput(
            f"{self.source.name} has {len(used)} columns, but the model learnt from {len(fields)} by their position; "
            "leave any others out with --label or --ignore"
        )

    def _field(self, name: str) -> str:
        """The model's name for a column."""
        if name in self._renamed or name in self._kinds:
            return self._renamed.get(name, name)
        assert self.table
        alike = self._by_folded.get(folded(name))
        return name if alike is None or alike in self.table.names else alike

    def _kind(self, name: str) -> Kind | None:
        if (
            self.label
            and find_name(self.label, [name])
            and (name == self.label or self.source.format == "jsonl")
        ):
            return "ignored" if not self._with_targets else "number" if self._regression else "as is"
        if name == self.weight:
            return "number"
        if self._skips_unknown and not self._is_known(self._field(name)):
            return "ignored"
        return self._kinds.get(self._field(name))

    def _is_known(self, field: str) -> bool:
        return field in self._fields or any(name.startswith(f"{field}.") for name in self._fields)

    def _table_chunks(self, table: Table) -> Iterator[Chunk]:
        for rows in table.read(self._kind, self._keep):
            if self.source.format == "jsonl" and (self.absent_fields() or not self.rows_read):
                self._meet(rows.raw, rows.extras or [rows.inner])
            label = self.label and find_name(self.label, rows.columns)
            y = self._targets(rows, label) if self._with_targets else None
            columns = {
                self._field(name): column
                for name, column in rows.columns.items()
                if name not in (label, self.weight)
            } | rows.inner
            X: Any
            if rows.extras is not None or (self.source.format == "jsonl" and self.rows_read and not columns):
                flat = pa.table(columns).to_pylist() if columns else [{}] * rows.count
                X = [record | extra for record, extra in zip(flat, rows.extras or flat, strict=True)]
            elif columns:
                X = pa.table(columns)
            else:
                raise InvalidInput(
                    f"{self.source.name} has none of the model's fields"
                    if self._skips_unknown
                    else f"{self.source.name} has no column besides the label; if it has, name its --delimiter"
                )
            kept = {
                name: rows.raw[name].to_pylist() if name in rows.raw else [None] * rows.count
                for name in self._keep
            }
            yield Chunk(X, y, self._weights(rows) if self.weight else None, rows.count, kept)

    def _targets(self, rows: Rows, label: str | None) -> Any:
        def fault(row: int, cause: str) -> Error:
            return self.source.error(f"{rows.place(row)}, column {self.label!r}", cause)

        if label is None or pa.types.is_nested(rows.columns[label].type):
            raise fault(0, "the label is missing, or is not a single value")
        column = rows.columns[label]
        if (row := cells.first_row(column.is_null(nan_is_null=True))) is not None:
            given = str(rows.raw[label][row].as_py() or "").strip()
            fix = f"; if {given!r} is a label, say --missing ''" if given and not self._regression else ""
            raise fault(row, f"the label is missing{fix}")
        if self._regression:
            return column.cast(pa.float64(), safe=False).to_numpy()
        if not (pa.types.is_integer(column.type) or column.type in (pa.bool_(), pa.float64())):
            column = column.cast(pa.string())
        encoded = column.dictionary_encode()
        values, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        for code, value in enumerate(values):
            try:
                check_label(value)
            except Error as error:
                raise fault(int((codes == code).argmax()), str(error)) from None
        if not self.rows_read and self._starts_with_header(codes):
            raise fault(
                0,
                f"no other row has the label {values[0]!r:.60}, so this may be a header; "
                "say which with --header or --no-header",
            )
        return self._matcher.match_coded(values, codes)

    def _starts_with_header(self, codes: np.ndarray) -> bool:
        """Above columns of text, a header differs from a row only in having a label that never recurs."""
        if not self.table or self.table.has_header or self.source.options.header is not None:
            return False
        counts = np.bincount(codes)
        return bool(len(codes) >= _FEWEST_TO_COMPARE and counts[0] == 1 and np.median(counts[1:]) > 2)

    def _weights(self, rows: Rows) -> np.ndarray:
        column = rows.columns.get(self.weight or "", pa.nulls(rows.count))
        weights = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        for row in np.flatnonzero(~(weights >= 0))[:1]:
            raise self.source.error(
                f"{rows.place(row)}, column {self.weight!r}", "a weight must be 0 or more"
            )
        return weights

    def _matrix_chunks(self) -> Iterator[Chunk]:
        from mixwell.readers.svmlight import svmlight_blocks

        if self.source.format == "mtx":
            raise InvalidInput(f"{self.source.name} is a Matrix Market file, which has no labels")
        for matrix, y in svmlight_blocks(self.source, with_targets=self._with_targets):
            if y is not None and not self._regression:
                y = self._matcher.match_numbers(y)
            yield Chunk(matrix, y, None, matrix.shape[0], {})
