"""A trained SVM, as the arrays that its job returns and its file holds, and the scores that it gives."""

from typing import Any

import numpy as np

from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.conversion import check_pointers
from mixwell_core.batch.kernels.mercer import CHUNK, PANEL, KernelFunction, Panel
from mixwell_core.batch.kernels.rows import as_sparse, squared_norms, with_type
from mixwell_core.errors import InvalidInput


def _check(part: Any, shape: tuple[int | None, ...], name: str) -> None:
    """Kernels trust their arrays, and these may come from a file or a client."""
    values = part.data if isinstance(part, Csr) else part
    sound = isinstance(values, np.ndarray) and values.dtype.kind in "if" and np.isfinite(values).all()
    if sound and isinstance(part, Csr):
        check_pointers(part.indptr, len(part), part.nnz)
        sound = part.nnz == len(values) and part.indices.max(initial=0) < max(part.columns, 1)
    if (
        not sound
        or len(part.shape) != len(shape)
        or any(b not in (a, None) for a, b in zip(part.shape, shape, strict=True))
    ):
        raise InvalidInput(f"the SVM's {name} are malformed")


class Machine:
    """Problem p decides by its intercept plus x · weights[:, p], or Σ coefficients[i, p] · K(x, vectors[i]).

    signs[class, p] is 1 for the problem's positive class, −1 for its negative ones, and 0 for the others.
    """

    def __init__(
        self,
        signs: np.ndarray,
        function: list[Any],
        intercepts: np.ndarray,
        weights: np.ndarray | None = None,
        vectors: Block | None = None,
        coefficients: Csr | None = None,
        support: np.ndarray | None = None,
    ) -> None:
        _check(signs, (None, None), "signs")
        _check(intercepts, signs.shape[1:], "intercepts")
        self.signs, self._intercepts, self._weights = signs, intercepts, weights
        self._sparse, self._panels = isinstance(vectors, Csr), []
        if weights is not None:
            _check(weights, (None, len(intercepts)), "weights")
            self.features, self.rows_at_once = len(weights), 16 * CHUNK
            return
        if vectors is None or not isinstance(coefficients, Csr):
            raise InvalidInput("the SVM has neither weights nor support vectors")
        _check(vectors, (None, None), "support vectors")
        _check(coefficients, (len(vectors), len(intercepts)), "coefficients")
        gamma, coef0, degree = function
        if not 0 <= degree <= 20:
            raise InvalidInput("the SVM's kernel is malformed")
        self.features, self.rows_at_once = vectors.shape[1], CHUNK
        for start in range(0, len(vectors), PANEL):
            span = slice(start, start + PANEL)
            panel = Panel(
                KernelFunction(float(gamma), float(coef0), int(degree)), with_type(vectors[span], np.float64)
            )
            factors = coefficients[span].to_scipy()
            self._panels.append((panel, factors.toarray() if len(intercepts) <= 64 else factors))

    def scores(self, rows: Block) -> np.ndarray:
        """One column a class; the highest wins. With two classes the second is the decision value."""
        if not isinstance(rows, Csr) and rows.shape[1] != self.features:
            raise InvalidInput(f"the SVM has {self.features} features, but these rows have {rows.shape[1]}")
        size = self.rows_at_once
        decisions = np.vstack(
            [self._decide(rows[at : at + size]) for at in range(0, max(len(rows), 1), size)]
        )
        if not np.isfinite(decisions).all():
            raise InvalidInput("these rows have features too large for the SVM: its scores overflow")
        if self.signs.all():  # each problem sets one class against all the rest
            return decisions if len(self.signs) > 2 else decisions * self.signs.T
        votes = (decisions > 0) @ (self.signs.T > 0).astype(float) + (decisions <= 0) @ (
            self.signs.T < 0
        ).astype(float)
        confidence = decisions @ self.signs.T
        return votes + confidence / (
            3 * (np.abs(confidence) + 1)
        )  # less than a third of a vote: it breaks ties

    def _decide(self, rows: Block) -> np.ndarray:
        rows = as_sparse(rows) if self._sparse else rows
        norms = squared_norms(rows)
        if isinstance(rows, Csr) and rows.columns != self.features:
            # A feature that training never saw is 0 in every vector: it counts in the norm alone.
            known = rows.to_scipy()[:, : self.features] if rows.columns > self.features else rows.to_scipy()
            known.resize(len(rows), self.features)
            rows = Csr.from_scipy(known)
        if self._weights is not None:
            rows = with_type(rows, self._weights.dtype)
            return (rows.to_scipy() if isinstance(rows, Csr) else rows) @ self._weights + self._intercepts
        rows, decisions = with_type(rows, np.float64), np.tile(self._intercepts, (len(rows), 1))
        for panel, coefficients in self._panels:
            decisions += panel.values(rows, norms)[:, : panel.count] @ coefficients
        return decisions
