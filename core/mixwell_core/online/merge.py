"""Merges the diffs that several workers made on one base."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numba import uint64

from mixwell_core.errors import InvalidInput
from mixwell_core.examples import NO_EDIT, LabelEdit
from mixwell_core.features import moments
from mixwell_core.features.ids import distinct
from mixwell_core.features.strings import joined_offsets, take_strings
from mixwell_core.jit import kernel
from mixwell_core.online import tally
from mixwell_core.online.diff import Diff


@kernel
def _group(keys: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort: members[offsets[g]:offsets[g + 1]] are the positions that have key g."""
    offsets = np.zeros(groups + 2, np.int64)
    for key in keys:
        offsets[key + 2] += 1
    for group in range(groups):
        offsets[group + 2] += offsets[group + 1]
    members = np.empty(len(keys), np.int64)
    for position, key in enumerate(keys):
        members[offsets[key + 1]] = position
        offsets[key + 1] += 1
    return offsets[:-1], members


@kernel
def _merge_weights(
    groups: tuple[np.ndarray, np.ndarray],
    offsets: np.ndarray,
    labels: np.ndarray,
    slots: tuple[np.ndarray, np.ndarray],
    means: np.ndarray,
    variances: np.ndarray,
    terms: np.ndarray,
    outputs: int,
    mean_over: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """w = Σ e_s w_s / Σ e_s over the workers s that changed w, where `terms` is their evidence e; σ = min σ_s.

    If `mean_over` is not 0, `terms` is the base, and w = w_base + Σ (w_s − w_base) / mean_over.
    Feature f's label k is the merge's label slots[1][slots[0][f] + k].
    """
    (group_offsets, members), (first_slots, slot_of) = groups, slots
    merged_offsets = np.zeros(len(group_offsets), np.int64)
    merged_labels, merged_means = np.empty(len(labels), np.uint32), np.empty(len(labels), np.float32)
    merged_variances, evidence = np.empty(len(variances), np.float32), np.empty(len(labels), np.float32)
    sums, totals, least = np.zeros(outputs), np.zeros(outputs), np.ones(outputs, np.float32)
    end = 0
    for group in range(len(group_offsets) - 1):
        start = end
        for position in range(group_offsets[group], group_offsets[group + 1]):
            feature = members[position]
            for at in range(uint64(offsets[feature]), uint64(offsets[feature + 1])):
                label = slot_of[uint64(first_slots[feature] + labels[at])]
                if totals[label] == 0:
                    merged_labels[end] = label
                    end += 1
                    sums[label], least[label] = terms[at] if mean_over else 0.0, 1
                if mean_over:
                    sums[label] += (np.float64(means[at]) - terms[at]) / mean_over
                    totals[label] = 1
                else:
                    sums[label] += np.float64(terms[at]) * means[at]
                    totals[label] += terms[at]
                if len(variances):
                    least[label] = min(least[label], variances[at])
        for entry in range(start, end):
            label = merged_labels[entry]
            merged_means[entry], evidence[entry] = sums[label] / totals[label], min(totals[label], 1e38)
            if len(variances):
                merged_variances[entry] = least[label]
            totals[label] = 0
        merged_offsets[group + 1] = end
    return (
        merged_offsets,
        merged_labels[:end],
        merged_means[:end],
        merged_variances[:end],
        evidence[: 0 if mean_over else end],
    )


@kernel
def _merge_moments(columns: np.ndarray, count: int, after: np.ndarray, before: np.ndarray) -> np.ndarray:
    merged = np.empty(count * moments.MOMENT_COUNT)
    begun = np.zeros(count, np.bool_)
    for source, column in enumerate(columns):
        at, source_at = column * moments.MOMENT_COUNT, source * moments.MOMENT_COUNT
        base = moments.read(before, source_at)
        so_far = moments.read(merged, at) if begun[column] else base
        moments.write(merged, at, moments.rebase(so_far, moments.read(after, source_at), base))
        begun[column] = True
    return merged.reshape(count, moments.MOMENT_COUNT)


def merge(diffs: Sequence[Diff], edit: LabelEdit = NO_EDIT) -> Diff:
    """Counts add, variances take the minimum, and weights are averaged as the spec's `merge` says."""
    if any(len(diff.merge_terms) != len(diff.means) or diff.spec != diffs[0].spec for diff in diffs):
        raise InvalidInput("only diffs that were sealed on one model can be merged")

    if len(diffs) == 1 and edit == NO_EDIT and diffs[0].spec.merge == "weighted":
        return replace(diffs[0], base_moments=np.zeros_like(diffs[0].moments))

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(diff, name) for diff in diffs])

    labels = dict.fromkeys([*(label for diff in diffs for label in diff.labels), *edit.add])
    slot_of = {label: slot for slot, label in enumerate(labels)}
    # A label is known once it has been counted, so one that is added counts as one example of itself.
    label_counts = np.array([label in edit.add for label in labels], np.int64)
    slots = [np.array([slot_of[label] for label in diff.labels] or [0], np.uint32) for diff in diffs]
    for diff, own in zip(diffs, slots, strict=True):
        label_counts[own[: len(diff.labels)]] += diff.label_counts
    first_slots = np.cumsum([0, *map(len, slots[:-1])], dtype=np.uint32).repeat(
        [len(diff.ids) for diff in diffs]
    )

    ids, features = distinct(joined("ids"))
    group_offsets, members = groups = _group(features, len(ids))
    weights = _merge_weights(
        groups,
        joined_offsets([diff.weight_offsets for diff in diffs]),
        joined("weight_labels"),
        (first_slots, np.concatenate(slots)),
        joined("means"),
        joined("variances"),
        joined("merge_terms"),
        max(len(slot_of), 1),
        len(diffs) if diffs[0].spec.merge == "mean" else 0,
    )
    name_offsets = joined_offsets([diff.name_offsets for diff in diffs])
    column_ids, columns = distinct(joined("column_ids"))
    merged_moments = _merge_moments(
        columns, len(column_ids), joined("moments").ravel(), joined("base_moments").ravel()
    )
    # Before the first mix a worker may accept an array of a stray width. The majority's stands.
    array_width = max(diffs, key=lambda diff: (diff.widths[0] > 0, diff.examples)).widths[0]
    return Diff(
        diffs[0].spec,
        list(slot_of),
        (array_width, max(diff.widths[1] for diff in diffs)),
        label_counts,
        ids,
        np.add.reduceat(joined("seen")[members], group_offsets[:-1]),
        *take_strings(joined("names"), name_offsets, members[group_offsets[:-1]]),
        *weights,
        column_ids,
        merged_moments,
        np.zeros_like(merged_moments),
        tally.merged([diff.tally for diff in diffs]),
        list(edit.delete),
        min(diff.byte_limit for diff in diffs),
    )
