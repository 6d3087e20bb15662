"""A batch as one list of values, from which rules pick, and which filters change."""

from typing import NamedTuple

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import Cells, Strings, frozen, run_of
from mixwell_core.features import patterns
from mixwell_core.features.spec import Filter, Replace, Scaled
from mixwell_core.features.strings import blanks, chained, take_strings

MAX_FILTERED_BYTES = 1 << 28
_CELL_BYTES = 32
_LARGEST = np.finfo(np.float64).max


class Sheet(NamedTuple):
    """Value i lies in the row rows[i] and the field fields[i]. It is a number or, if that is NaN, a text."""

    rows: np.ndarray  # int64, never falling
    fields: np.ndarray  # int64
    numbers: np.ndarray  # float64
    texts: Strings

    @staticmethod
    def of_cells(cells: Cells) -> "Sheet":
        offsets, fields, numbers, texts = cells
        rows = np.arange(max(len(offsets) - 1, 0)).repeat(offsets[1:] - offsets[:-1])
        is_text = texts.offsets[1:] > texts.offsets[:-1]
        return Sheet(rows, fields.astype(np.int64), np.where(is_text, np.nan, numbers), texts)

    @staticmethod
    def of_block(block: np.ndarray, columns: np.ndarray) -> "Sheet":
        numbers = block[:, columns].astype(np.float64).ravel()
        rows, fields = np.arange(len(block)).repeat(len(columns)), np.tile(columns, len(block))
        return Sheet(rows, fields, numbers, blanks(len(numbers))).where(~np.isnan(numbers))

    def where(self, chosen: np.ndarray) -> "Sheet":
        return self if chosen.all() else self._at(np.flatnonzero(chosen))

    def taken(self, fields: np.ndarray, what: str) -> np.ndarray:
        """Which values are in the `fields`, a mask, and are "text", "numbers" or either."""
        chosen = fields[self.fields]
        return chosen if what == "both" else chosen & (np.isnan(self.numbers) == (what == "text"))

    def plus(self, other: "Sheet") -> "Sheet":
        """In each row, the other sheet's values follow these."""
        if not len(self.rows) or not len(other.rows):
            return self if len(self.rows) else other
        both = self._then(other)
        return both._at(both.rows.argsort(kind="stable"))

    def cells(self, rows: int) -> Cells:
        offsets = frozen(np.searchsorted(self.rows, np.arange(rows + 1)), np.int64)
        return Cells(offsets, frozen(self.fields, np.uint32), frozen(self.numbers, np.float64), self.texts)

    def error(self, value: int, names: tuple[str, ...], cause: str) -> InvalidInput:
        return InvalidInput(f"row {self.rows[value]}, field {names[self.fields[value]]!r}: {cause}")

    def check_utf8(self, names: tuple[str, ...]) -> None:
        utf8, offsets = self.texts
        if patterns.is_ascii(self.texts):
            return
        try:
            utf8.tobytes().decode()
        except UnicodeDecodeError as error:
            raise self.error(run_of(offsets, error.start), names, "the text is not UTF-8") from None
        starts = offsets[offsets < len(utf8)]
        if len(broken := starts[utf8[starts] & 0xC0 == 0x80]):
            raise self.error(run_of(offsets, broken[0] - 1), names, "the text is not UTF-8")

    def filtered(self, rule: Filter, targets: np.ndarray) -> "Sheet":
        """The result for a value in field f goes to the field targets[f], or there is none if that is negative."""
        chosen = self.taken(targets >= 0, rule.values)
        source = self.where(chosen)
        if not len(source.rows):
            return self
        self._check_room(source, rule)
        result = source._replace(fields=targets[source.fields])
        if isinstance(rule, Replace):
            result = result._replace(
                texts=patterns.replace(source.texts, rule.pattern, rule.replacement.encode())
            )
        elif isinstance(rule, Scaled):
            result = result._replace(numbers=scaled(source.numbers, rule))
        if rule.suffix is not None:
            return self.plus(result)
        positions = np.where(chosen, len(chosen) + chosen.cumsum() - 1, np.arange(len(chosen)))
        return self._then(result)._at(positions)

    def _check_room(self, source: "Sheet", rule: Filter) -> None:
        size = len(source.texts.utf8)
        needed = len(self.texts.utf8) + size + _CELL_BYTES * (len(self.rows) + len(source.rows))
        if isinstance(rule, Replace):
            each, needed = len(rule.replacement.encode()), needed + size * rule.replacement.count("\\")
            if needed + each * (size + len(source.rows)) > MAX_FILTERED_BYTES:  # were all characters to match
                needed += each * patterns.count_matches(source.texts, rule.pattern)
        if needed > MAX_FILTERED_BYTES:
            raise LimitExceeded(f"the filters would make more than {MAX_FILTERED_BYTES:,} bytes of one batch")

    def _at(self, positions: np.ndarray) -> "Sheet":
        texts = take_strings(*self.texts, positions) if len(self.texts.utf8) else blanks(len(positions))
        return Sheet(self.rows[positions], self.fields[positions], self.numbers[positions], texts)

    def _then(self, other: "Sheet") -> "Sheet":
        rows, fields, numbers = (np.concatenate(pair) for pair in zip(self[:3], other[:3], strict=True))
        return Sheet(rows, fields, numbers, chained([self.texts, other.texts]))


def rescaled(block: np.ndarray, chosen: np.ndarray, rule: Scaled) -> np.ndarray:
    block = block.astype(np.float64, copy=False)
    result = scaled(block, rule)
    return frozen(result if chosen.all() else np.where(chosen, result, block), np.float64)


def scaled(numbers: np.ndarray, rule: Scaled) -> np.ndarray:
    with np.errstate(over="ignore"):
        x = numbers
        if (rule.centre, rule.spread) != (0, 1):
            x = ((numbers - rule.centre) / rule.spread).clip(-_LARGEST, _LARGEST)
        match rule.curve:
            case "clip":
                return x.clip(0, 1)
            case "sigmoid":
                return 1 / (1 + np.exp(-x))
            case "log":
                return np.log(np.maximum(x, 1))
            case "log1p":
                return np.copysign(np.log1p(np.abs(x)), x)
    return x
