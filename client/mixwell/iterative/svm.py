"""What `Connection.svm` takes, and the model that it returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from mixwell.batch.sources import Source, is_path
from mixwell.inputs import targets
from mixwell.iterative.outcome import Outcome
from mixwell.online import Classifier
from mixwell_core import container, files
from mixwell_core.batch.blocks import Csr
from mixwell_core.batch.options import Options
from mixwell_core.errors import Conflict, InvalidInput
from mixwell_core.examples import Label, Scores, label_order
from mixwell_core.spec import check_model_name
from mixwell_proto import arrays
from mixwell_proto.services import MODELS
from mixwell_proto.v1.models_pb2 import LoadChunk

if TYPE_CHECKING:
    from mixwell.batch.job import Job
    from mixwell.batch.matrix import Matrix


def examples_of(X: Any, y: Any, reading: dict[str, Any]) -> tuple[Any, Any]:
    """With the labels taken out of a file or a table, where y names their column."""
    if is_path(X):
        from mixwell.readers import labelled

        if labelled.holds_matrix(X):
            return X, y
        if y is None or isinstance(y, str | int):
            return labelled.read(X, y, reading)
        return labelled.unlabelled(X, None, None), y
    if not (hasattr(X, "columns") and isinstance(y, str)):
        return X, y
    table = _as_arrow(X)
    if y not in table.column_names:
        raise InvalidInput(f"y={y!r} is not among the columns {table.column_names[:12]}")
    return table.drop_columns(y), table[y]


def _as_arrow(table: Any) -> Any:
    import pyarrow as pa

    try:
        return (
            pa.Table.from_pandas(table.rename(columns=str), preserve_index=False)
            if hasattr(table, "iloc")
            else pa.table(table)
        )
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InvalidInput(f"an SVM takes a table of numbers or a single text: {error}") from None


def classes_of(y: Any, class_weight: Any) -> dict[str, Any]:
    """The job's inputs for these labels: the sorted classes, each example's place among them, their weights."""
    if y is None:
        raise InvalidInput("an SVM needs y, the label of each example")
    y = y if hasattr(y, "__len__") or not np.iterable(y) else list(y)
    found = targets.labels_of(y, len(y) if hasattr(y, "__len__") else 0)
    order = sorted(range(len(found.values)), key=lambda code: label_order(found.values[code]))
    labels, codes = [found.values[code] for code in order], np.argsort(order).astype(np.int32)[found.codes]
    if len(labels) > 20 and any(isinstance(label, float) and not label.is_integer() for label in labels):
        raise InvalidInput(f"y has {len(labels):,} different fractional numbers, but an SVM needs classes")
    weights = np.ones(len(labels))
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            if label not in labels:
                raise InvalidInput(
                    f"class_weight names {label!r}, which is not among the labels {labels[:10]}"
                )
            if not isinstance(weight, int | float | np.number) or not 0 < weight < np.inf:
                raise InvalidInput(f"the weight of the class {label!r} must be above 0, not {weight!r}")
            weights[labels.index(label)] = weight
    elif isinstance(class_weight, str) and class_weight == "balanced":
        weights = len(codes) / len(labels) / np.bincount(codes) if labels else weights
    elif class_weight is not None:
        raise InvalidInput(
            f"class_weight={class_weight!r}: it must be 'balanced', or a dict from label to weight"
        )
    return {"y": codes, "class_weights": weights, "labels": labels}


def without_names(X: Any, wanted: list[str] | None = None) -> tuple[Any, list[str] | None]:
    """A table's columns, or those `wanted`, as a matrix or as documents, and their names. Others stay as they are."""
    if not hasattr(X, "columns") or isinstance(X, Csr):
        return X, None
    import pyarrow as pa

    table = _as_arrow(X)
    if missing := [name for name in wanted or () if name not in table.column_names]:
        raise InvalidInput(f"the SVM was trained on the column {missing[0]!r}, which this table lacks")
    table = table.select(wanted) if wanted else table
    names, matrix = table.column_names, np.empty(table.shape)
    for place, column in enumerate(table.columns):
        kind = column.type
        if len(names) == 1 and kind in (pa.string(), pa.large_string()):
            return column.fill_null("").to_pylist(), names
        if not any(
            test(kind)
            for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
        ):
            raise InvalidInput(
                f"the column {names[place]!r} is not numeric, and an SVM takes numbers or a single text; "
                "encode it or leave it out, or use a classifier, which takes any table"
            )
        matrix[:, place] = column.cast(pa.float64(), safe=False).to_numpy()
        for row in np.flatnonzero(~np.isfinite(matrix[:, place]))[:1]:
            raise InvalidInput(f"row {row}, field {names[place]!r}: an SVM needs a number for every feature")
    return matrix, names


class Svm(Outcome):
    """A trained SVM. It scores rows by a job; once published, it answers small calls as well."""

    figure = "duality gap"

    def __init__(self, results: dict[str, Any], job: Job) -> None:
        self._session, self._file = job.session, results["model"]
        self._words: Matrix | None = results.get("words")
        _, self._meta, self._arrays = container.unpack(self._file.tobytes(), "the SVM")
        self.kernel: str = self._meta["kernel"]
        self.gamma: float | None = None if self.kernel == "linear" else self._meta["function"][0]
        self.objective: float = results["objective"]  # the dual's, summed over the two-class problems
        self.gap: float = float(results["history"][-1])
        self.intercepts: np.ndarray = self._arrays["intercepts"]
        super().__init__(results, job)

    def __repr__(self) -> str:
        return f"<Svm: {self.kernel} kernel, {len(self.labels())} classes, {self._ending()}>"

    def labels(self) -> list[Label]:
        """Sorted, with numbers before strings."""
        return list(self._meta["labels"])

    @property
    def weights(self) -> np.ndarray:
        """Of a linear SVM: problems × features."""
        return self._part("weights").T

    @property
    def support(self) -> np.ndarray:
        """Of a kernel SVM: the rows of its support vectors in the training set."""
        return self._part("support")

    @property
    def coefficients(self) -> Any:
        """Of a kernel SVM: y · α, as a sparse array of problems × support vectors."""
        parts = tuple(self._part(f"coefficients.{name}") for name in ("data", "indices", "indptr"))
        return sp.csc_array(parts, (len(self.intercepts), len(self.support)), copy=True).tocsr()

    def scores(self, X: Any) -> Scores:
        """`np.asarray(scores)` is rows × `scores.labels`, and the highest wins."""
        text_field = self._meta["text_field"]
        if is_path(X):
            from mixwell.readers import labelled

            X = labelled.unlabelled(X, self._meta["columns"], text_field)
        X, _ = without_names(X, self._meta["columns"] or (text_field and [text_field]))
        shape, features = list(getattr(X, "shape", None) or ()), self._meta["features"]
        if len(shape) == 2 and shape[1] != features and not isinstance(X, Source):
            raise InvalidInput(f"the SVM has {features} features, but these rows have {shape[1]}")
        inputs = {"x": X} | ({"words": self._words} if self._words else {})
        return Scores(
            self.labels(),
            self._session.run("svm-scores", Options(), inputs, {"model": self._file})["matrix"].get(),
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """For two classes, one value a row, positive for the second label. For more, the scores."""
        values = self.scores(X).values
        return values[:, 1] if values.shape[1] == 2 else values

    def predict(self, X: Any) -> np.ndarray:
        """The best label for each row."""
        return label_array(self.labels())[self.scores(X).values.argmax(axis=1)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one portable file, which `Connection.load` serves."""
        files.write_atomically(Path(path), self._file.tobytes())

    def publish(self, name: str, *, replace: bool = False) -> Classifier:
        """Serve it under a name on every worker. `replace` swaps a live model atomically."""
        transport = self._session.transport
        check_model_name(name)
        first, whole = LoadChunk(name=name, replace=replace, source="the SVM"), self._file.tobytes()
        return Classifier(
            transport, transport.call(MODELS, lambda stub: stub.load(arrays.split(first, whole)))
        )

    def _part(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            raise Conflict(f"an SVM with the {self.kernel} kernel has no {name.partition('.')[0]}")
        return self._arrays[name]


def label_array(labels: list[Label]) -> np.ndarray:
    kinds = set(map(type, labels))
    return np.array(labels, kinds.pop() if kinds in ({bool}, {int}, {float}) else object)
