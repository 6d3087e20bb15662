from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FeatureSpec(_message.Message):
    __slots__ = ("rules", "others", "bias", "scale_target", "hash_size", "style")
    RULES_FIELD_NUMBER: _ClassVar[int]
    OTHERS_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    SCALE_TARGET_FIELD_NUMBER: _ClassVar[int]
    HASH_SIZE_FIELD_NUMBER: _ClassVar[int]
    STYLE_FIELD_NUMBER: _ClassVar[int]
    rules: _containers.RepeatedCompositeFieldContainer[FeatureRule]
    others: str
    bias: bool
    scale_target: bool
    hash_size: int
    style: str
    def __init__(self, rules: _Optional[_Iterable[_Union[FeatureRule, _Mapping]]] = ..., others: _Optional[str] = ..., bias: bool = ..., scale_target: bool = ..., hash_size: _Optional[int] = ..., style: _Optional[str] = ...) -> None: ...

class FeatureRule(_message.Message):
    __slots__ = ("kind", "field", "exclude", "name", "tf", "idf", "unit_length", "min_n", "max_n", "lowercase", "separators", "strip", "pattern", "group", "takes", "digits", "keep_empty", "parts", "format", "zone", "edges", "centre", "spread", "curve", "standardise", "suffix", "replacement", "left", "right", "exclude_left", "exclude_right", "operation", "match")
    KIND_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TF_FIELD_NUMBER: _ClassVar[int]
    IDF_FIELD_NUMBER: _ClassVar[int]
    UNIT_LENGTH_FIELD_NUMBER: _ClassVar[int]
    MIN_N_FIELD_NUMBER: _ClassVar[int]
    MAX_N_FIELD_NUMBER: _ClassVar[int]
    LOWERCASE_FIELD_NUMBER: _ClassVar[int]
    SEPARATORS_FIELD_NUMBER: _ClassVar[int]
    STRIP_FIELD_NUMBER: _ClassVar[int]
    PATTERN_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    TAKES_FIELD_NUMBER: _ClassVar[int]
    DIGITS_FIELD_NUMBER: _ClassVar[int]
    KEEP_EMPTY_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    CENTRE_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    CURVE_FIELD_NUMBER: _ClassVar[int]
    STANDARDISE_FIELD_NUMBER: _ClassVar[int]
    SUFFIX_FIELD_NUMBER: _ClassVar[int]
    REPLACEMENT_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_LEFT_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_RIGHT_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    MATCH_FIELD_NUMBER: _ClassVar[int]
    kind: str
    field: _containers.RepeatedScalarFieldContainer[str]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    name: str
    tf: str
    idf: str
    unit_length: bool
    min_n: int
    max_n: int
    lowercase: bool
    separators: str
    strip: bool
    pattern: str
    group: int
    takes: str
    digits: int
    keep_empty: bool
    parts: _containers.RepeatedScalarFieldContainer[str]
    format: str
    zone: str
    edges: _containers.RepeatedScalarFieldContainer[float]
    centre: float
    spread: float
    curve: str
    standardise: bool
    suffix: str
    replacement: str
    left: _containers.RepeatedScalarFieldContainer[str]
    right: _containers.RepeatedScalarFieldContainer[str]
    exclude_left: _containers.RepeatedScalarFieldContainer[str]
    exclude_right: _containers.RepeatedScalarFieldContainer[str]
    operation: str
    match: str
    def __init__(self, kind: _Optional[str] = ..., field: _Optional[_Iterable[str]] = ..., exclude: _Optional[_Iterable[str]] = ..., name: _Optional[str] = ..., tf: _Optional[str] = ..., idf: _Optional[str] = ..., unit_length: bool = ..., min_n: _Optional[int] = ..., max_n: _Optional[int] = ..., lowercase: bool = ..., separators: _Optional[str] = ..., strip: bool = ..., pattern: _Optional[str] = ..., group: _Optional[int] = ..., takes: _Optional[str] = ..., digits: _Optional[int] = ..., keep_empty: bool = ..., parts: _Optional[_Iterable[str]] = ..., format: _Optional[str] = ..., zone: _Optional[str] = ..., edges: _Optional[_Iterable[float]] = ..., centre: _Optional[float] = ..., spread: _Optional[float] = ..., curve: _Optional[str] = ..., standardise: bool = ..., suffix: _Optional[str] = ..., replacement: _Optional[str] = ..., left: _Optional[_Iterable[str]] = ..., right: _Optional[_Iterable[str]] = ..., exclude_left: _Optional[_Iterable[str]] = ..., exclude_right: _Optional[_Iterable[str]] = ..., operation: _Optional[str] = ..., match: _Optional[str] = ...) -> None: ...
