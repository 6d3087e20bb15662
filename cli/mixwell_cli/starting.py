"""Shortens the start of a command, which is most of its time on a small file."""

import gc
import importlib.abc
import logging
import sys


class _NoPandas(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the mixwell command does without pandas", name=name)


def start_quickly() -> None:
    sys.meta_path.insert(0, _NoPandas())  # Arrow imports it wherever it is installed
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # each full search would walk all that was imported


def note_compiling() -> None:
    """On standard error, so that the first run's wait has a reason."""
    log = logging.getLogger("mixwell_core.jit")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
