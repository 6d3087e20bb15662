"""Start-up."""

import sys

from benchmarks.cases import COMMAND, Call, Case
from benchmarks.harness import run_process

PEERS = ["numpy", "grpcio"]


def python(program):
    return Call(lambda: run_process(sys.executable, "-c", program), least_runs=5)


def start(feature, ours):
    return Case(
        feature,
        sizes=(None, 1, None),
        unit="process",
        make=int,
        ours=lambda at, _: ours(at),
        peers={"`import numpy, grpc`": lambda _: python("import numpy, grpc")},
        interfaces=(COMMAND,),
        target=0.5,
        cause="typer and rich load to draw the help",
    )


CASES = [
    start("`import mixwell`", lambda at: python("import mixwell")),
    start("`mixwell --help`", lambda at: Call(lambda: at.command("--help"), least_runs=5)),
]
