"""The coordinator's parts, put together."""

from google.protobuf.descriptor import ServiceDescriptor

from mixwell_cluster.links import Links
from mixwell_cluster.registry import Registry
from mixwell_core.spec import Limits
from mixwell_mix.leadership import Leadership
from mixwell_mix.mixer import Mixer
from mixwell_mix.models_service import ModelsService
from mixwell_proto.services import MODELS


class Coordinator:
    def __init__(self, registry: Registry, links: Links, limits: Limits, address: str = "") -> None:
        self.leadership = Leadership(registry, address)
        self.member = self.leadership.member
        self._mixer = Mixer(self.leadership, links)
        self.services: dict[ServiceDescriptor, object] = {
            MODELS: ModelsService(self.leadership, self._mixer, limits)
        }

    def start(self) -> None:
        self.leadership.start()
        self._mixer.start()

    def stop(self) -> None:
        self.leadership.stop()
