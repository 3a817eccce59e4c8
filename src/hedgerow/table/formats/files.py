"""One file's format and bytes."""

import bz2
import gzip
import io
import lzma
import os
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.runtime.progress import report
from hedgerow.table.limits import MAX_LINE_BYTES
from hedgerow.table.options import ReadOptions

BLOCK_BYTES = 1 << 22
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh91AY": bz2.open, b"\xfd7zXZ": lzma.open}
_SIGNATURES = {
    b"PAR1\x15": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",
    b"\x93NUMPY": "npy",
}
_EXTENSIONS = {
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "xlsx"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".svm", ".svmlight", ".libsvm"], "svmlight"),
    ".npy": "npy",
}
_NOT_BLANK = re.compile(rb"[^ \t\r\n,;]")
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')
_SVMLIGHT_START = re.compile(rb"(\s*#.*\n)*\s*[-+.\d]+[ \t]+(qid:\d+ +)?\d+:[-+.\deE]+([ \t]+\d+:|\s*\n)")


@dataclass
class File:
    path: Path
    label: str
    """What messages call the file."""
    options: ReadOptions
    partition: dict[str, str] = field(default_factory=dict)
    """Columns that the folders above it give, as in `year=2024/part-0.parquet`."""

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file's bytes, unpacked."""
        try:
            with self.path.open("rb") as self._raw:
                start = self._raw.peek(8)
                unpack = next((how for mark, how in _UNPACKERS.items() if start.startswith(mark)), None)
                yield unpack(self._raw) if unpack else self._raw
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise self.damaged(error) from None
        except UnicodeError:
            raise self.wrong_encoding() from None
        except OSError as error:
            raise HedgerowError(f"Cannot read {self.label}: {error.strerror or error}.") from None

    def seekable(self) -> str | io.BytesIO:
        """What a library that jumps about in a file can read."""
        with self.open() as stream:
            return str(self.path) if stream is self._raw else io.BytesIO(stream.read())

    def format(self) -> str:
        with self.open() as stream:
            start = stream.read(4096).removeprefix(BOM_UTF8)
        if not start:
            raise self.empty()
        signed = next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), None)
        if known := self.options.format or signed or format_by_name(self.path):
            return known
        return "jsonl" if _JSON_START.match(start) else "svmlight" if _SVMLIGHT_START.match(start) else "csv"

    def blocks(
        self, size: int = 0, find_end: Callable[[bytes], int] | None = None, skip: int = 0
    ) -> Iterator[tuple[bytes, int, bool]]:
        """Whole lines in UTF-8 from byte `skip` on, the count of lines before, and whether they are last."""
        size, n_lines = size or BLOCK_BYTES, 0
        with self.utf8(max(size, skip)) as (pending, read):
            n_lines, pending = count_lines(pending[:skip]), pending[skip:]
            # Reading ahead keeps a final row and the blank lines below it in the last block.
            while more := read(size):
                end = (find_end or end_of_lines)(pending) if _NOT_BLANK.search(more) else 0
                if end:
                    block = pending[:end]
                    n_lines_before, n_lines = n_lines, n_lines + count_lines(block)
                    report("Reading", self._raw.tell(), os.fstat(self._raw.fileno()).st_size)
                    yield block, n_lines_before, False
                elif len(pending) > size + MAX_LINE_BYTES:
                    raise HedgerowError(
                        f"{self.label}, row {n_lines + 1:,} is longer than the limit of {MAX_LINE_BYTES:,} "
                        "bytes. Check that it is a table, and that no quotation mark is left open."
                    )
                pending = pending[end:] + more
            yield pending, n_lines, True

    @contextmanager
    def utf8(self, size: int) -> Iterator[tuple[bytes, Callable[[int], bytes]]]:
        """At least the first `size` bytes of the text in UTF-8, and what reads on from there."""
        with self.open() as stream:
            read = self._utf8_reader(stream)
            yield read(size + len(BOM_UTF8)).removeprefix(BOM_UTF8), read

    def _utf8_reader(self, stream: BinaryIO) -> Callable[[int], bytes]:
        if self.options.encoding == "utf-8":
            return stream.read
        text = io.TextIOWrapper(stream, self.options.encoding, newline="")
        return lambda size: text.read(size).encode()

    def decode(self, block: bytes) -> str:
        try:
            return block.decode()
        except UnicodeError:
            raise self.wrong_encoding() from None

    def wrong_encoding(self) -> HedgerowError:
        return HedgerowError(
            f"{self.label} is not {self.options.encoding.upper()} text. Name its encoding with --encoding, "
            "such as cp1252, gb18030 or utf-16."
        )

    def damaged(self, cause: object) -> HedgerowError:
        detail = str(cause).strip().partition("\n")[0].rstrip(".")
        return HedgerowError(f"{self.label} is cut off or damaged ({detail}). Copy or export it again.")

    def empty(self) -> HedgerowError:
        return HedgerowError(f"{self.label} is empty. Copy or export it again.")


def end_of_lines(text: bytes) -> int:
    """Where the last whole line ends. A final CR may be half of a CRLF."""
    return max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1


def count_lines(text: bytes) -> int:
    """NumPy is six times as quick as `bytes.count`, and lets the parsing threads run meanwhile."""
    data = np.frombuffer(text, np.uint8)
    is_end = data == ord("\n")
    if b"\r" in text:
        is_end |= (data == ord("\r")) & ~np.append(is_end[1:], False)
    return int(np.count_nonzero(is_end))


def unpacked_name(path: Path) -> Path:
    return Path(re.sub(r"(?i)\.(gz|bz2|xz)$", "", path.name))


def format_by_name(path: Path) -> str | None:
    return _EXTENSIONS.get(unpacked_name(path).suffix.lower())
