"""Writing a table batch by batch, as CSV, TSV or Parquet."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hedgerow.errors import HedgerowError
from hedgerow.store.atomic import replacing

Write = Callable[[pa.RecordBatch | pa.Table], None]

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_FORMULA = r"(?s)^\s*[=+\-@]."
_SIGNED_NUMBER = r"^\s*[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?\s*$"
_NEEDS_QUOTES = r'^$|[",;\t\r\n]'


@contextmanager
def table_writer(output: Path | BinaryIO, schema: pa.Schema) -> Iterator[Write]:
    """A function that appends rows with this schema.

    A stream gets CSV. A path gets the format of its extension, and is written whole or not at all.
    """
    separator = separator_of(output) if isinstance(output, Path) else ","
    with ExitStack() as stack:
        sink = stack.enter_context(writing(output)) if isinstance(output, Path) else output
        if separator:
            yield from _delimited(sink, schema, separator)
        else:
            from pyarrow.parquet import ParquetWriter

            writer = stack.enter_context(ParquetWriter(sink, schema))
            yield lambda rows: writer.write(_cast(rows, schema))


@contextmanager
def writing(output: Path) -> Iterator[Any]:
    """A binary file that is written whole or not at all, and packed if its name ends in .gz."""
    with replacing(output) as draft, draft.open("wb") as file:
        is_packed = output.name.lower().endswith(".gz")
        with gzip.open(file, "wb", compresslevel=1) if is_packed else nullcontext(file) as sink:
            yield sink


def write_parts(parts: Iterator[pa.Table], no_rows: Callable[[], pa.Table], output: Path | BinaryIO) -> int:
    """Write `parts`, or if there are none, the columns of `no_rows`. Returns the number of rows."""
    first, n_rows = next(parts, None), 0
    if first is None:
        first = no_rows()
    with table_writer(output, first.schema) as write:
        for part in chain([first], parts):
            write(part)
            n_rows += len(part)
    return n_rows


def after_kept(kept: pa.Table, columns: dict[str, Any]) -> pa.Table:
    """The columns that a user copies from the input, and then `columns`."""
    if clash := set(kept.column_names).intersection(columns):
        raise HedgerowError(f"Cannot keep {min(clash)!r}: the output has a column of that name already.")
    return pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | columns)


def separator_of(output: Path) -> str | None:
    """None for Parquet. A name of any other format is refused."""
    name = output.name.lower()
    separator = _SEPARATORS.get(Path(name.removesuffix(".gz")).suffix)
    if not separator and not name.endswith(".parquet"):
        raise HedgerowError(f"Cannot tell the format of {output}. End it in .csv, .tsv, .csv.gz or .parquet.")
    return separator


def _cast(rows: pa.RecordBatch | pa.Table, schema: pa.Schema) -> pa.RecordBatch | pa.Table:
    try:
        return rows if rows.schema == schema else rows.cast(schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise HedgerowError(
            f"A column changes its type, which Parquet cannot hold ({error}). Write .csv."
        ) from None


def spreadsheet_text(cells: pa.Array) -> pa.Array:
    """Text, behind an apostrophe where a spreadsheet would run it as a formula. `-1` and `+` are safe."""
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _SIGNED_NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_replace_slice(cells, 0, 0, "'"), cells)


def _delimited(sink: Any, schema: pa.Schema, separator: str) -> Iterator[Write]:
    header = spreadsheet_text(pa.array(schema.names, pa.string()))
    names, started = header.to_pylist(), False

    def write(rows: pa.RecordBatch | pa.Table) -> None:
        nonlocal started
        for batch in pa.table(rows).to_batches() or [pa.RecordBatch.from_pylist([], schema)]:
            columns, texts = zip(*map(_printed, batch.columns), strict=True)
            # The header goes with the first rows, so that input which is refused at once leaves no output.
            style = pyarrow.csv.WriteOptions(
                include_header=not started,
                delimiter=separator,
                quoting_header=_quoting([header]),
                quoting_style=_quoting([text for text in texts if text is not None]),
            )
            pyarrow.csv.write_csv(pa.record_batch(list(columns), names), sink, style)
            started = True

    yield write
    if not started:
        write(schema.empty_table())


def _printed(column: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """The column as it is to be written, and the texts in it if it has any."""
    if pa.types.is_dictionary(column.type):
        levels, texts = _printed(column.dictionary)
        return levels.take(column.indices), texts
    if (
        pa.types.is_temporal(column.type)
        or pa.types.is_decimal(column.type)
        or pa.types.is_primitive(column.type)
    ):
        return column, None
    try:
        texts = spreadsheet_text(column.cast(pa.large_string()))
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        raise HedgerowError(f"A column of {column.type} cannot be written as text. Write .parquet.") from None
    return texts, texts


def _quoting(texts: list[pa.Array]) -> str:
    """Arrow quotes either every text or none, and `cut` and `grep` are easier on none."""
    needed = any(pc.any(pc.match_substring_regex(cells, _NEEDS_QUOTES)).as_py() for cells in texts)
    return "needed" if needed else "none"
