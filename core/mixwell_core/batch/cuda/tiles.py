"""The ranges of rows in which a block of the host goes through the card."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mixwell_core.batch.blocks import Block, Csr, even_cuts, row_cuts
from mixwell_core.batch.cuda import sparse
from mixwell_core.batch.cuda.card import Form, card_of
from mixwell_core.batch.cuda.transfers import to_card
from mixwell_core.batch.worker import Here

MOST_TILE_ENTRIES = 1 << 30  # of a sparse tile, so that sums of its 32-bit places cannot overflow


@dataclass
class Tile:
    """Its forms on the card belong to the block, so they last from one job to the next."""

    block: Block
    span: slice

    @staticmethod
    def whole(block: Block) -> "Tile":
        return Tile(block, slice(0, len(block)))

    @property
    def rows(self) -> Any:
        return self.block[self.span]

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.block, Csr)

    def form(self, here: Here, name: Hashable, make: Callable[[], Form]) -> Form:
        return card_of(here).form(here, self.block, (name, self.span.start, self.span.stop), make)

    def on_card(self, here: Here) -> Any:
        return self.form(here, "copy", lambda: to_card(self.rows))

    def segments(self, here: Here, *, flipped: bool = False) -> sparse.Segments:
        """Of a sparse tile, or of its transpose."""

        def make() -> sparse.Segments:
            return sparse.Segments.of(
                sparse.transposed(self.on_card(here)) if flipped else self.on_card(here)
            )

        return self.form(here, ("segments", flipped), make)


def parts_needed(here: Here, block: Block) -> int:
    """Into how many parts it must be cut for one to fit the card, beside its forms and another block's."""
    memory = card_of(here).memory
    if isinstance(block, Csr):
        return max(12 * block.nbytes // memory, 2 * block.nnz // MOST_TILE_ENTRIES - 1) + 1
    return 4 * block.nbytes // memory + 1


def tiles_of(here: Here, block: Block, result_bytes: int = 0) -> list[Tile]:
    """Tiles that fit the card, each with its rows of a result of that size."""
    by_result = even_cuts(len(block), 4 * result_bytes // card_of(here).memory + 1)
    cuts = sorted({*row_cuts(block, parts_needed(here, block)), *by_result})
    return [Tile(block, slice(a, b)) for a, b in pairwise(cuts)] or [Tile.whole(block)]
