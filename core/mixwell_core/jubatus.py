"""Translates a configuration of Jubatus 1.1's classifier or regression into a model's settings."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import pydantic
from pydantic import Field

from mixwell_core.errors import InvalidInput
from mixwell_core.features import patterns, spec
from mixwell_core.settings import Settings
from mixwell_core.spec import Kind

_METHODS = {
    "perceptron": "perceptron",
    "PA": "pa",
    "passive_aggressive": "pa",
    "PA1": "pa1",
    "passive_aggressive_1": "pa1",
    "PA2": "pa2",
    "passive_aggressive_2": "pa2",
    "CW": "cw",
    "confidence_weighted": "cw",
    "AROW": "arow",
    "arow": "arow",
    "NHERD": "nherd",
    "normal_herd": "nherd",
}
_NEIGHBOUR_METHODS = {"NN", "nearest_neighbor", "cosine", "euclidean"}
_PARAMETERS = {"regularization_weight": "c", "sensitivity": "epsilon", "learning_rate": "learning_rate"}
_SAMPLE_WEIGHTS = {"bin": "binary", "tf": "count", "log_tf": "log1p"}
_GLOBAL_WEIGHTS = {"bin": "none", "idf": "plain", "idf1": "smooth", "bm25": "bm25"}
Types = dict[str, dict[str, Any]]


class _Section(Settings):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        return (
            {key: value for key, value in given.items() if value is not None}
            if isinstance(given, dict)
            else given
        )


class _Rule(_Section):
    key: str
    type: str
    exclude: Annotated[str | None, Field(alias="except")] = None


class _FilterRule(_Rule):
    suffix: str


class _StringRule(_Rule):
    sample_weight: str
    global_weight: str


class _CombinationRule(_Section):
    key_left: str
    key_right: str
    type: str
    except_left: str | None = None
    except_right: str | None = None


class _Converter(_Section):
    string_filter_types: Types = Field(default_factory=dict)
    string_filter_rules: tuple[_FilterRule, ...] = ()
    num_filter_types: Types = Field(default_factory=dict)
    num_filter_rules: tuple[_FilterRule, ...] = ()
    string_types: Types = Field(default_factory=dict)
    string_rules: tuple[_StringRule, ...] = ()
    num_types: Types = Field(default_factory=dict)
    num_rules: tuple[_Rule, ...] = ()
    binary_types: Types = Field(default_factory=dict)
    binary_rules: tuple[_Rule, ...] = ()
    combination_types: Types = Field(default_factory=dict)
    combination_rules: tuple[_CombinationRule, ...] = ()
    hash_max_size: Annotated[int, Field(strict=True, ge=1)] | None = None


class _Config(_Section):
    method: str
    converter: _Converter
    parameter: dict[str, Any] = Field(default_factory=dict)


class _Type(NamedTuple):
    """A definition in one of the sections of types, or a built-in type."""

    name: str
    method: str
    values: dict[str, Any]
    is_built_in: bool

    def text(self, key: str, default: str | None = None) -> str:
        if (value := self.values.get(key, default)) is None:
            raise InvalidInput(f"the type {self.name!r} needs {key!r}")
        return str(value)

    def number(self, key: str, default: str | None = None) -> float:
        text = self.text(key, default)
        try:
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        raise InvalidInput(f"{key!r} of the type {self.name!r} must be a number, not {text!r:.40}")

    def positive(self, number: float, what: str) -> float:
        if number <= 0:
            raise InvalidInput(f"the type {self.name!r} needs {what}")
        return number

    def unknown(self) -> InvalidInput:
        if self.is_built_in:
            return InvalidInput(f"there is no type {self.name!r}")
        return InvalidInput(f"the type {self.name!r} has the unknown method {self.method!r}")


def settings_of(config: Mapping[str, Any] | str | bytes, kind: Kind) -> dict[str, Any]:
    """Keywords for `ModelSpec.of`, from a configuration or its JSON text. It does not say which `kind` it is for."""
    try:
        given = config if isinstance(config, Mapping) else json.loads(config)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"it is not JSON: {error}") from None
    if not isinstance(given, Mapping):
        raise InvalidInput("it must be a JSON object with method, converter and parameter")
    parsed = _Config.of(**{str(key): value for key, value in given.items()})
    return _learner(parsed, kind) | {"features": _features(parsed.converter)}


def _learner(config: _Config, kind: Kind) -> dict[str, Any]:
    name, given = config.method, {key: value for key, value in config.parameter.items() if value is not None}
    if name in _NEIGHBOUR_METHODS:
        raise InvalidInput(f"the neighbour method {name!r} is not supported; use a linear one, such as AROW")
    if name not in _METHODS:
        raise InvalidInput(f"there is no method {name!r}; there are {', '.join(_METHODS)}")
    if "unlearner" in given:
        raise InvalidInput(
            f"the unlearner {given['unlearner']!r} is not supported; take it out, and delete labels when you choose"
        )
    method = _METHODS[name]
    needed = [] if method in ("perceptron", "pa") else ["regularization_weight"]
    if kind == "regressor":
        needed.append("learning_rate" if method == "perceptron" else "sensitivity")
    for key in sorted(given.keys() ^ set(needed)):
        other = "regression" if kind == "classifier" else "classifier"
        raise InvalidInput(
            f"the {kind} {name!r} {'needs the' if key in needed else 'takes no'} parameter {key!r}"
            + f"; is this a configuration for the {other}?" * (key in ("sensitivity", "learning_rate"))
        )
    return {"method": method} | {_PARAMETERS[key]: value for key, value in given.items()}


def _features(converter: _Converter) -> spec.Features:
    sections: list[tuple[str, Callable[[Any, _Type], Any]]] = [
        ("string_filter", _string_filter),
        ("num_filter", _number_filter),
        ("string", _string_rule),
        ("num", _number_rule),
        ("binary", _binary_rule),
        ("combination", _combination),
    ]
    rules = []
    for section, translate in sections:
        for position, rule in enumerate(getattr(converter, f"{section}_rules")):
            try:
                rules.append(translate(rule, _type(rule.type, getattr(converter, f"{section}_types"))))
            except InvalidInput as error:
                raise InvalidInput(f"converter.{section}_rules.{position}: {error}") from None
    return spec.Features(
        rules,
        others="ignore",
        bias=False,
        scale_target=False,
        hash_size=converter.hash_max_size,
        style="jubatus",
    )


def _type(name: str, defined: Types) -> _Type:
    if name not in defined:
        return _Type(name, name, {}, True)
    values = defined[name]
    if values.get("method") == "dynamic":
        raise InvalidInput(
            f"the type {name!r} is the plugin {values.get('path')!r}, and plugins are not supported"
            + "; the method ngram needs no dictionary" * ("mecab" in str(values.get("path")))
        )
    return _Type(name, str(values.get("method")), values, False)


def _patterns(key: str | None) -> tuple[str, ...]:
    """Only a first or else a last * is special to Jubatus, and its expressions match at the start of a name."""
    if key is None:
        return ()
    if key in ("", "*"):
        return ("*",)
    if patterns.is_expression(key):
        return (f"/^(?:{key[1:-1]})/",)
    if "*" not in key or (key.count("*") == 1 and "*" in (key[0], key[-1])):
        return (key,)
    if key[0] == "*":
        return (f"/{patterns.literal(key[1:])}$/",)
    return (f"/^{patterns.literal(key[:-1])}/" if key[-1] == "*" else f"/^{patterns.literal(key)}$/",)


def _fields(rule: _Rule) -> dict[str, Any]:
    return {"field": _patterns(rule.key), "exclude": _patterns(rule.exclude)}


def _string_filter(rule: _FilterRule, kind: _Type) -> spec.Replace:
    if kind.is_built_in or kind.method != "regexp":
        raise kind.unknown()
    return spec.Replace(
        pattern=kind.text("pattern"), replacement=kind.text("replace"), suffix=rule.suffix, **_fields(rule)
    )


def _number_filter(rule: _FilterRule, kind: _Type) -> spec.Rescale:
    spread, curve = 1.0, "none"
    match None if kind.is_built_in else kind.method:
        case "add":
            centre = -kind.number("value")
        case "linear_normalization":
            centre = kind.number("min")
            spread = kind.positive(kind.number("max") - centre, "a max above its min")
            curve = "clip" if kind.text("truncate", "True") == "True" else "none"
        case "gaussian_normalization":
            centre = kind.number("average")
            spread = kind.positive(kind.number("standard_deviation"), "a standard_deviation above 0")
        case "sigmoid_normalization":
            gain = kind.number("gain", "1")
            kind.positive(abs(gain), "a gain other than 0")
            centre, spread, curve = kind.number("bias", "0"), 1 / gain, "sigmoid"
        case _:
            raise kind.unknown()
    return spec.Rescale(centre=centre, spread=spread, curve=curve, suffix=rule.suffix, **_fields(rule))


def _string_rule(rule: _StringRule, kind: _Type) -> spec.Tokens:
    if rule.global_weight == "weight":
        raise InvalidInput(
            "the global_weight 'weight' is 0 in a classifier or regression, so the rule has no effect"
        )
    for key, known in ("sample_weight", _SAMPLE_WEIGHTS), ("global_weight", _GLOBAL_WEIGHTS):
        if getattr(rule, key) not in known:
            raise InvalidInput(f"there is no {key} {getattr(rule, key)!r}; there are {', '.join(known)}")
    common = _fields(rule) | {
        "name": f"{rule.type}#{rule.sample_weight}/{rule.global_weight}",
        "tf": _SAMPLE_WEIGHTS[rule.sample_weight],
        "idf": _GLOBAL_WEIGHTS[rule.global_weight],
        "unit_length": False,
        "lowercase": False,
    }
    match kind.is_built_in, kind.method:
        case True, "str":
            return spec.Category(takes="text", keep_empty=True, **common)
        case True, "space":
            return spec.Split(separators=" \t\f\n\r\v", strip=False, **common)
        case False, "split":
            return spec.Split(separators=kind.text("separators"), strip=False, **common)
        case False, "ngram":
            return spec.Characters(min_n=kind.number("char_num"), max_n=kind.number("char_num"), **common)
        case False, "regexp":
            return spec.Regex(pattern=kind.text("pattern"), group=kind.number("group", "0"), **common)
    raise kind.unknown()


def _number_rule(rule: _Rule, kind: _Type) -> spec.Maker:
    match kind.is_built_in, kind.method:
        case True, "num" | "log":
            curve = "log" if kind.method == "log" else "none"
            return spec.Number(name=rule.type, curve=curve, standardise=False, **_fields(rule))
        case True, "str":
            return spec.Category(name="str", takes="numbers", digits=6, tf="count", **_fields(rule))
    raise kind.unknown()


def _binary_rule(rule: _Rule, kind: _Type) -> None:
    """Every binary type is a plugin."""
    raise kind.unknown()


def _combination(rule: _CombinationRule, kind: _Type) -> spec.Product:
    if not kind.is_built_in or kind.method not in ("add", "mul"):
        raise kind.unknown()
    return spec.Product(
        _patterns(rule.key_left),
        _patterns(rule.key_right),
        exclude_left=_patterns(rule.except_left),
        exclude_right=_patterns(rule.except_right),
        operation=kind.method,
        match="features",
    )
