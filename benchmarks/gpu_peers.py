"""What a user would write with CuPy or PyTorch. Each starts with its input on the card, laid out as it needs it."""

import cupy
import cupyx.scipy.sparse
import numpy as np
import scipy.sparse as sp
import torch


def on_card(matrix):
    return (
        cupyx.scipy.sparse.csr_matrix(sp.csr_matrix(matrix)) if sp.issparse(matrix) else cupy.asarray(matrix)
    )


def cublas_product(a, b):
    product = a @ b
    cupy.cuda.Stream.null.synchronize()
    return product


def as_tensor(array):
    return torch.from_numpy(array).cuda()


def free_tensors():
    torch.cuda.empty_cache()


def torch_top_k(rows, k, chunk):
    unit, found = torch.nn.functional.normalize(rows), []
    for start in range(0, len(unit), chunk):
        scores = unit[start : start + chunk] @ unit.T
        scores.diagonal(start).fill_(-2)
        found.append(scores.topk(k))
    return [torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True)]


def _hals(factor, product, gram):
    for c in range(len(gram)):
        factor[:, c] = cupy.maximum(
            factor[:, c] + (product[:, c] - factor @ gram[c]) / (gram[c, c] + 1e-30), 0
        )


def _multiplicative(factor, product, gram):
    factor *= product / (factor @ gram + 1e-30)


NMF_RULES = {"HALS": _hals, "multiplicative": _multiplicative}


def cupy_nmf(a, flipped, w, h, rule, iterations, squares=None):
    """With ‖A‖² as `squares`, it also returns the relative error after each iteration."""
    w, f, errors = cupy.array(w, order="F"), cupy.array(h.T, order="F"), []
    for _ in range(iterations):
        NMF_RULES[rule](w, a @ f, f.T @ f)
        product = flipped @ w
        NMF_RULES[rule](f, product, w.T @ w)
        if squares:
            wide_w, wide_f = w.astype(float), f.astype(float)
            explained = 2 * (product * wide_f).sum() - ((wide_w.T @ wide_w) * (wide_f.T @ wide_f)).sum()
            errors.append(float(1 - explained / squares) ** 0.5)
    cupy.cuda.Stream.null.synchronize()
    return np.array(errors)


def transition(graph):
    """Pᵀ, for a graph whose links weigh 1."""
    p = on_card(graph)
    p.data /= cupy.asarray(np.repeat(np.diff(graph.indptr), np.diff(graph.indptr)))
    return p.T.tocsr()


def cupy_pagerank(flipped, damping=0.85, tol=1e-9):
    size = flipped.shape[0]
    x = cupy.full(size, 1 / size)
    while True:
        before, x = x, damping * (flipped @ x)
        x += (1 - x.sum()) / size
        if cupy.abs(x - before).sum() * damping / (1 - damping) <= tol:
            return x.get()
