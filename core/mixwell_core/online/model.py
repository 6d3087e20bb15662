"""An online linear model: it learns batches, predicts, and exchanges diffs."""

from typing import NamedTuple

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import Answers, Examples, Fields, Label, Labels, Layout, Scores, Sparse, Targets
from mixwell_core.features import moments
from mixwell_core.features.ids import ABSENT, positions_of
from mixwell_core.features.parse import Parsed, parse, spell_names
from mixwell_core.features.weigh import LARGEST_VALUE, Vectors, number_columns, weigh
from mixwell_core.online import loop
from mixwell_core.online.diff import Diff
from mixwell_core.online.rules import Rule
from mixwell_core.online.state import State
from mixwell_core.spec import Limits, ModelSpec

MAX_CELLS = 1 << 26  # of a table of scores, and of a sparse batch that must be made dense
_NO_INTEGERS, _NO_NUMBERS = np.empty(0, np.int64), np.empty(0)
_NO_DENSE = loop.Dense(_NO_INTEGERS, np.empty((0, 0), np.float32))


class Prepared(NamedTuple):
    """A batch with the work done that needs no model."""

    examples: Examples
    parsed: Parsed
    block_is_apart: bool  # it has no gaps, so it can skip the counts and be learnt as vectors


def prepare(examples: Examples) -> Prepared:
    """Thread-safe, and two thirds of the work for text."""
    block_is_apart = (
        isinstance(examples, Fields) and examples.block.size > 0 and not np.isnan(examples.block.max())
    )
    return Prepared(examples, parse(examples, with_block=not block_is_apart), block_is_apart)


class Model:
    """Not thread-safe: callers prepare batches in parallel, and hold a lock for the rest."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.state = State(spec)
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
        self._check_width(batch.examples)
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
            numbers, spreads = moments.scale_targets(targets, current.moments[0], self.examples, not self._raw)
        batch = self._adapted(batch)
        sparse, dense = self._vectors(batch, learn=True)
        loop.learn(self._rule, current.weights, current.label_counts, sparse, dense, slots, numbers, spreads)
        if isinstance(batch.examples, Sparse):
            current.widths = (current.widths[0], max(current.widths[1], batch.examples.width))
        elif batch.examples.layout == Layout.ARRAY:
            current.widths = (max(current.widths[0], batch.examples.block.shape[1]), current.widths[1])

    def predict(self, batch: Prepared, *, scores: bool = False) -> Answers:
        """A regressor's numbers; a classifier's best labels, or its scores. It may know no label yet."""
        state, regression = self.state, self.spec.kind == "regressor"
        if scores and batch.examples.rows * state.outputs > MAX_CELLS:
            raise LimitExceeded(f"one batch may ask for {MAX_CELLS:,} scores at most")
        self._check_width(batch.examples)
        sparse, dense = self._vectors(self._adapted(batch), learn=False)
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

    def _check_width(self, examples: Examples) -> None:
        array_width, sparse_width = self.state.current.widths
        if isinstance(examples, Sparse):
            width = examples.width if not sparse_width else array_width
            if array_width and not sparse_width and examples.rows * width > MAX_CELLS:
                raise LimitExceeded(
                    f"the model learnt dense arrays, so a batch may have {MAX_CELLS:,} cells at most"
                )
        else:
            width = examples.block.shape[1] if examples.layout == Layout.ARRAY else array_width
        if array_width and width != array_width:
            raise InvalidInput(f"the input has {width} columns, but the model learnt arrays of {array_width}")

    def _adapted(self, batch: Prepared) -> Prepared:
        """Arrays are standardised and sparse matrices are not, so a matrix takes the form that the model knows."""
        array_width, sparse_width = self.state.current.widths
        examples = batch.examples
        if isinstance(examples, Sparse):
            return (
                prepare(examples.to_array()) if array_width == examples.width > 0 == sparse_width else batch
            )
        if examples.layout == Layout.ARRAY and sparse_width and not array_width:
            return prepare(Sparse.of_array(examples.block))
        return batch

    def _vectors(self, batch: Prepared, *, learn: bool) -> tuple[Vectors, loop.Dense]:
        state, current = self.state, self.state.current
        examples, parsed, block_is_apart = batch
        ids, fields = (
            parsed.vocabulary.ids,
            0 if isinstance(examples, Sparse) else len(parsed.names.offsets) - 1,
        )
        if learn:
            state.features = state.features.with_room(len(ids))
            state.columns = state.columns.with_room(fields)
        rows = positions_of(state.features, ids, learn)
        columns = number_columns(parsed.vocabulary, fields, state.columns, learn)
        if learn:
            if state.features.size[0] > state.names.count:
                state.names.extend(spell_names(parsed, state.newcomers(rows)))
            state.fit(current)
        elif isinstance(examples, Sparse) or examples.layout != Layout.RECORDS:
            self._check_familiar(examples, rows[2 : 2 * fields + 1 : 2])

        dense = _NO_DENSE
        if block_is_apart and isinstance(examples, Fields):
            own = rows[1 : 2 * examples.block.shape[1] + 1]
            # A column that was ever missing needs its presence feature, which only the counts carry.
            if (
                ABSENT not in own
                and (current.seen[own] == current.seen[0]).all()
                and (learn or self.examples)
            ):
                dense = self._dense(examples.block, own[::2].copy(), columns, learn)
                current.seen[own] += examples.rows if learn else 0
            else:
                parsed = parse(examples)
        kinds = parsed.vocabulary.kinds
        return weigh(
            kinds, parsed.counts, rows, columns, current.seen, current.moments, self._raw, learn
        ), dense

    def _dense(self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray, learn: bool) -> loop.Dense:
        width = block.shape[1]
        values = np.empty((len(block), width + -width % loop.LANES), np.float32)
        values[:, width:] = 0
        if self._raw:
            np.clip(block, -LARGEST_VALUE, LARGEST_VALUE, out=values[:, :width])
        else:
            moments.standardise_block(block, self.state.current.moments, columns, self.examples, learn, values)
        return loop.Dense(rows, values)

    def _check_familiar(self, examples: Examples, presence_rows: np.ndarray) -> None:
        """Answers from the bias alone would look like predictions, so an input of the wrong form is an error."""
        current = self.state.current
        if isinstance(examples, Sparse):
            familiar, given = current.widths[1] > 0, "a sparse matrix"
        else:
            familiar = any(row != ABSENT and current.seen[row] for row in presence_rows.tolist())
            given = (
                "an array" if examples.layout == Layout.ARRAY else f"the fields {list(examples.names[:8])}"
            )
        if not familiar and self.examples:
            raise InvalidInput(
                f"the model has never learnt from {given}; give it the kind of input that it was trained on"
            )
