"""An online linear model: it learns batches, predicts, and exchanges diffs."""

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import Answers, Label, Labels, Scores, Targets
from mixwell_core.features import moments
from mixwell_core.features.ids import ABSENT
from mixwell_core.online import loop
from mixwell_core.online.diff import Diff
from mixwell_core.online.rules import Rule
from mixwell_core.online.state import State
from mixwell_core.online.vectoriser import Prepared, Vectoriser, prepare
from mixwell_core.spec import Limits, ModelSpec

MAX_SCORES = 1 << 26  # in the answer to one batch
_NO_INTEGERS, _NO_NUMBERS = np.empty(0, np.int64), np.empty(0)


class Model:
    """Not thread-safe: callers prepare batches in parallel, and hold a lock for the rest."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.state = State(spec)
        self._vectoriser = Vectoriser(self.state)
        self._rule = Rule.of(spec)
        self._raw = spec.features == "raw"

    prepare = staticmethod(prepare)

    @property
    def examples(self) -> int:
        return self.state.current.seen.item(0)

    @property
    def labels(self) -> list[Label]:
        return self.state.sorted_labels

    @property
    def features(self) -> int:
        return int(np.count_nonzero(self.state.current.seen[1 : self.state.names.count]))

    @property
    def memory_bytes(self) -> int:
        return self.state.memory_bytes()

    def seal(self) -> Diff:
        return self.state.seal()

    def apply(self, merged: Diff, sealed: Diff | None = None) -> None:
        self.state.apply(merged, sealed)

    def whole_base(self) -> Diff:
        return self.state.whole_base()

    def admit_whole(self, whole: Diff, limits: Limits) -> None:
        """Raise if a loaded model is too large."""
        self._check_growth(len(whole.ids), len(whole.labels), limits)

    def admit(self, batch: Prepared, targets: Targets, limits: Limits) -> None:
        """Raise if the batch does not suit this model. `learn` itself refuses nothing, so a replay cannot fail."""
        if isinstance(targets, Labels) != (self.spec.kind == "classifier"):
            raise InvalidInput(
                f"a {self.spec.kind} needs {'numbers' if isinstance(targets, Labels) else 'labels'}"
            )
        self._vectoriser.check(batch.examples)
        new_labels = (
            len(set(targets.values).difference(self.state.slot_of)) if isinstance(targets, Labels) else 0
        )
        self._check_growth(len(batch.parsed.vocabulary.ids), new_labels, limits)

    def _check_growth(self, new_features: int, new_labels: int, limits: Limits) -> None:
        state = self.state
        if new_labels and len(state.labels) + new_labels > limits.labels:
            raise LimitExceeded(
                f"the model would have {len(state.labels) + new_labels:,} labels, and the limit is {limits.labels:,}; "
                "to predict a number, use a regressor"
            )
        if state.memory_bytes(new_features, new_labels) > limits.model_bytes:
            raise LimitExceeded(f"the model would outgrow its limit of {limits.model_bytes:,} bytes")

    def learn(self, batch: Prepared, targets: Targets) -> None:
        if not batch.examples.rows:
            return
        current = self.state.current
        slots, numbers, spreads = _NO_INTEGERS, _NO_NUMBERS, _NO_NUMBERS
        if isinstance(targets, Labels):
            slots = self._slots(targets)
        else:
            numbers, spreads = moments.scale_targets(
                targets, current.moments[0], self.examples, not self._raw
            )
        sparse, dense = self._vectoriser.vectors(batch, learn=True)
        loop.learn(self._rule, current.weights, current.label_counts, sparse, dense, slots, numbers, spreads)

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
        return Scores(state.sorted_labels, table) if scores else Labels(state.sorted_labels, best)

    def _slots(self, labels: Labels) -> np.ndarray:
        state = self.state
        slots = [state.slot_of.get(label, ABSENT) for label in labels.values]
        if ABSENT in slots:
            # Slots break ties while learning, so they follow first use, which no cut of the input changes.
            used, first_use = np.unique(labels.codes, return_index=True)
            state.add_labels([labels.values[code] for code in used[first_use.argsort()]])
            slots = [state.slot_of.get(label, ABSENT) for label in labels.values]
        return np.array(slots, np.int64).take(labels.codes)
