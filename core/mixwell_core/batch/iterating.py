"""What the iterative jobs share: their record of progress, and what they resume from."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mixwell_core.batch.run import Run


class History:
    """One figure an iteration. It continues where an earlier attempt left its last checkpoint.

    A job that solves several problems in turn has one for each, and `part` is its number and their count.
    """

    def __init__(
        self, run: Run, tol: float, max_iter: int, figure: str, part: tuple[int, int] = (0, 1)
    ) -> None:
        self._run, self._tol, self._max_iter, self._figure, self._part = run, tol, max_iter, figure, part
        self.resumed = run.resume if run.resume and run.resume["part"] == part[0] else None
        self.values: list[float] = self.resumed["history"].tolist() if self.resumed else []
        self.converged = False
        self._first_distance, self._fraction = math.inf, 0.0

    @property
    def exhausted(self) -> bool:
        return len(self.values) >= self._max_iter

    @property
    def over(self) -> bool:
        return self.converged or self.exhausted

    def add(self, value: float, state: Callable[[], dict[str, Any]], distance: float | None = None) -> None:
        """Record an iteration, which has converged if `distance`, by default the value, is within `tol`."""
        self.values.append(float(value))
        distance = value if distance is None else distance
        self.converged = bool(distance <= self._tol)
        done = len(self.values) / self._max_iter
        if self._first_distance == math.inf:
            self._first_distance = distance
        if 0 < self._tol < distance < self._first_distance:  # the distance falls about geometrically
            done = max(done, math.log(distance / self._first_distance, self._tol / self._first_distance))
        self._fraction = min(max(self._fraction, done), 1.0)
        part, parts = self._part
        message = f"iteration {len(self.values)}, {self._figure} {value:.4g}"
        self._run.progress(
            (part + self._fraction) / parts,
            message if parts == 1 else f"problem {part + 1} of {parts}, {message}",
            iteration=len(self.values),
            residual=float(value),
        )
        if not self.exhausted:
            self._run.checkpoint(lambda: {"part": part, "history": np.array(self.values), **state()})

    def results(self) -> dict[str, Any]:
        return {"history": np.array(self.values), "iterations": len(self.values), "converged": self.converged}
