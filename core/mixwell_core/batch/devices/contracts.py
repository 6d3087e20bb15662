"""What each job asks of a device. `Array` is the device's own kind of array; all else is on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypedDict

import numpy as np

from mixwell_core.batch.blocks import Block, Csr
from mixwell_core.batch.options import Metric

if TYPE_CHECKING:
    from mixwell_core.batch.kernels.mercer import KernelFunction
    from mixwell_core.batch.worker import Here

Array: TypeAlias = Any


class Arithmetic(Protocol):
    def multiply(self, here: Here, a: Block, *b: Block) -> tuple[Sequence[Any], int]:
        """A · B as blocks of rows to keep or `get`, and its scalar products. B may come as blocks of rows."""


class Tile(TypedDict):
    """Rows as similarity compares them: a dense part, and a sparse rest."""

    ids: np.ndarray  # the numbers of its rows: all-zero rows are left out
    dense: np.ndarray
    rest: Csr
    biases: np.ndarray  # −‖x‖²/2 for euclidean, so that a score is −‖x − y‖²/2; else empty


class Goal(TypedDict):
    metric: Metric
    dtype: str
    result_dtype: str
    k: int  # 0 lists every pair that reaches the floor
    floor: float
    bounds: tuple[float, float]  # of the values reported, which rounding must not carry beyond them
    symmetric: bool  # one set: a pair is scored once, for both of its rows
    columns: int


Meeting = tuple[int, int, int]  # a right tile, and the first and count of the left tiles that it meets


class Comparisons(Protocol):
    def compare(
        self, here: Here, goal: Goal, lefts: list[Any], rights: list[Any], meetings: list[Meeting]
    ) -> dict[int, Any]:
        """For each left tile, its rows' k best as (scores, others), or with k = 0 runs of (rows, others, scores)."""


class FactorBlock(Protocol):
    """Rows of the matrix A that NMF explains as L · Sᵀ."""

    lanes: int  # the parts in which it makes AᵀL

    def multiply(self, here: Here, short: Array, out: Array) -> None:
        """out = A · S"""

    def improve(
        self, here: Here, short: Array, step: tuple[Any, ...], long: Array, plain: Array, products: Array
    ) -> np.ndarray:
        """`update` L with step = (g, rank, rule, momentum), and make the parts of AᵀL. Returns LᵀL."""


class Factorising(Protocol):
    def attach(self, here: Here, block: Block, rank: int) -> FactorBlock: ...

    def lanes(self, here: Here, work: int) -> int:
        """Among how many threads so many multiplications should be shared."""

    def update(
        self, b: Array, g: Array, rank: int, rule: int, momentum: float, w: Array, plain: Array
    ) -> None:
        """Improve W by `rule`, given B = A · F and G = FᵀF."""

    def gram_of(self, factor: Array) -> np.ndarray: ...

    def inner(self, a: Array, b: Array) -> float: ...


class KernelRows(Protocol):
    """The examples of one shard of an SVM."""

    def add_sums(
        self, here: Here, function: KernelFunction, vectors: Block, weights: np.ndarray, sums: Array
    ) -> None:
        """sums[row] += Σ weights[j] · K(row, vector j)"""


class KernelSums(Protocol):
    def attach(self, here: Here, rows: Block, dtype: str) -> KernelRows: ...

    def kernel_matrix(self, function: KernelFunction, rows: Block) -> np.ndarray:
        """K among these rows, with columns added up to a multiple of 64."""

    def survey(
        self, y: Array, costs: Array, beta: Array, f: Array, offset: float, pulls: Array
    ) -> tuple[float, float]:
        """The dual objective and the duality gap, given Kβ = f + offset. `pulls` gets r where β can follow it."""


class Nodes(Protocol):
    """One worker's nodes of a graph, with their out-links."""

    ranks: Array  # the recent iterates, one a row
    residuals: Array
    box: Array  # after a sweep, what went to each node of the graph that lies on another worker
    in_links: np.ndarray  # how many of these links go to each node of the graph
    links: int
    staying: int  # the links whose effect a further pass sees, without an exchange
    unusable: int  # a node whose weights are negative or too extreme, or -1

    def sweep(self, here: Here, mixture: np.ndarray | None, slot: int, damping: float, passes: int) -> float:
        """Move the residual of iterate `slot`, or of a mixture of the iterates, into the ranks and along the links.

        Returns what followed no link. With `passes`, nodes pass on what they get meanwhile; 0 is a power step.
        """

    def collect(
        self, here: Here, arrivals: list[Any], teleported: float, slot: int, count: int, first_sweep: bool
    ) -> np.ndarray:
        """Sum the new residual. Returns its products with the first `count` residuals, and then its L1 norm.

        `arrivals` holds what other workers pushed, each after its place in this worker's vectors.
        """


class Sweeps(Protocol):
    def attach(
        self,
        here: Here,
        shards: list[Csr],
        firsts: list[int],
        foreign: list[tuple[int, int]],
        flags: tuple[bool, bool],
        depth: int,
        teleport: np.ndarray | None,
    ) -> Nodes:
        """`flags` tells whether self-links and weights count, and `foreign` has the other workers' ranges of nodes."""
