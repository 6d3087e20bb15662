from google.protobuf import empty_pb2 as _empty_pb2
from mixwell_proto.v1 import online_pb2 as _online_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Parcel(_message.Message):
    __slots__ = ("value", "arrays", "data", "place")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    value: str
    arrays: _containers.RepeatedCompositeFieldContainer[ArrayType]
    data: bytes
    place: Place
    def __init__(self, value: _Optional[str] = ..., arrays: _Optional[_Iterable[_Union[ArrayType, _Mapping]]] = ..., data: _Optional[bytes] = ..., place: _Optional[_Union[Place, _Mapping]] = ...) -> None: ...

class ArrayType(_message.Message):
    __slots__ = ("type", "shape")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    type: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, type: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Place(_message.Message):
    __slots__ = ("worker", "key")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    worker: str
    key: str
    def __init__(self, worker: _Optional[str] = ..., key: _Optional[str] = ...) -> None: ...

class DownloadRequest(_message.Message):
    __slots__ = ("place", "rows")
    PLACE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    place: Place
    rows: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, place: _Optional[_Union[Place, _Mapping]] = ..., rows: _Optional[_Iterable[int]] = ...) -> None: ...

class Ids(_message.Message):
    __slots__ = ("ids",)
    IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ...) -> None: ...

class ReserveRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class Reservation(_message.Message):
    __slots__ = ("workers",)
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    workers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, workers: _Optional[_Iterable[str]] = ...) -> None: ...

class PutRequest(_message.Message):
    __slots__ = ("content", "parts", "options", "like")
    class Content(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CONTENT_MATRIX: _ClassVar[PutRequest.Content]
        CONTENT_DOCUMENTS: _ClassVar[PutRequest.Content]
        CONTENT_VALUES: _ClassVar[PutRequest.Content]
    CONTENT_MATRIX: PutRequest.Content
    CONTENT_DOCUMENTS: PutRequest.Content
    CONTENT_VALUES: PutRequest.Content
    class Part(_message.Message):
        __slots__ = ("id", "uploads")
        ID_FIELD_NUMBER: _ClassVar[int]
        UPLOADS_FIELD_NUMBER: _ClassVar[int]
        id: str
        uploads: _containers.RepeatedCompositeFieldContainer[Place]
        def __init__(self, id: _Optional[str] = ..., uploads: _Optional[_Iterable[_Union[Place, _Mapping]]] = ...) -> None: ...
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    LIKE_FIELD_NUMBER: _ClassVar[int]
    content: PutRequest.Content
    parts: _containers.RepeatedCompositeFieldContainer[PutRequest.Part]
    options: str
    like: str
    def __init__(self, content: _Optional[_Union[PutRequest.Content, str]] = ..., parts: _Optional[_Iterable[_Union[PutRequest.Part, _Mapping]]] = ..., options: _Optional[str] = ..., like: _Optional[str] = ...) -> None: ...

class PutReply(_message.Message):
    __slots__ = ("matrices",)
    MATRICES_FIELD_NUMBER: _ClassVar[int]
    matrices: _containers.RepeatedCompositeFieldContainer[Matrix]
    def __init__(self, matrices: _Optional[_Iterable[_Union[Matrix, _Mapping]]] = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("key", "workers", "rows", "entries", "bytes")
    KEY_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    key: str
    workers: _containers.RepeatedScalarFieldContainer[str]
    rows: int
    entries: int
    bytes: int
    def __init__(self, key: _Optional[str] = ..., workers: _Optional[_Iterable[str]] = ..., rows: _Optional[int] = ..., entries: _Optional[int] = ..., bytes: _Optional[int] = ...) -> None: ...

class Matrix(_message.Message):
    __slots__ = ("id", "name", "columns", "type", "sparse", "shards", "extras", "vocabulary")
    class ExtrasEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Piece
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Piece, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    SPARSE_FIELD_NUMBER: _ClassVar[int]
    SHARDS_FIELD_NUMBER: _ClassVar[int]
    EXTRAS_FIELD_NUMBER: _ClassVar[int]
    VOCABULARY_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    columns: int
    type: str
    sparse: bool
    shards: _containers.RepeatedCompositeFieldContainer[Piece]
    extras: _containers.MessageMap[str, Piece]
    vocabulary: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., columns: _Optional[int] = ..., type: _Optional[str] = ..., sparse: bool = ..., shards: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ..., extras: _Optional[_Mapping[str, Piece]] = ..., vocabulary: _Optional[str] = ...) -> None: ...

class Matrices(_message.Message):
    __slots__ = ("matrices",)
    MATRICES_FIELD_NUMBER: _ClassVar[int]
    matrices: _containers.RepeatedCompositeFieldContainer[Matrix]
    def __init__(self, matrices: _Optional[_Iterable[_Union[Matrix, _Mapping]]] = ...) -> None: ...

class OpenRequest(_message.Message):
    __slots__ = ("id", "name", "verify")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERIFY_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    verify: bool
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., verify: bool = ...) -> None: ...

class KeepRequest(_message.Message):
    __slots__ = ("id", "name", "replace")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    replace: bool
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., replace: bool = ...) -> None: ...

class JobSpec(_message.Message):
    __slots__ = ("id", "kind", "options", "matrices", "values", "detached")
    class MatricesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MATRICES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    DETACHED_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: str
    options: str
    matrices: _containers.ScalarMap[str, str]
    values: str
    detached: bool
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[str] = ..., options: _Optional[str] = ..., matrices: _Optional[_Mapping[str, str]] = ..., values: _Optional[str] = ..., detached: bool = ...) -> None: ...

class WaitRequest(_message.Message):
    __slots__ = ("id", "seconds")
    ID_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    id: str
    seconds: float
    def __init__(self, id: _Optional[str] = ..., seconds: _Optional[float] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "kind", "state", "failure", "fraction", "message", "figures", "convergence", "submitted_at", "seconds", "attempts", "phase_seconds", "bytes_moved", "work", "matrices", "small_values", "values")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        STATE_QUEUED: _ClassVar[Job.State]
        STATE_RUNNING: _ClassVar[Job.State]
        STATE_DONE: _ClassVar[Job.State]
        STATE_FAILED: _ClassVar[Job.State]
        STATE_CANCELLED: _ClassVar[Job.State]
    STATE_QUEUED: Job.State
    STATE_RUNNING: Job.State
    STATE_DONE: Job.State
    STATE_FAILED: Job.State
    STATE_CANCELLED: Job.State
    class FiguresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class PhaseSecondsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class WorkEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class MatricesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FIGURES_FIELD_NUMBER: _ClassVar[int]
    CONVERGENCE_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_AT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    PHASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    BYTES_MOVED_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    MATRICES_FIELD_NUMBER: _ClassVar[int]
    SMALL_VALUES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: str
    state: Job.State
    failure: _online_pb2.Failure
    fraction: float
    message: str
    figures: _containers.ScalarMap[str, float]
    convergence: _containers.RepeatedScalarFieldContainer[float]
    submitted_at: float
    seconds: float
    attempts: int
    phase_seconds: _containers.ScalarMap[str, float]
    bytes_moved: int
    work: _containers.ScalarMap[str, int]
    matrices: _containers.ScalarMap[str, str]
    small_values: str
    values: str
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[str] = ..., state: _Optional[_Union[Job.State, str]] = ..., failure: _Optional[_Union[_online_pb2.Failure, _Mapping]] = ..., fraction: _Optional[float] = ..., message: _Optional[str] = ..., figures: _Optional[_Mapping[str, float]] = ..., convergence: _Optional[_Iterable[float]] = ..., submitted_at: _Optional[float] = ..., seconds: _Optional[float] = ..., attempts: _Optional[int] = ..., phase_seconds: _Optional[_Mapping[str, float]] = ..., bytes_moved: _Optional[int] = ..., work: _Optional[_Mapping[str, int]] = ..., matrices: _Optional[_Mapping[str, str]] = ..., small_values: _Optional[str] = ..., values: _Optional[str] = ...) -> None: ...

class Jobs(_message.Message):
    __slots__ = ("jobs",)
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ...) -> None: ...

class MatrixRecord(_message.Message):
    __slots__ = ("matrix", "recipe", "depth", "hidden")
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    DEPTH_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_FIELD_NUMBER: _ClassVar[int]
    matrix: Matrix
    recipe: JobSpec
    depth: int
    hidden: bool
    def __init__(self, matrix: _Optional[_Union[Matrix, _Mapping]] = ..., recipe: _Optional[_Union[JobSpec, _Mapping]] = ..., depth: _Optional[int] = ..., hidden: bool = ...) -> None: ...

class JobRecord(_message.Message):
    __slots__ = ("spec", "job", "checkpoint")
    SPEC_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    spec: JobSpec
    job: Job
    checkpoint: str
    def __init__(self, spec: _Optional[_Union[JobSpec, _Mapping]] = ..., job: _Optional[_Union[Job, _Mapping]] = ..., checkpoint: _Optional[str] = ...) -> None: ...

class Capacity(_message.Message):
    __slots__ = ("threads", "memory_bytes", "free_disk_bytes", "disk")
    THREADS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    FREE_DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    DISK_FIELD_NUMBER: _ClassVar[int]
    threads: int
    memory_bytes: int
    free_disk_bytes: int
    disk: str
    def __init__(self, threads: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., free_disk_bytes: _Optional[int] = ..., disk: _Optional[str] = ...) -> None: ...

class StepCalls(_message.Message):
    __slots__ = ("owner", "term", "calls")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TERM_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    owner: str
    term: int
    calls: Parcel
    def __init__(self, owner: _Optional[str] = ..., term: _Optional[int] = ..., calls: _Optional[_Union[Parcel, _Mapping]] = ...) -> None: ...

class StepProgress(_message.Message):
    __slots__ = ("fraction",)
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    fraction: float
    def __init__(self, fraction: _Optional[float] = ...) -> None: ...
