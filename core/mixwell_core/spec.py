"""A model's settings, fixed when it is created."""

import numbers
from typing import Annotated, Literal

import pydantic
from pydantic import Field

from mixwell_core.errors import AlreadyExists, InvalidInput, LimitExceeded
from mixwell_core.features.spec import PRESETS, Features, as_features
from mixwell_core.host import machine_memory
from mixwell_core.settings import Settings

Kind = Literal["classifier", "regressor"]
DeviceName = Literal["auto", "cpu", "cuda"]
Method = Literal["perceptron", "pa", "pa1", "pa2", "cw", "arow", "nherd"]
Positive = Annotated[float, Field(gt=0, le=1e39)]
MAX_NAME_LENGTH = 200
MAX_TOP_FEATURES = 1_000_000
# Shares of a model's memory limit. The gap between them keeps evictions rare.
EVICT_ABOVE, EVICT_DOWN_TO = 0.9, 0.7
# Noise throws PA1 and PA2 about unless c is small. At 2, AROW learns as well on many workers as on one.
_DEFAULT_C = {"pa1": 0.01, "pa2": 0.01, "arow": 2.0}


def check_model_name(name: object) -> None:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InvalidInput(f"a name must be 1 to {MAX_NAME_LENGTH} printable characters, not {name!r:.60}")


def check_feature_count(count: object) -> None:
    if not isinstance(count, numbers.Integral) or not 1 <= int(count) <= MAX_TOP_FEATURES:
        raise InvalidInput(f"count must be a whole number from 1 to {MAX_TOP_FEATURES:,}, not {count!r:.60}")


def _lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


class ModelSpec(Settings):
    kind: Kind
    method: Annotated[Literal[Method, "svm"], pydantic.BeforeValidator(_lower_case)] = "arow"
    c: Positive = Field(default_factory=lambda given: _DEFAULT_C.get(given.get("method", ""), 1.0))
    epsilon: Annotated[float, Field(ge=0)] = 0.1
    learning_rate: Positive | None = None
    features: Annotated[Literal["auto", "raw"] | Features, pydantic.BeforeValidator(as_features)] = "auto"
    merge: Literal["weighted", "mean"] = "weighted"
    mix_examples: Annotated[int, Field(ge=1, lt=2**63)] = 512
    mix_seconds: Annotated[float, Field(gt=0, le=86400)] = 0.5

    @property
    def feature_spec(self) -> Features:
        return PRESETS[self.features] if isinstance(self.features, str) else self.features

    def check_reopens(self, name: str, existing: "ModelSpec") -> None:
        """Raise unless each setting that was given here equals the existing model's."""
        for key in type(self).model_fields:
            if key in self.model_fields_set and getattr(self, key) != getattr(existing, key):
                raise AlreadyExists(
                    f"the model {name!r} exists with {key}={getattr(existing, key)!r:.400}, "
                    f"not {getattr(self, key)!r:.400}; drop it or choose another name"
                )


class Limits(Settings):
    """What one worker accepts."""

    batch_bytes: Annotated[int, Field(ge=1, le=256 << 20)] = 64 << 20
    text_bytes: Annotated[int, Field(ge=1)] = 16 << 20
    models: Annotated[int, Field(ge=1)] = 1000
    labels: Annotated[int, Field(ge=1)] = 10_000
    model_bytes: Annotated[int, Field(ge=1 << 20)] = Field(
        default_factory=lambda: min(8 << 30, machine_memory() // 4)
    )
    journal_bytes: Annotated[int, Field(ge=1)] = 16 << 30
    # Of batch jobs. By default, half of the machine's memory and all of its cores.
    memory: Annotated[pydantic.ByteSize, Field(ge=1 << 20)] | None = None
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None

    def check_request(self, size: int) -> None:
        if size > self.batch_bytes:
            raise LimitExceeded(f"the batch has {size:,} bytes, and the limit is {self.batch_bytes:,}")
