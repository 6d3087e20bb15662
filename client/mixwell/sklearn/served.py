"""What the estimators share: their connections, and a fitted model that lives on one and can be pickled."""

import atexit
import collections
import contextlib
import itertools
import os
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from mixwell.connection import Connection, connect
from mixwell.inputs.records import is_missing
from mixwell_core.errors import Error, InvalidInput
from mixwell_core.examples import Scores

_lock = threading.Lock()
_connections: dict[tuple[int, str | None], Connection] = {}
# The collector may run on a thread that holds one of the engine's locks, so it only notes what to drop.
_unused: collections.deque[tuple[int, Connection, str]] = collections.deque()
_in_use: "weakref.WeakSet[Fitted]" = weakref.WeakSet()


def connection_to(at: str | None) -> Connection:
    """One for each process and address."""
    with _lock:
        if (key := (os.getpid(), at)) not in _connections:
            _connections[key] = connect(at) if at else connect(limits={"models": 1 << 30})
            atexit.register(_drop_all)  # after connecting, so that it runs before the connection closes
        return _connections[key]


def _drop_unused() -> None:
    with contextlib.suppress(IndexError):
        while True:
            process, connection, name = _unused.popleft()
            if process == os.getpid():
                with contextlib.suppress(Error):
                    connection.drop(name)


def _drop_all() -> None:
    for fitted in list(_in_use):
        fitted.release()
    _drop_unused()


class Fitted:
    """A model under a private name, which is dropped after this object is. It is pickled as a model file."""

    def __init__(self, at: str | None, create: Callable[[Connection, str], Any]) -> None:
        _drop_unused()
        self._at, connection, name = at, connection_to(at), f"sklearn-{uuid.uuid4().hex}"
        self.handle = create(connection, name)
        self.release = weakref.finalize(self, _unused.append, (os.getpid(), connection, name))
        _in_use.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.handle.save(path := Path(folder, "model"))
            return _loaded, (self._at, path.read_bytes())


def _loaded(at: str | None, file: bytes) -> Fitted:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(file)
        return Fitted(at, lambda connection, name: connection.load(path, name))


def is_text_or_dicts(X: Any) -> bool:
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    return is_list and isinstance(next(itertools.filterfalse(is_missing, X), None), str | Mapping)


class ServedEstimator(BaseEstimator):
    _fitted: Fitted
    _takes_tables = False  # with text and gaps, column by name

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._takes_tables
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def model_(self) -> Any:
        """The Mixwell model. `model_.save(path)` writes a file that any server can load."""
        check_is_fitted(self)
        return self._fitted.handle

    def _checked_targets(self, y: Any) -> np.ndarray:
        if y is None:
            raise InvalidInput(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")

    def _examples(self, X: Any, *, reset: bool) -> Any:
        """Arrays are checked as scikit-learn checks them; Mixwell checks the rest."""
        if is_text_or_dicts(X):
            for stale in ("n_features_in_", "feature_names_in_") if reset else ():
                self.__dict__.pop(stale, None)
            return list(X)
        has_names = hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)
        by_name = self._takes_tables and (has_names if reset else hasattr(self, "feature_names_in_"))
        if by_name and has_names:
            return validate_data(self, X, reset=reset, skip_check_array=True)
        array = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan" if self._takes_tables else True,
        )
        if not by_name:
            return array
        import pyarrow as pa

        columns = array.T if isinstance(array, np.ndarray) else array.toarray().T
        return pa.table(dict(zip(self.feature_names_in_, columns, strict=True)))


class ServedClassifier(ClassifierMixin, ServedEstimator):
    classes_: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        best = self._by_class(self.model_.scores(self._examples(X, reset=False)), -np.inf).argmax(axis=1)
        return self.classes_[best]

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class; with two, a single one that is positive for the second."""
        scores = self._by_class(self.model_.scores(self._examples(X, reset=False)), -np.inf)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _by_class(self, scores: Scores, absent: float) -> np.ndarray:
        """With columns in the order of `classes_`."""
        table = np.full((len(scores), len(self.classes_)), absent)
        column_of = {label: column for column, label in enumerate(self.classes_.tolist())}
        table[:, [column_of[label] for label in scores.labels]] = scores.values
        return table
