"""The embedded engine with its matrices and jobs on the workers of a Dask cluster."""

import contextlib
import uuid
from collections.abc import Sequence
from typing import Any

from distributed import Client, KilledWorker, LocalCluster
from google.protobuf.empty_pb2 import Empty

from mixwell.batch.dask_arrays import block_of, row_blocks
from mixwell.batch.sources import fields_of
from mixwell.embedded import Embedded
from mixwell_cluster.dask_link import DaskLinks
from mixwell_cluster.overview import Overview
from mixwell_core.batch.blocks import Allocate
from mixwell_core.errors import Conflict, InvalidInput, Unavailable
from mixwell_core.spec import Limits
from mixwell_mix.batch.dask_executor import DaskExecutor
from mixwell_proto import parcels
from mixwell_proto.services import OVERVIEW, TRANSFER
from mixwell_proto.v1.batch_pb2 import DownloadRequest, Place
from mixwell_proto.v1.models_pb2 import ClusterStatus, Member
from mixwell_server.dask_outpost import Outpost, deposit


class _WithDaskWorkers:
    def __init__(self, overview: Overview, links: DaskLinks) -> None:
        self._overview, self._links = overview, links
        self.describe = overview.describe

    def status(self, request: Empty) -> ClusterStatus:
        status = self._overview.status(request)
        for address in self._links.workers():
            status.members.add(id=address, address=address, state=Member.STATE_READY)
        return status


def _deposit_chunk(outpost: str, key: str, chunk: Any) -> Place:
    return deposit(outpost, key, fields_of(block_of(chunk)))


class OnDask(Embedded):
    shares_memory = False

    def __init__(self, client: Any, limits: Limits) -> None:
        if not isinstance(client, Client) or client.asynchronous or client.status != "running":
            raise InvalidInput("dask= takes an open, blocking distributed.Client")
        self._client, self._outpost = client, f"mixwell_{uuid.uuid4().hex}"
        direct = bool(client.direct_to_workers) or isinstance(client.cluster, LocalCluster)
        self._links = DaskLinks(client, self._outpost, direct=direct)
        super().__init__(None, limits, executor=DaskExecutor(self._links))
        self.services[OVERVIEW] = _WithDaskWorkers(self.services[OVERVIEW], self._links)  # type: ignore[arg-type]
        self._parts.callback(self._withdraw)
        try:
            client.register_plugin(Outpost(self._outpost, limits.memory and int(limits.memory)))
        except Exception as error:
            self.close()
            raise Conflict(f"Dask's workers cannot load Mixwell; install it on each ({error!r})") from error

    def upload(self, place: Place, value: Any, *, lend: bool) -> Place:
        return self._links.stub(place.worker, TRANSFER).upload(parcels.in_pieces(value, place=place))

    def download(self, request: DownloadRequest, empty: Allocate) -> Any:
        return parcels.read_stream(self._links.stub(request.place.worker, TRANSFER).download(request), empty)

    def deposit(self, array: Any, key: str, workers: Sequence[str]) -> list[Place]:
        """Upload a Dask array from where Dask computes it. Only the places come back."""
        chunks = self._client.compute(row_blocks(array, len(workers)))
        tasks = [
            self._client.submit(
                _deposit_chunk,
                self._outpost,
                key,
                chunk,
                workers=[workers[number * len(workers) // len(chunks)]],
                allow_other_workers=True,  # or the task would wait for ever for one that has died
                pure=False,
            )
            for number, chunk in enumerate(chunks)
        ]
        del chunks  # so that Dask frees each as soon as it has been copied
        try:
            return self._client.gather(tasks)
        except KilledWorker as error:
            raise Unavailable(f"Dask lost its workers while computing the array: {error}") from None

    def _withdraw(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(OSError, ValueError):
                self._client.unregister_worker_plugin(self._outpost)
