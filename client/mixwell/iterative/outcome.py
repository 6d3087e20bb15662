"""What the results of all iterative jobs have."""

from __future__ import annotations

import os
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mixwell_core.errors import ConvergenceWarning

if TYPE_CHECKING:
    from mixwell.batch.job import Job

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's line, so that each of their calls is told."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class Outcome:
    figure = ""  # what `history` holds

    def __init__(self, results: dict[str, Any], job: Job) -> None:
        self.solver: str = results["solver"]
        self.iterations: int = results["iterations"]
        self.converged: bool = results["converged"]
        self.history: np.ndarray = results["history"]
        self.job = job.progress()
        if not (self.converged or results.get("fixed_count")):
            warn(
                f"{job.kind} stopped after {self.iterations:,} iterations without converging, at the "
                f"{self.figure} {self.history[-1]:.4g}; raise max_iter or tol",
                ConvergenceWarning,
            )

    def _ending(self) -> str:
        return f"{'converged' if self.converged else 'stopped'} after {self.iterations:,} iterations"

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the convergence, as PNG, SVG or PDF. Needs the extra `mixwell[plot]`."""
        from mixwell.iterative import plots

        plots.draw(self, Path(path))
