"""Applies a feature spec to a batch, as far as that needs no model.

The defaults make one part of the batch's counts, and each rule another. The parts' terms are numbered one after
another, and the pairs of each product follow. A slot is a feature that needs a row in the model: a term, or a
bucket that several terms share.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import NO_BLOCK, Cells, Examples, Fields, Layout, Sparse, Strings, frozen
from mixwell_core.features import spec
from mixwell_core.features.ids import ABSENT, distinct
from mixwell_core.features.parse import (
    BIAS,
    NO_SPANS,
    PRESENCE,
    SPELLING_BYTES,
    Parsed,
    count_spans,
    field_names,
    parse,
    spell_names,
)
from mixwell_core.features.patterns import matching
from mixwell_core.features.plan import Channel, Naming, Plan
from mixwell_core.features.products import (
    LEFT,
    RIGHT,
    Pairs,
    find_pairs,
    jubatus_buckets,
    pair_ids,
    side_by_side,
)
from mixwell_core.features.sheet import Sheet, rescaled, scaled
from mixwell_core.features.strings import EMPTY, blanks, chained, concatenated, decimals, take_strings
from mixwell_core.features.tokens import Allowance, tokens_of
from mixwell_core.features.weigh import Vectors, Weighting

MAX_NAMES_BYTES = 1 << 28
_REMEMBERED_FIELDS = 4096  # plans for more are made anew
_WHOLE = 1 << 40  # bytes of a token, where its name must be exact
_DOLLAR = "a Jubatus configuration allows no $ in the name of a field"


class Part(NamedTuple):
    parsed: Parsed
    weighting: Weighting
    naming: Naming = Naming()
    fields: np.ndarray | None = None  # the positions of its fields among the plan's, unless it has them all

    def own_fields(self) -> np.ndarray:
        """Of each term, its field's position in this part."""
        return self.parsed.vocabulary.origins[:, 0].astype(np.int64)

    def spell(self, terms: np.ndarray, longest: int) -> Strings:
        if longest == _WHOLE:
            _check_names(self.parsed.names, self.own_fields()[terms[terms > 0]])
        names = spell_names(self.parsed, terms, True, self.naming.mark, longest)
        return concatenated(len(terms), names, self.naming.suffix) if self.naming.suffix else names


class Extract:
    """A batch, with the work done that needs no model. It starts with the defaults' part alone."""

    def __init__(
        self, examples: Examples, parsed: Parsed, weighting: Weighting, block_is_apart: bool
    ) -> None:
        self.examples = examples
        self.parsed = parsed
        self.weighting = weighting
        # A block without gaps can skip the counts, and be learnt as vectors.
        self.block_is_apart = block_is_apart
        self.block = examples.block if isinstance(examples, Fields) else NO_BLOCK
        self.ids = parsed.vocabulary.ids  # by slot; the defaults' bias and fields come first

    @property
    def typed_fields(self) -> np.ndarray:
        """Those in which a value would count for nothing if it came as text for a number, or the other way round."""
        return np.ones(self.parsed.fields, np.bool_)

    def spell(self, slots: np.ndarray) -> Strings:
        return spell_names(self.parsed, slots, True)

    def with_block(self) -> Parsed:
        """The defaults' part again, with the same terms, and the block among its counts."""
        return parse(self.examples)


class RuledExtract(Extract):
    """The defaults still see every value, so as to know the fields; but what a rule takes weighs nothing there."""

    def __init__(self, extractor: "Extractor", examples: Examples, dense: bool) -> None:
        features, weighting, self._allowance = extractor.features, extractor.weighting, Allowance()
        self._is_jubatus = features.style == "jubatus"
        self._exact_below = 2.0 ** (24 if isinstance(examples, Sparse) else 53)  # float32 or float64
        name_buckets, self._buckets = (
            (features.hash_size, 0) if self._is_jubatus else (0, features.hash_size or 0)
        )
        products = [rule for rule in features.rules if isinstance(rule, spec.Product)]
        if isinstance(examples, Sparse):
            fields, weighting = _as_fields(examples), weighting._replace(standardise=0, presence=0)
        else:
            fields = examples
        self._plan = plan = extractor.plan(field_names(fields))
        self._fields, sheet = self._filtered(fields)
        taken = plan.text_taken[sheet.fields]
        self._texts_left = sheet.texts
        if taken.any():
            self._texts_left = take_strings(*sheet.texts, np.where(taken, EMPTY, np.arange(len(taken))))
        is_apart = dense and self._fields.block.size > 0 and not (products or name_buckets)
        super().__init__(examples, self._parse(with_block=not is_apart), weighting, is_apart)
        self.block = self._fields.block
        self.silent_columns = np.flatnonzero(plan.number_taken[: self._fields.block.shape[1]])

        self.parts = [Part(self.parsed, weighting)]
        for channel in plan.channels:
            self._add_part(channel, sheet)
        self._number_terms()
        self.products: list[Pairs] = []
        if products:
            self._add_products(products)
        self._bucket_numbers: np.ndarray | None = None
        if name_buckets:
            self._hash_names(name_buckets)

    @property
    def typed_fields(self) -> np.ndarray:
        return ~self._plan.takes_either & (not self._is_jubatus)

    def with_block(self) -> Parsed:
        return self._parse(with_block=True)

    def spell(self, slots: np.ndarray) -> Strings:
        """`slots` must rise."""
        if self._bucket_numbers is None:
            return self._spell_terms(self._named_after[slots])
        terms, buckets = np.split(slots, [np.searchsorted(slots, len(self.kept))])
        return chained(
            [self._spell_terms(self.kept[terms]), decimals(self._bucket_numbers[buckets - len(self.kept)])]
        )

    def _parse(self, with_block: bool) -> Parsed:
        return parse(self._fields, with_block=with_block, texts=self._texts_left, buckets=self._buckets)

    def _filtered(self, fields: Fields) -> tuple[Fields, Sheet]:
        plan, sheet = self._plan, Sheet.of_cells(fields.cells)
        sheet.check_utf8(plan.names)
        if plan.filters:
            block, columns = fields.block, np.arange(fields.block.shape[1])
            if any(rule.suffix is not None for rule, _ in plan.filters):
                block, sheet = NO_BLOCK, Sheet.of_block(block, columns).plus(sheet)
            for rule, targets in plan.filters:
                if isinstance(rule, spec.Rescale) and block.size:
                    block = rescaled(block, targets[columns] >= 0, rule)
                sheet = sheet.filtered(rule, targets)
                sheet.check_utf8(plan.names)  # \C matches half a character
            layout = Layout.TABLE if fields.layout == Layout.ARRAY else fields.layout
            fields = Fields(fields.rows, layout, plan.names, block, sheet.cells(fields.rows))
        return fields, sheet

    def _add_part(self, channel: Channel, sheet: Sheet) -> None:
        rule, names, rows, block = channel.rule, self._plan.names, self._fields.rows, self._fields.block
        values = sheet.where(sheet.taken(channel.fields, rule.values))
        columns = np.flatnonzero(channel.fields[: block.shape[1]] & (rule.values != "text"))
        numbers, spans = NO_BLOCK, NO_SPANS
        if isinstance(rule, spec.Number) and len(columns):
            numbers = frozen(
                scaled(block.take(columns, axis=1).astype(np.float64, copy=False), rule), np.float64
            )
        elif len(columns):
            values = Sheet.of_block(block, columns).plus(values)
        if not len(values.rows) and not numbers.size:
            return
        self._allowance.spend(2 * len(channel.names.offsets))
        if self._is_jubatus:
            self._refuse_dollars(values, columns)
        if isinstance(rule, spec.Tokens):
            spans = tokens_of(rule, values, names, self._allowance, self._exact_below)
            values = values._replace(numbers=np.full(len(values.rows), np.nan))
        elif isinstance(rule, spec.Number):
            self._allowance.spend(len(values.rows) + numbers.size)
            spans = spans._replace(firsts=np.zeros(len(values.rows) + 1, np.int64))
            values = values._replace(numbers=scaled(values.numbers, rule))
        cells = values._replace(fields=channel.positions[values.fields]).cells(rows)
        parsed = count_spans(
            rows, channel.names, numbers, cells, spans, seed=channel.seed, buckets=self._buckets
        )
        self.parts.append(Part(parsed, channel.weighting, channel.naming, np.flatnonzero(channel.fields)))

    def _refuse_dollars(self, values: Sheet, columns: np.ndarray) -> None:
        if (refused := self._plan.has_dollar[values.fields]).any():
            raise values.error(int(refused.argmax()), self._plan.names, _DOLLAR)
        if (refused := self._plan.has_dollar[columns]).any():
            raise InvalidInput(f"field {self._plan.names[columns[refused.argmax()]]!r}: {_DOLLAR}")

    def _number_terms(self) -> None:
        """To begin with, each term is its own slot."""
        self.starts = [0, *itertools.accumulate(len(part.parsed.vocabulary.ids) for part in self.parts)]
        self.ids = np.concatenate([part.parsed.vocabulary.ids for part in self.parts])
        self.kept = np.arange(len(self.ids))  # the terms whose statistics the first slots hold
        self._named_after = self.kept  # by slot: its first term
        self.slot_of = self.kept.copy()  # by term: where its value goes
        field_terms = self.slot_of[1 : 2 * len(self._plan.names) + 1].reshape(-1, 2)
        field_terms[self._plan.number_taken, 0] = field_terms[self._plan.ignored, 1] = ABSENT

    def _add_products(self, rules: Sequence[spec.Product]) -> None:
        counts = [part.parsed.counts for part in self.parts]
        terms = side_by_side(
            [Vectors(*c[:2], np.empty(c.offsets[-1], np.float32)) for c in counts], self.starts
        )
        kinds = np.concatenate([part.parsed.vocabulary.kinds for part in self.parts])
        usable = (self.slot_of != ABSENT) & (kinds != BIAS) & (kinds != PRESENCE)
        self._field_of = np.concatenate(
            [
                part.own_fields() if part.fields is None else part.fields[part.own_fields()]
                for part in self.parts
            ]
        )
        by_name = any(rule.match == "features" for rule in rules)
        spelt = self._spell_terms(self.kept, _WHOLE) if by_name else None
        for rule in rules:
            names = spelt if spelt is not None and rule.match == "features" else self._plan.packed_names
            sides = LEFT * matching(names, rule.left, rule.exclude_left)
            sides += RIGHT * matching(names, rule.right, rule.exclude_right)
            sides = sides if names is spelt else np.append(sides, 0)[self._field_of]
            self.products.append(
                find_pairs(terms, (sides * usable).astype(np.uint8), rule.operation == "add", self._allowance)
            )
            self.starts.append(self.starts[-1] + len(self.products[-1].factors))
        ids, slots = distinct(
            np.concatenate([pair_ids(pairs, self.ids, self._buckets) for pairs in self.products])
        )
        self._named_after = np.concatenate([self.kept, len(self.kept) + _firsts(slots, len(ids))])
        self.slot_of = np.concatenate([self.slot_of, len(self.kept) + slots])
        self.ids = np.concatenate([self.ids, ids])

    def _hash_names(self, size: int) -> None:
        """Jubatus hashes finished names, and keeps its statistics by the names themselves."""
        hashed = np.flatnonzero(self.slot_of != ABSENT)[1:]
        buckets, ids = jubatus_buckets(self._spell_terms(hashed, _WHOLE), size)
        ids, slots = distinct(ids)
        needed = [
            np.arange(start, stop)
            for part, start, stop in zip(self.parts, self.starts, self.starts[1:], strict=False)
            if start == 0 or part.weighting.has_statistics
        ]
        self.kept = np.concatenate(needed)
        self.ids = np.concatenate([self.ids[self.kept], ids])
        self.slot_of[hashed] = len(self.kept) + slots
        self._bucket_numbers = buckets[_firsts(slots, len(ids))]

    def _spell_terms(self, terms: np.ndarray, longest: int = SPELLING_BYTES) -> Strings:
        """`terms` must rise."""
        groups = np.split(terms, np.searchsorted(terms, self.starts[1:-1]))
        makers: list[Part | Pairs] = [*self.parts, *self.products]
        spelt = [
            maker.spell(group - start, longest)
            if isinstance(maker, Part)
            else self._spell_pairs(maker, group - start, longest)
            for maker, group, start in zip(makers, groups, self.starts, strict=False)
            if len(group)
        ]
        return chained(spelt or [Strings.of([])])

    def _spell_pairs(self, pairs: Pairs, which: np.ndarray, longest: int) -> Strings:
        """Factors stand in the order of their rules, then of their fields' names, whatever order the example had."""
        terms, places = np.unique(pairs.factors[which].astype(np.int64), return_inverse=True)
        part = np.searchsorted(self.starts, terms, "right")
        rank = np.lexsort((self.ids[terms], self._plan.ranks[self._field_of[terms]], part)).argsort()
        a, b = places.reshape(-1, 2).T
        names, swap = self._spell_terms(terms, longest), rank[a] > rank[b]
        if longest == _WHOLE:
            _check_names(names, places)
        first, second = (take_strings(*names, np.where(swap, *choice)) for choice in ((b, a), (a, b)))
        if self._is_jubatus:
            return concatenated(len(which), first, "&", second, "/add" if pairs.adds else "/mul")
        return concatenated(len(which), first, " + " if pairs.adds else " * ", second)


def _check_names(names: Strings, uses: np.ndarray) -> None:
    if np.diff(names.offsets)[uses].sum() > MAX_NAMES_BYTES:
        raise LimitExceeded(f"the names of one batch's features have more than {MAX_NAMES_BYTES:,} bytes")


def _firsts(numbers: np.ndarray, count: int) -> np.ndarray:
    """Where each of 0 … count − 1 first stands in `numbers`, which meet them in that order."""
    return np.searchsorted(np.maximum.accumulate(numbers), np.arange(count))


class Extractor:
    """Thread-safe, and half of the work for text."""

    def __init__(self, features: spec.Features) -> None:
        self.features = features
        self.weighting = Weighting.of_defaults(features)
        self.has_rules = bool(features.rules or features.hash_size or features.others == "ignore")
        self._remembered_plan = functools.lru_cache(maxsize=32)(functools.partial(Plan, features))

    def plan(self, names: tuple[str, ...]) -> Plan:
        return (
            self._remembered_plan(names) if len(names) <= _REMEMBERED_FIELDS else Plan(self.features, names)
        )

    def extract(self, examples: Examples, *, dense: bool = True) -> Extract:
        """Unless `dense`, the block is always among the counts."""
        dense = (
            dense
            and isinstance(examples, Fields)
            and examples.block.size > 0
            and not np.isnan(examples.block.max())
        )
        if not self.has_rules:
            return Extract(examples, parse(examples, with_block=not dense), self.weighting, dense)
        return RuledExtract(self, examples, dense)


def _as_fields(sparse: Sparse) -> Fields:
    """To rules, a sparse matrix has fields named by their columns, and its zeros are missing."""
    columns, fields = np.unique(sparse.columns, return_inverse=True)
    numbers = frozen(np.where(sparse.values == 0, np.nan, sparse.values), np.float64)
    cells = Cells(sparse.offsets, frozen(fields, np.uint32), numbers, blanks(len(fields)))
    return Fields(sparse.rows, Layout.RECORDS, tuple(map(str, columns.tolist())), cells=cells)
