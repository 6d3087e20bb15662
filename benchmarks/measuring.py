"""Times a case at each size, through each interface and by each peer. Needs Linux, for the peaks of memory."""

import ctypes
import gc
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from benchmarks.cases import SIZES, Call
from benchmarks.harness import clear_scratch, process_peaks

ENOUGH_SECONDS = 0.15  # a quick call is repeated until it has taken this long
MOST_RUNS = 50


@dataclass(frozen=True)
class Timing:
    seconds: float  # of the quickest run
    peak_bytes: int  # above what its processes held before
    quality: str


@dataclass(frozen=True)
class Result:
    interface: str
    size: str
    ours: Timing
    peers: dict[str, Timing]

    @property
    def fastest_peer(self):
        return min(self.peers, key=lambda name: self.peers[name].seconds)

    @property
    def ratio(self):
        """Above 1, Mixwell is the faster."""
        return self.peers[self.fastest_peer].seconds / self.ours.seconds


def measure(case, interfaces, sizes):
    for size, amount in zip(SIZES, case.sizes, strict=True):
        if size not in sizes or amount is None:
            continue
        clear_scratch()
        data, peers = case.make(amount), {}
        for at in interfaces:
            if at.address:  # starts the servers, off the clock
                at.mw.status()
            ours = time_call(case.ours(at, data), [daemon.popen.pid for daemon in at.daemons])
            rivals = case.peers_at(at.name)
            for rival in rivals.values():
                if rival not in peers:
                    peers[rival] = (call := rival(data)) and time_call(call)
            yield Result(
                at.name, size, ours, {name: peers[key] for name, key in rivals.items() if peers[key]}
            )
        del data


def time_call(call, servers=()):
    call = call if isinstance(call, Call) else Call(call)
    processes = [os.getpid(), *servers]
    before, times = _reset_peaks(processes), []
    deadline = time.monotonic() + ENOUGH_SECONDS
    while len(times) < call.least_runs or (len(times) < MOST_RUNS and time.monotonic() < deadline):
        result = None  # or two results would count towards the peak
        arguments = call.prepare()
        started = time.perf_counter()
        result = call.run(*arguments)
        times.append(call.seconds(result) if call.seconds else time.perf_counter() - started)
        if len(times) == 1 and call.least_runs > 1:  # it may have spent the time compiling
            deadline = time.monotonic() + ENOUGH_SECONDS
    peak = _peak_bytes(processes) - before + max(process_peaks, default=0)
    return Timing(min(times), peak, call.quality(result) if call.quality else "")


def _reset_peaks(processes):
    """Freed memory goes back to the system first, or a call could reuse it unseen."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    process_peaks.clear()
    for process in processes:
        Path(f"/proc/{process}/clear_refs").write_text("5")
    return _peak_bytes(processes)


def _peak_bytes(processes):
    states = (Path(f"/proc/{process}/status").read_text() for process in processes)
    return sum(1024 * int(re.search(r"VmHWM:\s*(\d+)", state)[1]) for state in states)
