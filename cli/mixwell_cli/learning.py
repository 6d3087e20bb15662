"""What train, predict and evaluate share."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from mixwell_cli.options import option
from mixwell_cli.output import note, progress_bar
from mixwell_cli.reading import listed
from mixwell_core.errors import Error

if TYPE_CHECKING:
    from mixwell.readers.examples import ExampleFile

PANEL = "Learn"
_FIGURE_SECONDS = 0.5
Model = Annotated[str, typer.Argument(help="The model's name.")]
LabelColumn = Annotated[
    str | None,
    option("label", "The label's column: a name, or a position from 1; -1 is the last.", metavar="COLUMN"),
]


@contextlib.contextmanager
def reading_progress(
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


@contextlib.contextmanager
def noting_absent(examples: "ExampleFile") -> Iterator[None]:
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
