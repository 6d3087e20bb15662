"""Calls to a proxy or a lone server."""

import functools
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor

from mixwell.endpoints import Endpoints
from mixwell.lines import Lines
from mixwell.transport import Result, Target, Transport
from mixwell_core.batch.blocks import Allocate
from mixwell_core.errors import Error, LimitExceeded, NotFound
from mixwell_core.examples import Answers, Examples, Targets
from mixwell_proto import codec, parcels
from mixwell_proto.calls import Stub
from mixwell_proto.channels import MAX_MESSAGE_BYTES, Access
from mixwell_proto.services import ONLINE, OVERVIEW, TRANSFER
from mixwell_proto.v1.batch_pb2 import DownloadRequest, Place
from mixwell_proto.v1.models_pb2 import ModelRequest
from mixwell_proto.v1.online_pb2 import PredictReply, PredictRequest, TrainReply, TrainRequest

_TRAIN, _PREDICT = ONLINE.methods_by_name["Train"], ONLINE.methods_by_name["Predict"]
_CONNECT_SECONDS = 5.0
_PINS = 8  # a connection's models share this many pinned streams of each kind


def _serialised(request: TrainRequest | PredictRequest, examples: Examples) -> bytes:
    if examples.nbytes > MAX_MESSAGE_BYTES // 2:
        raise LimitExceeded(f"one example has {examples.nbytes:,} bytes, more than any server accepts")
    codec.write_examples(request.examples, examples)
    return request.SerializeToString()


def _train_request(model: Target, examples: Examples, targets: Targets, batch_id: str) -> bytes:
    request = TrainRequest(model=model.name, model_id=model.id, batch_id=batch_id)
    codec.write_targets(request, targets)
    return _serialised(request, examples)


def _predict_request(model: Target, examples: Examples, scores: bool, _: str) -> bytes:
    return _serialised(PredictRequest(model=model.name, model_id=model.id, scores=scores), examples)


def _answers(model: Target, serialised: bytes) -> Answers:
    reply = PredictReply.FromString(serialised)
    model.id = reply.model_id
    return codec.read_answers(reply)


class Remote(Transport):
    shares_memory = False

    def __init__(self, addresses: Sequence[str], access: Access, timeout: float) -> None:
        self._endpoints = Endpoints(addresses, access, timeout)
        self._lines = Lines(self._endpoints)
        self._pins = [uuid.uuid4().hex for _ in range(_PINS)]
        try:  # any cheap call shows a wrong address or token now, instead of at the first use
            self._endpoints.retrying(
                lambda link: link.stub(OVERVIEW).describe(ModelRequest(), _CONNECT_SECONDS),
                min(timeout, _CONNECT_SECONDS),
            )
        except NotFound:
            pass
        except Error:
            self.close()
            raise

    def call(
        self, service: ServiceDescriptor, use: Callable[[Stub], Result], *, retry: bool = True
    ) -> Result:
        return self._endpoints.retrying(lambda link: use(link.stub(service)), None if retry else 0)

    def train(self, model: Target, lessons: Iterable[tuple[Examples, Targets]]) -> Iterator[Error | None]:
        requests = (functools.partial(_train_request, model, *lesson) for lesson in lessons)
        for outcome in self._lines.exchange(_TRAIN, requests):
            if isinstance(outcome, Error):
                yield outcome
                continue
            reply = TrainReply.FromString(outcome)
            model.id = reply.model_id
            model.has_unmixed_writes |= not reply.alone
            yield None

    def train_one(self, model: Target, examples: Examples, targets: Targets) -> None:
        reply = self._lines.ask(
            _TRAIN, self._pin(model), functools.partial(_train_request, model, examples, targets)
        )
        model.id = TrainReply.FromString(reply).model_id

    def predict(self, model: Target, batches: Iterable[Examples], scores: bool) -> Iterator[Answers]:
        requests = (functools.partial(_predict_request, model, examples, scores) for examples in batches)
        for outcome in self._lines.exchange(_PREDICT, requests):
            if isinstance(outcome, Error):
                raise outcome
            yield _answers(model, outcome)

    def predict_one(self, model: Target, examples: Examples, scores: bool) -> Answers:
        request = functools.partial(_predict_request, model, examples, scores)
        return _answers(model, self._lines.ask(_PREDICT, self._pin(model), request))

    def upload(self, place: Place, value: Any, *, lend: bool) -> Place:
        stream = parcels.in_pieces(value, place=place)
        return self._endpoints.current.stub(TRANSFER).upload(stream, parcels.TRANSFER_SECONDS)

    def download(self, request: DownloadRequest, empty: Allocate) -> Any:
        stream = self._endpoints.current.stub(TRANSFER).download(request, parcels.TRANSFER_SECONDS)
        return parcels.read_stream(stream, empty)

    def close(self) -> None:
        self._endpoints.close()

    def _pin(self, model: Target) -> str:
        return self._pins[zlib.crc32(model.name.encode()) % _PINS]
