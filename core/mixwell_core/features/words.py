"""The tokeniser. It folds a text into lower-case words with zero bytes between, then finds their edges."""

import numpy as np
from numba import int64, uint8, uint64

from mixwell_core.features.alphabet import IGNORED, LETTER, MAX_GROWTH, SYMBOL, UNSPACED, Alphabet
from mixwell_core.intrinsics import nonzero_mask, trailing_zeros
from mixwell_core.jit import inlined, kernel

MALFORMED = -1
PADDING = 128  # vector loads run past the end of a folded text
# An unspaced character is written alone and in two pairs, with two separators.
FOLD_GROWTH = 3 * MAX_GROWTH + 1


@inlined
def _fold_ascii(byte: uint8) -> uint8:
    lower = uint8(byte | 32)
    is_letter = uint8(lower - 97) < 26
    is_kept = (uint8(byte - 48) < 10) | (byte == 95)
    return lower if is_letter else (byte if is_kept else uint8(0))


@inlined
def _decode(text: np.ndarray, at: int) -> tuple[int, int]:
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
        if text[at] < 128:
            out[uint64(end)] = _fold_ascii(text[at])
            at, end, previous_end = at + 1, end + 1, previous
            continue
        code, size = _decode(text, at)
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


@kernel
def find_words(folded: np.ndarray, length: int, edges: np.ndarray) -> int:
    """Count the words; word i is folded[edges[2i]:edges[2i + 1]]. `edges` must hold length + 1 numbers."""
    found = uint64(0)
    inside = uint64(0)
    for block in range(0, length + 1, 64):
        letters = nonzero_mask(folded, block)
        if length - block < 64:
            letters &= (uint64(1) << uint64(length - block)) - uint64(1)
        changes = letters ^ (letters << uint64(1) | inside)
        inside = letters >> uint64(63)
        while changes:
            edges[found] = block + trailing_zeros(changes)
            found += uint64(1)
            changes &= changes - uint64(1)
    return int64(found) // 2
