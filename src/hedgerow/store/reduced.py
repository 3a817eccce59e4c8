"""Writing the columns that a selector kept, with the target."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.errors import HedgerowError
from hedgerow.methods.wide.selector import GainRatioSelector
from hedgerow.runtime.progress import report
from hedgerow.runtime.threads import spans
from hedgerow.store.tables import separator_of, table_writer, writing
from hedgerow.table.following import table_spelling
from hedgerow.table.inputs import SparseTable
from hedgerow.table.reading import Labelled

_CELLS_PER_BATCH = 1 << 22
_SVMLIGHT_ROWS = 2_000
_SVMLIGHT_SUFFIXES = ".svm", ".svmlight", ".libsvm"


def check_format(output: Path, is_sparse: bool) -> None:
    """Refuse, before the selecting, a name that does not suit the rows."""
    if not is_sparse:
        separator_of(output)
    elif not output.name.lower().removesuffix(".gz").endswith(_SVMLIGHT_SUFFIXES):
        raise HedgerowError(f"Cannot write {output}: svmlight rows stay sparse. End it in .svm or .svm.gz.")


def write_reduced(selector: GainRatioSelector, rows: Labelled, output: Path) -> None:
    """Write the kept columns of `rows` as they were read, then the labels. Sparse rows go to svmlight."""
    kept = selector.get_support(indices=True).tolist()
    if isinstance(rows.X, SparseTable):
        _write_svmlight(selector, rows.X.sparse, rows.y, output)
        return
    names = [*map(selector.schema_.name_of, kept), rows.target]

    def batch(some: slice) -> pa.Table:
        return pa.table([*(rows.X.column(column, some) for column in kept), pa.array(rows.y[some])], names)

    with table_writer(output, batch(slice(0, 1)).schema) as write:
        for some in spans(len(rows.y), max(1024, _CELLS_PER_BATCH // len(names))):
            write(batch(some))
            report("Writing", some.stop, len(rows.y))


def _write_svmlight(selector: GainRatioSelector, X: Any, y: np.ndarray, output: Path) -> None:
    """Features keep their numbers, so a model fitted on this file can predict from the original."""
    from sklearn.datasets import dump_svmlight_file

    is_kept, from_zero = selector.get_support(), table_spelling(selector.schema_).first_index == 0
    with writing(output) as sink:
        for some in spans(len(y), _SVMLIGHT_ROWS):
            part = X[some].copy()
            part.data[~is_kept[part.indices]] = 0
            part.eliminate_zeros()
            dump_svmlight_file(part, y[some].astype(np.float64), sink, zero_based=from_zero)
            report("Writing", some.stop, len(y))
