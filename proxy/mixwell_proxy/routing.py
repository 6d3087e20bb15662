"""Which worker a batch belongs to."""

from collections.abc import Sequence

import xxhash

from mixwell_proto.v1.models_pb2 import Member


def ranked(workers: Sequence[Member], key: str) -> list[Member]:
    """Rendezvous hashing: every proxy gets the same order, and a worker that comes or goes moves only its share."""
    return sorted(workers, key=lambda worker: xxhash.xxh3_64_intdigest(f"{key} {worker.id}".encode()))
