"""`mixwell demo`: a small cluster learns handwritten digits while it answers."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from subprocess import DEVNULL
from typing import TYPE_CHECKING

import typer

from mixwell_cli.starting import on_compiling

if TYPE_CHECKING:
    import numpy as np

    from mixwell import Connection

commands = typer.Typer()
_WORKERS, _HELD_OUT = 3, 450
_STEPS = 6, 24, 90, 300, 927, 10_000, 100_000  # the first five are one pass


@commands.command(rich_help_panel="Serve")
def demo() -> None:
    """Start three workers behind a proxy, stream handwritten digits through them, and run each batch job."""
    print(f"Starting {_WORKERS} workers, a proxy and a coordinator.", flush=True)
    import mixwell
    from mixwell_cli import demo_batch
    from mixwell_cli.allocator import tune_allocator
    from mixwell_cli.nodes import Node, NodeSettings

    tune_allocator()
    with contextlib.ExitStack() as stack:
        rehearsals = []

        def rehearse_jobs(reason: str) -> None:
            """A process compiles on one core, so another takes the jobs' kernels meanwhile."""
            print(reason, flush=True)
            command = [sys.executable, "-m", demo_batch.__name__]
            rehearsals.append(stack.enter_context(subprocess.Popen(command, stdout=DEVNULL, stderr=DEVNULL)))
            stack.callback(rehearsals[0].kill)

        on_compiling(rehearse_jobs)
        X, y = _shuffled(*demo_batch.digits())
        _rehearse_learning(X, y)
        node = stack.enter_context(Node(NodeSettings(warm_up=False)))
        node.add_cluster(_WORKERS)
        mw = stack.enter_context(mixwell.connect(node.address, timeout=10))
        print(f"The proxy listens on {node.address}.")
        _learn_digits(mw, X, y)
        for rehearsal in rehearsals:
            print("\nWaiting for the batch jobs' kernels to compile.", flush=True)
            rehearsal.wait()
        demo_batch.show_jobs(mw)


def _shuffled(X: "np.ndarray", y: "np.ndarray") -> "tuple[np.ndarray, np.ndarray]":
    import numpy as np

    order = np.random.default_rng(0).permutation(len(y))
    return X[order].astype(np.float32), y[order]


def _rehearse_learning(X: "np.ndarray", y: "np.ndarray") -> None:
    """Compiles just the kernels that the digits need, outside the rates that are shown."""
    import mixwell

    with mixwell.connect() as mw:
        model = mw.classifier("rehearsal")
        model.train(X, y)
        model.mix()
        model.predict(X)


def _learn_digits(mw: "Connection", X: "np.ndarray", y: "np.ndarray") -> None:
    print(
        f"\nStreaming {len(y) - _HELD_OUT:,} digits (E. Alpaydin, C. Kaynak) in a loop; {_HELD_OUT} are held out.\n"
    )
    print(f"{'examples':>10}  {'accuracy':<30}{'mixes':>6}{'examples/s':>12}   learnt by each worker")

    model, sent = mw.classifier("digits"), 0
    for count in _STEPS:
        started = time.perf_counter()
        sent += model.train_stream(_stream(X[_HELD_OUT:], y[_HELD_OUT:], sent, count))
        rate = count / (time.perf_counter() - started)
        accuracy = float((model.predict(X[:_HELD_OUT]) == y[:_HELD_OUT]).mean())
        info = model.info()
        bar = "#" * round(20 * accuracy)
        shares = " + ".join(f"{replica.trained:,}" for replica in info.replicas)
        print(
            f"{info.examples:>10,}  {accuracy:6.1%} {bar:<23}{info.version:>6}{rate:>12,.0f}   {shares}",
            flush=True,
        )
    print(f"\n{sent:,} examples were sent, and the mixed model counts {model.mix().examples:,}.")


def _stream(
    X: "np.ndarray", y: "np.ndarray", start: int, count: int
) -> "Iterator[tuple[np.ndarray, np.ndarray]]":
    import numpy as np

    size = min(max(count // 6, 1), 4096)
    for first in range(start, start + count, size):
        rows = np.arange(first, min(first + size, start + count)) % len(y)
        yield X[rows], y[rows]
