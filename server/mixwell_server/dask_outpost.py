"""The worker's side of the batch path inside a Dask worker. Each connection has an outpost on every one."""

import asyncio
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker

from mixwell_cluster import dask_link
from mixwell_cluster.threads import in_background
from mixwell_core.batch import values
from mixwell_core.batch.memory import Memory
from mixwell_proto.calls import Stub
from mixwell_proto.services import TRANSFER
from mixwell_proto.v1.batch_pb2 import Place
from mixwell_server.blocks_service import Blocks

# A live connection takes stock every few seconds. The blocks of one that has been silent this long are dropped.
ABANDONED_SECONDS = 600.0


class _DaskBlocks(Blocks):
    def __init__(self, host: Any, operation: str, budget: int | None) -> None:
        limit = host.memory_manager.memory_limit
        memory = Memory(budget or (limit // 2 if limit else None), Path(host.local_directory))
        super().__init__(host.address, memory, host.state.nthreads)
        self._links = dask_link.DaskLinks(host, operation)

    def _transfers(self, worker: str) -> Stub:
        return self._links.stub(worker, TRANSFER)


class Outpost(WorkerPlugin):
    """Dask installs it on each worker, also on those that join later."""

    def __init__(self, name: str, budget: int | None) -> None:
        self.name, self._budget = name, budget

    def setup(self, worker: Any) -> None:
        self.blocks = _DaskBlocks(worker, self.name, self._budget)
        self._heard_at = time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(ABANDONED_SECONDS, self._drop_if_abandoned)
        worker.handlers[self.name] = self._answer

    def teardown(self, worker: Any) -> None:
        worker.handlers.pop(self.name, None)
        self._timer.cancel()
        self.blocks.close()

    async def _answer(self, name: str, requests: Iterable[bytes]) -> dict[str, Any]:
        self._heard_at = time.monotonic()
        return await asyncio.wrap_future(in_background(dask_link.answer, self.blocks, name, requests))

    def _drop_if_abandoned(self) -> None:
        if time.monotonic() - self._heard_at > ABANDONED_SECONDS:
            self.blocks.worker.values.clear()
        self._timer = asyncio.get_running_loop().call_later(ABANDONED_SECONDS, self._drop_if_abandoned)


def deposit(outpost: str, key: str, upload: Any) -> Place:
    """A Dask task: leave a copy of an upload with the worker that runs it."""
    blocks = get_worker().plugins[outpost].blocks
    return blocks.receive(Place(key=key), values.copied(upload, blocks.worker.memory.copy))
