"""Feature rules: what becomes of each field of an example. Needs no numba, so any client can check them."""

import itertools
import json
import zoneinfo
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from mixwell_core.errors import InvalidInput
from mixwell_core.features import patterns
from mixwell_core.settings import Settings, explained, without_none

MAX_RULES = 256
MAX_SPEC_BYTES = 1 << 16
MAX_N = 32


def _as_tuple(value: object) -> object:
    return (value,) if isinstance(value, str) else value


def _checked_patterns(given: tuple[str, ...]) -> tuple[str, ...]:
    patterns.check_names(given)
    return given


Patterns = Annotated[tuple[str, ...], BeforeValidator(_as_tuple), AfterValidator(_checked_patterns)]
Expression = Annotated[str, AfterValidator(patterns.checked)]
ShortText = Annotated[str, Field(max_length=256)]
Length = Annotated[int, Field(ge=1, le=MAX_N)]
Tf = Literal["log", "binary", "count", "log1p"]
Idf = Literal["smooth", "none", "plain", "bm25"]
DatePart = Literal["year", "month", "day", "weekday", "hour", "minute"]


if TYPE_CHECKING:  # else type checkers make up a constructor, which takes nothing by position
    _Base: Any
else:
    _Base = Settings


class _Described(_Base):
    """Takes its leading settings by position too, and shows only those that were given."""

    positional: ClassVar[tuple[str, ...]] = ()

    def __init__(self, /, *leading: Any, **given: Any) -> None:
        if len(leading) > len(self.positional):
            raise InvalidInput(f"{type(self).__name__} takes only {self.positional} by position")
        try:
            super().__init__(**dict(zip(self.positional, leading, strict=False)), **without_none(given))
        except pydantic.ValidationError as error:
            raise explained(error) from None

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        settings = type(self).model_fields
        return ((key, value) for key, value in self if value != settings[key].default)


class FieldRule(_Described):
    """Applies to the fields that match `field` and not `exclude`."""

    positional: ClassVar[tuple[str, ...]] = ("field",)
    kind: str
    field: Annotated[Patterns, Field(min_length=1)] = ("*",)
    exclude: Patterns = ()

    @property
    def values(self) -> str:
        """Which values of those fields: "text", "numbers" or "both"."""
        return "text"


class Maker(FieldRule):
    """Makes features, which carry its `name` or else its kind."""

    name: ShortText | None = None


class Tokens(Maker):
    """Makes tokens, each worth tf × idf."""

    tf: Tf = "log"
    idf: Idf = "smooth"
    unit_length: bool = True


class Ngrams(Tokens):
    """Each run of min_n to max_n neighbouring pieces of a text is a token."""

    min_n: Length = 1
    max_n: Length = Field(default_factory=lambda given: given.get("min_n", 1))

    @pydantic.model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.max_n < self.min_n:
            raise InvalidInput(f"max_n={self.max_n} is below min_n={self.min_n}")
        return self


class Words(Ngrams):
    """Unicode words, folded as by default."""

    kind: Literal["words"] = "words"


class Characters(Ngrams):
    """Code points, spaces included."""

    kind: Literal["characters"] = "characters"
    max_n: Length = Field(default_factory=lambda given: max(given.get("min_n", 1), 3))
    lowercase: bool = True


class Split(Ngrams):
    """What lies between any of the characters in `separators`."""

    positional = ("field", "separators")
    kind: Literal["split"] = "split"
    separators: ShortText
    strip: bool = True
    lowercase: bool = True


class Regex(Ngrams):
    """One group of each match of an RE2 expression."""

    positional = ("field", "pattern")
    kind: Literal["regex"] = "regex"
    pattern: Expression
    group: Annotated[int, Field(ge=0, le=9)] = 0
    lowercase: bool = False

    @pydantic.model_validator(mode="after")
    def _check_group(self) -> Self:
        patterns.check_replacement(self.pattern, f"\\{self.group}")
        return self


class Flags(Tokens):
    """Makes tokens that are worth 1."""

    tf: Tf = "binary"
    idf: Idf = "none"
    unit_length: bool = False


class Category(Flags):
    """The whole text, or the number to `digits` significant digits."""

    kind: Literal["category"] = "category"
    takes: Literal["both", "text", "numbers"] = "both"
    digits: Annotated[int, Field(ge=1, le=17)] = 17
    lowercase: bool = False
    keep_empty: bool = False

    @property
    def values(self) -> str:
        return self.takes


class Date(Flags):
    """Parts of the calendar in `zone`, from seconds since 1970, ISO 8601 text, or else a strptime `format`."""

    kind: Literal["date"] = "date"
    parts: Annotated[tuple[DatePart, ...], BeforeValidator(_as_tuple), Field(min_length=1, max_length=6)] = (
        "month",
        "weekday",
        "hour",
    )
    format: ShortText | None = None
    zone: ShortText = "UTC"

    @property
    def values(self) -> str:
        return "both"

    @pydantic.field_validator("zone")
    @classmethod
    def _check_zone(cls, zone: str) -> str:
        try:
            return zone if zone == "UTC" else zoneinfo.ZoneInfo(zone).key
        except (KeyError, ValueError, OSError):
            raise InvalidInput("there is no such time zone; give one like 'Europe/Paris'") from None


class Bins(Flags):
    """The interval between `edges` in which a number lies. An edge belongs to the interval above it."""

    positional = ("field", "edges")
    kind: Literal["bins"] = "bins"
    edges: Annotated[tuple[float, ...], Field(min_length=1, max_length=1024)]

    @property
    def values(self) -> str:
        return "numbers"

    @pydantic.field_validator("edges")
    @classmethod
    def _check_order(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if any(low >= high for low, high in itertools.pairwise(edges)):
            raise InvalidInput("they must rise")
        return edges


class Scaled(FieldRule):
    """Takes curve((x − centre) / spread)."""

    centre: float = 0.0
    spread: float = 1.0
    curve: Literal["none", "clip", "sigmoid", "log", "log1p"] = "none"

    @property
    def values(self) -> str:
        return "numbers"

    @pydantic.field_validator("spread")
    @classmethod
    def _check_spread(cls, spread: float) -> float:
        if not spread:
            raise InvalidInput("it must not be 0")
        return spread


def _has_no_fixed_scale(given: dict[str, Any]) -> bool:
    is_bounded = given.get("curve") in ("clip", "sigmoid")
    return (given.get("centre"), given.get("spread")) == (0, 1) and not is_bounded


class Number(Scaled, Maker):
    """A number, standardised by running statistics unless its scale is given."""

    kind: Literal["number"] = "number"
    standardise: bool = Field(default_factory=_has_no_fixed_scale)


class Ignore(FieldRule):
    """Keeps the defaults away from these fields."""

    kind: Literal["ignore"] = "ignore"

    @property
    def values(self) -> str:
        return "both"


class Filter(FieldRule):
    """Changes values before other rules see them. With a `suffix`, the result is a new field beside the old."""

    suffix: ShortText | None = None


class Replace(Filter):
    r"""Replaces each match of an RE2 expression. \0 to \9 stand for its groups."""

    positional = ("field", "pattern", "replacement")
    kind: Literal["replace"] = "replace"
    pattern: Expression
    replacement: ShortText = ""

    @pydantic.model_validator(mode="after")
    def _check_replacement(self) -> Self:
        patterns.check_replacement(self.pattern, self.replacement)
        return self


class Rescale(Scaled, Filter):
    """Changes numbers."""

    kind: Literal["rescale"] = "rescale"


class Product(_Described):
    """One feature for each pair of a feature on the `left` and another on the `right`."""

    positional = ("left", "right")
    kind: Literal["product"] = "product"
    left: Annotated[Patterns, Field(min_length=1)]
    right: Annotated[Patterns, Field(min_length=1)]
    exclude_left: Patterns = ()
    exclude_right: Patterns = ()
    operation: Literal["mul", "add"] = "mul"
    match: Literal["fields", "features"] = "fields"  # whose names the patterns are for


Rule = Annotated[
    Words
    | Characters
    | Split
    | Regex
    | Category
    | Date
    | Bins
    | Number
    | Ignore
    | Replace
    | Rescale
    | Product,
    Field(discriminator="kind"),
]


class Features(_Described):
    """Every rule that matches a value applies. `others` says what becomes of a value that none takes."""

    positional = ("rules",)
    rules: Annotated[tuple[Rule, ...], Field(max_length=MAX_RULES)] = ()
    others: Literal["auto", "raw", "ignore"] = "auto"
    bias: bool = True
    scale_target: bool = True
    hash_size: Annotated[int, Field(ge=1, lt=2**63)] | None = None
    style: Literal["mixwell", "jubatus"] = "mixwell"  # of names and of hashing

    @pydantic.model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.rules and len(self.model_dump_json(exclude_defaults=True)) > MAX_SPEC_BYTES:
            raise InvalidInput(f"the rules may take {MAX_SPEC_BYTES:,} bytes of JSON at most")
        return self


PRESETS = {"auto": Features(), "raw": Features(others="raw", bias=False, scale_target=False)}


def as_features(given: object) -> Features | str:
    """The name of a preset; or a spec from objects, plain values or JSON text, where a list stands for its rules."""
    if isinstance(given, str):
        if given in PRESETS:
            return given
        if not given.lstrip().startswith(("{", "[")):
            raise InvalidInput("it must be 'auto', 'raw' or feature rules")
        try:
            given = json.loads(given)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"it is not JSON: {error}") from None
    if isinstance(given, Features):
        return given
    if isinstance(given, Mapping) and "kind" not in given:
        return Features(**{str(key): value for key, value in given.items()})
    return Features([given] if isinstance(given, Mapping | _Described) else given)
