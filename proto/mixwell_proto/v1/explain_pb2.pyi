from mixwell_proto.v1 import examples_pb2 as _examples_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FeaturesRequest(_message.Message):
    __slots__ = ("model", "model_id", "example")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    EXAMPLE_FIELD_NUMBER: _ClassVar[int]
    model: str
    model_id: str
    example: _examples_pb2.Examples
    def __init__(self, model: _Optional[str] = ..., model_id: _Optional[str] = ..., example: _Optional[_Union[_examples_pb2.Examples, _Mapping]] = ...) -> None: ...

class TopFeaturesRequest(_message.Message):
    __slots__ = ("model", "model_id", "label", "count")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    model: str
    model_id: str
    label: _containers.RepeatedCompositeFieldContainer[_examples_pb2.Label]
    count: int
    def __init__(self, model: _Optional[str] = ..., model_id: _Optional[str] = ..., label: _Optional[_Iterable[_Union[_examples_pb2.Label, _Mapping]]] = ..., count: _Optional[int] = ...) -> None: ...

class NamedValues(_message.Message):
    __slots__ = ("names", "values")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, names: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[float]] = ...) -> None: ...
