"""A connection's calls for matrices and jobs. SciPy is loaded only when one of them is first used."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

from google.protobuf.empty_pb2 import Empty

from mixwell.batch.reports import JobInfo, MatrixInfo
from mixwell.transport import Transport
from mixwell_core.batch.options import (
    DocumentOptions,
    GenerateOptions,
    Metric,
    MultiplyOptions,
    Placement,
    SimilarityOptions,
    Strategy,
)
from mixwell_core.errors import AlreadyExists, InvalidInput, Unavailable
from mixwell_core.spec import DeviceName, check_model_name
from mixwell_proto.services import BATCH
from mixwell_proto.v1.batch_pb2 import OpenRequest, WaitRequest

if TYPE_CHECKING:
    from mixwell.batch.job import Job
    from mixwell.batch.matrix import Matrix
    from mixwell.batch.session import Session

_STATUS_SECONDS = 2.0


class BatchCalls:
    """A job's operand is a handle, or anything that `put` takes.

    Jobs block, with a progress bar on a terminal, and Ctrl-C cancels them. `wait=False` returns a `Job`.
    `device` is "auto" or "cpu": this release has no kernels for "cuda".
    """

    _transport: Transport

    @functools.cached_property
    def _batch(self) -> Session:
        from mixwell.batch.session import Session

        return Session(self._transport)

    def _close_batch(self) -> None:
        if "_batch" in vars(self):
            self._batch.close()

    def put(
        self,
        source: Any,
        *,
        name: str | None = None,
        replace: bool = False,
        min_df: int | None = None,
        max_features: int | None = None,
        like: Matrix | None = None,
        **reading: Any,
    ) -> Matrix:
        """Shard an array, a file, a glob, an iterator of blocks of rows, or documents over the workers.

        With a `name` it stays until it is deleted. Documents become tf-idf rows: of the words that `min_df`
        documents have, at most the `max_features` commonest, or else of those of the matrix they should be `like`.

        Where a file's form is unclear, give its `layout` ("elements", "dense" or "documents"), the `column`
        with the documents, or any option of the table reader, such as `encoding`, `header` or `ignore`.
        """
        from mixwell.batch.matrix import Matrix

        if name is not None:
            check_model_name(name)
            if not replace and any(matrix.name == name for matrix in self.matrices()):
                raise AlreadyExists(f"there is a matrix {name!r} already; pass replace=True to replace it")
        if like is not None and not (isinstance(like, Matrix) and like.vocabulary):
            raise InvalidInput("`like` must be a matrix that was made from documents")
        inputs = {"source": source} | ({} if like is None else {"like": like})
        documents = DocumentOptions.of(min_df=min_df, max_features=max_features)
        matrix = self._batch.matrices(inputs, lend=False, documents=documents, **reading)["source"]
        return matrix if name is None else matrix.keep(name, replace=replace)

    def matrix(self, name: str) -> Matrix:
        """Open a named matrix."""
        from mixwell.batch.matrix import Matrix

        check_model_name(name)
        info = self._batch.call("open", OpenRequest(name=name))
        return Matrix(self._batch, info, None)

    def matrices(self) -> list[MatrixInfo]:
        """All that the workers hold, with or without a name."""
        return [MatrixInfo.of(info) for info in self._batch.call("list_matrices", Empty()).matrices]

    def generate(
        self,
        rows: int,
        cols: int,
        density: float | None = None,
        *,
        seed: int = 0,
        dtype: Any = "float64",
        wait: bool = True,
    ) -> Any:
        """A random matrix with values in (0, 1], the same on any number of workers.

        With a `density`, the chance of each entry, it is sparse.
        """
        type_name = getattr(dtype, "__name__", str(dtype))
        options = GenerateOptions.of(rows=rows, cols=cols, density=density, seed=seed, dtype=type_name)
        return self._batch.run("generate", options, {}, wait=wait)

    def multiply(
        self,
        a: Any,
        b: Any,
        *,
        strategy: Strategy | None = None,
        schema: tuple[int, int, int] | None = None,
        placement: Placement | None = None,
        fan_out: int | None = None,
        explain: bool = False,
        device: DeviceName = "auto",
        wait: bool = True,
    ) -> Any:
        """a · b, which is sparse if both are. A planner chooses whatever is not given.

        `schema` (m, n, k) cuts a into m × n blocks and b into n × k. No worker sends a block more than
        `fan_out` times. With `explain`, nothing is multiplied and the `Plan` is returned.
        """
        from mixwell.batch.sources import fitted

        options = MultiplyOptions.of(
            strategy=strategy,
            schema=schema,
            placement=placement,
            fan_out=fan_out,
            explain=explain,
            device=device,
        )
        a, b = fitted(a, b, axes=(1, 0))
        return self._batch.run("multiply", options, {"a": a, "b": b}, wait=wait)

    def similarity(
        self,
        a: Any,
        other: Any = None,
        *,
        metric: Metric = "cosine",
        top_k: int | None = None,
        min_score: float | None = None,
        max_distance: float | None = None,
        min_df: int | None = None,
        max_features: int | None = None,
        device: DeviceName = "auto",
        wait: bool = True,
    ) -> Any:
        """Each row's nearest rows, exactly: among the rows of `other`, or else among the other rows of `a`.

        It keeps the `top_k` of each row, those that reach `min_score` (or for "euclidean" lie within
        `max_distance`), or with neither all pairs. An all-zero row has no neighbours, and is nobody's.
        """
        from mixwell.batch.sources import fitted, in_order_of

        options = SimilarityOptions.of(
            metric=metric, top_k=top_k, min_score=min_score, max_distance=max_distance, device=device
        )
        documents = DocumentOptions.of(min_df=min_df, max_features=max_features)
        other = in_order_of(a, other)
        inputs = (
            {"a": a}
            if other is None
            else dict(zip(("a", "other"), fitted(a, other, axes=(1, 1)), strict=True))
        )
        return self._batch.run("similarity", options, inputs, wait=wait, documents=documents)

    def job(self, id: str) -> Job:
        from mixwell.batch.job import Job

        return Job(self._batch, self._batch.call("wait", WaitRequest(id=str(id))))

    def jobs(self) -> list[JobInfo]:
        """Those that are queued or running, and the latest that have ended; oldest first."""
        return [
            JobInfo.of(job) for job in self._transport.call(BATCH, lambda stub: stub.list_jobs(Empty())).jobs
        ]

    def _jobs_if_led(self) -> list[JobInfo]:
        """For `status`, which must answer without a coordinator."""
        with contextlib.suppress(Unavailable):
            listed = self._transport.call(
                BATCH, lambda stub: stub.list_jobs(Empty(), _STATUS_SECONDS), retry=False
            )
            return [JobInfo.of(job) for job in listed.jobs]
        return []
