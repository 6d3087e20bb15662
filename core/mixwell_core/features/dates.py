"""Moments, given as numbers or as text, as parts of the calendar."""

import bisect
import contextlib
import re
from typing import Any

import numpy as np

from mixwell_core.examples import Strings
from mixwell_core.features import patterns
from mixwell_core.features.sheet import Sheet
from mixwell_core.features.spec import Date
from mixwell_core.features.strings import EMPTY, chained, concatenated, decimals

_EARLIEST, _LATEST = -62135596800, 253402300799  # the years 1 to 9999
_ALL_DIGITS = re.compile("(?:%[YymdHMS])+")  # formats of dates that arrive as numbers, such as 20240301
_HAS_OFFSET = r"[T ][0-9:.]+(Z|[+-][0-9:]+)$"


def calendar_parts(rule: Date, values: Sheet, names: tuple[str, ...]) -> tuple[Strings, np.ndarray]:
    """Labels such as "hour 14", and values × parts of positions among them. An empty text has EMPTY ones."""
    import pyarrow as pa

    seconds = values.numbers.copy()
    if _ALL_DIGITS.fullmatch(rule.format or "") and (is_number := ~np.isnan(seconds)).any():
        numbers = values.where(is_number)
        digits = decimals(numbers.numbers.clip(-1e18, 1e18).astype(np.int64))
        seconds[is_number] = _parsed(rule, numbers._replace(texts=digits), names)
    if not rule.format and (spelt := _spell_dates(seconds)).any():
        digits_given = f"{seconds[spelt][0]:.0f}"
        layout = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M"}[len(digits_given)]
        cause = (
            f"{digits_given} may be a date's digits or seconds since 1970; "
            f"say which with the rule's format, {layout!r} or '%s'"
        )
        raise values.error(int(spelt.argmax()), names, cause)
    if (is_text := values.texts.offsets[1:] > values.texts.offsets[:-1]).any():
        seconds[is_text] = _parsed(rule, values.where(is_text), names)
    if (strange := (seconds < _EARLIEST) | (seconds > _LATEST)).any():
        cause = f"{seconds[strange][0]:g} seconds since 1970 is not a date in the years 1 to 9999"
        cause += "" if rule.format else "; a date's digits need a format, such as '%Y%m%d%H%M%S'"
        raise values.error(int(strange.argmax()), names, cause)
    present = ~np.isnan(seconds)
    zone = None if rule.zone == "UTC" else rule.zone  # which needs no table of zones
    moments = pa.array(np.floor(seconds[present]).astype(np.int64), pa.timestamp("s", zone))
    labels, codes, first = [], np.full((len(seconds), len(rule.parts)), EMPTY), 0
    for column, part in enumerate(rule.parts):
        numbers = (
            patterns.compute().call_function(part.replace("weekday", "day_of_week"), [moments]).to_numpy()
        )
        distinct, positions = np.unique(numbers + (part == "weekday"), return_inverse=True)  # Monday is 1
        labels.append(concatenated(len(distinct), f"{part} ", decimals(distinct)))
        codes[present, column], first = first + positions, first + len(distinct)
    return chained(labels), codes


def _spell_dates(numbers: np.ndarray) -> np.ndarray:
    """Which look like 202403, 20240301 or 202403011430, in the years 1900 to 2099."""
    is_odd_time = (numbers < 21e6) | (numbers >= 19e10)  # as seconds: before September 1970, or after 7990
    if not is_odd_time.any():
        return is_odd_time
    whole = np.where(is_odd_time & (numbers == np.floor(numbers)), numbers, 0).clip(0, 1e15).astype(np.int64)
    days = np.select([whole < 10**6, whole < 10**8], [whole * 100 + 1, whole], whole // 10**4)
    year, month, day = days // 10**4, days // 100 % 100, days % 100
    return (year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)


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
        texts = compute.replace_substring_regex(texts, r"(:\d\d)\.\d+", r"\1")
        seconds = np.empty(len(texts), np.int64)
        has_offset = compute.match_substring_regex(texts, _HAS_OFFSET).to_numpy(zero_copy_only=False)
        for chosen, zone in (has_offset, "UTC"), (~has_offset, None):
            seconds[chosen] = texts.filter(chosen).cast(pa.timestamp("s", zone)).cast(pa.int64()).to_numpy()
        return seconds
    return None
