"""Finds the features of a batch and counts them in each example.

This needs no model, so batches are parsed in parallel. Each gets a vocabulary of its own, which leaves
the model one look-up for each distinct feature instead of one for each word.
"""

import functools
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from mixwell_core.errors import InvalidInput
from mixwell_core.examples import (
    NO_BLOCK,
    Cells,
    Examples,
    Fields,
    Layout,
    Sparse,
    Strings,
    frozen,
    packed_names,
    run_of,
)
from mixwell_core.features.alphabet import alphabet_for
from mixwell_core.features.ids import SALT, bucket_id, find_slot, hash_bytes, home_slot, scramble, slots_for
from mixwell_core.features.words import ALL_VALID, PADDING, Spans, append, split_words
from mixwell_core.intrinsics import prefetch
from mixwell_core.jit import inlined, kernel

# Kinds of feature, and their names: (bias), age, age?, subject:word, colour=Deep Red, #17.
BIAS, NUMBER, PRESENCE, WORD, CATEGORY, COLUMN = range(6)
MARKS = (0, 0, ord("?"), ord(":"), ord("="), ord("#"))
BIAS_ID, BIAS_NAME = 0, "(bias)"
CATEGORY_BYTES = 40  # a longer value is prose, which would never repeat
SPELLING_BYTES = 64  # of a word's name; its id covers all of it
NO_SPANS = Spans(np.zeros(PADDING, np.uint8), np.empty(0, np.uint32), np.zeros(1, np.int64))
_NO_NAMES = Strings.of([""])
_NO_CATEGORIES = -1
_FIELD, _START, _STOP = range(3)
_FOUR_DIGITS = (
    (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8).view("<u4").ravel()
)
_POWERS_OF_TEN = 10 ** np.arange(1, 10, dtype=np.uint32)


class Vocabulary(NamedTuple):
    """The distinct features of a batch. Term 0 is the bias; field f has the terms 2f + 1 and 2f + 2."""

    ids: np.ndarray  # uint64
    kinds: np.ndarray  # uint8
    origins: (
        np.ndarray
    )  # uint32, terms × 3: the field or column, and where the rest of the name lies in `spelling`
    spelling: np.ndarray  # uint8


class Counts(NamedTuple):
    """A CSR matrix of examples × terms: how often a word occurs, or a number's value. No row repeats a term."""

    offsets: np.ndarray  # int64
    terms: np.ndarray  # uint32
    values: np.ndarray  # float64


class Parsed(NamedTuple):
    names: Strings
    vocabulary: Vocabulary
    counts: Counts

    @property
    def fields(self) -> int:
        return 0 if self.names is _NO_NAMES else len(self.names.offsets) - 1


@inlined
def _allocate(rows: int, terms: int, entries: int, spelling: np.ndarray) -> tuple[Vocabulary, Counts]:
    vocabulary = Vocabulary(
        np.empty(terms, np.uint64), np.empty(terms, np.uint8), np.empty((terms, 3), np.uint32), spelling
    )
    _define(vocabulary, 0, uint64(BIAS_ID), BIAS, 0, 0, 0)
    return vocabulary, Counts(
        np.zeros(rows + 1, np.int64), np.empty(entries + 1, np.uint32), np.empty(entries + 1)
    )


@inlined
def _trim(vocabulary: Vocabulary, terms: int) -> Vocabulary:
    ids, kinds, origins, spelling = vocabulary
    return Vocabulary(ids[:terms], kinds[:terms], origins[:terms], spelling)


@inlined
def _define(
    vocabulary: Vocabulary, term: int, feature: uint64, kind: int, field: int, start: int, stop: int
) -> None:
    at, origins = uint64(term), vocabulary.origins
    vocabulary.ids[at], vocabulary.kinds[at] = feature, kind
    origins[at, _FIELD], origins[at, _START], origins[at, _STOP] = field, start, stop


@inlined
def _count(counts: Counts, latest: np.ndarray, term: int, value: float, row_start: int, end: int) -> int:
    """Add `value` to the term's entry in the row that is being built; `latest` is 1 + each term's last entry.

    Whether a word repeats cannot be predicted, so this does without a branch.
    """
    entry = int64(latest[uint64(term)]) - 1
    is_new = entry < row_start
    entry += (end - entry) & -int64(is_new)
    counts.values[uint64(end)] = 0.0
    counts.values[uint64(entry)] += value
    counts.terms[uint64(entry)] = term
    latest[uint64(term)] = entry + 1
    return end + is_new


@kernel
def _number_spans(
    spans: Spans, cells: Cells, whole_up_to: int, buckets: int, vocabulary: Vocabulary, terms: int, salt: int
) -> tuple[np.ndarray, int]:
    """Enter each span in the vocabulary. Returns the term of each, and the new number of terms."""
    data, edges, firsts = spans
    ids, text_at = vocabulary.ids, cells.texts.offsets
    term_of, hashes = np.empty(firsts[-1], np.uint32), np.empty(256, np.uint64)
    slots = slots_for(ids, terms, terms + min(firsts[-1] // 3, 1 << 16) + min(firsts[-1], len(hashes)), salt)
    for cell in range(len(firsts) - 1):
        field = int64(cells.fields[cell])
        category = firsts[cell + 1] - 1 if text_at[cell + 1] - text_at[cell] <= whole_up_to else -1
        word_seed = scramble(ids[2 * field + 1] + uint64(WORD))
        # Hashing a run of words first lets their slots be fetched while the others are hashed.
        for first in range(firsts[cell], firsts[cell + 1], len(hashes)):
            run = min(len(hashes), firsts[cell + 1] - first)
            if 2 * (terms + run) > len(slots):
                slots = slots_for(ids, terms, terms + run, salt)
            for i in range(run):
                start, stop = int64(edges[uint64(2 * (first + i))]), int64(edges[uint64(2 * (first + i) + 1)])
                seed = word_seed + uint64(first + i == category)
                feature = hash_bytes(data, start, stop - start, seed)
                hashes[i] = feature = bucket_id(feature % uint64(buckets), seed) if buckets else feature
                prefetch(slots, home_slot(slots, feature, salt))
            for i in range(run):
                span, slot = uint64(first + i), find_slot(slots, ids, hashes[i], salt)
                if not slots[slot]:
                    kind = CATEGORY if first + i == category else WORD
                    _define(
                        vocabulary,
                        terms,
                        hashes[i],
                        kind,
                        field,
                        edges[span + span],
                        edges[span + span + uint64(1)],
                    )
                    terms += 1
                    slots[slot] = terms
                term_of[span] = slots[slot] - 1
    return term_of, terms


@kernel
def _count_fields(
    rows: int,
    names: Strings,
    block: np.ndarray,
    cells: Cells,
    spans: Spans,
    whole_up_to: int,
    seed: int,
    buckets: int,
    salt: int,
) -> tuple[Vocabulary, Counts]:
    """The last span of a text of at most `whole_up_to` bytes is a category. Only the defaults count presence."""
    with_presence = seed == NUMBER
    fields, cell_count, span_count = len(names.offsets) - 1, len(cells.fields), spans.firsts[-1]
    entries = rows + 2 * (block.size + cell_count) + span_count
    vocabulary, counts = _allocate(rows, 1 + 2 * fields + span_count, entries, spans.data)

    padded_names = np.empty(len(names.utf8) + PADDING, np.uint8)
    append(names.utf8, 0, len(names.utf8), padded_names, 0)
    for field in range(fields):
        start = names.offsets[field]
        number = hash_bytes(padded_names, start, names.offsets[field + 1] - start, uint64(seed))
        _define(vocabulary, 2 * field + 1, number, NUMBER, field, 0, 0)
        _define(vocabulary, 2 * field + 2, scramble(number + uint64(PRESENCE)), PRESENCE, field, 0, 0)
    term_of, terms = _number_spans(spans, cells, whole_up_to, buckets, vocabulary, 1 + 2 * fields, salt)

    latest, text_at, end = np.zeros(terms, np.uint32), cells.texts.offsets, 0
    if not block.size and not cell_count:  # the bias alone, as beside a block that is learnt as vectors
        for row in range(rows):
            counts.terms[row], counts.values[row], counts.offsets[row + 1] = 0, 1.0, row + 1
        return _trim(vocabulary, terms), counts
    for row in range(rows):
        row_start = end
        end = _count(counts, latest, 0, 1.0, row_start, end)
        for field in range(block.shape[1]):
            if not np.isnan(block[row, field]):
                end = _count(counts, latest, 2 * field + 1, block[row, field], row_start, end)
                if with_presence:
                    end = _count(counts, latest, 2 * field + 2, 1.0, row_start, end)
        for cell in range(cells.offsets[row], cells.offsets[row + 1]) if cell_count else range(0):
            field = int64(cells.fields[cell])
            for span in range(uint64(spans.firsts[cell]), uint64(spans.firsts[cell + 1])):
                end = _count(counts, latest, term_of[span], 1.0, row_start, end)
            if text_at[cell + 1] == text_at[cell]:
                if np.isnan(cells.numbers[cell]):
                    continue
                end = _count(counts, latest, 2 * field + 1, cells.numbers[cell], row_start, end)
            if with_presence:
                end = _count(counts, latest, 2 * field + 2, 1.0, row_start, end)
        counts.offsets[row + 1] = end
    return _trim(vocabulary, terms), counts


@inlined
def _column_id(column: int) -> uint64:
    return scramble(uint64(column) | uint64(COLUMN) << uint64(32))


@kernel
def _spell_columns(origins: np.ndarray, terms: np.ndarray) -> Strings:
    """From the last name to the first, so that each can spill leading zeros over those still to be written."""
    offsets = np.zeros(len(terms) + 1, np.int64)
    for i, term in enumerate(terms):
        column, length = origins[uint64(term), _FIELD], 2
        for power in _POWERS_OF_TEN:
            length += column >= power
        offsets[i + 1] = offsets[i] + length
    spill = 12
    utf8 = np.empty(spill + offsets[-1], np.uint8)
    for i in range(len(terms) - 1, -1, -1):
        column, at = uint64(origins[uint64(terms[i]), _FIELD]), uint64(spill + offsets[i + 1])
        for _ in range(3):
            at, column, four = at - uint64(4), column // uint64(10_000), column % uint64(10_000)
            digits = _FOUR_DIGITS[four]
            for place in range(uint64(4)):
                utf8[at + place] = digits >> uint64(8) * place
        utf8[uint64(spill + offsets[i])] = MARKS[COLUMN]
    return Strings(utf8[spill:], offsets)


@kernel
def _parse_sparse(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int, salt: int
) -> tuple[Vocabulary, Counts]:
    rows, most_terms = len(offsets) - 1, 1 + min(width, len(columns))
    vocabulary, counts = _allocate(rows, most_terms, rows + len(columns), np.empty(0, np.uint8))
    latest = np.zeros(most_terms, np.uint32)
    terms, end, last = int64(1), 0, uint64(len(columns) - 1)
    slots = slots_for(vocabulary.ids, 0, most_terms, salt)
    is_narrow = width <= len(slots)  # then each column has a slot to itself
    for row in range(rows):
        row_start = end
        end = _count(counts, latest, 0, 1.0, row_start, end)
        for at in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            soon = uint64(columns[min(at + uint64(16), last)])
            prefetch(slots, soon if is_narrow else home_slot(slots, _column_id(soon), salt))
            if values[at] == 0 or np.isnan(values[at]):
                continue
            feature = _column_id(columns[at])
            slot = uint64(columns[at]) if is_narrow else find_slot(slots, vocabulary.ids, feature, salt)
            if not slots[slot]:
                _define(vocabulary, terms, feature, COLUMN, columns[at], 0, 0)
                terms += 1
                slots[slot] = terms
            end = _count(counts, latest, int64(slots[slot]) - 1, values[at], row_start, end)
        counts.offsets[row + 1] = end
    return _trim(vocabulary, terms), counts


@functools.lru_cache(maxsize=16)
def _position_names(columns: int) -> tuple[tuple[str, ...], Strings]:
    names = tuple(map(str, range(columns)))
    return names, Strings.of(names)


def field_names(examples: Fields) -> tuple[str, ...]:
    """The fields of an array are named by their positions."""
    return _position_names(examples.block.shape[1])[0] if examples.layout == Layout.ARRAY else examples.names


def parse(
    examples: Examples, *, with_block: bool = True, texts: Strings | None = None, buckets: int = 0
) -> Parsed:
    """By the defaults. Without `with_block`, the block's columns enter the vocabulary but not the counts.

    Words come from `texts`, if given, instead of the cells' own. Each field's are hashed into `buckets`, unless 0.
    """
    if isinstance(examples, Sparse):
        arrays = examples.offsets, examples.columns, examples.values
        return Parsed(_NO_NAMES, *_parse_sparse(*arrays, examples.width, SALT))
    block, cells, is_array = examples.block, examples.cells, examples.layout == Layout.ARRAY
    names = _position_names(block.shape[1])[1] if is_array else packed_names(examples.names)
    block = frozen(block, np.float64) if with_block and block.size else NO_BLOCK
    whole_up_to = 0 if examples.layout == Layout.DOCUMENTS else CATEGORY_BYTES
    texts = texts or cells.texts
    spans, malformed = split_words(texts, whole_up_to, alphabet_for(texts.utf8))
    if malformed != ALL_VALID:
        field = examples.names[cells.fields[malformed]]
        raise InvalidInput(f"row {run_of(cells.offsets, malformed)}, field {field!r}: the text is not UTF-8")
    return Parsed(
        names, *_count_fields(examples.rows, names, block, cells, spans, whole_up_to, NUMBER, buckets, SALT)
    )


def count_spans(
    rows: int, names: Strings, block: np.ndarray, cells: Cells, spans: Spans, *, seed: int, buckets: int
) -> Parsed:
    """By a rule, which found the `spans` of each cell, and has a `seed` of its own."""
    return Parsed(
        names, *_count_fields(rows, names, block, cells, spans, _NO_CATEGORIES, seed, buckets, SALT)
    )


def spell_names(
    parsed: Parsed, terms: np.ndarray, with_field: bool, word_mark: str = "", longest: int = SPELLING_BYTES
) -> Strings:
    """The full names of some terms, or only what follows their field and mark."""
    if parsed.names is _NO_NAMES:
        return _spell_columns(parsed.vocabulary.origins, terms)
    return _spell(parsed, terms, with_field, ord(word_mark) if word_mark else MARKS[WORD], longest)


@kernel
def _spell(parsed: Parsed, terms: np.ndarray, with_field: bool, word_mark: int, longest: int) -> Strings:
    (field_names, field_at), (_, kinds, origins, spelling), _ = parsed
    size = 0
    for term in terms:
        field, length = origins[term, _FIELD], int64(origins[term, _STOP]) - origins[term, _START]
        size += (field_at[field + 1] - field_at[field] + 1 if term else 0) + min(length, longest)
    names = Strings(np.empty(size, np.uint8), np.zeros(len(terms) + 1, np.int64))
    end = 0
    for i, term in enumerate(terms):
        field, start, stop = origins[term, _FIELD], int64(origins[term, _START]), int64(origins[term, _STOP])
        if with_field and term:  # the bias has no field
            end = append(field_names, field_at[field], field_at[field + 1], names.utf8, end)
            names.utf8[end] = word_mark if kinds[term] == WORD else MARKS[kinds[term]]
            end += MARKS[kinds[term]] != 0
        if stop - start > longest:
            stop = start + longest
            while stop > start and spelling[stop] & 0xC0 == 0x80:  # inside a character
                stop -= 1
        names.offsets[i + 1] = end = append(spelling, start, stop, names.utf8, end)
    return Strings(names.utf8[:end], names.offsets)
