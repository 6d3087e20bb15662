"""A coordinator's figures for Prometheus."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from google.protobuf.empty_pb2 import Empty

from mixwell_cluster.meters import Metric, Sample, Tally
from mixwell_cluster.registry import Registry
from mixwell_core.errors import Unavailable
from mixwell_mix.batch.service import BatchService
from mixwell_mix.round import Outcome, Seal, Stage, Steps
from mixwell_proto.v1.batch_pb2 import Job

LEADS = Metric("mixwell_leader", "gauge", "1 on the coordinator that leads.")
VERSION = Metric("mixwell_model_version", "gauge", "The mixes that have been committed.")
MIX_SECONDS = Metric("mixwell_mix_seconds", "histogram", "Mix rounds, from sealing to applying.")
MIX_BYTES = Metric(
    "mixwell_mix_bytes_total", "counter", "Diffs received from workers, and merges sent to them."
)
MIX_FAILURES = Metric("mixwell_mix_failures_total", "counter", "Rounds abandoned, or missed by some worker.")
JOBS = Metric("mixwell_jobs", "gauge", "Jobs that are queued or running, and the latest that have ended.")
PROGRESS = Metric("mixwell_job_progress_ratio", "gauge", "How much of a running job is done.")
RESIDUAL = Metric("mixwell_job_residual", "gauge", "A running iterative job's latest residual.")


class MixMeter:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._tallies: dict[str, Tally] = {}

    def watch(self, model: str, steps: Steps) -> Steps:
        """The same round, timed and weighed."""
        tally, began = self._tally(model), time.perf_counter()
        outcome: Any = None
        failure: str | None = "abandoned"
        try:
            while True:
                step = steps.send(outcome)
                if isinstance(step, Stage):
                    tally.add_bytes(sent=len(step.merge) * len(step.workers))
                outcome = yield step
                if isinstance(step, Seal):
                    tally.add_bytes(sum(len(seal[1]) for seal in outcome.values() if isinstance(seal, tuple)))
        except StopIteration as finished:
            result: Outcome = finished.value
            failure = "missed" if result.missed else None
            return result
        finally:
            tally.add(time.perf_counter() - began, failure=failure)

    def samples(self) -> Iterator[Sample]:
        for model, record in self._registry.view.models.items():
            yield VERSION(record.commit.version, model=model)
            if tally := self._tallies.get(model):
                yield MIX_SECONDS(tally.durations, model=model)
                yield MIX_BYTES(tally.received, model=model, direction="received")
                yield MIX_BYTES(tally.sent, model=model, direction="sent")
                for outcome in "abandoned", "missed":
                    yield MIX_FAILURES(tally.failures.get(outcome, 0), model=model, outcome=outcome)

    def _tally(self, model: str) -> Tally:
        if model not in self._tallies:
            for dropped in self._tallies.copy().keys() - self._registry.view.models.keys():
                self._tallies.pop(dropped, None)
        return self._tallies.setdefault(model, Tally())


def job_samples(batch: BatchService) -> Iterator[Sample]:
    with contextlib.suppress(Unavailable):  # a standby has none
        jobs = batch.list_jobs(Empty()).jobs
        counts = Counter[int](job.state for job in jobs)
        for name, state in Job.State.items():
            yield JOBS(counts[state], state=name.removeprefix("STATE_").lower())
        for job in jobs:
            if job.state == Job.STATE_RUNNING:
                yield PROGRESS(job.fraction, job_id=job.id, kind=job.kind)
                if "residual" in job.figures:
                    yield RESIDUAL(job.figures["residual"], job_id=job.id, kind=job.kind)
