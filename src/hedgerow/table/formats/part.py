"""What every format gives: the names of a file's columns, and its cells in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.table.formats.files import File
from hedgerow.table.limits import MAX_FILE_COLUMNS, refuse_over


class Cells(NamedTuple):
    columns: list[pa.Array]
    rows: np.ndarray
    """The number of each row as an editor or a spreadsheet shows it, for messages."""
    notes: tuple[str, ...] = ()
    """Warnings about rows that were left out."""


class Expected(NamedTuple):
    """What the caller knows of the columns, which helps to tell a header from a row."""

    names: tuple[str, ...] = ()
    widths: tuple[int, ...] = ()
    """If the model was trained on a file with no header, the numbers of columns that would fit it."""


class Part(ABC):
    """One file of a table. It is open only while its batches are read."""

    names: list[str]
    has_header = True
    typed = False
    """Whether the format states each column's type, so that its text is not searched for numbers."""
    separator = ""
    ends_in_mid_line = False

    def __init__(self, file: File, expected: Expected):
        self.file = file
        self._read_names(expected)

    @abstractmethod
    def _read_names(self, expected: Expected) -> None: ...

    @abstractmethod
    def batches(self) -> Iterator[Callable[[], Cells]]:
        """For each batch, the work that makes its cells, which any thread may do."""

    def _check_width(self, n_columns: int) -> None:
        advice = "Save so wide a table as svmlight, or pass it to `fit` as a matrix."
        refuse_over(MAX_FILE_COLUMNS, n_columns, self.file.label, "columns", advice)


def name_by_position(position: int) -> str:
    return f"column{position + 1}"


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
