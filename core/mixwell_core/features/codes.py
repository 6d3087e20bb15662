"""Values that arrive as text in a field that was learnt as numbers, or the other way round.

Whether a postcode comes as 7 or an amount as "12.5" depends on the caller's route. Taken as they come,
such values would count for nothing, so for a prediction they are converted.
"""

import contextlib
import math

import numpy as np

from mixwell_core.examples import Cells, Fields, Strings
from mixwell_core.features.ids import ABSENT
from mixwell_core.features.sheet import Sheet
from mixwell_core.features.strings import as_list, blanks, take_strings
from mixwell_core.jit import inlined, kernel

EITHER, NUMBERS, TEXTS = range(3)


@inlined
def _learnt_as(rows: np.ndarray, seen: np.ndarray, field: int) -> int:
    numbers = 0 if rows[2 * field + 1] == ABSENT else seen[rows[2 * field + 1]]
    present = 0 if rows[2 * field + 2] == ABSENT else seen[rows[2 * field + 2]]
    return EITHER if not present else NUMBERS if numbers == present else EITHER if numbers else TEXTS


@kernel
def mismatched(cells: Cells, columns: int, fields: int, rows: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """What each field was learnt as, if any value in the block's `columns` or the cells is otherwise. Else empty."""
    kinds, found = np.empty(fields, np.uint8), False
    for field in range(fields):
        kinds[field] = _learnt_as(rows, seen, field)
        found |= field < columns and kinds[field] == TEXTS
    for cell, field in enumerate(cells.fields):
        is_text = cells.texts.offsets[cell + 1] > cells.texts.offsets[cell]
        found |= (
            kinds[field] == NUMBERS
            if is_text
            else kinds[field] == TEXTS and not np.isnan(cells.numbers[cell])
        )
    return kinds[: fields if found else 0]


def converted(examples: Fields, kinds: np.ndarray) -> Fields | None:
    """None if nothing is to be converted."""
    block = Sheet.of_block(examples.block, np.arange(examples.block.shape[1]))
    sheet = block.plus(Sheet.of_cells(examples.cells))
    is_code, is_numeral = sheet.taken(kinds == TEXTS, "numbers"), sheet.taken(kinds == NUMBERS, "text")
    if not (is_code | is_numeral).any():
        return None

    codes = sheet.where(is_code)
    distinct, positions = np.unique(codes.numbers, return_inverse=True)
    spellings = Strings.of([repr(number).removesuffix(".0") for number in distinct.tolist()])
    codes = codes._replace(numbers=np.full(len(positions), np.nan), texts=take_strings(*spellings, positions))

    numerals = sheet.where(is_numeral)
    numbers = np.array([_number(text) for text in as_list(numerals.texts)], np.float64)
    numerals = numerals._replace(numbers=numbers, texts=blanks(len(numbers)))

    cells = sheet.where(~(is_code | is_numeral)).plus(codes).plus(numerals).cells(examples.rows)
    return Fields(examples.rows, examples.layout, examples.names, cells=cells)


def _number(text: str) -> float:
    """What is no finite number, such as "n/a", is missing."""
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return math.nan
