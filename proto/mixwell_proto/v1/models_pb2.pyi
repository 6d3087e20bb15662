from google.protobuf import empty_pb2 as _empty_pb2
from mixwell_proto.v1 import examples_pb2 as _examples_pb2
from mixwell_proto.v1 import features_pb2 as _features_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ModelSpec(_message.Message):
    __slots__ = ("kind", "method", "c", "epsilon", "learning_rate", "features", "feature_spec", "merge", "mix_examples", "mix_seconds")
    KIND_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    C_FIELD_NUMBER: _ClassVar[int]
    EPSILON_FIELD_NUMBER: _ClassVar[int]
    LEARNING_RATE_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    FEATURE_SPEC_FIELD_NUMBER: _ClassVar[int]
    MERGE_FIELD_NUMBER: _ClassVar[int]
    MIX_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    MIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    kind: str
    method: str
    c: float
    epsilon: float
    learning_rate: float
    features: str
    feature_spec: _features_pb2.FeatureSpec
    merge: str
    mix_examples: int
    mix_seconds: float
    def __init__(self, kind: _Optional[str] = ..., method: _Optional[str] = ..., c: _Optional[float] = ..., epsilon: _Optional[float] = ..., learning_rate: _Optional[float] = ..., features: _Optional[str] = ..., feature_spec: _Optional[_Union[_features_pb2.FeatureSpec, _Mapping]] = ..., merge: _Optional[str] = ..., mix_examples: _Optional[int] = ..., mix_seconds: _Optional[float] = ...) -> None: ...

class ModelRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class CreateRequest(_message.Message):
    __slots__ = ("name", "spec")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: ModelSpec
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[ModelSpec, _Mapping]] = ...) -> None: ...

class ModelIdentity(_message.Message):
    __slots__ = ("name", "id", "spec")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    id: str
    spec: ModelSpec
    def __init__(self, name: _Optional[str] = ..., id: _Optional[str] = ..., spec: _Optional[_Union[ModelSpec, _Mapping]] = ...) -> None: ...

class MixRequest(_message.Message):
    __slots__ = ("name", "best_effort")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BEST_EFFORT_FIELD_NUMBER: _ClassVar[int]
    name: str
    best_effort: bool
    def __init__(self, name: _Optional[str] = ..., best_effort: bool = ...) -> None: ...

class MixReply(_message.Message):
    __slots__ = ("version", "examples", "absent_workers")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    ABSENT_WORKERS_FIELD_NUMBER: _ClassVar[int]
    version: int
    examples: int
    absent_workers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, version: _Optional[int] = ..., examples: _Optional[int] = ..., absent_workers: _Optional[_Iterable[str]] = ...) -> None: ...

class EditLabelsRequest(_message.Message):
    __slots__ = ("name", "add", "delete")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADD_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    name: str
    add: _containers.RepeatedCompositeFieldContainer[_examples_pb2.Label]
    delete: _containers.RepeatedCompositeFieldContainer[_examples_pb2.Label]
    def __init__(self, name: _Optional[str] = ..., add: _Optional[_Iterable[_Union[_examples_pb2.Label, _Mapping]]] = ..., delete: _Optional[_Iterable[_Union[_examples_pb2.Label, _Mapping]]] = ...) -> None: ...

class SaveRequest(_message.Message):
    __slots__ = ("name", "partial")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    partial: bool
    def __init__(self, name: _Optional[str] = ..., partial: bool = ...) -> None: ...

class SaveChunk(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class LoadChunk(_message.Message):
    __slots__ = ("data", "name", "replace", "source")
    DATA_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    name: str
    replace: bool
    source: str
    def __init__(self, data: _Optional[bytes] = ..., name: _Optional[str] = ..., replace: bool = ..., source: _Optional[str] = ...) -> None: ...

class ForgetWorkerRequest(_message.Message):
    __slots__ = ("worker_id",)
    WORKER_ID_FIELD_NUMBER: _ClassVar[int]
    worker_id: str
    def __init__(self, worker_id: _Optional[str] = ...) -> None: ...

class ModelInfo(_message.Message):
    __slots__ = ("identity", "version", "examples", "labels", "features", "memory_bytes", "replicas", "tally", "fields")
    class FieldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    REPLICAS_FIELD_NUMBER: _ClassVar[int]
    TALLY_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    identity: ModelIdentity
    version: int
    examples: int
    labels: _containers.RepeatedCompositeFieldContainer[_examples_pb2.Label]
    features: int
    memory_bytes: int
    replicas: _containers.RepeatedCompositeFieldContainer[ReplicaInfo]
    tally: Tally
    fields: _containers.ScalarMap[str, str]
    def __init__(self, identity: _Optional[_Union[ModelIdentity, _Mapping]] = ..., version: _Optional[int] = ..., examples: _Optional[int] = ..., labels: _Optional[_Iterable[_Union[_examples_pb2.Label, _Mapping]]] = ..., features: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., replicas: _Optional[_Iterable[_Union[ReplicaInfo, _Mapping]]] = ..., tally: _Optional[_Union[Tally, _Mapping]] = ..., fields: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Tally(_message.Message):
    __slots__ = ("scored", "hits", "squared_error", "absolute_error", "evicted_features")
    SCORED_FIELD_NUMBER: _ClassVar[int]
    HITS_FIELD_NUMBER: _ClassVar[int]
    SQUARED_ERROR_FIELD_NUMBER: _ClassVar[int]
    ABSOLUTE_ERROR_FIELD_NUMBER: _ClassVar[int]
    EVICTED_FEATURES_FIELD_NUMBER: _ClassVar[int]
    scored: int
    hits: int
    squared_error: float
    absolute_error: float
    evicted_features: int
    def __init__(self, scored: _Optional[int] = ..., hits: _Optional[int] = ..., squared_error: _Optional[float] = ..., absolute_error: _Optional[float] = ..., evicted_features: _Optional[int] = ...) -> None: ...

class ReplicaInfo(_message.Message):
    __slots__ = ("worker_id", "model_id", "version", "ready", "trained", "unmixed", "features", "memory_bytes", "mix_seconds", "labels", "tally", "fields")
    class FieldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    WORKER_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    TRAINED_FIELD_NUMBER: _ClassVar[int]
    UNMIXED_FIELD_NUMBER: _ClassVar[int]
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    MIX_SECONDS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TALLY_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    worker_id: str
    model_id: str
    version: int
    ready: bool
    trained: int
    unmixed: int
    features: int
    memory_bytes: int
    mix_seconds: float
    labels: _containers.RepeatedCompositeFieldContainer[_examples_pb2.Label]
    tally: Tally
    fields: _containers.ScalarMap[str, str]
    def __init__(self, worker_id: _Optional[str] = ..., model_id: _Optional[str] = ..., version: _Optional[int] = ..., ready: bool = ..., trained: _Optional[int] = ..., unmixed: _Optional[int] = ..., features: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., mix_seconds: _Optional[float] = ..., labels: _Optional[_Iterable[_Union[_examples_pb2.Label, _Mapping]]] = ..., tally: _Optional[_Union[Tally, _Mapping]] = ..., fields: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Member(_message.Message):
    __slots__ = ("id", "role", "address", "state")
    class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ROLE_WORKER: _ClassVar[Member.Role]
        ROLE_PROXY: _ClassVar[Member.Role]
        ROLE_COORDINATOR: _ClassVar[Member.Role]
    ROLE_WORKER: Member.Role
    ROLE_PROXY: Member.Role
    ROLE_COORDINATOR: Member.Role
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_STARTING: _ClassVar[Member.State]
        STATE_READY: _ClassVar[Member.State]
        STATE_DRAINING: _ClassVar[Member.State]
    STATE_STARTING: Member.State
    STATE_READY: Member.State
    STATE_DRAINING: Member.State
    ID_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    id: str
    role: Member.Role
    address: str
    state: Member.State
    def __init__(self, id: _Optional[str] = ..., role: _Optional[_Union[Member.Role, str]] = ..., address: _Optional[str] = ..., state: _Optional[_Union[Member.State, str]] = ...) -> None: ...

class ClusterStatus(_message.Message):
    __slots__ = ("members", "leader", "models", "absent_workers")
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    ABSENT_WORKERS_FIELD_NUMBER: _ClassVar[int]
    members: _containers.RepeatedCompositeFieldContainer[Member]
    leader: Member
    models: _containers.RepeatedCompositeFieldContainer[ModelInfo]
    absent_workers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, members: _Optional[_Iterable[_Union[Member, _Mapping]]] = ..., leader: _Optional[_Union[Member, _Mapping]] = ..., models: _Optional[_Iterable[_Union[ModelInfo, _Mapping]]] = ..., absent_workers: _Optional[_Iterable[str]] = ...) -> None: ...
