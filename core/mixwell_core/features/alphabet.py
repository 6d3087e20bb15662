"""What each Unicode character is to the tokeniser, and how it is spelt once case and compatibility are folded."""

import functools
import unicodedata
from typing import Literal, NamedTuple

import numpy as np

from mixwell_core.examples import Strings, frozen

SEPARATOR, LETTER, SYMBOL, UNSPACED, IGNORED = range(5)
MAX_GROWTH = 3  # a folded spelling has at most this many times the character's bytes
_TABLE_END = 0x20000  # beyond it lie ideographs, then unassigned and private characters

# Scripts written without spaces: Thai and Lao, Myanmar, Khmer, kana, ideographs, half-width kana.
_UNSPACED_RANGES = [
    (0x0E00, 0x0F00),
    (0x1000, 0x10A0),
    (0x1780, 0x1800),
    (0x3005, 0x3100),
    (0x31F0, 0x3200),
    (0x3400, 0xA000),
    (0xF900, 0xFB00),
    (0xFF66, 0xFFA0),
]


class Alphabet(NamedTuple):
    roles: np.ndarray  # by code point; characters past the end are UNSPACED
    spellings: Strings  # by code point; empty where the character stands for itself


def _role(character: str) -> int:
    category = unicodedata.category(character)
    if category == "Cf" or "\ufe00" <= character <= "\ufe0f":
        return SEPARATOR if character == "\u200b" else IGNORED
    if category[0] in "LMN" or character == "_":
        return LETTER
    # Emoji and currency signs say much. Unassigned characters are mostly emoji newer than this Python.
    return SYMBOL if category in ("So", "Sc", "Cn") and not character.isascii() else SEPARATOR


def _spelling(character: str, role: int) -> str:
    # Decomposing makes "é" equal "e" followed by an accent, without looking at neighbours.
    form: Literal["NFKC", "NFKD"] = "NFKC" if role == UNSPACED else "NFKD"
    folded = unicodedata.normalize(form, unicodedata.normalize(form, character).casefold())
    fits = len(folded.encode()) <= MAX_GROWTH * len(character.encode())
    return folded if folded != character and fits and " " not in folded else ""


@functools.cache
def alphabet(end: int = _TABLE_END) -> Alphabet:
    characters = [chr(code) for code in range(end)]
    roles = np.array([_role(character) for character in characters], np.uint8)
    for start, stop in _UNSPACED_RANGES:
        script = roles[start:stop]
        script[script == LETTER] = UNSPACED
    spellings = [
        _spelling(character, role) if role in (LETTER, UNSPACED) else ""
        for character, role in zip(characters, roles.tolist(), strict=True)
    ]
    return Alphabet(frozen(roles, np.uint8), Strings.of(spellings))


def alphabet_for(utf8: np.ndarray) -> Alphabet:
    """The full table takes a moment to build, which ASCII text need not wait for."""
    return alphabet(128) if utf8.tobytes().isascii() else alphabet()
