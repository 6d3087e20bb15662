"""What the cases of batch jobs share: seeded inputs, and the usual reasons why a peer wins."""

import sys
from functools import partial

import numpy as np
import scipy.sparse as sp

from benchmarks.cases import COMMAND, EMBEDDED, PROXY, SERVER, TINY, USUAL, Call, Case
from benchmarks.harness import run_process, scratch

SIDE = 100  # of a tiny input
LIBRARY = EMBEDDED, SERVER, PROXY
_CAUSES = {
    TINY: "a job's fixed cost: its inputs are checked and recorded, and it can be watched and cancelled",
    f"{SERVER} {TINY}": "a job takes about ten gRPC calls, and the peer none",
    f"{PROXY} {TINY}": "a job takes about ten relayed calls, its records in ZooKeeper, and two rounds an iteration",
    f"{COMMAND} {TINY}": "numba and the compiled kernels load in each process",
    f"{EMBEDDED} {USUAL}": "a job's fixed cost of about 2 ms, and a check of every entry, which the peer trusts",
    SERVER: "the inputs and the result cross gRPC, and the peer has them in memory",
    PROXY: "the inputs and the result cross gRPC twice, and get a second copy; the peer has them in memory",
    COMMAND: "numba and the compiled kernels load in each process",
}


def job(feature, sizes, make, ours, peers, *, cause="", unit="rows", interfaces=LIBRARY, **more):
    """`ours(mw, *input)` is timed, and `peer(*input)` gives a peer's call."""

    def spread(peer):
        return lambda data: peer(*data)

    def call(at, data):
        return (
            ours(at, *data)
            if at.name == COMMAND
            else Call(partial(ours, at.mw, *data), quality=quality and partial(quality, *data))
        )

    quality = more.pop("quality", None)
    peers = {name: spread(peer) for name, peer in peers.items()}
    return Case(
        feature,
        sizes,
        unit,
        make,
        call,
        peers,
        interfaces=interfaces,
        cause=_CAUSES | ({f"{EMBEDDED} {USUAL}": cause, "": cause} if cause else {}),
        **more,
    )


def command(feature, sizes, write, arguments, peer, program, **more):
    """`write(size)` gives a file, which stands for {} in our `arguments` and is `path` in the peer's `program`."""

    def ours(at, path):
        return partial(at.command, *(word.format(path) for word in arguments.split()))

    def theirs(path):
        return Call(
            partial(run_process, sys.executable, "-c", f"path = {str(path)!r}\n{program}"), least_runs=1
        )

    return job(
        feature, sizes, lambda size: [write(size)], ours, {peer: theirs}, interfaces=(COMMAND,), **more
    )


def peer_call(run, rows, quality=None):
    """A peer compiles nothing, so one run will do unless it is very short."""
    return Call(run, quality=quality, least_runs=1 + (rows == SIDE))


def saved(matrix):
    sp.save_npz(path := scratch("matrix.npz"), matrix, compressed=False)
    return path


def width(rows, usual):
    return SIDE if rows == SIDE else usual


def normal(rows, columns, dtype=np.float64, seed=11):
    return np.random.default_rng(seed).standard_normal((rows, columns), dtype)


def of_entries(values, lengths, indices, columns):
    arrays = values, indices.astype(np.int32), np.append(0, np.cumsum(lengths)).astype(np.int32)
    matrix = sp.csr_array(arrays, (len(lengths), columns))
    matrix.sum_duplicates()
    return matrix


def scattered(rows, columns, per_row, seed=12):
    """Rows of log-normal lengths, with their entries in any columns."""
    random = np.random.default_rng(seed)
    lengths = np.ceil(per_row * random.lognormal(-0.3, 0.7, rows)).astype(int)
    count = lengths.sum()
    return of_entries(random.random(count), lengths, random.integers(columns, size=count), columns)


def posts(rows, topics=12):
    """Unit rows of word weights, and their topics. A post has two common words for each of its topic's own."""
    random, words = np.random.default_rng(13), width(rows, 30_000)
    lengths = np.ceil(min(words / 8, 60) * random.lognormal(-0.3, 0.7, rows)).astype(int)
    labels = random.integers(topics, size=rows)
    ranks = (words ** random.random(lengths.sum()) ** 0.8).astype(int) - 1
    shift = np.repeat(labels, lengths) * (words // topics) * (random.random(len(ranks)) < 1 / 3)
    matrix = of_entries(np.log(2.0 + ranks), lengths, (ranks + shift) % words, words)
    matrix.data /= np.repeat(np.sqrt((matrix * matrix).sum(axis=1)), np.diff(matrix.indptr))
    return matrix, labels
