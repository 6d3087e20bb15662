"""Whether a batch has a form, and a matrix a width, that the model knows."""

import numpy as np

from mixwell_core.errors import InvalidInput, LimitExceeded
from mixwell_core.examples import Examples, Fields, Layout, Sparse
from mixwell_core.features.ids import ABSENT
from mixwell_core.online.layer import Layer

MAX_CELLS = 1 << 26  # of a sparse batch that must be made dense


def check_width(current: Layer, examples: Examples) -> None:
    array_width, sparse_width = current.widths
    if not array_width:
        given = (
            examples.block.shape[1] if isinstance(examples, Fields) and examples.layout == Layout.ARRAY else 0
        )
        if given and sparse_width not in (0, given):
            raise InvalidInput(
                f"the input has {given} columns, but the model learnt matrices of {sparse_width}"
            )
        return
    width = array_width
    if isinstance(examples, Fields):
        width = examples.block.shape[1] if examples.layout == Layout.ARRAY else width
    elif not sparse_width:
        width = examples.width
        if examples.rows * array_width > MAX_CELLS:
            raise LimitExceeded(
                f"the model learnt dense arrays, so a batch may have {MAX_CELLS:,} cells at most"
            )
    if width != array_width:
        raise InvalidInput(f"the input has {width} columns, but the model learnt arrays of {array_width}")


def converted(current: Layer, examples: Examples) -> Examples | None:
    """Arrays are standardised and sparse matrices are not, so a matrix takes the form that the model knows."""
    array_width, sparse_width = current.widths
    if isinstance(examples, Sparse):
        knows_only_arrays = array_width == examples.width > 0 and not sparse_width
        return examples.to_array() if knows_only_arrays else None
    knows_only_sparse = sparse_width and not array_width
    return Sparse.of_array(examples.block) if knows_only_sparse and examples.layout == Layout.ARRAY else None


def note_width(current: Layer, examples: Examples) -> None:
    if isinstance(examples, Sparse):
        current.widths = (current.widths[0], max(current.widths[1], examples.width))
    elif examples.layout == Layout.ARRAY:
        current.widths = (max(current.widths[0], examples.block.shape[1]), current.widths[1])


def check_familiar(current: Layer, examples: Examples, presence_rows: np.ndarray) -> None:
    """Answers from the bias alone would look like predictions, so an input of the wrong form is an error."""
    if isinstance(examples, Sparse):
        familiar, given = current.widths[1] > 0, "a sparse matrix"
    else:
        familiar = any(row != ABSENT and current.seen[row] for row in presence_rows.tolist())
        given = "an array" if examples.layout == Layout.ARRAY else f"the fields {list(examples.names[:8])}"
    if not familiar and current.seen[0]:
        raise InvalidInput(
            f"the model has never learnt from {given}; give it the kind of input that it was trained on"
        )
