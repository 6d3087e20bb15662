"""Turns batches into the vectors that a model's loop reads, and learns the features' statistics on the way."""

import contextlib

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import Examples, Fields, Layout, Sparse
from mixwell_core.features import codes, moments
from mixwell_core.features.extract import Extract, Extractor, Part, RuledExtract
from mixwell_core.features.ids import ABSENT, positions_of
from mixwell_core.features.parse import BIAS_NAME, Parsed
from mixwell_core.features.products import gather, side_by_side, with_pairs
from mixwell_core.features.strings import as_list
from mixwell_core.features.weigh import (
    BM25,
    COUNT,
    LARGEST_VALUE,
    Vectors,
    number_columns,
    saturate,
    weigh,
    weigh_as_given,
)
from mixwell_core.online import forms
from mixwell_core.online.loop import LANES, Dense
from mixwell_core.online.state import State

_NO_DENSE = Dense(np.empty(0, np.int64), np.empty((0, 0), np.float32))
Prepared = Extract


class Vectoriser:
    def __init__(self, state: State) -> None:
        self._state = state
        self._extractor = Extractor(state.spec.feature_spec)
        self.prepare = self._extractor.extract

    def check(self, examples: Examples) -> None:
        """Raise if a matrix does not fit those that were learnt, or if the rules refuse it in their form."""
        forms.check_width(self._state.current, examples)
        if self._extractor.has_rules and (converted := forms.converted(self._state.current, examples)):
            self.prepare(converted)

    def vectors(self, batch: Extract, *, learn: bool) -> tuple[Vectors, Dense]:
        if converted := forms.converted(self._state.current, batch.examples):
            # A replay may meet a model that has taken another form since `check`, and it must not fail.
            with contextlib.suppress(InvalidInput, LimitExceeded):
                batch = self.prepare(converted)
        current = self._state.current
        rows, columns = self._locate(batch, learn)
        if not learn and (converted := self._retyped(batch, rows)):
            batch = self.prepare(converted)
            rows, columns = self._locate(batch, False)
        parsed, dense = self._block(batch, rows, columns, learn)
        if not isinstance(batch, RuledExtract):
            kinds, by = parsed.vocabulary.kinds, batch.weighting
            if isinstance(batch.examples, Sparse) or parsed.counts.offsets[-1] == batch.examples.rows:
                return weigh_as_given(parsed.counts, rows, current.seen, by.bias, learn), dense
            return weigh(kinds, parsed.counts, rows, columns, current.seen, current.moments, by, learn), dense
        if dense is not _NO_DENSE:
            dense.values[:, batch.silent_columns] = 0
        sparse, examples = gather(self._by_term(batch, parsed, rows, learn), batch.slot_of, rows)
        if learn:  # weighing has counted the others
            current.seen[rows[len(batch.kept) :]] += examples[len(batch.kept) :]
        return sparse, dense

    def features_of(self, example: Examples) -> tuple[list[str], np.ndarray]:
        """The names and values of one example's features, as predicting weighs them, known to the model or not."""
        self.check(example)
        batch = self.prepare(forms.converted(self._state.current, example) or example, dense=False)
        if retyped := self._retyped(batch, positions_of(self._state.features, batch.ids, False)):
            batch = self.prepare(retyped, dense=False)
        rows, slots = positions_of(self._state.features, batch.ids, False), np.arange(len(batch.ids))
        if isinstance(batch, RuledExtract):
            vector, _ = gather(self._by_term(batch, batch.parsed, rows, False), batch.slot_of, slots)
        else:
            vector = self._weigh(Part(batch.parsed, batch.weighting), self._seen(rows), False)
        entries = np.flatnonzero(vector.values[: vector.offsets[1]])
        entries = entries[vector.rows[entries].argsort()]
        used = vector.rows[entries].astype(np.int64)
        return [BIAS_NAME] * (0 in used) + as_list(batch.spell(used[used > 0])), vector.values[entries]

    def _retyped(self, batch: Extract, rows: np.ndarray) -> Fields | None:
        examples = batch.examples
        if isinstance(examples, Sparse) or examples.layout > Layout.TABLE:
            return None
        seen = self._state.current.seen
        kinds = codes.mismatched(examples.cells, examples.block.shape[1], len(examples.names), rows, seen)
        if not len(kinds):
            return None
        return codes.converted(examples, np.where(batch.typed_fields[: len(kinds)], kinds, codes.EITHER))

    def _locate(self, batch: Extract, learn: bool) -> tuple[np.ndarray, np.ndarray]:
        """The row of each slot, and the column of each field. Learning makes those that are new."""
        state, examples = self._state, batch.examples
        if learn:
            state.features = state.features.with_room(len(batch.ids))
        rows = positions_of(state.features, batch.ids, learn)
        if learn:
            if state.features.size.item() > state.names.count:
                state.names.extend(batch.spell(state.newcomers(rows)))
            forms.note_width(self._state.current, examples)
        elif isinstance(examples, Sparse) or examples.layout != Layout.RECORDS:
            forms.check_familiar(self._state.current, examples, rows[2 : 2 * batch.parsed.fields + 1 : 2])
        return rows, self._columns(batch.parsed, learn)

    def _columns(self, parsed: Parsed, learn: bool) -> np.ndarray:
        state, fields = self._state, parsed.fields
        if not learn:
            return number_columns(parsed.vocabulary, fields, state.columns, False)
        state.columns = state.columns.with_room(fields)
        columns = number_columns(parsed.vocabulary, fields, state.columns, True)
        state.fit(state.current)
        return columns

    def _block(
        self, batch: Extract, rows: np.ndarray, columns: np.ndarray, learn: bool
    ) -> tuple[Parsed, Dense]:
        """The defaults' counts, and the block as vectors if it is not among them."""
        current = self._state.current
        if not batch.block_is_apart:
            return batch.parsed, _NO_DENSE
        block, width = batch.block, batch.block.shape[1]
        own = rows[1 : 2 * width + 1]
        # A column that was ever missing needs its presence feature, which only the counts carry.
        if ABSENT in own or (current.seen[own] != current.seen[0]).any():
            return batch.with_block(), _NO_DENSE
        values = np.empty((len(block), width + -width % LANES), np.float32)
        values[:, width:] = 0
        if batch.weighting.standardise:
            moments.standardise_block(block, current.moments, columns, current.seen.item(0), learn, values)
        else:
            np.clip(block, -LARGEST_VALUE, LARGEST_VALUE, out=values[:, :width])
        current.seen[own] += len(block) if learn else 0
        return batch.parsed, Dense(own[::2].copy(), values)

    def _by_term(self, batch: RuledExtract, defaults: Parsed, rows: np.ndarray, learn: bool) -> Vectors:
        """Each part weighed, then the products of those weights."""
        kept_rows, starts = rows[: len(batch.kept)], batch.starts
        seen = np.zeros(starts[len(batch.parts)], np.int64)
        seen[batch.kept] = self._seen(kept_rows)
        parts = [batch.parts[0]._replace(parsed=defaults), *batch.parts[1:]]
        blocks = [self._weigh(part, seen[start:], learn) for part, start in zip(parts, starts, strict=False)]
        if learn:
            self._state.current.seen[kept_rows] = seen[batch.kept]
        vectors = side_by_side(blocks, starts)
        for pairs, start in zip(batch.products, starts[len(parts) :], strict=False):
            vectors = with_pairs(vectors, len(seen), pairs, start)
        return vectors

    def _seen(self, rows: np.ndarray) -> np.ndarray:
        return np.where(rows == ABSENT, 0, self._state.current.seen[rows])

    def _weigh(self, part: Part, seen: np.ndarray, learn: bool) -> Vectors:
        """By term, where term t occurred in seen[t] examples."""
        (_, vocabulary, counts), by = part.parsed, part.weighting
        needs_moments = by.standardise or by.idf == BM25
        columns = self._columns(part.parsed, learn) if needs_moments else _NO_DENSE.rows
        table = self._state.current.moments
        if by.idf == BM25:
            counts, by = (
                saturate(part.own_fields(), counts, columns, table, by.tf, learn),
                by._replace(tf=COUNT),
            )
        return weigh(
            vocabulary.kinds, counts, np.arange(len(vocabulary.kinds)), columns, seen, table, by, learn
        )
