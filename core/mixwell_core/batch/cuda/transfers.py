"""Copies between the host and the card.

The driver copies ordinary memory on one core. So a large array goes in pieces, which several threads pass through
page-locked buffers. No such buffer is handed on: they are scarce, and a forked process cannot read them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
import cupyx
import numpy as np

from mixwell_core.batch.blocks import Allocate, Csr
from mixwell_core.batch.crew import Crew

_PIECE_BYTES = 4 << 20
_crew = Crew(8)


def _upload(host: np.ndarray, card: Any) -> None:
    buffer = cupyx.empty_pinned(_PIECE_BYTES, np.uint8)[: len(host)]
    buffer[:] = host
    card.set(buffer)
    cupy.cuda.Stream.null.synchronize()


def _download(host: np.ndarray, card: Any) -> None:
    host[:] = card.get(out=cupyx.empty_pinned(_PIECE_BYTES, np.uint8)[: len(host)])


def _in_pieces(move: Callable[[np.ndarray, Any], None], host: np.ndarray, card: Any) -> None:
    host, card = host.reshape(-1).view(np.uint8), card.reshape(-1).view(np.uint8)
    spans = [slice(start, start + _PIECE_BYTES) for start in range(0, len(host), _PIECE_BYTES)]
    for moved in [_crew.submit(partial(move, host[span], card[span])) for span in spans]:
        moved.result()


def to_card(block: Any) -> Any:
    """A sparse block's indices become signed, as CuPy wants them."""
    if isinstance(block, Csr):
        indptr, indices = (to_card(part.view(np.int32)) for part in block.arrays[:2])
        return Csr(indptr, indices, to_card(block.data), block.columns)
    block, copy = np.ascontiguousarray(block), cupy.empty(block.shape, block.dtype)
    if block.nbytes > 2 * _PIECE_BYTES:
        _in_pieces(_upload, block, copy)
    else:
        copy.set(block)
    return copy


def to_host(block: Any, empty: Allocate = np.empty) -> Any:
    if isinstance(block, Csr):
        indptr, indices, data = (to_host(part, empty) for part in block.arrays)
        return Csr(indptr.view(np.uint32), indices.view(np.uint32), data, block.columns)
    copy = empty(block.shape, block.dtype)
    if block.nbytes > 2 * _PIECE_BYTES:
        _in_pieces(_download, copy, block)
    else:
        block.get(out=copy)
    return copy
