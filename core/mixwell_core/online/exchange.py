"""The kernels that take changes out of a replica's layers, and put a merge into them."""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, uint64

from mixwell_core.features import moments
from mixwell_core.intrinsics import prefetch
from mixwell_core.jit import inlined, kernel
from mixwell_core.online.loop import LARGEST_WEIGHT, LEAST_VARIANCE, Weights

NOT_SEALED = -1
Weight = tuple[float, float]  # w and σ
Changed = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Entries(NamedTuple):
    """A diff's weights as a CSR matrix of features × labels, placed in one replica."""

    rows: np.ndarray  # of each feature
    slots: np.ndarray  # of each label
    seen: np.ndarray
    offsets: np.ndarray
    labels: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    evidence: np.ndarray  # if empty, each feature's `seen` stands in


@inlined
def _evidence(variance: float, old_variance: float, seen: int) -> float:
    """The precision that a weight gained, 1/σ − 1/σ_old. Its examples count once σ is too small to move.

    For the methods without variances, a weight's evidence is simply the examples that had its feature.
    """
    return min(max(1.0 / variance - 1.0 / old_variance, 0.0) + 1e-9 * seen / old_variance, 1e36)


def changed_weights(
    rows: np.ndarray,
    seen: np.ndarray,
    is_new: np.ndarray,
    outputs: int,
    after: Weights,
    before: Weights,
    by_mean: bool,
) -> Changed:
    """As a CSR matrix of `rows` × labels: the new means, variances and merge terms. A new row was blank."""
    most = len(rows) * outputs  # only the pages that get written cost memory, and NumPy's are huge
    offsets, labels = np.zeros(len(rows) + 1, np.int64), np.empty(most, np.uint32)
    means, terms = np.empty(most, np.float32), np.empty(most, np.float32)
    variances = np.empty(most if len(after.variances) else 0, np.float32)
    out = offsets, labels, means, variances, terms
    end = _list_changes(rows, seen, is_new, outputs, after, before, by_mean, out)
    return offsets, labels[:end], means[:end], variances[:end], terms[:end]


@kernel
def _list_changes(
    rows: np.ndarray,
    seen: np.ndarray,
    is_new: np.ndarray,
    outputs: int,
    after: Weights,
    before: Weights,
    by_mean: bool,
    out: Changed,
) -> int:
    confident = len(after.variances) > 0
    offsets, labels, means, variances, terms = out
    changed = np.empty(outputs + 1, np.uint32)
    zero, one = float32(0), float32(1)
    end = 0
    for i, row in enumerate(rows):
        at, old_at, blank = uint64(row * after.stride), uint64(row * before.stride), is_new[i]
        count = uint64(0)
        for label in range(uint64(outputs)):
            differs = after.means[at + label] != (zero if blank else before.means[old_at + label])
            if confident:
                differs |= after.variances[at + label] != (one if blank else before.variances[old_at + label])
            changed[count] = label
            count += uint64(differs)
        for position in range(count):
            label = changed[position]
            labels[end], means[end], terms[end] = label, after.means[at + label], seen[i]
            if confident:
                variance = variances[end] = after.variances[at + label]
                old_variance = one if blank else before.variances[old_at + label]
                terms[end] = _evidence(variance, old_variance, seen[i])
            if by_mean:
                terms[end] = zero if blank else before.means[old_at + label]
            end += 1
        offsets[i + 1] = end
    return end


@inlined
def _weight(means: np.ndarray, variances: np.ndarray, at: int) -> Weight:
    return float64(means[uint64(at)]), float64(variances[uint64(at)]) if len(variances) else 1.0


@inlined
def _sealed_late(merged: Weight, sealed: Weight, current: Weight, e: float, e_s: float, e_c: float) -> Weight:
    """With w_s sealed on evidence e_s, w_c learnt since on evidence e_c, and the merge w_m on evidence e:

        w = (e w_m − e_s w_s + (e_s + e_c) w_c) / (e + e_c)        1/σ = 1/σ_m + 1/σ_c − 1/σ_s

    Adding w_c − w_s to the merge would count twice whatever this replica and its peers both found out.
    """
    mean = current[0] + (e * (merged[0] - current[0]) + e_s * (current[0] - sealed[0])) / (e + e_c)
    precision = 1 / merged[1] + max(1 / current[1] - 1 / sealed[1], 0.0)
    return min(max(mean, -LARGEST_WEIGHT), LARGEST_WEIGHT), max(1 / precision, LEAST_VARIANCE)


@kernel
def apply_weights(
    merged: Entries,
    sealed: Entries,
    sealed_as: np.ndarray,
    seen_since: np.ndarray,
    base: Weights,
    current: Weights,
) -> None:
    """base ← the merge; current ← what the merge would have been, had this replica sealed just now.

    The merge's feature i is the sealed feature sealed_as[i], and was in seen_since[i] examples since.
    """
    stride, confident, by_weight = base.stride, len(base.variances) > 0, len(merged.evidence) > 0
    sealed_at = np.full(stride, NOT_SEALED, np.int64)  # by slot, for the feature in hand
    for i, row in enumerate(merged.rows):
        ahead = merged.rows[min(i + 8, len(merged.rows) - 1)] * stride
        prefetch(base.means, ahead)
        prefetch(base.variances, ahead)
        prefetch(current.means, ahead)
        prefetch(current.variances, ahead)
        own = sealed_as[i] if seen_since[i] else NOT_SEALED
        first, last = (0, 0) if own == NOT_SEALED else (sealed.offsets[own], sealed.offsets[own + 1])
        for entry in range(first, last):
            sealed_at[sealed.slots[sealed.labels[entry]]] = entry
        for entry in range(merged.offsets[i], merged.offsets[i + 1]):
            slot = merged.slots[merged.labels[entry]]
            at, mine = row * stride + slot, sealed_at[slot]
            in_merge = result = _weight(merged.means, merged.variances, entry)
            if seen_since[i]:
                now = _weight(current.means, current.variances, at)
                if mine == NOT_SEALED:
                    then, e_s = _weight(base.means, base.variances, at), 0.0
                else:
                    then = _weight(sealed.means, sealed.variances, mine)
                    e_s = sealed.evidence[mine] if by_weight else sealed.seen[own]
                if in_merge == then:  # nobody else changed it
                    result = now
                elif now != then:
                    e = merged.evidence[entry] if by_weight else merged.seen[i]
                    e_c = (
                        _evidence(now[1], then[1], seen_since[i])
                        if by_weight and confident
                        else seen_since[i]
                    )
                    result = _sealed_late(in_merge, then, now, e, e_s, e_c)
            base.means[at], current.means[at] = in_merge[0], result[0]
            if confident:
                base.variances[at], current.variances[at] = in_merge[1], result[1]
        for entry in range(first, last):
            sealed_at[sealed.slots[sealed.labels[entry]]] = NOT_SEALED


@kernel
def rebase_moments(columns: np.ndarray, merged: np.ndarray, base: np.ndarray, current: np.ndarray) -> None:
    for source, column in enumerate(columns):
        at = column * moments.MOMENT_COUNT
        onto = moments.read(merged, source * moments.MOMENT_COUNT)
        moments.write(current, at, moments.rebase(onto, moments.read(current, at), moments.read(base, at)))
