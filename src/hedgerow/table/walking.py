"""Going through the files of a table batch by batch, parsing on every core with few batches in memory."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError, HedgerowWarning
from hedgerow.runtime.threads import thread_count
from hedgerow.table.formats.delimited import Delimited
from hedgerow.table.formats.files import File
from hedgerow.table.formats.json_lines import JsonLines
from hedgerow.table.formats.part import Cells, Expected, Part
from hedgerow.table.formats.typed import NumpyFile, Parquet
from hedgerow.table.formats.workbook import Workbook
from hedgerow.table.inputs import check_names
from hedgerow.table.names import find_names, suggestion

_PARTS: dict[str, type[Part]] = {
    "csv": Delimited,
    "tsv": Delimited,
    "xlsx": Workbook,
    "parquet": Parquet,
    "jsonl": JsonLines,
    "npy": NumpyFile,
}
_FEWEST_ROWS_IN_PARALLEL = 2048
_FEWEST_BYTES_FOR_A_THREAD = 1 << 18
_MOST_THREADS = 8  # each holds a block, and Python's share of the work allows no more


class Opened:
    """A file, with the columns that its folders add."""

    def __init__(self, file: File, expected: Expected):
        if (name := file.format()) not in _PARTS:
            raise HedgerowError(f"{file.label} is svmlight, and other files are not. Pass files of one kind.")
        self.part, self.label = _PARTS[name](file, expected), file.label
        self.is_small = file.path.stat().st_size < _FEWEST_BYTES_FOR_A_THREAD
        self.constants = {
            name: value for name, value in file.partition.items() if name not in self.part.names
        }
        self.names = [*self.part.names, *self.constants]
        check_names(self.names, file.label)

    def is_typed(self, position: int) -> bool:
        return self.part.typed and position < len(self.part.names)

    def find(self, column: str | int) -> int:
        """The position of a column given by name, or by number: 1 is the first and -1 the last."""
        name, n_columns = str(column).strip(), len(self.names)
        if isinstance(column, str) and (position := find_names([column], self.names)[0]) >= 0:
            return position
        if is_position(name):
            if 0 < abs(number := int(name)) <= n_columns:
                return number - 1 if number > 0 else number + n_columns
            raise HedgerowError(
                f"{self.label} has no column {name}. Count from 1 to {n_columns:,}, or from -1."
            )
        if not self.part.has_header:
            raise HedgerowError(
                f"{self.label} has no header, so no column {name!r}. Give the column's position, from 1 to "
                f"{n_columns:,}, or pass --header if the first row does name the columns."
            )
        hint = " If that is several names, pass --separator." if n_columns == 1 else ""
        if -1 not in find_names([part.strip() for part in name.split(",")], self.names):
            hint = " To name several columns, repeat the option."
        raise HedgerowError(f"{self.label} has no column {name!r}. {suggestion(name, self.names)}{hint}")


def is_position(column: str | int) -> bool:
    digits = str(column).strip().removeprefix("-")
    return digits.isdecimal() and len(digits) < 10


class Batch(NamedTuple):
    file: Opened
    rows: np.ndarray
    result: Any

    def place(self, row: int, column: str) -> str:
        return f"{self.file.label}, row {self.rows[row]:,}, column {column!r}"


Work = Callable[[list[pa.Array]], Any]


def walk(files: Iterator[tuple[Opened, Work]], warn: bool = True) -> Iterator[Batch]:
    """Each file's `Work` on the columns of each of its batches, in order. No batch is empty."""
    n_threads = min(thread_count(None), _MOST_THREADS)
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="hedgerow")
    waiting: deque[Callable[[], tuple[Batch, Sequence[str]]]] = deque()
    turn = threading.Lock()

    def finish(n_left: int) -> Iterator[Batch]:
        while len(waiting) > n_left:
            batch, notes = waiting.popleft()()
            for note in notes if warn else ():
                warnings.warn(note, HedgerowWarning, stacklevel=2)
            if len(batch.rows):
                yield batch

    try:
        for file, work in files:
            for make_cells in file.part.batches():
                run = partial(_run, file, make_cells, work, turn)
                waiting.append(run if file.is_small else pool.submit(run).result)
                yield from finish(n_threads)
        yield from finish(0)
    finally:
        pool.shutdown(cancel_futures=True)


def _run(
    file: Opened, make_cells: Callable[[], Cells], work: Work, turn: threading.Lock
) -> tuple[Batch, Sequence[str]]:
    columns, rows, notes = make_cells()
    constants = [pa.repeat(value, len(rows)) for value in file.constants.values()]
    # Work on short columns is mostly Python's, at which threads only hinder each other.
    with turn if len(rows) < _FEWEST_ROWS_IN_PARALLEL else nullcontext():
        return Batch(file, rows, work([*columns, *constants]) if len(rows) else None), notes


def no_rows(label: str) -> HedgerowError:
    return HedgerowError(f"{label} has no rows of data. Check that it was exported whole.")
