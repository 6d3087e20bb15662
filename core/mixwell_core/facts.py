"""What a replica reports about its model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mixwell_core.examples import Label


@dataclass(frozen=True)
class Facts:
    labels: Sequence[Label]
    features: int
    fields: Mapping[str, str] = field(default_factory=dict)
    evicted_features: int = 0
    # From predicting each example before learning it.
    scored: int = 0
    hits: int = 0
    squared_error: float = 0.0
    absolute_error: float = 0.0
