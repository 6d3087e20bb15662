from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Examples(_message.Message):
    __slots__ = ("rows", "layout", "names", "block_columns", "block_float32", "block_float64", "cells", "sparse")
    class Layout(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        LAYOUT_RECORDS: _ClassVar[Examples.Layout]
        LAYOUT_TABLE: _ClassVar[Examples.Layout]
        LAYOUT_DOCUMENTS: _ClassVar[Examples.Layout]
        LAYOUT_ARRAY: _ClassVar[Examples.Layout]
    LAYOUT_RECORDS: Examples.Layout
    LAYOUT_TABLE: Examples.Layout
    LAYOUT_DOCUMENTS: Examples.Layout
    LAYOUT_ARRAY: Examples.Layout
    ROWS_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    BLOCK_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FLOAT32_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FLOAT64_FIELD_NUMBER: _ClassVar[int]
    CELLS_FIELD_NUMBER: _ClassVar[int]
    SPARSE_FIELD_NUMBER: _ClassVar[int]
    rows: int
    layout: Examples.Layout
    names: _containers.RepeatedScalarFieldContainer[str]
    block_columns: int
    block_float32: bytes
    block_float64: bytes
    cells: Cells
    sparse: SparseRows
    def __init__(self, rows: _Optional[int] = ..., layout: _Optional[_Union[Examples.Layout, str]] = ..., names: _Optional[_Iterable[str]] = ..., block_columns: _Optional[int] = ..., block_float32: _Optional[bytes] = ..., block_float64: _Optional[bytes] = ..., cells: _Optional[_Union[Cells, _Mapping]] = ..., sparse: _Optional[_Union[SparseRows, _Mapping]] = ...) -> None: ...

class Cells(_message.Message):
    __slots__ = ("offsets", "fields", "numbers", "text_offsets", "text")
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEXT_OFFSETS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    offsets: bytes
    fields: bytes
    numbers: bytes
    text_offsets: bytes
    text: bytes
    def __init__(self, offsets: _Optional[bytes] = ..., fields: _Optional[bytes] = ..., numbers: _Optional[bytes] = ..., text_offsets: _Optional[bytes] = ..., text: _Optional[bytes] = ...) -> None: ...

class SparseRows(_message.Message):
    __slots__ = ("width", "offsets", "columns", "values")
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    OFFSETS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    width: int
    offsets: bytes
    columns: bytes
    values: bytes
    def __init__(self, width: _Optional[int] = ..., offsets: _Optional[bytes] = ..., columns: _Optional[bytes] = ..., values: _Optional[bytes] = ...) -> None: ...

class Label(_message.Message):
    __slots__ = ("text", "integer", "real", "flag")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    REAL_FIELD_NUMBER: _ClassVar[int]
    FLAG_FIELD_NUMBER: _ClassVar[int]
    text: str
    integer: int
    real: float
    flag: bool
    def __init__(self, text: _Optional[str] = ..., integer: _Optional[int] = ..., real: _Optional[float] = ..., flag: bool = ...) -> None: ...

class Labels(_message.Message):
    __slots__ = ("values", "codes")
    VALUES_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedCompositeFieldContainer[Label]
    codes: bytes
    def __init__(self, values: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., codes: _Optional[bytes] = ...) -> None: ...
