"""Shortens the start of a command, which is most of its time on a small file."""

import gc
import importlib.abc
import logging
import sys
from collections.abc import Callable


class _NoPandas(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the mixwell command does without pandas", name=name)


def start_quickly() -> None:
    sys.meta_path.insert(0, _NoPandas())  # Arrow imports it wherever it is installed
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # each full search would walk all that was imported


def on_compiling(react: Callable[[str], object]) -> None:
    """`react` gets a sentence for the user when the first kernel is not found in numba's cache."""
    log = logging.getLogger("mixwell_core.jit")  # importing that module would load numba
    log.setLevel(logging.INFO)
    log.addFilter(lambda record: bool(react(record.getMessage())))
