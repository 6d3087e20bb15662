"""How the text of a column is read: as numbers, truth values, dates or text. The first block decides."""

import datetime
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_TEXTS = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "NULL", "\\N"])
MISSING_NUMBERS = MISSING_TEXTS | {*"na nan NAN null Null None none <NA> NaT ? - .".split()}  # noqa: SIM905
_SHORT_BYTES = 128
_PROBED = 100  # values
_COMMA_AS_POINT = bytes.maketrans(b",.", b".x")  # a point becomes a letter, which no number has
_EVIDENT_FRACTION = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")
_DAYS = "%Y/%m/%d|%d.%m.%Y|%d/%m/%Y|%m/%d/%Y|%d-%m-%Y|%m-%d-%Y|%d %b %Y|%d %B %Y|%d-%b-%Y|%b %d, %Y|%B %d, %Y"
_DATE_FORMATS = [day + time for day in _DAYS.split("|") for time in ("", " %H:%M", " %H:%M:%S")]
_WITH_UNIT = re.compile(r"-?([$€£¥])\s?-?\d[\d.,\s]*|-?\d[\d.,\s]*?(?:\s?([$€£¥%])|\s([^\W\d]{1,3}))")
_YEAR_AND_MORE = re.compile(r"^\d{4}[-/]\d|\w,?[-/. ]\w+,?[-/. ]\d{4}\b")
_NUMERIC = re.compile(
    r"[-+−]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?|\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?|true|false", re.I
)
_WORDS = re.compile(r"(?=.{40})(?s:.*?)[^\W\d]{4}|(?!true$|false$|[-+]?(inf|infinity|nan)$)[^\d]*$", re.I)


def looks_numeric(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell := cell.strip()) or _WITH_UNIT.fullmatch(cell))


class Misfit(Exception):
    """A cell that cannot be read, or not in one way only."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def _bytes_of(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Their UTF-8, never empty, and the offsets in it that bound each text."""
    _, offsets, utf8 = texts.buffers()
    bounds = np.frombuffer(
        offsets, np.int32 if pa.types.is_string(texts.type) else np.int64, texts.offset + len(texts) + 1
    )
    return np.frombuffer(utf8 or b" ", np.uint8), bounds[texts.offset :]


def present(texts: pa.Array, missing: Collection[str]) -> pa.Array:
    """Trimmed, with nulls for the missing values."""
    octets, offsets = _bytes_of(texts)
    # Most columns need neither step, as each text's length and outer bytes show.
    outer = octets.take(np.append(offsets[:-1], offsets[1:] - 1), mode="clip")
    if not np.all(outer.view(np.int8) > ord(" ")):  # bytes beyond ASCII are negative
        texts = pc.utf8_trim_whitespace(texts)
    elif np.all(np.diff(offsets) > max((len(text.encode()) for text in missing), default=0)):
        return texts
    is_missing = pc.is_in(texts, pa.array(sorted({"", *missing}), texts.type))
    return pc.if_else(is_missing, None, texts) if is_missing.true_count else texts


def first_row(mask: pa.Array) -> int | None:
    return pc.index(mask, True).as_py() if mask.true_count else None


def _cast(texts: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The first few are tried alone, because Arrow goes on after a failure, and slowly."""
    try:
        if len(texts) > 10 * _PROBED:
            texts[:_PROBED].cast(kind)
        return texts.cast(kind)
    except pa.ArrowInvalid:
        return None


def as_floats(texts: pa.Array, decimal: str = ".") -> pa.Array | None:
    """None unless each is a plain number, without a unit or marks between thousands."""
    if decimal == ",":
        swapped = pa.py_buffer(_bytes_of(texts)[0].tobytes().translate(_COMMA_AS_POINT))
        texts = pa.Array.from_buffers(
            texts.type, len(texts), [*texts.buffers()[:2], swapped], offset=texts.offset
        )
    return _cast(texts, pa.float64())


def evident_decimal(texts: pa.Array) -> str | None:
    """The mark in one of the first values, where it cannot be one between thousands."""
    found = (_EVIDENT_FRACTION.fullmatch(text or "") for text in texts[:_PROBED].to_pylist())
    return next((fraction[1] for fraction in found if fraction), None)


def are_words(texts: pa.Array) -> bool:
    """Whether none of the first values could be a number, a truth value or a date."""
    probe = texts.drop_null()[:_PROBED].to_pylist()
    return all(_WORDS.match(unicodedata.normalize("NFKC", text[:200])) for text in probe)


class Reading:
    """A way to read text as numbers."""

    kind: ClassVar[str]

    def values(self, texts: pa.Array) -> pa.Array:
        """Of text that is `present`; null where it does not fit."""
        raise NotImplementedError

    def read(self, texts: pa.Array, missing: Collection[str]) -> pa.Array:
        texts = present(texts, missing)
        values = self.values(texts)
        if values.null_count > texts.null_count:
            row = first_row(pc.and_(values.is_null(), texts.is_valid())) or 0
            raise Misfit(row, f"{texts[row].as_py()!r:.60} is not a {self}")
        return values

    def __str__(self) -> str:
        return self.kind


@dataclass(frozen=True)
class Numbers(Reading):
    decimal: str
    unit: str = ""  # beside each number, as in $12 or 3 kg
    kind = "number"

    def __str__(self) -> str:
        return (
            "number" + f" in {self.unit}" * bool(self.unit) + " with a decimal comma" * (self.decimal == ",")
        )

    def read(self, texts: pa.Array, missing: Collection[str]) -> pa.Array:
        if missing is MISSING_NUMBERS and (values := as_floats(texts, self.decimal)) is not None:
            return values
        return super().read(texts, missing)

    def values(self, texts: pa.Array) -> pa.Array:
        if self.unit:
            texts = pc.utf8_trim_whitespace(pc.replace_substring(texts, self.unit, "", max_replacements=1))
        point, group = self.decimal, "," if self.decimal == "." else "."
        if (values := as_floats(texts, point)) is not None:
            return values
        if not pc.all(pc.string_is_ascii(texts)).as_py():
            texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")
        whole = rf"(\d+|[1-9]\d?\d?([{group} ']\d\d\d)+)"
        number = rf"(?i)^[-+]?(({whole}([{point}]\d*)?|[{point}]\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
        texts = pc.if_else(pc.match_substring_regex(texts, number), texts, None)
        for mark in group, " ", "'":
            texts = pc.replace_substring(texts, mark, "")
        return pc.replace_substring(texts, ",", ".").cast(pa.float64())


class Truths(Reading):
    kind = "truth value"

    def values(self, texts: pa.Array) -> pa.Array:
        return pc.index_in(pc.ascii_lower(texts), pa.array(["false", "true"], texts.type)).cast(pa.float64())


@dataclass(frozen=True)
class Dates(Reading):
    """In seconds, as dates in a DataFrame count. One without a zone is taken as UTC."""

    format: str | None  # None is ISO 8601
    kind = "date"

    def __str__(self) -> str:
        return f"date ({self.format})" if self.format else "date"

    def values(self, texts: pa.Array) -> pa.Array:
        for kind in () if self.format else (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            if (moments := _cast(texts, kind)) is not None:
                return pc.divide(moments.view(pa.int64()).cast(pa.float64(), safe=False), 1e6)
        encoded = texts.dictionary_encode()
        return pa.array(map(self.seconds, encoded.dictionary.to_pylist()), pa.float64()).take(encoded.indices)

    def seconds(self, text: str) -> float | None:
        try:
            moment = (
                datetime.datetime.strptime(text, self.format)
                if self.format
                else datetime.datetime.fromisoformat(text)
            )
        except (ValueError, re.error):
            return None
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def _unit(texts: pa.Array) -> str:
    """The one that most of the first values have, if they have no other."""
    probe = texts.drop_null()[:_PROBED].to_pylist()
    units = [found[found.lastindex or 0] for text in probe if (found := _WITH_UNIT.fullmatch(text))]
    return units[0] if 2 * len(units) > len(probe) and len(set(units)) == 1 else ""


def decimal_marks(texts: pa.Array) -> set[str]:
    """Those under which most of the column is numbers, and no fewer than under the other."""
    counts = {mark: len(texts) - Numbers(mark, _unit(texts)).values(texts).null_count for mark in ".,"}
    return {mark for mark, count in counts.items() if count == max(counts.values()) and _most(count, texts)}


def _most(count: int, texts: pa.Array) -> bool:
    return 2 * count > len(texts) - texts.null_count


def choose(texts: pa.Array, decimals: str, date_format: str | None, *, numeric: bool) -> Reading | None:
    """The reading of a column with some `present` values, or None for text, which `numeric` rules out.

    `decimals` are the marks that the file may use; if its values fit both and differ, that is an error.
    """
    if decimals == "." and not date_format and as_floats(texts) is not None:
        return Numbers(".") if numeric or not has_codes(texts) else None
    probe = texts.drop_null()[:_PROBED].to_pylist()
    if date_format and 2 * sum(Dates(date_format).seconds(text) is not None for text in probe) > len(probe):
        return Dates(date_format)
    readings: list[Reading] = [*(Numbers(mark, _unit(texts)) for mark in decimals), Truths()]
    dated = [text for text in probe[:10] if len(text) < 40 and _YEAR_AND_MORE.search(text)]
    formats = [Dates(format) for format in (None, *_DATE_FORMATS)]
    readings += [dates for dates in formats if any(dates.seconds(text) is not None for text in dated)]
    sample = pa.array(probe)
    results = [(reading, reading.values(texts)) for reading in readings if reading.values(sample).drop_null()]
    fewest = min((values.null_count for _, values in results), default=len(texts))
    best = [(reading, values) for reading, values in results if values.null_count == fewest]
    if not best:
        return readings[0] if numeric else None
    reading, values = best[0]
    if not numeric:
        # A few odd cells among numbers are faults; many make the column text, as do codes like 007.
        odd = texts.filter(values.is_null()).drop_null().unique()
        if not _most(len(texts) - fewest, texts) or len(odd) > max(2, len(texts) // 20):
            return None
        if isinstance(reading, Numbers) and has_codes(texts):
            return None
    for other, other_values in best[1:]:
        if (row := first_row(pc.and_(pc.not_equal(values, other_values), pc.is_finite(values)))) is not None:
            fix = (
                f"--date-format '{reading.format}' or --date-format '{other.format}'"
                if isinstance(reading, Dates) and isinstance(other, Dates)
                else "--decimal . or --decimal ,"
            )
            raise Misfit(row, f"{texts[row].as_py()!r} can be read in two ways; say which with {fix}")
    return reading


def has_codes(texts: pa.Array) -> bool:
    """Such as 007. A look at each text's first two bytes spares most columns the search."""
    octets, offsets = _bytes_of(texts)
    starts = offsets[:-1]
    second = octets.take(starts[octets.take(starts, mode="clip") == ord("0")] + 1, mode="clip")
    return bool((second != ord(".")).any() and pc.match_substring_regex(texts, r"^0\d+$").true_count)


def are_fractions(texts: pa.Array) -> bool:
    """Whether all are numbers, and some have a point. JSON's other strings are text, even if they are digits."""
    return as_floats(texts) is not None and pc.match_substring(texts, ".").true_count > 0


def composed(texts: pa.Array) -> pa.Array:
    """A short text is a category, a label or an id, which loose accents or no-break spaces must not make two."""
    if _bytes_of(texts)[0].max() < 128:
        return texts
    short = pc.less_equal(pc.binary_length(texts), _SHORT_BYTES).fill_null(False)
    if pc.all(pc.string_is_ascii(candidates := texts.filter(short)), min_count=0).as_py():
        return texts
    encoded = candidates.dictionary_encode()
    spelt = [
        unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in encoded.dictionary.to_pylist()
    ]
    return pc.replace_with_mask(texts, short, pa.array(spelt, texts.type).take(encoded.indices))
