"""What a replica has learnt, in two layers, and how changes leave and enter them."""

import copy
from collections.abc import Sequence

import numpy as np

from mixwell_core.examples import Label, Strings, frozen, label_order
from mixwell_core.features.ids import ABSENT, Index, positions_of
from mixwell_core.features.moments import MOMENT_COUNT
from mixwell_core.features.parse import BIAS_ID, BIAS_NAME
from mixwell_core.features.strings import take_strings
from mixwell_core.online import exchange, tally
from mixwell_core.online.diff import Diff
from mixwell_core.online.layer import Layer
from mixwell_core.online.names import NO_NAME, Names
from mixwell_core.online.rules import Rule, has_variances
from mixwell_core.spec import ModelSpec

_INDEX_BYTES = 24  # for each feature: its id and, on average, its share of the slots
_COLUMN_BYTES = 2 * 8 * MOMENT_COUNT
_NO_ROWS = np.empty(0, np.int64)


class State:
    """`base` is the same on every replica of a version; `current` is the base and all learnt since.

    Row 0 is the bias, and column 0 a regressor's target. Rows and label slots differ between replicas.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        confident = has_variances(Rule.of(spec).method)
        self.base, self.current = Layer(confident), Layer(confident)
        self.features, self.columns, self.names = Index.empty(), Index.empty(), Names()
        self._sealed_rows = _NO_ROWS  # until the next merge, which then need not look them up
        self.labels: list[Label] = []  # by slot
        self.slot_of: dict[Label, int] = {}
        self.sorted_labels: list[Label] = []
        self.sorted_slots = np.zeros(1 if spec.kind == "regressor" else 0, np.int64)
        for index in self.features, self.columns:
            positions_of(index, np.array([BIAS_ID], np.uint64), True)
        self.names.extend(Strings.of([BIAS_NAME]))
        self.fit(self.current)
        self.fit(self.base)

    @property
    def outputs(self) -> int:
        return max(len(self.labels), 1)

    def memory_bytes(self, new_features: int = 0, new_labels: int = 0) -> int:
        rows, labels = self.names.count + new_features, len(self.labels) + new_labels
        return self.bytes_for(rows, labels, self.columns.size.item()) + self.names.nbytes

    def bytes_for(self, rows: int, labels: int, columns: int) -> int:
        """Both layers and the index, without the names."""
        return rows * (2 * self.current.row_bytes(labels) + _INDEX_BYTES) + columns * _COLUMN_BYTES

    def fit(self, layer: Layer) -> None:
        layer.fit(self.names.count, self.columns.size.item(), len(self.labels))

    def add_labels(self, labels: Sequence[Label]) -> None:
        if labels:
            self.set_labels([*dict.fromkeys([*self.labels, *labels])])

    def set_labels(self, labels: list[Label]) -> None:
        self.labels, self.slot_of = labels, {label: slot for slot, label in enumerate(labels)}
        if self.spec.kind == "classifier":
            self.sorted_labels = sorted(labels, key=label_order)
            self.sorted_slots = np.array([self.slot_of[label] for label in self.sorted_labels], np.int64)

    def snapshot(self) -> "State":
        """For reading only. Whatever changes this state afterwards leaves the snapshot as it is."""
        twin = copy.copy(self)
        twin.base = twin.current = self.current.snapshot()
        twin.features, twin.columns = self.features.snapshot(), self.columns.snapshot()
        twin.names, twin.labels = copy.copy(self.names), self.labels.copy()  # names are only ever appended
        return twin

    def seal(self) -> Diff:
        """All that was learnt since the base."""
        self.fit(self.base)
        self._sealed_rows = self._touched(self.current, self.base)
        return self._difference(self._sealed_rows, self.current, self.base, for_merge=True)

    def whole_base(self) -> Diff:
        blank = Layer(confident=False)
        blank.fit(0, self.columns.size.item(), len(self.labels))
        blank.seen = np.zeros(self.names.count, np.int64)
        self.fit(self.base)
        return self._difference(self._touched(self.base, blank), self.base, blank, for_merge=False)

    def _touched(self, after: Layer, before: Layer) -> np.ndarray:
        # Every feature of a learnt example is counted, so only rows whose count rose can have changed.
        touched = after.seen[: self.names.count] != before.seen[: self.names.count]
        touched[0] = True
        return np.flatnonzero(touched)

    def _difference(self, rows: np.ndarray, after: Layer, before: Layer, *, for_merge: bool) -> Diff:
        seen_before = before.seen[rows]
        seen, is_new = after.seen[rows] - seen_before, seen_before == 0
        offsets, slots, means, variances, merge_terms = exchange.changed_weights(
            rows, seen, is_new, self.outputs, after.weights, before.weights, self.spec.merge == "mean"
        )
        known = after.label_counts > 0
        if not known.all():
            slots = (known.cumsum() - 1).astype(np.uint32)[slots]
        count = self.columns.size.item()
        columns = np.flatnonzero((after.moments[:count] != before.moments[:count]).any(axis=1))
        return Diff(
            self.spec,
            [label for label, is_known in zip(self.labels, known, strict=True) if is_known],
            after.widths,
            (after.label_counts - before.label_counts)[known],
            self.features.ids[rows],
            seen,
            *self.names.take(np.where(is_new, rows, NO_NAME)),
            offsets,
            slots,
            means,
            variances,
            merge_terms if for_merge else np.empty(0, np.float32),
            self.columns.ids[columns],
            after.moments[columns],
            before.moments[columns],
            tally.difference(after.tally, before.tally),
        )

    def apply(self, merged: Diff, sealed: Diff | None = None) -> None:
        """Move the base by a merge of which `sealed` was a part. What was learnt since sealing is kept."""
        base, current = self.base, self.current
        # 1, 1.0 and True are one label, which every replica spells as the merge does.
        for label in merged.labels:
            if label in self.slot_of:
                self.labels[self.slot_of[label]] = label
        rows, columns, slots = self._locate(merged)
        entries = own = self._entries(merged, rows, slots)
        sealed_as = np.zeros(self.names.count, np.int64)  # from 1, since untouched zeros cost nothing
        if sealed is not None:
            own_rows, own_columns, own_slots = self._locate(sealed)
            own = self._entries(sealed, own_rows, own_slots)
            sealed_as[own_rows] = np.arange(1, len(own_rows) + 1)
            # With the sealed part taken out, current − base is what was seen since.
            base.moments[own_columns] = sealed.moments
            _count(current, own_rows, own_slots, sealed, -1)
        self._sealed_rows = _NO_ROWS
        seen_since = current.seen[rows] - base.seen[rows]
        exchange.apply_weights(entries, own, sealed_as[rows] - 1, seen_since, base.weights, current.weights)
        merged_moments = frozen(merged.moments, np.float64).ravel()
        exchange.rebase_moments(columns, merged_moments, base.moments.ravel(), current.moments.ravel())
        base.moments[columns] = merged.moments
        tally.apply(merged.tally, None if sealed is None else sealed.tally, base.tally, current.tally)
        for layer in base, current:
            _count(layer, rows, slots, merged, 1)
            layer.widths = (
                base.widths[0] or merged.widths[0] or layer.widths[0],
                max(layer.widths[1], merged.widths[1]),
            )

    def _locate(self, diff: Diff) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, columns and label slots of a diff's entries, which are made where they are new."""
        self.columns = self.columns.with_room(len(diff.column_ids))
        rows, columns = self._rows_of(diff), positions_of(self.columns, diff.column_ids.copy(), True)
        self.add_labels(diff.labels)
        self.fit(self.base)
        self.fit(self.current)
        return rows, columns, np.array([self.slot_of[label] for label in diff.labels] or [0], np.int64)

    def _rows_of(self, diff: Diff) -> np.ndarray:
        rows = self._sealed_rows
        if len(rows) == len(diff.ids) and np.array_equal(self.features.ids[rows], diff.ids):
            return rows
        rows = positions_of(self.features, diff.ids.copy(), False)
        unknown = np.flatnonzero(rows == ABSENT)
        self.features = self.features.with_room(len(unknown))
        rows[unknown] = positions_of(self.features, diff.ids[unknown], True)
        self.names.extend(take_strings(diff.names, diff.name_offsets, self.newcomers(rows)))
        return rows

    def _entries(self, diff: Diff, rows: np.ndarray, slots: np.ndarray) -> exchange.Entries:
        evidence = diff.merge_terms if self.spec.merge == "weighted" else diff.merge_terms[:0]
        arrays = diff.seen, diff.weight_offsets, diff.weight_labels, diff.means, diff.variances, evidence
        return exchange.Entries(rows, slots, *(frozen(array, array.dtype) for array in arrays))

    def newcomers(self, rows: np.ndarray) -> np.ndarray:
        """Where each of the rows that still lack a name first stands in `rows`."""
        fresh = np.flatnonzero(rows >= self.names.count)
        if len(fresh) == self.features.size[0] - self.names.count:
            return fresh
        return fresh[np.unique(rows[fresh], return_index=True)[1]]


def _count(layer: Layer, rows: np.ndarray, slots: np.ndarray, diff: Diff, sign: int) -> None:
    layer.seen[rows] += sign * diff.seen
    layer.label_counts[slots[: len(diff.labels)]] += sign * diff.label_counts
