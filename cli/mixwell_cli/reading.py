"""The options that say how to read a file, and the account of how it was read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mixwell_cli.options import option, with_options_of
from mixwell_cli.output import note

if TYPE_CHECKING:
    from mixwell.readers.options import ReadOptions
    from mixwell.readers.table import Table

File = Annotated[
    str,
    typer.Argument(help="CSV, TSV, JSON Lines, Parquet or svmlight, gzipped or not; - is standard input."),
]
_LISTED = 12


def _option(name: str, help: str, **more: Any) -> Any:
    return option(name, help, rich_help_panel="Reading files", show_default=False, **more)


def _switch(name: str, help: str) -> Any:
    return typer.Option(
        f"--{name}/--no-{name}",
        help=help,
        envvar=f"MIXWELL_{name.upper()}",
        rich_help_panel="Reading files",
        show_default=False,
    )


def _read_options(
    format: Annotated[str | None, _option("format", "csv, jsonl, parquet, svmlight or mtx.")] = None,
    encoding: Annotated[str | None, _option("encoding", "If not UTF-8: cp1252, utf-16, shift_jis …")] = None,
    delimiter: Annotated[str | None, _option("delimiter", "One character, `tab` or `space`.")] = None,
    header: Annotated[bool | None, _switch("header", "Whether the first row names the columns.")] = None,
    comments: Annotated[
        bool | None, _switch("comments", "Whether a line that starts with # is a comment.")
    ] = None,
    decimal: Annotated[str | None, _option("decimal", "The decimal mark: . or ,")] = None,
    date_format: Annotated[str | None, _option("date-format", "Such as %d/%m/%Y.")] = None,
    missing: Annotated[
        list[str] | None, _option("missing", "A text that means no value. Repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None, _option("text", "Read this column as text. Repeatable.", metavar="COLUMN")
    ] = None,
    number: Annotated[
        list[str] | None, _option("number", "Read this column as numbers. Repeatable.", metavar="COLUMN")
    ] = None,
    ignore: Annotated[
        list[str] | None, _option("ignore", "Leave this column out. Repeatable.", metavar="COLUMN")
    ] = None,
    first_index: Annotated[
        int | None, _option("first-index", "The svmlight index of column 0: 0 or 1.")
    ] = None,
) -> "ReadOptions":
    given = dict(locals())
    from mixwell.readers.options import ReadOptions

    return ReadOptions.of(**given)


# Goes below `connected`: the command gets a ReadOptions first, then the connection.
reads_files: Callable[..., Any] = with_options_of(_read_options)


def treatment_of(table: "Table", label: str | None = None, weight: str | None = None) -> dict[str, str]:
    roles = {name: role for name, role in ((label, "label"), (weight, "weight")) if name}
    return table.treatment | roles


def note_columns(table: "Table", label: str | None = None, weight: str | None = None) -> None:
    groups: dict[str, list[str]] = {}
    for name, treatment in treatment_of(table, label, weight).items():
        groups.setdefault(treatment, []).append(name)
    note(f"Columns of {table.source.name}{'' if table.has_header else ', which has no header'}:")
    commonest = max(groups.values(), key=len, default=[])
    # Only one list is cut short, so that every column is accounted for.
    for treatment, names in groups.items():
        note(f"  {treatment}: {listed(names) if names is commonest else ', '.join(names)}")


def note_skipped(table: "Table | None") -> None:
    for what, count in (table.skipped if table else {}).items():
        lines = "line" if count == 1 else "lines"
        note(
            f"Skipped {count:,} {lines} above the table."
            if what == "title"
            else f"Skipped {count:,} {what} {lines}."
        )


def listed(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + (
        f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    )
