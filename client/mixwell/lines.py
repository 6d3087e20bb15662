"""Long-lived streams to a proxy, on which batches are sent, answered in order, and repeated under their first id."""

import collections
import contextlib
import time
import uuid
from collections.abc import Callable, Iterable, Iterator

from google.protobuf.descriptor import MethodDescriptor

from mixwell.endpoints import Endpoints
from mixwell_core.errors import Cancelled, Error, Unavailable
from mixwell_proto.calls import FIRST_BATCH, ROUTE, GrpcLink, Metadata, Stream
from mixwell_proto.errors import failure_in

IN_FLIGHT = 8
# A stream takes no new batch in the second half of its life, so every batch has this long to be answered.
BATCH_SECONDS = 60.0
Request = Callable[[str], bytes]  # serialises a request, given its batch id


class Line:
    """For one thread at a time. A line with a `pin` stays with one worker; any other spreads its batches."""

    def __init__(self, endpoints: Endpoints, method: MethodDescriptor, pin: str | None) -> None:
        self._endpoints, self._method, self._pin = endpoints, method, pin
        self._key, self._sent = uuid.uuid4().hex, 0
        self._stream: Stream | None = None

    def ask(self, request: Request) -> bytes:
        sent = self._send(request)
        try:
            return _checked(sent[2].receive())
        except Unavailable:
            return self._repeat(*sent[:2])

    def exchange(self, requests: Iterable[Request]) -> Iterator[bytes | Error]:
        """An outcome for each request that was taken. After a failure, or an error of `requests`, no more are."""
        waiting: collections.deque[tuple[int, bytes, Stream]] = collections.deque()
        failed = gave_up = False
        window = 1  # until the first answer, so that input which is refused as a whole changes nothing

        def outcome() -> bytes | Error:
            nonlocal failed, gave_up
            number, request, stream = waiting.popleft()
            try:
                try:
                    return _checked(stream.receive())
                except Unavailable:
                    return self._repeat(number, request, 0 if gave_up else None)
            except Error as error:
                failed, gave_up = True, gave_up or isinstance(error, Unavailable)
                return error

        unsent: list[Error] = []
        try:
            for request in requests:
                while len(waiting) >= window or (waiting and not self._is_fresh()):
                    yield outcome()
                    window = IN_FLIGHT
                if failed:
                    unsent.append(Cancelled("an earlier batch failed"))
                    break
                waiting.append(self._send(request))
        except Exception:
            while waiting:
                yield outcome()
            raise
        while waiting:
            yield outcome()
        yield from unsent

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()

    def _is_fresh(self) -> bool:
        return (
            self._stream is not None
            and time.monotonic() - self._stream.opened_at < BATCH_SECONDS
            and self._stream.is_open
        )

    def _send(self, request: Request) -> tuple[int, bytes, Stream]:
        serialised = request(f"{self._key}/{self._sent}")
        if self._stream is None or not self._is_fresh():
            self.close()
            self._stream = self._open(self._endpoints.current, self._sent)
        self._stream.send(serialised)
        self._sent += 1
        return self._sent - 1, serialised, self._stream

    def _open(self, link: GrpcLink, first_batch: int) -> Stream:
        metadata: Metadata = (
            ((ROUTE, self._pin),) if self._pin else ((ROUTE, self._key), (FIRST_BATCH, str(first_batch)))
        )
        return link.stream(self._method, metadata, 2 * BATCH_SECONDS)

    def _repeat(self, number: int, request: bytes, timeout: float | None = None) -> bytes:
        def attempt(link: GrpcLink) -> bytes:
            with contextlib.closing(self._open(link, number)) as stream:
                stream.send(request)
                return _checked(stream.receive())

        return self._endpoints.retrying(attempt, timeout)


def _checked(reply: bytes) -> bytes:
    if error := failure_in(reply):
        raise error
    return reply


class Lines:
    """Idle lines, kept because a call on an open stream costs half as much as a new one."""

    def __init__(self, endpoints: Endpoints) -> None:
        self._endpoints = endpoints
        self._idle: collections.defaultdict[tuple[MethodDescriptor, str | None], list[Line]] = (
            collections.defaultdict(list)
        )

    def ask(self, method: MethodDescriptor, pin: str | None, request: Request) -> bytes:
        line = self._take(method, pin)
        try:
            reply = line.ask(request)
        except BaseException:
            line.close()
            raise
        self._idle[method, pin].append(line)
        return reply

    def exchange(self, method: MethodDescriptor, requests: Iterable[Request]) -> Iterator[bytes | Error]:
        line = self._take(method, None)
        try:
            yield from line.exchange(requests)
        except BaseException:  # replies may still be on their way, which the next user must not get
            line.close()
            raise
        self._idle[method, None].append(line)

    def _take(self, method: MethodDescriptor, pin: str | None) -> Line:
        try:
            return self._idle[method, pin].pop()
        except IndexError:
            return Line(self._endpoints, method, pin)
