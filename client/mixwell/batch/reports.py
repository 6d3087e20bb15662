"""What `jobs`, `progress` and `matrices` return."""

from dataclasses import dataclass

from mixwell_core.batch.plan import Plan
from mixwell_proto.v1 import batch_pb2 as pb


@dataclass(frozen=True)
class JobInfo:
    id: str
    kind: str
    state: str  # "queued", "running", "done", "failed" or "cancelled"
    fraction: float  # of the work, from 0 to 1
    message: str
    figures: dict[str, float]  # such as the iteration and residual
    convergence: list[float]  # at most 48 of the residuals so far, evenly spaced
    error: str | None
    submitted_at: float  # seconds since 1970
    seconds: float
    attempts: int  # more than 1 if a worker or the coordinator was lost
    # Once it is done:
    phase_seconds: dict[str, float]
    partition_seconds: float  # cutting the operands, moving them and, in a product, multiplying their blocks
    summation_seconds: float  # adding up the workers' partial results
    bytes_moved: int  # from worker to worker
    work: dict[str, int]  # a product's scalar multiplications on each worker
    plan: Plan | None = None  # on a product's handle

    @property
    def activity(self) -> str:
        return ", ".join(
            filter(None, [self.message, *(f"{n} {v:.6g}" for n, v in sorted(self.figures.items()))])
        )

    @staticmethod
    def of(job: pb.Job) -> "JobInfo":
        return JobInfo(
            job.id,
            job.kind,
            pb.Job.State.Name(job.state).removeprefix("STATE_").lower(),
            job.fraction,
            job.message,
            dict(job.figures),
            list(job.convergence),
            job.failure.message or None,
            job.submitted_at,
            job.seconds,
            job.attempts,
            dict(job.phase_seconds),
            job.phase_seconds.get("partition", 0.0),
            job.phase_seconds.get("summation", 0.0),
            job.bytes_moved,
            dict(job.work),
        )


@dataclass(frozen=True)
class MatrixInfo:
    id: str
    name: str | None
    shape: tuple[int, int]
    nnz: int
    dtype: str
    sparse: bool
    nbytes: int
    copies: int  # of the shard that has fewest

    @staticmethod
    def of(info: pb.Matrix) -> "MatrixInfo":
        shards = info.shards
        return MatrixInfo(
            info.id,
            info.name or None,
            (sum(shard.rows for shard in shards), info.columns),
            sum(shard.entries for shard in shards),
            info.type,
            info.sparse,
            sum(shard.bytes for shard in shards),
            min(len(shard.workers) for shard in shards),
        )
