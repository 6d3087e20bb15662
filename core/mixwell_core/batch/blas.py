"""Serial BLAS for steps that spread their own calls over the cores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_lock, _limit = Lock(), ExitStack()
_users = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """The setting belongs to the whole process, so the last step to leave restores it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
