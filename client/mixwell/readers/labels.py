"""A file's labels, as the model spells them."""

import json
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from mixwell_core.examples import Label

# Not 007: leading zeros mark a code.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d*)?([eE][-+]?\d+)?", re.ASCII)


def spelling(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label)


def _value(text: str) -> Label | None:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdecimal() and len(text) < 20 else float(text)
    return None


class LabelMatcher:
    """Text files have no types, so "7" meets a model's 7, and the reverse. Two texts meet only if they read alike."""

    def __init__(self, known: Iterable[Label]) -> None:
        self._exact: dict[Label, Label] = {}
        self._spelt: dict[Label, Label] = {}  # texts, by their composed form and by the value that they spell
        for label in known:
            self._add(label)

    def match(self, label: Label) -> Label:
        if label in self._exact:
            return self._exact[label]
        if not isinstance(label, str):
            return self._spelt[label] if label in self._spelt else self._add(label)
        if (value := _value(label)) in self._exact:
            return self._exact[value]
        alike = self._spelt.get(value if isinstance(value, bool) else unicodedata.normalize("NFC", label))
        if isinstance(value, bool) and not isinstance(_value(str(alike)), bool):
            alike = None
        return self._add(label) if alike is None else alike

    def match_coded(self, values: Iterable[Label], codes: np.ndarray) -> np.ndarray:
        return np.array([self.match(value) for value in values], object)[codes]

    def match_numbers(self, numbers: np.ndarray) -> np.ndarray:
        values, codes = np.unique(numbers, return_inverse=True)
        return self.match_coded(values.tolist(), codes)

    def _add(self, label: Label) -> Label:
        if isinstance(label, float) and label.is_integer() and abs(label) < 2**53:
            label = int(label)
        self._exact[label] = label
        if isinstance(label, str):
            self._spelt.setdefault(unicodedata.normalize("NFC", label), label)
            if (value := _value(label)) is not None:
                self._spelt.setdefault(value, label)
        return label
