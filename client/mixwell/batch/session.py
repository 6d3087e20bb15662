"""A connection's batch traffic: uploads, downloads and the submission of jobs."""

import contextlib
import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from mixwell.batch.job import Job
from mixwell.batch.leases import Leases
from mixwell.batch.matrix import Matrix
from mixwell.batch.sources import UPLOAD_BYTES, Source, source_of, uploads_of
from mixwell.batch.spool import Spool
from mixwell.transport import Transport
from mixwell_core.batch.blocks import Allocate
from mixwell_core.batch.options import DocumentOptions, Options
from mixwell_core.errors import Conflict, InvalidInput, Unavailable
from mixwell_proto.services import BATCH
from mixwell_proto.v1 import batch_pb2 as pb

_LONG_SECONDS = 86400.0  # for calls that may copy or compute a matrix; a dead peer is noticed much sooner
_TRIES = 4
_UNSHARDED_BYTES = 1 << 17  # a job on so little is quicker without exchanges between workers
_PARALLEL_TRANSFERS = 4


class Session:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.leases = Leases(transport)

    def call(self, method: str, request: Any, *, retry: bool = True) -> Any:
        return self.transport.call(
            BATCH, lambda stub: getattr(stub, method)(request, _LONG_SECONDS), retry=retry
        )

    def in_parallel(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if len(items) == 1:
            return [function(items[0])]
        with ThreadPoolExecutor(_PARALLEL_TRANSFERS) as pool:
            return list(pool.map(function, items))

    def put(
        self,
        sources: Sequence[Source],
        *,
        lend: bool = False,
        like: Matrix | None = None,
        documents: DocumentOptions | None = None,
    ) -> list[Matrix]:
        """Sources that are put together are all documents, and get one vocabulary, or are all matrices.

        To `lend` lets the embedded engine use the caller's arrays, which must stay as they are meanwhile.
        """
        most_bytes = math.inf if self.transport.shares_memory else UPLOAD_BYTES

        def upload(source: Source, id: str, workers: Sequence[str]) -> list[pb.Place]:
            def send(upload: tuple[int, Any]) -> pb.Place:
                place = pb.Place(worker=workers[upload[0]], key=id)
                return self.transport.upload(place, upload[1], lend=lend and source.repeatable)

            if source.dask_array is not None and hasattr(self.transport, "deposit"):
                return self.transport.deposit(source.dask_array, id, workers)
            places = []
            for number, part in enumerate(source.parts):
                is_small_operand = lend and getattr(part, "nbytes", math.inf) <= _UNSHARDED_BYTES
                # Once a stream has proved long, whole parts in turn keep the workers level, in fewer shards.
                sharers = 1 if is_small_operand or number >= 4 * len(workers) else len(workers)
                first = number % len(workers) * (sharers == 1)
                uploads = [(first + turn, value) for turn, value in uploads_of(part, sharers, most_bytes)]
                places += self.in_parallel(send, uploads)
            return places

        request = pb.PutRequest(like=like.id if like else "")
        if sources[0].is_documents:
            request.content = pb.PutRequest.CONTENT_DOCUMENTS
            request.options = (documents or DocumentOptions()).model_dump_json()
        with contextlib.ExitStack() as stack:
            sources = [self._repeatable(source, stack) for source in sources]
            stored = self._store(request, sources, upload)
        return [Matrix(self, info, ticket) for info, ticket in stored]

    def matrices(
        self,
        inputs: Mapping[str, Any],
        *,
        lend: bool,
        documents: DocumentOptions | None = None,
        **reading: Any,
    ) -> dict[str, Matrix]:
        """Handles to a job's inputs. Documents among them share a vocabulary, that of a handle if one has any."""
        handles = {role: given for role, given in inputs.items() if isinstance(given, Matrix)}
        for handle in handles.values():
            handle.require_in(self)
        others = {id(given): given for given in inputs.values() if not isinstance(given, Matrix)}
        sources = {key: source_of(given, **reading) for key, given in others.items()}
        texts = [key for key, source in sources.items() if source.is_documents]
        like = next((handle for handle in handles.values() if handle.vocabulary), None)
        if documents and documents.model_fields_set and (like or not texts):
            raise InvalidInput(
                "min_df and max_features apply when documents are turned into a matrix, so not here"
            )
        if texts and not like and len(texts) < len(sources) + len(handles):
            raise InvalidInput("documents cannot be compared with a matrix that was not made from documents")
        made = {key: self.put([source], lend=lend)[0] for key, source in sources.items() if key not in texts}
        if texts:
            together = self.put([sources[key] for key in texts], lend=lend, like=like, documents=documents)
            made |= zip(texts, together, strict=True)
        return {role: handles.get(role) or made[id(given)] for role, given in inputs.items()}

    def run(
        self,
        kind: str,
        options: Options,
        matrices: Mapping[str, Any],
        values: Mapping[str, Any] | None = None,
        *,
        wait: bool = True,
        finish: Callable[[dict[str, Any], Job], Any] | None = None,
        documents: DocumentOptions | None = None,
    ) -> Any:
        """Run a job and return `finish(results, job)`, or without `wait` the job itself.

        `matrices` may be handles or anything that `put` takes; `values` are plain arrays and scalars.
        """
        handles = self.matrices(matrices, lend=wait, documents=documents)
        spec = pb.JobSpec(id=uuid.uuid4().hex, kind=kind, detached=not wait)
        spec.options = options.model_dump_json(by_alias=True, exclude_unset=True)
        spec.matrices.update({role: handle.id for role, handle in handles.items()})
        tickets = [handle.ticket for role, handle in handles.items() if handle is not matrices[role]]
        try:
            if values:
                spec.values = self._put_values(dict(values), wait, tickets)
            if not wait:
                for handle in handles.values():
                    handle.is_exclusive = False
                return Job(self, self.call("submit", spec), finish)
            tickets.append(self.leases.hold(spec.id))
            return Job(self, self.call("submit", spec), finish, attached=True).result()
        finally:
            self.leases.drop(*tickets)

    def read(self, id: str, use: Callable[[pb.Matrix], Any], known: pb.Matrix | None = None) -> Any:
        """`use(where the matrix is)`, again after the coordinator has looked for what a download missed."""
        info = known or self.call("open", pb.OpenRequest(id=id))
        for _ in range(_TRIES - 1):
            try:
                return use(info)
            except Unavailable:
                info = self.call("open", pb.OpenRequest(id=id, verify=True))
        return use(info)

    def download(
        self, piece: pb.Piece, rows: tuple[int, int] | None = None, empty: Allocate = np.empty
    ) -> Any:
        """From the first holder that answers. The embedded engine gives its own arrays."""
        failure = Unavailable("no worker holds a block of the matrix")
        for worker in piece.workers:
            try:
                request = pb.DownloadRequest(place=pb.Place(worker=worker, key=piece.key), rows=rows)
                return self.transport.download(request, empty)
            except Unavailable as error:
                failure = error
        raise failure

    def close(self) -> None:
        self.leases.close()

    def _repeatable(self, source: Source, stack: contextlib.ExitStack) -> Source:
        """The embedded engine loses no worker, so it never needs a second pass."""
        if source.repeatable or self.transport.shares_memory:
            return source
        return replace(source, parts=stack.enter_context(contextlib.closing(Spool(source.parts))))

    def _put_values(self, values: dict[str, Any], lend: bool, tickets: list[object]) -> str:
        def upload(value: Any, id: str, workers: Sequence[str]) -> list[pb.Place]:
            return [self.transport.upload(pb.Place(worker=workers[0], key=id), value, lend=lend)]

        ((info, ticket),) = self._store(pb.PutRequest(content=pb.PutRequest.CONTENT_VALUES), [values], upload)
        tickets.append(ticket)
        return str(info.id)

    def _store(
        self,
        template: pb.PutRequest,
        sources: Sequence[Any],
        upload: Callable[..., list[pb.Place]],
    ) -> list[tuple[pb.Matrix, object]]:
        """Reserve, upload and put; all over again if a worker is lost before the blocks have a second copy."""
        tries_left = 1 if self.transport.shares_memory else _TRIES
        while True:
            tries_left -= 1
            request, tickets, reserved = pb.PutRequest(), [], False
            request.CopyFrom(template)
            try:
                for source in sources:
                    id = uuid.uuid4().hex
                    tickets.append(self.leases.hold(id))
                    workers, reserved = self.call("reserve", pb.ReserveRequest(id=id)).workers, True
                    request.parts.add(id=id, uploads=upload(source, id, workers))
                return list(zip(self.call("put", request).matrices, tickets, strict=True))
            except BaseException as error:
                self.leases.drop(*tickets)
                if not (isinstance(error, Unavailable | Conflict) and reserved and tries_left):
                    raise
