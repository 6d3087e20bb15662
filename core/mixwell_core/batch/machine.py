"""A trained SVM: its model file, and the scores that it gives.

The file is a container of the content "svm". Its meta has `labels`, `features`, `columns` (their names, or
null), `text_field`, `kernel`, `function` (gamma, coef0 and degree), `c` and `examples`. Its arrays are:

    signs         class × problem: 1 for the positive class, −1 for negative ones, 0 for the others
    intercepts    one for each problem
    weights       feature × problem, for the linear kernel
    vectors       for other kernels: the support vectors; coefficients, vector × problem; support, their rows
    centre        with spread: what standardises the features, if they were
    words.*       the vocabulary, if it was trained on documents, whose number is `documents` in the meta

A sparse matrix is three arrays: name.indptr, name.indices and name.data.
"""

from typing import Any

import numpy as np

from mixwell_core import container
from mixwell_core.batch.blocks import MAX_INDEX, Block, Csr
from mixwell_core.batch.conversion import check_pointers
from mixwell_core.batch.kernels.mercer import CHUNK, PANEL, KernelFunction, Panel
from mixwell_core.batch.kernels.rows import as_dense, as_sparse, squared_norms, with_type
from mixwell_core.errors import DamagedData, Error, InvalidInput
from mixwell_core.examples import check_label

CONTENT = "svm"
_CSR_PARTS = "indptr", "indices", "data"
_FLOATS = np.float32, np.float64
_DENSE_COEFFICIENTS = 64  # problems


def pack(meta: dict[str, Any], parts: dict[str, Any]) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    for name, part in parts.items():
        if isinstance(part, Csr):
            arrays |= {f"{name}.{key}": array for key, array in zip(_CSR_PARTS, part.arrays, strict=True)}
        else:
            arrays[name] = part
    return container.pack(CONTENT, meta, arrays)


class _Arrays(dict[str, np.ndarray]):
    """Kernels trust their arrays, and these may come from a file or a client."""

    def checked(
        self, name: str, shape: tuple[int | None, ...], types: tuple[Any, ...] = _FLOATS
    ) -> np.ndarray:
        array = self[name]
        fits = len(shape) == array.ndim and all(
            a in (b, None) for a, b in zip(shape, array.shape, strict=True)
        )
        if not (fits and array.dtype in types and np.isfinite(array).all()):
            raise ValueError(f"{name} has the wrong shape, type or values")
        return array.copy()  # aligned and writable, as kernels are compiled for

    def block(self, name: str, rows: int | None, columns: int) -> Block:
        if name in self:
            return self.checked(name, (rows, columns))
        indptr, indices = (self.checked(f"{name}.{key}", (None,), (np.uint32,)) for key in _CSR_PARTS[:2])
        check_pointers(indptr, len(indptr) - 1 if rows is None else rows, len(indices))
        if indices.max(initial=0) >= columns:
            raise ValueError(f"{name} has an index out of range")
        return Csr(indptr, indices, self.checked(f"{name}.data", indices.shape), columns)[:]


class Machine:
    """Problem p decides by its intercept plus x · weights[:, p], or Σ coefficients[i, p] · K(x, vectors[i])."""

    def __init__(self, data: bytes, source: str) -> None:
        """`source` names the data in errors."""
        content, meta, arrays = container.unpack(data, source)
        if content != CONTENT:
            raise DamagedData(f"{source} holds a {content!s:.40}, not an SVM")
        try:
            self._read_inputs(meta, _Arrays(arrays))
            self._read_problems(meta, _Arrays(arrays))
        except (Error, LookupError, TypeError, ValueError, OverflowError) as error:
            raise DamagedData(f"{source} is malformed: {error}") from None

    def _read_inputs(self, meta: dict[str, Any], arrays: _Arrays) -> None:
        self.features = int(meta["features"])
        self.columns = meta["columns"] and [str(name) for name in meta["columns"]]
        if not 0 < self.features <= MAX_INDEX or (self.columns and len(self.columns) != self.features):
            raise ValueError("the number of features is wrong")
        scaling = ("centre", "spread") if "centre" in arrays else ()
        self._scaling = [arrays.checked(name, (self.features,)) for name in scaling]
        self.text_field = str(meta["text_field"] or "text")
        self.words: dict[str, Any] | None = None
        if "words.ids" in arrays:
            self.words = {"documents": int(meta["documents"])}
            for name, dtype in ("ids", np.uint64), ("columns", np.int64), ("documents_with", np.int64):
                self.words[name] = arrays.checked(f"words.{name}", (self.features,), (dtype,))
            counts, columns = self.words["documents_with"], self.words["columns"]
            in_range = 0 <= counts.min() <= counts.max() <= self.words["documents"] < 2**62
            if not (in_range and np.array_equal(np.sort(columns), np.arange(self.features))):
                raise ValueError("the vocabulary is inconsistent")

    def _read_problems(self, meta: dict[str, Any], arrays: _Arrays) -> None:
        self.labels = list(meta["labels"])
        for label in self.labels:
            check_label(label)
        self._signs = arrays.checked("signs", (len(self.labels), None), (np.int32,))
        count = self._signs.shape[1]
        one_each = count == (len(self.labels) if len(self.labels) > 2 else 1)
        if len(self.labels) < 2 or (self._signs.all() and not one_each):
            raise ValueError("the problems do not fit the classes")
        self._intercepts = arrays.checked("intercepts", (count,))
        self._weights, self._sparse = None, "vectors.data" in arrays
        self._panels: list[tuple[Panel, Any]] = []
        if "weights" in arrays:
            self._weights, self.rows_at_once = arrays.checked("weights", (self.features, count)), 16 * CHUNK
            return
        gamma, coef0, degree = meta["function"]
        if not 0 <= degree <= 20:
            raise ValueError("the kernel's degree is out of range")
        function, self.rows_at_once = KernelFunction(float(gamma), float(coef0), int(degree)), CHUNK
        vectors = arrays.block("vectors", None, self.features)
        coefficients = as_sparse(arrays.block("coefficients", len(vectors), count))
        for start in range(0, len(vectors), PANEL):
            panel = Panel(function, with_type(vectors[start : start + PANEL], np.float64))
            factors = coefficients[start : start + PANEL].to_scipy()
            self._panels.append((panel, factors.toarray() if count <= _DENSE_COEFFICIENTS else factors))

    def scores(self, rows: Block) -> np.ndarray:
        """One column a class; the highest wins. With two classes the second is the decision value."""
        if not isinstance(rows, Csr) and rows.shape[1] != self.features:
            raise InvalidInput(f"the SVM has {self.features} features, but these rows have {rows.shape[1]}")
        size = self.rows_at_once
        with np.errstate(over="ignore", invalid="ignore"):
            decisions = np.vstack(
                [self._decide(rows[at : at + size]) for at in range(0, len(rows) or 1, size)]
            )
        if not np.isfinite(decisions).all():
            raise InvalidInput("these rows have features too large for the SVM: its scores overflow")
        signs = self._signs.T.astype(np.float64)
        if signs.all():  # each problem sets one class against all the rest
            return decisions if len(self.labels) > 2 else decisions * signs
        votes = (decisions > 0) @ np.maximum(signs, 0) + (decisions <= 0) @ np.maximum(-signs, 0)
        confidence = decisions @ signs
        return votes + confidence / (3 * (np.abs(confidence) + 1))  # under a third of a vote: it breaks ties

    def _decide(self, rows: Block) -> np.ndarray:
        if self._scaling:
            rows = (as_dense(self._known(rows)) - self._scaling[0]) / self._scaling[1]
        if self._weights is not None:
            rows = with_type(self._known(rows), self._weights.dtype)
            return (rows.to_scipy() if isinstance(rows, Csr) else rows) @ self._weights + self._intercepts
        # A feature that training never saw is 0 in every vector: it counts in the norm alone.
        norms, decisions = squared_norms(rows), np.tile(self._intercepts, (len(rows), 1))
        rows = with_type(self._known(as_sparse(rows) if self._sparse else rows), np.float64)
        for panel, coefficients in self._panels:
            decisions += panel.values(rows, norms)[:, : panel.count] @ coefficients
        return decisions

    def _known(self, rows: Block) -> Block:
        if not isinstance(rows, Csr) or rows.columns == self.features:
            return rows
        if rows.columns < self.features:
            return Csr(*rows.arrays, self.features)
        known = rows.indices < self.features
        indptr = np.append(0, np.cumsum(known))[rows.indptr].astype(np.uint32)
        return Csr(indptr, rows.indices[known], rows.data[known], self.features)
