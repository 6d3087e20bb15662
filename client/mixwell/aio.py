"""The online verbs for asyncio. Each runs the ordinary client's method on a thread, so they cannot differ.

Cancelling a call stops the waiting, not the call: what it sent may still be learnt.
"""

import asyncio
import functools
from collections.abc import AsyncIterable, Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from mixwell import connection, online, writer

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Wrapped = TypeVar("Wrapped")
Model = TypeVar("Model", bound=online.OnlineModel)
_CALLS_AT_ONCE = 64  # of one connection; further ones wait their turn


class _Twin(Generic[Wrapped]):
    def __init__(self, blocking: Wrapped, threads: ThreadPoolExecutor) -> None:
        self.blocking = blocking  # the ordinary object, for code that runs on a thread
        self._threads = threads

    def __repr__(self) -> str:
        return f"<asynchronous {self.blocking!r}>"

    async def _run(self, call: Callable[[], Any]) -> Any:
        result = await asyncio.get_running_loop().run_in_executor(self._threads, call)
        twin = _TWINS.get(type(result))
        return twin(result, self._threads) if twin else result


def _opening(
    method: Callable[Concatenate[Any, Arguments], Any],
) -> Callable[Concatenate[Any, Arguments], Any]:
    """For a method that returns a model, whose twin is returned in its place."""
    return _awaited(method)


def _awaited(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    @functools.wraps(method)
    async def call(self: _Twin[Any], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await self._run(functools.partial(method, self.blocking, *args, **kwargs))

    return call


class Writer(_Twin[writer.Writer]):
    flush = _awaited(writer.Writer.flush)
    close = _awaited(writer.Writer.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *outcome: Any) -> None:
        await self._run(lambda: self.blocking.__exit__(*outcome))

    async def add(self, x: Any, y: Any, weight: float | None = None) -> None:
        """Queue an example. This waits only while the model is far behind."""
        if not self.blocking.offer(x, y, weight):
            await self._run(lambda: self.blocking.add(x, y, weight))


class OnlineModel(_Twin[Model]):
    train = _awaited(online.OnlineModel.train)
    learn_one = _awaited(online.OnlineModel.learn_one)
    mix = _awaited(online.OnlineModel.mix)
    info = _awaited(online.OnlineModel.info)
    save = _awaited(online.OnlineModel.save)
    clear = _awaited(online.OnlineModel.clear)
    features = _awaited(online.OnlineModel.features)

    @property
    def name(self) -> str:
        return self.blocking.name

    def writer(self, **settings: Any) -> Writer:
        """For `async with`."""
        return Writer(self.blocking.writer(**settings), self._threads)

    async def train_stream(self, chunks: AsyncIterable[tuple[Any, ...]] | Iterable[tuple[Any, ...]]) -> int:
        """Learn one (X, y) or (X, y, weights) after another. Cancelling this stops the reading of `chunks`."""
        loop, cancelled = asyncio.get_running_loop(), False
        fetching: asyncio.Task[Any] | None = None

        async def fetch(items: Any) -> Any:
            nonlocal fetching
            fetching = asyncio.current_task()
            return None if cancelled else await anext(items, None)

        def pulled() -> Iterator[tuple[Any, ...]]:
            if isinstance(chunks, AsyncIterable):
                items = aiter(chunks)
                each = iter(lambda: asyncio.run_coroutine_threadsafe(fetch(items), loop).result(), None)
            else:
                each = iter(chunks)
            for chunk in each:
                if cancelled:
                    return
                yield chunk

        try:
            return await self._run(lambda: self.blocking.train_stream(pulled()))
        finally:
            cancelled = True
            if fetching:
                fetching.cancel()


class Classifier(OnlineModel[online.Classifier]):
    predict = _awaited(online.Classifier.predict)
    predict_one = _awaited(online.Classifier.predict_one)
    predict_proba = _awaited(online.Classifier.predict_proba)
    predict_proba_one = _awaited(online.Classifier.predict_proba_one)
    scores = _awaited(online.Classifier.scores)
    top_features = _awaited(online.Classifier.top_features)
    labels = _awaited(online.Classifier.labels)
    add_label = _awaited(online.Classifier.add_label)
    delete_label = _awaited(online.Classifier.delete_label)


class Regressor(OnlineModel[online.Regressor]):
    predict = _awaited(online.Regressor.predict)
    predict_one = _awaited(online.Regressor.predict_one)
    top_features = _awaited(online.Regressor.top_features)


class Connection(_Twin[connection.Connection]):
    classifier = _opening(connection.Connection.classifier)
    regressor = _opening(connection.Connection.regressor)
    model = _opening(connection.Connection.model)
    load = _opening(connection.Connection.load)
    models = _awaited(connection.Connection.models)
    drop = _awaited(connection.Connection.drop)
    status = _awaited(connection.Connection.status)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        # Not on our own threads, which may all be waiting for calls that closing will end.
        await asyncio.to_thread(self.blocking.close)


_TWINS: dict[type, type[_Twin[Any]]] = {online.Classifier: Classifier, online.Regressor: Regressor}


class connect:
    """Takes what `mixwell.connect` takes. Await it, or use it in `async with`."""

    def __init__(self, address: str | None = None, **settings: Any) -> None:
        self._connect = functools.partial(connection.connect, address, **settings)

    def __await__(self) -> Generator[Any, None, Connection]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Connection:
        threads = ThreadPoolExecutor(
            _CALLS_AT_ONCE, "mixwell-aio"
        )  # they end once nothing refers to the pool
        self._connection = Connection(await asyncio.to_thread(self._connect), threads)
        return self._connection

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()
