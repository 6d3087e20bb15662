"""The part of a model that changed since a base. A whole model is its diff from nothing.

Weights and moments are given by their new values, not by differences. A merge of one diff is then
that diff to the last bit, so on one worker mixing does not disturb learning.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, cast, get_args

import numpy as np

from mixwell_core import container
from mixwell_core.errors import DamagedData, Error, InvalidInput
from mixwell_core.examples import Label, all_below, check_label, check_offsets
from mixwell_core.features.moments import LARGEST, MOMENT_COUNT
from mixwell_core.features.parse import BIAS_ID
from mixwell_core.online import tally
from mixwell_core.online.loop import LARGEST_WEIGHT
from mixwell_core.online.rules import Rule, has_variances
from mixwell_core.spec import ModelSpec

CONTENT = "linear model"
_LARGEST_COUNT = 2**56  # sums of counts stay within 64 bits


@dataclass(slots=True)
class Diff:
    """Each array is annotated with its type and its number of dimensions."""

    spec: ModelSpec
    labels: list[Label]
    widths: tuple[int, int]
    label_counts: Annotated[np.ndarray, np.int64, 1]  # added since the base
    # By feature. The first is the bias, so seen[0] counts the examples.
    ids: Annotated[np.ndarray, np.uint64, 1]
    seen: Annotated[np.ndarray, np.int64, 1]  # added since the base
    names: Annotated[np.ndarray, np.uint8, 1]  # empty for features that the base knows
    name_offsets: Annotated[np.ndarray, np.int64, 1]
    weight_offsets: Annotated[np.ndarray, np.int64, 1]
    # By changed weight.
    weight_labels: Annotated[np.ndarray, np.uint32, 1]
    means: Annotated[np.ndarray, np.float32, 1]
    variances: Annotated[np.ndarray, np.float32, 1]  # empty for the methods that have none
    # Each weight's evidence or, for the plain mean, its base. A whole model has none.
    merge_terms: Annotated[np.ndarray, np.float32, 1]
    # By numeric column. The bias's id stands for a regressor's target.
    column_ids: Annotated[np.ndarray, np.uint64, 1]
    moments: Annotated[np.ndarray, np.float64, 2]
    base_moments: Annotated[np.ndarray, np.float64, 2]
    tally: Annotated[np.ndarray, np.float64, 1]
    # What every replica does to the base after it has applied a merge.
    deleted_labels: list[Label] = field(default_factory=list)
    byte_limit: int = 2**62  # the tightest among the workers

    @property
    def examples(self) -> int:
        return int(self.seen[0])

    def to_bytes(self) -> container.Data:
        meta: dict[str, object] = {
            "spec": self.spec.model_dump(),
            "labels": self.labels,
            "widths": self.widths,
        }
        meta |= {"deleted_labels": self.deleted_labels, "byte_limit": self.byte_limit}
        pieces = container.pieces(CONTENT, meta, {name: getattr(self, name) for name in _ARRAYS})
        return np.concatenate(pieces).data.toreadonly()

    @staticmethod
    def from_container(
        content: str, meta: dict[str, Any], arrays: dict[str, np.ndarray], source: str
    ) -> "Diff":
        """Checked so far that no kernel can stray and no weight is unusable. `source` names the data in errors."""
        if content != CONTENT:
            raise DamagedData(f"{source} holds a {content!s:.40}, not a {CONTENT}")
        try:
            array_width, sparse_width = map(int, meta["widths"])
            diff = Diff(
                ModelSpec.of(**meta["spec"]),
                list(meta["labels"]),
                (array_width, sparse_width),
                **cast(dict[str, Any], arrays),
            )
            diff.deleted_labels, diff.byte_limit = list(meta["deleted_labels"]), int(meta["byte_limit"])
            diff._check()
        except (Error, KeyError, TypeError, ValueError, OverflowError) as error:
            raise DamagedData(f"{source} is malformed: {error}") from None
        return diff

    def _check(self) -> None:
        for name, (dtype, dimensions) in _ARRAYS.items():
            array = getattr(self, name)
            if array.dtype != dtype or array.ndim != dimensions:
                raise InvalidInput(f"{name} has the wrong type")
        for label in *self.labels, *self.deleted_labels:
            check_label(label)
        features, weights, regression = len(self.ids), len(self.means), self.spec.kind == "regressor"
        check_offsets(self.name_offsets, features, len(self.names), "name_offsets")
        check_offsets(self.weight_offsets, features, weights, "weight_offsets")
        confident = has_variances(Rule.of(self.spec).method)
        sound = {
            "ids": features > 0 and self.ids[0] == BIAS_ID,
            "byte_limit": self.byte_limit > 0,
            "tally": len(self.tally) == tally.SIZE
            and _within(self.tally[: tally.SUMS], 0, 1e300)
            and _within(self.tally[[tally.SCORED, tally.HITS, tally.EVICTED]], 0, _LARGEST_COUNT)
            and abs(self.tally[tally.LOG_SHARPNESS]) <= 2 * tally.LARGEST_LOG
            and 0 <= self.tally[tally.CURVATURE] <= _LARGEST_COUNT,
            "widths": min(self.widths) >= 0 and max(self.widths) <= 2**32,
            "labels": len(set(self.labels)) == len(self.labels) and not (regression and self.labels),
            "label_counts": len(self.label_counts) == len(self.labels)
            and _within(self.label_counts, 0, _LARGEST_COUNT),
            "seen": len(self.seen) == features > 0 and _within(self.seen, 0, _LARGEST_COUNT),
            "weight_labels": len(self.weight_labels) == weights
            and all_below(self.weight_labels, 1 if regression else len(self.labels)),
            "means": _within(self.means, -2 * LARGEST_WEIGHT, 2 * LARGEST_WEIGHT),
            "merge_terms": len(self.merge_terms) in (0, weights)
            and _within(self.merge_terms, -1e38 if self.spec.merge == "mean" else 1e-10, 2e38),
            "variances": len(self.variances) == (weights if confident else 0)
            and _within(self.variances, 1e-37, 1),
            "moments": all(
                table.shape == (len(self.column_ids), MOMENT_COUNT)
                and _within(table, -(LARGEST**2.5), LARGEST**2.5)
                and _within(table[:, :2], 0, _LARGEST_COUNT)
                for table in (self.moments, self.base_moments)
            ),
        }
        if unsound := [name for name, is_sound in sound.items() if not is_sound]:
            raise InvalidInput(f"the size or values of {unsound[0]} are impossible")


_ARRAYS = {
    name: get_args(hint)[1:] for name, hint in Diff.__annotations__.items() if np.ndarray in get_args(hint)
}


def _within(values: np.ndarray, low: float, high: float) -> bool:
    return not values.size or bool(low <= values.min() and values.max() <= high)
