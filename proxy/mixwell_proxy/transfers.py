"""Passes blocks between a client and the worker that it names, unparsed but for the first message."""

import itertools
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from mixwell_cluster.links import GrpcLinks
from mixwell_cluster.registry import Registry
from mixwell_core.errors import InvalidInput, Unavailable
from mixwell_proto.services import TRANSFER
from mixwell_proto.v1.batch_pb2 import DownloadRequest, Parcel

_LONGEST_SECONDS = 3600


class Transfers:
    def __init__(self, registry: Registry, links: GrpcLinks) -> None:
        self._registry, self._links = registry, links

    def upload(self, parcels: Iterator[bytes], context: Any) -> bytes:
        head = next(parcels, b"")
        return self._call("upload", Parcel, head, itertools.chain([head], parcels), context)

    def download(self, request: bytes, context: Any) -> Iterator[bytes]:
        return self._call("download", DownloadRequest, request, request, context)

    def _call(self, method: str, kind: Any, first: bytes, request: Any, context: Any) -> Any:
        try:
            worker = kind.FromString(first).place.worker
        except DecodeError:
            raise InvalidInput(f"the request is not a {kind.__name__}") from None
        member = self._registry.view.worker(worker)
        if member is None:
            raise Unavailable(f"the cluster has no worker {worker[:40]!r}")
        call = getattr(self._links.to(member).stub(TRANSFER, raw=True), method)
        return call(request, timeout=min(context.time_remaining(), _LONGEST_SECONDS))
