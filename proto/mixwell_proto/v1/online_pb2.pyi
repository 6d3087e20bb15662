from mixwell_proto.v1 import examples_pb2 as _examples_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Failure(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class TrainRequest(_message.Message):
    __slots__ = ("model", "model_id", "batch_id", "examples", "labels", "numbers", "weights")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    BATCH_ID_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    model: str
    model_id: str
    batch_id: str
    examples: _examples_pb2.Examples
    labels: _examples_pb2.Labels
    numbers: bytes
    weights: bytes
    def __init__(self, model: _Optional[str] = ..., model_id: _Optional[str] = ..., batch_id: _Optional[str] = ..., examples: _Optional[_Union[_examples_pb2.Examples, _Mapping]] = ..., labels: _Optional[_Union[_examples_pb2.Labels, _Mapping]] = ..., numbers: _Optional[bytes] = ..., weights: _Optional[bytes] = ...) -> None: ...

class TrainReply(_message.Message):
    __slots__ = ("failure", "model_id", "alone")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    ALONE_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    model_id: str
    alone: bool
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., model_id: _Optional[str] = ..., alone: bool = ...) -> None: ...

class PredictRequest(_message.Message):
    __slots__ = ("model", "model_id", "examples", "scores")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    model: str
    model_id: str
    examples: _examples_pb2.Examples
    scores: bool
    def __init__(self, model: _Optional[str] = ..., model_id: _Optional[str] = ..., examples: _Optional[_Union[_examples_pb2.Examples, _Mapping]] = ..., scores: bool = ...) -> None: ...

class PredictReply(_message.Message):
    __slots__ = ("failure", "labels", "scores", "numbers", "model_id")
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    failure: Failure
    labels: _examples_pb2.Labels
    scores: Scores
    numbers: bytes
    model_id: str
    def __init__(self, failure: _Optional[_Union[Failure, _Mapping]] = ..., labels: _Optional[_Union[_examples_pb2.Labels, _Mapping]] = ..., scores: _Optional[_Union[Scores, _Mapping]] = ..., numbers: _Optional[bytes] = ..., model_id: _Optional[str] = ...) -> None: ...

class Scores(_message.Message):
    __slots__ = ("labels", "values", "rows", "sharpness")
    LABELS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SHARPNESS_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.RepeatedCompositeFieldContainer[_examples_pb2.Label]
    values: bytes
    rows: int
    sharpness: float
    def __init__(self, labels: _Optional[_Iterable[_Union[_examples_pb2.Label, _Mapping]]] = ..., values: _Optional[bytes] = ..., rows: _Optional[int] = ..., sharpness: _Optional[float] = ...) -> None: ...
