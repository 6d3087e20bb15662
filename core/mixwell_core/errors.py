"""The errors that Mixwell raises. Each crosses the wire as itself."""

from collections.abc import Sequence


class Error(Exception):
    """The base of every Mixwell error."""

    learnt_rows: Sequence[range] = ()  # where it ended a training call part-way


class InvalidInput(Error, ValueError):
    """The data or a setting is wrong. Nothing was changed."""


class NotFound(Error, LookupError):
    """Nothing has that name."""


class AlreadyExists(Error):
    """The name is taken, or taken with other settings."""


class Conflict(Error):
    """The call is valid, but not in the present state."""


class LimitExceeded(Error):
    """The call passes a stated limit. Repeating it will not help."""


class Unavailable(Error):
    """A process that the call needs is gone or not ready. The call may be repeated."""


class Overloaded(Unavailable):
    """A server has more work than it accepts. The call may be repeated after a pause."""


class Unauthenticated(Error):
    """The token is missing or wrong."""


class DamagedData(Error):
    """Stored data is damaged, or has a format that this release does not know."""


class StorageFailure(Error):
    """A disk refused a write. What was stored before is unharmed."""


class Cancelled(Error):
    """The work was stopped on request."""


class ConvergenceWarning(UserWarning):
    """An iterative job ran out of iterations before it reached its tolerance."""
