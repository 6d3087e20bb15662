"""Whole commands on a file, from the start of the process to its end.

Vowpal Wabbit gets its own format, with the text already cut into words, and runs from its Python package.
"""

import functools
import json
import sys

import numpy as np

from benchmarks import file_inputs as inputs
from benchmarks.cases import COMMAND, Call, Case
from benchmarks.harness import run_process, scratch

PEERS = ["vowpalwabbit"]
_LEARNT_ROWS = 5000  # by the models that predict


def wabbit(arguments):
    run_process(sys.executable, "-c", f"import vowpalwabbit; vowpalwabbit.Workspace({arguments!r}).finish()")


def as_wabbit(table):
    names = [name for name in table.column_names if name != "label"]
    parts = [part for name in names for part in (" " if name == "text" else f" {name}:", table[name])]
    return inputs.lines_file(inputs.spelt(table["label"], " |", *parts).combine_chunks(), "rows.vw")


class Files:
    """Rows in both formats, and each side's model of other rows like them."""

    def __init__(self, make, suffix, wabbit_options, rows):
        whole = make(_LEARNT_ROWS + rows)
        self._learnt, self._suffix, table = whole[:_LEARNT_ROWS], suffix, whole[_LEARNT_ROWS:]
        self.ours, self.theirs = inputs.table_file(table, suffix), as_wabbit(table)
        self.labels, self.wabbit_options = table["label"].to_numpy(), f"--quiet {wabbit_options}"

    def our_model(self, at):
        folder = scratch("data")
        at.command(
            "train", "m", inputs.table_file(self._learnt, self._suffix), "--label=label", data_dir=folder
        )
        return folder

    def their_model(self):
        wabbit(f"-d {as_wabbit(self._learnt)} {self.wabbit_options} -f {(model := scratch('model'))}")
        return model

    def accuracy(self, predictions, header_lines):
        return f"{np.mean(np.loadtxt(predictions, skiprows=header_lines) == self.labels):.1%}"


def train(at, files):
    return lambda: at.command("train", "m", files.ours, "--label=label")


def wabbit_train(files):
    return lambda: wabbit(f"-d {files.theirs} {files.wabbit_options} -f {scratch('model')}")


def predict(at, files):
    folder, output = files.our_model(at), scratch("out.csv")
    return Call(
        lambda: at.command("predict", "m", files.ours, "-o", output, data_dir=folder),
        quality=lambda _: files.accuracy(output, 1),
    )


def wabbit_predict(files):
    model, output = files.their_model(), scratch("out")
    return Call(
        lambda: wabbit(f"-d {files.theirs} --quiet -t -i {model} -p {output}"),
        quality=lambda _: files.accuracy(output, 0),
    )


def evaluate(at, files):
    folder = files.our_model(at)
    return Call(
        lambda: at.command("evaluate", "m", files.ours, "--label=label", "--json", data_dir=folder),
        quality=lambda printed: f"{json.loads(printed)['accuracy']:.1%}",
    )


def wabbit_evaluate(files):
    model = files.their_model()
    return lambda: wabbit(f"-d {files.theirs} --quiet -t -i {model}")


_plain_posts = functools.partial(inputs.posts, punctuated=False)
POSTS = (
    "posts in JSON Lines",
    10_000,
    functools.partial(Files, _plain_posts, "jsonl", f"--oaa {inputs.TOPICS}"),
)
NUMBERS = "32 numbers in CSV", 50_000, functools.partial(Files, inputs.numbers, "csv", "--binary")


def command(ours, theirs, what, usual, make):
    return Case(
        f"`{ours.__name__}`, {what}",
        sizes=(100, usual, 10 * usual),
        unit="rows",
        make=make,
        ours=ours,
        peers={"VW": theirs},
        interfaces=(COMMAND,),
        cause="A second of start-up: importing numba, Arrow, pydantic and gRPC, and loading the kernels",
    )


CASES = [
    command(train, wabbit_train, *POSTS),
    command(predict, wabbit_predict, *POSTS),
    command(evaluate, wabbit_evaluate, *POSTS),
    command(train, wabbit_train, *NUMBERS),
    command(predict, wabbit_predict, *NUMBERS),
]
