"""An SVM under a name, where it answers `predict` calls like an online model, but learns nothing."""

from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from mixwell_core import container
from mixwell_core.batch.algorithms.documents import weighed
from mixwell_core.batch.blas import serial_blas
from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.machine import CONTENT, Machine
from mixwell_core.errors import Conflict, DamagedData, Error, InvalidInput, LimitExceeded
from mixwell_core.examples import (
    Answers,
    Examples,
    Fields,
    Labels,
    Layout,
    Scores,
    Sparse,
    Strings,
    documents_of,
    run_of,
)
from mixwell_core.facts import Facts
from mixwell_core.features.parse import parse
from mixwell_core.spec import Limits, ModelSpec

MAX_CELLS = 1 << 26  # of a batch's table of scores, or of features
_NOTHING = container.pack(CONTENT, {"examples": 0}, {})
_SPEC = ModelSpec.of(kind="classifier", method="svm")


class SvmFile:
    """To the cluster, the changes that make a blank model this SVM."""

    def __init__(self, data: bytes = _NOTHING, source: str = "") -> None:
        self._data, self.machine, self.spec, self.examples = data, None, _SPEC, 0
        if data != _NOTHING:
            self.machine, meta = Machine(data, source), container.unpack(data, source)[1]
            try:
                self.spec = ModelSpec.of(kind="classifier", method="svm", c=meta["c"])
                self.examples = int(np.uint32(meta["examples"]))
            except (Error, KeyError, TypeError, ValueError, OverflowError) as error:
                raise DamagedData(f"{source} is malformed: {error}") from None

    def to_bytes(self) -> bytes:
        return self._data


class ServedSvm:
    def __init__(self) -> None:
        self._file = SvmFile()

    @property
    def examples(self) -> int:
        return self._file.examples

    def facts(self, *, with_fields: bool = False) -> Facts:
        machine = self._file.machine
        return Facts(machine.labels, machine.features) if machine else Facts([], 0)

    @property
    def memory_bytes(self) -> int:
        return _memory_for(self._file)

    def prepare(self, examples: Examples) -> Examples:
        return examples

    def admit(self, batch: Any, targets: Any, limits: Any = None) -> NoReturn:
        raise Conflict("an SVM does not learn from a stream: train another, and publish it with replace=True")

    def learn(self, batch: Any, targets: Any) -> None:
        self.admit(batch, targets)

    def seal(self, limits: Limits) -> SvmFile:
        return SvmFile()

    def apply(self, merged: SvmFile, sealed: Any = None) -> None:
        self._file = merged

    def whole_base(self) -> SvmFile:
        return self._file

    def admit_whole(self, whole: SvmFile, limits: Limits) -> None:
        if _memory_for(whole) > limits.model_bytes:
            raise LimitExceeded(f"the SVM is larger than the limit of {limits.model_bytes:,} bytes")

    def predict(self, batch: Examples, *, scores: bool = False) -> Answers:
        machine = self._file.machine
        if machine is None:
            raise Conflict("this name holds no SVM now: publish or load one with replace=True")
        if batch.rows * len(machine.labels) > MAX_CELLS:
            raise LimitExceeded(f"one batch may ask for {MAX_CELLS:,} scores at most")
        with serial_blas():
            table = machine.scores(_rows(batch, machine))
        if scores:
            return Scores(machine.labels, table.clip(-1e38, 1e38).astype(np.float32))
        return Labels(machine.labels, table.argmax(axis=1).astype(np.uint32))


def _memory_for(file: SvmFile) -> int:
    return 2 * len(file.to_bytes())  # the file, and its arrays laid out for the kernels


def _rows(batch: Examples, machine: Machine) -> Block:
    if isinstance(batch, Sparse):
        if np.isnan(batch.values).any():
            raise _missing(run_of(batch.offsets, int(np.isnan(batch.values).argmax())), "a stored value")
        matrix = sp.csr_array(
            (batch.values.astype(np.float64), batch.columns.astype(np.int64), batch.offsets.copy()),
            (batch.rows, batch.width),
        )
        matrix.sum_duplicates()
        return Csr.from_scipy(matrix)
    if machine.words and batch.layout != Layout.ARRAY:
        return weighed(parse(_documents(batch, machine)), machine.words)
    table = _by_name(batch, machine.columns) if machine.columns and batch.layout != Layout.ARRAY else None
    if table is None:
        if len(batch.cells.fields) or not batch.block.shape[1]:
            raise InvalidInput("this SVM was trained on a matrix, so it takes rows of numbers")
        table = np.array(batch.block, np.float64)
    for row, column in np.argwhere(np.isnan(table))[:1].tolist():
        named = machine.columns and batch.layout != Layout.ARRAY
        raise _missing(row, f"field {machine.columns[column] if named else column!r}")
    return table


def _missing(row: int, what: str) -> InvalidInput:
    return InvalidInput(f"row {row}, {what}: an SVM needs a number for every feature")


def _by_name(batch: Fields, columns: list[str]) -> np.ndarray:
    """The model's columns, with NaN for gaps. Other fields are left out."""
    if batch.rows * len(columns) > MAX_CELLS:
        raise LimitExceeded(f"one batch may have {MAX_CELLS:,} features in all its rows at most")
    place_of = {name: place for place, name in enumerate(columns)}
    places = np.array([place_of.get(name, len(columns)) for name in batch.names], int)
    table, cells = np.full((batch.rows, len(columns) + 1), np.nan), batch.cells
    if batch.block.size:
        table[:, places[: batch.block.shape[1]]] = batch.block
    if len(cells.fields):
        numbers = np.where(np.diff(cells.texts.offsets) > 0, np.nan, cells.numbers)
        table[np.arange(batch.rows).repeat(np.diff(cells.offsets)), places[cells.fields]] = numbers
    return table[:, :-1].copy()


def _documents(batch: Fields, machine: Machine) -> Fields:
    """Each row's text: that of the field that the SVM was trained on, or else of the only text field."""
    if batch.layout == Layout.DOCUMENTS:
        return batch
    cells, texts = batch.cells, batch.names[batch.block.shape[1] :]
    field = machine.text_field if machine.text_field in texts or len(texts) != 1 else texts[0]
    if field not in texts:
        raise InvalidInput(
            f"this SVM reads one text, {machine.text_field!r}, but the fields are {list(batch.names[:8])}"
        )
    documents = [""] * batch.rows
    rows = np.arange(batch.rows).repeat(np.diff(cells.offsets))
    for cell in np.flatnonzero(cells.fields == batch.names.index(field)).tolist():
        documents[rows[cell]] = cells.texts.text(cell)
    return documents_of(Strings.of(documents))
