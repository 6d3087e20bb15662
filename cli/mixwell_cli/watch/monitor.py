"""Turns the cluster's status, asked for again and again, into what the dashboard and `status --watch` show."""

import math
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from rich.filesize import decimal

from mixwell import Connection, Error
from mixwell.batch.reports import JobInfo
from mixwell.reports import Member, ModelInfo, Status

POINTS = 60
SHORTEST_SECONDS, LONGEST_SECONDS = 60.0, 600.0
MOST_MODELS, MOST_JOBS, MOST_LABELS = 48, 20, 12
_RATE_SECONDS = 3.0  # the present rate is the mean over this long
Health = Literal["good", "poor", "bad"]


class MemberRow(NamedTuple):
    role: str
    id: str
    address: str
    state: str
    health: Health
    # Of a worker, over all its models:
    trained: int | None = None
    unmixed: int | None = None
    lag: int | None = None  # in mixes, of its replica that is furthest behind


class Series(NamedTuple):
    title: str
    now: str
    values: list[float]  # evenly spaced up to the present; NaN where unknown
    top: float
    top_text: str


class ModelCard(NamedTuple):
    name: str
    facts: str
    labels: list[str]
    series: list[Series]


@dataclass(frozen=True)
class Picture:
    problems: list[str] = field(default_factory=list)
    members: list[MemberRow] = field(default_factory=list)
    models: list[ModelCard] = field(default_factory=list)
    models_left_out: int = 0
    jobs: list[JobInfo] = field(default_factory=list)  # unfinished ones first, then the newest
    seconds: float = SHORTEST_SECONDS  # that each series spans

    @property
    def span(self) -> str:
        return f"last {self.seconds:.0f} s" if self.seconds < 120 else f"last {self.seconds / 60:.0f} min"


class _Trend:
    """A model's (examples, mixes, quality) over time. A stretch without change keeps only its two ends."""

    def __init__(self) -> None:
        self._times: deque[float] = deque()
        self._figures: deque[tuple[int, int, float]] = deque()
        self.changed_at = -math.inf

    def add(self, now: float, figures: tuple[int, int, float]) -> None:
        if not self._figures or figures != self._figures[-1]:
            self.changed_at = now
        elif len(self._figures) > 1 and figures == self._figures[-2]:
            self._times.pop()
            self._figures.pop()
        self._times.append(now)
        self._figures.append(figures)
        while len(self._times) > 1 and self._times[1] < now - LONGEST_SECONDS:
            self._times.popleft()
            self._figures.popleft()

    def at(self, moments: np.ndarray, column: int) -> np.ndarray:
        return np.interp(moments, self._times, [figures[column] for figures in self._figures], left=np.nan)

    def rates(self, moments: np.ndarray, column: int) -> np.ndarray:
        """A count falls when its model is cleared or a worker goes away, which is no negative rate."""
        return np.maximum(np.diff(self.at(moments, column)) / np.diff(moments), 0)

    def rate(self, column: int) -> float:
        now = self._times[-1]
        since = max(now - _RATE_SECONDS, self._times[0])
        return float(self.rates(np.array([since, now]), column)[0]) if since < now else 0.0


class Monitor:
    def __init__(self) -> None:
        self._trends: dict[str, _Trend] = {}
        self._began = self._last = math.inf

    def look(self, mw: Connection) -> Picture:
        try:
            return self.add(mw.status(), time.monotonic())
        except Error as error:
            return Picture([f"The cluster does not answer: {error}"])

    def add(self, status: Status, now: float) -> Picture:
        self._trends = {model.name: self._trends.get(model.name) or self._begin() for model in status.models}
        self._began, self._last = min(self._began, now), now
        for model in status.models:
            if model.replicas:  # else nobody could report its figures
                self._trends[model.name].add(now, (model.examples, model.version, _quality(model)))
        seconds = min(max(now - self._began, SHORTEST_SECONDS), LONGEST_SECONDS)
        moments = np.linspace(now - seconds, now, POINTS + 1)
        liveliest = sorted(status.models, key=lambda model: -self._trends[model.name].changed_at)[
            :MOST_MODELS
        ]
        jobs = sorted(
            status.jobs, key=lambda job: (job.state not in ("running", "queued"), -job.submitted_at)
        )
        members = member_rows(status)
        return Picture(
            _problems(status, members),
            members,
            [
                _card(model, self._trends[model.name], moments)
                for model in sorted(liveliest, key=lambda m: m.name)
            ],
            len(status.models) - len(liveliest),
            jobs[:MOST_JOBS],
            seconds,
        )

    def _begin(self) -> _Trend:
        trend = _Trend()
        if self._last < math.inf:  # the model was not there at the last look
            trend.add(self._last, (0, 0, math.nan))
        return trend


def _quality(model: ModelInfo) -> float:
    figure = model.mean_absolute_error if model.spec.kind == "regressor" else model.accuracy
    return math.nan if figure is None else figure


def _card(model: ModelInfo, trend: _Trend, moments: np.ndarray) -> ModelCard:
    facts = (
        f"{model.spec.kind}, {model.spec.method} · {model.examples:,} examples · {model.version:,} mixes · "
        f"{model.features:,} features · {decimal(model.memory_bytes)}"
    )
    labels = [str(label)[:40] for label in model.labels[:MOST_LABELS]]
    if len(model.labels) > MOST_LABELS:
        labels.append(f"and {len(model.labels) - MOST_LABELS:,} more")
    if not model.replicas:
        return ModelCard(model.name, facts, labels, [])

    def series(title: str, form: str, now: float, values: np.ndarray, top: float = 0) -> Series:
        top = top or float(np.nanmax(values, initial=0)) or 1
        return Series(
            title, "–" if math.isnan(now) else format(now, form), values.tolist(), top, format(top, form)
        )

    quality = _quality(model), trend.at(moments[1:], 2)
    return ModelCard(
        model.name,
        facts,
        labels,
        [
            series("examples a second", ",.0f", trend.rate(0), trend.rates(moments, 0)),
            series("running mean error", ".4g", *quality)
            if model.spec.kind == "regressor"
            else series("running accuracy", ".1%", *quality, top=1),
            series("mixes a second", ".1f", trend.rate(1), trend.rates(moments, 1)),
        ],
    )


def member_rows(status: Status) -> list[MemberRow]:
    replicas: dict[str, list[tuple[int, int, int, bool]]] = {worker.id: [] for worker in status.workers}
    for model in status.models:
        for replica in model.replicas:
            lag = max(model.version - replica.version, 0)
            replicas.setdefault(replica.worker, []).append(
                (replica.trained, replica.unmixed, lag, replica.ready)
            )

    def row(role: str, member: Member, state: str) -> MemberRow:
        health: Health = "good" if state in ("ready", "leader", "standby") else "poor"
        return MemberRow(role, member.id, member.address or "embedded", state, health)

    def worker_row(worker: Member) -> MemberRow:
        if not replicas[worker.id]:
            is_silent = status.models and worker.state == "ready"
            return row("worker", worker, "not answering" if is_silent else worker.state)
        trained, unmixed, lags, ready = zip(*replicas[worker.id], strict=True)
        return row("worker", worker, worker.state if all(ready) else "catching up")._replace(
            trained=sum(trained), unmixed=sum(unmixed), lag=max(lags)
        )

    leader = status.leader and status.leader.id
    return [
        *map(worker_row, status.workers),
        *(MemberRow("worker", id, "", "absent", "bad") for id in status.absent_workers),
        *(row("proxy", proxy, proxy.state) for proxy in status.proxies),
        *(
            row("coordinator", one, "leader" if one.id == leader else "standby")
            for one in status.coordinators
        ),
    ]


def _problems(status: Status, members: list[MemberRow]) -> list[str]:
    problems = [f"{id} is down, and may hold unmixed batches." for id in status.absent_workers]
    problems += [f"{member.id} does not answer." for member in members if member.state == "not answering"]
    if not any(worker.state == "ready" for worker in status.workers):
        problems.append("No worker is ready.")
    if status.leader is None:
        problems.append("No coordinator leads, so models do not mix and jobs wait.")
    return problems


def descent(job: JobInfo) -> list[float]:
    """The job's residuals on a logarithmic scale, from 1 for the largest to 0 for the smallest."""
    logarithms = np.log([residual for residual in job.convergence if 0 < residual < math.inf])
    if len(logarithms) < 2:
        return []
    return ((logarithms - logarithms.min()) / (np.ptp(logarithms) or 1)).tolist()
