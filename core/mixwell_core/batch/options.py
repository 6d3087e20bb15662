"""The settings of jobs. Clients check them before anything is sent, and the coordinator checks them again."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from mixwell_core.batch.blocks import MAX_INDEX
from mixwell_core.spec import DeviceName, Settings

Strategy = Literal["block", "outer", "broadcast"]
Placement = Literal["row", "hash"]
Metric = Literal["cosine", "dot", "euclidean"]
Side = Annotated[int, Field(ge=0, le=MAX_INDEX)]

DEFAULT_FAN_OUT = 4
MAX_BLOCK_PRODUCTS = 1 << 20


class Options(Settings):
    """The base of every job's settings. They must survive JSON."""

    @model_validator(mode="before")
    @classmethod
    def _python_scalars(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()
        }


class DeviceOptions(Options):
    """Of a job that reaches its kernels through a device."""

    device: DeviceName = "auto"

    @model_validator(mode="after")
    def _has_kernels(self) -> Self:
        if self.device == "cuda":
            raise ValueError("device='cuda' cannot be used: this release has no GPU kernels")
        return self


class MultiplyOptions(DeviceOptions):
    """Whatever is left as None, the planner chooses."""

    strategy: Strategy | None = None
    # A is cut into m × n blocks, and B into n × k. (Pydantic keeps the name `schema` for itself.)
    blocks: tuple[PositiveInt, PositiveInt, PositiveInt] | None = Field(None, alias="schema")
    placement: Placement | None = None
    fan_out: PositiveInt = DEFAULT_FAN_OUT  # the most copies of a block that one worker sends
    explain: bool = False  # give the plan, and do not multiply

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.blocks or self.placement) and self.strategy not in (None, "block"):
            raise ValueError(f"a schema or placement needs the block strategy, not {self.strategy!r}")
        if self.blocks and np.prod(self.blocks, dtype=float) > MAX_BLOCK_PRODUCTS:
            raise ValueError(
                f"the schema {self.blocks} makes more than {MAX_BLOCK_PRODUCTS:,} block products"
            )
        return self


class SimilarityOptions(DeviceOptions):
    """With neither `top_k` nor a bound, all pairs are listed."""

    metric: Metric = "cosine"
    top_k: PositiveInt | None = None
    min_score: float | None = None  # for cosine and dot
    max_distance: float | None = Field(None, ge=0)  # for euclidean

    @model_validator(mode="after")
    def _bound_suits_metric(self) -> Self:
        if self.metric == "euclidean" and self.min_score is not None:
            raise ValueError(
                "euclidean gives distances, where less is nearer: use max_distance, not min_score"
            )
        if self.metric != "euclidean" and self.max_distance is not None:
            raise ValueError(
                f"{self.metric} gives scores, where more is nearer: use min_score, not max_distance"
            )
        return self


class GenerateOptions(Options):
    rows: Side
    cols: Side
    density: float | None = Field(None, ge=0, le=1)  # the chance of each entry; None makes a dense matrix
    seed: int = Field(0, ge=0, lt=2**64)
    dtype: Literal["float32", "float64"] = "float64"


class DocumentOptions(Options):
    """Which words of a set of documents become columns."""

    min_df: PositiveInt = 1  # only words that this many documents have
    max_features: PositiveInt | None = None  # only this many words, those that most documents have
