"""What `info`, `mix` and `status` return."""

import math
from dataclasses import dataclass

from mixwell.batch.reports import JobInfo
from mixwell_core.examples import Label
from mixwell_core.spec import ModelSpec
from mixwell_proto import codec
from mixwell_proto.v1 import models_pb2


@dataclass(frozen=True)
class Replica:
    worker: str
    version: int
    ready: bool
    trained: int  # the examples that this worker learnt itself
    unmixed: int
    mix_seconds: float  # of processor time


@dataclass(frozen=True)
class ModelInfo:
    name: str
    spec: ModelSpec
    version: int  # the number of mixes
    examples: int  # cluster-wide, mixed or not
    labels: list[Label]
    features: int
    memory_bytes: int  # on each worker
    replicas: list[Replica]
    fields: dict[str, str]  # each "number" or "text"; only a model's own `info()` lists them
    evicted_features: int  # dropped so far to stay within the memory limit
    # From predicting each example before learning it. None where it does not apply, or before any example.
    scored: int
    accuracy: float | None
    mean_absolute_error: float | None
    root_mean_squared_error: float | None

    @staticmethod
    def of(info: models_pb2.ModelInfo) -> "ModelInfo":
        tally, regression = info.tally, info.identity.spec.kind == "regressor"
        return ModelInfo(
            info.identity.name,
            ModelSpec.of(**codec.given_settings(info.identity.spec)),
            info.version,
            info.examples,
            codec.read_labels(info.labels),
            info.features,
            info.memory_bytes,
            [
                Replica(r.worker_id, r.version, r.ready, r.trained, r.unmixed, r.mix_seconds)
                for r in info.replicas
            ],
            dict(sorted(info.fields.items())),
            tally.evicted_features,
            tally.scored,
            tally.hits / tally.scored if tally.scored and not regression else None,
            tally.absolute_error / tally.scored if tally.scored and regression else None,
            math.sqrt(tally.squared_error / tally.scored) if tally.scored and regression else None,
        )


@dataclass(frozen=True)
class MixResult:
    version: int
    examples: int
    absent_workers: list[str]  # down, and may hold unmixed batches


@dataclass(frozen=True)
class Member:
    id: str
    address: str
    state: str  # "starting", "ready" or "draining"

    @staticmethod
    def of(member: models_pb2.Member) -> "Member":
        return Member(
            member.id, member.address, member.State.Name(member.state).removeprefix("STATE_").lower()
        )


@dataclass(frozen=True)
class Status:
    workers: list[Member]
    proxies: list[Member]
    coordinators: list[Member]
    leader: Member | None
    absent_workers: list[str]  # down, and may hold unmixed batches
    models: list[ModelInfo]
    jobs: list[JobInfo]

    @staticmethod
    def of(status: models_pb2.ClusterStatus, jobs: list[JobInfo]) -> "Status":
        def members(role: int) -> list[Member]:
            return [Member.of(member) for member in status.members if member.role == role]

        return Status(
            members(models_pb2.Member.ROLE_WORKER),
            members(models_pb2.Member.ROLE_PROXY),
            members(models_pb2.Member.ROLE_COORDINATOR),
            Member.of(status.leader) if status.HasField("leader") else None,
            list(status.absent_workers),
            [ModelInfo.of(info) for info in status.models],
            jobs,
        )
