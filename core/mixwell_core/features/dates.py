"""Moments, given as numbers or as text, as parts of the calendar."""

import bisect
import contextlib
import functools
import re
from typing import Any

import numpy as np

from mixwell_core.examples import Strings
from mixwell_core.features import patterns
from mixwell_core.features.sheet import Sheet
from mixwell_core.features.spec import Date
from mixwell_core.features.strings import EMPTY, decimals

_EARLIEST, _LATEST = -62135596800, 253402300799  # the years 1 to 9999
_ALL_DIGITS = re.compile("(?:%[YymdHMS])+")  # formats of dates that arrive as numbers, such as 20240301
_HAS_OFFSET = r"[T ][0-9:.]+(Z|[+-][0-9:]+)$"
_COUNTS = {
    "year": 10_001,
    "month": 13,
    "day": 32,
    "weekday": 7,
    "hour": 24,
    "minute": 60,
}  # of values, from 0
# Digits that, as seconds, would lie before 1971 or after 7990, by their format.
_SPELLINGS = {
    "%Y%m": r"(19|20)\d\d{month}",
    "%Y%m%d": r"(19|20)\d\d{month}{day}",
    "%Y%m%d%H%M": r"(19|20)\d\d{month}{day}\d\d\d\d",
    "%d%m%Y": r"{day}{month}(19|20)\d\d",
    "%m%d%Y": r"{month}{day}(19|20)\d\d",
    "%y%m%d": r"[1-9]\d{month}{day}",
}


def calendar_parts(rule: Date, values: Sheet, names: tuple[str, ...]) -> tuple[Strings, np.ndarray]:
    """Labels such as "hour 14", and values × parts of positions among them. An empty text has EMPTY ones."""
    import pyarrow as pa

    seconds = values.numbers.copy()
    if rule.format and _ALL_DIGITS.fullmatch(rule.format) and (is_number := ~np.isnan(seconds)).any():
        numbers = values.where(is_number)
        digits = patterns.to_arrow(decimals(numbers.numbers.clip(-1e18, 1e18).astype(np.int64)))
        # A number has lost the zero of a first day or month, without which 1022024 would be 10 February.
        width = len(rule.format) + 2 * rule.format.count("Y") if rule.format[1] != "Y" else 0
        digits = patterns.from_arrow(patterns.compute().ascii_lpad(digits, width, "0"))
        seconds[is_number] = _parsed(rule, numbers._replace(texts=digits), names)
    if not rule.format:
        _refuse_digits(values, names)
    if (is_text := values.texts.offsets[1:] > values.texts.offsets[:-1]).any():
        seconds[is_text] = _parsed(rule, values.where(is_text), names)
    if (strange := (seconds < _EARLIEST) | (seconds > _LATEST)).any():
        cause = f"{seconds[strange][0]:g} seconds since 1970 is not a date in the years 1 to 9999"
        cause += "" if rule.format else "; a date's digits need a format, such as '%Y%m%d%H%M%S'"
        raise values.error(int(strange.argmax()), names, cause)
    present = ~np.isnan(seconds)
    zone = None if rule.zone == "UTC" else rule.zone  # which needs no table of zones
    moments = pa.array(np.floor(seconds[present]).astype(np.int64), pa.timestamp("s", zone))
    codes, first = np.full((len(seconds), len(rule.parts)), EMPTY), 0
    for column, part in enumerate(rule.parts):
        numbers = patterns.compute().call_function(part.replace("weekday", "day_of_week"), [moments])
        codes[present, column], first = first + numbers.to_numpy(), first + _COUNTS[part]
    return _labels(rule.parts), codes


@functools.lru_cache(maxsize=64)
def _labels(parts: tuple[str, ...]) -> Strings:
    """Monday is weekday 1."""
    return Strings.of([f"{part} {n + (part == 'weekday')}" for part in parts for n in range(_COUNTS[part])])


def _refuse_digits(values: Sheet, names: tuple[str, ...]) -> None:
    """A midnight passes, because date objects arrive as seconds too."""
    numbers = values.numbers
    if not (is_odd := (numbers >= 1e5) & (numbers < 32e6) | (numbers >= 19e10) & (numbers < 21e10)).any():
        return
    odd = np.flatnonzero(is_odd & (numbers % 1 == 0) & (numbers % 86400 != 0))
    digits = patterns.to_arrow(decimals(numbers[odd].astype(np.int64)))
    digits = patterns.compute().replace_substring_regex(digits, r"^\d{7}$", r"0\0")
    for layout, spelling in _SPELLINGS.items():
        pattern = spelling.format(month="(0[1-9]|1[0-2])", day=r"(0[1-9]|[12]\d|3[01])")
        if (at := patterns.compute().match_substring_regex(digits, f"^{pattern}$").index(True).as_py()) >= 0:
            cause = (
                f"{numbers[odd[at]]:.0f} may be a date's digits or seconds since 1970; "
                f"say which with the rule's format, {layout!r} or '%s'"
            )
            raise values.error(odd[at], names, cause)


def _parsed(rule: Date, values: Sheet, names: tuple[str, ...]) -> np.ndarray:
    texts = patterns.compute().utf8_trim_whitespace(patterns.to_arrow(values.texts))
    if (seconds := _seconds(rule, texts)) is not None:
        return seconds
    # Arrow does not say which text it failed on.
    wrong = bisect.bisect(
        range(len(texts)), False, key=lambda last: _seconds(rule, texts[: last + 1]) is None
    )
    expected = (
        f"in the format {rule.format!r}"
        if rule.format
        else "like 2024-03-01 or 2024-03-01T14:30:00+01:00; any other needs the rule's format"
    )
    raise values.error(wrong, names, f"{values.texts.text(wrong)!r:.60} is not a date {expected}")


def _seconds(rule: Date, texts: Any) -> np.ndarray | None:
    """Since 1970, where a moment without a zone is in UTC. None if any text is no date."""
    import pyarrow as pa

    compute = patterns.compute()
    with contextlib.suppress(pa.ArrowInvalid):
        if rule.format == "%s":  # strptime's would depend on the machine's zone
            seconds = texts.cast(pa.float64()).to_numpy()
            return seconds if np.isfinite(seconds).all() else None
        if rule.format:
            return compute.strptime(texts, rule.format, "s").cast(pa.int64()).to_numpy()
        with contextlib.suppress(pa.ArrowInvalid):  # most have neither a fraction nor an offset
            return texts.cast(pa.timestamp("s")).view(pa.int64()).to_numpy()
        texts = compute.replace_substring_regex(texts, r"(:\d\d)\.\d+", r"\1")
        seconds = np.empty(len(texts), np.int64)
        has_offset = compute.match_substring_regex(texts, _HAS_OFFSET).to_numpy(zero_copy_only=False)
        for chosen, zone in (has_offset, "UTC"), (~has_offset, None):
            seconds[chosen] = texts.filter(chosen).cast(pa.timestamp("s", zone)).cast(pa.int64()).to_numpy()
        return seconds
    return None
