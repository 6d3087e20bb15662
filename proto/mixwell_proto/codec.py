"""Examples, labels, answers and settings as messages, and back. What is decoded has been checked."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from google.protobuf import json_format

from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import (
    MAX_BATCH_ROWS,
    NO_BLOCK,
    NO_CELLS,
    Answers,
    Cells,
    Examples,
    Fields,
    Label,
    Labels,
    Layout,
    Scores,
    Sparse,
    Strings,
    Targets,
    Weighted,
    check_targets,
)
from mixwell_core.spec import ModelSpec
from mixwell_proto.arrays import view
from mixwell_proto.v1 import examples_pb2, models_pb2
from mixwell_proto.v1.online_pb2 import PredictReply, TrainRequest

if TYPE_CHECKING:
    from google.protobuf.internal.containers import RepeatedCompositeFieldContainer

_LAYOUTS = {int(layout): layout for layout in Layout}
_U8, _U32, _I64, _F32, _F64 = map(np.dtype, ("u1", "<u4", "<i8", "<f4", "<f8"))


def write_examples(message: examples_pb2.Examples, examples: Examples) -> None:
    message.rows = examples.rows
    if isinstance(examples, Sparse):
        sparse = message.sparse
        sparse.width, sparse.offsets = examples.width, examples.offsets.tobytes()
        sparse.columns, sparse.values = examples.columns.tobytes(), examples.values.tobytes()
        return
    message.layout = examples.layout  # type: ignore[assignment]
    message.names.extend(examples.names)
    if examples.block is not NO_BLOCK:
        message.block_columns = examples.block.shape[1]
        setattr(
            message,
            "block_float32" if examples.block.itemsize == 4 else "block_float64",
            examples.block.tobytes(),
        )
    if examples.cells is not NO_CELLS:
        offsets, fields, numbers, (text, text_offsets) = examples.cells
        cells = message.cells
        cells.offsets, cells.fields, cells.numbers = offsets.tobytes(), fields.tobytes(), numbers.tobytes()
        cells.text_offsets, cells.text = text_offsets.tobytes(), text.tobytes()


def read_examples(message: examples_pb2.Examples) -> Examples:
    rows = message.rows
    if rows > MAX_BATCH_ROWS:
        raise LimitExceeded(f"a batch may have {MAX_BATCH_ROWS:,} rows at most, not {rows:,}")
    examples = _read_sparse(message, rows) if message.HasField("sparse") else _read_fields(message, rows)
    examples.check()
    return examples


def _read_sparse(message: examples_pb2.Examples, rows: int) -> Sparse:
    sparse = message.sparse
    if message.HasField("cells") or message.HasField("block") or sparse.width > 2**32:
        raise InvalidInput("sparse rows come without a block or cells, and have 2**32 columns at most")
    offsets, columns = view(sparse.offsets, _I64, "offsets"), view(sparse.columns, _U32, "columns")
    return Sparse(rows, sparse.width, offsets, columns, view(sparse.values, _F32, "values"))


def _read_fields(message: examples_pb2.Examples, rows: int) -> Fields:
    if message.layout not in _LAYOUTS:
        raise InvalidInput(f"there is no layout {message.layout}")
    block, cells = NO_BLOCK, NO_CELLS
    if which := message.WhichOneof("block"):
        block = view(getattr(message, which), _F32 if which == "block_float32" else _F64, which)
        if len(block) != rows * message.block_columns or not len(block):
            raise InvalidInput(
                f"the block has {len(block)} numbers for {rows} × {message.block_columns} cells"
            )
        block = block.reshape(rows, -1)
    if message.HasField("cells"):
        given = message.cells
        cells = Cells(
            view(given.offsets, _I64, "offsets"),
            view(given.fields, _U32, "fields"),
            view(given.numbers, _F64, "numbers"),
            Strings(view(given.text, _U8, "text"), view(given.text_offsets, _I64, "text_offsets")),
        )
    return Fields(rows, _LAYOUTS[message.layout], tuple(message.names[:]), block, cells)


def write_labels(
    messages: "RepeatedCompositeFieldContainer[examples_pb2.Label]", labels: Iterable[Label]
) -> None:
    for label in labels:
        if isinstance(label, str):
            messages.add().text = label
        elif isinstance(label, bool):
            messages.add().flag = label
        elif isinstance(label, int):
            messages.add().integer = label
        else:
            messages.add().real = label


def read_labels(messages: Iterable[examples_pb2.Label]) -> list[Label]:
    try:
        return [getattr(message, message.WhichOneof("value")) for message in messages]
    except TypeError:
        raise InvalidInput("a label has no value") from None


def write_targets(request: TrainRequest, targets: Targets) -> None:
    if isinstance(targets, Weighted):
        request.weights = targets.weights.tobytes()
        targets = targets.targets
    _write_column(request, targets)


def _write_column(request: TrainRequest | PredictReply, targets: Labels | np.ndarray) -> None:
    if isinstance(targets, Labels):
        labels = request.labels
        write_labels(labels.values, targets.values)
        labels.codes = targets.codes.tobytes()
    else:
        request.numbers = targets.tobytes()


def _read_column(message: TrainRequest | PredictReply) -> Labels | np.ndarray:
    if message.HasField("labels"):
        labels = message.labels
        return Labels(read_labels(labels.values[:]), view(labels.codes, _U32, "codes"))
    return view(message.numbers, _F64, "numbers")


def read_lesson(request: TrainRequest) -> tuple[Examples, Targets]:
    examples, column = read_examples(request.examples), _read_column(request)
    targets = (
        Weighted(column, view(request.weights, _F32, "weights")) if request.HasField("weights") else column
    )
    check_targets(targets, examples.rows)
    return examples, targets


def write_answers(reply: PredictReply, answers: Answers) -> None:
    if isinstance(answers, Scores):
        write_labels(reply.scores.labels, answers.labels)
        reply.scores.rows, reply.scores.values = len(answers), answers.values.tobytes()
        reply.scores.sharpness = answers.sharpness
        return
    if isinstance(answers, Labels) and len(answers.codes) < len(answers.values):
        best = [answers.values[code] for code in answers.codes.tolist()]
        answers = Labels(best, np.arange(len(best), dtype=np.uint32))
    _write_column(reply, answers)


def read_answers(reply: PredictReply) -> Answers:
    if not reply.HasField("scores"):
        return _read_column(reply)
    labels = read_labels(reply.scores.labels)
    return Scores(
        labels,
        view(reply.scores.values, _F32, "values").reshape(reply.scores.rows, len(labels)),
        reply.scores.sharpness,
    )


def given_settings(spec: models_pb2.ModelSpec) -> dict[str, object]:
    """The fields that are set, as keywords for `ModelSpec.of`."""
    given = {field.name: value for field, value in spec.ListFields()}
    if given.pop("feature_spec", None) is not None:
        if "features" in given:
            raise InvalidInput("give features or feature_spec, but not both")
        given["features"] = json_format.MessageToDict(spec.feature_spec, preserving_proto_field_name=True)
    return given


def spec_message(spec: ModelSpec, *, only_given: bool = False) -> models_pb2.ModelSpec:
    settings = spec.model_dump(mode="json", include=spec.model_fields_set if only_given else None)
    if not isinstance(spec.features, str):
        settings["feature_spec"] = settings.pop("features")
    return json_format.ParseDict(settings, models_pb2.ModelSpec())
