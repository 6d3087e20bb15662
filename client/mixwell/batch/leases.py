"""Keeps a connection's unnamed matrices and attached jobs alive, and gives them up when their handles go."""

import contextlib
import queue
import threading
import time

from mixwell.transport import Transport
from mixwell_core.errors import Error
from mixwell_proto.services import BATCH
from mixwell_proto.v1.batch_pb2 import Ids

RENEW_SECONDS = 10.0
_CALL_SECONDS = 5.0


class Leases:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._held: dict[object, tuple[str, bool]] = {}
        # A handle may be collected anywhere, even inside a call, so its finaliser only posts here.
        self._dropped: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.drop_later = self._dropped.put
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()

    def hold(self, id: str, *, owned: bool = True) -> object:
        """Returns a ticket. Dropping that of an `owned` id frees it at once; any other just stops renewing."""
        ticket = object()
        self._held[ticket] = id, owned
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._keep_renewing, name="mixwell-leases", daemon=True
                )
                self._thread.start()
        return ticket

    def forget(self, ticket: object) -> None:
        self._held.pop(ticket, None)

    def drop(self, *tickets: object) -> None:
        ids = [id for id, owned in (self._held.pop(ticket, ("", False)) for ticket in tickets) if owned]
        if ids:
            self._tell("release", ids)

    def close(self) -> None:
        self.drop(*list(self._held))
        self._dropped.put(self)

    def _keep_renewing(self) -> None:
        due = time.monotonic() + RENEW_SECONDS
        while True:
            with contextlib.suppress(queue.Empty):
                if (ticket := self._dropped.get(timeout=max(due - time.monotonic(), 0))) is self:
                    return
                self.drop(ticket)
            if time.monotonic() >= due:
                due = time.monotonic() + RENEW_SECONDS
                if ids := {id for id, _ in list(self._held.values())}:
                    self._tell("renew", list(ids), retry=True)

    def _tell(self, method: str, ids: list[str], retry: bool = False) -> None:
        with contextlib.suppress(Error):  # a lease that cannot be ended runs out by itself
            request = Ids(ids=ids)
            self._transport.call(
                BATCH, lambda stub: getattr(stub, method)(request, _CALL_SECONDS), retry=retry
            )
