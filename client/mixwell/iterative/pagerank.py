"""The result of `Connection.pagerank`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mixwell.iterative.graphs import Nodes
from mixwell.iterative.outcome import Outcome
from mixwell_core.errors import InvalidInput

if TYPE_CHECKING:
    from mixwell.batch.job import Job


class Ranked(NamedTuple):
    node: Any
    score: float
    in_links: int


class Ranking(Outcome):
    """`scores[i]` and `in_links[i]` belong to `nodes[i]`, and `ranking[node]` is a node's score."""

    figure = "L1 error bound"

    def __init__(self, results: dict[str, Any], job: Job, kept: dict[str, Any] | None = None) -> None:
        """`kept` is what the caller knew of the graph. A job that outlives its client carries that along."""
        kept = kept or results["kept"] or {}
        self.scores: np.ndarray = results["scores"]
        self.in_links: np.ndarray = results["in_links"] if kept.get("in_links") is None else kept["in_links"]
        self._nodes = Nodes.unpacked(kept.get("nodes"), len(self.scores))
        super().__init__(results, job)

    def __repr__(self) -> str:
        return f"<Ranking: {len(self.scores):,} nodes, {self._ending()}>"

    @functools.cached_property
    def nodes(self) -> np.ndarray:
        return self._nodes.ids

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, node: Any) -> float:
        (place,) = self._nodes.places_of([node])
        if place < 0:
            raise KeyError(node)
        return float(self.scores[place])

    def __iter__(self) -> Any:
        return iter(self.nodes.tolist())

    def to_dict(self) -> dict[Any, float]:
        return dict(zip(self.nodes.tolist(), self.scores.tolist(), strict=True))

    def order(self, count: int | None = None) -> np.ndarray:
        """The places of the `count` best nodes, best first. Ties are in the order of `nodes`."""
        if count is not None and (not isinstance(count, int | np.integer) or count < 0):
            raise InvalidInput(f"count={count!r}: it must be a whole number that is not negative")
        if not count or count >= len(self):
            return np.argsort(-self.scores, kind="stable")[:count]
        contenders = np.flatnonzero(self.scores >= np.partition(self.scores, -count)[-count])
        return contenders[np.argsort(-self.scores[contenders], kind="stable")[:count]]

    def top(self, count: int = 10) -> list[Ranked]:
        best = self.order(count)
        return list(
            map(Ranked, self.nodes[best].tolist(), self.scores[best].tolist(), self.in_links[best].tolist())
        )
