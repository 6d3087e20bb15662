"""Keeps a picture of the cluster fresh, and serves it."""

import functools
import threading
import time
from collections.abc import Callable
from importlib.resources import files
from typing import Self

from mixwell import Connection, Error
from mixwell_cli.watch.monitor import Monitor, Picture
from mixwell_cli.watch.page import html
from mixwell_cluster.threads import in_background
from mixwell_cluster.web import Page

WATCHED_SECONDS, UNWATCHED_SECONDS = 1.0, 10.0
_REST_FACTOR = 10  # a cluster that is slow to describe is asked less often
_LONGEST_REST_SECONDS = 30.0
_FRESH_SECONDS = 0.5  # how long a visitor waits for a fresh picture


def _file(name: str, type: str) -> Page:
    return Page(type, files(__package__).joinpath(name).read_text("utf-8"))


class Dashboard:
    """It is a client like any other, and asks only for the status."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._picture = Picture(["Starting."])
        self._wanted, self._fresh, self._stopped = threading.Event(), threading.Event(), threading.Event()
        self.pages: dict[str, Callable[[], Page]] = {
            "/": self._page,
            "/style.css": functools.partial(_file, "style.css", "text/css"),
            "/refresh.js": functools.partial(_file, "refresh.js", "text/javascript"),
        }

    def __enter__(self) -> Self:
        in_background(self._keep_looking)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._wanted.set()

    def _page(self) -> Page:
        self._wanted.set()
        self._fresh.wait(_FRESH_SECONDS)
        return Page("text/html", html(self._picture))

    def _keep_looking(self) -> None:
        while not self._stopped.is_set():
            try:
                with self._connect() as mw:
                    self._look_through(mw)
            except Error as error:
                self._picture = Picture([f"The cluster does not answer: {error}"])
                self._stopped.wait(WATCHED_SECONDS)

    def _look_through(self, mw: Connection) -> None:
        monitor = Monitor()
        while not self._stopped.is_set():
            began = time.monotonic()
            self._picture = monitor.look(mw)
            self._fresh.set()
            self._wanted.clear()
            # A look that took long because something is down says nothing about the cost of looking.
            cost = 0 if self._picture.problems else time.monotonic() - began
            self._stopped.wait(min(max(WATCHED_SECONDS, _REST_FACTOR * cost), _LONGEST_REST_SECONDS))
            self._fresh.clear()
            self._wanted.wait(UNWATCHED_SECONDS - WATCHED_SECONDS)
