"""Running mean and spread of a numeric column, robust to outliers and able to follow a shift of level.

- The least and the greatest value are held out, so one wild value is harmless even in the first row.
- A value enters clipped to CLIP deviations, which bounds the harm of further ones.
- SHIFT_RUN clipped values in a row mean that the level has moved: a new era starts, with fresh statistics.

Every value enters the sums. The centre and spread, which cost a division and a root, are settled from them
after each of the first YOUNG values, and then after every PERIOD-th example that has the column.
"""

from typing import NamedTuple

import numpy as np
from numba import float64, uint64

from mixwell_core.intrinsics import prefetch
from mixwell_core.jit import inlined, kernel

CLIP = 10.0
WARM_UP = 16  # up to this many values, those held out count as well
YOUNG, PERIOD = 128, 32
SHIFT_RUN = 32
LARGEST = 1e100  # squares and their sums stay finite
_SUSPECT_RUN = 3
_TILE = 32
SCALED, SPREAD, OFFSET, UNIT = range(4)


class Moments(NamedTuple):
    values: float  # seen in this era
    entered: float  # of those, how many are in the sums
    first: float  # Σ (x − centre)
    second: float  # Σ (x − centre)²
    least: float
    greatest: float
    run: float
    centre: float
    spread: float
    era: float


class Scaling(NamedTuple):
    """What follows from the spread, and holds until it is next settled."""

    factor: float
    limit: float  # of a standardised value
    reach: float  # of a value that enters the sums


MOMENT_COUNT = len(Moments._fields)
_OBSERVED = Moments._fields.index("centre")  # `observe` changes the fields before it


@inlined
def read(table: np.ndarray, at: int, step: int = 1) -> Moments:
    """From a flat table in which the fields lie `step` apart."""

    def field(number: int) -> float:
        return table[uint64(at + number * step)]

    return Moments(
        field(0), field(1), field(2), field(3), field(4), field(5), field(6), field(7), field(8), field(9)
    )


@inlined
def write(table: np.ndarray, at: int, moments: Moments, step: int = 1, fields: int = MOMENT_COUNT) -> None:
    for field in range(fields):
        table[uint64(at + field * step)] = moments[field]


@inlined
def scaling(m: Moments) -> Scaling:
    """Values are clipped tightly while few are known, and to ±1 if all were equal."""
    varies = m.spread > 0
    limit = min(CLIP, 0.5 * m.values + 0.5) if varies else min(m.values, 1.0)
    return Scaling(1 / max(m.spread, 1 / LARGEST), limit, CLIP * m.spread if varies else LARGEST)


@inlined
def deviations(m: Moments, by: Scaling, x: float) -> float:
    return min(max((x - m.centre) * by.factor, -by.limit), by.limit)


@inlined
def observe(m: Moments, reach: float, x: float) -> Moments:
    """What enters the sums is the median of x and the two values held out."""
    x = min(max(x, -LARGEST), LARGEST)
    enters, begins = m.values >= 2, m.values == 0
    step = min(max(min(max(x, m.least), m.greatest) - m.centre, -reach), reach) if enters else 0.0
    # A flag or a code that merely switches repeats an extreme; a level that has moved does not.
    far = (abs(x - m.centre) > reach) & (x != m.least) & (x != m.greatest)
    return Moments(
        m.values + 1.0,
        m.entered + 1.0 if enters else m.entered,
        m.first + step,
        m.second + step * step,
        x if begins else min(m.least, x),
        x if begins else max(m.greatest, x),
        m.run + 1.0 if far else 0.0,
        m.centre,
        m.spread,
        m.era,
    )


@inlined
def add_exactly(m: Moments, x: float) -> Moments:
    """For a plain mean, centre + first / entered: nothing is held out or clipped."""
    step = x - m.centre
    sums = m.first + step, m.second + step * step
    return Moments(
        m.values + 1.0, m.entered + 1.0, *sums, m.least, m.greatest, m.run, m.centre, m.spread, m.era
    )


@inlined
def is_due(m: Moments, seen: int) -> bool:
    return (m.values <= YOUNG) | (seen % PERIOD == 0)


@inlined
def settle(m: Moments, latest: float, robust: bool = True) -> Moments:
    """Move the centre to the mean, or begin a new era at the `latest` value."""
    if robust & (m.run >= SHIFT_RUN) | (m.values == 1):
        start = min(max(latest, -LARGEST), LARGEST)
        return Moments(1.0, 0.0, 0.0, 0.0, start, start, 0.0, start, 0.0, m.era + (m.values > 1))
    whole = (m.values < WARM_UP) | (not robust)
    low, high = (m.least - m.centre, m.greatest - m.centre) if whole else (0.0, 0.0)
    share = 1.0 / max(m.entered + (2.0 if whole else 0.0), 1.0)
    shift = (m.first + low + high) * share
    spread = np.sqrt(max((m.second + low * low + high * high) * share - shift * shift, 0.0))
    # The sums are taken about the centre, so a wild value that is held out must never pull it away.
    tamer = m.least if abs(m.least) <= abs(m.greatest) else m.greatest
    centre = m.centre + m.first / m.entered if m.entered else tamer
    first, second = _sums_about(m, centre)
    return Moments(
        m.values, m.entered, first, max(second, 0.0), m.least, m.greatest, m.run, centre, spread, m.era
    )


@inlined
def _sums_about(m: Moments, centre: float) -> tuple[float, float]:
    shift = centre - m.centre
    return m.first - m.entered * shift, m.second - shift * (2 * m.first - m.entered * shift)


@inlined
def _unless_shifting(observed: Moments, standardised: float) -> float:
    """While the level is moving, values say nothing, and learning from them would drag their weights to zero."""
    return standardised if observed.run < _SUSPECT_RUN else 0.0


@inlined
def learn(m: Moments, x: float, seen: int) -> tuple[float, Moments]:
    """The value to learn from, and the new moments. `seen` counts the examples with this column, x's included."""
    by = scaling(m)
    observed = observe(m, by.reach, x)
    value = _unless_shifting(observed, deviations(m, by, x))
    return value, settle(observed, x) if is_due(observed, seen) else observed


@inlined
def rebase(onto: Moments, after: Moments, before: Moments) -> Moments:
    """`onto`, plus what was observed between `before` and `after`."""
    if after == before or after.era < onto.era:
        return onto
    if onto == before or after.era > onto.era:
        return after
    kept = 0.0 if before.era < after.era else 1.0
    (new_first, new_second), (old_first, old_second) = (
        _sums_about(after, onto.centre),
        _sums_about(before, onto.centre),
    )
    joint = Moments(
        max(onto.values + after.values - kept * before.values, 2.0),
        max(onto.entered + after.entered - kept * before.entered, 0.0),
        onto.first + new_first - kept * old_first,
        onto.second + new_second - kept * old_second,
        min(onto.least, after.least),
        max(onto.greatest, after.greatest),
        min(max(onto.run, after.run), SHIFT_RUN - 1.0),
        onto.centre,
        onto.spread,
        onto.era,
    )
    return settle(joint, onto.centre)


@inlined
def _scaling_in(tile: np.ndarray, column: int) -> Scaling:
    at = MOMENT_COUNT * _TILE + column
    return Scaling(tile[uint64(at)], tile[uint64(at + _TILE)], tile[uint64(at + 2 * _TILE)])


@inlined
def _place(tile: np.ndarray, column: int, m: Moments) -> None:
    write(tile, column, m, _TILE)
    for field, value in enumerate(scaling(m)):
        tile[uint64((MOMENT_COUNT + field) * _TILE + column)] = value


@kernel
def standardise_block(
    block: np.ndarray, table: np.ndarray, columns: np.ndarray, seen: int, learning: bool, out: np.ndarray
) -> None:
    """out[r, j] = the deviations of block[r, j] by the moments table[columns[j]], which have `seen` examples.

    This is `learn` for whole columns. A tile of them is transposed, so that each moment is a vector.
    """
    rows, width = block.shape
    flat, numbers, results = table.reshape(-1), block.reshape(-1), out.reshape(-1)
    tile = np.empty((MOMENT_COUNT + 3) * _TILE)
    for first in range(0, width, _TILE):
        count, any_young = min(_TILE, width - first), True
        for j in range(count):
            _place(tile, j, read(flat, columns[first + j] * MOMENT_COUNT))
        for row in range(rows):
            source, target = row * width + first, row * out.shape[1] + first
            for line in range(
                0, _TILE, 8
            ):  # the rows of a wide block lie too far apart for the hardware to guess
                prefetch(numbers, source + 8 * width + line)
                prefetch(results, target + 8 * out.shape[1] + line)
            for j in range(count):
                m, by, x = read(tile, j, _TILE), _scaling_in(tile, j), float64(numbers[uint64(source + j)])
                value = deviations(m, by, x)
                if learning:
                    m = observe(m, by.reach, x)
                    write(tile, j, m, _TILE, _OBSERVED)
                    value = _unless_shifting(m, value)
                results[uint64(target + j)] = value
            if learning and (any_young or (seen + row + 1) % PERIOD == 0):
                any_young = False
                for j in range(count):
                    m = read(tile, j, _TILE)
                    m = settle(m, float64(numbers[uint64(source + j)])) if is_due(m, seen + row + 1) else m
                    _place(tile, j, m)
                    any_young |= m.values < YOUNG
        for j in range(count if learning else 0):
            write(flat, columns[first + j] * MOMENT_COUNT, read(tile, j, _TILE))


@kernel
def scale_targets(targets: np.ndarray, moments: np.ndarray, seen: int, standardise: bool) -> np.ndarray:
    """Learn the targets. For each: SCALED as the learner sees it, and the targets' SPREAD in those units.

    A score s for it is wrong by OFFSET − UNIT × s.
    """
    table = np.ones((len(targets), 4))
    m = read(moments, 0)
    for row, target in enumerate(targets):
        if standardise:
            table[row, OFFSET], table[row, UNIT] = target - m.centre, m.spread
            table[row, SCALED], m = learn(m, target, seen + row + 1)
        else:
            m = settle(observe(m, LARGEST, target), target, False)
            table[row, SCALED], table[row, SPREAD], table[row, OFFSET] = target, m.spread, target
    write(moments, 0, m)
    return table


def unscale_targets(scaled: np.ndarray, moments: np.ndarray) -> np.ndarray:
    m = Moments(*moments.tolist())
    return scaled.astype(np.float64) * m.spread + m.centre
