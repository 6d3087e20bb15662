"""The settings of NMF, SVM and PageRank. `mixwell.Connection` says what each one means."""

from typing import Literal, Self

from pydantic import Field, model_validator

from mixwell_core.batch.options import DeviceOptions


class NmfOptions(DeviceOptions):
    rank: int = Field(ge=1)
    solver: Literal["hals", "mu"] = "hals"
    init: Literal["nndsvd", "random"] = "nndsvd"
    starts: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)
    tol: float = Field(1e-7, ge=0)
    max_iter: int = Field(2000, ge=1)


class SvmOptions(DeviceOptions):
    kernel: Literal["linear", "rbf", "poly"] = "rbf"
    c: float = Field(1.0, gt=0)
    gamma: float | None = Field(None, gt=0)
    degree: int = Field(3, ge=1, le=20)
    coef0: float = Field(0.0, ge=0)  # a negative one would make the problem non-convex
    bias: float = Field(1.0, ge=0)
    loss: Literal["hinge", "squared_hinge"] = "hinge"
    standardize: bool = False
    multiclass: Literal["ovo", "ovr"] | None = None
    solver: Literal["coordinate", "newton", "gradient"] | None = None
    tol: float = Field(1e-3, ge=1e-12, lt=1)
    max_iter: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _fit_the_kernel(self) -> Self:
        if self.kernel != "linear" and self.loss == "squared_hinge":
            raise ValueError("loss='squared_hinge' needs kernel='linear'")
        if self.kernel != "linear" and self.solver == "newton":
            raise ValueError("solver='newton' needs kernel='linear'")
        return self


class PageRankOptions(DeviceOptions):
    damping: float = Field(0.85, ge=0, lt=1)
    tol: float = Field(1e-9, ge=0)
    max_iter: int = Field(10_000, ge=1)
    iterations: int | None = Field(None, ge=1)
    solver: Literal["anderson", "power"] | None = None
    directed: bool = True
    self_links: bool = True
    weighted: bool = True

    @model_validator(mode="after")
    def _count_power_steps(self) -> Self:
        if self.iterations and self.solver == "anderson":
            raise ValueError("a fixed number of iterations counts steps of solver='power'")
        return self
