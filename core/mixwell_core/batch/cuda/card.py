"""The card and its memory. What it holds beyond a step's own arrays makes room whenever that is needed."""

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import cupy
from cupy.cuda.compiler import CompileException

from mixwell_core.batch.blocks import Block, Csr, stored_entries
from mixwell_core.batch.cuda.transfers import to_card, to_host
from mixwell_core.batch.devices import Device, OnCard
from mixwell_core.batch.worker import Here
from mixwell_core.errors import Conflict, LimitExceeded

Form = TypeVar("Form")
_SHARE = 0.95
_IDLE_SECONDS = 5.0  # after which other programs get back the memory that holds nothing


@dataclass
class _Spare:
    """Something that the card can do without."""

    value: Any
    job: str  # the last to use it
    watch: weakref.ref  # forgets it when its source goes
    rescue: Callable[[], object] | None  # to be called before it is given up


class Card(Device):
    package = "mixwell_core.batch.cuda"

    def __init__(self) -> None:
        self.name: str = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
        self._pool = cupy.cuda.MemoryPool()
        self._pool.set_limit(size=self._pool.get_limit() or int(_SHARE * cupy.cuda.runtime.memGetInfo()[0]))
        self.memory = int(_SHARE * self._pool.get_limit())  # the rest is for gaps between arrays
        self._spares: dict[Hashable, _Spare] = {}  # the least recently used first
        self.turn = threading.RLock()  # for work that may fill the card, which threads must not do at once
        with self.working():  # fail now if the compiler or cuBLAS is missing
            cupy.ones((2, 2)) @ cupy.ones((2, 2))
        threading.Thread(target=self._give_back_when_idle, name="mixwell-card", daemon=True).start()

    @property
    def used(self) -> int:
        return int(self._pool.used_bytes())

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        try:
            with cupy.cuda.using_allocator(self._allocate):
                yield
                cupy.cuda.Stream.null.synchronize()
        except MemoryError as error:
            raise LimitExceeded(f"the job needs more memory than the GPU has: {error}") from None
        except (
            RuntimeError,
            ImportError,
            CompileException,
        ) as error:  # of CUDA, its libraries or its compiler
            raise Conflict(f"the GPU failed: {error}") from error

    def zeros(self, here: Here, shape: Any, dtype: Any) -> Any:
        return cupy.zeros(shape, dtype)

    def put(self, array: Any) -> Any:
        return to_card(array)

    def get(self, array: Any) -> Any:
        return array.read() if isinstance(array, OnCard) else to_host(array)

    def window(self, array: Any) -> OnCard:
        return _Window(self, array)

    def snapshot(self, here: Here, array: Any) -> OnCard:
        return Result(here, array.copy())

    def form(self, here: Here, source: Any, name: Hashable, make: Callable[[], Form]) -> Form:
        """`make()`, which stays on the card for as long as there is room and the host's `source` exists.

        The source must never change, and the form must not refer to it.
        """
        spare = self._spares.pop((id(source), name), None)
        return self.hold(here.owner, source, name, spare.value if spare else make())

    def hold(
        self, job: str, source: Any, name: Hashable, value: Form, rescue: Callable[[], object] | None = None
    ) -> Form:
        key = id(source), name
        self._spares[key] = _Spare(
            value, job, weakref.ref(source, lambda _: self._spares.pop(key, None)), rescue
        )
        return value

    def release(self, source: Any, name: Hashable) -> None:
        self._spares.pop((id(source), name), None)

    def _give_back_when_idle(self) -> None:
        while True:
            self._is_idle = True
            time.sleep(_IDLE_SECONDS)
            if self._is_idle:
                self._pool.free_all_blocks()

    def _allocate(self, nbytes: int) -> Any:
        self._is_idle = False
        while self.used + nbytes > self.memory:  # before the pool finds out, for that takes it long
            if not self._evict():
                raise MemoryError(f"{nbytes:,} bytes beside {self.used:,}, of {self.memory:,}")
        while True:
            try:
                return self._pool.malloc(nbytes)
            except cupy.cuda.memory.OutOfMemoryError:
                if not self._evict():
                    raise

    def _evict(self) -> bool:
        """Other jobs' oldest goes first, and then this job's newest: tiles come round in a circle."""
        spares = list(self._spares.copy().items())
        if not spares:
            return False
        latest = spares[-1][1].job
        key, spare = next((entry for entry in spares if entry[1].job != latest), spares[-1])
        if spare.rescue:
            spare.rescue()
        self._spares.pop(key, None)
        return True


def card_of(here: Here) -> Card:
    return cast(Card, here.device)


class _Window(OnCard):
    def __init__(self, card: Card, array: Any) -> None:
        super().__init__(array.shape, array.dtype, array.size, array.nbytes, sparse=False)
        self._card, self._array = card, array

    def read(self, rows: tuple[int, int] | None = None) -> Block:
        return self._card.get(self._array[slice(*rows or (None,))])


class Result(OnCard):
    """A finished block. It comes to the host when it is first read, or when the card needs its room."""

    def __init__(self, here: Here, block: Any) -> None:
        super().__init__(
            block.shape, block.dtype, stored_entries(block), block.nbytes, isinstance(block, Csr)
        )
        self._card, self._empty, self._job = card_of(here), here.empty, here.owner
        self._block, self._is_home, self._lock = block, False, threading.Lock()
        own = weakref.ref(self)
        self._card.hold(
            self._job, self, "result", None, rescue=lambda: (result := own()) and result._come_home()
        )

    def read(self, rows: tuple[int, int] | None = None) -> Block:
        if (copy := self._come_home()) is not None:  # a further job on the card needs no upload
            self._card.hold(self._job, self._block, ("copy", 0, self.shape[0]), copy)
            self._card.release(self, "result")
        return self._block if rows is None else self._block[slice(*rows)]

    def _come_home(self) -> Any:
        """Returns the card's copy, unless that was given up before."""
        with self._lock:
            if self._is_home:
                return None
            copy, self._block = self._block, to_host(self._block, self._empty)
            self._is_home = True
            return copy
