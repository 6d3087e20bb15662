"""Pictures of iterative jobs. Figures are made without pyplot, so that no window or global state is involved."""

import importlib.util
import io
from pathlib import Path
from typing import Any

import numpy as np

from mixwell.iterative.outcome import Outcome
from mixwell_core import files
from mixwell_core.errors import Conflict, InvalidInput

_FORMATS = (".png", ".svg", ".pdf")
_POINTS = 2000


def check_target(path: Path) -> None:
    """Raise what can be known to go wrong before the work is done."""
    if importlib.util.find_spec("matplotlib") is None:
        raise Conflict("plots need matplotlib: pip install 'mixwell[plot]'")
    if path.suffix.lower() not in _FORMATS or not path.parent.is_dir():
        raise InvalidInput(
            f"cannot draw {path}: give a file in an existing folder that ends in {', '.join(_FORMATS)}"
        )


def _convergence(axes: Any, result: Outcome) -> None:
    history = result.history
    axes.plot(np.arange(1, len(history) + 1), history, marker="." if len(history) < 60 else "")
    axes.xaxis.get_major_locator().set_params(integer=True)
    scale = "log" if history.max() > 20 * history.min() and history.max() > 0 else "linear"
    axes.set(title=f"Convergence ({result.solver})", xlabel="iteration", ylabel=result.figure, yscale=scale)


def _ranks(curve: Any, probability: Any, scores: np.ndarray) -> None:
    from scipy.special import ndtri

    falling = -np.sort(-scores[scores > 0])
    # Dense at both ends, where both plots show most.
    ends = np.geomspace(1, len(falling), _POINTS).round().astype(int)
    ranks = np.union1d(ends, len(falling) + 1 - ends)
    curve.loglog(ranks, falling[ranks - 1], ".", markersize=3)
    curve.set(title="Rank curve", xlabel="rank", ylabel="score")
    quantiles, logs = ndtri(1 - (ranks - 0.5) / len(falling)), np.log(falling)
    probability.semilogy(quantiles, falling[ranks - 1], ".", markersize=3, label="scores")
    probability.semilogy(quantiles, np.exp(logs.mean() + logs.std() * quantiles), label="fitted lognormal")
    probability.set(title="Lognormal probability plot", xlabel="normal quantile", ylabel="score")
    probability.legend()


def draw(result: Outcome, path: Path) -> None:
    check_target(path)
    from matplotlib.figure import Figure

    scores = getattr(result, "scores", None)
    panels = 3 if isinstance(scores, np.ndarray) else 1
    figure = Figure((4.8 * panels, 3.8), dpi=120, layout="constrained")
    first, *others = figure.subplots(1, panels, squeeze=False)[0]
    _convergence(first, result)
    if isinstance(scores, np.ndarray):
        _ranks(others[0], others[1], scores)
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower())
    files.write_atomically(path, picture.getvalue())
