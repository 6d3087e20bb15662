"""The demo's short run of each batch job. Each checks its answer in a way that does not go through the job.

Run as a program, it only fills numba's cache with their kernels.
"""

import time

import numpy as np

from mixwell import Connection, connect


def _multiply(mw: Connection) -> str:
    a = mw.generate(4096, 4096, density=2**-8)
    product, local = mw.multiply(a, a), a.get()
    apart = abs(product.get() - local @ local).max()
    return f"4,096² sparse, squared: {product.nnz:,} non-zeros, within {apart:.0e} of SciPy's"


def digits() -> tuple[np.ndarray, np.ndarray]:
    from sklearn.datasets import load_digits

    return load_digits(return_X_y=True)


def _similarity(mw: Connection) -> str:
    images, labels = digits()
    nearest = mw.similarity(images, top_k=1).get().indices
    return f"{len(images):,} handwritten digits: {(labels[nearest] == labels).mean():.1%} are nearest to their own kind"


def _nmf(mw: Connection) -> str:
    images, _ = digits()
    result = mw.nmf(images, rank=16, starts=1)
    error = np.linalg.norm(images - result.w.get() @ result.h.get()) / np.linalg.norm(images)
    return f"the same images from 16 parts: relative error {error:.3f} after {result.iterations} iterations"


def _svm(mw: Connection) -> str:
    images, labels = digits()
    served = mw.svm(images[::2], labels[::2], c=10).publish("digits-svm", replace=True)
    accuracy = (served.predict(images[1::2]) == labels[1::2]).mean()
    return f"trained on half of them and published as {served.name!r}: {accuracy:.1%} right on the rest"


def _pagerank(mw: Connection) -> str:
    random = np.random.default_rng(0)
    links = np.column_stack(
        [random.integers(50_000, size=500_000), 50_000 * random.random(500_000) ** 3]
    ).astype(int)
    result = mw.pagerank(links)
    node, score, in_links = result.top(1)[0]
    return f"{len(links):,} links: node {node} leads with the score {score:.4f} and {in_links:,} in-links"


def show_jobs(mw: Connection) -> None:
    print("\nThe same workers now run each batch job.\n")
    for job in _multiply, _similarity, _nmf, _svm, _pagerank:
        started = time.perf_counter()
        finding = job(mw)
        print(f"{job.__name__[1:]:>10} {time.perf_counter() - started:5.1f} s  {finding}", flush=True)


if __name__ == "__main__":
    with connect() as embedded:
        show_jobs(embedded)
