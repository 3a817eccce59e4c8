"""Arrays that wait in a temporary file, once there are too many to keep in memory."""

import mmap
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.table.kinds import Column

MOST_BYTES_IN_MEMORY = 1 << 26
_ALIGNMENT = 64


@dataclass(slots=True)
class Stored:
    type: pa.DataType
    length: int
    null_count: int
    offset: int
    buffers: list[tuple[int, int] | None]
    """The start and size of each in the file."""
    dictionary: Stored | None


class Spool:
    """The file has no name, so nothing is left of it however the process ends."""

    def __init__(self, budget: float):
        self._budget, self._size = budget, 0
        self._file: BinaryIO | None = None

    @property
    def is_used(self) -> bool:
        return self._file is not None

    def put(self, array: pa.Array) -> pa.Array | Stored:
        if self._file is None:
            self._budget -= array.get_total_buffer_size()
            if self._budget >= 0:
                return array
        try:
            return self._write(array)
        except OSError as error:
            raise HedgerowError(
                f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. Free some "
                "space, or set TMPDIR to another folder."
            ) from None

    def _write(self, array: pa.Array) -> Stored:
        self._file = self._file or tempfile.TemporaryFile(prefix="hedgerow-", buffering=0)  # noqa: SIM115
        places: list[tuple[int, int] | None] = []
        for buffer in array.buffers():
            places.append(None if buffer is None else (self._size, buffer.size))
            if buffer is not None:
                self._file.seek(self._size)
                rest = memoryview(buffer)
                while rest:
                    rest = rest[self._file.write(rest) :]
                self._size += buffer.size + -buffer.size % _ALIGNMENT
        dictionary = self._write(array.dictionary) if pa.types.is_dictionary(array.type) else None
        return Stored(array.type, len(array), array.null_count, array.offset, places, dictionary)

    def get(self, kept: pa.Array | Stored) -> pa.Array:
        """A copy in memory."""
        return _rebuilt(kept, self._read)

    def _read(self, start: int, size: int) -> pa.Buffer:
        assert self._file is not None
        self._file.seek(start)
        return pa.py_buffer(self._file.read(size))

    def mapped(
        self, columns: list[list[pa.Array | Stored]]
    ) -> tuple[list[Column], Callable[[], None] | None]:
        """Each column's pieces as views of the file, which outlive `close`, and what frees their pages."""
        if self._file is None:
            return list(map(_chunked, columns)), None
        self._file.truncate(self._size + _ALIGNMENT)
        mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)

        def release() -> None:
            if hasattr(mmap, "MADV_DONTNEED"):
                mapping.madvise(mmap.MADV_DONTNEED)

        view = pa.py_buffer(mapping).slice
        return [_chunked([_rebuilt(piece, view) for piece in pieces]) for pieces in columns], release

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


def _chunked(arrays: list[pa.Array]) -> Column:
    return arrays[0] if len(arrays) == 1 else pa.chunked_array(arrays)


def _rebuilt(kept: pa.Array | Stored, read: Callable[[int, int], pa.Buffer]) -> pa.Array:
    if not isinstance(kept, Stored):
        return kept
    buffers = [place and read(*place) for place in kept.buffers]
    if kept.dictionary is None:
        return pa.Array.from_buffers(kept.type, kept.length, buffers, kept.null_count, kept.offset)
    dictionary = _rebuilt(kept.dictionary, read)
    return pa.DictionaryArray.from_buffers(
        kept.type, kept.length, buffers, dictionary, kept.null_count, kept.offset
    )
