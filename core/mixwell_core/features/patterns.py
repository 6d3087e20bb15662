"""Regular expressions and name patterns, on Arrow's RE2: it never backtracks, and takes many texts in one call.

Arrow is imported on first use, so that models without rules never load it.
"""

import functools
import re
from typing import Any

import numpy as np

from mixwell_core.errors import InvalidInput
from mixwell_core.examples import Strings, frozen

MAX_PATTERN_BYTES = 4096
FENCE = 0xFF  # no UTF-8 text has this byte
_UNICODE_CLASSES = {"w": r"\p{L}\p{M}\p{N}_", "d": r"\p{Nd}", "s": r"\s\p{Z}"}
_ESCAPE = r"\\Q.*?(?:\\E|\Z)|\\."
_ESCAPE_OR_SET = re.compile(rf"{_ESCAPE}|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]", re.DOTALL)


@functools.cache
def compute() -> Any:
    import pyarrow.compute

    return pyarrow.compute


def to_arrow(texts: Strings) -> Any:
    import pyarrow as pa

    utf8, offsets = texts
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(utf8))


def from_arrow(texts: Any) -> Strings:
    """Of a large-string array without nulls."""
    _, offsets, utf8 = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return Strings(
        frozen(np.frombuffer(utf8, np.uint8)[bounds[0] : bounds[-1]], np.uint8),
        frozen(bounds - bounds[0], np.int64),
    )


def is_ascii(texts: Strings) -> bool:
    return texts.utf8.tobytes().isascii()


def lower_case(texts: Strings) -> Strings:
    return from_arrow((compute().ascii_lower if is_ascii(texts) else compute().utf8_lower)(to_arrow(texts)))


@functools.lru_cache(maxsize=1024)
def _widened(pattern: str) -> str:
    r"""With \w, \d and \s for every script. RE2's own are ASCII, and compile a hundred times faster."""

    def in_set(escape: re.Match[str]) -> str:
        return r"\P{Nd}" if escape[0] == r"\D" else _UNICODE_CLASSES.get(escape[0][1:], escape[0])

    def widen(piece: re.Match[str]) -> str:
        if piece[0].startswith("["):
            return re.sub(_ESCAPE, in_set, piece[0], flags=re.DOTALL)
        members = _UNICODE_CLASSES.get(piece[0][1:].lower())
        return f"[{'^' * piece[0][1].isupper()}{members}]" if members else piece[0]

    return _ESCAPE_OR_SET.sub(widen, pattern)


def _suited(pattern: str, texts: Strings) -> str:
    return pattern if is_ascii(texts) else _widened(pattern)


def replace(texts: Strings, pattern: str, replacement: bytes) -> Strings:
    return from_arrow(
        compute().replace_substring_regex(to_arrow(texts), _suited(pattern, texts), replacement)
    )


def count_matches(texts: Strings, pattern: str) -> int:
    return int(compute().count_substring_regex(to_arrow(texts), _suited(pattern, texts)).to_numpy().sum())


def fence(texts: Strings, pattern: str, group: int) -> Strings:
    """With each match replaced by its `group` between two FENCE bytes."""
    return replace(texts, pattern, b"%c\\%d%c" % (FENCE, group, FENCE))


@functools.lru_cache(maxsize=1024)
def check_replacement(pattern: str, replacement: str) -> None:
    if len(pattern.encode()) > MAX_PATTERN_BYTES:
        raise InvalidInput(f"a pattern may have {MAX_PATTERN_BYTES} bytes at most")
    for sample in "a", "é":
        try:
            replace(Strings.of([sample]), pattern, replacement.encode())
        except ValueError as error:
            raise InvalidInput(f"RE2 refuses it: {error}") from None


def checked(pattern: str) -> str:
    check_replacement(pattern, "")
    return pattern


def literal(text: str) -> str:
    """An expression that matches just this text."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def is_expression(pattern: str) -> bool:
    return len(pattern) > 1 and pattern[0] == pattern[-1] == "/"


def _expression(pattern: str) -> str:
    """A name pattern is an expression between slashes, found anywhere; or a whole name with * for any text."""
    return pattern[1:-1] if is_expression(pattern) else f"(?s)^{'.*'.join(map(literal, pattern.split('*')))}$"


def check_names(patterns: tuple[str, ...]) -> None:
    for pattern in patterns:
        if is_expression(pattern) or len(pattern.encode()) > MAX_PATTERN_BYTES:
            checked(_expression(pattern))


def matching(names: Strings, include: tuple[str, ...], exclude: tuple[str, ...] = ()) -> np.ndarray:
    """Whether each name matches one of the patterns in `include` and none in `exclude`."""
    found = np.full(len(names.offsets) - 1, "*" in include)
    for pattern in () if "*" in include else include:
        matches = compute().match_substring_regex(to_arrow(names), _suited(_expression(pattern), names))
        found |= matches.to_numpy(zero_copy_only=False)
    return found & ~matching(names, exclude) if exclude else found
