"""The blocks of named matrices, one to a file, so that they outlast a restart.

    header size: u64 | header | the arrays' bytes | XXH3-64 of those bytes

The header is a container, which gives the file its version; it describes the value and its arrays.
The arrays lie outside it so that a block is written and read without a second copy in memory.
"""

import os
import re
from pathlib import Path
from typing import Any

import xxhash

from mixwell_core import container, files
from mixwell_core.batch import values
from mixwell_core.batch.blocks import Allocate
from mixwell_core.errors import DamagedData, InvalidInput

_SUFFIX = ".block"


class BlockFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with files.writing(folder):
            folder.mkdir(exist_ok=True)
            for unfinished in folder.glob("*.partial"):
                unfinished.unlink()
        self.keys = {path.stem for path in folder.glob(f"*{_SUFFIX}")}

    def write(self, key: str, value: Any) -> None:
        text, arrays = values.flatten(value)
        header = container.pack(
            "block", {"value": text, "arrays": [[a.dtype.str, a.shape] for a in arrays]}, {}
        )
        path, digest = self._path(key), xxhash.xxh3_64()
        partial = path.with_suffix(f".{os.urandom(4).hex()}.partial")
        with files.writing(path):
            try:
                with partial.open("wb") as file:
                    file.write(len(header).to_bytes(8, "little") + header)
                    for data in map(values.bytes_of, arrays):
                        digest.update(data)
                        file.write(data)
                    file.write(digest.digest())
                    file.flush()
                    os.fsync(file.fileno())
                files.rename(partial, path)
            finally:
                partial.unlink(missing_ok=True)
        self.keys.add(key)

    def read(self, key: str, empty: Allocate) -> Any:
        path, digest = self._path(key), xxhash.xxh3_64()
        try:
            size = path.stat().st_size
            with path.open("rb") as file:
                header = file.read(min(int.from_bytes(file.read(8), "little"), size))
                _, meta, _ = container.unpack(header, str(path))
                arrays = values.allocate(meta["arrays"], empty)
                for data in map(values.bytes_of, arrays):
                    file.readinto(data)
                    digest.update(data)
                if file.read(9) != digest.digest():
                    raise DamagedData(f"{path} is damaged or cut short: its checksum does not match")
        except OSError as error:
            raise DamagedData(f"cannot read {path}: {error.strerror}") from None
        return values.unflatten(meta["value"], arrays)

    def delete(self, key: str) -> None:
        if key in self.keys:
            self.keys.discard(key)
            self._path(key).unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        if not re.fullmatch(r"[0-9a-z-]{1,80}\.[0-9a-f]{16}", key):
            raise InvalidInput(f"{key[:40]!r} is not the key of a block")
        return self._folder / f"{key}{_SUFFIX}"
