"""The executor whose workers are those of a Dask cluster."""

from mixwell_cluster.dask_link import DaskLinks
from mixwell_mix.batch.grpc_executor import StepsExecutor
from mixwell_proto.calls import Stub
from mixwell_proto.services import STEPS


class DaskExecutor(StepsExecutor):
    def __init__(self, links: DaskLinks) -> None:
        super().__init__(term=0)  # its coordinator has no rival
        self._links = links

    def _workers(self) -> list[str]:
        return self._links.workers()

    def _stub(self, worker: str) -> Stub:
        return self._links.stub(worker, STEPS)
