"""Start-up."""

import sys

from benchmarks.cases import COMMAND, Call, Case
from benchmarks.harness import run_process, scratch
from tests.processes import MIXWELL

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
        cause="typer builds every command, and rich draws the help",
    )


def first_demo(_):
    return Call(lambda: run_process(*MIXWELL, "demo", NUMBA_CACHE_DIR=str(scratch("kernels"))), least_runs=1)


def demo(feature, ours):
    return Case(feature, (None, 1, None), "process", int, lambda at, _: ours(at), interfaces=(COMMAND,))


CASES = [
    start("`import mixwell`", lambda at: python("import mixwell")),
    start("`mixwell --help`", lambda at: Call(lambda: at.command("--help"), least_runs=5)),
    demo("The first demo, which compiles (limit 60 s)", first_demo),
    demo("A later demo (limit 10 s)", lambda at: lambda: at.command("demo")),
]
