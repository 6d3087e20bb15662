"""A model's settings from a caller's keywords, which may name files. No server ever opens those."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mixwell_core import jubatus
from mixwell_core.errors import InvalidInput, LimitExceeded, NotFound
from mixwell_core.features.spec import PRESETS
from mixwell_core.spec import Kind, ModelSpec

_LARGEST_FILE = 1 << 20


def model_spec(kind: Kind, settings: dict[str, Any]) -> ModelSpec:
    given = {key: value for key, value in settings.items() if value is not None}
    if _is_path(features := given.get("features")):
        given["features"] = _read(features, "features must be 'auto', 'raw', rules, or a JSON file of rules")
    if (config := given.pop("config", None)) is None:
        return ModelSpec.of(**given | {"kind": kind})
    source = os.fspath(config) if _is_path(config) else "the Jubatus configuration"
    config = (
        _read(config, "config must be a Jubatus configuration or its file") if _is_path(config) else config
    )
    try:
        if not isinstance(config, Mapping | str):
            raise InvalidInput(f"it must be a path, JSON text or a dict, not a {type(config).__name__}")
        translated = jubatus.settings_of(config, kind)
        if repeated := sorted(translated.keys() & given.keys()):
            raise InvalidInput(f"it already sets {repeated[0]}, so that cannot be given too")
        return ModelSpec.of(**given | translated | {"kind": kind})
    except InvalidInput as error:
        raise InvalidInput(f"{source}: {error}") from None


def _is_path(value: Any) -> bool:
    if isinstance(value, str):
        return value not in PRESETS and not value.lstrip().startswith(("{", "["))
    return isinstance(value, os.PathLike)


def _read(path: Any, expectation: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except (OSError, ValueError) as error:
        cause = "it is not UTF-8" if isinstance(error, UnicodeError) else getattr(error, "strerror", error)
        is_absent = isinstance(error, FileNotFoundError) and Path(path).suffix
        raise (NotFound if is_absent else InvalidInput)(
            f"cannot read {path}: {cause}; {expectation}"
        ) from None
    if len(text) > _LARGEST_FILE:
        raise LimitExceeded(f"{path} has more than {_LARGEST_FILE:,} characters; {expectation}")
    if not text.lstrip().startswith(("{", "[")):
        raise InvalidInput(f"{path} is not JSON; {expectation}")
    return text
