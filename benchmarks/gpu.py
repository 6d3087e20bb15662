"""Each job on a GPU, beside Mixwell on all the CPU's cores and beside CuPy and PyTorch.

python -m benchmarks.gpu [PATTERN]. It needs the extra cuda13 or cuda12, PyTorch, 64 GB of memory and 60 GB on the card.
"""

import gc
import re
import sys
import time
import warnings

import cupy
import numpy as np
import scipy.sparse as sp

import mixwell
from benchmarks import gpu_inputs as inputs
from benchmarks import gpu_peers as peers
from benchmarks.harness import best_seconds, machine_and_versions, print_row
from benchmarks.iterative_inputs import web
from benchmarks.matrix_inputs import names_tfidf

REPEATS = 2
beside_peers = []  # the rows of the second table


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def free_peers_memory():
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()


def in_place(mw, job, operands, answer, device, repeats):
    handles = [mw.put(operand) for operand in operands]
    seconds, result = timed(lambda: job(*handles, device=device))
    found = answer(result)
    del result
    return min(
        [seconds, *(timed(lambda: job(*handles, device=device))[0] for _ in range(repeats - 1))]
    ), found


def compare(mw, case, job, operands, answer, tolerance, *, target=10):
    """Times `job(*operands, device=)`. `answer` brings its result to the host. Returns the time in place.

    In place, the operands are handles that an earlier job has used on the same device, and the result is a handle.
    With transfers, they are arrays of the host, as is the answer. Each time is the better of two.
    """
    free_peers_memory()
    cpu, expected = in_place(mw, job, operands, answer, "cpu", REPEATS)
    gpu, found = in_place(mw, job, operands, answer, "cuda", 1 + REPEATS)
    difference = np.linalg.norm(sampled(found) - sampled(expected)) / np.linalg.norm(sampled(expected))
    assert difference <= tolerance, f"{case}: the results differ by {difference:.2g}"
    del found, expected
    whole = best_seconds(lambda: answer(job(*operands, device="cuda")), REPEATS)
    goal = f"≥ {target}×" + " **missed**" * (cpu / gpu < target) if target else ""
    print(
        f"| {case} | {cpu:.3g} s | {gpu:.3g} s | {cpu / gpu:.1f}× | {goal} | {whole:.3g} s | {difference:.0e} |",
        flush=True,
    )
    return gpu


def sampled(answer):
    if sp.issparse(answer):
        return np.sort(answer[:: max(answer.shape[0] // 64, 1)].data)
    return np.atleast_1d(answer)[:: 1 if np.ndim(answer) < 2 else 64]


def dense_products(mw):
    for side, dtype, tolerance in (24_576, np.float32, 1e-5), (16_384, np.float64, 1e-13):
        case, operands = (
            f"Dense {side:,}, {dtype.__name__}",
            [inputs.dense(side, side, dtype, seed) for seed in (0, 1)],
        )
        ours = compare(mw, case, mw.multiply, operands, mixwell.Matrix.get, tolerance)
        peer = best_seconds(
            peers.cublas_product, 4, lambda operands=operands: list(map(peers.on_card, operands))
        )
        beside_peers.append((case, f"{ours:.3g} s", f"cuBLAS {peer:.3g} s", ours / peer, 1.1, True))


def sparse_products(mw):
    operands = [inputs.uniform_sparse(24_576, 1400, seed) for seed in (0, 1)]
    compare(
        mw, "Sparse × sparse, 24,576 square, 1,400 a row", mw.multiply, operands, mixwell.Matrix.get, 1e-13
    )
    operands = [inputs.rmat(21, 256, np.float32), inputs.dense(1 << 21, 512, np.float32)]
    compare(
        mw, "R-MAT scale 21, 256 a row, × dense, 512 columns", mw.multiply, operands, mixwell.Matrix.get, 1e-5
    )


def similarities(mw):
    import torch

    def top_ten(rows, device):
        return mw.similarity(rows, top_k=10, device=device)

    compare(
        mw,
        "Cosine top 10, dense 400,000 × 128",
        top_ten,
        [inputs.dense(400_000, 128, np.float32)],
        mixwell.Matrix.get,
        1e-5,
    )
    compare(
        mw,
        "Cosine top 10, 600,000 names as 3-grams",
        top_ten,
        [names_tfidf(600_000)],
        mixwell.Matrix.get,
        1e-12,
    )
    rows = inputs.dense(200_000, 128, np.float32)
    handle, tensor = mw.put(rows), torch.from_numpy(rows).cuda()
    scores = np.sort(top_ten(handle, "cuda").get().data.reshape(-1, 10))
    np.testing.assert_allclose(scores, np.sort(peers.torch_top_k(tensor, 10, 4096)[0]), atol=1e-5)
    ours = best_seconds(lambda: top_ten(handle, "cuda").get())
    peer = min(best_seconds(peers.torch_top_k, 2, lambda n=n: (tensor, 10, n)) for n in (1024, 4096, 16_384))
    torch.cuda.empty_cache()
    beside_peers.append(
        (
            "Cosine top 10, dense 200,000 × 128",
            f"{ours:.3g} s",
            f"PyTorch {peer:.3g} s",
            peer / ours,
            2,
            False,
        )
    )


def nmf_beside_cupy(mw, case, matrix, rank):
    """From one random start, to 99.9% of what the loop's better rule gains from its first iteration to its 200th."""
    random, scale = np.random.default_rng(0), 2 * np.sqrt(matrix.mean() / rank)
    start = [
        (scale * random.random(shape)).astype(np.float32)
        for shape in ((matrix.shape[0], rank), (rank, matrix.shape[1]))
    ]
    a = peers.on_card(matrix)
    given = a, a.T.tocsr() if sp.issparse(matrix) else a.T, *map(cupy.asarray, start)
    squares = float(((a.data if sp.issparse(matrix) else a).astype(float) ** 2).sum())
    errors = {rule: peers.cupy_nmf(*given, rule, 200, squares) for rule in peers.NMF_RULES}
    best = min(errors.values(), key=min)
    goal = best.min() + 1e-3 * (best[0] - best.min())
    counts = {
        rule: int(np.argmax(found <= goal)) + 1 for rule, found in errors.items() if found.min() <= goal
    }
    peer, rule = min((timed(lambda r=r, n=n: peers.cupy_nmf(*given, r, n))[0], r) for r, n in counts.items())
    handle, init = mw.put(matrix), tuple(map(mw.put, start))
    history = mw.nmf(handle, rank, init=init, max_iter=400, tol=0, device="cuda").history
    count = int(np.argmax(history <= goal)) + 1 if history.min() <= goal else len(history)
    ours = best_seconds(lambda: mw.nmf(handle, rank, init=init, max_iter=count, tol=0, device="cuda"))
    note = f"{count} iterations" if history.min() <= goal else "never got there"
    ratio = peer / ours * (history.min() <= goal)
    beside_peers.append(
        (
            case,
            f"{ours:.3g} s, {note}",
            f"CuPy {rule} {peer:.3g} s, {counts[rule]} iterations",
            ratio,
            2,
            False,
        )
    )


def factorisations(mw):
    def factorise(matrix, device):
        return mw.nmf(matrix, 64, max_iter=60, tol=0, device=device)

    for case, matrix in (
        ("NMF rank 64, 1M documents × 50,000 words", inputs.documents(1_000_000, 50_000, 120, 100)),
        ("NMF rank 64, dense 100,000 × 8,000", inputs.mixtures(100_000, 8000, 100)),
    ):
        compare(
            mw,
            f"{case}, 60 iterations",
            factorise,
            [matrix],
            lambda r: (r.w.get(), r.h.get(), r.error)[2],
            1e-3,
        )
        nmf_beside_cupy(mw, case, matrix, 64)


def machines(mw):
    x, y = inputs.clusters(300_000, 512)
    compare(
        mw,
        "RBF SVM, dense 300,000 × 512",
        lambda x, device: mw.svm(x, y, device=device),
        [x],
        lambda m: m.objective,
        1e-3,
    )


def rankings(mw):
    graph = inputs.rmat(26, 12, np.float32, weighted=False)
    compare(
        mw,
        f"PageRank, R-MAT scale 26, {graph.nnz / 1e6:.0f}M links",
        mw.pagerank,
        [graph],
        lambda p: p.scores,
        1e-7,
    )
    graph = web(5_700_000, 26.7)
    case = f"PageRank, web-like, {graph.nnz / 1e6:.0f}M links"
    ours = compare(mw, case, mw.pagerank, [graph], lambda p: p.scores, 1e-7, target=None)
    flipped = peers.transition(graph)
    assert np.abs(peers.cupy_pagerank(flipped) - mw.pagerank(graph, device="cuda").scores).sum() <= 2e-9
    peer = best_seconds(lambda: peers.cupy_pagerank(flipped))
    beside_peers.append((case, f"{ours:.3g} s", f"CuPy loop {peer:.3g} s", peer / ours, 2, False))


def main(pattern=""):
    warnings.simplefilter("ignore", mixwell.ConvergenceWarning)
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}, {machine_and_versions('numpy', 'torch')}, CuPy {cupy.__version__}\n")
    print(
        "| Case | CPU | GPU | Ratio | Target | With transfers | Difference |\n|---|---|---|---|---|---|---|"
    )
    for group in dense_products, sparse_products, similarities, factorisations, machines, rankings:
        if re.search(pattern, group.__name__):
            with mixwell.connect() as mw:
                group(mw)
    print("\n| Case | Mixwell | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for *row, at_most in beside_peers:
        print_row(*row, at_most=at_most)


if __name__ == "__main__":
    main(*sys.argv[1:])
