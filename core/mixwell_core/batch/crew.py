"""A pool of threads that, unlike the standard one, does not hold up the end of the process."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class Crew:
    def __init__(self, size: int) -> None:
        self._size, self._started = size, 0
        self._lock = threading.Lock()
        self._tasks: queue.SimpleQueue[tuple[Future[None], Callable[[], None]] | None] = queue.SimpleQueue()

    def submit(self, function: Callable[[], None]) -> Future[None]:
        with self._lock:
            if self._started < self._size:
                self._started += 1
                threading.Thread(target=self._serve, name="mixwell-kernel", daemon=True).start()
        future: Future[None] = Future()
        self._tasks.put((future, function))
        return future

    def dismiss(self) -> None:
        with self._lock:
            self._size = 0
        self._tasks.put(None)

    def _serve(self) -> None:
        while _carry_out(self._tasks.get()):
            pass
        self._tasks.put(None)


def _carry_out(task: Any) -> bool:
    """A function of its own, so that an idle thread holds on to none of the last task's arrays."""
    if task and task[0].set_running_or_notify_cancel():
        try:
            task[0].set_result(task[1]())
        except Exception as error:
            task[0].set_exception(error)
    return task is not None
