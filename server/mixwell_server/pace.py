"""When a replica asks to be mixed."""

import time
from collections.abc import Callable
from typing import TypeVar

from mixwell_core.priority import MIXES, behind_calls
from mixwell_server.replica import Replica

# After a mix, a worker waits this many times the processor time that it cost, which keeps mixing under 15%.
_REST_FACTOR = 12
_LEAST_REST_SECONDS = 0.1
_ASK_AGAIN_SECONDS = 0.5
Result = TypeVar("Result")


class Pace:
    def __init__(self) -> None:
        self.spent_seconds = 0.0
        self._unmixed_since: float | None = None
        self._quiet_until = 0.0
        self._asked_at = -_ASK_AGAIN_SECONDS

    def begin_round(self) -> None:
        self._unmixed_since = None
        self._asked_at = -_ASK_AGAIN_SECONDS
        self._quiet_until = time.monotonic() + _LEAST_REST_SECONDS

    @behind_calls(MIXES)
    def work(self, step: Callable[[], Result]) -> Result:
        """Do a step of a mix, and count its cost."""
        started = time.thread_time()
        try:
            return step()
        finally:
            cost = time.thread_time() - started
            self.spent_seconds += cost
            self._quiet_until = max(self._quiet_until, time.monotonic()) + _REST_FACTOR * cost

    def asks(self, replica: Replica, *, alone: bool, hurry: bool) -> bool:
        """A worker that is `alone` has nobody to keep in step with, so only time counts."""
        now = time.monotonic()
        if not replica.unmixed:
            self._unmixed_since = None
            return False
        if self._unmixed_since is None:
            self._unmixed_since = now
        enough = now - self._unmixed_since >= replica.spec.mix_seconds or (
            replica.unmixed >= replica.spec.mix_examples and not alone
        )
        if now - self._asked_at < _ASK_AGAIN_SECONDS or not (
            hurry or replica.is_crowded or (enough and now >= self._quiet_until)
        ):
            return False
        self._asked_at = now
        return True
