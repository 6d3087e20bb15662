"""The `mixwell` command. Its modules import what they need inside their commands, so that --help is quick."""

import atexit
import gc
import io
import os
import sys

import typer

from mixwell_cli import admin, batch, daemons, demo, iterative, predicting, training
from mixwell_cli.output import note
from mixwell_cli.starting import start_quickly
from mixwell_core.errors import Error

app = typer.Typer(
    help="Learn from a stream while answering, on any number of servers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would show local variables, tokens among them
)
for module in training, predicting, batch, iterative, demo, daemons, admin:
    app.add_typer(module.commands)


def run() -> None:
    start_quickly()
    atexit.register(gc.freeze)  # a last search for garbage would only delay the exit
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # every fault that matters arrives as an error
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for labels that the terminal's encoding lacks
    try:
        app(prog_name="mixwell")
    except Error as error:
        note(f"Error: {error}")
        sys.exit(1)
