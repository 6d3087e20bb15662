"""An online linear model: it learns batches, predicts, and exchanges diffs."""

import copy
import math

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded, Overloaded
from mixwell_core.examples import Answers, Examples, Label, Labels, Scores, Targets, Weighted, frozen
from mixwell_core.facts import Facts
from mixwell_core.features import moments
from mixwell_core.features.ids import ABSENT
from mixwell_core.online import explain, loop, pruning, tally
from mixwell_core.online.diff import Diff
from mixwell_core.online.fields import known_fields
from mixwell_core.online.rules import Rule
from mixwell_core.online.state import State
from mixwell_core.online.vectoriser import Prepared, Vectoriser
from mixwell_core.spec import EVICT_ABOVE, Limits, ModelSpec

MAX_SCORES = 1 << 26  # in the answer to one batch
_NO_SLOTS, _NO_NUMBERS, _NO_WEIGHTS = np.empty(0, np.int64), np.empty((0, 4)), frozen([], np.float32)


class Model:
    """Not thread-safe: callers prepare batches in parallel, and hold a lock for the rest."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.state = State(spec)
        self._vectoriser = Vectoriser(self.state)
        self._rule = Rule.of(spec)
        self._raw = not spec.feature_spec.scale_target
        self.prepare = self._vectoriser.prepare  # which holds no reference to what was learnt

    @property
    def examples(self) -> int:
        return self.state.current.seen.item(0)

    @property
    def memory_bytes(self) -> int:
        return self.state.memory_bytes()

    def facts(self, *, with_fields: bool = False) -> Facts:
        state, record = self.state, self.state.current.tally
        return Facts(
            labels=state.sorted_labels,
            features=int(np.count_nonzero(state.current.seen[1 : state.names.count])),
            fields=known_fields(state) if with_fields else {},
            evicted_features=int(record[tally.EVICTED]),
            scored=int(record[tally.SCORED]),
            hits=int(record[tally.HITS]),
            squared_error=record[tally.SQUARED_ERROR],
            absolute_error=record[tally.ABSOLUTE_ERROR],
        )

    def seal(self, limits: Limits | None = None) -> Diff:
        diff = self.state.seal()
        if limits is not None:
            diff.byte_limit = limits.model_bytes
        return diff

    def apply(self, merged: Diff, sealed: Diff | None = None) -> None:
        self.state.apply(merged, sealed)
        if merged.deleted_labels:
            pruning.delete_labels(self.state, merged.deleted_labels)
        if self.memory_bytes > EVICT_ABOVE * merged.byte_limit:
            pruning.evict(self.state, merged.byte_limit)

    def snapshot(self) -> "Model":
        """Answers as this model does now, while this one changes. It cannot learn or mix."""
        twin = copy.copy(self)
        twin.state = self.state.snapshot()
        twin._vectoriser = Vectoriser(twin.state)
        return twin

    def whole_base(self) -> Diff:
        return self.state.whole_base()

    def admit_whole(self, whole: Diff, limits: Limits) -> None:
        """Raise if a loaded model is too large."""
        self._check_labels(len(whole.labels), limits)
        if (size := self.state.memory_bytes(len(whole.ids), len(whole.labels))) > limits.model_bytes:
            raise LimitExceeded(f"the model needs {size:,} bytes, and the limit is {limits.model_bytes:,}")

    def admit(self, batch: Prepared, targets: Targets, limits: Limits) -> None:
        """Raise if the batch does not suit this model. `learn` itself refuses nothing, so a replay cannot fail."""
        targets = targets.targets if isinstance(targets, Weighted) else targets
        if isinstance(targets, Labels) != (self.spec.kind == "classifier"):
            raise InvalidInput(
                f"a {self.spec.kind} needs {'numbers' if isinstance(targets, Labels) else 'labels'}"
            )
        self._vectoriser.check(batch.examples)
        state = self.state
        new_labels = len(set(targets.values).difference(state.slot_of)) if isinstance(targets, Labels) else 0
        if new_labels:
            self._check_labels(len(state.labels) + new_labels, limits)
        if (size := state.memory_bytes(len(batch.ids), new_labels)) > limits.model_bytes:
            # Only a mix makes room, and only a batch brings one about.
            if self.memory_bytes > limits.model_bytes and self.examples > state.base.seen[0]:
                raise Overloaded("the model is at its memory limit until the next mix drops features")
            if size - self.memory_bytes > limits.model_bytes:
                raise LimitExceeded(
                    f"this one batch could take the model far past its limit of {limits.model_bytes:,} bytes"
                )

    def _check_labels(self, count: int, limits: Limits) -> None:
        if count > limits.labels:
            raise LimitExceeded(
                f"the model would have {count:,} labels, and the limit is {limits.labels:,}; "
                "to predict a number, use a regressor"
            )

    def learn(self, batch: Prepared, targets: Targets) -> None:
        if not batch.examples.rows:
            return
        targets, weights = targets if isinstance(targets, Weighted) else (targets, _NO_WEIGHTS)
        current, slots, numbers = self.state.current, _NO_SLOTS, _NO_NUMBERS
        if isinstance(targets, Labels):
            slots = self._slots(targets)
        else:
            numbers = moments.scale_targets(targets, current.moments[0], self.examples, not self._raw)
        sparse, dense = self._vectoriser.vectors(batch, learn=True)
        loop.learn(
            self._rule,
            current.weights,
            current.label_counts,
            sparse,
            dense,
            slots,
            numbers,
            weights,
            current.tally,
        )

    def predict(self, batch: Prepared, *, scores: bool = False) -> Answers:
        """A regressor's numbers; a classifier's best labels, or its scores. It may know no label yet."""
        state, regression = self.state, self.spec.kind == "regressor"
        if scores and batch.examples.rows * state.outputs > MAX_SCORES:
            raise LimitExceeded(f"one batch may ask for {MAX_SCORES:,} scores at most")
        self._vectoriser.check(batch.examples)
        sparse, dense = self._vectoriser.vectors(batch, learn=False)
        best, table = loop.predict(
            state.current.weights, state.outputs, state.sorted_slots, sparse, dense, scores or regression
        )
        if regression:
            scaled = table.ravel()
            return (
                scaled.astype(np.float64)
                if self._raw
                else moments.unscale_targets(scaled, state.current.moments[0])
            )
        if scores:
            return Scores(state.sorted_labels, table, math.exp(state.current.tally[tally.LOG_SHARPNESS]))
        return Labels(state.sorted_labels, best)

    def features_of(self, example: Examples) -> tuple[list[str], np.ndarray]:
        return self._vectoriser.features_of(example)

    def top_features(self, label: Label | None, count: int) -> tuple[list[str], np.ndarray]:
        return explain.top_features(self.state, label, count)

    def _slots(self, labels: Labels) -> np.ndarray:
        state = self.state
        slots = [state.slot_of.get(label, ABSENT) for label in labels.values]
        if ABSENT in slots:
            # Slots break ties while learning, so they follow first use, which no cut of the input changes.
            used, first_use = np.unique(labels.codes, return_index=True)
            state.add_labels([labels.values[code] for code in used[first_use.argsort()]])
            slots = [state.slot_of.get(label, ABSENT) for label in labels.values]
        return np.array(slots, np.int64).take(labels.codes)
