"""Turns counts into the values that a learner sees, by statistics that are updated example by example."""

from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from mixwell_core.features import moments
from mixwell_core.features.ids import ABSENT, Index, positions_of
from mixwell_core.features.parse import BIAS, NUMBER, PRESENCE, WORD, Counts, Vocabulary
from mixwell_core.jit import inlined, kernel

LARGEST_VALUE = 1e15  # of a feature that is not standardised; its square must fit float32
_LOGS = np.log(np.maximum(np.arange(1024), 1)).astype(np.float32)


class Vectors(NamedTuple):
    """A CSR matrix of examples × rows of weights."""

    offsets: np.ndarray  # int64
    rows: np.ndarray  # uint32
    values: np.ndarray  # float32


@inlined
def _log(count: int) -> float32:
    return _LOGS[uint64(count)] if count < len(_LOGS) else np.log(float32(count))


@inlined
def word_weight(occurrences: int, documents_with_word: int, log_documents: float32) -> float32:
    """(1 + ln tf) · (1 + ln((N + 1) / (df + 1))), given ln(N + 1)."""
    return (float32(1) + _log(occurrences)) * (float32(1) + log_documents - _log(documents_with_word + 1))


@kernel
def number_columns(vocabulary: Vocabulary, fields: int, columns: Index, insert: bool) -> np.ndarray:
    """The row of each field's moments."""
    return positions_of(columns, vocabulary.ids[1 : 2 * fields + 1 : 2].copy(), insert)


@kernel
def weigh(
    kinds: np.ndarray,
    counts: Counts,
    rows: np.ndarray,
    columns: np.ndarray,
    seen: np.ndarray,
    moment_table: np.ndarray,
    raw: bool,
    learn: bool,
) -> Vectors:
    """Term t has the row rows[t], which occurred in seen[rows[t]] examples. Row 0, the bias, occurs in all.

    Words get tf-idf, and together unit length. Numbers are standardised. A field's presence is worth
    1 − the share of examples that have it, which is nothing for a field that is never missing.
    `raw` keeps counts and numbers as they are, without bias or presence.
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
    end = uint64(0)
    for example in range(len(offsets) - 1):
        start, examples = end, frequency[0] + learn
        log_examples, squared_length = _log(examples + 1), float32(0)
        for entry in range(uint64(offsets[example]), uint64(offsets[example + 1])):
            term = terms[entry]
            kind, value = kinds[term], values[entry]
            frequency[term] += learn
            if kind == WORD and not raw:
                weight = word_weight(int64(value), frequency[term], log_examples)
                squared_length += weight * weight
            elif raw and kind in (BIAS, PRESENCE):
                continue
            elif kind == PRESENCE:
                weight = float32((examples - frequency[term]) / max(examples, 1))
            elif kind == NUMBER and not raw:
                if columns[term // 2] == ABSENT:
                    continue
                at = columns[term // 2] * moments.MOMENT_COUNT
                m = moments.read(table, at)
                if learn:
                    value, m = moments.learn(m, value, frequency[term])
                    moments.write(table, at, m)
                weight = float32(value if learn else moments.deviations(m, moments.scaling(m), value))
            else:
                weight = float32(min(max(value, -LARGEST_VALUE), LARGEST_VALUE))
            out.rows[end], out.values[end], is_word[end] = rows[term], weight, kind == WORD
            end += uint64((rows[term] != ABSENT) & (weight != 0))
        if squared_length > 0:
            scale = float32(1) / np.sqrt(squared_length)
            for entry in range(start, end):
                out.values[entry] *= scale if is_word[entry] else float32(1)
        out.offsets[example + 1] = end
    for term in range(len(rows) if learn else 0):
        seen[rows[term]] = frequency[term]
    return out
