"""How well predictions meet the truth, summed block by block so that memory does not grow with the rows."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mixwell_core.examples import Label, label_order


class ClassifierMetrics:
    def __init__(self) -> None:
        self._pairs = Counter[tuple[Label, Label]]()

    def add(self, truth: Sequence[Label] | np.ndarray, predicted: np.ndarray) -> None:
        self._pairs.update(zip(list(truth), predicted.tolist(), strict=True))

    def result(self) -> dict[str, Any]:
        """A label's precision is None if it was never predicted, and its recall if no row has it."""
        actual, predicted = Counter[Label](), Counter[Label]()
        for (truth, guess), count in self._pairs.items():
            actual[truth] += count
            predicted[guess] += count
        right = {label: self._pairs[label, label] for label in sorted(actual | predicted, key=label_order)}
        labels = [
            {
                "label": label,
                "precision": hits / predicted[label] if predicted[label] else None,
                "recall": hits / actual[label] if actual[label] else None,
                "f1": 2 * hits / (predicted[label] + actual[label]),
                "rows": actual[label],
            }
            for label, hits in right.items()
        ]
        return {"rows": actual.total(), "accuracy": sum(right.values()) / actual.total(), "labels": labels}


class RegressorMetrics:
    def __init__(self) -> None:
        self._rows, self._mean, self._scatter, self._squared, self._absolute = 0, 0.0, 0.0, 0.0, 0.0

    def add(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        errors = truth - predicted
        self._squared += float(errors @ errors)
        self._absolute += float(np.abs(errors).sum())
        # Chan's pairwise update, which keeps its precision where the mean dwarfs the spread.
        rows, shift = self._rows + len(truth), float(truth.mean()) - self._mean
        self._scatter += float(truth.var()) * len(truth) + shift * shift * self._rows * len(truth) / rows
        self._mean += shift * len(truth) / rows
        self._rows = rows

    def result(self) -> dict[str, Any]:
        """R² is None where every target is the same."""
        return {
            "rows": self._rows,
            "r2": 1 - self._squared / self._scatter if self._scatter else None,
            "rmse": math.sqrt(self._squared / self._rows),
            "mae": self._absolute / self._rows,
        }
