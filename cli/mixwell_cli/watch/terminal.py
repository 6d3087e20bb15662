"""The dashboard's picture in a terminal."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from mixwell import Connection
from mixwell_cli.output import plain, print_json, table
from mixwell_cli.watch.monitor import Monitor, Picture, descent

PAUSE_SECONDS = 1.0
_BARS = "▁▂▃▄▅▆▇█"
_COLOURS = {"poor": "yellow", "bad": "red"}


def sparkline(heights: Sequence[float], width: int) -> str:
    """Heights run from 0 to 1, and NaN leaves a gap. Where several share a column, the highest shows."""
    columns = map(np.fmax.reduce, np.array_split(heights, min(width, len(heights)))) if heights else ()
    return "".join(
        " " if math.isnan(height) else _BARS[round(height * (len(_BARS) - 1))] for height in columns
    )


def _parts(picture: Picture, width: int) -> Iterator[RenderableType]:
    for problem in picture.problems:
        yield Text(plain(problem), "bold red")
    if not picture.members:
        return
    members = table(
        ["role", "id", "address", "state", "trained", "unmixed", "lag"],
        [
            (
                m.role,
                m.id,
                m.address,
                m.state,
                *("" if n is None else n for n in (m.trained, m.unmixed, m.lag)),
            )
            for m in picture.members
        ],
    )
    for row, member in zip(members.rows, picture.members, strict=True):
        row.style = _COLOURS.get(member.health)
    yield members
    if picture.jobs:
        yield ""
        yield table(
            ["job", "kind", "state", "done", "residual", ""],
            [
                (
                    j.id[:8],
                    j.kind,
                    j.state,
                    f"{j.fraction:.0%}",
                    sparkline(descent(j), 12),
                    j.error or j.message,
                )
                for j in picture.jobs[:5]
            ],
        )
    for model in picture.models:
        yield ""
        yield Text.assemble((plain(model.name), "bold"), "  ", (model.facts, "dim"))
        for series in model.series:
            line = sparkline([value / series.top for value in series.values], max(width - 35, 10))
            yield Text.assemble(f"{series.now:>12} {series.title:<20}", (line, "blue"))
    left_out = f"; {picture.models_left_out:,} quieter models are left out" if picture.models_left_out else ""
    yield Text(f"\n{picture.span}{left_out}. Ctrl-C quits.", "dim")


def watch(mw: Connection, *, as_json: bool = False) -> None:
    """Until Ctrl-C."""
    with contextlib.suppress(KeyboardInterrupt):
        (_print_lines if as_json else _draw)(mw)


def _print_lines(mw: Connection) -> None:
    while True:
        print_json(mw.status())
        sys.stdout.flush()
        time.sleep(PAUSE_SECONDS)


def _draw(mw: Connection) -> None:
    """Where the output is no terminal, each picture follows the last."""
    console, monitor = Console(), Monitor()
    with Live(console=console, auto_refresh=False, screen=True) as live:
        while True:
            parts = Group(*_parts(monitor.look(mw), console.width))
            live.update(parts, refresh=True) if console.is_terminal else console.print(parts, "")
            time.sleep(PAUSE_SECONDS)
