"""Finds the features of a batch and counts them in each example.

This needs no model, so batches are parsed in parallel. Each gets a vocabulary of its own, which leaves
the model one look-up for each distinct feature instead of one for each word.
"""

import functools
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from mixwell_core.errors import InvalidInput
from mixwell_core.examples import NO_BLOCK, Cells, Examples, Fields, Layout, Sparse, Strings, frozen, run_of
from mixwell_core.features.alphabet import Alphabet, alphabet_for
from mixwell_core.features.ids import SALT, find_slot, hash_bytes, scramble, slots_for
from mixwell_core.features.words import FOLD_GROWTH, MALFORMED, PADDING, append, find_words, fold
from mixwell_core.jit import inlined, kernel

# Kinds of feature, and their names: (bias), age, age?, subject:word, colour=Deep Red, #17.
BIAS, NUMBER, PRESENCE, WORD, CATEGORY, COLUMN = range(6)
MARKS = (0, 0, ord("?"), ord(":"), ord("="), ord("#"))
BIAS_ID = 0
CATEGORY_BYTES = 40  # a longer value is prose, which would never repeat
SPELLING_BYTES = 64  # of a word's name; its id covers all of it
_NO_NAMES = Strings.of([""])


class Vocabulary(NamedTuple):
    """The distinct features of a batch. Term 0 is the bias; field f has its number at 2f + 1 and presence at 2f + 2."""

    ids: np.ndarray  # uint64
    kinds: np.ndarray  # uint8
    fields: np.ndarray  # uint32
    spelling: np.ndarray  # uint8; term t ends in spelling[spelt_at[t]:spelt_at[t + 1]]
    spelt_at: np.ndarray  # int64


class Counts(NamedTuple):
    """A CSR matrix of examples × terms: how often a word occurs, or a number's value. No row repeats a term."""

    offsets: np.ndarray  # int64
    terms: np.ndarray  # uint32
    values: np.ndarray  # float64


class Parsed(NamedTuple):
    names: Strings
    vocabulary: Vocabulary
    counts: Counts


@inlined
def _allocate(rows: int, terms: int, entries: int, spelling_bytes: int) -> tuple[Vocabulary, Counts]:
    vocabulary = Vocabulary(
        np.empty(terms, np.uint64),
        np.empty(terms, np.uint8),
        np.empty(terms, np.uint32),
        np.empty(spelling_bytes, np.uint8),
        np.empty(terms + 1, np.int64),
    )
    vocabulary.spelt_at[0] = 0
    _define(vocabulary, 0, uint64(BIAS_ID), BIAS, 0, 0)
    counts = Counts(np.zeros(rows + 1, np.int64), np.empty(entries + 1, np.uint32), np.empty(entries + 1))
    return vocabulary, counts


@inlined
def _trim(vocabulary: Vocabulary, terms: int) -> Vocabulary:
    ids, kinds, fields, spelling, spelt_at = vocabulary
    return Vocabulary(
        ids[:terms], kinds[:terms], fields[:terms], spelling[: spelt_at[terms]], spelt_at[: terms + 1]
    )


@inlined
def _define(
    vocabulary: Vocabulary, term: int, feature: uint64, kind: int, field: int, spelt_end: int
) -> None:
    vocabulary.ids[term] = feature
    vocabulary.kinds[term] = kind
    vocabulary.fields[term] = field
    vocabulary.spelt_at[term + 1] = spelt_end


@inlined
def _count(counts: Counts, latest: np.ndarray, term: int, value: float, row_start: int, end: int) -> int:
    """Add `value` to the term's entry in the row that is being built; `latest` is 1 + each term's last entry.

    Whether a word repeats cannot be predicted, so this does without a branch.
    """
    entry = int64(latest[uint64(term)]) - 1
    is_new = entry < row_start
    entry = end if is_new else entry
    counts.values[uint64(end)] = 0.0
    counts.values[uint64(entry)] += value
    counts.terms[uint64(entry)] = term
    latest[uint64(term)] = entry + 1
    return end + is_new


@kernel
def _count_spans(
    data: np.ndarray,
    edges: np.ndarray,
    spans: int,
    kind: int,
    field: int,
    vocabulary: Vocabulary,
    counts: Counts,
    slots: np.ndarray,
    latest: np.ndarray,
    salt: int,
    terms: int,
    row_start: int,
    end: int,
) -> tuple[int, int]:
    """Count each data[edges[2i]:edges[2i + 1]] as a term. Returns the new numbers of terms and entries."""
    ids, _, _, spelling, spelt_at = vocabulary
    seed = scramble(ids[2 * field + 1] + uint64(kind))
    for i in range(spans):
        start, stop = int64(edges[2 * i]), int64(edges[2 * i + 1])
        feature = hash_bytes(data, start, stop - start, seed)
        slot = find_slot(slots, ids, feature, salt)
        if not slots[slot]:
            spelt_end = append(data, start, min(stop, start + SPELLING_BYTES), spelling, spelt_at[terms])
            _define(vocabulary, terms, feature, kind, field, spelt_end)
            latest[terms] = 0
            terms += 1
            slots[slot] = terms
        end = _count(counts, latest, int64(slots[slot]) - 1, 1.0, row_start, end)
    return terms, end


@kernel
def _parse_fields(
    rows: int,
    names: Strings,
    block: np.ndarray,
    cells: Cells,
    categories: bool,
    alphabet: Alphabet,
    salt: int,
) -> tuple[Vocabulary, Counts, int]:
    """Also returns the first cell that is not UTF-8, or -1."""
    utf8, text_at = cells.texts
    fields, cell_count = len(names.offsets) - 1, len(cells.fields)
    longest = 0
    for cell in range(cell_count):
        longest = max(longest, text_at[cell + 1] - text_at[cell])
    terms = 1 + 2 * fields
    text_terms = len(utf8) + cell_count  # no byte starts more than one word
    entries = rows + 2 * (block.size + cell_count) + text_terms
    vocabulary, counts = _allocate(rows, terms + text_terms, entries, (FOLD_GROWTH + 1) * len(utf8))
    folded = np.empty(max(FOLD_GROWTH * longest, len(names.utf8)) + PADDING, np.uint8)
    edges = np.empty(2 * longest + 2, np.uint32)
    latest = np.empty(terms + text_terms, np.uint32)
    latest[:terms] = 0

    append(names.utf8, 0, len(names.utf8), folded, 0)
    for field in range(fields):
        start = names.offsets[field]
        number = hash_bytes(folded, start, names.offsets[field + 1] - start, uint64(NUMBER))
        _define(vocabulary, 2 * field + 1, number, NUMBER, field, 0)
        _define(vocabulary, 2 * field + 2, scramble(number + uint64(PRESENCE)), PRESENCE, field, 0)
    slots = slots_for(vocabulary.ids, terms, terms + min(text_terms // 16, 1 << 15), salt)

    end = 0
    for row in range(rows):
        row_start = end
        end = _count(counts, latest, 0, 1.0, row_start, end)
        for field in range(block.shape[1]):
            if not np.isnan(block[row, field]):
                end = _count(counts, latest, 2 * field + 1, block[row, field], row_start, end)
                end = _count(counts, latest, 2 * field + 2, 1.0, row_start, end)
        for cell in range(cells.offsets[row], cells.offsets[row + 1]) if cell_count else range(0):
            field, size = int64(cells.fields[cell]), text_at[cell + 1] - text_at[cell]
            if size:
                length = fold(utf8[text_at[cell] : text_at[cell + 1]], alphabet, folded)
                if length == MALFORMED:
                    return vocabulary, counts, cell
                spans = find_words(folded, length, edges)
                if 2 * (terms + spans + 1) > len(slots):
                    slots = slots_for(vocabulary.ids, terms, terms + spans + 1, salt)
                for kind in range(WORD, CATEGORY + 1 if categories and size <= CATEGORY_BYTES else CATEGORY):
                    if kind == CATEGORY:
                        spans, edges[0], edges[1] = (
                            1,
                            0,
                            append(utf8, text_at[cell], text_at[cell + 1], folded, 0),
                        )
                    terms, end = _count_spans(
                        folded,
                        edges,
                        spans,
                        kind,
                        field,
                        vocabulary,
                        counts,
                        slots,
                        latest,
                        salt,
                        terms,
                        row_start,
                        end,
                    )
            elif np.isnan(cells.numbers[cell]):
                continue
            else:
                end = _count(counts, latest, 2 * field + 1, cells.numbers[cell], row_start, end)
            end = _count(counts, latest, 2 * field + 2, 1.0, row_start, end)
        counts.offsets[row + 1] = end
    return _trim(vocabulary, terms), counts, -1


@inlined
def _append_decimal(number: int, out: np.ndarray, end: int) -> int:
    digits = 1
    while number >= 10**digits:
        digits += 1
    for i in range(digits):
        out[end + digits - 1 - i] = ord("0") + number % 10
        number //= 10
    return end + digits


@kernel
def _parse_sparse(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int, salt: int
) -> tuple[Vocabulary, Counts]:
    rows, most_terms = len(offsets) - 1, 1 + min(width, len(columns))
    vocabulary, counts = _allocate(rows, most_terms, rows + len(columns), 10 * most_terms)
    ids, _, _, spelling, spelt_at = vocabulary
    latest = np.zeros(most_terms, np.uint32)
    terms, end = int64(1), 0
    slots = slots_for(ids, terms, most_terms, salt)
    for row in range(rows):
        row_start = end
        end = _count(counts, latest, 0, 1.0, row_start, end)
        for at in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            if values[at] == 0 or np.isnan(values[at]):
                continue
            feature = scramble(uint64(columns[at]) | uint64(COLUMN) << uint64(32))
            slot = find_slot(slots, ids, feature, salt)
            if not slots[slot]:
                spelt_end = _append_decimal(int64(columns[at]), spelling, spelt_at[terms])
                _define(vocabulary, terms, feature, COLUMN, 0, spelt_end)
                terms += 1
                slots[slot] = uint32(terms)
            end = _count(counts, latest, int64(slots[slot]) - 1, values[at], row_start, end)
        counts.offsets[row + 1] = end
    return _trim(vocabulary, terms), counts


@functools.lru_cache(maxsize=16)
def _position_names(columns: int) -> Strings:
    return Strings.of([str(column) for column in range(columns)])


def parse(examples: Examples, *, with_block: bool = True) -> Parsed:
    """Without `with_block`, the block's columns enter the vocabulary but not the counts."""
    if isinstance(examples, Sparse):
        return Parsed(
            _NO_NAMES,
            *_parse_sparse(examples.offsets, examples.columns, examples.values, examples.width, SALT),
        )
    return _parse_with_names(examples, with_block)


def _parse_with_names(examples: Fields, with_block: bool) -> Parsed:
    block, cells = examples.block, examples.cells
    names = _position_names(block.shape[1]) if examples.layout == Layout.ARRAY else Strings.of(examples.names)
    block = frozen(block, np.float64) if with_block and block.size else NO_BLOCK
    categories = examples.layout != Layout.DOCUMENTS
    alphabet = alphabet_for(cells.texts.utf8)
    vocabulary, counts, malformed = _parse_fields(
        examples.rows, names, block, cells, categories, alphabet, SALT
    )
    if malformed >= 0:
        field = examples.names[cells.fields[malformed]]
        raise InvalidInput(f"row {run_of(cells.offsets, malformed)}, field {field!r}: the text is not UTF-8")
    return Parsed(names, vocabulary, counts)


@kernel
def spell_names(parsed: Parsed, terms: np.ndarray) -> Strings:
    """The full names of some terms."""
    (field_names, field_at), (_, kinds, fields, spelling, spelt_at), _ = parsed
    size = 0
    for term in terms:
        size += field_at[fields[term] + 1] - field_at[fields[term]] + 1 + spelt_at[term + 1] - spelt_at[term]
    names = Strings(np.empty(size, np.uint8), np.zeros(len(terms) + 1, np.int64))
    end = 0
    for i, term in enumerate(terms):
        end = append(field_names, field_at[fields[term]], field_at[fields[term] + 1], names.utf8, end)
        if MARKS[kinds[term]]:
            names.utf8[end] = MARKS[kinds[term]]
            end += 1
        names.offsets[i + 1] = end = append(spelling, spelt_at[term], spelt_at[term + 1], names.utf8, end)
    return Strings(names.utf8[:end], names.offsets)
