"""The coordinator's parts, put together."""

from collections.abc import Iterator

from google.protobuf.descriptor import ServiceDescriptor

from mixwell_cluster.links import Links
from mixwell_cluster.meters import Sample
from mixwell_cluster.registry import Registry
from mixwell_core.batch.executor import Executor
from mixwell_core.spec import Limits
from mixwell_mix.batch.grpc_executor import GrpcExecutor
from mixwell_mix.batch.service import BatchService
from mixwell_mix.leadership import Leadership
from mixwell_mix.metrics import LEADS, job_samples
from mixwell_mix.mixer import Mixer
from mixwell_mix.models_service import ModelsService
from mixwell_proto.services import BATCH, MODELS


class Coordinator:
    def __init__(
        self,
        registry: Registry,
        links: Links,
        limits: Limits,
        address: str = "",
        executor: Executor | None = None,
    ) -> None:
        """Given an `executor`, jobs run on that, and no other coordinator can take them over."""
        self.leadership = Leadership(registry, address)
        self.member = self.leadership.member
        self._mixer = Mixer(self.leadership, links)
        self._batch = BatchService(
            self.leadership,
            lambda term: executor or GrpcExecutor(registry, links, term),
            standby=executor is None,
        )
        self.services: dict[ServiceDescriptor, object] = {
            MODELS: ModelsService(self.leadership, self._mixer, limits),
            BATCH: self._batch,
        }

    def start(self) -> None:
        self.leadership.start()
        self._mixer.start()
        self._batch.start()

    def samples(self) -> Iterator[Sample]:
        yield LEADS(self.leadership.term is not None)
        yield from self._mixer.meter.samples()
        yield from job_samples(self._batch)

    def stop(self) -> None:
        self.leadership.stop()
        self._batch.stop()
