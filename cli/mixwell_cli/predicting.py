"""`mixwell predict` and `evaluate`: an online model answers the rows of a file."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from mixwell_cli.learning import PANEL, LabelColumn, Model, noting_absent, reading_progress
from mixwell_cli.options import Json, Output, connected, option
from mixwell_cli.output import note, print_json, print_table
from mixwell_cli.reading import File, listed, note_skipped, reads_files
from mixwell_core.errors import Conflict, InvalidInput

if TYPE_CHECKING:
    from mixwell import Classifier, Connection, Regressor
    from mixwell.readers.options import ReadOptions
    from mixwell.reports import ModelInfo
    from mixwell_core.examples import Label

commands = typer.Typer()


def _trained(mw: "Connection", model: str) -> tuple["Classifier | Regressor", "ModelInfo"]:
    handle = mw.model(model)
    info = handle.info()
    if not (info.examples or info.features):
        raise Conflict(f"the model {model!r} has learnt nothing yet; train it first")
    return handle, info


@commands.command(rich_help_panel=PANEL)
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
        noting_absent(examples),
        reading_progress(f"Predicting with {model}", examples) as advance,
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


@commands.command(rich_help_panel=PANEL)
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
        noting_absent(examples),
        reading_progress(f"Evaluating {model}", examples) as advance,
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
