"""What a user may say about a file, where the reader would otherwise work it out."""

from typing import Annotated, Literal

import pydantic

from mixwell_core.spec import Settings

Format = Literal["csv", "jsonl", "parquet", "svmlight", "mtx"]


def _delimiter(value: object) -> object:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value) if isinstance(value, str) else value


def _several(value: object) -> object:
    return (value,) if isinstance(value, str | int) else value


Columns = Annotated[tuple[str | int, ...], pydantic.BeforeValidator(_several)]


class ReadOptions(Settings):
    format: Format | None = None  # "csv" is any table of delimited text
    encoding: str = "utf-8"
    delimiter: (
        Annotated[
            str, pydantic.StringConstraints(pattern=r"^[\t !#-~]$"), pydantic.BeforeValidator(_delimiter)
        ]
        | None
    ) = None
    header: bool | None = None
    comments: bool | None = None  # whether every line that starts with # or % is one
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None  # as for strptime
    missing: Annotated[tuple[str, ...], pydantic.BeforeValidator(_several)] | None = None
    text: Columns = ()  # never numbers or dates
    number: Columns = ()  # never text
    ignore: Columns = ()
    first_index: Annotated[int, pydantic.Field(ge=0, le=1)] = 0  # the svmlight index that is column 0
