"""The steps by which a coordinator looks after what workers keep between jobs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mixwell_core.batch.blocks import Csr
from mixwell_core.batch.registry import step
from mixwell_core.batch.worker import Here


@step
def inventory(here: Here) -> list[str]:
    return here.worker.keys()


@step
def discard(here: Here, owner: str, spared: Sequence[str]) -> None:
    """Drop all that a job or an upload has left, but for these keys."""
    for key in set(here.worker.keys()).difference(spared):
        if key.startswith(f"{owner}."):
            here.worker.drop(key)


@step
def hold(here: Here, value: Any, key: str, durable: bool) -> None:
    """Keep another worker's value under the same key, or this one's own on disk as well."""
    if isinstance(value, Csr) and key not in here.worker.values:
        value = replace(value, data=here.memory.ones_shared(value.data))
    here.worker.values[key] = value
    if durable and here.worker.files and key not in here.worker.files.keys:
        here.worker.files.write(key, value)
