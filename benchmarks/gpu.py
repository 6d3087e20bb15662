"""Each job on a GPU, beside Mixwell on all the CPU's cores and beside CuPy and PyTorch.

python -m benchmarks.gpu [PATTERN]. It needs the extra cuda13 or cuda12, PyTorch, and 80 GB on the host and the card.

In place, the operands are handles that an earlier job has used on the same device, and a matrix result is a handle.
With transfers, operands and results are arrays of the host. Each time is the best of two or three.
"""

import gc
import re
import sys
import time
import traceback
import warnings
from functools import partial

import cupy
import numpy as np
import scipy.sparse as sp

import mixwell
from benchmarks import gpu_inputs as inputs
from benchmarks import gpu_peers as peers
from benchmarks.harness import best_seconds, machine_and_versions
from benchmarks.iterative_inputs import web
from benchmarks.matrix_inputs import names_tfidf


def print_row(case, ours, peer, theirs, target, whole=None, remark=""):
    goal = f"≥ {target:.2g}×" + " **missed**" * bool(theirs / ours < target) if target else ""
    cells = case, f"{ours:.3g} s", f"{whole:.3g} s" if whole else "", f"{peer} {theirs:.3g} s"
    print("|", " | ".join([*cells, f"{theirs / ours:.2f}×", goal, remark]), "|", flush=True)


def in_place(mw, job, operands, answer, device):
    """The seconds, and the answer."""
    handles, started = [mw.put(operand) for operand in operands], time.perf_counter()
    result = job(*handles, device=device)
    first, found = time.perf_counter() - started, sampled(answer(result))
    del result
    return min(first, best_seconds(lambda: job(*handles, device=device), 1 if device == "cpu" else 2)), found


def sampled(answer):
    if sp.issparse(answer):
        return np.sort(answer[:: max(answer.shape[0] // 64, 1)].data)
    return answer[::64].copy() if np.ndim(answer) == 2 else np.atleast_1d(answer)


def beside_cpu(mw, case, job, operands, tolerance, answer=mixwell.Matrix.get, target=10):
    """Times `job(*operands, device=)`, whose result `answer` brings to the host. Returns the GPU's time in place."""
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    gpu, found = in_place(mw, job, operands, answer, "cuda")
    cpu, expected = in_place(mw, job, operands, answer, "cpu")
    whole = best_seconds(lambda: answer(job(*operands, device="cuda")), 2)
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    remark = f"differ by {difference:.0e}" + "; the CPU takes under 5 s" * bool(target and cpu < 5)
    print_row(case, gpu, "CPU", cpu, target, whole, remark)
    assert difference <= tolerance, case
    return gpu


def dense_products(mw):
    for side, dtype, tolerance in (20_480, np.float32, 1e-5), (16_384, np.float64, 1e-13):
        case, operands = (
            f"Dense {side:,}, {dtype.__name__}",
            [inputs.dense(side, side, dtype, s) for s in (0, 1)],
        )
        ours = beside_cpu(mw, case, mw.multiply, operands, tolerance)
        theirs = best_seconds(partial(peers.cublas_product, *map(peers.on_card, operands)), 4)
        print_row(case, ours, "cuBLAS", theirs, 1 / 1.1)


def sparse_products(mw):
    operands = [inputs.uniform_sparse(24_576, 1700, seed) for seed in (0, 1)]
    beside_cpu(mw, "Sparse × sparse, 24,576 square, 1,700 a row", mw.multiply, operands, 1e-13)
    operands = [inputs.rmat(20, 512, np.float32), inputs.dense(1 << 20, 1024, np.float32)]
    case = f"R-MAT scale 20, {operands[0].nnz / 1e6:.0f}M entries, × dense, 1,024 columns"
    beside_cpu(mw, case, mw.multiply, operands, 1e-5)


def similarities(mw):
    top_ten = partial(mw.similarity, top_k=10)
    rows = inputs.dense(400_000, 128, np.float32)
    beside_cpu(mw, "Cosine top 10, dense 400,000 × 128", top_ten, [rows], 1e-5)
    beside_cpu(mw, "Cosine top 10, 500,000 names as 3-grams", top_ten, [names_tfidf(500_000)], 1e-12)
    handle, tensor = mw.put(rows[:200_000]), peers.as_tensor(rows[:200_000])
    scores = np.sort(top_ten(handle, device="cuda").get().data.reshape(-1, 10))
    np.testing.assert_allclose(scores, np.sort(peers.torch_top_k(tensor, 10, 4096)[0]), atol=1e-5)
    ours = best_seconds(lambda: top_ten(handle, device="cuda").get())
    theirs = min(
        best_seconds(partial(peers.torch_top_k, tensor, 10, chunk), 2) for chunk in (1024, 4096, 16_384)
    )
    peers.free_tensors()
    print_row("Cosine top 10, dense 200,000 × 128", ours, "PyTorch", theirs, 2)


def nmf_beside_cupy(mw, case, matrix, rank):
    """From one random start, to 99.9% of what the loop's better rule gains from its first iteration to its 200th."""
    random, scale = np.random.default_rng(0), 2 * float(matrix.sum() / np.prod(matrix.shape) / rank) ** 0.5
    start = [
        scale * random.random(shape, np.float32)
        for shape in ((matrix.shape[0], rank), (rank, matrix.shape[1]))
    ]
    a = peers.on_card(matrix)
    loop = partial(peers.cupy_nmf, a, a.T.tocsr() if sp.issparse(matrix) else a.T, *map(cupy.asarray, start))
    squares = float(((a.data if sp.issparse(matrix) else a).astype(float) ** 2).sum())
    errors = {rule: loop(rule, 200, squares) for rule in peers.NMF_RULES}
    best = min(errors.values(), key=min)
    goal = best.min() + 1e-3 * (best[0] - best.min())
    counts = {
        rule: int(np.argmax(found <= goal)) + 1 for rule, found in errors.items() if found.min() <= goal
    }
    theirs, rule = min((best_seconds(partial(loop, rule, count), 1), rule) for rule, count in counts.items())
    factorise = partial(mw.nmf, mw.put(matrix), rank, init=tuple(map(mw.put, start)), tol=0, device="cuda")
    history = factorise(max_iter=300).history
    if history.min() > goal:
        remark = f"ends in another minimum: {history.min():.6f} against {goal:.6f}"
        return print_row(f"{case}, to equal error", np.inf, f"CuPy {rule}", theirs, 2, remark=remark)
    count = int(np.argmax(history <= goal)) + 1
    ours, remark = (
        best_seconds(lambda: factorise(max_iter=count), 2),
        f"{count} and {counts[rule]} iterations",
    )
    print_row(f"{case}, to equal error", ours, f"CuPy {rule}", theirs, 2, remark=remark)


def factorisations(mw):
    def error_and_factors(result):
        result.w.get(), result.h.get()
        return result.error

    for case, matrix in (
        ("NMF rank 64, 1M documents × 50,000 words", inputs.documents(1_000_000, 50_000, 120, 100)),
        ("NMF rank 64, dense 100,000 × 8,000", inputs.mixtures(100_000, 8000, 100)),
    ):
        factorise = partial(mw.nmf, rank=64, max_iter=50, tol=0)
        beside_cpu(mw, f"{case}, 50 iterations", factorise, [matrix], 1e-3, error_and_factors)
        nmf_beside_cupy(mw, case, matrix, 64)


def machines(mw):
    x, y = inputs.clusters(300_000, 512)
    beside_cpu(mw, "RBF SVM, dense 300,000 × 512", partial(mw.svm, y=y), [x], 1e-3, lambda m: m.objective)


def rankings(mw):
    graph = web(5_700_000, 26.7)
    case = f"PageRank, web-like, {graph.nnz / 1e6:.0f}M links"
    ours = beside_cpu(mw, case, mw.pagerank, [graph], 1e-6, lambda p: p.scores, target=None)
    loop = partial(peers.cupy_pagerank, peers.transition(graph))
    assert np.abs(loop() - mw.pagerank(graph, device="cuda").scores).sum() <= 2e-9
    print_row(case, ours, "CuPy loop", best_seconds(loop), 2)
    graph = inputs.rmat(25, 24, np.float32, weighted=False)
    case = f"PageRank, R-MAT scale 25, {graph.nnz / 1e6:.0f}M links"
    beside_cpu(mw, case, mw.pagerank, [graph], 1e-6, lambda p: p.scores)


def main(pattern=""):
    warnings.simplefilter("ignore", mixwell.ConvergenceWarning)
    card, failed = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), []
    print(f"{card}, {machine_and_versions('numpy', 'torch')}, CuPy {cupy.__version__}\n")
    print(
        "| Case | GPU, in place | With transfers | Peer | Ratio | Target | |\n|---|---|---|---|---|---|---|"
    )
    for group in similarities, machines, rankings, factorisations, dense_products, sparse_products:
        if re.search(pattern, group.__name__):
            try:
                with mixwell.connect() as mw:
                    group(mw)
            except Exception:  # the other groups still count
                traceback.print_exc()
                failed.append(group.__name__)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
