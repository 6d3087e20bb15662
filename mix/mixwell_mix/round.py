"""One round of the mix, as the leader runs it. It knows no network and no clock.

A round is a generator. It yields what it wants done and is sent the outcome, so that the coordinator
and a simulation can both drive it.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mixwell_core import container
from mixwell_core.errors import DamagedData, Error, LimitExceeded, StorageFailure, Unavailable
from mixwell_core.examples import NO_EDIT, LabelEdit
from mixwell_core.models import merge, read_changes
from mixwell_proto.v1.mixing_pb2 import Commit, ModelRecord, Round

QUORUM = 2


class Seal(NamedTuple):
    """Its outcome has a (Position, diff) or an Error for each worker."""

    workers: Sequence[str]
    model: ModelRecord
    round: Round


class Stage(NamedTuple):
    """Its outcome has None or an Error for each worker."""

    workers: Sequence[str]
    model: ModelRecord
    merge: container.Data


class Write(NamedTuple):
    """Put the record in the registry, fenced by the term. If that fails or is in doubt, the round is abandoned."""

    model: ModelRecord


class Apply(NamedTuple):
    """Its outcome has None or an Error for each worker."""

    workers: Sequence[str]
    model: ModelRecord


@dataclass(frozen=True)
class Outcome:
    model: ModelRecord
    missed: dict[str, Error]  # the workers that did not contribute, or do not yet hold the result


Steps = Generator[Seal | Stage | Write | Apply, Any, Outcome]


def mix_round(model: ModelRecord, workers: Sequence[str], round_: Round, edit: LabelEdit = NO_EDIT) -> Steps:
    seals = yield Seal(workers, model, round_)
    missed, diffs = _failures(seals), []
    commit = Commit(version=model.commit.version + 1, round=round_, positions=model.commit.positions)
    for worker in workers:
        if worker not in missed:
            position, data = seals[worker]
            try:
                diffs.append(read_changes(data, f"the diff of {worker}"))
            except DamagedData as error:
                missed[worker] = error
                continue
            if diffs[-1].examples:
                commit.positions[worker].CopyFrom(position)
    if edit == NO_EDIT and not any(diff.examples for diff in diffs):
        return Outcome(model, missed)
    _require_quorum(workers, missed)
    merged = merge(diffs, edit)
    commit.examples = model.commit.examples + merged.examples
    outcome = yield from install(
        ModelRecord(identity=model.identity, commit=commit), merged.to_bytes(), workers, missed
    )
    return outcome


def install(
    model: ModelRecord, changes: container.Data, workers: Sequence[str], missed: dict[str, Error]
) -> Steps:
    """Stage, commit and apply the changes that make the record's version. Those who missed out learn of it later."""
    model.commit.checksum = container.checksum(changes)
    missed = missed | _failures(
        (yield Stage([worker for worker in workers if worker not in missed], model, changes))
    )
    _require_quorum(workers, missed)
    yield Write(model)
    applied = yield Apply([worker for worker in workers if worker not in missed], model)
    return Outcome(model, missed | _failures(applied))


def _failures(outcomes: dict[str, Any]) -> dict[str, Error]:
    return {worker: outcome for worker, outcome in outcomes.items() if isinstance(outcome, Error)}


def _require_quorum(workers: Sequence[str], missed: dict[str, Error]) -> None:
    if not workers:
        raise Unavailable("no worker is ready")
    if len(workers) - len(missed) < min(QUORUM, len(workers)):
        raise summary_of(missed)


def summary_of(missed: dict[str, Error]) -> Error:
    """An error that will recur, such as a full disk, keeps its kind; anything else is worth another try."""
    kinds = {type(error) for error in missed.values()}
    kind = next(iter(kinds)) if kinds in ({StorageFailure}, {LimitExceeded}) else Unavailable
    return kind("; ".join(f"{worker}: {error}" for worker, error in missed.items()))
