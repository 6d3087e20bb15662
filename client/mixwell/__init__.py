"""Mixwell learns from a stream while it answers, in this process or on a cluster. Start with `connect`."""

import importlib
from typing import TYPE_CHECKING

from mixwell_core.errors import (
    AlreadyExists,
    Cancelled,
    Conflict,
    ConvergenceWarning,
    DamagedData,
    Error,
    InvalidInput,
    LimitExceeded,
    NotFound,
    Overloaded,
    StorageFailure,
    Unauthenticated,
    Unavailable,
)

if TYPE_CHECKING:
    from mixwell.batch.job import Job
    from mixwell.batch.matrix import Matrix
    from mixwell.connection import Connection, connect
    from mixwell.online import Classifier, Regressor

__all__ = [
    "AlreadyExists",
    "Cancelled",
    "Classifier",
    "Conflict",
    "Connection",
    "ConvergenceWarning",
    "DamagedData",
    "Error",
    "InvalidInput",
    "Job",
    "LimitExceeded",
    "Matrix",
    "NotFound",
    "Overloaded",
    "Regressor",
    "StorageFailure",
    "Unauthenticated",
    "Unavailable",
    "connect",
]
# Loaded at first use, so that `import mixwell` is quick.
_HOMES = {
    "Classifier": "online",
    "Connection": "connection",
    "Job": "batch.job",
    "Matrix": "batch.matrix",
    "Regressor": "online",
    "connect": "connection",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'mixwell' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mixwell.{_HOMES[name]}"), name)
