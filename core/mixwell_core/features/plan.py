"""Which rule takes which field. That depends on the fields' names alone, which batches mostly repeat."""

import functools
from typing import NamedTuple

import numpy as np
import xxhash

from mixwell_core.errors import LimitExceeded
from mixwell_core.examples import Strings, packed_names
from mixwell_core.features import spec
from mixwell_core.features.patterns import matching
from mixwell_core.features.strings import concatenated, take_strings
from mixwell_core.features.weigh import Weighting

MAX_DERIVED_FIELDS = 1 << 17


class Naming(NamedTuple):
    """A token's name is its field's, `mark`, the token and `suffix`. The defaults' marks follow their kinds."""

    mark: str = ""
    suffix: str = ""


class Channel(NamedTuple):
    """Fields that one rule treats alike."""

    rule: spec.Maker
    fields: np.ndarray  # a mask
    positions: np.ndarray  # of each field among those
    names: Strings  # of those, as their features begin
    seed: int  # keeps its ids apart from those of other rules
    naming: Naming
    weighting: Weighting


class Plan:
    def __init__(self, features: spec.Features, names: tuple[str, ...]) -> None:
        self.names = names  # then those that filters add
        self.filters: list[tuple[spec.Filter, np.ndarray]] = []  # each with the target of each field, or −1
        for rule in features.rules:
            if isinstance(rule, spec.Filter):
                self._add_filter(rule, len(names) + MAX_DERIVED_FIELDS)
        self.packed_names = packed_names(self.names)
        if features.style == "jubatus":
            self.has_dollar = np.array(["$" in name for name in self.names], np.bool_)
        matched = [
            (rule, matching(self.packed_names, rule.field, rule.exclude))
            for rule in features.rules
            if isinstance(rule, spec.Maker | spec.Ignore)
        ]
        # By field: whether the defaults leave its texts alone, its numbers, and its presence too.
        self.text_taken, self.number_taken, self.ignored = np.full(
            (3, len(self.names)), features.others == "ignore"
        )
        self.takes_either = np.zeros(len(self.names), np.bool_)
        for rule, fields in matched:
            self.takes_either |= fields & (rule.values == "both")
            self.text_taken |= fields & (rule.values != "numbers")
            self.number_taken |= fields & (rule.values != "text")
            self.ignored |= fields & isinstance(rule, spec.Ignore)
        self.channels: list[Channel] = []
        self._add_channels([match for match in matched if isinstance(match[0], spec.Maker)], features.style)

    @functools.cached_property
    def ranks(self) -> np.ndarray:
        """Of each field, by its name."""
        return np.argsort(sorted(range(len(self.names)), key=self.names.__getitem__))

    def _add_filter(self, rule: spec.Filter, most_fields: int) -> None:
        position_of = {name: position for position, name in enumerate(self.names)}
        targets = np.full(len(self.names), -1)
        for field in np.flatnonzero(matching(packed_names(self.names), rule.field, rule.exclude)).tolist():
            targets[field] = position_of.setdefault(self.names[field] + (rule.suffix or ""), len(position_of))
        if len(position_of) > most_fields:
            raise LimitExceeded(f"the filters would add more than {MAX_DERIVED_FIELDS:,} fields to one batch")
        self.names = tuple(position_of)
        self.filters.append((rule, targets))

    def _add_channels(self, matched: list[tuple], style: str) -> None:
        """Rules that differ only in their patterns are one rule to a field that they share, which Jubatus counts
        several times. Different rules of one name are told apart by a number."""
        repeats_of: dict[spec.Maker, np.ndarray] = {}
        for rule, fields in matched:
            rule = rule.model_copy(update={"field": ("*",), "exclude": ()})
            repeats_of[rule] = repeats_of.get(rule, 0) + fields.astype(np.int64)
        uses: dict[str, np.ndarray] = {}
        for rule, repeats in repeats_of.items():
            name = rule.name or rule.kind
            uses[name] = uses.get(name, 0) + (repeats > 0).astype(np.int64)
            repeats = repeats if style == "jubatus" else repeats.clip(0, 1)
            groups = np.where(repeats > 0, uses[name] * (spec.MAX_RULES + 1) + repeats, 0)
            for group in np.unique(groups[groups > 0]).tolist():
                ordinal, times = divmod(group, spec.MAX_RULES + 1)
                label = name if ordinal == 1 else f"{name}({ordinal})"
                self.channels.append(self._channel(rule, groups == group, label, times, style))

    def _channel(self, rule: spec.Maker, fields: np.ndarray, label: str, repeats: int, style: str) -> Channel:
        is_text = isinstance(rule, spec.Tokens) and rule.values != "numbers"
        if style == "jubatus":
            naming = Naming("$", f"@{label}" * is_text)
        else:
            naming = Naming(":" if isinstance(rule, spec.Ngrams) else "=")
        names = take_strings(*self.packed_names, np.flatnonzero(fields))
        if not naming.suffix:
            names = concatenated(int(fields.sum()), names, f"@{label}")
        seed = xxhash.xxh3_64_intdigest(f"{rule.kind} {label}".encode()) >> 1
        return Channel(
            rule, fields, fields.cumsum() - 1, names, seed, naming, Weighting.of_rule(rule, repeats)
        )
