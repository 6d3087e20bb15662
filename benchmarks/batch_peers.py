"""Products and nearest rows as they are found without Mixwell. Each function returns the call to time."""

import os
from functools import partial
from importlib.metadata import files

import scipy.sparse as sp

K = 10  # neighbours; a peer finds one more, the row itself


def with_mkl(a, b):
    library = next(file for file in files("mkl") if file.name.startswith("libmkl_rt.so"))
    os.environ.setdefault("MKL_RT", str(library.locate()))
    from sparse_dot_mkl import dot_product_mkl

    return partial(dot_product_mkl, a, b)


def with_topn(a, b):
    from sparse_dot_topn import sp_matmul

    return partial(sp_matmul, sp.csr_matrix(a), sp.csr_matrix(b), n_threads=os.cpu_count())


def with_graphblas(a, b):
    """With its operands converted beforehand and its result left in its own form."""
    import graphblas

    left, right = (
        graphblas.io.from_scipy_sparse(m) if sp.issparse(m) else graphblas.Matrix.from_dense(m)
        for m in (a, b)
    )
    return lambda: (left @ right).new().wait()


def top_with_topn(a):
    from sparse_dot_topn import sp_matmul_topn

    a = sp.csr_matrix(a)
    return lambda: sp_matmul_topn(a, a.T.tocsr(), K + 1, n_threads=os.cpu_count())


def top_with_similaripy(a):
    import similaripy

    return partial(similaripy.dot_product, sp.csr_matrix(a), k=K + 1, verbose=False)


def top_with_faiss(a):
    import faiss

    def search():
        unit = a.astype("float32")  # its only type
        faiss.normalize_L2(unit)
        return faiss.knn(unit, unit, K + 1, faiss.METRIC_INNER_PRODUCT)

    return search


SPARSE_PEERS = {"sparse_dot_mkl": with_mkl, "sparse_dot_topn": with_topn, "python-graphblas": with_graphblas}
TOP_PEERS = {"sparse_dot_topn": top_with_topn, "similaripy": top_with_similaripy}
