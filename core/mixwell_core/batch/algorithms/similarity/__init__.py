"""Each row's nearest rows, exactly, without ever holding all the scores.

The result is sparse, rows × other rows. Cosine and dot scores of 0 rank like any other but are not stored;
a distance of 0 is stored. All-zero rows take no part. Within one set, a row is not its own neighbour, and
only one triangle of the tiles is scored.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from mixwell_core.batch.algorithms.similarity.search import assemble, compare_tiles
from mixwell_core.batch.algorithms.similarity.tiles import Form, choose_form, make_tiles, sample
from mixwell_core.batch.blocks import even_cuts
from mixwell_core.batch.devices.contracts import Goal, Meeting
from mixwell_core.batch.options import SimilarityOptions
from mixwell_core.batch.registry import job
from mixwell_core.batch.run import Each, Run
from mixwell_core.batch.sharded import Ref, Sharded
from mixwell_core.errors import InvalidInput

_BYTES_PER_PAIR = 32  # listed, and then in the result
_ROUNDING_OF_LONG_ROWS = 2.0**-40
Tiles = list[tuple[int, int, Ref]]  # each after its range of rows


def check(options: SimilarityOptions, *, a: Sharded, other: Sharded | None = None) -> None:
    if other and a.vocabulary and other.vocabulary not in ("", a.vocabulary):
        raise InvalidInput(
            "the two sets of documents have different vocabularies; put one with like= the other"
        )
    if other and other.shape[1] != a.shape[1]:
        raise InvalidInput(f"cannot compare rows of {a.shape[1]} columns with rows of {other.shape[1]}")


def _goal(options: SimilarityOptions, form: Form, matrices: list[Sharded], signed: bool) -> Goal:
    limits = np.finfo(form["dtype"])
    low, high = (-1.0, 1.0) if options.metric == "cosine" else (-np.inf, np.inf)
    floor = float(limits.min)
    # A pair that lies just on the bound must not be lost to rounding.
    if options.min_score is not None:
        low = max(low, options.min_score)
        slack = max(8 * float(limits.eps), _ROUNDING_OF_LONG_ROWS)
        floor = float(np.clip(low - slack * abs(low), limits.min, limits.max))
    if options.max_distance is not None:
        high = options.max_distance
        floor = max(-high * high / 2 * (1 + 8 * float(limits.eps)), floor)
    if options.metric != "euclidean" and (floor == 0 or not signed):
        floor = max(floor, float(limits.tiny))
    columns = matrices[-1].shape[0]
    return Goal(
        metric=options.metric,
        dtype=form["dtype"],
        result_dtype=np.result_type(*(matrix.dtype for matrix in matrices)).name,
        k=min(options.top_k or 0, max(columns, 1)),
        floor=floor,
        bounds=(low, high),
        symmetric=len(matrices) == 1,
        columns=columns,
    )


def _holders(tiles: Tiles, workers: int) -> list[int]:
    """Each tile's worker, when they share the rows evenly and in order."""
    return [
        min((start + stop) * workers // (2 * max(tiles[-1][1], 1)), workers - 1) for start, stop, _ in tiles
    ]


def _share_out(lefts: Tiles, rights: Tiles, symmetric: bool, workers: int) -> list[list[Meeting]]:
    shares: list[list[Meeting]] = [[] for _ in range(workers)]
    count = len(lefts)
    if symmetric:
        # Tile j meets itself and the half that follows it, round the circle. Opposite tiles take turns.
        for j, worker in enumerate(_holders(lefts, workers)):
            opposite = count % 2 == 0 and (j < count // 2) == (j % (count // 2) % 2 == 0)
            shares[worker].append((j, j, (count + 1) // 2 + opposite))
    elif len(rights) > count:
        for j, worker in enumerate(_holders(rights, workers)):
            shares[worker].append((j, 0, count))
    else:
        holders = _holders(lefts, workers)
        for worker in set(holders):
            shares[worker] = [(j, holders.index(worker), holders.count(worker)) for j in range(len(rights))]
    return shares


def _divided(tasks: list[Meeting], wanted: int) -> list[Meeting]:
    """The same work in at least `wanted` tasks, if there are tiles enough."""
    divided = []
    for j, first, count in tasks:
        cuts = even_cuts(count, min(-(-wanted // len(tasks)), count))
        divided += [(j, first + cuts[part], cuts[part + 1] - cuts[part]) for part in range(len(cuts) - 1)]
    return divided


def _search_everywhere(run: Run, goal: Goal, lefts: Tiles, rights: Tiles) -> dict[int, list[Ref]]:
    """For each left tile, what the workers found."""
    shares, wanted_by = {}, defaultdict(list)
    for capacity, tasks in zip(
        run.capacities, _share_out(lefts, rights, goal["symmetric"], len(run.workers)), strict=True
    ):
        if tasks:
            shares[capacity.id] = _divided(tasks, 4 * capacity.threads)
            runs = {(first, count) for _, first, count in tasks}
            needed = {turn % len(lefts) for first, count in runs for turn in range(first, first + count)}
            for ref in [lefts[i][2] for i in sorted(needed)] + [rights[j][2] for j, _, _ in tasks]:
                wanted_by[ref].append(capacity.id)
    with run.phase("partition", 0.05):
        copies = dict(zip(wanted_by, run.spread(list(wanted_by.items())), strict=True))

    def held(tiles: Tiles, worker: str) -> list[Ref | None]:
        return [copies[ref][worker] if worker in wanted_by.get(ref, ()) else None for _, _, ref in tiles]

    with run.phase("scoring", 0.97 if goal["k"] else 0.6):
        results = run.call(
            [
                (w, compare_tiles, [goal, held(lefts, w), held(rights, w), tasks])
                for w, tasks in shares.items()
            ]
        )
    found = defaultdict(list)
    for i, ref in (entry for result in results for entry in result):
        found[i].append(ref.later())
    return found


def _neighbours(run: Run, options: SimilarityOptions, matrices: list[Sharded]) -> Sharded:
    with run.phase("partition", 0.02):
        form = choose_form(run, matrices, options)
        made = [run.map(make_tiles, matrix.shards, Each(matrix.cuts), form) for matrix in matrices]
    goal = _goal(options, form, matrices, any(signed for shards in made for _, signed in shards))
    lefts, rights = ([tile for tiles, _ in shards for tile in tiles] for shards in (made[0], made[-1]))
    found, tasks, number = _search_everywhere(run, goal, lefts, rights), [], 0
    for tiles, _ in made[0]:
        described = [(*tile, found[i]) for i, tile in enumerate(tiles, number)]
        tasks.append((tiles[0][2].worker, assemble, [goal, described]))
        number += len(tiles)
    with run.phase("summation", 1.0):
        return Sharded.of([ref for refs in run.call(tasks) for ref in refs])


def _require_room(run: Run, options: SimilarityOptions, matrices: list[Sharded]) -> None:
    rows, others = matrices[0].shape[0], matrices[-1].shape[0]
    pairs = float(rows * min(options.top_k or others, others))
    if options.top_k is None and pairs * _BYTES_PER_PAIR > run.room:
        samples = [run.place(sample(run, matrix)) for matrix in matrices]
        with run.aside():
            pairs *= _neighbours(run, options, samples).nnz / (samples[0].shape[0] * samples[-1].shape[0])
    copies = sum(matrix.nbytes for matrix in matrices) * (len(run.workers) + 1) / 2
    heaps = 12 * pairs * len(run.workers) * bool(options.top_k)
    run.require_room(pairs * _BYTES_PER_PAIR + heaps + copies, f"a result of about {pairs:,.0f} pairs")


@job("similarity", SimilarityOptions, check, repeatable=True)
def similarity(
    run: Run, options: SimilarityOptions, *, a: Sharded, other: Sharded | None = None
) -> dict[str, Any]:
    matrices = [a] if other is None else [a, other]
    _require_room(run, options, matrices)
    found = _neighbours(run, options, matrices)
    return {"matrix": found, "is_distance": options.metric == "euclidean", "within_one_set": other is None}
