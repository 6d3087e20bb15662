"""The result of `Connection.nmf`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell.iterative.outcome import Outcome
from mixwell_core.batch.options import Options
from mixwell_core.errors import InvalidInput

if TYPE_CHECKING:
    from mixwell.batch.job import Job
    from mixwell.batch.matrix import Matrix


def only_matrix(results: dict[str, Any], job: Job) -> Matrix:
    return results["matrix"]


class Factorisation(Outcome):
    """A ≈ w · h. Both stay on the workers until `get()` or `np.asarray` fetches them."""

    figure = "relative error"

    def __init__(self, results: dict[str, Any], job: Job) -> None:
        self._session = job.session
        self.w: Matrix = results["w"]
        self.h: Matrix = results["h"]
        self.error: float = results["error"]  # ‖A − WH‖ / ‖A‖
        super().__init__(results, job)

    def __repr__(self) -> str:
        return f"<Factorisation: rank {self.h.shape[0]}, error {self.error:.6g}, {self._ending()}>"

    def transform(self, X: Any, *, wait: bool = True) -> Any:
        """The best non-negative w for new rows or documents, with h as it is."""
        return self._session.run(
            "nmf-transform", Options(), {"a": X, "h": self.h}, wait=wait, finish=only_matrix
        )

    def topics(self, count: int = 10, terms: Sequence[Any] | None = None) -> list[list[Any]]:
        """Each component's heaviest words, heaviest first.

        For a matrix that was not made from documents they are column numbers, or items of `terms`, which
        names the columns or else the rows.
        """
        if not isinstance(count, int | np.integer) or count < 1:
            raise InvalidInput(f"count={count!r}: it must be a whole number above 0")
        rows, columns = self.w.shape[0], self.h.shape[1]
        if terms is None:
            terms = self.h.terms if self.h.vocabulary else range(columns)
        if len(terms) not in (rows, columns):
            raise InvalidInput(f"there are {len(terms):,} terms, but the matrix is {rows:,} × {columns:,}")
        weights, names = self.h.get() if len(terms) == columns else self.w.get().T, list(terms)
        return [
            [names[at] for at in np.argsort(-row, kind="stable")[:count] if row[at] > 0] for row in weights
        ]
