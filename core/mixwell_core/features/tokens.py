"""The tokens that each kind of rule finds in its values, as spans of bytes."""

import functools
import itertools

import numpy as np
from numba import int64, uint64

from mixwell_core.errors import LimitExceeded
from mixwell_core.examples import Strings
from mixwell_core.features import dates, patterns, spec
from mixwell_core.features.alphabet import alphabet_for
from mixwell_core.features.sheet import Sheet
from mixwell_core.features.strings import EMPTY, chained, decimals, offsets_of
from mixwell_core.features.words import PADDING, Spans, append, decode, split_words
from mixwell_core.jit import inlined, kernel

MAX_ENTRIES = 1 << 25  # tokens and products, of all rules in one batch
_FEW = 16


class Allowance:
    """What is left of a batch's MAX_ENTRIES. Asked before they are made, so that a refusal is quick."""

    def __init__(self) -> None:
        self._left = MAX_ENTRIES

    def spend(self, entries: int) -> None:
        self._left -= entries
        if self._left < 0:
            raise LimitExceeded(
                f"the feature rules make more than {MAX_ENTRIES:,} tokens and products of one batch; "
                "narrow the rules, or give fewer or shorter examples in each call"
            )


def tokens_of(
    rule: spec.Tokens, values: Sheet, names: tuple[str, ...], allowance: Allowance, exact_below: float
) -> Spans:
    """`names` are those of the fields, for errors. Integers from `exact_below` on may have been rounded."""
    texts = patterns.lower_case(values.texts) if getattr(rule, "lowercase", False) else values.texts
    match rule:
        case spec.Ngrams():
            return _ngrams(rule, texts, allowance)
        case spec.Category():
            _check_exact(rule, values, names, exact_below)
            spans = _categories(rule, values.numbers, texts)
        case spec.Bins():
            bins = np.searchsorted(rule.edges, values.numbers, "right")
            spans = _listed(_bin_labels(rule.edges), bins[:, None])
        case spec.Date():
            spans = _listed(*dates.calendar_parts(rule, values, names))
    allowance.spend(spans.firsts[-1])
    return spans


@functools.lru_cache(maxsize=256)
def _bin_labels(edges: tuple[float, ...]) -> Strings:
    written = ["", *(_written(edge, 17) for edge in edges), ""]
    return Strings.of(list(map("..".join, itertools.pairwise(written))))


def _padded(utf8: np.ndarray) -> np.ndarray:
    return np.concatenate([utf8, np.zeros(PADDING, np.uint8)])


def _spans(utf8: np.ndarray, starts: np.ndarray, stops: np.ndarray, firsts: np.ndarray) -> Spans:
    edges = np.empty(2 * len(starts), np.uint32)
    edges[::2], edges[1::2] = starts, stops
    return Spans(_padded(utf8), edges, firsts)


def _listed(labels: Strings, codes: np.ndarray) -> Spans:
    """Value v has the tokens labels[codes[v]], less those that are EMPTY."""
    present = codes != EMPTY
    codes, firsts = codes[present], offsets_of(present.sum(axis=1))
    return _spans(labels.utf8, labels.offsets[codes], labels.offsets[codes + 1], firsts)


def _written(number: float, digits: int) -> str:
    """As C's %g does; but with all 17 digits, as briefly as still tells the number from any other."""
    return f"{number + 0.0:.{digits}g}" if digits < 17 else repr(number + 0.0).removesuffix(".0")


def _check_exact(rule: spec.Category, values: Sheet, names: tuple[str, ...], exact_below: float) -> None:
    """Rounding makes one category of neighbouring integers, which only a rule with fewer digits asks for."""
    if rule.digits == 17 and (rounded := np.abs(values.numbers) >= exact_below).any():
        cause = (
            f"{values.numbers[rounded][0]:g} is too large a number to tell from its neighbours as a category; "
            "give it as text (for a file, with --text), or round it with the rule's digits"
        )
        raise values.error(int(rounded.argmax()), names, cause)


def _spelt(numbers: np.ndarray, digits: int) -> Strings:
    if len(numbers) > _FEW and np.abs(numbers).max() < 10.0 ** min(digits, 16) and not (numbers % 1).any():
        return decimals(numbers.astype(np.int64))
    return Strings.of([_written(number, digits) for number in numbers.tolist()])


def _categories(rule: spec.Category, numbers: np.ndarray, texts: Strings) -> Spans:
    codes = np.arange(len(numbers))
    if not rule.keep_empty:
        codes[texts.offsets[1:] == texts.offsets[:-1]] = EMPTY
    if (is_number := ~np.isnan(numbers)).any():
        distinct, positions = np.unique(numbers[is_number], return_inverse=True)
        texts, codes[is_number] = chained([texts, _spelt(distinct, rule.digits)]), len(numbers) + positions
    return _listed(texts, codes[:, None])


def _ngrams(rule: spec.Ngrams, texts: Strings, allowance: Allowance) -> Spans:
    match rule:
        case spec.Words():
            pieces, _ = split_words(texts, 0, alphabet_for(texts.utf8))
        case spec.Characters():
            starts = np.flatnonzero(texts.utf8 & 0xC0 != 0x80)
            stops = np.append(starts, len(texts.utf8))[1:]
            pieces = _spans(texts.utf8, starts, stops, np.searchsorted(starts, texts.offsets))
        case spec.Split():
            is_separator = np.zeros(max([127, *map(ord, rule.separators)]) + 1, np.bool_)
            is_separator[[*map(ord, rule.separators)]] = True
            pieces = Spans(_padded(texts.utf8), *_split(texts, is_separator, rule.strip))
        case spec.Regex():
            utf8, offsets = patterns.fence(texts, rule.pattern, rule.group)
            fences = np.flatnonzero(utf8 == patterns.FENCE)
            starts, stops = fences[::2] + 1, fences[1::2]
            starts, stops = starts[stops > starts], stops[stops > starts]
            pieces = _spans(utf8, starts, stops, np.searchsorted(starts, offsets))
    # Of the n-grams in k pieces there are k − n + 1, for each n up to k.
    counts = pieces.firsts[1:] - pieces.firsts[:-1]
    longest = np.minimum(counts, rule.max_n)
    total = (
        int((np.maximum(longest - rule.min_n + 1, 0) * (2 * counts + 2 - longest - rule.min_n)).sum()) // 2
    )
    allowance.spend(total)
    if rule.max_n == 1:
        return pieces
    return _windows(
        pieces if isinstance(rule, spec.Characters) else _spaced(pieces), rule.min_n, rule.max_n, total
    )


@inlined
def _is_space(byte: int) -> bool:
    return byte == 32 or 9 <= byte <= 13


@kernel
def _split(texts: Strings, is_separator: np.ndarray, strip: bool) -> tuple[np.ndarray, np.ndarray]:
    """The edges and firsts of the pieces that are not empty. `is_separator` is by code point; the text is valid."""
    utf8, offsets = texts
    edges, firsts = np.empty(len(utf8) + len(offsets), np.uint32), np.zeros(len(offsets), np.int64)
    found = 0
    for text in range(len(offsets) - 1):
        at, end = offsets[text], offsets[text + 1]
        while at < end:
            start, size = at, 0
            while at < end:
                code, size = (int64(utf8[uint64(at)]), 1) if utf8[uint64(at)] < 128 else decode(utf8, at)
                if code < len(is_separator) and is_separator[uint64(code)]:
                    break
                at += size
            stop, at = at, at + size
            while strip and start < stop and _is_space(utf8[start]):
                start += 1
            while strip and start < stop and _is_space(utf8[stop - 1]):
                stop -= 1
            if start < stop:
                edges[found], edges[found + 1] = start, stop
                found += 2
        firsts[text + 1] = found // 2
    return edges, firsts


@kernel
def _spaced(pieces: Spans) -> Spans:
    """The same pieces, written out with one space after each, so that any run of them is a span."""
    data, edges, firsts = pieces
    spaced = np.empty(len(data) + firsts[-1], np.uint8)
    new_edges, end = np.empty(2 * firsts[-1], np.uint32), 0
    for at in range(0, len(new_edges), 2):
        new_edges[at] = end
        new_edges[at + 1] = end = append(data, int64(edges[at]), int64(edges[at + 1]), spaced, end)
        spaced[end] = 32
        end += 1
    return Spans(spaced, new_edges, firsts)


@kernel
def _windows(pieces: Spans, min_n: int, max_n: int, total: int) -> Spans:
    """A span for each run of min_n to max_n pieces of one text; there are `total`."""
    data, edges, firsts = pieces
    new_edges, new_firsts = np.empty(2 * total, np.uint32), np.zeros(len(firsts), np.int64)
    found = 0
    for text in range(len(firsts) - 1):
        for n in range(min_n, max_n + 1):
            for first in range(firsts[text], firsts[text + 1] - n + 1):
                new_edges[uint64(found)] = edges[uint64(2 * first)]
                new_edges[uint64(found + 1)] = edges[uint64(2 * (first + n) - 1)]
                found += 2
        new_firsts[text + 1] = found // 2
    return Spans(data, new_edges, new_firsts)
