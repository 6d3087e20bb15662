"""`mixwell train`: a file becomes lessons for an online model."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mixwell_cli.learning import PANEL, LabelColumn, Model, noting_absent, reading_progress
from mixwell_cli.options import Json, connected, option
from mixwell_cli.output import note, plain, print_json
from mixwell_cli.reading import File, listed, note_columns, note_skipped, reads_files, treatment_of
from mixwell_core.errors import Error, InvalidInput, NotFound

if TYPE_CHECKING:
    from mixwell import Classifier, Connection, Regressor
    from mixwell.readers.examples import Chunk, ExampleFile
    from mixwell.readers.options import ReadOptions
    from mixwell.reports import ModelInfo

commands = typer.Typer()
_MANY_CLASSES = 200


def _running_figure(info: "ModelInfo") -> str:
    if info.accuracy is not None:
        return f"(running accuracy {info.accuracy:.1%})"
    return "" if info.mean_absolute_error is None else f"(running MAE {info.mean_absolute_error:.4g})"


@commands.command(rich_help_panel=PANEL)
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
        with noting_absent(examples):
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
    with reading_progress(
        f"Training {handle.name}", examples, lambda: _running_figure(handle.info())
    ) as advance:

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
