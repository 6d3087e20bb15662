"""The Online service of a worker. It takes requests unparsed, because the journal stores them so."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from google.protobuf.message import DecodeError

from mixwell_cluster.serving import as_error
from mixwell_cluster.threads import ahead
from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_proto import codec
from mixwell_proto.calls import FIRST_BATCH
from mixwell_proto.errors import to_failure
from mixwell_proto.v1.online_pb2 import PredictReply, PredictRequest, TrainReply, TrainRequest
from mixwell_server.journal import Lesson
from mixwell_server.worker import Ticket, Worker

MAX_BATCH_ID_BYTES = 64
Begun = TypeVar("Begun")


class OnlineService:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def train(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        return _answer(requests, context, self._begin_training, self._finish_training)

    def predict(self, requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        return _answer(requests, context, self._begin_prediction, self._finish_prediction)

    def _begin_training(self, serialised: bytes) -> tuple[Ticket, Lesson]:
        self._worker.limits.check_request(len(serialised))
        request = TrainRequest.FromString(serialised)
        lesson = Lesson.of(request, serialised)
        if len(lesson.batch_id.encode()) > MAX_BATCH_ID_BYTES:
            raise LimitExceeded(f"a batch id may have {MAX_BATCH_ID_BYTES} bytes at most")
        return self._worker.prepare(request.model, request.model_id, lesson.examples), lesson

    def _finish_training(self, begun: tuple[Ticket, Lesson]) -> bytes:
        self._worker.train(*begun)
        return TrainReply(model_id=begun[0].replica.id, alone=self._worker.alone).SerializeToString()

    def _begin_prediction(self, serialised: bytes) -> tuple[Ticket, bool]:
        self._worker.limits.check_request(len(serialised))
        request = PredictRequest.FromString(serialised)
        return self._worker.prepare(
            request.model, request.model_id, codec.read_examples(request.examples)
        ), request.scores

    def _finish_prediction(self, begun: tuple[Ticket, bool]) -> bytes:
        reply = PredictReply(model_id=begun[0].replica.id)
        codec.write_answers(reply, self._worker.predict(*begun))
        return reply.SerializeToString()


def _answer(
    requests: Iterator[bytes], context: Any, begin: Callable[[bytes], Begun], finish: Callable[[Begun], bytes]
) -> Iterator[bytes]:
    """On a bulk stream the next batch is begun while this one is finished. A small call saves that hand-over."""

    def begin_or_fail(request: bytes) -> Begun | Exception:
        try:
            return begin(request)
        except DecodeError as error:
            return InvalidInput(f"the request is malformed: {error}")
        except Exception as error:
            return error

    begun = map(begin_or_fail, requests)
    is_bulk = any(key == FIRST_BATCH for key, _ in context.invocation_metadata())
    for outcome in ahead(begun, 1) if is_bulk else begun:
        try:
            if isinstance(outcome, Exception):
                raise outcome
            reply = finish(outcome)
        except Exception as error:
            # Both kinds of reply have the failure as field 1.
            reply = TrainReply(failure=to_failure(as_error(error))).SerializeToString()
        yield reply
