"""Lets an upload start again although its source can be read only once."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from mixwell_core.errors import StorageFailure

_MEMORY_BYTES = 16 << 20


class Spool:
    """The items of an iterable, which a temporary file keeps for each further pass."""

    def __init__(self, items: Iterable[Any]) -> None:
        self._items, self._count = iter(items), 0
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        self._failure: Exception | None = None

    def __iter__(self) -> Iterator[Any]:
        if self._failure:
            raise self._failure
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)
        try:
            for item in self._items:
                self._keep(item)
                yield item
        except Exception as error:  # an iterator that has failed would now seem to have ended
            self._failure = error
            raise

    def _keep(self, item: Any) -> None:
        """A full disk matters only if there is another pass."""
        if self._failure is None:
            try:
                pickle.dump(item, self._file, protocol=5)
                self._count += 1
            except OSError as error:
                self._failure = StorageFailure(
                    f"the upload lost a worker, and its rows could not be kept: {error}"
                )
                self.close()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # what is still buffered is not needed
            self._file.close()
