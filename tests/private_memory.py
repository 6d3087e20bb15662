"""Watches the memory of processes that the system cannot page to a file. Linux only."""

import contextlib
import re
import threading
from pathlib import Path


@contextlib.contextmanager
def peak_private_bytes(pids):
    peaks, done = dict.fromkeys(pids, 0), threading.Event()

    def watch():
        while not done.wait(0.005):
            for pid in pids:
                kilobytes = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
                peaks[pid] = max(peaks[pid], 1024 * int(kilobytes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
