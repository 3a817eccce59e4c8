"""Parquet and NumPy files, which state the types of their columns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.runtime.progress import report
from hedgerow.runtime.threads import spans
from hedgerow.table.formats.part import Cells, Expected, Part, name_by_position, one_array
from hedgerow.table.frames import arrow_column

_CELLS_PER_BATCH = 1 << 21
_FEWEST_ROWS = 512


def _batch_rows(n_columns: int) -> int:
    return max(_FEWEST_ROWS, _CELLS_PER_BATCH // max(n_columns, 16))


class Parquet(Part):
    typed = True

    @contextmanager
    def _opened(self) -> Iterator[pa.parquet.ParquetFile]:
        from pyarrow.parquet import ParquetFile

        try:
            with ParquetFile(self.file.seekable(), pre_buffer=False, buffer_size=1 << 16) as parquet:
                yield parquet
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise self.file.damaged(error) from None

    def _read_names(self, expected: Expected) -> None:
        with self._opened() as parquet:
            self.names = parquet.schema_arrow.names
        self._check_width(len(self.names))

    def batches(self) -> Iterator[Callable[[], Cells]]:
        done = 0
        with self._opened() as parquet:
            for batch in parquet.iter_batches(_batch_rows(len(self.names))):
                yield partial(Cells, batch.columns, np.arange(done, done + len(batch)) + 1)
                done += len(batch)
                report("Reading", done, parquet.metadata.num_rows)


class NumpyFile(Part):
    typed = True

    def _load(self) -> np.ndarray:
        source = self.file.seekable()
        try:
            return np.load(source, mmap_mode="r" if isinstance(source, str) else None, allow_pickle=False)
        except (ValueError, EOFError, SyntaxError, TokenError) as error:
            if "object" in str(error).lower():
                raise HedgerowError(
                    f"{self.file.label} holds Python objects, and loading them could run code. Save the "
                    "table as numbers, or as CSV or Parquet."
                ) from None
            raise self.file.damaged(error) from None

    def _read_names(self, expected: Expected) -> None:
        array = self._load()
        self.has_header = bool(array.dtype.names)
        if array.ndim != (1 if self.has_header else 2):
            raise HedgerowError(
                f"{self.file.label} holds an array of shape {array.shape}. Save one of rows and columns."
            )
        self._check_width(len(array.dtype.names or ()) or array.shape[1])
        self.names = list(array.dtype.names or map(name_by_position, range(array.shape[1])))
        self.typed, self._n_rows = array.dtype.kind not in "US", len(array)

    def batches(self) -> Iterator[Callable[[], Cells]]:
        is_mapped = isinstance(array := self._load(), np.memmap)
        for rows in spans(self._n_rows, _batch_rows(len(self.names))):
            # A mapping of its own for each batch, so that the pages go with it.
            yield partial(self._cells, (self._load() if is_mapped else array)[rows], rows.start)
            report("Reading", rows.stop, self._n_rows)

    def _cells(self, block: np.ndarray, start: int) -> Cells:
        block = block.astype(block.dtype.newbyteorder("="), order="F", subok=False)
        columns = [block[name] for name in self.names] if self.has_header else block.T
        arrays = [one_array(arrow_column(*named)) for named in zip(columns, self.names, strict=True)]
        return Cells(arrays, np.arange(start, start + len(block)) + 1)
