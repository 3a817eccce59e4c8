"""Generated tables of awkward shapes, and one table in each form that Hedgerow takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse

N_COLUMNS = 24


class Rows(NamedTuple):
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    n_jobs: int = -1


Shape = Callable[[int, np.random.Generator], Rows]


def _score(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return X[:, 0] - X[:, 1] + np.abs(X[:, 2]) * X[:, 3] + 0.5 * X[:, 4] + 0.6 * rng.standard_normal(len(X))


def plain(n_rows: int, rng: np.random.Generator) -> Rows:
    X = rng.standard_normal((n_rows, N_COLUMNS), dtype=np.float32)
    return Rows(X, (_score(X, rng) > 0).astype(np.int64))


def many_classes(n_rows: int, rng: np.random.Generator) -> Rows:
    centres = 1.2 * np.random.default_rng(0).standard_normal((120, N_COLUMNS), dtype=np.float32)
    y = rng.permutation(n_rows) % len(centres)
    return Rows(plain(n_rows, rng).X + centres[y], y)


def imbalanced(n_rows: int, rng: np.random.Generator) -> Rows:
    X = plain(n_rows, rng).X
    y = np.zeros(n_rows, np.int64)
    y[np.argsort(_score(X, rng))[-max(n_rows // 1001, 2) :]] = 1
    return Rows(X, y)


def with_levels(n_levels: int) -> Shape:
    """A text column whose levels, some far commoner than others, shift the class."""

    def generate(n_rows: int, rng: np.random.Generator) -> Rows:
        X, codes = plain(n_rows, rng).X, (n_levels * rng.random(n_rows) ** 3).astype(np.int64)
        effects = np.random.default_rng(0).standard_normal(n_levels)
        frame = pd.DataFrame(X, columns=[f"x{column}" for column in range(N_COLUMNS)])
        frame["shop"] = np.array([f"shop {code}" for code in range(n_levels)], object)[codes]
        return Rows(frame, (_score(X, rng) + effects[codes] > 0).astype(np.int64))

    return generate


def half_missing(n_rows: int, rng: np.random.Generator) -> Rows:
    X, y, *_ = plain(n_rows, rng)
    X[rng.random(X.shape, np.float32) < 0.5] = np.nan
    return Rows(X, y)


def binary(n_rows: int, rng: np.random.Generator) -> Rows:
    X, y, *_ = plain(n_rows, rng)
    return Rows(X > 0, y)


def sparse(n_rows: int, rng: np.random.Generator) -> Rows:
    """2,000 columns, of which a row has about 20."""
    columns = (2_000 * rng.random((n_rows, 20)) ** 3).astype(np.int32).ravel()
    rows = np.arange(n_rows, dtype=np.int32).repeat(20)
    X = scipy.sparse.csr_array((rng.random(len(rows), np.float32), (rows, columns)), (n_rows, 2_000))
    effects = np.random.default_rng(0).standard_normal(2_000) * (np.arange(2_000) < 50)
    score = X @ effects + 0.2 * rng.standard_normal(n_rows)
    return Rows(X, (score > np.median(score)).astype(np.int64))


def _converted(shape: Shape, convert: Callable[[Any], Any]) -> Shape:
    def generate(n_rows: int, rng: np.random.Generator) -> Rows:
        rows = shape(n_rows, rng)
        return rows._replace(X=convert(rows.X))

    return generate


mixed = with_levels(12)
SHAPES: dict[str, Shape] = {
    "plain": plain,
    "120-classes": many_classes,
    "1-in-1000": imbalanced,
    "50000-levels": with_levels(50_000),
    "half-missing": half_missing,
    "binary": binary,
    "weights": lambda n_rows, rng: plain(n_rows, rng)._replace(weights=rng.exponential(size=n_rows)),
    "float64": _converted(plain, lambda X: X.astype(np.float64)),
    "fortran": _converted(plain, np.asfortranarray),
    "one-thread": lambda n_rows, rng: plain(n_rows, rng)._replace(n_jobs=1),
    "pandas": mixed,
    "polars": _converted(mixed, pl.from_pandas),
    "arrow": _converted(mixed, pa.table),
    "sparse": sparse,
}


def train_and_test(shape: Shape, n_rows: int) -> tuple[Rows, Rows]:
    return shape(n_rows, np.random.default_rng(1)), shape(n_rows, np.random.default_rng(2))
