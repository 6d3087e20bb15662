"""A file, or all the files that match a pattern, as a source."""

import glob
import os
import re
from typing import Any

import numpy as np
import scipy.sparse as sp

from mixwell.batch.sources import Source, of_documents, of_matrices
from mixwell.readers.matrices import LAYOUTS, Elements, read_matrix
from mixwell.readers.options import ReadOptions
from mixwell_core.batch.conversion import check_shape
from mixwell_core.errors import InvalidInput, NotFound


def _paths(pattern: str) -> list[str]:
    def numbered(name: str) -> list[Any]:  # part-2 comes before part-10
        return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]

    pattern = os.path.expanduser(pattern)
    if pattern == "-" or os.path.exists(pattern):
        return [pattern]
    if paths := sorted(glob.glob(pattern), key=numbered):
        return paths
    raise NotFound(f"there is no file {pattern[:300]!r}")


def _matrix_of(parts: list[Elements]) -> Any:
    """Repeated elements add up."""
    rows, columns, values = (np.concatenate([part[field] for part in parts]) for field in range(3))
    highest = int(rows.max(initial=-1)) + 1, int(columns.max(initial=-1)) + 1
    shape = tuple(np.max([highest, *(part.shape for part in parts if part.shape)], axis=0).tolist())
    check_shape(shape)
    return sp.coo_array((values, (rows, columns)), shape)


def read(
    pattern: str | os.PathLike[str], layout: str | None = None, column: str | None = None, **options: Any
) -> Source:
    """Several files are blocks of rows in the order of their names, or else elements of one matrix."""
    if options.get("format") in LAYOUTS:
        layout = options.pop("format")
    if layout not in (None, *LAYOUTS):
        raise InvalidInput(f"layout={layout!r}: it must be one of {', '.join(LAYOUTS)}")
    settings = ReadOptions.of(**options)
    contents = [read_matrix(path, settings, layout, column) for path in _paths(os.fspath(pattern))]
    if len({type(content) if isinstance(content, list | Elements) else None for content in contents}) > 1:
        raise InvalidInput(f"the files that match {os.fspath(pattern)!r} are not all of one kind")
    if isinstance(contents[0], list):
        return of_documents([text for texts in contents for text in texts])
    if isinstance(contents[0], Elements):
        matrix = _matrix_of(contents)
        source = of_matrices([matrix])
        source.shape, source.elements = matrix.shape, None if any(part.shape for part in contents) else matrix
        return source
    source = of_matrices(contents)
    if all(content.ndim == 2 for content in contents):
        source.shape = sum(content.shape[0] for content in contents), contents[0].shape[1]
    return source
