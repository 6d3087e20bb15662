"""The tokeniser. It folds a text into lower-case words with zero bytes between, then finds their edges."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint8, uint64

from mixwell_core.examples import Strings
from mixwell_core.features.alphabet import IGNORED, LETTER, MAX_GROWTH, SYMBOL, UNSPACED, Alphabet
from mixwell_core.intrinsics import count_ones, nonzero_mask, trailing_zeros
from mixwell_core.jit import inlined, kernel

MALFORMED = ALL_VALID = -1
PADDING = 128  # vector loads run past the end of a folded text
# An unspaced character is written alone and in two pairs, with two separators.
FOLD_GROWTH = 3 * MAX_GROWTH + 1


class Spans(NamedTuple):
    """Text t has the spans firsts[t]:firsts[t + 1], and span i is data[edges[2i]:edges[2i + 1]]."""

    data: np.ndarray  # uint8, with PADDING after the last span
    edges: np.ndarray  # uint32
    firsts: np.ndarray  # int64


@inlined
def _fold_ascii(byte: uint8) -> uint8:
    lower = uint8(byte | 32)
    is_letter = uint8(lower - 97) < 26
    is_kept = (uint8(byte - 48) < 10) | (byte == 95)
    return lower if is_letter else (byte if is_kept else uint8(0))


@inlined
def decode(text: np.ndarray, at: int) -> tuple[int, int]:
    """The code point that starts at text[at] with a byte above 127, and its size; or MALFORMED."""
    lead = int64(text[at])
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if lead < 0xC2 or lead > 0xF4 or at + size > len(text):
        return MALFORMED, 0
    code = lead & (0x7F >> size)
    for i in range(at + 1, at + size):
        if text[i] & 0xC0 != 0x80:
            return MALFORMED, 0
        code = code << 6 | (text[i] & 0x3F)
    overlong = code < (0x80 if size == 2 else 0x800 if size == 3 else 0x10000)
    if overlong or 0xD800 <= code < 0xE000 or code > 0x10FFFF:
        return MALFORMED, 0
    return code, size


@inlined
def append(source: np.ndarray, start: int, stop: int, out: np.ndarray, end: int) -> int:
    """Copy source[start:stop] to out[end:], and return the new end."""
    while start < stop:
        out[uint64(end)] = source[uint64(start)]
        start += 1
        end += 1
    return end


@kernel
def _fold_unicode(text: np.ndarray, alphabet: Alphabet, out: np.ndarray) -> int:
    roles, (spelt, spelt_at) = alphabet
    at = end = 0
    previous = previous_end = 0  # where the last character lies in `out`, if it was unspaced
    while at < len(text):
        if text[uint64(at)] < 128:
            out[uint64(end)] = _fold_ascii(text[uint64(at)])
            at, end, previous_end = at + 1, end + 1, previous
            continue
        # Most of Cyrillic, Greek, Hebrew and Arabic: a letter of two bytes that stands for itself.
        lead, tail = text[uint64(at)], text[uint64(min(at + 1, len(text) - 1))]
        short = uint64((lead & 0x1F) << 6 | tail & 0x3F)
        if (
            (0xC2 <= lead < 0xE0) & (tail & 0xC0 == 0x80) & (short < uint64(len(roles)))
            and roles[short] == LETTER
            and spelt_at[short] == spelt_at[short + uint64(1)]
        ):
            out[uint64(end)], out[uint64(end + 1)] = lead, tail
            at, end, previous_end = at + 2, end + 2, previous
            continue
        code, size = decode(text, at)
        if code == MALFORMED:
            return MALFORMED
        listed = code < len(roles)
        role = roles[code] if listed else UNSPACED if code < 0x40000 else IGNORED
        if role != LETTER and role != IGNORED:
            out[end] = 0
            end += 1
        start = end
        if listed and spelt_at[code + 1] > spelt_at[code]:
            end = append(spelt, spelt_at[code], spelt_at[code + 1], out, end)
        elif role in (LETTER, SYMBOL, UNSPACED):
            end = append(text, at, at + size, out, end)
        stop = end
        if role == UNSPACED and previous_end > previous:
            out[end] = 0
            end = append(out, start, stop, out, append(out, previous, previous_end, out, end + 1))
        if role in (SYMBOL, UNSPACED):
            out[end] = 0
            end += 1
        if role != IGNORED:
            previous, previous_end = start, stop if role == UNSPACED else start
        at += size
    return end


@kernel
def fold(text: np.ndarray, alphabet: Alphabet, out: np.ndarray) -> int:
    """Write the words of `text` to `out` and return their length, or MALFORMED if it is not UTF-8.

    A symbol is a word. In scripts without spaces each character is one, and so is each pair of neighbours.
    `out` must hold FOLD_GROWTH × len(text) + PADDING bytes.
    """
    any_bits = uint8(0)
    for i in range(len(text)):
        any_bits = uint8(any_bits | text[i])
        out[i] = _fold_ascii(text[i])
    return len(text) if any_bits < 128 else _fold_unicode(text, alphabet, out)


@inlined
def _find_words(folded: np.ndarray, start: int, stop: int, edges: np.ndarray, found: int) -> int:
    """Append where each word of folded[start:stop] begins and ends to edges[:found]. Returns the new count."""
    inside = uint64(0)
    for block in range(start, stop + 1, 64):
        letters = nonzero_mask(folded, block)
        if stop - block < 64:
            letters &= (uint64(1) << uint64(stop - block)) - uint64(1)
        changes = letters ^ (letters << uint64(1) | inside)
        inside = letters >> uint64(63)
        at, found = uint64(found), found + int64(count_ones(changes))
        while changes:  # eight at a time, so that the loop's length is easy to predict
            for _ in range(8):
                edges[at] = block + trailing_zeros(changes)
                at, changes = at + uint64(1), changes & (changes - uint64(1))
    return found


@inlined
def with_room(array: np.ndarray, used: int, extra: int) -> np.ndarray:
    if used + extra <= len(array):
        return array
    larger = np.empty(max(used + extra, 2 * len(array)), array.dtype)
    append(array, 0, used, larger, 0)
    return larger


@kernel
def split_words(texts: Strings, whole_up_to: int, alphabet: Alphabet) -> tuple[Spans, int]:
    """The words of each text and then, if it has at most `whole_up_to` bytes, the text itself.

    Also returns the first text that is not UTF-8, or ALL_VALID.
    """
    utf8, offsets = texts
    data, edges = np.empty(len(utf8) * 5 // 4 + PADDING, np.uint8), np.empty(len(utf8) // 2 + 64, np.uint32)
    firsts = np.zeros(len(offsets), np.int64)
    end = found = 0
    for text in range(len(offsets) - 1):
        start, stop = offsets[text], offsets[text + 1]
        if stop > start:
            data = with_room(data, end, (FOLD_GROWTH + 1) * (stop - start) + PADDING)
            edges = with_room(edges, found, 2 * (stop - start) + 64)
            length = fold(utf8[start:stop], alphabet, data[end:])
            if length == MALFORMED:
                return Spans(data, edges, firsts), text
            found = _find_words(data, end, end + length, edges, found)
            end += length
            if stop - start <= whole_up_to:
                edges[found], edges[found + 1] = end, end + stop - start
                end, found = append(utf8, start, stop, data, end), found + 2
        firsts[text + 1] = found // 2
    return Spans(data, edges, firsts), ALL_VALID
