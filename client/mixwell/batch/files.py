"""Reads matrices, or documents, from a file or from all the files that match a pattern."""

import glob
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from mixwell.batch.sources import Source, of_matrices
from mixwell_core.errors import Error, InvalidInput, LimitExceeded, NotFound

FORMATS = ("elements", "dense", "documents")


def suffix_of(path: Path) -> str:
    """In lower case, and without that of a compression."""
    return Path(re.sub(r"\.(gz|bz2)$", "", path.name.lower())).suffix


def _paths(pattern: str) -> list[Path]:
    def numbered(name: str) -> list[Any]:  # part-2 comes before part-10
        return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]

    pattern = os.path.expanduser(pattern)
    names = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern), key=numbered)
    if not names:
        raise NotFound(f"there is no file {pattern[:300]!r}")
    return [Path(name) for name in names]


def _read_npz(path: Path) -> Any:
    with np.load(path, allow_pickle=False) as archive:
        if "format" in archive.files and "shape" in archive.files:
            return sp.load_npz(path)
        if len(archive.files) != 1:
            raise InvalidInput(f"it must hold one array or a SciPy sparse matrix, but has {archive.files}")
        return archive[archive.files[0]]


def _read_one(path: Path, format: str | None, column: str | None) -> Any:
    suffix = suffix_of(path)
    if suffix == ".npy":
        return np.load(path, mmap_mode="r", allow_pickle=False)
    if suffix == ".npz":
        return _read_npz(path)
    return scipy.io.mmread(path, spmatrix=False)


def _read(path: Path, format: str | None, column: str | None) -> Any:
    try:
        return _read_one(path, format, column)
    except Error as error:
        raise type(error)(str(error) if path.name in str(error) else f"{path}: {error}") from None
    except MemoryError:
        raise LimitExceeded(f"{path} describes a matrix that does not fit in this process's memory") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (
        OSError,
        ValueError,
        EOFError,
        KeyError,
        OverflowError,
        TypeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InvalidInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def read(pattern: str | os.PathLike[str], format: str | None = None, column: str | None = None) -> Source:
    """Several files are blocks of rows in the order of their names, or else elements of one matrix."""
    if format not in (None, *FORMATS):
        raise InvalidInput(f"format={format!r}: it must be one of {', '.join(FORMATS)}")
    contents = [_read(path, format, column) for path in _paths(os.fspath(pattern))]
    return of_matrices(contents)
