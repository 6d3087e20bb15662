"""How a product is, or would be, computed."""

from dataclasses import dataclass

from mixwell_core.batch.options import Placement, Strategy


@dataclass(frozen=True)
class Plan:
    strategy: Strategy
    schema: tuple[int, int, int] | None
    placement: Placement | None
    reason: str
    workers: int
    # The planner's estimates.
    products: int
    result_bytes: int
    bytes_moved: int

    def __str__(self) -> str:
        setting = f", schema {self.schema}, placement {self.placement}" if self.schema else ""
        workers = f"{self.workers} workers" if self.workers > 1 else "1 worker"
        return (
            f"strategy {self.strategy}{setting}, on {workers}: {self.reason}\n"
            f"expected: {self.products:,} scalar products, a result of {self.result_bytes / 1e6:,.1f} MB, "
            f"{self.bytes_moved / 1e6:,.1f} MB moved between workers"
        )
