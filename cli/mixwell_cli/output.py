"""What commands print: results to standard output, progress to standard error."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress
    from rich.table import Table


def plain(text: object) -> str:
    """Users' text, without the control characters that a terminal would obey."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in str(text)
    )


def note(message: str) -> None:
    print(plain(message), file=sys.stderr)


def print_json(result: Any) -> None:
    def fields(value: Any) -> Any:
        return dataclasses.asdict(value) if dataclasses.is_dataclass(type(value)) else value.model_dump()

    print(json.dumps(result, default=fields))


def _cell(value: object) -> str:
    return f"{value:,}" if type(value) is int else f"{value:.4g}" if type(value) is float else plain(value)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    cells = list(rows)
    result = Table(box=None, pad_edge=False)
    for position, column in enumerate(columns):
        is_numeric = any(type(row[position]) in (int, float) for row in cells)
        result.add_column(column, justify="right" if is_numeric else "left", overflow="fold")
    for row in cells:
        result.add_row(*(Text(_cell(value)) for value in row))
    return result


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console

    Console(width=None if sys.stdout.isatty() else 10_000).print(table(columns, rows))


def progress_bar() -> "Progress":
    """Shown only on a terminal. Tasks count rows."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,.0f} rows"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
