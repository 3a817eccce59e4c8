"""Writing a model's predictions batch by batch, as CSV, TSV or Parquet."""

import gzip
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hedgerow.errors import HedgerowError
from hedgerow.methods.base import TableClassifier
from hedgerow.runtime.threads import spans
from hedgerow.store.atomic import replacing
from hedgerow.table.inputs import Table
from hedgerow.table.labels import codes_among

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_MOST_PROBABILITIES = 1 << 22
_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"\s*[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*")
_NEEDS_QUOTES = re.compile(r'^$|[",;\t\r\n]')


def spreadsheet_text(cell: str) -> str:
    """`cell`, behind an apostrophe if a spreadsheet would run it as a formula. `-1` and `+` are safe."""
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell


def write_predictions(model: TableClassifier, batches: Iterable[Table], output: Path | BinaryIO) -> int:
    """Write the column `prediction`, then a probability for each class. Returns the number of rows.

    A stream gets CSV. A path gets the format of its extension, and is written whole or not at all.
    """
    texts = [str(label) for label in model.classes_.tolist()]
    name = output.name.lower() if isinstance(output, Path) else ".csv"
    separator = _SEPARATORS.get(Path(name.removesuffix(".gz")).suffix)
    if not separator and not name.endswith(".parquet"):
        raise HedgerowError(f"Cannot tell the format of {output}. End it in .csv, .tsv, .csv.gz or .parquet.")
    labels = pa.array([spreadsheet_text(text) for text in texts] if separator else model.classes_)
    schema = pa.schema(
        [("prediction", labels.type), *((f"probability_{text}", pa.float32()) for text in texts)]
    )
    n_rows = 0
    with ExitStack() as stack:
        sink: Any = output
        if isinstance(output, Path):
            sink = stack.enter_context(stack.enter_context(replacing(output)).open("wb"))
        if name.endswith(".gz"):
            sink = stack.enter_context(gzip.open(sink, "wb", compresslevel=1))
        if separator:
            quoting = "needed" if any(map(_NEEDS_QUOTES.search, texts)) else "none"
            style = pyarrow.csv.WriteOptions(
                delimiter=separator, quoting_style=quoting, quoting_header=quoting
            )
            writer = stack.enter_context(pyarrow.csv.CSVWriter(sink, schema, write_options=style))
        else:
            from pyarrow.parquet import ParquetWriter

            writer = stack.enter_context(ParquetWriter(sink, schema))
        for batch in batches:
            for rows in spans(batch.n_rows, _MOST_PROBABILITIES // len(texts)):
                whole = rows.stop - rows.start == batch.n_rows
                probabilities = model.predict_proba(batch if whole else batch.take(rows))
                predicted = labels.take(codes_among(model.classes_, model.labels_of(probabilities)))
                columns = np.ascontiguousarray(probabilities.T, np.float32)
                writer.write_batch(pa.record_batch([predicted, *columns], schema=schema))
            n_rows += batch.n_rows
    return n_rows
