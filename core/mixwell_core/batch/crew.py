"""A pool of threads that, unlike the standard one, does not hold up the end of the process."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")


class Crew:
    """Starts a thread, which first calls `on_start`, only when none is idle."""

    def __init__(self, size: int, on_start: Callable[[], None] = lambda: None) -> None:
        self._size, self._on_start = size, on_start
        self._started = self._unfinished = 0
        self._lock = threading.Lock()
        self._tasks: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()

    def submit(self, function: Callable[[], Result]) -> Future[Result]:
        with self._lock:
            self._unfinished += 1
            if self._started < min(self._size, self._unfinished):
                self._started += 1
                threading.Thread(target=self._serve, name="mixwell-kernel", daemon=True).start()
        future: Future[Result] = Future()
        self._tasks.put((future, function))
        return future

    def dismiss(self) -> None:
        with self._lock:
            self._size = 0
        self._tasks.put(None)

    def _serve(self) -> None:
        self._on_start()
        while _carry_out(self._tasks.get()):
            with self._lock:
                self._unfinished -= 1
        self._tasks.put(None)


def _carry_out(task: Any) -> bool:
    """A function of its own, so that an idle thread holds on to none of the last task's arrays."""
    if task and task[0].set_running_or_notify_cancel():
        try:
            task[0].set_result(task[1]())
        except Exception as error:
            task[0].set_exception(error)
    return task is not None
