"""`mixwell demo`: a small cluster learns handwritten digits while it answers."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    import numpy as np

    from mixwell import Connection

commands = typer.Typer()
_WORKERS, _HELD_OUT = 3, 450
_STEPS = 6, 24, 90, 300, 927, 20_000, 200_000  # the first five are one pass


@commands.command(rich_help_panel="Serve")
def demo() -> None:
    """Start three workers behind a proxy, stream handwritten digits through them, and run each batch job."""
    print(
        f"Starting {_WORKERS} workers, a proxy and a coordinator. The first run compiles the kernels.",
        flush=True,
    )
    import mixwell
    from mixwell_cli.allocator import tune_allocator
    from mixwell_cli.demo_batch import show_jobs
    from mixwell_cli.nodes import Node, NodeSettings

    tune_allocator()
    with Node(NodeSettings()) as node:
        node.add_cluster(_WORKERS)
        with mixwell.connect(node.address, timeout=10) as mw:
            print(f"The proxy listens on {node.address}.")
            _learn_digits(mw)
            show_jobs(mw)


def _learn_digits(mw: "Connection") -> None:
    import numpy as np
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    X, y = X[order].astype(np.float32), y[order]
    print(
        f"\nStreaming {len(y) - _HELD_OUT:,} digits (E. Alpaydin, C. Kaynak) in a loop; {_HELD_OUT} are held out.\n"
    )
    print(f"{'examples':>10}  {'accuracy':<30}{'mixes':>6}{'examples/s':>12}   learnt by each worker")

    model, sent = mw.classifier("digits"), 0
    for count in _STEPS:
        started = time.perf_counter()
        sent += model.train_stream(_stream(X[_HELD_OUT:], y[_HELD_OUT:], sent, count))
        rate = count / (time.perf_counter() - started)
        accuracy = float(np.mean(model.predict(X[:_HELD_OUT]) == y[:_HELD_OUT]))
        info = model.info()
        bar, shares = (
            "#" * round(20 * accuracy),
            " + ".join(f"{replica.trained:,}" for replica in info.replicas),
        )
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
