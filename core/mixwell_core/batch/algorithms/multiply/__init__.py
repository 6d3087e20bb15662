"""C = A · B for sharded matrices, dense or sparse. `product` is also the other jobs' way to multiply."""

from dataclasses import asdict
from typing import Any

from mixwell_core.batch.algorithms.multiply import planner, strategies
from mixwell_core.batch.algorithms.multiply.survey import Survey
from mixwell_core.batch.options import MultiplyOptions
from mixwell_core.batch.plan import Plan
from mixwell_core.batch.registry import job
from mixwell_core.batch.run import Run
from mixwell_core.batch.sharded import Sharded
from mixwell_core.errors import InvalidInput


def check(options: MultiplyOptions, *, a: Sharded, b: Sharded) -> None:
    (rows, inner), (b_rows, columns) = a.shape, b.shape
    if inner != b_rows:
        raise InvalidInput(
            f"cannot multiply {rows} × {inner} by {b_rows} × {columns}: "
            f"the left has {inner} columns but the right has {b_rows} rows"
        )
    sides = [(rows, "the left's rows"), (inner, "the left's columns"), (columns, "the right's columns")]
    for parts, (length, noun) in zip(options.blocks or (), sides, strict=False):
        if parts > max(length, 1):
            raise InvalidInput(
                f"the schema {options.blocks} is finer than the matrices: it cuts {noun}, "
                f"of which there are {length}, into {parts}"
            )


def _carry_out(run: Run, survey: Survey, plan: Plan, fan_out: int) -> Sharded:
    planner.require_room(run, survey, plan)
    if plan.strategy == "broadcast":
        return strategies.broadcast(run, survey, fan_out)
    if plan.strategy == "outer":
        return strategies.outer(run, survey, fan_out)
    assert plan.schema and plan.placement
    return strategies.block(run, survey, plan.schema, plan.placement, fan_out)


def product(run: Run, a: Sharded, b: Sharded) -> Sharded:
    """A · B by the planner's choice."""
    options, survey = MultiplyOptions.of(), Survey(run, a, b)
    with run.aside():
        return _carry_out(run, survey, planner.choose(run.capacities, survey, options), options.fan_out)


@job("multiply", MultiplyOptions, check, repeatable=True)
def multiply(run: Run, options: MultiplyOptions, *, a: Sharded, b: Sharded) -> dict[str, Any]:
    with run.phase("planning", 0.02):
        survey = Survey(run, a, b)
        plan = planner.choose(run.capacities, survey, options)
    if options.explain:
        return {"plan": asdict(plan)}
    return {"plan": asdict(plan), "matrix": _carry_out(run, survey, plan, options.fan_out)}
