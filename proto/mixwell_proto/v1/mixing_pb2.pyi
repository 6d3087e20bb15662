from google.protobuf import empty_pb2 as _empty_pb2
from mixwell_proto.v1 import models_pb2 as _models_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Round(_message.Message):
    __slots__ = ("term", "number")
    TERM_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    term: int
    number: int
    def __init__(self, term: _Optional[int] = ..., number: _Optional[int] = ...) -> None: ...

class Position(_message.Message):
    __slots__ = ("batch", "examples")
    BATCH_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    batch: int
    examples: int
    def __init__(self, batch: _Optional[int] = ..., examples: _Optional[int] = ...) -> None: ...

class Commit(_message.Message):
    __slots__ = ("version", "round", "checksum", "examples", "positions")
    class PositionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Position
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Position, _Mapping]] = ...) -> None: ...
    VERSION_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    version: int
    round: Round
    checksum: int
    examples: int
    positions: _containers.MessageMap[str, Position]
    def __init__(self, version: _Optional[int] = ..., round: _Optional[_Union[Round, _Mapping]] = ..., checksum: _Optional[int] = ..., examples: _Optional[int] = ..., positions: _Optional[_Mapping[str, Position]] = ...) -> None: ...

class ModelRecord(_message.Message):
    __slots__ = ("identity", "commit")
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    identity: _models_pb2.ModelIdentity
    commit: Commit
    def __init__(self, identity: _Optional[_Union[_models_pb2.ModelIdentity, _Mapping]] = ..., commit: _Optional[_Union[Commit, _Mapping]] = ...) -> None: ...

class DueModels(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class SealRequest(_message.Message):
    __slots__ = ("model", "round")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    model: ModelRecord
    round: Round
    def __init__(self, model: _Optional[_Union[ModelRecord, _Mapping]] = ..., round: _Optional[_Union[Round, _Mapping]] = ...) -> None: ...

class SealChunk(_message.Message):
    __slots__ = ("data", "position")
    DATA_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    position: Position
    def __init__(self, data: _Optional[bytes] = ..., position: _Optional[_Union[Position, _Mapping]] = ...) -> None: ...

class StageChunk(_message.Message):
    __slots__ = ("data", "model")
    DATA_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    model: ModelRecord
    def __init__(self, data: _Optional[bytes] = ..., model: _Optional[_Union[ModelRecord, _Mapping]] = ...) -> None: ...

class BaseChunk(_message.Message):
    __slots__ = ("data", "commit")
    DATA_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    commit: Commit
    def __init__(self, data: _Optional[bytes] = ..., commit: _Optional[_Union[Commit, _Mapping]] = ...) -> None: ...

class ReplicaInfos(_message.Message):
    __slots__ = ("replicas",)
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    replicas: _containers.RepeatedCompositeFieldContainer[_models_pb2.ReplicaInfo]
    def __init__(self, replicas: _Optional[_Iterable[_Union[_models_pb2.ReplicaInfo, _Mapping]]] = ...) -> None: ...
