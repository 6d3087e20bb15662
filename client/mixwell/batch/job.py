"""Handles to jobs."""

from __future__ import annotations

import contextlib
import copy
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from mixwell.batch.matrix import Matrix, Similarities
from mixwell.batch.reports import JobInfo
from mixwell_core.batch import values
from mixwell_core.batch.plan import Plan
from mixwell_core.errors import Error
from mixwell_proto.errors import from_failure
from mixwell_proto.v1 import batch_pb2 as pb

if TYPE_CHECKING:
    from mixwell.batch.session import Session

Finish = Callable[[dict[str, Any], "Job"], Any]
_POLL_SECONDS = 0.25
_CANCEL_SECONDS = 5.0


def _product(results: dict[str, Any], job: Job) -> Matrix | Plan:
    plan = Plan(**results["plan"])
    if "matrix" not in results:
        return plan
    results["matrix"].job = replace(results["matrix"].job, plan=plan)
    return results["matrix"]


def _similarities(results: dict[str, Any], job: Job) -> Matrix:
    found = results["matrix"]
    found.is_distance, found.within_one_set = results["is_distance"], results["within_one_set"]
    return found


# What `result()` makes of each kind of job's results, also when the job was reopened by its id.
FINISHES: dict[str, Finish] = {
    "multiply": _product,
    "similarity": _similarities,
    "transpose": lambda results, _: results["matrix"],
    "generate": lambda results, _: results["matrix"],
}


@contextlib.contextmanager
def _progress_bar(kind: str) -> Iterator[Callable[[JobInfo], None]]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    text = progress.TextColumn("{task.description}", markup=False)
    columns = kind, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn(), text
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=1)
        yield lambda info: bar.update(task, completed=info.fraction, description=info.activity)


class Job:
    """A job that was started with `wait=False` outlives its client, and its results are kept for a day."""

    def __init__(
        self, session: Session, state: pb.Job, finish: Finish | None = None, *, attached: bool = False
    ) -> None:
        self.session, self._state, self._attached = session, state, attached
        self.id: str = state.id
        self.kind: str = state.kind
        self._finish = finish

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.kind}>"

    def progress(self) -> JobInfo:
        """Its state, the fraction done, and at the end its times and bytes moved."""
        self._await(0)
        return JobInfo.of(self._state)

    def done(self) -> bool:
        return self._await(0)

    def cancel(self) -> bool:
        """Stop it. False if it had ended in another way."""
        self._state = self.session.call("cancel", pb.WaitRequest(id=self.id, seconds=_CANCEL_SECONDS))
        return self._state.state not in (pb.Job.STATE_DONE, pb.Job.STATE_FAILED)

    def result(self, timeout: float | None = None) -> Any:
        """Wait, and return what the blocking call would have. Raises the job's error, or `TimeoutError`."""
        try:
            self._wait(timeout)
        except KeyboardInterrupt:
            if self._attached:
                with contextlib.suppress(Error):
                    self.session.call(
                        "cancel", pb.WaitRequest(id=self.id, seconds=_CANCEL_SECONDS), retry=False
                    )
            raise
        if self._state.state != pb.Job.STATE_DONE:
            raise from_failure(self._state.failure)
        finish = self._finish or FINISHES.get(self.kind, lambda results, _: results)
        return finish(self._plain_results() | self._matrices(), self)

    def _await(self, seconds: float) -> bool:
        if self._state.state <= pb.Job.STATE_RUNNING:
            self._state = self.session.call("wait", pb.WaitRequest(id=self.id, seconds=seconds))
        return self._state.state > pb.Job.STATE_RUNNING

    def _wait(self, timeout: float | None) -> None:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)

        def ended() -> bool:
            if self._await(min(_POLL_SECONDS, max(deadline - time.monotonic(), 0))):
                return True
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {self.id} is still running after {timeout} s")
            return False

        if not ended():
            with _progress_bar(self.kind) as show:
                while not ended():
                    show(JobInfo.of(self._state))

    def _plain_results(self) -> dict[str, Any]:
        session, id = self.session, self._state.values
        if not id:
            return dict(values.unflatten(self._state.small_values, []))
        ticket = session.leases.hold(id, owned=self._attached)
        try:
            results = session.read(id, lambda info: session.download(info.extras["values"]))
        finally:
            session.leases.drop(ticket)
        return dict(
            copy.deepcopy(results) if session.transport.shares_memory and not self._attached else results
        )

    def _matrices(self) -> dict[str, Matrix]:
        kind, handles = Similarities if self.kind == "similarity" else Matrix, {}
        for role, id in self._state.matrices.items():
            info = self.session.call("open", pb.OpenRequest(id=id))
            ticket = self.session.leases.hold(id, owned=self._attached)
            handles[role] = kind(self.session, info, ticket, JobInfo.of(self._state))
            handles[role].is_exclusive = self._attached
        return handles
