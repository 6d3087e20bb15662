"""NMF and the SVM as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from mixwell.iterative.nmf import only_matrix
from mixwell.sklearn.served import Fitted, ServedClassifier, connection_to
from mixwell_core.batch.options import Options
from mixwell_core.errors import InvalidInput


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """X ≈ transform(X) · components_. The settings are those of `Connection.nmf`, with `n_components` for its rank.

    `reconstruction_err_` is ‖X − WH‖, as in scikit-learn.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        solver: str | None = None,
        init: str | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
        at: str | None = None,
    ) -> None:
        self.n_components, self.solver, self.init, self.tol = n_components, solver, init, tol
        self.max_iter, self.random_state, self.at = max_iter, random_state, at

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        X = self._matrix(X, reset=True)
        self.n_components_ = self._n_features_out = (
            min(X.shape) if self.n_components is None else self.n_components
        )
        settings: dict[str, Any] = {
            "solver": self.solver,
            "init": self.init,
            "tol": self.tol,
            "max_iter": self.max_iter,
        }
        result = connection_to(self.at).nmf(X, self.n_components_, seed=_seed(self.random_state), **settings)
        self.components_, self.n_iter_ = result.h.get().astype(X.dtype), result.iterations
        self.reconstruction_err_ = result.error * float(
            np.linalg.norm(X if isinstance(X, np.ndarray) else X.data)
        )
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._matrix(X, reset=False)
        matrices = {"a": X, "h": self.components_}
        w = connection_to(self.at)._batch.run("nmf-transform", Options(), matrices, finish=only_matrix)
        return w.get().astype(X.dtype)

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return check_array(X, accept_sparse=True) @ self.components_

    def _matrix(self, X: Any, *, reset: bool) -> Any:
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
        check_non_negative(X, "NMF")
        return X


class SVM(ServedClassifier):
    """The settings are those of `Connection.svm`. X may also be a list of texts."""

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        c: float = 1.0,
        gamma: float | str | None = None,
        degree: int | None = None,
        coef0: float | None = None,
        loss: str | None = None,
        class_weight: Any = None,
        standardize: bool = False,
        solver: str | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Any = 0,
        at: str | None = None,
    ) -> None:
        self.kernel, self.c, self.gamma = kernel, c, gamma
        self.degree, self.coef0, self.loss = degree, coef0, loss
        self.class_weight, self.standardize, self.solver = class_weight, standardize, solver
        self.tol, self.max_iter, self.random_state, self.at = tol, max_iter, random_state, at

    def fit(self, X: Any, y: Any) -> Self:
        y = self._checked_targets(y)
        self.__dict__.pop("_fitted", None)
        X = self._examples(X, reset=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        if len(classes := np.unique(y)) < 2:
            raise InvalidInput("an SVM needs two classes or more, but y has one class")
        settings = self.get_params()
        at, seed = settings.pop("at"), _seed(settings.pop("random_state"))
        machine = connection_to(at).svm(X, y, seed=seed, **settings)
        self.classes_, self.n_iter_ = classes, machine.iterations
        self._fitted = Fitted(at, lambda _, name: machine.publish(name))
        return self
