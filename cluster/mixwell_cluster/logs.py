"""Log lines that name their model, round or job: in words, and as keys when they are written as JSON."""

import json
import logging
from collections.abc import MutableMapping
from datetime import UTC, datetime
from typing import Any

from mixwell_proto.v1.mixing_pb2 import Round


class _About(logging.LoggerAdapter[logging.Logger]):
    def log(self, level: int, msg: object, *args: Any, **keywords: Any) -> None:
        if self.isEnabledFor(level):
            ids = self.extra or {}
            subject = ", ".join(
                f"{key} {id!r}" if key == "model" else f"{key} {id}" for key, id in ids.items()
            )
            # As an argument, so that a % in a name stays text.
            super().log(level, f"%s: {msg}", subject, *args, **keywords)

    def process(self, msg: Any, keywords: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        return msg, {**keywords, "extra": {"ids": self.extra}}


def about(
    log: logging.Logger, *, model: str = "", round: Round | None = None, job: str = ""
) -> logging.LoggerAdapter[logging.Logger]:
    ids = {"model": model, "round": f"{round.term}.{round.number}" if round else "", "job": job}
    return _About(log, {key: id for key, id in ids.items() if id})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            **getattr(record, "ids", {}),
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_to_stderr(level: str, *, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonLines() if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    # At their finer levels, kazoo would show ZooKeeper's password and numba every step of its compiler.
    logging.getLogger("kazoo").setLevel(logging.ERROR)
    logging.getLogger("numba").setLevel(logging.WARNING)
