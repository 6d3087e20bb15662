"""NMF, SVM and PageRank, from arrays to the answer."""

import os
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from benchmarks import pagerank_peers
from benchmarks.cases import EMBEDDED
from benchmarks.cases.jobs import SIDE, command, job, normal, of_entries, peer_call, posts, saved, width
from benchmarks.harness import scratch

PEERS = ["scikit-learn", "scikit-learn-intelex", "liblinear-multicore", "scipy", "igraph"]
RANK, ITERATIONS = 12, 30
warnings.filterwarnings("ignore", "nmf stopped|Maximum number of iterations")  # both are told when to stop


def mixtures(rows):
    random = np.random.default_rng(21)
    parts = random.gamma(0.3, size=(rows, RANK)) @ random.gamma(0.3, size=(RANK, width(rows, 300)))
    return [parts + random.random(parts.shape)]


def factorised(mw, a, **settings):
    result = mw.nmf(a, RANK, **settings)
    result.w.get(), result.h.get()
    return result


def sklearn_nmf(a, **settings):
    from sklearn.decomposition import NMF

    norm = np.sqrt((a * a).sum())
    fit = partial(NMF(RANK, random_state=0, **settings).fit, a)
    return peer_call(fit, a.shape[0], lambda model: f"error {model.reconstruction_err_ / norm:.4f}")


def nmf(feature, sizes, make, ours, theirs):
    return job(
        feature,
        sizes,
        make,
        partial(factorised, **ours),
        {"scikit-learn": partial(sklearn_nmf, **theirs)},
        quality=lambda _, result: f"error {result.error:.4f}",
    )


def nmf_steps(kind, sizes, make, solver, peer_solver):
    fixed = {"tol": 0, "max_iter": ITERATIONS}
    feature = f"NMF, {kind}, {ITERATIONS} iterations of `{solver}`"
    return nmf(feature, sizes, make, fixed | {"solver": solver}, fixed | {"solver": peer_solver})


def clouds(rows):
    """Two classes with a curved border and noise, and as many rows again for testing."""
    x = normal(2 * rows, width(rows, 40), seed=22)
    y = (x[:, 0] * x[:, 1] + x[:, 2:6].sum(axis=1) + 0.5 * normal(2 * rows, 1)[:, 0] > 0).astype(int)
    return x[:rows], y[:rows], x[rows:][:2000], y[rows:][:2000]


def labelled_posts(rows):
    x, y = posts(rows) if rows == SIDE else posts(rows + 2000)
    return x[:rows], y[:rows], x[-2000:], y[-2000:]


def accuracy(x, y, test_x, test_y, model):
    return f"{(model.predict(test_x) == test_y).mean():.1%} right"


def fitted_by(make_model):
    return lambda x, y, *test: peer_call(
        partial(make_model().fit, x, y), len(y), partial(accuracy, x, y, *test)
    )


def linear_svc(**settings):
    from sklearn.svm import LinearSVC

    return LinearSVC(**settings)


def intel_svc():
    from sklearnex.svm import SVC

    return SVC(cache_size=2048)


def liblinear(solver):
    def call(x, y, *_):
        from liblinear import liblinearutil

        problem = liblinearutil.problem(y, sp.csr_matrix(x))
        problem.set_bias(1)
        return peer_call(
            partial(liblinearutil.train, problem, f"-s {solver} -m {os.cpu_count()} -B 1 -q"), len(y)
        )

    return call


def svm(feature, sizes, make, peers, settings, **more):
    return job(
        feature, sizes, make, lambda mw, x, y, *_: mw.svm(x, y, **settings), peers, quality=accuracy, **more
    )


def applied(feature, sizes, make, train, use, peer, train_peer, method):
    """A model that was trained off the clock, on a fixed number of rows, is applied to ever more of them."""

    def ours(at, data):
        return partial(use, train(at.mw, *data[1:]), data[0])

    def theirs(x, *training):
        return partial(getattr(train_peer().fit(*training), method), x)

    case = job(
        feature, sizes, make, None, {peer: theirs}, cause="a job's fixed cost, and a check of every entry"
    )
    return replace(case, ours=ours)


def to_classify(rows):
    return clouds(rows)[0], *clouds(min(rows, 2000))[:2]


def sklearn_factors():
    from sklearn.decomposition import NMF

    return NMF(RANK, random_state=0, max_iter=ITERATIONS)


def citations(nodes):
    """Each node links to recent ones and to old favourites; one in ten to none."""
    random = np.random.default_rng(23)
    lengths = random.geometric(0.1, nodes) - 1
    sources, draw = np.repeat(np.arange(nodes), lengths), random.random(lengths.sum())
    recent = (sources - 50 * random.pareto(1.0, len(sources))) % nodes
    targets = np.where(random.random(len(sources)) < 0.6, recent, nodes * draw**3).astype(int) % nodes
    return [of_entries(np.ones(len(targets)), lengths, targets, nodes)]


def with_igraph(graph):
    import igraph

    links = graph.tocoo()
    network = igraph.Graph(graph.shape[0], np.column_stack([links.row, links.col]), directed=True)
    return peer_call(partial(network.pagerank, weights=links.data.tolist()), graph.shape[0])


def pagerank(solver, peers):
    return job(
        f"PageRank, `{solver}`",
        (SIDE, 30_000, 300_000),
        citations,
        lambda mw, graph: mw.pagerank(graph, solver=solver),
        {"SciPy loop": lambda graph: partial(pagerank_peers.scipy_loop, graph)} | peers,
        unit="nodes",
        cause="plain steps settle this graph as soon, and a sweep over its short rows costs more than SciPy's product",
    )


def svmlight(rows):
    from sklearn.datasets import dump_svmlight_file

    dump_svmlight_file(*posts(rows), str(path := scratch("posts.svm")))
    return path


SQUARED = {"kernel": "linear", "loss": "squared_hinge"}
CASES = [
    nmf("NMF, dense, to convergence", (SIDE, None, None), mixtures, {}, {}),
    nmf_steps("sparse", (SIDE, 3_000, 30_000), lambda rows: posts(rows)[:1], "hals", "cd"),
    nmf_steps("dense float64", (SIDE, 1_500, 15_000), mixtures, "hals", "cd"),
    nmf_steps("sparse", (SIDE, 3_000, 30_000), lambda rows: posts(rows)[:1], "mu", "mu"),
    nmf_steps("dense float64", (SIDE, 1_500, 15_000), mixtures, "mu", "mu"),
    applied(
        "NMF `transform`",
        (SIDE, 3_000, 30_000),
        lambda rows: (posts(rows)[0], posts(min(rows, 2000))[0]),
        lambda mw, a: mw.nmf(a, RANK, max_iter=ITERATIONS),
        lambda result, a: result.transform(a).get(),
        "scikit-learn",
        sklearn_factors,
        "transform",
    ),
    svm(
        "Linear SVM, dense, `newton`",
        (SIDE, 10_000, 100_000),
        clouds,
        {"LinearSVC": fitted_by(linear_svc), "LIBLINEAR primal": liblinear(2)},
        SQUARED,
    ),
    svm(
        "Linear SVM, dense, hinge, `newton`",
        (SIDE, 3_000, 30_000),
        clouds,
        {"LIBLINEAR dual": liblinear(3)},
        {"kernel": "linear"},
    ),
    svm(
        "Linear SVM, sparse, 12 classes, `coordinate`",
        (SIDE, 3_000, 30_000),
        labelled_posts,
        {"LinearSVC": fitted_by(linear_svc), "LIBLINEAR dual": liblinear(1)},
        SQUARED | {"solver": "coordinate", "multiclass": "ovr"},
    ),
    svm(
        "RBF SVM, `coordinate`",
        (SIDE, 1_500, 15_000),
        clouds,
        {"scikit-learn-intelex": fitted_by(intel_svc)},
        {},
        linear=False,
    ),
    svm(
        "RBF SVM, `gradient`",
        (SIDE, 300, None),
        clouds,
        {"scikit-learn-intelex": fitted_by(intel_svc)},
        {"solver": "gradient"},
        cause="the textbook method takes thousands of steps",
        interfaces=(EMBEDDED,),
    ),
    applied(
        "RBF SVM `predict`",
        (SIDE, 5_000, 50_000),
        to_classify,
        lambda mw, x, y: mw.svm(x, y),
        lambda model, x: model.predict(x),
        "scikit-learn-intelex",
        intel_svc,
        "predict",
    ),
    applied(
        "Linear SVM `predict`",
        (SIDE, 30_000, 300_000),
        to_classify,
        lambda mw, x, y: mw.svm(x, y, **SQUARED),
        lambda model, x: model.predict(x),
        "LinearSVC",
        linear_svc,
        "predict",
    ),
    pagerank("anderson", {"igraph": with_igraph}),
    pagerank("power", {}),
    command(
        "`mixwell nmf`, sparse .npz",
        (SIDE, 3_000, 30_000),
        lambda rows: saved(posts(rows)[0]),
        f"nmf {{0}} --rank {RANK} --max-iter {ITERATIONS}",
        "scikit-learn",
        "import scipy.sparse, sklearn.decomposition\n"
        f"sklearn.decomposition.NMF({RANK}, max_iter={ITERATIONS}).fit(scipy.sparse.load_npz(path))",
    ),
    command(
        "`mixwell svm`, linear, svmlight",
        (SIDE, 3_000, 30_000),
        svmlight,
        "svm {0} --kernel linear --loss squared_hinge --multiclass ovr",
        "scikit-learn",
        "import sklearn.datasets, sklearn.svm\n"
        "x, y = sklearn.datasets.load_svmlight_file(path)\n"
        "x.indices, x.indptr = x.indices.astype('int32'), x.indptr.astype('int32')\n"
        "sklearn.svm.LinearSVC().fit(x, y).score(x, y)",
    ),
    command(
        "`mixwell pagerank`, sparse .npz",
        (SIDE, 50_000, 500_000),
        lambda nodes: saved(citations(nodes)[0]),
        "pagerank {0}",
        "SciPy loop",
        "import scipy.sparse\n"
        "from benchmarks.pagerank_peers import scipy_loop\n"
        "scipy_loop(scipy.sparse.load_npz(path)).argmax()",
        unit="nodes",
    ),
]
