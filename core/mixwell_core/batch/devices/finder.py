"""Whether a worker has a card, and whether a job is worth opening it."""

import functools
import importlib
import os
import threading
from typing import Any

from mixwell_core.errors import Conflict
from mixwell_core.spec import DeviceName

_OPENING_SECONDS = 2.0  # to import CuPy, start the driver and load kernels
_opening = threading.Lock()


@functools.cache
def _open() -> Any:
    """The process's card, or the reason why it has none."""
    try:
        return importlib.import_module("mixwell_core.batch.cuda.card").Card()
    except Exception as error:  # CuPy, the driver and the compiler each have errors of their own
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            return "CuPy is not installed: install mixwell[cuda13], or mixwell[cuda12] for an older driver"
        return f"CuPy finds no usable GPU: {' '.join(str(error).split())[:300]}"


os.register_at_fork(after_in_child=_open.cache_clear)  # a child cannot use its parent's card


class CardFinder:
    def __init__(self, setting: DeviceName) -> None:
        self._setting, self._forgone = setting, 0.0
        if setting == "cuda":
            self.require()

    def require(self) -> Any:
        if self._setting == "cpu":
            raise Conflict("the device cuda cannot be used: the worker was started with --device cpu")
        with _opening:
            card = _open()
        if isinstance(card, str):
            raise Conflict(f"the device cuda cannot be used: {card}")
        return card

    def is_worth_opening(self, saving: float) -> bool:
        """The card stays closed until the seconds that it would have saved repay opening it."""
        self._forgone += saving
        return self._forgone >= _OPENING_SECONDS or bool(_open.cache_info().currsize)
