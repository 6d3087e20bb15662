"""The commands for iterative jobs: nmf, svm and pagerank."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mixwell_cli.batch import Column, Layout, MaxFeatures, MinDf, operand
from mixwell_cli.options import Device, Json, connected, option
from mixwell_cli.output import note, plain, print_json, print_table
from mixwell_cli.reading import reads_files
from mixwell_core.errors import InvalidInput

if TYPE_CHECKING:
    from mixwell import Connection
    from mixwell.iterative.outcome import Outcome
    from mixwell.readers.options import ReadOptions

commands = typer.Typer()
_PANEL = "Batch jobs"
_ROWS_AT_ONCE = 1 << 18
_QUICK_KERNEL_VALUES = 1e9

MaxIter = Annotated[int | None, option("max-iter", "Stop after so many iterations, with a warning.")]
Seed = Annotated[int | None, option("seed", "Of the random choices; 0.")]
Plot = Annotated[Path | None, option("plot", "Draw the convergence to this .png, .svg or .pdf file.")]


def _switch(name: str, help: str) -> Any:
    return typer.Option(
        f"--{name}/--no-{name}", help=help, envvar="MIXWELL_" + name.upper().replace("-", "_")
    )


@contextlib.contextmanager
def _working(file: str, output: Path | None, plot: Path | None) -> Iterator[None]:
    """Refuses unusable targets before the work is done, and prints warnings as plain lines."""
    if output and (output.is_dir() or not output.parent.is_dir()):
        raise InvalidInput(f"cannot write {output}: give a file in a folder that exists")
    if output and output.exists() and Path(file).exists() and output.samefile(file):
        raise InvalidInput(f"{output} is the file to read; write the result to another")
    if plot:
        from mixwell.iterative.plots import check_target

        check_target(plot)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
        yield


def _summary(result: "Outcome", plot: Path | None) -> dict[str, Any]:
    if plot:
        result.plot(plot)
    return {"solver": result.solver, "iterations": result.iterations, "converged": result.converged}


def _ending(result: "Outcome") -> str:
    return f"{'Converged' if result.converged else 'Stopped'} after {result.iterations:,} iterations ({result.solver})"


def _pairs(settings: list[str], name: str) -> dict[str, float]:
    try:
        return {key: float(value) for key, _, value in (setting.rpartition("=") for setting in settings)}
    except ValueError:
        raise InvalidInput(f"--{name} takes LABEL=NUMBER or `balanced`, not {settings}") from None


def _save_factors(result: Any, output: Path) -> None:
    import numpy as np

    from mixwell.readers.writing import replacing

    if output.suffix.lower() == ".npz":
        with replacing(output) as file:
            np.savez(file, w=result.w.get(), h=result.h.get())
        return note(f"Wrote w and h to {output}.")
    suffix = "".join(output.suffixes[-2 if output.suffix == ".gz" else -1 :])
    paths = [output.with_name(f"{output.name.removesuffix(suffix)}.{name}{suffix}") for name in "wh"]
    result.w.save(paths[0])
    result.h.save(paths[1])
    note(f"Wrote {paths[0]} and {paths[1]}.")


@commands.command(rich_help_panel=_PANEL)
@connected
@reads_files
def nmf(
    reading: "ReadOptions",
    mw: "Connection",
    file: Annotated[str, typer.Argument(help="A matrix or documents, as for `similarity`.")],
    rank: Annotated[int, option("rank", "The number of components, or topics.")],
    output: Annotated[
        Path | None,
        option("output", "Write both factors to an .npz file, or NAME.w.EXT and NAME.h.EXT.", "-o"),
    ] = None,
    top: Annotated[int, option("top", "How many words of each topic to show.", min=1)] = 10,
    terms: Annotated[
        typer.FileText | None,
        option("terms", "The word of each column, or row, one a line.", encoding="utf-8-sig"),
    ] = None,
    solver: Annotated[str | None, option("solver", "hals (the default) or mu.")] = None,
    init: Annotated[str | None, option("init", "nndsvd (the default) or random.")] = None,
    starts: Annotated[int | None, option("starts", "Keep the best of so many descents.")] = None,
    seed: Seed = None,
    tol: Annotated[float | None, option("tol", "The least relative change of the error; 1e-7.")] = None,
    max_iter: MaxIter = None,
    device: Device = "auto",
    layout: Layout = None,
    column: Column = None,
    min_df: MinDf = None,
    max_features: MaxFeatures = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Factorise a non-negative matrix, or find the topics of documents."""
    from mixwell_core.batch.iterative_options import NmfOptions

    settings: Any = {
        "solver": solver,
        "init": init,
        "starts": starts,
        "seed": seed,
        "tol": tol,
        "max_iter": max_iter,
        "device": device,
    }
    NmfOptions.of(rank=rank, **settings)  # before a large file is read
    with _working(file, output, plot):
        words = terms.read().splitlines() if terms else None
        result = mw.nmf(
            operand(mw, file, reading, layout, column),
            rank,
            min_df=min_df,
            max_features=max_features,
            **settings,
        )
    if output:
        _save_factors(result, output)
    topics = result.topics(top, words)
    facts = {
        "shape": (result.w.shape[0], result.h.shape[1]),
        "rank": rank,
        "error": result.error,
        **_summary(result, plot),
        "topics": topics,
    }
    if json:
        return print_json(facts)
    print(f"{_ending(result)} at the relative error {result.error:.6g}.")
    heading = "words" if words or result.h.vocabulary else "heaviest columns"
    print_table(
        ["topic", heading], [(number, " ".join(map(str, topic))) for number, topic in enumerate(topics)]
    )


def _accuracy(model: Any, examples: Any, labels: Any) -> float:
    import numpy as np

    return float((model.predict(examples).astype(object) == np.array(labels, object)).mean())


@commands.command(rich_help_panel=_PANEL)
@connected
@reads_files
def svm(
    reading: "ReadOptions",
    mw: "Connection",
    file: Annotated[
        str, typer.Argument(help="svmlight, or a table of numbers or of one text; - is standard input.")
    ],
    label: Annotated[
        str | None,
        option("label", "The labels' column, by name or position; `label`, or without a header the last."),
    ] = None,
    test: Annotated[str | None, option("test", "Report the accuracy on this file.", metavar="FILE")] = None,
    output: Annotated[Path | None, option("output", "Save the model, for `mixwell load`.", "-o")] = None,
    publish: Annotated[
        str | None, option("publish", "Serve the model under this name.", metavar="NAME")
    ] = None,
    replace: Annotated[bool, option("replace", "Swap a live model of that name.")] = False,
    kernel: Annotated[str, option("kernel", "rbf, linear or poly.")] = "rbf",
    c: Annotated[float, option("c", "The cost of a violated margin.", "-c")] = 1.0,
    gamma: Annotated[float | None, option("gamma", "Of rbf and poly; 1 / (features · variance).")] = None,
    degree: Annotated[int | None, option("degree", "Of poly; 3.")] = None,
    coef0: Annotated[float | None, option("coef0", "Of poly; 0.")] = None,
    bias: Annotated[float | None, option("bias", "The constant that is added to the kernel; 1.")] = None,
    loss: Annotated[str | None, option("loss", "hinge, or for the linear kernel squared_hinge.")] = None,
    class_weight: Annotated[
        list[str] | None, option("class-weight", "`balanced`, or LABEL=WEIGHT. Repeatable.")
    ] = None,
    multiclass: Annotated[
        str | None, option("multiclass", "ovo (pairs) or ovr (each against the rest).")
    ] = None,
    standardize: Annotated[
        bool, option("standardize", "Scale each feature to mean 0 and deviation 1.")
    ] = False,
    solver: Annotated[str | None, option("solver", "coordinate, newton or gradient.")] = None,
    seed: Seed = None,
    tol: Annotated[float | None, option("tol", "The relative duality gap to reach; 1e-3.")] = None,
    max_iter: MaxIter = None,
    device: Device = "auto",
    min_df: MinDf = None,
    max_features: MaxFeatures = None,
    plot: Plot = None,
    json: Json = False,
) -> None:
    """Train a support vector machine."""
    from mixwell.readers import labelled
    from mixwell.readers.labels import LabelMatcher
    from mixwell_core.batch.iterative_options import SvmOptions

    settings: Any = {"kernel": kernel, "c": c, "gamma": gamma, "degree": degree, "coef0": coef0, "bias": bias}
    settings |= {"loss": loss, "multiclass": multiclass, "standardize": standardize}
    settings |= {"solver": solver, "seed": seed, "tol": tol, "max_iter": max_iter, "device": device}
    SvmOptions.of(**settings)
    if publish and not replace and publish in mw.models():
        raise InvalidInput(f"the model {publish!r} exists; add --replace to swap it")
    how = reading.model_dump(exclude_unset=True)
    with _working(file, output, plot):
        examples, labels = labelled.read(file, label, how)
        classes = list(dict.fromkeys(labels))
        held_out = labelled.read(test, label, how, classes) if test else None
        weights: Any = "balanced" if class_weight == ["balanced"] else None
        if class_weight and not weights:
            spelt = LabelMatcher(classes).match
            weights = {spelt(key): value for key, value in _pairs(class_weight, "class-weight").items()}
        model = mw.svm(
            examples, labels, class_weight=weights, min_df=min_df, max_features=max_features, **settings
        )
    if output:
        model.save(output)
    if publish:
        model.publish(publish, replace=replace)
    facts = {
        "examples": len(labels),
        "labels": model.labels(),
        "objective": model.objective,
        "gap": model.gap,
    }
    if kernel != "linear":
        facts["support_vectors"] = len(model.support)
    if len(labels) * facts.get("support_vectors", 0) < _QUICK_KERNEL_VALUES:
        facts["training_accuracy"] = _accuracy(model, examples, labels)
    if held_out:
        facts["accuracy"] = _accuracy(model, *held_out)
    facts |= _summary(model, plot)
    if json:
        return print_json(facts)
    vectors = f", {facts['support_vectors']:,} support vectors" if "support_vectors" in facts else ""
    print(f"{len(labels):,} examples, {len(classes):,} classes{vectors}.")
    print(f"{_ending(model)}: dual objective {model.objective:.6g}, gap {model.gap:.2g}.")
    for key, where in ("training_accuracy", "the training set"), ("accuracy", test):
        if key in facts:
            print(plain(f"Accuracy on {where}: {facts[key]:.2%}"))


def _by_node(path: Path | None, ids: list[str] | None = None) -> dict[Any, float] | None:
    from mixwell.readers.edge_lists import read_nodes

    nodes, values = read_nodes(path) if path else ([], None)
    given = dict.fromkeys(ids or (), 1.0) | dict(zip(nodes, values or [1.0] * len(nodes), strict=True))
    return given or None


@commands.command(rich_help_panel=_PANEL)
@connected
@reads_files
def pagerank(
    reading: "ReadOptions",
    mw: "Connection",
    file: Annotated[
        str,
        typer.Argument(
            help="An edge list (SNAP, CSV, Parquet; - is standard input) or a matrix, by file or name."
        ),
    ],
    top: Annotated[int, option("top", "How many nodes to show.", min=0)] = 10,
    output: Annotated[
        Path | None, option("output", "Write every node, best first: .csv, .tsv, .jsonl, .parquet.", "-o")
    ] = None,
    damping: Annotated[float, option("damping", "The chance of following a link.")] = 0.85,
    undirected: Annotated[bool, option("undirected", "Each link goes both ways.")] = False,
    reverse: Annotated[bool, option("reverse", "Links go from the second node to the first.")] = False,
    source: Annotated[str | None, option("source", "The sources' column, by name or position; 1.")] = None,
    target: Annotated[str | None, option("target", "The targets' column; 2.")] = None,
    weight: Annotated[str, option("weight", "The weights' column.")] = "weight",
    unweighted: Annotated[bool, option("unweighted", "Ignore weights.")] = False,
    self_links: Annotated[bool, _switch("self-links", "Whether a node's link to itself counts.")] = True,
    repeated_links: Annotated[
        bool, _switch("repeated-links", "Whether a repeated link counts again.")
    ] = True,
    personalize: Annotated[
        list[str] | None, option("personalize", "Restart at this node. Repeatable.", metavar="NODE")
    ] = None,
    personalization: Annotated[
        Path | None, option("personalization", "A file of nodes and their restart weights.")
    ] = None,
    start: Annotated[
        Path | None, option("start", "A file of nodes and scores to start from, such as -o writes.")
    ] = None,
    nodes: Annotated[Path | None, option("nodes", "A file of nodes that may have no link.")] = None,
    solver: Annotated[str | None, option("solver", "anderson (the default) or power.")] = None,
    iterations: Annotated[int | None, option("iterations", "Make exactly so many power steps.")] = None,
    tol: Annotated[float, option("tol", "The bound on the L1 error of all scores together.")] = 1e-9,
    max_iter: MaxIter = None,
    device: Device = "auto",
    plot: Annotated[
        Path | None, option("plot", "Draw the convergence and the scores' distribution here.")
    ] = None,
    json: Json = False,
) -> None:
    """Rank the nodes of a graph."""
    settings: Any = {
        "damping": damping,
        "solver": solver,
        "iterations": iterations,
        "tol": tol,
        "max_iter": max_iter,
        "device": device,
    }
    with _working(file, output, plot):
        is_stored = not Path(file).exists() and any(matrix.name == file for matrix in mw.matrices())
        result = mw.pagerank(
            mw.matrix(file) if is_stored else file,
            personalization=_by_node(personalization, personalize),
            start=_by_node(start),
            directed=not undirected,
            reverse=reverse,
            columns=(source or 1, target or 2) if source or target else None,
            weight=None if unweighted else weight,
            self_links=self_links,
            repeated_links=repeated_links,
            nodes=_by_node(nodes),
            reading=reading.model_dump(exclude_unset=True),
            **settings,
        )
    if output:
        from mixwell.readers.writing import table_writer

        order, columns = (
            result.order(),
            {"node": result.nodes, "score": result.scores, "in_links": result.in_links},
        )
        with table_writer(output) as write:
            for first in range(0, len(order), _ROWS_AT_ONCE):
                write(
                    {
                        name: values[order[first : first + _ROWS_AT_ONCE]].tolist()
                        for name, values in columns.items()
                    }
                )
    best, facts = (
        result.top(top),
        {"nodes": len(result), "error_bound": result.history[-1], **_summary(result, plot)},
    )
    if json:
        return print_json(facts | {"top": [entry._asdict() for entry in best]})
    note(f"{len(result):,} nodes. {_ending(result)}; the L1 error is at most {result.history[-1]:.2g}.")
    rows = [(rank, str(node), score, links) for rank, (node, score, links) in enumerate(best, 1)]
    print_table(["rank", "node", "score", "in-links"], rows)
