"""Which workers run a job on their card."""

import math
from typing import Any

from mixwell_core.batch.registry import step
from mixwell_core.batch.run import Run
from mixwell_core.batch.worker import Here
from mixwell_core.errors import Conflict
from mixwell_core.spec import DeviceName

_BYTES_PER_SECOND = 4e9  # between ordinary memory and a card
_LEAST_SAVING = 0.05  # seconds


@step
def offer_card(here: Here, saving: float) -> dict[str, Any] | str:
    """The card's name and memory, or why it is not to be used."""
    if not here.worker.cards.is_worth_opening(saving):
        return "the job is too small"
    try:
        card = here.worker.cards.require()
    except Conflict as error:
        return str(error)
    return {"name": card.name, "memory": card.memory}


def _offers(run: Run, saving: float) -> dict[str, Any]:
    return dict(zip(run.workers, run.call([(w, offer_card, [saving]) for w in run.workers]), strict=True))


def require_card(run: Run) -> None:
    """Asked when a job is submitted. One that later loses its last card ends on the CPU."""
    offers = _offers(run, math.inf).values()
    if all(isinstance(offer, str) for offer in offers):
        raise Conflict("; ".join(dict.fromkeys(offers)))


def choose_devices(
    run: Run,
    device: DeviceName,
    core_seconds: float,
    moved: float,
    *,
    latency: float = 0,
    resident: float = 0,
) -> None:
    """Send the steps that follow to the workers' cards, as asked or where that should be quicker.

    The job would take one core `core_seconds`. On cards it moves `moved` bytes, loses `latency` seconds in small
    calls, and gains only if `resident` bytes can stay there.
    """
    cores = sum(capacity.threads for capacity in run.capacities)
    saving = core_seconds / cores - moved / len(run.workers) / _BYTES_PER_SECOND - latency
    if device == "cuda":
        saving, resident = math.inf, 0
    run.cards = {}
    if device != "cpu" and saving >= _LEAST_SAVING:
        run.cards = {
            worker: offer
            for worker, offer in _offers(run, saving).items()
            if isinstance(offer, dict) and offer["memory"] > resident / len(run.workers)
        }
