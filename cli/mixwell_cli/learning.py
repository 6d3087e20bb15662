"""The commands that bring files to online models: train, predict and evaluate."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mixwell_cli.options import Json, Output, connected, option
from mixwell_cli.output import note, plain, print_json, print_table, progress_bar
from mixwell_cli.reading import File, listed, note_columns, note_skipped, reads_files, treatment_of
from mixwell_core.errors import Conflict, Error, InvalidInput, NotFound

if TYPE_CHECKING:
    from mixwell import Classifier, Connection, Regressor
    from mixwell.readers.examples import Chunk, ExampleFile
    from mixwell.readers.options import ReadOptions
    from mixwell.reports import ModelInfo
    from mixwell_core.examples import Label

commands = typer.Typer()
_PANEL = "Learn"
_MANY_CLASSES = 200
_FIGURE_SECONDS = 0.5
Model = Annotated[str, typer.Argument(help="The model's name.")]
LabelColumn = Annotated[
    str | None,
    option("label", "The label's column: a name, or a position from 1; -1 is the last.", metavar="COLUMN"),
]


@contextlib.contextmanager
def _progress(
    description: str, examples: "ExampleFile", figure: Callable[[], str] = str
) -> Iterator[Callable[[int], None]]:
    """The number of rows is not known in advance, so it is estimated from the share of the file that was read."""
    with progress_bar() as bar:
        task, shown_at = bar.add_task(description, total=None), 0.0

        def advance(rows: int) -> None:
            nonlocal shown_at
            fraction = examples.fraction_read()
            bar.update(task, advance=rows, total=examples.rows_read / fraction if fraction else None)
            if not bar.disable and time.monotonic() > shown_at + _FIGURE_SECONDS:
                with contextlib.suppress(Error):
                    bar.update(task, description=f"{description} {figure()}")
                shown_at = time.monotonic()

        yield advance


def _running_figure(info: "ModelInfo") -> str:
    if info.accuracy is not None:
        return f"(running accuracy {info.accuracy:.1%})"
    return "" if info.mean_absolute_error is None else f"(running MAE {info.mean_absolute_error:.4g})"


@commands.command(rich_help_panel=_PANEL)
@connected
@reads_files
def train(
    reading: "ReadOptions",
    mw: "Connection",
    model: Model,
    file: File,
    label: LabelColumn = None,
    regression: Annotated[
        bool | None,
        typer.Option(
            "--regression/--classification",
            help="What a new model predicts: a number, or by default a label.",
            envvar="MIXWELL_REGRESSION",
            show_default=False,
        ),
    ] = None,
    method: Annotated[
        str | None, option("method", "perceptron, pa, pa1, pa2, cw, nherd, or by default arow.")
    ] = None,
    c: Annotated[float | None, option("c", "How far one example may move the model.")] = None,
    features: Annotated[
        str | None, option("features", "auto, raw, or feature rules as JSON or a JSON file.", metavar="RULES")
    ] = None,
    config: Annotated[str | None, option("config", "A Jubatus configuration file.", metavar="FILE")] = None,
    weight: Annotated[
        str | None, option("weight", "A column that says how many times each row counts.", metavar="COLUMN")
    ] = None,
    shuffle: Annotated[
        bool | None,
        typer.Option(
            "--shuffle/--no-shuffle",
            help="Learn the rows in a random order. By default, only if they are sorted by their label.",
            envvar="MIXWELL_SHUFFLE",
            show_default=False,
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Teach a model the rows of a file. It is created if need be."""
    from mixwell.readers.examples import ExampleFile
    from mixwell.readers.fields import idle_names
    from mixwell.settings import model_spec

    started = time.perf_counter()
    try:
        info = mw.model(model).info()
    except NotFound:
        info = None
    is_regressor = bool(info and info.spec.kind == "regressor") if regression is None else regression
    settings: dict[str, Any] = {"method": method, "c": c, "features": features, "config": config}
    spec = model_spec("regressor" if is_regressor else "classifier", settings)
    if info:
        spec.check_reopens(model, info.spec)
    with ExampleFile(file, label, model=info or spec, weight=weight, options=reading) as examples:
        chunks = examples.chunks()
        first = next(chunks)  # a file that cannot be read creates no model
        if info is None and regression is None:
            _check_classes(first)
        handle = (mw.regressor if is_regressor else mw.classifier)(model, **settings)
        if examples.table:
            note_columns(examples.table, examples.label, examples.weight)
        with _noting_absent(examples):
            rows = _learn(handle, examples, itertools.chain([first], chunks), shuffle)
    note_skipped(examples.table)
    mixed = handle.mix()
    seconds = time.perf_counter() - started
    if mixed.absent_workers:
        note(f"These workers are down, and may hold unmixed batches: {listed(mixed.absent_workers)}.")
    info = handle.info()
    if idle := idle_names(info, examples.table.names if examples.table else ()):
        note(f"The feature rules name fields that no row has had: {listed(idle)}.")
    if json:
        columns = treatment_of(examples.table, examples.label, examples.weight) if examples.table else {}
        return print_json(
            {
                "model": model,
                "rows": rows,
                "seconds": seconds,
                "examples": mixed.examples,
                "labels": info.labels,
                "running_accuracy": info.accuracy,
                "running_mae": info.mean_absolute_error,
                "columns": columns,
            }
        )
    known = "" if is_regressor else f" of {len(info.labels):,} labels"
    seen = f"{mixed.examples:,} examples{known} {_running_figure(info)}".rstrip()
    print(f"Learnt {rows:,} rows in {seconds:.1f} s. {plain(model)} has now seen {seen}.")


def _check_classes(first: "Chunk") -> None:
    from mixwell.readers.cells import looks_numeric

    labels = set(first.y)
    if len(labels) > max(_MANY_CLASSES, first.rows // 20) and all(
        looks_numeric(str(label)) for label in labels
    ):
        raise InvalidInput(
            f"the first {first.rows:,} rows have {len(labels):,} different numbers as labels; "
            "say --regression to predict a number, or --classification if each is a class"
        )


def _learn(
    handle: "Classifier | Regressor", examples: "ExampleFile", chunks: Iterator["Chunk"], shuffle: bool | None
) -> int:
    from mixwell.readers import shuffling

    learnt, order = 0, ""

    def on_shuffle(is_last: bool) -> None:
        nonlocal order
        if not order:
            why = "" if shuffle else ", because they are sorted by their label (--no-shuffle keeps the order)"
            note(f"Shuffling the rows{why}.")
            if not is_last:
                size = f"{shuffling.BUFFER_BYTES >> 20} MiB"
                note(f"Only {size} are shuffled at a time. For a better model, shuffle the whole file first.")
        order = " in the shuffled order"

    if shuffle is not False:
        chunks = shuffling.in_learning_order(examples, chunks, bool(shuffle), on_shuffle)
    with _progress(f"Training {handle.name}", examples, lambda: _running_figure(handle.info())) as advance:

        def on_progress(rows: int) -> None:
            nonlocal learnt
            learnt += rows
            advance(rows)

        try:
            return handle.train_stream((chunk[:3] for chunk in chunks), on_progress)
        except Error as error:
            failure = error
        except KeyboardInterrupt:
            note(
                f"Stopped. The first {learnt:,} rows{order} were learnt, and perhaps the few batches under way."
            )
            raise
    if not learnt:
        raise failure
    with contextlib.suppress(Error):
        handle.mix()
    # The reader fails only between two buffers, when all of the file's earlier rows are learnt.
    order = "" if str(failure).startswith(examples.source.name) else order
    raise type(failure)(f"{failure}. Rows count from 0{order}, and a header, comment or empty line is no row")


@contextlib.contextmanager
def _noting_absent(examples: "ExampleFile") -> Iterator[None]:
    """Before the rows are read; but JSON Lines may bring a field in its last line."""

    def note_absent() -> None:
        if absent := examples.absent_fields():
            note(f"{examples.source.name} lacks fields that the model learnt from: {listed(absent)}.")

    if field := examples.guessed_field():
        note(
            f"The first line of {examples.source.name} counts as a row. "
            f"If it is a header, name the column {field!r} there; if not, --no-header spares this note."
        )
    if examples.source.format != "jsonl":
        note_absent()
    yield
    if examples.source.format == "jsonl":
        note_absent()


def _trained(mw: "Connection", model: str) -> tuple["Classifier | Regressor", "ModelInfo"]:
    handle = mw.model(model)
    info = handle.info()
    if not (info.examples or info.features):
        raise Conflict(f"the model {model!r} has learnt nothing yet; train it first")
    return handle, info


@commands.command(rich_help_panel=_PANEL)
@connected
@reads_files
def predict(
    reading: "ReadOptions",
    mw: "Connection",
    model: Model,
    file: File,
    output: Output = None,
    label: Annotated[
        str | None,
        option("label", "A column of labels to leave out, in a file without a header.", metavar="COLUMN"),
    ] = None,
    keep: Annotated[
        list[str] | None, option("keep", "Copy this column to the result. Repeatable.", metavar="COLUMN")
    ] = None,
    probabilities: Annotated[bool, option("probabilities", "Add each label's probability.")] = False,
    json: Annotated[bool, option("json", "Write JSON Lines instead of CSV.")] = False,
) -> None:
    """Write a prediction for each row of a file."""
    from pathlib import Path

    from mixwell.readers.examples import ExampleFile
    from mixwell.readers.writing import table_writer

    if output and output.exists() and Path(file).exists() and output.samefile(file):
        raise InvalidInput(f"{output} is the file to read; write the predictions to another")
    handle, info = _trained(mw, model)
    if probabilities and info.spec.kind == "regressor":
        raise InvalidInput(f"--probabilities needs a classifier, but {model!r} is a regressor")
    with (
        ExampleFile(file, label, model=info, purpose="predict", keep=keep or (), options=reading) as examples,
        table_writer(output, as_json=json) as write,
        _noting_absent(examples),
        _progress(f"Predicting with {model}", examples) as advance,
    ):
        for chunk in examples.chunks():
            answers = _answers(handle, chunk.X, info.labels if probabilities else None)
            if taken := chunk.kept.keys() & answers.keys():
                raise InvalidInput(f"--keep cannot copy the column {taken.pop()!r}, which the result has too")
            write(chunk.kept | answers)
            advance(chunk.rows)
    note_skipped(examples.table)
    if output:
        note(f"Wrote {examples.rows_read:,} predictions to {output}.")


def _answers(handle: Any, X: Any, labels: "list[Label] | None") -> dict[str, list[Any]]:
    """With the probabilities of the `labels`, which stay the same while the model may learn others."""
    import numpy as np

    from mixwell.readers.labels import spelling

    if labels is None:
        return {"prediction": handle.predict(X).tolist()}
    found = handle.predict_proba(X)
    columns = dict(zip(found.labels, found.values.round(6).T.tolist(), strict=True))
    best = np.array(found.labels, object)[found.values.argmax(axis=1)]
    absent = [0.0] * len(found)
    return {"prediction": best.tolist()} | {
        f"p({spelling(label)})": columns.get(label, absent) for label in labels
    }


@commands.command(rich_help_panel=_PANEL)
@connected
@reads_files
def evaluate(
    reading: "ReadOptions",
    mw: "Connection",
    model: Model,
    file: File,
    label: LabelColumn = None,
    json: Json = False,
) -> None:
    """Score a model on a labelled file, without learning from it."""
    from mixwell.metrics import ClassifierMetrics, RegressorMetrics
    from mixwell.readers.examples import ExampleFile
    from mixwell.readers.labels import spelling

    handle, info = _trained(mw, model)
    metrics = RegressorMetrics() if info.spec.kind == "regressor" else ClassifierMetrics()
    with (
        ExampleFile(file, label, model=info, purpose="evaluate", options=reading) as examples,
        _noting_absent(examples),
        _progress(f"Evaluating {model}", examples) as advance,
    ):
        for chunk in examples.chunks():
            metrics.add(chunk.y, handle.predict(chunk.X))
            advance(chunk.rows)
    note_skipped(examples.table)
    result = metrics.result()
    labels, known = result.get("labels", []), set(info.labels)
    if unknown := [spelling(entry["label"]) for entry in labels if entry["label"] not in known]:
        note(f"The model has never seen these labels: {listed(unknown)}.")
    if json:
        return print_json(result)
    if labels:
        scores = "precision", "recall", "f1"
        print_table(
            ["label", *scores, "rows"],
            [
                [spelling(entry["label"]), *(_share(entry[key]) for key in scores), entry["rows"]]
                for entry in labels
            ],
        )
        print(f"\nAccuracy {result['accuracy']:.2%} on {result['rows']:,} rows.")
    else:
        r2 = "undefined" if result["r2"] is None else f"{result['r2']:.4f}"
        print(f"R2 {r2}, RMSE {result['rmse']:.6g}, MAE {result['mae']:.6g} on {result['rows']:,} rows.")


def _share(value: float | None) -> str:
    return "     -" if value is None else f"{value:6.1%}"
