"""What a model makes of examples, and which of its features weigh most."""

import numpy as np

from mixwell_core.errors import InvalidInput, NotFound
from mixwell_core.examples import Label
from mixwell_core.features.strings import as_list
from mixwell_core.online.state import State


def top_features(state: State, label: Label | None, count: int) -> tuple[list[str], np.ndarray]:
    """The names and weights that speak most for a label; for a regressor, the largest of either sign."""
    if (label is None) != (state.spec.kind == "regressor"):
        raise InvalidInput(f"a {state.spec.kind} {'needs a' if label is None else 'has no'} label")
    if label is not None and label not in state.slot_of:
        raise NotFound(f"the model has no label {label!r:.60}; it has {state.sorted_labels!r:.200}")
    means, _, stride = state.current.weights
    slot = 0 if label is None else state.slot_of[label]
    if slot >= stride:  # it has just been added
        return [], means[:0]
    weights = means[slot : state.names.count * stride : stride]
    strength = np.abs(weights) if label is None else weights
    rows = np.flatnonzero(strength[1:] > 0) + 1  # without the bias
    if len(rows) > count:
        rows = rows[strength[rows] >= np.partition(strength[rows], -count)[-count]]
    rows = rows[
        np.lexsort((state.features.ids[rows], -strength[rows]))[:count]
    ]  # ties fall alike on every replica
    return as_list(state.names.take(rows)), weights[rows]
