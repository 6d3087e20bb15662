"""What `python -m benchmarks` times. Each module here has a list `CASES` and names its `PEERS` as pip does.

    PEERS = ["scipy"]
    CASES = [
        Case(
            "Sparse product",
            sizes=(100, 10_000, 100_000),
            unit="rows",
            make=random_matrix,
            ours=lambda at, a: lambda: at.mw.multiply(a, a).get(),
            peers={"SciPy": lambda a: lambda: a @ a},
            interfaces=(EMBEDDED, PROXY),
        )
    ]

Every module is imported for every run, so import a heavy peer where it is used.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

SIZES = TINY, USUAL, TEN_TIMES = "tiny", "usual", "ten-times"
INTERFACES = EMBEDDED, SERVER, PROXY, COMMAND = "embedded", "server", "proxy", "command"


@dataclass(frozen=True)
class Call:
    """What is timed: `run(*prepare())`. A plain function stands for `Call(function)`."""

    run: Callable[..., Any]
    prepare: Callable[[], tuple] = tuple  # before each run, off the clock
    quality: Callable[[Any], str] | None = None  # of the last run's result, off the clock
    seconds: Callable[[Any], float] | None = None  # for a run that times itself, such as a median latency
    least_runs: int = 2  # the first may compile; 1 suits a slow call that does not


@dataclass(frozen=True)
class Case:
    feature: str
    sizes: tuple  # tiny, usual and ten-times; None leaves one out
    unit: str
    make: Callable[[Any], Any]  # size -> input, once for all interfaces and peers
    ours: Callable[[Any, Any], Call | Callable]  # (benchmarks.clusters.Interface, input) -> call
    peers: dict[str, Callable] = field(default_factory=dict)  # input -> call, or None to sit this size out
    command_peers: dict[str, Callable] | None = None  # whole processes, to stand beside the command line
    interfaces: tuple = (EMBEDDED,)
    target: float | dict[str, float] | None = (
        None  # the least speed-up at the usual size, or one by interface
    )
    cause: str | dict[str, str] = ""  # why a peer wins; or by "INTERFACE SIZE", "SIZE", "INTERFACE" and ""
    linear: bool = True  # whether the work itself grows in step with the size

    def peers_at(self, interface):
        return self.command_peers if interface == COMMAND and self.command_peers is not None else self.peers

    def target_at(self, interface):
        return self.target.get(interface) if isinstance(self.target, dict) else self.target

    def cause_at(self, interface, size):
        if isinstance(self.cause, str):
            return self.cause
        keys = f"{interface} {size}", size, interface, ""
        return next((self.cause[key] for key in keys if key in self.cause), "")
