"""Which rows of a training call were learnt, for the error that ends it part-way."""

import collections
import re

from mixwell_core.errors import Error, Unavailable


def renumbered(error: Error, first_row: int) -> Error:
    """The error of a batch, with its row counted from the start of the whole input."""
    return type(error)(re.sub(r"^row (\d+)", lambda row: f"row {int(row[1]) + first_row}", str(error)))


def _extend(runs: list[range], rows: range) -> None:
    if runs and runs[-1].stop == rows.start:
        runs[-1] = range(runs[-1].start, rows.stop)
    else:
        runs.append(rows)


def _listed(runs: list[range]) -> str:
    return ", ".join(f"{rows.start} to {rows.stop - 1}" for rows in runs)


class Ledger:
    def __init__(self) -> None:
        self.sent = 0
        self.learnt: list[range] = []
        self.failure: Error | None = None
        self._unanswered: list[range] = []
        self._waiting: collections.deque[range] = collections.deque()

    def send(self, rows: int) -> None:
        self._waiting.append(range(self.sent, self.sent + rows))
        self.sent += rows

    def settle(self, outcome: Error | None) -> int:
        """Note the outcome of the oldest batch in flight. Returns the rows that it added."""
        rows = self._waiting.popleft()
        if outcome is None:
            _extend(self.learnt, rows)
            return len(rows)
        if isinstance(outcome, Unavailable):
            _extend(self._unanswered, rows)
        self.failure = self.failure or renumbered(outcome, rows.start)
        return 0

    def explained(self, error: Error) -> Error:
        while self._waiting:
            _extend(self._unanswered, self._waiting.popleft())
        account = f"rows {_listed(self.learnt)} were learnt" if self.learnt else "no row was learnt"
        if self._unanswered:
            account += (
                f"; rows {_listed(self._unanswered)} were not acknowledged, and may or may not have been"
            )
        explained = type(error)(f"{error} ({account})")
        explained.learnt_rows = self.learnt
        return explained
