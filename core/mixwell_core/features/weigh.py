"""Turns counts into the values that a learner sees, by statistics that are updated example by example."""

from typing import NamedTuple, get_args

import numpy as np
from numba import float32, int64, uint64

from mixwell_core.features import moments, spec
from mixwell_core.features.ids import ABSENT, Index, positions_of
from mixwell_core.features.parse import BIAS, NUMBER, PRESENCE, WORD, Counts, Vocabulary
from mixwell_core.intrinsics import prefetch
from mixwell_core.jit import inlined, kernel

LARGEST_VALUE = 1e15  # of a feature that is not standardised; its square must fit float32
LOG, BINARY, COUNT, LOG1P = range(len(get_args(spec.Tf)))
SMOOTH, NO_IDF, PLAIN, BM25 = range(len(get_args(spec.Idf)))
_K1, _B = 1.2, 0.75
_LOGS = np.log(np.maximum(np.arange(1024), 1)).astype(np.float32)
_MANTISSA_LOGS, _LOG_2 = np.log(1 + np.arange(1025) / 1024).astype(np.float32), np.float32(np.log(2))


class Vectors(NamedTuple):
    """A CSR matrix of examples × rows of weights."""

    offsets: np.ndarray  # int64
    rows: np.ndarray  # uint32
    values: np.ndarray  # float32


class Weighting(NamedTuple):
    """How one part of a batch is weighed. Each field is an integer, which is quickest to pass to a kernel."""

    tf: int = COUNT
    idf: int = NO_IDF
    unit_length: int = 0
    standardise: int = 0
    presence: int = 0
    bias: int = 0
    repeats: int = (
        1  # how many rules made each term: Jubatus adds up their values and their counts of documents
    )

    @staticmethod
    def of_defaults(features: spec.Features) -> "Weighting":
        weighting = Weighting(LOG, SMOOTH, 1, 1, 1) if features.others == "auto" else Weighting()
        return weighting._replace(bias=int(features.bias))

    @staticmethod
    def of_rule(rule: spec.Maker, repeats: int) -> "Weighting":
        if not isinstance(rule, spec.Tokens):
            return Weighting(
                standardise=int(isinstance(rule, spec.Number) and rule.standardise), repeats=repeats
            )
        tf, idf = get_args(spec.Tf).index(rule.tf), get_args(spec.Idf).index(rule.idf)
        return Weighting(tf, idf, int(rule.unit_length), repeats=repeats)

    @property
    def has_statistics(self) -> bool:
        return self.idf != NO_IDF or bool(self.standardise)


@inlined
def _log(count: int) -> float32:
    return _LOGS[uint64(count)] if count < len(_LOGS) else np.log(float32(count))


@inlined
def _log_of_any(count: int) -> float32:
    """For counts of documents, which are large too often to branch on: ln(2^e m), with ln m interpolated."""
    bits = uint64(np.float32(count).view(np.uint32))
    at, rest = bits >> uint64(13) & uint64(1023), float32(int64(bits & uint64(8191))) * float32(1 / 8192)
    below, above = _MANTISSA_LOGS[at], _MANTISSA_LOGS[at + uint64(1)]
    return float32(int64(bits >> uint64(23)) - 127) * _LOG_2 + (below + (above - below) * rest)


@inlined
def _tf(kind: int, occurrences: float) -> float32:
    if kind == LOG:
        return float32(1) + _log(int64(occurrences))
    return (
        float32(occurrences)
        if kind == COUNT
        else float32(1)
        if kind == BINARY
        else _log(int64(occurrences) + 1)
    )


@inlined
def _idf(kind: int, with_word: int, documents: int, log_documents: float32) -> float32:
    """With df = `with_word` and N = `documents`, given ln(N + 1):

    smooth: 1 + ln((N + 1) / (df + 1))      plain: without the 1      BM25: ln((N − df + ½) / (df + ½))
    """
    if kind == SMOOTH:
        return float32(1) + log_documents - _log_of_any(with_word + 1)
    if kind == BM25:
        return _log(max(2 * (documents - with_word) + 1, 1)) - _log(2 * with_word + 1)
    return log_documents - _log_of_any(with_word + 1) if kind == PLAIN else float32(1)


@inlined
def word_weight(occurrences: int, documents_with_word: int, log_documents: float32) -> float32:
    """The default: (1 + ln tf) · (1 + ln((N + 1) / (df + 1))), given ln(N + 1)."""
    return _tf(LOG, occurrences) * _idf(SMOOTH, documents_with_word, 0, log_documents)


@kernel
def number_columns(vocabulary: Vocabulary, fields: int, columns: Index, insert: bool) -> np.ndarray:
    """The row of each field's moments."""
    return positions_of(columns, vocabulary.ids[1 : 2 * fields + 1 : 2].copy(), insert)


@kernel
def saturate(
    fields: np.ndarray, counts: Counts, columns: np.ndarray, moment_table: np.ndarray, tf: int, learn: bool
) -> Counts:
    """BM25's part of a token's weight: t (k₁ + 1) / (t + k₁ (1 − b + b L / L̄)), where t is its tf.

    L sums t over the token's field, fields[term]. Its mean L̄ is kept as the moments of that field's column.
    """
    offsets, terms, values = counts
    table, out = moment_table.reshape(-1), np.empty(len(values))
    lengths, ratios = np.zeros(len(columns)), np.zeros(len(columns))
    for example in range(len(offsets) - 1):
        out[offsets[example]] = 1.0
        tokens = range(offsets[example] + 1, offsets[example + 1])  # after the bias
        for entry in tokens:
            out[entry] = _tf(tf, values[entry])
            lengths[fields[terms[entry]]] += out[entry]
        for entry in tokens:
            field = fields[terms[entry]]
            if lengths[field]:
                ratios[field] = np.inf  # a field that was never learnt weighs nothing
                if columns[field] != ABSENT:
                    at = columns[field] * moments.MOMENT_COUNT
                    m = moments.read(table, at)
                    if learn:
                        m = moments.add_exactly(m, lengths[field])
                        moments.write(table, at, m)
                    if m.entered:
                        ratios[field] = lengths[field] / (m.centre + m.first / m.entered)
                lengths[field] = 0.0
            out[entry] *= (_K1 + 1) / (out[entry] + _K1 * (1 - _B + _B * ratios[field]))
    return Counts(offsets, terms, out)


@inlined
def _as_given(value: float) -> float32:
    return float32(min(max(value, -LARGEST_VALUE), LARGEST_VALUE))


@kernel
def weigh_as_given(counts: Counts, rows: np.ndarray, seen: np.ndarray, bias: int, learn: bool) -> Vectors:
    """`weigh` where every entry is the bias or a sparse matrix's column, whose weights need no statistics."""
    offsets, terms, values = counts
    entries = offsets[-1]
    out = Vectors(
        np.zeros(len(offsets), np.int64), np.empty(entries, np.uint32), np.empty(entries, np.float32)
    )
    end = uint64(0)
    for example in range(len(offsets) - 1):
        for entry in range(uint64(offsets[example]), uint64(offsets[example + 1])):
            term = terms[entry]
            row, weight = rows[term], _as_given(values[entry])
            out.rows[end], out.values[end] = row, weight
            end += uint64((row != ABSENT) & (weight != 0) & ((term != 0) | (bias != 0)))
            if learn:
                prefetch(seen, rows[terms[min(entry + uint64(32), uint64(entries - 1))]])
                seen[uint64(row)] += 1
        out.offsets[example + 1] = end
    return out


@kernel
def weigh(
    kinds: np.ndarray,
    counts: Counts,
    rows: np.ndarray,
    columns: np.ndarray,
    seen: np.ndarray,
    moment_table: np.ndarray,
    by: Weighting,
    learn: bool,
) -> Vectors:
    """Term t has the row rows[t], which occurred in seen[rows[t]] examples. Row 0, the bias, occurs in all.

    As far as `by` asks for it: words get tf-idf, and together unit length; numbers are standardised; and a field's
    presence is worth 1 − the share of examples that have it, which is nothing for a field that is never missing.
    """
    offsets, terms, values = counts
    table = moment_table.reshape(-1)
    frequency = np.empty(len(rows), np.int64)
    for term in range(len(rows)):
        frequency[term] = 0 if rows[term] == ABSENT else seen[rows[term]]
    out = Vectors(
        np.zeros(len(offsets), np.int64), np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], np.float32)
    )
    is_word = np.empty(offsets[-1], np.bool_)
    is_default = by.tf == LOG and by.idf == SMOOTH and by.repeats == 1
    end = uint64(0)
    for example in range(len(offsets) - 1):
        start, examples = end, frequency[0] + learn
        log_examples, squared_length = _log_of_any(examples + 1), float32(0)
        entry, stop = uint64(offsets[example]), uint64(offsets[example + 1])
        while entry < stop:
            # Most entries are default words, which a loop of their own keeps in registers.
            while is_default and entry < stop and kinds[terms[entry]] == WORD:
                term = terms[entry]
                frequency[term] += learn
                weight = word_weight(int64(values[entry]), frequency[term], log_examples)
                squared_length += weight * weight
                out.rows[end], out.values[end], is_word[end] = rows[term], weight, True
                entry += uint64(1)
                end += uint64(rows[term] != ABSENT)
            if entry == stop:
                break
            term, value = terms[entry], values[entry]
            entry += uint64(1)
            kind = kinds[term]
            frequency[term] += learn
            if kind == WORD:
                weight = _tf(by.tf, value) * _idf(
                    by.idf, by.repeats * frequency[term], examples, log_examples
                )
                squared_length += weight * weight
            elif (kind == BIAS and not by.bias) or (kind == PRESENCE and not by.presence):
                continue
            elif kind == PRESENCE:
                weight = float32((examples - frequency[term]) / max(examples, 1))
            elif kind == NUMBER and by.standardise:
                if columns[term // 2] == ABSENT:
                    continue
                at = columns[term // 2] * moments.MOMENT_COUNT
                m = moments.read(table, at)
                if learn:
                    value, m = moments.learn(m, value, frequency[term])
                    moments.write(table, at, m)
                weight = float32(value if learn else moments.deviations(m, moments.scaling(m), value))
            else:
                weight = _as_given(value)
            out.rows[end], out.values[end], is_word[end] = rows[term], weight, kind == WORD
            end += uint64((rows[term] != ABSENT) & (weight != 0))
        if by.unit_length and squared_length > 0:
            scale = float32(1) / np.sqrt(squared_length)
            for entry in range(start, end):
                out.values[entry] *= scale if is_word[entry] else float32(1)
        out.offsets[example + 1] = end
    for entry in range(end if by.repeats > 1 else uint64(0)):
        out.values[entry] *= by.repeats
    for term in range(len(rows) if learn else 0):
        seen[rows[term]] = frequency[term]
    return out
