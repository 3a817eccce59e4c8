"""The usual marks for a missing value, and the spaces around a cell."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPACES = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"


def _in_any_case(*words: str) -> frozenset[str]:
    return frozenset(form for word in words for form in (word, word.lower(), word.upper(), word.title()))


_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
GAPS = _in_any_case("n/a", "null").union(
    ["", "?", "NA", "NaN", "nan", "NaT", "<NA>", "\\N"], _SPREADSHEET_ERRORS
)
"""Missing in any column."""
NUMBER_GAPS = GAPS | _in_any_case(
    "na", "n.a.", "NaN", "-NaN", "none", "nil", "missing", "unknown", "-", "--", "\u2013", "\u2014", ".", ".."
)
"""Missing among numbers and dates. In a category, None or Unknown is a level like any other."""


@lru_cache(maxsize=64)
def _as_array(marks: frozenset[str], more: tuple[str, ...]) -> pa.Array:
    return pa.array(sorted(marks.union(more)), pa.string())


def bytes_of(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a string array, and where each cell starts among them. Scanning them beats any regex."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return np.frombuffer(data or b"", np.uint8), starts


def without_gaps(text: pa.Array, marks: frozenset[str], more: Iterable[str]) -> pa.Array:
    """`text` trimmed, and null where it is one of the marks."""
    text = pc.utf8_trim(text, SPACES)
    is_gap = pc.is_in(text, _as_array(marks, tuple(more)))
    return pc.if_else(is_gap, None, text) if is_gap.true_count else text
