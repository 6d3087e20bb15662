"""A connection to the embedded engine or to a cluster."""

import contextlib
import os
from pathlib import Path
from typing import Any, Self

from google.protobuf.empty_pb2 import Empty

from mixwell.iterative.calls import IterativeCalls
from mixwell.online import Classifier, Regressor
from mixwell.remote import Remote
from mixwell.reports import Status
from mixwell.settings import model_spec
from mixwell.transport import Transport
from mixwell_core.errors import InvalidInput, NotFound
from mixwell_core.spec import Limits, ModelSpec, check_model_name
from mixwell_proto import arrays, codec
from mixwell_proto.channels import DEFAULT_PORT, Access
from mixwell_proto.services import MODELS, OVERVIEW
from mixwell_proto.v1.models_pb2 import (
    CreateRequest,
    ForgetWorkerRequest,
    LoadChunk,
    ModelIdentity,
    ModelRequest,
)


def connect(
    address: str | None = None,
    *,
    data_dir: str | os.PathLike[str] | None = None,
    token: str | None = None,
    tls_ca: str | os.PathLike[str] | None = None,
    timeout: float = 30.0,
    limits: dict[str, int] | None = None,
    memory: int | str | None = None,
    dask: Any = None,
) -> "Connection":
    """Without an address, run the engine in this process; `data_dir` then keeps its models and `limits` bounds them.

    `memory`, such as "4GB", is its budget for matrices; those beyond it go to memory-mapped files.
    With `dask`, a `distributed.Client`, matrices and jobs go to that cluster's workers, and models stay here.

    An address is host:port of a proxy or lone server, or several with commas between them, which fail over.
    `token` and `tls_ca` default to MIXWELL_TOKEN and MIXWELL_TLS_CA. A call that meets an outage is repeated
    for `timeout` seconds.
    """
    if dask is not None and (address is not None or data_dir is not None):
        raise InvalidInput("dask= goes with no address and no data_dir")
    if address is None:
        own_limits = Limits.of(**{"memory": memory} | (limits or {}))
        if dask is not None:
            from mixwell.embedded.on_dask import OnDask

            return Connection(OnDask(dask, own_limits))
        from mixwell.embedded import Embedded

        return Connection(Embedded.open(Path(data_dir).absolute() if data_dir else None, own_limits))
    if data_dir is not None or limits is not None or memory is not None:
        raise InvalidInput("data_dir, limits and memory are for the embedded mode; a server has its own")
    hosts = [host.strip() for host in str(address).split(",") if host.strip()]
    if not hosts or any("/" in host for host in hosts):
        raise InvalidInput(f"an address is host:port, or several with commas between them, not {address!r}")
    addresses = [
        host if host.rpartition(":")[2].isdecimal() and ":" in host else f"{host}:{DEFAULT_PORT}"
        for host in hosts
    ]
    trusted = tls_ca or os.environ.get("MIXWELL_TLS_CA")
    access = Access(token or os.environ.get("MIXWELL_TOKEN") or None, Path(trusted) if trusted else None)
    return Connection(Remote(addresses, access, timeout))


class Connection(IterativeCalls):
    """Threads may share one. A forked process needs its own."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._close_batch()
            self._transport.close()

    def classifier(self, name: str, *, create: bool = True, **settings: Any) -> Classifier:
        """Open the model, or create it. Settings that are given must match those of a model that exists.

        They are method, c, features, merge, mix_examples and mix_seconds. `features` is "auto", "raw", or rules
        from `mixwell.features`, which may also be plain values, JSON text or a JSON file. `config` is a Jubatus
        configuration, or its file.
        """
        return Classifier(self._transport, self._open(name, model_spec("classifier", settings), create))

    def regressor(self, name: str, *, create: bool = True, **settings: Any) -> Regressor:
        """As `classifier`, with the further settings epsilon and learning_rate."""
        return Regressor(self._transport, self._open(name, model_spec("regressor", settings), create))

    def model(self, name: str) -> Classifier | Regressor:
        """Open a model of either kind."""
        return self._handle(self._identity(name))

    def models(self) -> list[str]:
        return [info.name for info in self.status().models]

    def drop(self, name: str) -> None:
        self._identity(name)
        # It was there just now, so if it is gone, an attempt whose reply was lost dropped it.
        with contextlib.suppress(NotFound):
            self._transport.call(MODELS, lambda stub: stub.drop(ModelRequest(name=name)))

    def load(
        self, path: str | os.PathLike[str], name: str | None = None, *, replace: bool = False
    ) -> Classifier | Regressor:
        """Serve a saved model, by default under its file's name. `replace` swaps a live one atomically."""
        name = Path(path).stem if name is None else name
        check_model_name(name)
        try:
            whole = Path(path).read_bytes()
        except OSError as error:
            raise (NotFound if isinstance(error, FileNotFoundError) else InvalidInput)(
                f"cannot read {path}: {error.strerror}"
            ) from None
        first = LoadChunk(name=name, replace=replace, source=ascii(os.fspath(path)))
        return self._handle(self._transport.call(MODELS, lambda stub: stub.load(arrays.split(first, whole))))

    def status(self) -> Status:
        status = self._transport.call(OVERVIEW, lambda stub: stub.status(Empty()))
        return Status.of(status, self._jobs_if_led())

    def forget_worker(self, worker_id: str) -> None:
        """Give up the unmixed batches of a worker that is down for good."""
        self._transport.call(
            MODELS, lambda stub: stub.forget_worker(ForgetWorkerRequest(worker_id=worker_id))
        )

    def _identity(self, name: str) -> ModelIdentity:
        check_model_name(name)
        return self._transport.call(OVERVIEW, lambda stub: stub.describe(ModelRequest(name=name))).identity

    def _open(self, name: str, spec: ModelSpec, create: bool) -> ModelIdentity:
        try:
            identity = self._identity(name)  # first, because this needs no coordinator
        except NotFound:
            if not create:
                raise
            request = CreateRequest(name=name, spec=codec.spec_message(spec, only_given=True))
            return self._transport.call(MODELS, lambda stub: stub.create(request))
        spec.check_reopens(name, ModelSpec.of(**codec.given_settings(identity.spec)))
        return identity

    def _handle(self, identity: ModelIdentity) -> Classifier | Regressor:
        return (Regressor if identity.spec.kind == "regressor" else Classifier)(self._transport, identity)
