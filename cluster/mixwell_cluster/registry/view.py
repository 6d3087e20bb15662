"""An unchanging picture of the registry, and the form of its records."""

import functools
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import quote, unquote

from google.protobuf import json_format
from google.protobuf.message import Message

from mixwell_core.errors import DamagedData, NotFound
from mixwell_proto.v1.mixing_pb2 import ModelRecord
from mixwell_proto.v1.models_pb2 import Member

MEMBERS = "members"  # by id; a record goes with its process
LEADER = "election/leader"  # likewise
ROSTER = "workers"  # by id; every worker that has served and has not drained
MODELS = "models"  # by name
MATRICES, JOBS = "matrices", "jobs"  # by id
Record = TypeVar("Record", bound=Message)


def path_to(folder: str, name: str) -> str:
    """Escaped, so that a name stays one node."""
    return f"{folder}/{quote(name, safe='').replace('.', '%2E')}"


def encode(record: Message) -> bytes:
    return json_format.MessageToJson(
        record, preserving_proto_field_name=True, indent=None, sort_keys=True
    ).encode()


@functools.lru_cache(maxsize=4096)  # most records are the same from one view to the next
def _decode(path: str, data: bytes, kind: type[Message]) -> Message:
    try:
        return json_format.Parse(data, kind(), ignore_unknown_fields=True)
    except (json_format.ParseError, UnicodeDecodeError) as error:
        raise DamagedData(f"the registry's record {path} is malformed: {error}") from None


class View:
    """Records are shared between callers: copy one before changing it."""

    def __init__(self, nodes: Mapping[str, bytes]) -> None:
        self.nodes = nodes

    def record(self, path: str, kind: type[Record]) -> Record | None:
        return _decode(path, self.nodes[path], kind) if path in self.nodes else None  # type: ignore[arg-type, return-value]

    def records(self, folder: str, kind: type[Record]) -> dict[str, Record]:
        prefix = folder + "/"
        paths = sorted(path for path in self.nodes if path.startswith(prefix))
        return {
            unquote(path[len(prefix) :]): record
            for path in paths
            if (record := self.record(path, kind)) is not None
        }

    @functools.cached_property
    def members(self) -> list[Member]:
        return list(self.records(MEMBERS, Member).values())

    @functools.cached_property
    def workers(self) -> list[Member]:
        return [member for member in self.members if member.role == Member.ROLE_WORKER]

    def worker(self, id: str) -> Member | None:
        return self.record(path_to(MEMBERS, id), Member)

    @functools.cached_property
    def ready_workers(self) -> list[Member]:
        """Those that get traffic."""
        return [worker for worker in self.workers if worker.state == Member.STATE_READY]

    @functools.cached_property
    def live_workers(self) -> list[Member]:
        """Those that take part in mixes."""
        return [worker for worker in self.workers if worker.state != Member.STATE_STARTING]

    @property
    def absent_workers(self) -> list[str]:
        """The ids of those that may hold batches which no mix can reach."""
        return sorted(self.records(ROSTER, Member).keys() - {worker.id for worker in self.live_workers})

    @property
    def leader(self) -> Member | None:
        return self.record(LEADER, Member)

    @functools.cached_property
    def models(self) -> dict[str, ModelRecord]:
        return self.records(MODELS, ModelRecord)

    def model(self, name: str) -> ModelRecord:
        if name not in self.models:
            raise NotFound(f"there is no model {name[:200]!r}")
        return self.models[name]
