"""Running mean and spread of a numeric column, robust to outliers and able to follow a shift of level.

- The least and the greatest value are held out, so one wild value is harmless even in the first row.
- A value enters clipped to CLIP deviations, which bounds the harm of further ones.
- SHIFT_RUN clipped values in a row mean that the level has moved: a new era starts, with fresh statistics.

Every value enters the sums. The centre and spread, which cost a division and a root, are settled from them
after each of the first YOUNG values, and then after every PERIOD-th example that has the column.
"""

from typing import NamedTuple

import numpy as np
from numba import float64, int64, uint64

from mixwell_core.intrinsics import larger, load, load_doubles, prefetch, smaller, splat, store, store_singles
from mixwell_core.jit import inlined, kernel

CLIP = 10.0
WARM_UP = 16  # up to this many values, those held out count as well
YOUNG, PERIOD = 128, 32
SHIFT_RUN = 32
LARGEST = 1e100  # squares and their sums stay finite
_SUSPECT_RUN = 3
_LANES = 8
_STRETCH = 128  # rows that are swept together when nothing is learnt
_CENTRE, _FACTOR, _LIMIT, _FIRST, _SECOND, _LOW, _HIGH = (part * _LANES for part in range(7))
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


@inlined
def read(table: np.ndarray, at: int) -> Moments:
    def field(number: int) -> float:
        return table[uint64(at + number)]

    return Moments(
        field(0), field(1), field(2), field(3), field(4), field(5), field(6), field(7), field(8), field(9)
    )


@inlined
def write(table: np.ndarray, at: int, moments: Moments) -> None:
    for field in range(MOMENT_COUNT):
        table[uint64(at + field)] = moments[field]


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
def _sweep(
    block: np.ndarray, start: int, stop: int, first: int, lanes: np.ndarray, learning: bool, out: np.ndarray
) -> None:
    """`deviations` for these rows of eight columns.

    If `learning`, `lanes` gains their extremes, and their sums if none is odd.
    """
    centre, factor, limit = load(lanes, _CENTRE), load(lanes, _FACTOR), load(lanes, _LIMIT)
    sums, squares, floor = load(lanes, _FIRST), load(lanes, _SECOND), splat(0.0) - limit
    low, high, width = splat(np.inf), splat(-np.inf), block.shape[1]
    for row in range(start, stop):
        prefetch(block, (row + stop - start) * width + first)
        x = load_doubles(block, row * width + first)
        step = x - centre
        if learning:
            low, high, sums, squares = smaller(x, low), larger(x, high), sums + step, squares + step * step
        store_singles(out, row * out.shape[1] + first, smaller(larger(step * factor, floor), limit))
    store(lanes, _FIRST, sums)
    store(lanes, _SECOND, squares)
    store(lanes, _LOW, low)
    store(lanes, _HIGH, high)


@inlined
def _after_sweep(m: Moments, lanes: np.ndarray, lane: int, count: int) -> tuple[bool, Moments]:
    """Whether `observe` would have let each value enter as it is and, if so, what it would have made of them."""
    low, high, reach = lanes[uint64(_LOW + lane)], lanes[uint64(_HIGH + lane)], scaling(m).reach
    is_plain = (m.least <= low) & (high <= m.greatest) & (max(high - m.centre, m.centre - low) <= reach)
    sums = lanes[uint64(_FIRST + lane)], lanes[uint64(_SECOND + lane)]
    return is_plain & (m.values >= YOUNG), Moments(
        m.values + count, m.entered + count, *sums, m.least, m.greatest, 0.0, m.centre, m.spread, m.era
    )


@kernel
def standardise_block(
    block: np.ndarray, table: np.ndarray, columns: np.ndarray, seen: int, learning: bool, out: np.ndarray
) -> None:
    """out[r, j] = the deviations of block[r, j] by the moments table[columns[j]], which have `seen` examples.

    This is `learn` for whole columns, to the last bit. Between two settlings most columns meet no new extreme, so
    eight are swept at once, and only the others are done again value by value. `out` has room for whole sweeps.
    """
    (rows, width), flat = block.shape, table.reshape(-1)
    lanes, start = np.zeros(_HIGH + _LANES), 0
    while start < rows:
        stop = min(start + (PERIOD - (seen + start) % PERIOD if learning else _STRETCH), rows)
        for first in range(0, width, _LANES):
            count = min(_LANES, width - first)
            for lane in range(uint64(count)):
                m = read(flat, columns[uint64(first) + lane] * MOMENT_COUNT)
                factor, limit, _ = scaling(m)
                for part, value in enumerate((m.centre, factor, limit, m.first, m.second)):
                    lanes[uint64(part * _LANES) + lane] = value
            lanes[_LIMIT + count : _LIMIT + _LANES] = 0  # these lanes read the next row
            swept = (stop - 1) * width + first + _LANES <= block.size
            if swept:
                _sweep(block, start, stop, first, lanes, learning, out)
            for lane in range(count if learning or not swept else 0):
                column = uint64(first + lane)
                m = read(flat, columns[column] * MOMENT_COUNT)
                is_plain, after = _after_sweep(m, lanes, lane, stop - start)
                if swept and is_plain:
                    m = settle(after, 0.0) if is_due(after, seen + stop) else after
                elif learning:
                    for row in range(uint64(start), uint64(stop)):
                        out[row, column], m = learn(m, float64(block[row, column]), seen + int64(row) + 1)
                else:
                    for row in range(uint64(start), uint64(stop)):
                        out[row, column] = deviations(m, scaling(m), float64(block[row, column]))
                    continue
                write(flat, columns[column] * MOMENT_COUNT, m)
        start = stop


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
