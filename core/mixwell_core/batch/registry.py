"""Steps and jobs by name. Only names cross the wire, never code."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from mixwell_core.batch.options import Options
from mixwell_core.errors import NotFound

Function = TypeVar("Function", bound=Callable[..., Any])
_PACKAGE = "mixwell_core.batch"


@dataclass(frozen=True)
class JobKind:
    driver: Callable[..., dict[str, Any]]
    options: type[Options]
    check: Callable[..., None] | None
    repeatable: bool


_steps: dict[str, Callable[..., Any]] = {}
_jobs: dict[str, JobKind] = {}


@cache
def step_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__.removeprefix(_PACKAGE + '.')}.{function.__name__}"


def step(function: Function) -> Function:
    """Register `function(here, *args)` as work that a worker can be asked to do."""
    _steps[step_name(function)] = function
    return function


def job(
    name: str, options: type[Options], check: Callable[..., None] | None = None, *, repeatable: bool = False
) -> Callable[[Function], Function]:
    """Register `driver(run, options, **inputs)`, which returns a dict of results.

    `check(options, **inputs)` sees only handles and runs on submission, so that its errors come at once.
    A `repeatable` job has one result, "matrix", which is the same on every run up to rounding.
    """

    def register(driver: Function) -> Function:
        _jobs[name] = JobKind(driver, options, check, repeatable)
        return driver

    return register


@cache
def _modules() -> list[str]:
    folder = Path(__file__).parent
    paths = [path.relative_to(folder).with_suffix("") for path in folder.glob("algorithms/**/*.py")]
    return [
        "run",
        "housekeeping",
        *sorted(".".join(path.parts).removesuffix(".__init__") for path in paths),
    ]


def _find(table: dict[str, Any], name: str, noun: str, module: str) -> Any:
    """Imports only the module that should define the name, since each takes a while."""
    if name not in table and module in _modules():
        importlib.import_module(f"{_PACKAGE}.{module}")
    if name not in table:
        for module in _modules():
            importlib.import_module(f"{_PACKAGE}.{module}")
    if name not in table:
        raise NotFound(f"this release has no {noun} called {name[:80]!r}")
    return table[name]


def find_step(name: str) -> Callable[..., Any]:
    return _find(_steps, name, "step", name.rpartition(".")[0])


def find_job(name: str) -> JobKind:
    return _find(_jobs, name, "job", f"algorithms.{name}")
