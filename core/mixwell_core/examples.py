"""Batches of examples, flat as they travel. Needs no numba: clients and servers both use it."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded

Label = str | int | float | bool
MAX_NAME_BYTES = 1024
MAX_BATCH_ROWS = 1 << 20
_FEW = 32  # below this many items, Python's own loops beat a NumPy call


def frozen(values: object, dtype: np.typing.DTypeLike) -> np.ndarray:
    """A read-only contiguous view, like one of received bytes, so that kernels compile only once."""
    array = np.ascontiguousarray(values, dtype).view()
    array.setflags(write=False)
    return array


def all_below(indices: np.ndarray, limit: int) -> bool:
    """Whether every one of the unsigned `indices` is less than `limit`."""
    return (max(indices.tolist(), default=-1) if len(indices) < _FEW else indices.max()) < limit


def check_offsets(offsets: np.ndarray, parts: int, length: int, what: str) -> None:
    """Offsets must cut `length` items into `parts` runs, in order and without a gap."""
    if len(offsets) != parts + 1:
        raise InvalidInput(f"{what} has {len(offsets)} entries, but needs {parts + 1}")
    if parts < _FEW:
        values = offsets.tolist()
        sound = values[0] == 0 and values[-1] == length and values == sorted(values)
    else:
        sound = offsets[0] == 0 and offsets[-1] == length and (offsets[1:] >= offsets[:-1]).all()
    if not sound:
        raise InvalidInput(f"{what} must start at 0, never fall, and end at {length}")


def first_unusable(values: np.ndarray, *, nan_is_missing: bool) -> int | None:
    """The flat position of the first infinity, or NaN where a value is required."""
    if values.size < _FEW:
        few = values.ravel().tolist()
        if not any(map(math.isinf, few)) if nan_is_missing else all(map(math.isfinite, few)):
            return None
    unusable = np.isinf(values) if nan_is_missing else ~np.isfinite(values)
    return int(unusable.argmax()) if unusable.any() else None


def run_of(offsets: np.ndarray, position: int) -> int:
    """Which of the runs that `offsets` delimit holds `position`."""
    return int(np.searchsorted(offsets, position, side="right")) - 1


class Strings(NamedTuple):
    """String i is utf8[offsets[i]:offsets[i + 1]]."""

    utf8: np.ndarray  # uint8
    offsets: np.ndarray  # int64

    @staticmethod
    def of(texts: Sequence[str]) -> Strings:
        is_ascii = all(map(str.isascii, texts))
        parts: Sequence[Any] = texts if is_ascii else list(map(str.encode, texts))
        utf8 = "".join(parts).encode() if is_ascii else b"".join(parts)
        offsets = np.fromiter(accumulate(map(len, parts), initial=0), np.int64, len(parts) + 1)
        return Strings(np.frombuffer(utf8, np.uint8), frozen(offsets, np.int64))

    def text(self, index: int) -> str:
        return self.utf8[self.offsets[index] : self.offsets[index + 1]].tobytes().decode(errors="replace")


class Cells(NamedTuple):
    """Row r has the cells offsets[r]:offsets[r + 1]. A cell is its text or, if that is empty, its number."""

    offsets: np.ndarray  # int64
    fields: np.ndarray  # uint32, positions in the batch's names
    numbers: np.ndarray  # float64, NaN where missing
    texts: Strings


class Layout(IntEnum):
    """What the user's input was. Only records may bring fields of which the model knows none."""

    RECORDS = 0
    TABLE = 1
    DOCUMENTS = 2
    ARRAY = 3


NO_BLOCK = frozen(np.empty((0, 0)), np.float64)
NO_CELLS = Cells(frozen([], np.int64), frozen([], np.uint32), frozen([], np.float64), Strings.of([]))
DOCUMENT_NAMES = ("text",)


@dataclass(slots=True)
class Fields:
    """Examples made of numbers and texts: a block of numeric columns, cells, or both."""

    rows: int
    layout: Layout
    names: tuple[str, ...]  # the block's columns come first; an array has none
    block: np.ndarray = dataclasses.field(default_factory=lambda: NO_BLOCK)  # float32 or float64
    cells: Cells = NO_CELLS

    @property
    def nbytes(self) -> int:
        return self.block.nbytes + self.cells.texts.utf8.nbytes + 20 * len(self.cells.fields)

    def check(self, first_row: int = 0) -> None:
        """Raise unless kernels can safely read this batch. Errors count rows from `first_row`."""
        columns = self.block.shape[1]
        if self.layout != Layout.ARRAY:
            if len(self.names) < columns:
                raise InvalidInput(f"the block has {columns} columns, but there are {len(self.names)} names")
            packed_names(self.names)
        elif self.names or not columns or self.cells is not NO_CELLS:
            raise InvalidInput("an array needs at least one column, and has neither names nor cells")
        if columns and (at := first_unusable(self.block, nan_is_missing=True)) is not None:
            row, column = divmod(at, columns)
            raise _infinite(first_row + row, self.names[column] if self.names else column)
        if self.cells is not NO_CELLS:
            self._check_cells(columns, first_row)

    def _check_cells(self, columns: int, first_row: int) -> None:
        offsets, fields, numbers, texts = self.cells
        check_offsets(offsets, self.rows, len(fields), "the cells' offsets")
        check_offsets(texts.offsets, len(fields), len(texts.utf8), "the texts' offsets")
        if len(numbers) != len(fields):
            raise InvalidInput(f"there are {len(fields)} cells, but {len(numbers)} numbers")
        if not all_below(fields, len(self.names)):
            raise InvalidInput(f"a cell names field {fields.max()}, but there are {len(self.names)} names")
        if columns and (fields < columns).any():
            raise InvalidInput("a cell names a field that the block already holds")
        if (at := first_unusable(numbers, nan_is_missing=True)) is not None:
            raise _infinite(first_row + run_of(offsets, at), self.names[fields[at]])


def documents_of(texts: Strings) -> Fields:
    rows = len(texts.offsets) - 1
    cells = Cells(
        frozen(np.arange(rows + 1), np.int64),
        frozen(np.zeros(rows), np.uint32),
        frozen(np.full(rows, np.nan), np.float64),
        texts,
    )
    return Fields(rows, Layout.DOCUMENTS, DOCUMENT_NAMES, cells=cells)


@dataclass(slots=True)
class Sparse:
    """Rows of a CSR matrix. Columns may be unsorted or repeated."""

    rows: int
    width: int
    offsets: np.ndarray  # int64
    columns: np.ndarray  # uint32
    values: np.ndarray  # float32

    @property
    def nbytes(self) -> int:
        return 8 * (self.rows + len(self.values))

    @staticmethod
    def of_csr(width: int, offsets: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Sparse:
        if values.dtype == np.float64:  # too large for float32 is not the same as infinite
            values = np.where(np.isinf(values), values, values.clip(-1e38, 1e38))
        arrays = frozen(offsets, np.int64), frozen(columns, np.uint32), frozen(values, np.float32)
        return Sparse(len(offsets) - 1, width, *arrays)

    @staticmethod
    def of_array(block: np.ndarray) -> Sparse:
        rows, columns = block.nonzero()
        offsets = np.searchsorted(rows, np.arange(len(block) + 1))
        return Sparse.of_csr(block.shape[1], offsets, columns, block[rows, columns])

    def to_array(self) -> Fields:
        block = np.zeros((self.rows, self.width))
        np.add.at(block, (np.arange(self.rows).repeat(np.diff(self.offsets)), self.columns), self.values)
        return Fields(self.rows, Layout.ARRAY, (), frozen(block, np.float64))

    def check(self, first_row: int = 0) -> None:
        """Raise unless kernels can safely read this batch. Errors count rows from `first_row`."""
        check_offsets(self.offsets, self.rows, len(self.columns), "the sparse matrix's indptr")
        if len(self.values) != len(self.columns):
            raise InvalidInput(
                f"the sparse matrix has {len(self.columns)} indices, but {len(self.values)} values"
            )
        if not all_below(self.columns, self.width):
            row = first_row + run_of(self.offsets, int(self.columns.argmax()))
            raise InvalidInput(f"row {row} has a column index outside the matrix's {self.width} columns")
        if (at := first_unusable(self.values, nan_is_missing=True)) is not None:
            raise _infinite(first_row + run_of(self.offsets, at), int(self.columns[at]))


Examples = Fields | Sparse


class Labels(NamedTuple):
    """Row r has the label values[codes[r]]."""

    values: Sequence[Label]
    codes: np.ndarray  # uint32


class Weighted(NamedTuple):
    """Row r counts as if it came weights[r] times."""

    targets: Labels | np.ndarray
    weights: np.ndarray  # float32


Targets = Labels | np.ndarray | Weighted  # a regressor's are float64


class LabelEdit(NamedTuple):
    add: Sequence[Label] = ()
    delete: Sequence[Label] = ()


NO_EDIT = LabelEdit()
MAX_WEIGHT = 1e12


@dataclass(slots=True)
class Scores:
    """`np.asarray(scores)[r, k]` is the score of row r for `labels[k]`. The highest wins."""

    labels: Sequence[Label]
    values: np.ndarray
    sharpness: float = 0.0  # probabilities are softmax(sharpness × values); 0 where the model has none

    def __array__(self, dtype: np.typing.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


Answers = Labels | Scores | np.ndarray


def check_targets(targets: Targets, rows: int) -> None:
    if isinstance(targets, Weighted):
        targets, weights = targets
        if len(weights) != rows:
            raise InvalidInput(f"there are {rows} examples, but {len(weights)} weights")
        if not (sound := (weights >= 0) & (weights <= MAX_WEIGHT)).all():
            raise InvalidInput(f"row {sound.argmin()}: a weight must lie between 0 and {MAX_WEIGHT:g}")
    count = len(targets.codes if isinstance(targets, Labels) else targets)
    if count != rows:
        raise InvalidInput(f"there are {rows} examples, but {count} labels")
    if not isinstance(targets, Labels):
        if (row := first_unusable(targets, nan_is_missing=False)) is not None:
            raise InvalidInput(f"row {row}: the target is {targets[row]}, but must be a finite number")
        return
    if not all_below(targets.codes, len(targets.values)):
        raise InvalidInput(f"row {targets.codes.argmax()}: the label's code is not in the list of labels")
    for code, label in enumerate(targets.values):
        try:
            check_label(label)
        except (InvalidInput, LimitExceeded) as error:
            raise type(error)(f"row {(targets.codes == code).argmax()}: {error}") from None


def check_label(label: object) -> None:
    if isinstance(label, str):
        check_name(label, "the label")
    elif label is None or (isinstance(label, float) and not math.isfinite(label)):
        raise InvalidInput(f"the label is missing or not finite ({label})")
    elif not isinstance(label, int | float):
        raise InvalidInput(f"a label must be a string, number or boolean, not {type(label).__name__}")
    elif isinstance(label, int) and not -(2**63) <= label < 2**63:
        raise LimitExceeded(f"the label {label} does not fit 64 bits")


def check_name(name: str, what: str) -> None:
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise InvalidInput(f"{what} {name[:40]!r} is not valid Unicode") from None
    if size > MAX_NAME_BYTES:
        raise LimitExceeded(f"{what} {name[:40]!r}… is longer than {MAX_NAME_BYTES} bytes")


def packed_names(names: tuple[str, ...]) -> Strings:
    """Field names, checked. A stream of small calls repeats the same few, so those are remembered."""
    return _remembered_names(names) if len(names) <= _FEW else _packed_names(names)


def _packed_names(names: tuple[str, ...]) -> Strings:
    if len(set(names)) < len(names):
        raise InvalidInput(f"the field {Counter(names).most_common(1)[0][0]!r} appears more than once")
    if max(map(len, names), default=0) > MAX_NAME_BYTES or not "".join(names).isascii():
        for name in names:
            check_name(name, "the field name")
    return Strings.of(names)


_remembered_names = functools.lru_cache(maxsize=256)(_packed_names)


def label_order(label: Label) -> tuple[bool, Label]:
    """The sort key under which every replica lists labels and breaks ties."""
    return isinstance(label, str), label


def _infinite(row: int, field: str | int) -> InvalidInput:
    return InvalidInput(f"row {row}, field {field!r}: the value is infinite")
