"""Turns batches into the vectors that a model's loop reads, and learns the features' statistics on the way."""

from typing import NamedTuple

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import Examples, Fields, Layout, Sparse
from mixwell_core.features import moments
from mixwell_core.features.ids import ABSENT, positions_of
from mixwell_core.features.parse import Parsed, parse, spell_names
from mixwell_core.features.weigh import LARGEST_VALUE, Vectors, number_columns, weigh
from mixwell_core.online.loop import LANES, Dense
from mixwell_core.online.state import State

MAX_CELLS = 1 << 26  # of a sparse batch that must be made dense
_NO_DENSE = Dense(np.empty(0, np.int64), np.empty((0, 0), np.float32))


class Prepared(NamedTuple):
    """A batch with the work done that needs no model."""

    examples: Examples
    parsed: Parsed
    block_is_apart: bool  # it has no gaps, so it can skip the counts and be learnt as vectors


def prepare(examples: Examples) -> Prepared:
    """Thread-safe, and half of the work for text."""
    is_apart = isinstance(examples, Fields) and examples.block.size > 0 and not np.isnan(examples.block.max())
    return Prepared(examples, parse(examples, with_block=not is_apart), is_apart)


class Vectoriser:
    def __init__(self, state: State) -> None:
        self._state = state
        self._raw = state.spec.features == "raw"

    def check(self, examples: Examples) -> None:
        """Raise if a matrix does not fit those that were learnt."""
        array_width, sparse_width = self._state.current.widths
        if not array_width:
            return
        width = array_width
        if isinstance(examples, Fields):
            width = examples.block.shape[1] if examples.layout == Layout.ARRAY else width
        elif not sparse_width:
            width = examples.width
            if examples.rows * array_width > MAX_CELLS:
                raise LimitExceeded(
                    f"the model learnt dense arrays, so a batch may have {MAX_CELLS:,} cells at most"
                )
        if width != array_width:
            raise InvalidInput(f"the input has {width} columns, but the model learnt arrays of {array_width}")

    def vectors(self, batch: Prepared, *, learn: bool) -> tuple[Vectors, Dense]:
        state, current = self._state, self._state.current
        examples, parsed, block_is_apart = self._adapted(batch)
        ids = parsed.vocabulary.ids
        fields = 0 if isinstance(examples, Sparse) else len(parsed.names.offsets) - 1
        if learn:
            state.features = state.features.with_room(len(ids))
            state.columns = state.columns.with_room(fields)
        rows = positions_of(state.features, ids, learn)
        columns = number_columns(parsed.vocabulary, fields, state.columns, learn)
        if learn:
            if state.features.size.item() > state.names.count:
                state.names.extend(spell_names(parsed, state.newcomers(rows), True))
            state.fit(current)
            self._note_width(examples)
        elif isinstance(examples, Sparse) or examples.layout != Layout.RECORDS:
            self._check_familiar(examples, rows[2 : 2 * fields + 1 : 2])

        dense = _NO_DENSE
        if block_is_apart and isinstance(examples, Fields):
            own = rows[1 : 2 * examples.block.shape[1] + 1]
            # A column that was ever missing needs its presence feature, which only the counts carry.
            if ABSENT not in own and (current.seen[own] == current.seen[0]).all():
                dense = self._dense(examples.block, own[::2].copy(), columns, learn)
                current.seen[own] += examples.rows if learn else 0
            else:
                parsed = parse(examples)
        kinds = parsed.vocabulary.kinds
        sparse = weigh(kinds, parsed.counts, rows, columns, current.seen, current.moments, self._raw, learn)
        return sparse, dense

    def _adapted(self, batch: Prepared) -> Prepared:
        """Arrays are standardised and sparse matrices are not, so a matrix takes the form that the model knows."""
        array_width, sparse_width = self._state.current.widths
        examples = batch.examples
        if isinstance(examples, Sparse):
            knows_only_arrays = array_width == examples.width > 0 and not sparse_width
            return prepare(examples.to_array()) if knows_only_arrays else batch
        if examples.layout == Layout.ARRAY and sparse_width and not array_width:
            return prepare(Sparse.of_array(examples.block))
        return batch

    def _note_width(self, examples: Examples) -> None:
        current = self._state.current
        if isinstance(examples, Sparse):
            current.widths = (current.widths[0], max(current.widths[1], examples.width))
        elif examples.layout == Layout.ARRAY:
            current.widths = (max(current.widths[0], examples.block.shape[1]), current.widths[1])

    def _dense(self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray, learn: bool) -> Dense:
        current, width = self._state.current, block.shape[1]
        values = np.empty((len(block), width + -width % LANES), np.float32)
        values[:, width:] = 0
        if self._raw:
            np.clip(block, -LARGEST_VALUE, LARGEST_VALUE, out=values[:, :width])
        else:
            moments.standardise_block(block, current.moments, columns, current.seen.item(0), learn, values)
        return Dense(rows, values)

    def _check_familiar(self, examples: Examples, presence_rows: np.ndarray) -> None:
        """Answers from the bias alone would look like predictions, so an input of the wrong form is an error."""
        current = self._state.current
        if isinstance(examples, Sparse):
            familiar, given = current.widths[1] > 0, "a sparse matrix"
        else:
            familiar = any(row != ABSENT and current.seen[row] for row in presence_rows.tolist())
            given = (
                "an array" if examples.layout == Layout.ARRAY else f"the fields {list(examples.names[:8])}"
            )
        if not familiar and current.seen[0]:
            raise InvalidInput(
                f"the model has never learnt from {given}; give it the kind of input that it was trained on"
            )
