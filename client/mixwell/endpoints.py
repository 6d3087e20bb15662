"""The proxies that a client may call, and how it repeats a call."""

import random
import time
from collections.abc import Callable, Sequence

from mixwell.transport import Result
from mixwell_core.errors import Conflict, Unavailable
from mixwell_proto.calls import GrpcLink
from mixwell_proto.channels import Access

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.01, 0.5


class Endpoints:
    def __init__(self, addresses: Sequence[str], access: Access, timeout: float) -> None:
        self.timeout = timeout
        self._links = [GrpcLink(address, access) for address in addresses]
        self._current = 0
        self._closed = False

    @property
    def current(self) -> GrpcLink:
        if self._closed:
            raise Conflict("the connection is closed")
        return self._links[self._current]

    def retrying(self, attempt: Callable[[GrpcLink], Result], timeout: float | None = None) -> Result:
        """Go round the addresses with growing, jittered pauses for as long as the attempt raises Unavailable."""
        deadline = time.monotonic() + (self.timeout if timeout is None else timeout)
        pause = _FIRST_PAUSE_SECONDS
        while True:
            link = self.current
            try:
                return attempt(link)
            except Unavailable:
                if time.monotonic() >= deadline:
                    raise
            self._current = (self._links.index(link) + 1) % len(self._links)
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def close(self) -> None:
        self._closed = True
        for link in self._links:
            link.close()
