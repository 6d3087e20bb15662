"""Running mean and spread of a numeric column, robust to outliers and able to follow a shift of level.

- The least and the greatest value are held out, so one wild value is harmless even in the first row.
- A value enters clipped to CLIP deviations, which bounds the harm of further ones.
- SHIFT_RUN far values in a row mean that the level has moved: a new era starts, with fresh statistics.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from mixwell_core.jit import inlined, kernel

CLIP = 10.0
WARM_UP = 16  # up to this many values, those held out count as well
SHIFT_DEVIATIONS = 5.0
SHIFT_RUN = 32
LARGEST = 1e100  # squares and their sums stay finite
_TILE = 32


class Moments(NamedTuple):
    values: float  # seen in this era
    entered: float  # of those, how many are in `mean` and `squares`
    mean: float
    squares: float  # Σ (x − mean)²
    least: float
    greatest: float
    run: float
    era: float


MOMENT_COUNT = len(Moments._fields)


@inlined
def read(table: np.ndarray, at: int, step: int) -> Moments:
    """From a flat table in which the fields lie `step` apart."""
    i, s = uint64(at), uint64(step)
    j = i + uint64(4 * step)
    return Moments(
        table[i],
        table[i + s],
        table[i + s + s],
        table[j - s],
        table[j],
        table[j + s],
        table[j + s + s],
        table[j + s + s + s],
    )


@inlined
def write(table: np.ndarray, at: int, step: int, moments: Moments) -> None:
    for field in range(MOMENT_COUNT):
        table[uint64(at + field * step)] = moments[field]


@inlined
def level(m: Moments, robust: bool) -> tuple[float, float]:
    """The centre and the standard deviation."""
    whole = (m.values < WARM_UP) | (not robust)
    low, high = (m.least - m.mean, m.greatest - m.mean) if whole else (0.0, 0.0)
    share = 1.0 / (m.entered + (2.0 if whole else 1.0))
    shift = (low + high) * share
    return m.mean + shift, np.sqrt(max((m.squares + low * low + high * high) * share - shift * shift, 0.0))


@inlined
def deviations(m: Moments, centre: float, spread: float, x: float) -> float:
    """(x − centre) / spread, clipped: tightly while few values are known, and to ±1 if all were equal."""
    limit = min(CLIP, 0.5 * m.values + 0.5) if spread > 0 else min(m.values, 1.0)
    return min(max((x - centre) / max(spread, 1 / LARGEST), -limit), limit)


@inlined
def observe(m: Moments, centre: float, spread: float, x: float, robust: bool) -> Moments:
    """Welford's update. What enters is the median of x and the two values held out."""
    x = min(max(x, -LARGEST), LARGEST)
    reach = CLIP * spread if robust & (spread > 0) else 2 * LARGEST
    enters = m.values >= 2
    step = (
        min(max(min(max(x, m.least), m.greatest) - centre, -reach), reach) + (centre - m.mean)
        if enters
        else 0.0
    )
    entered = m.entered + (1.0 if enters else 0.0)
    moved = step / (m.entered + 1.0)
    # A flag or a code that merely switches repeats an extreme; a level that has moved does not.
    far = robust & (abs(x - centre) > SHIFT_DEVIATIONS * spread) & (x != m.least) & (x != m.greatest)
    run = m.run + 1.0 if far else 0.0
    shifted = run >= SHIFT_RUN
    fresh = shifted | (m.values == 0)
    return Moments(
        1.0 if fresh else m.values + 1.0,
        0.0 if fresh else entered,
        x if fresh else m.mean + moved,
        0.0 if fresh else m.squares + step * (step - moved),
        x if fresh else min(m.least, x),
        x if fresh else max(m.greatest, x),
        0.0 if fresh else run,
        m.era + 1.0 if shifted else m.era,
    )


@inlined
def rebase(onto: Moments, after: Moments, before: Moments) -> Moments:
    """`onto`, plus what was observed between `before` and `after`."""
    if after == before or after.era < onto.era:
        return onto
    if onto == before or after.era > onto.era:
        return after
    if before.era < after.era:
        before = Moments(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    entered = max(onto.entered + after.entered - before.entered, 0.0)
    # Sums of x and x², taken about onto.mean so that a large level does not swallow the spread.
    new, old = after.mean - onto.mean, before.mean - onto.mean
    first = after.entered * new - before.entered * old
    second = onto.squares + after.squares - before.squares + after.entered * new**2 - before.entered * old**2
    shift = first / max(entered, 1.0)
    return Moments(
        max(onto.values + after.values - before.values, 1.0),
        entered,
        onto.mean + shift,
        max(second - first * shift, 0.0),
        min(onto.least, after.least),
        max(onto.greatest, after.greatest),
        max(onto.run, after.run),
        onto.era,
    )


@kernel
def standardise_block(
    block: np.ndarray, table: np.ndarray, columns: np.ndarray, learn: bool, out: np.ndarray
) -> None:
    """out[r, j] = the deviations of block[r, j] by the moments table[columns[j]], which learn it if asked.

    A tile of columns is transposed so that each moment is a vector.
    """
    rows, width = block.shape
    flat, numbers, results = table.reshape(-1), block.reshape(-1), out.reshape(-1)
    tile = np.empty((MOMENT_COUNT + 2) * _TILE)
    centres, spreads = MOMENT_COUNT * _TILE, (MOMENT_COUNT + 1) * _TILE
    for first in range(0, width, _TILE):
        count = min(_TILE, width - first)
        for j in range(count):
            m = read(flat, columns[first + j] * MOMENT_COUNT, 1)
            write(tile, j, _TILE, m)
            tile[centres + j], tile[spreads + j] = level(m, True)
        for row in range(rows):
            source, target = row * width + first, row * out.shape[1] + first
            if learn:
                for j in range(count):
                    m, x = read(tile, j, _TILE), np.float64(numbers[uint64(source + j)])
                    centre, spread = level(m, True)
                    results[uint64(target + j)] = deviations(m, centre, spread, x)
                    write(tile, j, _TILE, observe(m, centre, spread, x, True))
            else:
                for j in range(count):
                    m, x = read(tile, j, _TILE), np.float64(numbers[uint64(source + j)])
                    results[uint64(target + j)] = deviations(
                        m, tile[uint64(centres + j)], tile[uint64(spreads + j)], x
                    )
        for j in range(count if learn else 0):
            write(flat, columns[first + j] * MOMENT_COUNT, 1, read(tile, j, _TILE))


@kernel
def scale_targets(
    targets: np.ndarray, moments: np.ndarray, standardise: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Learn the targets. Returns them as the learner sees them, and their deviation so far in those units."""
    scaled, spreads = np.empty(len(targets)), np.ones(len(targets))
    m = read(moments, 0, 1)
    for row, target in enumerate(targets):
        centre, spread = level(m, standardise)
        scaled[row] = deviations(m, centre, spread, target) if standardise else target
        m = observe(m, centre, spread, target, standardise)
        if not standardise:
            spreads[row] = level(m, standardise)[1]
    write(moments, 0, 1, m)
    return scaled, spreads


@kernel
def unscale_targets(scaled: np.ndarray, moments: np.ndarray) -> np.ndarray:
    centre, spread = level(read(moments, 0, 1), True)
    targets = np.empty(len(scaled))
    for row in range(len(scaled)):
        targets[row] = centre + spread * scaled[row]
    return targets
