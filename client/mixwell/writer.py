"""Single examples, sent in batches by a background thread."""

import copy
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from mixwell_core.errors import Conflict, InvalidInput

_BATCH = 4096  # this many waiting examples are sent without delay
_MOST_WAITING = 8 * _BATCH
_SCALARS = frozenset([str, int, float, bool, type(None)])
Example = tuple[Any, Any, float | None]


class Writer:
    """Made by `model.writer()`. Threads may share one.

    The first failure ends it: that error says which examples were learnt, and every later call raises it.
    """

    def __init__(self, train: Callable[[Any, list[Any], list[float] | None], object], delay: float) -> None:
        if not (isinstance(delay, int | float) and 0 <= delay <= 3600):
            raise InvalidInput(f"delay={delay!r}: it must be 0 to 3,600 seconds")
        self._train, self._delay = train, delay
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._waiting: list[Example] = []
        self._learnt = self._taken = self._wanted = (
            0  # counts of examples; a flush wants all that came before it
        )
        self._failure: Exception | None = None
        self._closed = False
        self._sender: threading.Thread | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        try:
            self.close()
        except Exception as failure:
            if error is None:
                raise
            if error is not failure:
                error.add_note(f"The writer failed too: {failure}")

    @property
    def learnt(self) -> int:
        """The number of examples that were acknowledged so far."""
        return self._learnt

    def add(self, x: Any, y: Any, weight: float | None = None) -> None:
        """Queue an example. This waits only while the model is far behind."""
        self.offer(x, y, weight, wait=True)

    def offer(self, x: Any, y: Any, weight: float | None = None, *, wait: bool = False) -> bool:
        """As `add`, but where that would wait, return False and queue nothing."""
        example = _snapshot(x), y, weight
        with self._lock:
            while len(self._waiting) >= _MOST_WAITING and not self._failure:
                if not wait:
                    return False
                self._changed.wait()
            if self._failure:
                raise self._failure
            if self._closed:
                raise Conflict("the writer is closed")
            self._waiting.append(example)
            if self._sender is None:
                # No daemon, so that what is queued gets sent even if the program ends without closing the writer.
                self._sender = threading.Thread(target=self._send, name="mixwell-writer", daemon=False)
                self._sender.start()
            elif len(self._waiting) == _BATCH:
                self._changed.notify_all()
        return True

    def flush(self) -> None:
        """Return once every example that was added before this call is learnt."""
        with self._lock:
            self._wanted = wanted = self._taken + len(self._waiting)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._failure or self._learnt >= wanted)
            if self._failure:
                raise self._failure

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.flush()

    def _send(self) -> None:
        """Runs while examples wait. Each goes out within `delay`, or as soon as the batch before it is learnt."""
        since = time.monotonic()
        while True:
            with self._lock:
                if not self._waiting:
                    self._sender = None
                    return
                self._changed.wait_for(
                    lambda: len(self._waiting) >= _BATCH or self._wanted > self._taken,
                    since + self._delay - time.monotonic(),
                )
                batch, self._waiting, since = self._waiting, [], time.monotonic()
                self._taken += len(batch)
                self._changed.notify_all()
            try:
                self._train(*_columns(batch))
            except Exception as error:
                with self._lock:
                    self._failure, self._waiting = error, []
                    self._changed.notify_all()
                return
            with self._lock:
                self._learnt += len(batch)
                self._changed.notify_all()


def _snapshot(x: Any) -> Any:
    """The caller may refill its dict or array before the example is sent."""
    if type(x) is dict and _SCALARS.issuperset(map(type, x.values())):
        return x.copy()
    if type(x) is str:
        return x
    if getattr(x, "ndim", 0) == 2:
        if x.shape[0] != 1:
            raise InvalidInput(f"x holds {x.shape[0]} examples instead of one")
        if hasattr(x, "iloc"):
            return copy.deepcopy(x.to_dict("records")[0])
        if not hasattr(x, "tocsr") and hasattr(x, "reshape"):
            x = x.reshape(-1)
    return copy.deepcopy(x.to_dict() if hasattr(x, "iloc") else x)


def _columns(batch: list[Example]) -> tuple[Any, list[Any], list[float] | None]:
    rows, targets, weights = [x for x, _, _ in batch], [y for _, y, _ in batch], [w for _, _, w in batch]
    X: Any = rows
    if all(hasattr(row, "tocsr") for row in rows):
        import scipy.sparse

        rows = [row.reshape(1, -1) for row in rows]
        width = max(row.shape[1] for row in rows)
        for row in rows:
            row.resize((1, width))
        X = scipy.sparse.vstack(rows)
    if weights.count(None) == len(weights):
        return X, targets, None
    return X, targets, [1.0 if weight is None else weight for weight in weights]
