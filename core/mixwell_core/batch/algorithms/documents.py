"""Documents as rows, with the online path's words and weights: log-tf × idf, scaled to unit length.

Each piece is parsed where it lies, and only its vocabulary goes to the driver. Columns are in the order of their
words, so they do not depend on how the documents were cut.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any
from unicodedata import normalize

import numpy as np
import xxhash

from mixwell_core.batch.algorithms.admission import field_of
from mixwell_core.batch.blocks import Csr, stack_rows, weighted_cuts
from mixwell_core.batch.options import DocumentOptions
from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Run, keep
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.batch.worker import Here
from mixwell_core.errors import InvalidInput
from mixwell_core.examples import Strings, check_offsets, documents_of, frozen
from mixwell_core.features.parse import WORD, Parsed, parse, spell_names
from mixwell_core.features.weigh import word_weight
from mixwell_core.jit import kernel

_BYTES_PER_TASK = 1 << 22


@step
def count_words(here: Here, upload: Any) -> tuple[Ref, int, np.ndarray, np.ndarray]:
    """Keep the parsed documents. Returns their number, their words' ids, and how many documents have each."""
    utf8, offsets = field_of(upload, "utf8", 1, np.uint8), field_of(upload, "offsets", 1, np.int64)
    check_offsets(offsets, max(len(offsets) - 1, 0), len(utf8), "the documents' offsets")
    cuts = weighted_cuts(offsets + np.arange(len(offsets)), -(-(len(utf8) + 1) // _BYTES_PER_TASK))

    def parse_range(part: int) -> Parsed:
        ends = offsets[cuts[part] : cuts[part + 1] + 1]
        texts = Strings(frozen(utf8[ends[0] : ends[-1]], np.uint8), frozen(ends - ends[0], np.int64))
        return parse(documents_of(texts))

    parts = here.parallel(parse_range, range(len(cuts) - 1))
    ids, documents = [], []
    for _, vocabulary, counts in parts:
        words = vocabulary.kinds == WORD
        ids.append(vocabulary.ids[words])
        documents.append(np.bincount(counts.terms[: counts.offsets[-1]], minlength=len(words))[words])
    return here.keep(parts), len(offsets) - 1, *_totals(ids, documents)


def _totals(ids: Sequence[np.ndarray], counts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    distinct, positions = np.unique(np.concatenate(ids), return_inverse=True)
    return distinct, np.bincount(positions, np.concatenate(counts), len(distinct)).astype(np.int64)


def _positions(parsed: Parsed, ids: np.ndarray) -> np.ndarray:
    """Where each term of a batch is among the sorted `ids`, or −1."""
    own, kinds = parsed.vocabulary.ids, parsed.vocabulary.kinds
    if not len(ids):
        return np.full(len(own), -1)
    found = np.minimum(np.searchsorted(ids, own), len(ids) - 1)
    return np.where((ids[found] == own) & (kinds == WORD), found, -1)


@step
def spell_words(here: Here, parts: list[Parsed], ids: np.ndarray) -> tuple[list[int], list[str]]:
    """Those of the words with these ids that occur here, each after its position."""
    spelt, positions, words = np.zeros(len(ids) + 1, bool), [], []
    spelt[-1] = True
    for parsed in parts:
        found = _positions(parsed, ids)
        new = np.flatnonzero(~spelt[found])
        spelt[found] = True
        utf8, ends = spell_names(parsed, new, False)
        text = utf8.tobytes()
        positions += found[new].tolist()
        spans = pairwise(ends.tolist())
        words += [normalize("NFC", text[start:stop].decode(errors="ignore")) for start, stop in spans]
    return positions, words


@kernel
def _weigh(counts: tuple, positions: np.ndarray, known: tuple, log_documents: float, out: tuple) -> None:
    offsets, terms, occurrences = counts
    columns, documents_with = known
    indptr, indices, data = out
    at = 0
    for row in range(len(offsets) - 1):
        squares = 0.0
        for p in range(offsets[row], offsets[row + 1]):
            word = positions[terms[p]]
            if word >= 0:
                indices[at] = columns[word]
                data[at] = word_weight(int(occurrences[p]), documents_with[word], np.float32(log_documents))
                squares += np.float64(data[at]) ** 2
                at += 1
        for p in range(indptr[row], at):
            data[p] /= np.sqrt(squares)
        indptr[row + 1] = at


def weighed(parsed: Parsed, weights: dict[str, Any]) -> Csr:
    """The documents as rows over the columns that `weights` describes."""
    size, counts = parsed.counts.offsets[-1], tuple(parsed.counts)
    out = np.zeros(len(counts[0]), np.uint32), np.empty(size, np.uint32), np.empty(size, np.float32)
    known = weights["columns"], weights["documents_with"]
    _weigh(counts, _positions(parsed, weights["ids"]), known, np.log(weights["documents"] + 1), out)
    block = Csr(*out, len(weights["ids"]))[:]
    block.to_scipy().sort_indices()
    return block


@step
def weigh_words(here: Here, parts: list[Parsed], weights: dict[str, Any]) -> Ref:
    return here.keep(stack_rows(here.parallel(lambda parsed: weighed(parsed, weights), parts), here.empty))


def _choose_words(run: Run, counted: list[Any], options: DocumentOptions) -> tuple[list[str], dict[str, Any]]:
    parsed, rows, *vocabularies = zip(*counted, strict=True)
    ids, documents_with = _totals(*vocabularies)
    wanted = documents_with >= options.min_df
    if not wanted.any() and len(ids):
        raise InvalidInput(f"no word is in min_df={options.min_df} of the {sum(rows)} documents")
    ids, documents_with = ids[wanted], documents_with[wanted]
    words = [""] * len(ids)
    for positions, spellings in run.map(spell_words, parsed, ids):
        for position, word in zip(positions, spellings, strict=True):
            words[position] = word
    order = np.array(sorted(range(len(words)), key=words.__getitem__), int)
    order = order[np.sort(np.argsort(-documents_with[order], kind="stable")[: options.max_features])]
    kept = np.sort(order)
    weights = {"ids": ids[kept], "columns": np.argsort(order), "documents_with": documents_with[kept]}
    return [words[position] for position in order.tolist()], weights | {"documents": sum(rows)}


def vectorise(
    run: Run, sets: Sequence[Sequence[Ref]], options: DocumentOptions, like: Sharded | None
) -> list[Sharded]:
    """A matrix for each set of uploads, all with one vocabulary: that of `like`, or else their own."""
    counted = run.map(count_words, [upload for uploads in sets for upload in uploads])
    if like is None:
        words, known = _choose_words(run, counted, options)
        terms, weights = run.call([(run.workers[0], keep, [value]) for value in (words, known)])
        like = Sharded(
            (),
            terms,
            weights,
            xxhash.xxh3_64_hexdigest(known["ids"].tobytes() + known["documents_with"].tobytes()),
        )
    elif like.weights is None:
        raise InvalidInput("documents cannot be compared with a matrix that was not made from documents")
    shards = run.map(weigh_words, [parsed for parsed, *_ in counted], like.weights)
    ends = list(accumulate(map(len, sets)))
    return [
        Sharded(tuple(shards[end - len(uploads) : end]), like.terms, like.weights, like.vocabulary)
        for uploads, end in zip(sets, ends, strict=True)
    ]
