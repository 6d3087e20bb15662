"""PageRank's loops over a range of nodes and their out-links.

`indptr` is a slice of the shard's, and `first` is the number of the range's first node in the whole graph.
"""

from typing import Any

import numpy as np

from mixwell_core.intrinsics import prefetch
from mixwell_core.jit import kernel, reordered_kernel

_TILE = 1024  # of a vector that is read several times, so much stays in the first-level cache
_AHEAD: Any = np.uint32(160)  # links


@reordered_kernel
def weigh_links(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    first: int,
    self_links: bool,
    weighted: bool,
    shares: np.ndarray,
    even: np.ndarray,
    in_links: np.ndarray,
) -> int:
    """Set shares[i] to the part of its rank that node i gives a link of weight 1, or 0 if it has no link.

    Where its links weigh the same, even[i] is set and the share is that of a link: `push` reads no weights.
    Counts each link at its target. Returns the first node whose weights are unusable, or -1.
    """
    unlike = 0
    for p in range(indptr[0], indptr[-1]):
        unlike += weights[p] != 1
    if self_links and not unlike:  # most graphs: two plain loops do
        for p in range(indptr[0], indptr[-1]):
            in_links[indices[p]] += 1
        for i in range(len(shares)):
            shares[i], even[i] = 1 / (indptr[i + 1] - indptr[i]) if indptr[i + 1] > indptr[i] else 0.0, True
        return -1
    for i in range(len(shares)):
        start, stop = indptr[i], indptr[i + 1]
        total, links, unequal, negative = 0.0, 0, 0, 0
        for p in range(start, stop):
            counts = (weights[p] != 0) & (self_links | (indices[p] != first + i))
            total += weights[p] if counts else 0.0
            links += counts
            unequal += (weights[p] != weights[start]) if weighted else (weights[p] == 0)
            negative += weights[p] < 0
        for p in range(start, stop):
            in_links[indices[p]] += (weights[p] != 0) & (self_links | (indices[p] != first + i))
        even[i] = unequal == 0
        shares[i] = 1 / (total if weighted and unequal else links) if links else 0.0
        if negative or (links and not 0 < shares[i] < np.inf):
            return first + i
    return -1


@kernel
def push(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    first: int,
    self_links: bool,
    weighted: bool,
    shares: np.ndarray,
    even: np.ndarray,
    damping: float,
    in_order: bool,
    residual: np.ndarray,
    ranks: np.ndarray,
    box: np.ndarray,
) -> float:
    """Add each node's residual δ to its rank, and d · δ, split by weight, to its links' targets in `box`.

    With `in_order` (Gauss-Seidel), δ includes what earlier nodes of this sweep have put in the box.
    Returns the sum of what followed no link.
    """
    last: Any = np.uint64(max(len(indices) - 1, 0))
    teleported = 0.0
    for i in range(len(shares)):
        node = np.uint64(first + i)
        delta = residual[i]
        if in_order:
            delta += box[node]
            box[node] = 0.0
        ranks[i] += delta
        teleported += delta * (1 - damping) if shares[i] else delta
        amount, own = damping * delta * shares[i], box[node]
        if even[i]:
            for p in range(indptr[i], indptr[i + 1]):
                prefetch(box, indices[min(p + _AHEAD, last)])
                box[indices[p]] += amount
        else:
            for p in range(indptr[i], indptr[i + 1]):
                prefetch(box, indices[min(p + _AHEAD, last)])
                box[indices[p]] += amount * (weights[p] if weighted else weights[p] != 0)
        if not self_links:
            box[node] = own
    return teleported


@kernel
def drain(boxes: np.ndarray, first: int, into: np.ndarray) -> None:
    """Add the boxes' entries from `first` on to `into`, and clear them."""
    for box in range(len(boxes)):
        entries = boxes[box, first : first + len(into)]
        for i in range(len(into)):
            into[i] += entries[i]
            entries[i] = 0.0


@reordered_kernel
def measure(residuals: np.ndarray, count: int, slot: int, start: int, stop: int, sums: np.ndarray) -> None:
    """Add to `sums` the products of residuals[slot] with the first `count` residuals, then its L1 norm."""
    for tile in range(start, stop, _TILE):
        newest = residuals[slot, tile : min(tile + _TILE, stop)]
        for k in range(count):
            other, product = residuals[k, tile:], 0.0
            for i in range(len(newest)):
                product += newest[i] * other[i]
            sums[k] += product
        norm = 0.0
        for i in range(len(newest)):
            norm += abs(newest[i])
        sums[-1] += norm


@reordered_kernel
def combine(vectors: np.ndarray, mixture: np.ndarray, slot: int, start: int, stop: int) -> None:
    """vectors[slot] ← Σ mixture[k] · vectors[k], on a range of nodes."""
    mixed = np.empty(_TILE)
    for tile in range(start, stop, _TILE):
        length = min(_TILE, stop - tile)
        mixed[:] = 0.0
        for k in range(len(mixture)):
            vector, factor = vectors[k, tile:], mixture[k]
            if factor:
                for i in range(length):
                    mixed[i] += factor * vector[i]
        target = vectors[slot, tile:]
        for i in range(length):
            target[i] = mixed[i]
