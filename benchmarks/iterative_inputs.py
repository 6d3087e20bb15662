"""Seeded inputs of the NMF, SVM and PageRank benchmarks."""

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file, make_classification
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.harness import data_file
from benchmarks.matrix_inputs import newsgroup_posts, rmat

_BLOCK_NODES = 250_000


def _narrow(matrix):
    return sp.csr_array(
        (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)), matrix.shape
    )


def newsgroups():
    """Tf-idf and labels, for training and for testing."""
    vectoriser, parts = TfidfVectorizer(stop_words="english", min_df=2, sublinear_tf=True), []
    for split, vectorise in ("train", vectoriser.fit_transform), ("test", vectoriser.transform):
        posts = newsgroup_posts(split)
        labels = np.unique([post["label"] for post in posts], return_inverse=True)[1]
        parts += [_narrow(vectorise([post["text"] for post in posts]).sorted_indices()), labels]
    return parts


def a9a():
    (x, y), (test_x, test_y) = (
        load_svmlight_file(data_file(f"svm/{file}"), n_features=123) for file in ("a9a.gz", "a9a.t.gz")
    )
    return _narrow(x), y, _narrow(test_x), test_y


def dense_classes(rows, features=54):
    """Two classes of four clusters each, with 5% of the labels drawn at random."""
    x, y = make_classification(
        rows + 10_000, features, n_informative=12, n_clusters_per_class=4, flip_y=0.05, random_state=0
    )
    x /= x.std(axis=0)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def rmat_links(scale):
    graph = rmat(scale)
    graph.data[:] = 1
    return graph


def web_blocks(nodes, links_per_node, dtype=np.float64):
    """Blocks of rows of a graph with the web's traits.

    Pages come in sites of heavy-tailed sizes. Four links in five stay within the site, and the others favour a few
    pages. One site in ten links only to itself, which is what slows the power method; one page in ten has no links.
    """
    random = np.random.default_rng(0)
    ends = np.cumsum(np.minimum(1 + 20 * random.pareto(1.2, nodes // 4), 20_000).astype(np.int64))
    starts = np.append(0, ends[ends < nodes])
    sizes, closed = np.diff(starts, append=nodes), random.random(len(starts)) < 0.1
    for first in range(0, nodes, _BLOCK_NODES):
        pages = np.arange(first, min(first + _BLOCK_NODES, nodes))
        degrees = (
            random.lognormal(-0.5, 1, len(pages)) * links_per_node / 0.9 * (random.random(len(pages)) > 0.1)
        )
        degrees = degrees.round().astype(int)
        site = np.repeat(np.searchsorted(starts, pages, "right") - 1, degrees)
        draw, stays = random.random(len(site)), closed[site] | (random.random(len(site)) < 0.8)
        near = starts[site] + (draw * draw * sizes[site]).astype(int)
        far = (draw * draw * draw * nodes).astype(int) * 2654435761 % nodes
        arrays = np.ones(len(site), dtype), np.where(stays, near, far), np.append(0, np.cumsum(degrees))
        block = _narrow(sp.csr_array(arrays, (len(pages), nodes)))
        block.sum_duplicates()
        block.data[:] = 1
        yield block


def web(nodes=1_000_000, links_per_node=11):
    return sp.vstack(list(web_blocks(nodes, links_per_node)), format="csr")
