"""Handles to online models."""

import abc
import contextlib
import importlib
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mixwell import inputs
from mixwell.inputs import targets
from mixwell.ledger import Ledger, renumbered
from mixwell.reports import MixResult, ModelInfo
from mixwell.transport import Target, Transport
from mixwell.writer import Writer
from mixwell_core import files
from mixwell_core.errors import Conflict, Error, InvalidInput, NotFound
from mixwell_core.examples import Answers, Examples, Label, Labels, Scores, Targets, label_order
from mixwell_core.spec import check_feature_count
from mixwell_proto import codec
from mixwell_proto.services import EXPLAIN, MODELS, OVERVIEW
from mixwell_proto.v1.explain_pb2 import FeaturesRequest, TopFeaturesRequest
from mixwell_proto.v1.models_pb2 import (
    EditLabelsRequest,
    MixRequest,
    ModelIdentity,
    ModelRequest,
    SaveRequest,
)

_READ_WAIT_SECONDS = 5.0
# A cluster gets the first rows in thin slices. Else each worker would see another stretch of data that is
# in time order, and the merge would average models of different worlds.
_THIN_ROWS, _THIN_PIECES = 1 << 18, 48


def _is_buffer(value: object) -> bool:
    return hasattr(value, "dtype") and hasattr(value, "copy")


class OnlineModel(abc.ABC):
    """Addresses a model by name, so it follows `clear` and `load`. Threads may share a handle.

    X may be a list of strings or of dicts, a DataFrame, an Arrow table, a 2-D array or a sparse matrix.
    """

    _supervised = _multiclass = True  # River asks

    def __init__(self, transport: Transport, identity: ModelIdentity) -> None:
        if "river" in sys.modules:
            importlib.import_module("mixwell.river")
        self.name = identity.name
        self._transport = transport
        self._target = Target(identity.name, identity.id)
        self._has_pinned_writes = False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abc.abstractmethod
    def _targets(self, y: Any, rows: int) -> Targets: ...

    @abc.abstractmethod
    def _one_target(self, y: Any) -> Targets: ...

    def train(self, X: Any, y: Any, weights: Any = None) -> int:
        """Learn the examples in order, and return their number. Bad input is refused before any is learnt.

        An example with the weight w counts as if it came w times.
        """
        return self._train([(X, y, weights)], Ledger())

    def train_stream(
        self, chunks: Iterable[tuple[Any, ...]], on_progress: Callable[[int], object] | None = None
    ) -> int:
        """Learn one (X, y) or (X, y, weights) after another, reading ahead only a little.

        `on_progress` gets each count of new rows.
        An error part-way says which rows were learnt, and has them as `learnt_rows`, a list of ranges.
        """
        # The next chunk may be made in the same arrays while this one is still being learnt.
        copies = (tuple(part.copy() if _is_buffer(part) else part for part in chunk) for chunk in chunks)
        return self._train(copies, Ledger(), on_progress)

    def writer(self, *, delay: float = 0.05) -> Writer:
        """For `with`: its `add(x, y)` returns at once, and examples are sent in batches within `delay` seconds.

        Leaving the block waits for them all, and raises any failure.
        """
        ledger = Ledger()
        return Writer(lambda *chunk: self._train([chunk], ledger), delay)

    def _train(
        self,
        chunks: Iterable[tuple[Any, ...]],
        ledger: Ledger,
        on_progress: Callable[[int], object] | None = None,
    ) -> int:
        def lessons() -> Iterator[tuple[Examples, Targets]]:
            for X, y, *weights in chunks:
                try:
                    is_thin = ledger.sent < _THIN_ROWS and not self._transport.shares_memory
                    rows, batches = inputs.batches_of(X, _THIN_PIECES if is_thin else 1)
                    whole, start = targets.weighted(self._targets(y, rows), rows, *weights), 0
                except Error as error:
                    raise renumbered(error, ledger.sent) from None
                for examples in batches:
                    ledger.send(examples.rows)
                    yield examples, targets.cut(whole, start, start := start + examples.rows)

        try:
            for outcome in self._transport.train(self._target, lessons()):
                added = ledger.settle(outcome)
                if on_progress:
                    on_progress(added)
        except Error as error:
            raise ledger.explained(ledger.failure or error) from None
        except BaseException as error:  # Ctrl-C, or the caller's own iterator failed
            error.add_note(str(ledger.explained(Error("training stopped"))))
            raise
        if ledger.failure:
            raise ledger.explained(ledger.failure)
        return ledger.sent

    def learn_one(self, x: Any, y: Any, weight: float | None = None, *, w: float | None = None) -> None:
        """`w` is River's name for the weight."""
        if w is not None:
            if weight is not None:
                raise InvalidInput("weight and w are the same setting; give only one")
            weight = w
        target = self._one_target(y) if weight is None else targets.weighted(self._one_target(y), 1, [weight])
        self._transport.train_one(self._target, inputs.batch_of_one(x), target)
        self._has_pinned_writes = True

    def mix(self) -> MixResult:
        """Return once every live worker holds all that was acknowledged before this call."""
        self._target.has_unmixed_writes = self._has_pinned_writes = False
        try:
            reply = self._transport.call(MODELS, lambda stub: stub.mix(MixRequest(name=self.name)))
        except BaseException:
            self._target.has_unmixed_writes = True
            raise
        return MixResult(reply.version, reply.examples, list(reply.absent_workers))

    def info(self) -> ModelInfo:
        return ModelInfo.of(
            self._transport.call(OVERVIEW, lambda stub: stub.describe(ModelRequest(name=self.name)))
        )

    @property
    def _raw_memory_usage(self) -> int:
        """For River's `show_memory`."""
        return self.info().memory_bytes

    def save(self, path: str | os.PathLike[str], *, partial: bool = False) -> None:
        """Mix, then write one portable file. While a worker with unmixed batches is down, this needs `partial`."""
        request = SaveRequest(name=self.name, partial=partial)

        def download(stub: Any) -> None:
            with files.replacing(Path(path)) as file:
                file.writelines(chunk.data for chunk in stub.save(request))

        self._transport.call(MODELS, download)

    def clear(self) -> None:
        """Forget all that was learnt, and keep the settings."""
        self._target.id = self._transport.call(
            MODELS, lambda stub: stub.clear(ModelRequest(name=self.name))
        ).id

    def features(self, x: Any) -> dict[str, float]:
        """What one example becomes, by the model's rules and its statistics so far. Nothing is learnt."""
        request = FeaturesRequest(model=self.name, model_id=self._target.id)
        codec.write_examples(request.example, inputs.batch_of_one(x))
        values: dict[str, float] = {}
        for name, value in self._explained(lambda stub: stub.features(request)):
            values[name] = values.get(name, 0.0) + value  # long names are cut, and may then be equal
        return values

    def _top_features(self, labels: list[Label], count: int) -> list[tuple[str, float]]:
        check_feature_count(count)
        request = TopFeaturesRequest(model=self.name, model_id=self._target.id, count=count)
        codec.write_labels(request.label, labels)
        return self._explained(lambda stub: stub.top_features(request))

    def _explained(self, ask: Callable[[Any], Any]) -> list[tuple[str, float]]:
        if self._target.has_unmixed_writes or self._has_pinned_writes:
            self._await_own_writes()
        reply = self._transport.call(EXPLAIN, ask)
        return list(zip(reply.names, reply.values, strict=True))

    def _answers(self, X: Any, scores: bool) -> list[Any]:
        _, batches = inputs.batches_of(X)
        first_two = list(itertools.islice(batches, 2))
        if len(first_two) == 1:
            return [self._answer_one(first_two[0], scores)]
        if self._target.has_unmixed_writes or self._has_pinned_writes:
            self._await_own_writes()
        answers: list[Answers] = []
        try:
            answers.extend(self._transport.predict(self._target, itertools.chain(first_two, batches), scores))
        except Error as error:
            raise renumbered(
                error, sum(len(part.codes if isinstance(part, Labels) else part) for part in answers)
            ) from None
        return answers

    def _answer_one(self, examples: Examples, scores: bool) -> Any:
        if self._target.has_unmixed_writes:
            self._await_own_writes()
        return self._transport.predict_one(self._target, examples, scores)

    def _await_own_writes(self) -> None:
        self._target.has_unmixed_writes = self._has_pinned_writes = False
        request = MixRequest(name=self.name, best_effort=True)
        with contextlib.suppress(Error):  # an answer that is a moment old beats none
            self._transport.call(MODELS, lambda stub: stub.mix(request, _READ_WAIT_SECONDS), retry=False)

    def _expect(self, answers: Any, kind: type) -> Any:
        if not isinstance(answers, kind):
            raise Conflict(f"the model {self.name!r} is no longer a {type(self).__name__.lower()}")
        return answers


class Classifier(OnlineModel):
    """Labels are strings, integers, floats or booleans, and may first appear at any time."""

    def _targets(self, y: Any, rows: int) -> Targets:
        return targets.labels_of(y, rows)

    def _one_target(self, y: Any) -> Targets:
        return targets.one_label(y)

    def predict(self, X: Any) -> np.ndarray:
        """The best label for each row."""
        parts = [self._expect(part, Labels) for part in self._answers(X, scores=False)]
        if any(not part.values for part in parts):
            raise Conflict(f"the model {self.name!r} knows no label yet; train it first")
        kinds = {type(label) for part in parts for label in part.values}
        dtype = kinds.pop() if kinds in ({bool}, {int}, {float}) else object
        return np.concatenate(
            [np.array(part.values, dtype)[part.codes] for part in parts] or [np.empty(0, dtype)]
        )

    def predict_one(self, x: Any) -> Label | None:
        """None until the model knows a label."""
        labels = self._expect(self._answer_one(inputs.batch_of_one(x), scores=False), Labels)
        return labels.values[labels.codes[0]] if labels.values else None

    def scores(self, X: Any) -> Scores:
        """`np.asarray(scores)` is rows × `scores.labels`. They are margins, not probabilities."""
        return self._score_table(X, lambda part: part.values)

    def predict_proba(self, X: Any) -> Scores:
        """Like `scores`, but each row is calibrated probabilities that sum to 1."""
        return self._score_table(X, self._probabilities)

    def predict_proba_one(self, x: Any) -> dict[Label, float]:
        scores = self._expect(self._answer_one(inputs.batch_of_one(x), scores=True), Scores)
        return dict(zip(scores.labels, self._probabilities(scores)[0].tolist(), strict=True))

    def _probabilities(self, scores: Scores) -> np.ndarray:
        if not scores.sharpness:
            raise Conflict(f"the model {self.name!r} gives scores, but no probabilities")
        values = scores.values.astype(np.float64)
        odds = np.exp(scores.sharpness * (values - values.max(axis=1, keepdims=True, initial=-np.inf)))
        return odds / odds.sum(axis=1, keepdims=True)

    def _score_table(self, X: Any, values_of: Callable[[Scores], np.ndarray]) -> Scores:
        parts = [self._expect(part, Scores) for part in self._answers(X, scores=True)]
        if not parts:
            return Scores(labels := self.labels(), np.empty((0, len(labels))))
        # A label may arrive between two batches. Until then its score was zero, and so was its probability.
        labels = sorted({label for part in parts for label in part.labels}, key=label_order)
        column_of = {label: column for column, label in enumerate(labels)}
        tables = []
        for part in parts:
            values = values_of(part)
            tables.append(np.zeros((len(part), len(labels)), values.dtype))
            tables[-1][:, [column_of[label] for label in part.labels]] = values
        return Scores(labels, np.concatenate(tables))

    def labels(self) -> list[Label]:
        """Sorted, with numbers before strings."""
        return self.info().labels

    def top_features(self, label: Label, count: int = 10) -> list[tuple[str, float]]:
        """The names and weights of the features that speak most for the label, strongest first."""
        return self._top_features([*targets.one_label(label).values], count)

    def add_label(self, label: Label) -> None:
        """Make a label known to every worker before its first example."""
        self._edit_labels("add", label)

    def delete_label(self, label: Label) -> None:
        """Forget a label and its weights on every worker. Training on it again brings it back afresh."""
        if label not in self.labels():
            raise NotFound(f"the model {self.name!r} has no label {label!r:.60}")
        self._edit_labels("delete", label)

    def _edit_labels(self, change: str, label: Label) -> None:
        request = EditLabelsRequest(name=self.name)
        codec.write_labels(getattr(request, change), targets.one_label(label).values)
        self._transport.call(MODELS, lambda stub: stub.edit_labels(request))


class Regressor(OnlineModel):
    def _targets(self, y: Any, rows: int) -> Targets:
        return targets.numbers_of(y, rows)

    def _one_target(self, y: Any) -> Targets:
        return targets.numbers_of([y], 1)

    def predict(self, X: Any) -> np.ndarray:
        return np.concatenate(
            [self._expect(part, np.ndarray) for part in self._answers(X, scores=False)] or [np.empty(0)]
        )

    def predict_one(self, x: Any) -> float:
        return float(self._expect(self._answer_one(inputs.batch_of_one(x), scores=False), np.ndarray)[0])

    def top_features(self, count: int = 10) -> list[tuple[str, float]]:
        """The names and weights of the features that weigh most, of either sign, strongest first."""
        return self._top_features([], count)
