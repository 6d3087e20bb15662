"""PageRank as it is written without Mixwell. As a script: `pagerank_peers.py scipy|networkit EDGE_LIST`."""

import sys

import numpy as np

DAMPING, TOL = 0.85, 1e-9
L1_CHANGE = TOL * (1 - DAMPING) / DAMPING  # a step this small bounds the L1 error by TOL


def scipy_loop(graph):
    size, out, incoming = graph.shape[0], graph.sum(axis=1), graph.T
    shares, scores = np.divide(DAMPING, out, out=np.zeros(size), where=out > 0), np.full(size, 1 / size)
    while True:
        before, scores = scores, incoming @ (scores * shares)
        scores += (1 - scores.sum()) / size
        if np.abs(scores - before).sum() <= L1_CHANGE:
            return scores


def networkit_scores(graph):
    import networkit

    ranker = networkit.centrality.PageRank(
        graph, DAMPING, L1_CHANGE, distributeSinks=networkit.centrality.SinkHandling.DistributeSinks
    )
    ranker.norm = networkit.centrality.Norm.L1_NORM
    return np.array(ranker.run().scores())


def _with_scipy(path):
    import pyarrow.csv
    import scipy.sparse

    table = pyarrow.csv.read_csv(
        path, pyarrow.csv.ReadOptions(column_names=["from", "to"]), pyarrow.csv.ParseOptions(delimiter="\t")
    )
    sources, targets = (column.to_numpy() for column in table.columns)
    size = max(sources.max(), targets.max()) + 1
    return scipy_loop(scipy.sparse.csr_array((np.ones(len(sources)), (sources, targets)), (size, size)))


def _with_networkit(path):
    import networkit

    return networkit_scores(networkit.graphio.EdgeListReader("\t", 0, directed=True).read(path))


if __name__ == "__main__":
    scores = {"scipy": _with_scipy, "networkit": _with_networkit}[sys.argv[1]](sys.argv[2])
    print(scores.argmax(), scores.max())
