"""Products of blocks on the card. A goes through it in ranges of rows, and a large B in ranges of columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import cupy
import numpy as np

from mixwell_core.batch import blocks
from mixwell_core.batch.blocks import Block, Csr, even_cuts, stack_rows, stored_entries, weighted_cuts
from mixwell_core.batch.cuda.card import Result, card_of
from mixwell_core.batch.cuda.gustavson import SparseProduct, in_windows
from mixwell_core.batch.cuda.sparse import add_times_dense
from mixwell_core.batch.cuda.tiles import MOST_TILE_ENTRIES, Tile, parts_needed, tiles_of
from mixwell_core.batch.kernels import layout
from mixwell_core.batch.worker import Here


def _dense_product(here: Here, a: Tile, b: Tile) -> Any:
    (rows, _), columns, dtype = a.rows.shape, b.block.shape[1], a.block.dtype
    if a.is_sparse:
        out = cupy.zeros((rows, columns), dtype)
        add_times_dense(a.segments(here), b.on_card(here), out)
        return out
    if b.is_sparse:  # A · B = (Bᵀ · Aᵀ)ᵀ
        out = cupy.zeros((columns, rows), dtype)
        add_times_dense(b.segments(here, flipped=True), a.on_card(here).T, out)
        return cupy.ascontiguousarray(out.T)
    return a.on_card(here) @ b.on_card(here)


def _pieces(here: Here, a: Block, b: Block, products: list[int]) -> Iterator[Result]:
    """A · B in blocks of rows, for a B that fits the card."""
    right = Tile.whole(b)
    both_sparse = isinstance(a, Csr) and right.is_sparse
    out_bytes = len(a) * b.shape[1] * a.dtype.itemsize * (0 if both_sparse else 1 + right.is_sparse)

    def windowed() -> tuple[Any, Any, Any]:
        return right.form(here, "windows", lambda: in_windows(right.on_card(here)))

    for left in tiles_of(here, a, out_bytes):
        here.check()
        if both_sparse:
            product = SparseProduct(
                left.on_card(here), right.on_card(here), windowed, card_of(here).memory // 8
            )
            products.append(product.products)
            for piece in product.pieces(min(MOST_TILE_ENTRIES, blocks.MAX_ENTRIES)):
                yield Result(here, piece)
                here.check()
        else:
            rows = left.rows
            products.append(rows.nnz * b.shape[1] if left.is_sparse else len(rows) * stored_entries(b))
            yield Result(here, _dense_product(here, left, right))
        here.report(left.span.stop / max(len(a), 1))


def _side_by_side(here: Here, panels: list[list[Block]], cuts: list[int]) -> Iterator[Block]:
    """Panels of columns, each in ranges of rows of its own, as ranges of whole rows."""
    starts = [np.cumsum([0, *map(len, panel)]) for panel in panels]
    bounds = np.unique(np.concatenate(starts)).tolist()
    for top, bottom in zip(bounds, bounds[1:] or bounds, strict=False):
        pieces = []
        for panel, firsts, column in zip(panels, starts, cuts, strict=False):
            at = int(np.searchsorted(firsts[:-1], top, "right")) - 1
            pieces.append((0, column, panel[at][top - firsts[at] : bottom - firsts[at]]))
        yield layout.overlay(here, pieces, (bottom - top, cuts[-1]))


def multiply(here: Here, a: Block, *pieces: Block) -> tuple[Sequence[Any], int]:
    card, dtype = card_of(here), np.result_type(a.dtype, pieces[0].dtype)
    a, b = (layout.as_type(here, block, dtype) for block in (a, stack_rows(pieces, here.empty)))
    panels, products = min(parts_needed(here, b), b.shape[1]), list[int]()
    with card.turn, card.working():
        if panels <= 1:
            return list(_pieces(here, a, b, products)), sum(products)
        cuts = even_cuts(b.shape[1], panels)
        if isinstance(b, Csr):
            cuts = weighted_cuts(np.append(0, np.cumsum(layout.column_counts(b), dtype=np.int64)), panels)
        made = [
            [piece.read() for piece in _pieces(here, a, panel, products)]
            for panel in layout.split_columns(here, b, cuts)
        ]
    return list(_side_by_side(here, made, cuts)), sum(products)
