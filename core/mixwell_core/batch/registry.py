"""Steps and jobs by name. Only names cross the wire, never code."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from mixwell_core.batch.options import Options
from mixwell_core.errors import NotFound

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class JobKind:
    driver: Callable[..., dict[str, Any]]
    options: type[Options]
    check: Callable[..., None] | None


_steps: dict[str, Callable[..., Any]] = {}
_jobs: dict[str, JobKind] = {}


def step_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__.removeprefix('mixwell_core.batch.')}.{function.__name__}"


def step(function: Function) -> Function:
    """Register `function(here, *args)` as work that a worker can be asked to do."""
    _steps[step_name(function)] = function
    return function


def job(
    name: str, options: type[Options], check: Callable[..., None] | None = None
) -> Callable[[Function], Function]:
    """Register `driver(run, options, **inputs)`, which returns a dict of results.

    `check(options, **inputs)` sees only handles and runs on submission, so that its errors come at once.
    """

    def register(driver: Function) -> Function:
        _jobs[name] = JobKind(driver, options, check)
        return driver

    return register


@cache
def _import_all() -> None:
    importlib.import_module("mixwell_core.batch.run")
    package = importlib.import_module("mixwell_core.batch.algorithms")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)


def _find(table: dict[str, Any], name: str, noun: str) -> Any:
    if name not in table:
        _import_all()
    if name not in table:
        raise NotFound(f"this release has no {noun} called {name!r}")
    return table[name]


def find_step(name: str) -> Callable[..., Any]:
    return _find(_steps, name, "step")


def find_job(name: str) -> JobKind:
    return _find(_jobs, name, "job")
