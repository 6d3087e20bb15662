"""The columns that a model expects, and whether as numbers or as text."""

from collections.abc import Collection

from mixwell.readers.columns import Kind
from mixwell.readers.table import find_name
from mixwell.reports import ModelInfo
from mixwell_core.features.spec import Date, FieldRule, Filter
from mixwell_core.spec import ModelSpec

LISTED_FIELDS = 4096  # a model lists no more, but may know more


def given_fields(info: ModelInfo) -> dict[str, Kind | None]:
    """Those that it learnt from, without the ones that its own filters add."""
    suffixes = [
        rule.suffix for rule in info.spec.feature_spec.rules if isinstance(rule, Filter) and rule.suffix
    ]
    added = {name + suffix for name in info.fields for suffix in suffixes}
    return {
        name: "text" if kind == "text" else "number"
        for name, kind in info.fields.items()
        if name not in added
    }


def named_by_rules(spec: ModelSpec) -> dict[str, Kind | None]:
    """A rule for text would pass over a column of digits that was read as numbers, and the reverse."""
    takes: dict[str, set[str]] = {}
    for rule in spec.feature_spec.rules:
        if isinstance(rule, FieldRule):
            reads_dates_itself = isinstance(rule, Date) and (rule.format or rule.zone != "UTC")
            for name in rule.field:
                if "*" not in name and not name.startswith("/"):
                    takes.setdefault(name, set()).add("text" if reads_dates_itself else rule.values)
    kinds: dict[tuple[str, ...], Kind] = {("text",): "text", ("numbers",): "number"}
    return {name: kinds.get(tuple(values - {"both"})) for name, values in takes.items()}


def idle_names(info: ModelInfo, columns: Collection[str]) -> list[str]:
    """Those in rules that are neither a field that it learnt from nor one of a file's `columns`."""
    if len(info.fields) >= LISTED_FIELDS:
        return []
    return [
        name for name in named_by_rules(info.spec) if name not in info.fields and not find_name(name, columns)
    ]
