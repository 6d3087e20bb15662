"""The online classifier and regressor as scikit-learn estimators."""

import abc
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import RegressorMixin
from sklearn.utils import (
    _safe_indexing,
    check_array,
    check_consistent_length,
    check_random_state,
)
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from mixwell.connection import Connection
from mixwell.sklearn.served import Fitted, ServedClassifier, ServedEstimator
from mixwell_core.errors import InvalidInput

_ROWS_AT_ONCE = 8192  # of a shuffled copy
_MOST_COPIES = 10  # of an average row, to spread its weight


class _Online(ServedEstimator, abc.ABC):
    _takes_tables = True

    def __init__(
        self,
        method: str = "arow",
        *,
        c: float | None = None,
        features: Any = None,
        passes: int = 5,
        shuffle: bool = True,
        random_state: Any = 0,
        at: str | None = None,
    ) -> None:
        self.method, self.c, self.features = method, c, features
        self.passes, self.shuffle, self.random_state, self.at = passes, shuffle, random_state, at

    @abc.abstractmethod
    def _create(self, connection: Connection, name: str) -> Any: ...

    @abc.abstractmethod
    def _targets(self, y: np.ndarray, *, reset: bool) -> np.ndarray: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model. X may also be texts, dicts, or a DataFrame with text and gaps."""
        if not isinstance(self.passes, int | np.integer) or self.passes < 1:
            raise InvalidInput(f"passes={self.passes!r}: it must be a whole number above 0")
        self.__dict__.pop("_fitted", None)
        X, y, weights = self._checked(X, y, sample_weight, reset=True)
        self._learn(self._shuffled(X, y, weights) if self.shuffle else [(X, y, weights)] * self.passes)
        return self

    def _settings(self) -> dict[str, Any]:
        return {"method": self.method, "c": self.c, "features": self.features}

    def _checked(
        self, X: Any, y: Any, weights: Any, *, reset: bool
    ) -> tuple[Any, np.ndarray, np.ndarray | None]:
        X, y = self._examples(X, reset=reset), self._checked_targets(y)
        if weights is not None:
            weights = check_array(weights, ensure_2d=False, dtype=float, ensure_non_negative=True)
            if weights.ndim != 1 or not weights.any():
                raise InvalidInput("sample_weight must be one weight for each row, and not all of them zero")
        check_consistent_length(X, y, weights)
        return X, self._targets(y, reset=reset), weights

    def _learn(self, chunks: Any) -> None:
        fitted = vars(self).get("_fitted") or Fitted(self.at, self._create)
        fitted.handle.train_stream(chunks)
        self._fitted = fitted

    def _shuffled(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Iterator[tuple[Any, ...]]:
        """A weight of 3 becomes three copies, spread over the pass, which disturbs the model less than one burst."""
        random, rows = check_random_state(self.random_state), _by_content(X, y)
        if weights is not None:
            copies = np.ceil(weights / max(weights.mean() / _MOST_COPIES, 1)).astype(np.intp)
            rows, weights = rows.repeat(copies[rows]), weights / np.maximum(copies, 1)
        for _ in range(self.passes):
            order = random.permutation(rows)
            for start in range(0, len(order), _ROWS_AT_ONCE):
                part = order[start : start + _ROWS_AT_ONCE]
                yield _safe_indexing(X, part), y[part], None if weights is None else weights[part]


def _by_content(X: Any, y: np.ndarray) -> np.ndarray:
    """The rows in an order that does not depend on their order in a matrix, so that the fit does not either."""
    if not (isinstance(X, np.ndarray) or scipy.sparse.issparse(X)):
        return np.arange(len(y))
    direction = np.random.default_rng(0).standard_normal(X.shape[1], X.dtype)
    return np.lexsort((y, X @ direction))


class Classifier(_Online, ServedClassifier):
    """`fit` makes `passes` over the rows, shuffled unless `shuffle` is off; `partial_fit` makes one, in order.

    `method`, `c` and `features` are those of `Connection.classifier`.
    """

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """New classes may appear in any call, so `classes` is optional."""
        lesson = self._checked(X, y, sample_weight, reset=not self.__sklearn_is_fitted__())
        self._learn([lesson])
        if classes is not None:
            self.classes_ = unique_labels(self.classes_, classes)
            for label in set(self.classes_.tolist()).difference(self.model_.labels()):
                self.model_.add_label(label)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._by_class(self.model_.predict_proba(self._examples(X, reset=False)), 0.0)

    def _create(self, connection: Connection, name: str) -> Any:
        return connection.classifier(name, **self._settings())

    def _targets(self, y: np.ndarray, *, reset: bool) -> np.ndarray:
        check_classification_targets(y)
        self.classes_ = np.unique(y) if reset else unique_labels(self.classes_, y)
        return y


class Regressor(RegressorMixin, _Online):
    """As `Classifier`, with the further settings of `Connection.regressor`."""

    def __init__(
        self,
        method: str = "arow",
        *,
        c: float | None = None,
        epsilon: float | None = None,
        learning_rate: float | None = None,
        features: Any = None,
        passes: int = 5,
        shuffle: bool = True,
        random_state: Any = 0,
        at: str | None = None,
    ) -> None:
        super().__init__(
            method, c=c, features=features, passes=passes, shuffle=shuffle, random_state=random_state, at=at
        )
        self.epsilon, self.learning_rate = epsilon, learning_rate

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._learn([self._checked(X, y, sample_weight, reset=not self.__sklearn_is_fitted__())])
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.model_.predict(self._examples(X, reset=False))

    def _create(self, connection: Connection, name: str) -> Any:
        return connection.regressor(
            name, epsilon=self.epsilon, learning_rate=self.learning_rate, **self._settings()
        )

    def _targets(self, y: np.ndarray, *, reset: bool) -> np.ndarray:
        return y.astype(np.float64)
