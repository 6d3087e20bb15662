"""The base of all settings."""

from typing import Any, Self

import pydantic

from mixwell_core.errors import InvalidInput


class Settings(pydantic.BaseModel):
    """Validated settings whose errors are Mixwell's own."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, /, **given: Any) -> Self:
        """Settings from keywords, where None asks for the default."""
        try:
            return cls(**without_none(given))
        except pydantic.ValidationError as error:
            raise explained(error) from None


def without_none(given: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if value is not None}


def explained(error: pydantic.ValidationError) -> InvalidInput:
    problems = []
    for cause in error.errors():
        place, message = ".".join(map(str, cause["loc"])), cause["msg"].removeprefix("Value error, ")
        if cause["type"] == "missing":
            problems.append(f"{place} is required")
        elif cause["type"] != "default_factory_not_called":
            shown = "" if isinstance(cause["input"], dict | list | tuple) else f"={cause['input']!r:.60}"
            problems.append(f"{place}{shown}: " * bool(place) + message)
    return InvalidInput("; ".join(problems))
