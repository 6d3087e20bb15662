"""What the cluster needs of a model. Workers and the coordinator know no more than this."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from mixwell_core import container
from mixwell_core.examples import NO_EDIT, Answers, Examples, LabelEdit, Targets
from mixwell_core.facts import Facts
from mixwell_core.interrupts import uninterrupted
from mixwell_core.online import merge as linear_merge
from mixwell_core.online.diff import Diff
from mixwell_core.online.model import Model
from mixwell_core.spec import Limits, ModelSpec


class Changes(Protocol):
    """What a model learnt since some base. Changes since nothing are a whole model, and a model file."""

    @property
    def spec(self) -> ModelSpec: ...

    @property
    def examples(self) -> int: ...

    def to_bytes(self) -> container.Data: ...


class Mixable(Protocol):
    """Only `prepare` may be called from several threads at once."""

    @property
    def examples(self) -> int: ...

    @property
    def memory_bytes(self) -> int: ...

    def facts(self, *, with_fields: bool = False) -> Facts: ...

    @property
    def prepare(self) -> Callable[[Examples], Any]: ...

    def admit(self, batch: Any, targets: Targets, limits: Limits) -> None: ...

    def learn(self, batch: Any, targets: Targets) -> None: ...

    def predict(self, batch: Any, *, scores: bool = False) -> Answers: ...

    def seal(self, limits: Limits) -> Changes: ...

    def apply(self, merged: Any, sealed: Any = None) -> None: ...

    def whole_base(self) -> Changes: ...

    def admit_whole(self, whole: Any, limits: Limits) -> None: ...


def blank_model(spec: ModelSpec) -> Mixable:
    if spec.method == "svm":
        from mixwell_core.batch.served import ServedSvm  # with SciPy, which online models do without

        return ServedSvm()
    return Model(spec)


def model_of(whole: Changes) -> Mixable:
    model = blank_model(whole.spec)
    model.apply(whole)
    return model


def stand_in_for(model: Mixable) -> Mixable:
    """Answers as the model does now, while a merge is applied to it. An SVM is only ever replaced whole."""
    return model.snapshot() if isinstance(model, Model) else model


def read_changes(data: container.Data, source: str) -> Changes:
    """`source` names the data in errors."""
    content, meta, arrays = container.unpack(data, source)
    if content == "svm":
        from mixwell_core.batch.served import SvmFile

        return SvmFile(bytes(data), source)
    return Diff.from_container(content, meta, arrays, source)


@uninterrupted
def merge(changes: Sequence[Any], edit: LabelEdit = NO_EDIT) -> Changes:
    return linear_merge.merge(changes, edit)
