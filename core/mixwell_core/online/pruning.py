"""Takes labels and features out of a replica. What leaves the base depends on the base alone, so replicas agree."""

from collections.abc import Sequence

import numpy as np

from mixwell_core.examples import Label
from mixwell_core.features.ids import Index, positions_of
from mixwell_core.online import tally
from mixwell_core.online.names import Names
from mixwell_core.online.state import State
from mixwell_core.spec import EVICT_ABOVE, EVICT_DOWN_TO


def delete_labels(state: State, labels: Sequence[Label]) -> None:
    kept = [label for label in state.labels if label not in labels]
    if len(kept) < len(state.labels):
        _compact(state, kept)


def evict(state: State, byte_limit: int) -> None:
    """If the base nears the limit, drop its rarest features; among equally rare ones, those that weigh least."""
    count, base, current = state.names.count, state.base, state.current
    rows = np.flatnonzero(base.seen[1:count]) + 1
    labels, columns_used = np.count_nonzero(base.label_counts), np.count_nonzero(base.moments.any(axis=1))
    size = state.bytes_for(len(rows) + 1, int(labels), int(columns_used)) + state.names.bytes_of(rows)
    room = len(rows) * byte_limit // size
    if len(rows) > EVICT_ABOVE * room:
        weight = np.abs(base.table(base.weights.means)[rows]).max(axis=1)
        doomed = rows[np.lexsort((state.features.ids[rows], weight, base.seen[rows]))][
            : len(rows) - int(EVICT_DOWN_TO * room)
        ]
        # A feature that was met since sealing lives on in this replica, as if it were new.
        current.seen[doomed] -= base.seen[doomed]
        base.seen[doomed] = 0
        base.table(base.weights.means)[doomed] = 0
        if base.confident:
            base.table(base.weights.variances)[doomed] = 1
        columns = positions_of(state.columns, state.features.ids[doomed], False)
        base.moments[columns[columns > 0]] = current.moments[columns[columns > 0]] = 0
        for layer in base, current:
            layer.tally[tally.EVICTED] += len(doomed)
    if state.memory_bytes() > byte_limit or len(rows) > EVICT_ABOVE * room:
        _compact(state, state.labels)


def _compact(state: State, labels: list[Label]) -> None:
    """Keep only these labels, and only the rows and columns that a layer has learnt."""
    in_use = state.current.seen[: state.names.count] > 0
    has_moments = np.asarray(state.current.moments[: state.columns.size.item()].any(axis=1))
    in_use[0] = has_moments[0] = True
    rows, columns = np.flatnonzero(in_use), np.flatnonzero(has_moments)
    slots = np.array([state.slot_of[label] for label in labels], np.int64)
    for layer in state.base, state.current:
        layer.keep(rows, columns, slots if state.spec.kind == "classifier" else None)
    names = Names()
    names.extend(state.names.take(rows))
    state.features, state.columns, state.names = (
        _index(state.features, rows),
        _index(state.columns, columns),
        names,
    )
    state.set_labels(labels)


def _index(old: Index, positions: np.ndarray) -> Index:
    index = Index.empty().with_room(len(positions))
    positions_of(index, old.ids[positions], True)
    return index
