"""The ways in which the daemons use threads."""

import logging
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from mixwell_core.errors import Error

Item = TypeVar("Item")
log = logging.getLogger(__name__)


def in_background(function: Callable[..., Item], *args: Any) -> Future[Item]:
    """On a thread of its own, so that a call to a frozen peer holds up neither other calls nor the exit."""
    future: Future[Item] = Future()

    def run() -> None:
        try:
            future.set_result(function(*args))
        except Exception as error:
            if not isinstance(error, Error):
                log.exception("%s failed", getattr(function, "__qualname__", function))
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class InOrder:
    """Runs calls one after another on a thread. Unlike Python's pools, it still works in an exit handler."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def submit(self, call: Callable[[], Item]) -> Future[Item]:
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, daemon=True)
            self._thread.start()
        future: Future[Item] = Future()
        self._calls.put((future, call))
        return future

    def close(self) -> None:
        """Waits for the calls that were submitted."""
        if self._thread is not None:
            self._calls.put(None)
            self._thread.join()

    def _run(self) -> None:
        for future, call in iter(self._calls.get, None):
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)


def ahead(items: Iterable[Item], depth: int) -> Iterator[Item]:
    """The items, made on another thread while the caller uses earlier ones. At most `depth` wait."""
    made: queue.SimpleQueue[tuple[Item] | Exception | None] = queue.SimpleQueue()
    room, abandoned = threading.Semaphore(depth), threading.Event()

    def make() -> None:
        try:
            for item in items:
                made.put((item,))
                room.acquire()
                if abandoned.is_set():
                    return
            made.put(None)
        except Exception as error:
            made.put(error)

    threading.Thread(target=make, daemon=True).start()
    try:
        while (outcome := made.get()) is not None:
            if isinstance(outcome, Exception):
                raise outcome
            room.release()
            yield outcome[0]
    finally:
        abandoned.set()
        room.release()
