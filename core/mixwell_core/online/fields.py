"""Which fields a model has learnt from, so that a file's columns can be matched to them."""

import numpy as np

from mixwell_core.examples import MAX_NAME_BYTES, Fields, Layout
from mixwell_core.features.ids import ABSENT, positions_of
from mixwell_core.features.parse import MARKS, PRESENCE, parse
from mixwell_core.features.spec import Filter
from mixwell_core.online.state import State

MOST_FIELDS = 4096


def known_fields(state: State) -> dict[str, str]:
    """Each field as "number" or "text", whichever it was more often. A field is known by its presence feature."""
    candidates = state.names.take(state.names.ending_in(MARKS[PRESENCE])[: 4 * MOST_FIELDS])
    texts = (candidates.text(position)[:-1] for position in range(len(candidates.offsets) - 1))
    names = tuple(dict.fromkeys(text for text in texts if len(text.encode()) <= MAX_NAME_BYTES))
    # A category may end in the same mark, so ask for the ids that such fields would have.
    rows = positions_of(state.features, parse(Fields(0, Layout.TABLE, names)).vocabulary.ids, False)
    seen = np.where(rows == ABSENT, 0, state.current.seen[rows])[1:].reshape(-1, 2).tolist()
    found = [
        (name, "number" if 2 * numbers >= present else "text")
        for name, (numbers, present) in zip(names, seen, strict=True)
        if present
    ]
    rules = state.spec.feature_spec.rules
    suffixes = {rule.suffix for rule in rules if isinstance(rule, Filter) and rule.suffix}
    made_by_filters = {name + suffix for name, _ in found for suffix in suffixes}
    return dict([field for field in found if field[0] not in made_by_filters][:MOST_FIELDS])
