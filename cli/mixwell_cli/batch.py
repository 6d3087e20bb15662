"""The commands for matrices and their jobs: multiply, similarity, generate, jobs and matrices."""

import dataclasses
import glob
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mixwell_cli.options import Device, Json, connected, option
from mixwell_cli.output import note, print_json, print_table
from mixwell_cli.reading import reads_files
from mixwell_core.errors import AlreadyExists, InvalidInput

if TYPE_CHECKING:
    from mixwell import Connection, Matrix
    from mixwell.batch.reports import JobInfo
    from mixwell.readers.options import ReadOptions

commands = typer.Typer()
_PANEL = "Batch jobs"
_SOURCES = "Matrix Market, .npy, .npz, `row column value` lines, a table of numbers, a glob, or a stored matrix's name"
Target = Annotated[
    Path | None,
    option("output", "Write the matrix as .mtx, .npy, .npz, or else `row column value` lines.", "-o"),
]
Name = Annotated[str | None, option("name", "Store the matrix under this name.")]
Replace = Annotated[bool, option("replace", "Replace a stored matrix of that name.")]
Layout = Annotated[
    str | None, option("layout", "Of a text file, where that is unclear: elements, dense or documents.")
]
Column = Annotated[str | None, option("column", "The column of a table that holds the documents.")]
MinDf = Annotated[int | None, option("min-df", "Of documents: keep the words that so many of them have.")]
MaxFeatures = Annotated[
    int | None, option("max-features", "Of documents: keep so many of the commonest words.")
]


def operand(
    mw: "Connection", given: str, reading: "ReadOptions", layout: str | None, column: str | None = None
) -> Any:
    """A file's content or, if there is no such file, the stored matrix of that name."""
    from mixwell.batch import files

    if given != "-" and not Path(given).exists() and not glob.glob(given) and given in _names(mw):
        return mw.matrix(given)
    return files.read(given, layout=layout, column=column, **reading.model_dump(exclude_unset=True))


def _names(mw: "Connection") -> set[str | None]:
    return {matrix.name for matrix in mw.matrices()}


def _check_targets(mw: "Connection", output: Path | None, name: str | None, replace: bool) -> None:
    """Before the work is done, rather than after."""
    from mixwell.batch.writing import check_target

    if output:
        check_target(output)
    if name and not replace and name in _names(mw):
        raise AlreadyExists(f"there is a matrix {name!r} already; add --replace to replace it")


def _deliver(matrix: "Matrix", output: Path | None, name: str | None, replace: bool) -> dict[str, Any]:
    """Store and write the result, and tell what it cost."""
    if name:
        matrix.keep(name, replace=replace)
    if output:
        matrix.save(output)
    job = matrix.job
    assert job is not None
    places = " and ".join([f"written to {output}"] * bool(output) + [f"stored as {name}"] * bool(name))
    note(
        f"{matrix.shape[0]:,} × {matrix.shape[1]:,}, {matrix.nnz:,} entries{', ' + places if places else ''}."
    )
    if job.kind != "generate":
        note(
            f"It took {job.seconds:.3f} s: partition {job.partition_seconds:.3f} s, "
            f"summation {job.summation_seconds:.3f} s, {job.bytes_moved:,} bytes moved."
        )
    return {"shape": matrix.shape, "nnz": matrix.nnz, "dtype": matrix.dtype.name, **dataclasses.asdict(job)}


def _finish(matrix: "Matrix", output: Path | None, name: str | None, replace: bool, json: bool) -> None:
    from mixwell.batch.writing import write_elements

    facts = _deliver(matrix, output, name, replace)
    if json:
        print_json(facts)
    elif not (output or name):
        write_elements(sys.stdout.buffer, matrix)


def _schema(text: str | None) -> Any:
    try:
        return text and tuple(map(int, text.strip("() ").replace("x", ",").replace(",", " ").split()))
    except ValueError:
        raise InvalidInput(f"--schema takes three whole numbers, such as 20,6,20, not {text!r}") from None


def _density(text: str | None) -> float | None:
    try:
        base, _, power = (text or "").replace("**", "^").partition("^")
        return None if text is None else float(float(base) ** float(power or 1))
    except (ValueError, TypeError, ArithmeticError):
        raise InvalidInput(f"--density takes a number such as 0.01 or 2^-7, not {text!r}") from None


@commands.command(rich_help_panel=_PANEL)
@connected
@reads_files
def multiply(
    reading: "ReadOptions",
    mw: "Connection",
    a: Annotated[str, typer.Argument(help=f"{_SOURCES}.")],
    b: Annotated[str, typer.Argument(help="Likewise.")],
    output: Target = None,
    name: Name = None,
    replace: Replace = False,
    strategy: Annotated[
        str | None, option("strategy", "block, outer or broadcast; else the planner's.")
    ] = None,
    schema: Annotated[
        str | None, option("schema", "Cut A into m × n blocks, B into n × k.", metavar="M,N,K")
    ] = None,
    placement: Annotated[str | None, option("placement", "Of the block products: row or hash.")] = None,
    fan_out: Annotated[
        int | None, option("fan-out", "The most copies of a block that a worker sends; 4.")
    ] = None,
    explain: Annotated[
        bool, option("explain", "Show the plan. Multiply only if told where to put the result.")
    ] = False,
    device: Device = "auto",
    layout: Layout = None,
    json: Json = False,
) -> None:
    """Multiply two matrices."""
    from mixwell_core.batch.options import MultiplyOptions

    settings: Any = {
        "strategy": strategy,
        "schema": _schema(schema),
        "placement": placement,
        "fan_out": fan_out,
        "device": device,
    }
    MultiplyOptions.of(**settings)
    _check_targets(mw, output, name, replace)
    left = operand(mw, a, reading, layout)
    right = left if a == b else operand(mw, b, reading, layout)
    if explain and not (output or name):
        return (print_json if json else print)(mw.multiply(left, right, explain=True, **settings))
    product = mw.multiply(left, right, **settings)
    if explain and not json:
        print(product.job.plan)
    _finish(product, output, name, replace, json)


@commands.command(rich_help_panel=_PANEL)
@connected
@reads_files
def similarity(
    reading: "ReadOptions",
    mw: "Connection",
    file: Annotated[
        str, typer.Argument(help=f"Documents, one a line or in a table's column; or {_SOURCES}.")
    ],
    other: Annotated[str | None, option("other", "Find the neighbours among the rows of this file.")] = None,
    output: Target = None,
    name: Name = None,
    replace: Replace = False,
    metric: Annotated[str, option("metric", "cosine, dot or euclidean.")] = "cosine",
    top_k: Annotated[
        int | None, option("top-k", "Neighbours for each row; 10 unless a bound or --all is given.", "-k")
    ] = None,
    min_score: Annotated[float | None, option("min-score", "Only pairs with at least this score.")] = None,
    max_distance: Annotated[
        float | None, option("max-distance", "For euclidean: only pairs this near.")
    ] = None,
    all: Annotated[bool, option("all", "All pairs.")] = False,
    limit: Annotated[int | None, option("limit", "Print only so many of the best pairs.", min=0)] = None,
    device: Device = "auto",
    layout: Layout = None,
    column: Column = None,
    min_df: MinDf = None,
    max_features: MaxFeatures = None,
    json: Json = False,
) -> None:
    """Find each row's nearest rows. Without -o, print the pairs, best first; rows count from 0."""
    from mixwell.batch.writing import write_lines
    from mixwell_core.batch.options import SimilarityOptions

    if all and top_k is not None:
        raise InvalidInput("give either --all or --top-k")
    if not all and top_k is None and min_score is None and max_distance is None:
        top_k = 10
    settings: Any = {"metric": metric, "top_k": top_k, "min_score": min_score, "max_distance": max_distance}
    settings["device"] = device
    SimilarityOptions.of(**settings)
    _check_targets(mw, output, name, replace)
    sets = [operand(mw, given, reading, layout, column) for given in (file, other) if given]
    found = mw.similarity(*sets, min_df=min_df, max_features=max_features, **settings)
    facts = _deliver(found, output, name, replace)
    if json:
        print_json(facts if output or name else facts | {"pairs": found.pairs(limit)})
    elif not (output or name):
        write_lines(sys.stdout.buffer, *found.pair_arrays(limit))


@commands.command(rich_help_panel=_PANEL)
@connected
def generate(
    mw: "Connection",
    rows: int,
    cols: int,
    output: Target = None,
    name: Name = None,
    replace: Replace = False,
    density: Annotated[
        str | None, option("density", "Such as 0.01 or 2^-7. Without it, the matrix is dense.")
    ] = None,
    seed: Annotated[int, option("seed", "The same seed gives the same matrix on any cluster.")] = 0,
    dtype: Annotated[str, option("dtype", "float64 or float32.")] = "float64",
    json: Json = False,
) -> None:
    """Make a random matrix, with values in (0, 1]."""
    _check_targets(mw, output, name, replace)
    _finish(mw.generate(rows, cols, _density(density), seed=seed, dtype=dtype), output, name, replace, json)


def print_jobs(listed: "list[JobInfo]") -> None:
    print_table(
        ["job", "kind", "state", "done", "seconds", "partition", "summation", "bytes moved", ""],
        [
            (
                *(job.id, job.kind, job.state, f"{job.fraction:.0%}", round(job.seconds, 3)),
                *(round(job.partition_seconds, 3), round(job.summation_seconds, 3), job.bytes_moved),
                job.error or job.activity,
            )
            for job in listed
        ],
    )


@commands.command(rich_help_panel="Manage")
@connected
def jobs(
    mw: "Connection",
    cancel: Annotated[str | None, option("cancel", "Stop this job.", metavar="ID")] = None,
    json: Json = False,
) -> None:
    """List the jobs that are running or have ended lately."""
    if cancel and not mw.job(cancel).cancel():
        note(f"Job {cancel} had ended already.")
    (print_json if json else print_jobs)([job for job in mw.jobs() if cancel in (None, job.id)])


@commands.command(rich_help_panel="Manage")
@connected
def matrices(
    mw: "Connection",
    delete: Annotated[str | None, option("delete", "Delete this stored matrix.", metavar="NAME")] = None,
    json: Json = False,
) -> None:
    """List the matrices that the workers hold."""
    from rich.filesize import decimal

    if delete:
        mw.matrix(delete).delete()
        return note(f"Deleted {delete}.")
    if json:
        return print_json(mw.matrices())
    print_table(
        ["matrix", "rows", "columns", "entries", "type", "size", "copies"],
        [
            (
                m.name or f"({m.id[:8]})",
                *m.shape,
                m.nnz,
                "sparse " * m.sparse + m.dtype,
                decimal(m.nbytes),
                m.copies,
            )
            for m in mw.matrices()
        ],
    )
