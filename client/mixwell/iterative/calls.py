"""A connection's calls for the iterative jobs. What they need is loaded when one of them is first used."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from mixwell.batch.calls import BatchCalls
from mixwell_core.batch.iterative_options import NmfOptions, PageRankOptions, SvmOptions
from mixwell_core.batch.options import DocumentOptions
from mixwell_core.spec import DeviceName

if TYPE_CHECKING:
    from mixwell.batch.job import Job


class IterativeCalls(BatchCalls):
    """Results have `converged`, `iterations` and `history`. One that has not converged comes with a warning."""

    def job(self, id: str) -> Job:
        found = super().job(id)
        if found.kind in ("nmf", "nmf-transform", "svm", "pagerank"):
            from mixwell.batch.job import FINISHES
            from mixwell.iterative import nmf, pagerank, svm

            FINISHES.update({"nmf": nmf.Factorisation, "nmf-transform": nmf.only_matrix})
            FINISHES.update({"svm": svm.Svm, "pagerank": pagerank.Ranking})
        return found

    def nmf(
        self,
        a: Any,
        rank: int,
        *,
        solver: Literal["hals", "mu"] | None = None,
        init: Literal["nndsvd", "random"] | tuple[Any, Any] | None = None,
        seed: int | None = None,
        starts: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        min_df: int | None = None,
        max_features: int | None = None,
        device: DeviceName = "auto",
        wait: bool = True,
    ) -> Any:
        """Non-negative w and h that minimise ‖a − w · h‖, as a `Factorisation`. `a` may be documents.

        `init` is "nndsvd" (the default), "random", or a pair (w, h). The best of `starts` descents is kept; by
        default a small matrix gets up to 8 and a large one 1. A descent stops when an iteration changes the
        error by less than `tol` (1e-7) of itself, or after `max_iter` (2,000).
        """
        from mixwell.iterative.nmf import Factorisation

        inputs = {"a": a}
        if isinstance(init, tuple | list) and len(init) == 2:
            inputs["w"], inputs["h"], init = init[0], init[1], None
        options = NmfOptions.of(
            rank=rank,
            solver=solver,
            init=init,
            seed=seed,
            starts=starts,
            tol=tol,
            max_iter=max_iter,
            device=device,
        )
        documents = DocumentOptions.of(min_df=min_df, max_features=max_features)
        if len(inputs) > 1:  # documents cannot be put together with matrices
            inputs["a"] = self._batch.matrices({"a": a}, lend=wait, documents=documents)["a"]
            documents = DocumentOptions()
        return self._batch.run("nmf", options, inputs, wait=wait, finish=Factorisation, documents=documents)

    def svm(
        self,
        X: Any,
        y: Any = None,
        *,
        kernel: Literal["rbf", "linear", "poly"] = "rbf",
        c: float = 1.0,
        gamma: float | Literal["scale"] | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        bias: float | None = None,
        loss: Literal["hinge", "squared_hinge"] | None = None,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        multiclass: Literal["ovo", "ovr"] | None = None,
        standardize: bool = False,
        solver: Literal["coordinate", "newton", "gradient"] | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        seed: int | None = None,
        min_df: int | None = None,
        max_features: int | None = None,
        reading: Mapping[str, Any] | None = None,
        device: DeviceName = "auto",
        wait: bool = True,
    ) -> Any:
        """Train a support vector machine, and return it as an `Svm`.

        X is a matrix, a numeric table, documents, or a file. For a table or a file, y may name the column
        of labels; an svmlight file needs none. The kernels are exp(−gamma · ‖x − z‖²), x·z, and
        (gamma · x·z + coef0)^degree, each plus `bias` (1). `gamma` defaults to 1 / (features · variance of X).
        Training stops when the duality gap is within `tol` (1e-3) of the objective.
        """
        from mixwell.iterative import svm

        options = SvmOptions.of(
            kernel=kernel,
            c=c,
            gamma=None if isinstance(gamma, str) and gamma == "scale" else gamma,
            degree=degree,
            coef0=coef0,
            bias=bias,
            loss=loss,
            multiclass=multiclass,
            standardize=standardize,
            solver=solver,
            tol=tol,
            max_iter=max_iter,
            seed=seed,
            device=device,
        )
        documents = DocumentOptions.of(min_df=min_df, max_features=max_features)
        X, y = svm.examples_of(X, y, dict(reading or {}))
        X, columns = svm.without_names(X)
        values = svm.classes_of(y, class_weight) | {"columns": columns}
        return self._batch.run(
            "svm", options, {"x": X}, values, wait=wait, finish=svm.Svm, documents=documents
        )

    def pagerank(
        self,
        graph: Any,
        *,
        damping: float = 0.85,
        tol: float = 1e-9,
        personalization: Any = None,
        start: Any = None,
        directed: bool | None = None,
        reverse: bool = False,
        columns: tuple[str | int, str | int] | None = None,
        weight: str | int | None = "weight",
        self_links: bool = True,
        repeated_links: bool = True,
        nodes: Iterable[Any] | None = None,
        solver: Literal["anderson", "power"] | None = None,
        iterations: int | None = None,
        max_iter: int | None = None,
        reading: Mapping[str, Any] | None = None,
        device: DeviceName = "auto",
        wait: bool = True,
    ) -> Any:
        """Rank a graph's nodes, and return a `Ranking` whose scores are within `tol` of the truth in L1 norm.

        `graph` is a square matrix in which graph[i, j] is the weight of the link from i to j (from j to i with
        `reverse`), a NetworkX graph, or an edge list: a file, a table or a list of tuples. `columns` picks its
        source and target, and `weight` its weights, by name or by number from 1; None ignores weights. Without
        `repeated_links` each linked pair counts 1. `nodes` adds nodes that an edge list does not mention.
        `personalization` and `start` are dicts by node, sets of nodes, earlier results, or arrays in the
        order of the nodes. `iterations` makes exactly so many power steps. `reading` holds a file's options,
        such as header, delimiter and encoding.
        """
        from mixwell.iterative.edges import Columns
        from mixwell.iterative.graphs import graph_of
        from mixwell.iterative.pagerank import Ranking

        settings = {
            "damping": damping,
            "tol": tol,
            "solver": solver,
            "iterations": iterations,
            "max_iter": max_iter,
            "device": device,
        }
        PageRankOptions.of(**settings)  # before a large file is read
        found = graph_of(
            graph,
            Columns(columns, weight),
            nodes,
            reverse,
            dict(reading or {}),
            lambda given: self._batch.matrices({"a": given}, lend=wait)["a"],
        )
        options = PageRankOptions.of(
            **settings,
            directed=found.directed and directed is not False,
            self_links=self_links,
            weighted=repeated_links and (weight is not None or found.ends is not None),
        )
        vectors = {
            "personalization": found.nodes.vector(personalization, "personalization", strict=True),
            "start": found.nodes.vector(start, "start", strict=False),
        }
        values: dict[str, Any] = {name: vector for name, vector in vectors.items() if vector is not None}
        kept = {"nodes": found.nodes, "in_links": found.in_links(options)}
        if not wait:
            values["kept"] = kept | {"nodes": found.nodes.packed()}
        finish = functools.partial(Ranking, kept=kept)
        return self._batch.run("pagerank", options, {"graph": found.links}, values, wait=wait, finish=finish)
