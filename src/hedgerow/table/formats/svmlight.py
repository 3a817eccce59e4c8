"""svmlight files, which stay sparse. They number their features from 1, or from 0 if a 0 occurs."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.table.formats.files import File
from hedgerow.table.limits import MAX_COLUMNS, refuse_over


def sparse_blocks(files: Sequence[File]) -> Iterator[tuple[Any, np.ndarray]]:
    """CSR matrices whose columns are the features' numbers as written, and their labels."""
    for file in files:
        for block, lines_before, _ in file.blocks():
            try:
                X, y = _parse(block)
            except ValueError, OverflowError:
                raise _bad_line(file, block, lines_before) from None
            advice = "Hash the features into fewer columns."
            refuse_over(MAX_COLUMNS, X.shape[1] - 1, file.label, "columns", advice)
            if len(y):
                yield X, y


def read_sparse(files: Sequence[File], first: int | None) -> tuple[Any, np.ndarray, int]:
    """The whole matrix, its labels, and the number that the files give its first column."""
    import scipy.sparse

    blocks = list(sparse_blocks(files))
    if not blocks:
        raise files[0].empty()
    if first is None:
        first = min(_first_index(X) for X, _ in blocks)
    for X, _ in blocks:
        refuse_below(first, X, files)
    width = max(1, max(X.shape[1] for X, _ in blocks) - first)
    matrix = scipy.sparse.vstack([with_width(X, first, width) for X, _ in blocks], format="csr")
    return matrix, np.concatenate([y for _, y in blocks]), first


def _first_index(X: Any) -> int:
    return int(X.indices.min(initial=1))


def evident_first_index(files: Sequence[File], width: int) -> int:
    """The numbering of files meant for a model of `width` columns. A guess could shift every feature."""
    highest = -1
    for X, _ in sparse_blocks(files):
        if _first_index(X) == 0:
            return 0
        highest = max(highest, X.indices.max(initial=-1))
    if 0 < highest < width:
        raise HedgerowError(
            f"{files[0].label} has neither feature 0 nor feature {width:,}, so it may count from "
            "0 or from 1. Pass --first-index 1 (the usual) or 0 (as scikit-learn writes them)."
        )
    return 1


def refuse_below(first: int, X: Any, files: Sequence[File]) -> None:
    if _first_index(X) < first:
        raise HedgerowError(
            f"{files[0].label} has a feature 0, and features were taken to count from 1. If training "
            "counted from 0 too, fit again with --first-index 0. If only this file does, pass that now."
        )


def with_width(X: Any, first: int, width: int) -> Any:
    """`width` columns from `first` on. Features that training never saw are dropped."""
    kept = (X.indices >= first) & (X.indices < first + width)
    starts = np.concatenate([[0], np.cumsum(kept)])[X.indptr]
    indices = (X.indices[kept] - first).astype(np.int32)
    return type(X)((X.data[kept], indices, starts.astype(np.int32)), shape=(X.shape[0], width))


def _parse(text: bytes) -> tuple[Any, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    return load_svmlight_file(io.BytesIO(text), zero_based=True)


def _bad_line(file: File, block: bytes, lines_before: int) -> HedgerowError:
    file.decode(block)
    lines, cause = block.split(b"\n"), ""
    while len(lines) > 1 or not cause:
        half = max(1, len(lines) // 2)
        try:
            _parse(b"\n".join(lines[:half]))
            lines, lines_before = lines[half:], lines_before + half
        except (ValueError, OverflowError) as error:
            lines, cause = lines[:half], str(error).rstrip(".") if half == 1 else ""
    return HedgerowError(
        f"{file.label}, row {lines_before + 1:,} is not svmlight ({cause}). Write a number as the label, "
        "then INDEX:VALUE pairs in rising order."
    )
