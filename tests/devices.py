"""The devices that this machine has. Tests that are enrolled for `cuda` do not exist without a card."""

import contextlib
import functools
import gc

from mixwell_core.batch.devices.finder import CardFinder
from mixwell_core.errors import Conflict


@functools.cache
def card():
    with contextlib.suppress(Conflict):
        return CardFinder("auto").require()
    return None


@contextlib.contextmanager
def card_memory(nbytes):
    gc.collect()  # the blocks of earlier tests
    whole, card().memory = card().memory, nbytes
    try:
        yield
    finally:
        card().memory = whole
