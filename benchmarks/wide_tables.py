"""The tables of the wide benchmark: public ones, and generated ones in the shapes of the paper's."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks.tables import DATA
from hedgerow.runtime.threads import spans

Labelled = tuple[Any, np.ndarray]

URL_COLUMNS = 3_231_961
WIDE = {
    "arcene": ("wide/arcene.parquet", "label"),
    "colon": ("wide/colon.parquet", "label"),
    "isolet": ("wide/isolet.parquet", "label"),
    "madelon": ("wide/madelon.parquet", "label"),
    "pcmac": ("wide/pcmac.svm.gz", None),
    "tox-171": ("wide/tox-171.parquet", "label"),
}
OTHERS = {
    "adult": ("papers/adult-train.csv.gz", "income"),
    "credit-approval": ("papers/credit-approval.csv", "A16"),
    "loan": ("papers/loan-prediction.csv", "Loan_Status"),
    "mushroom": ("papers/mushroom.csv", "class"),
    "arrhythmia": ("messy/arrhythmia.csv", "class"),
    "heart": ("messy/heart-cleveland.csv", "num"),
    "hepatitis": ("messy/hepatitis.csv", "Class"),
    "horse-colic": ("messy/horse-colic.csv", "surgical_lesion"),
    "sick": ("messy/sick.csv", "Class"),
    "titanic": ("messy/titanic.csv", "survived"),
    "covertype": ("large/covertype-sample.parquet", "Cover_Type"),
    "give-me-some-credit": ("large/give-me-some-credit.parquet", "SeriousDlqin2yrs"),
    "higgs": ("large/higgs-sample.parquet", "label"),
    "n-baiot": ("large/n-baiot-sample.parquet", "label"),
    "flights": ("large/nyc-flights-delay.parquet", "delayed"),
    "susy": ("large/susy-sample.parquet", "label"),
    "susy-low-level": ("large/susy-lowlevel-sample.parquet", "label"),
}


def public(file: str, target: str | None, n_columns: int | None = None) -> Labelled:
    """A file of the data folder: a matrix, sparse for svmlight, or a pandas frame where a column is text."""
    import pandas as pd
    from sklearn.datasets import load_svmlight_file

    if target is None:
        X, y = load_svmlight_file(DATA / file, n_features=n_columns, dtype=np.float32)
        X.indices, X.indptr = (
            X.indices.astype(np.int32),
            X.indptr.astype(np.int32),
        )  # as scikit-learn's trees ask
    else:
        X = (pd.read_parquet if file.endswith(".parquet") else pd.read_csv)(DATA / file)
        y = X.pop(target)
        if X.select_dtypes(exclude="number").columns.empty:
            X = np.ascontiguousarray(X, dtype=np.float32)
    return X, np.unique(y, return_inverse=True)[1]


def url_sample() -> Labelled:
    return public("large/url-reputation-sample.svm.gz", None, URL_COLUMNS)


def xor(n_rows: int = 1_000, n_columns: int = 20, seed: int = 0) -> Labelled:
    """Generated: the class is whether two columns agree in sign, so neither says anything alone."""
    X = np.random.default_rng(seed).standard_normal((n_rows, n_columns), dtype=np.float32)
    return X, (X[:, 0] * X[:, 1] > 0).astype(np.int32)


def noise(n_rows: int = 300, n_columns: int = 2_000, seed: int = 0) -> Labelled:
    """Generated: the class has nothing to do with the columns."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n_rows, n_columns), dtype=np.float32), rng.integers(2, size=n_rows)


def url_shape(n_rows: int = 2_396_130, n_columns: int = URL_COLUMNS, seed: int = 0) -> Labelled:
    """Generated, in the shape of URL Reputation: CSR with about 115 non-zeros a row, a third in class 1.

    A column's frequency falls as a power of its rank: dozens are in most rows, and most are in a handful.
    The 64 commonest hold fractions and the others ones. One column in ten moves a noisy linear score.
    Every `seed` draws rows from the same population.
    """
    draws_per_row, exponent, offset = 174, 0.45, 12.0
    population = np.random.default_rng(0)
    column_of_rank = population.permutation(n_columns).astype(np.int32)
    effects = population.standard_normal(n_columns) * (population.random(n_columns) < 0.1)
    holds_fractions = np.zeros(n_columns, np.bool_)
    holds_fractions[column_of_rank[:64]] = True
    rng = np.random.default_rng([1, seed])

    def some_rows(n: int) -> Any:
        tail = rng.uniform((1 + n_columns / offset) ** -exponent, 1, (n, draws_per_row))
        ranks = (offset * (tail ** (-1 / exponent) - 1)).astype(np.int32).clip(max=n_columns - 1)
        columns = np.sort(column_of_rank[ranks], axis=1)
        is_new = np.diff(columns, axis=1, prepend=-1) > 0
        columns = columns[is_new]
        cells = np.where(holds_fractions[columns], 1 - rng.random(len(columns), np.float32), np.float32(1))
        starts = np.concatenate([[0], np.cumsum(is_new.sum(axis=1))]).astype(np.int32)
        return scipy.sparse.csr_array((cells, columns, starts), shape=(n, n_columns))

    X = scipy.sparse.vstack([some_rows(rows.stop - rows.start) for rows in spans(n_rows, 20_000)], "csr")
    score = X @ effects.astype(np.float32)
    score += 0.1 * score.std() * rng.standard_normal(n_rows)
    return X, (score > np.quantile(score, 2 / 3)).astype(np.int32)


def deepfakes_shape(
    n_rows: int = 20_000, n_columns: int = 200_000, seed: int = 0, mapped_to: Path | None = None
) -> Labelled:
    """Generated, in the shape of DeepFakes: noise from 0 to 255, brighter in class 1 in one column of 500.

    The matrix is uint8, or float32 mapped from a file that is written at `mapped_to`.
    """
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows, dtype=np.int32)
    shape = n_rows, n_columns
    X = np.memmap(mapped_to, np.float32, "w+", shape=shape) if mapped_to else np.empty(shape, np.uint8)
    for rows in spans(n_rows, 100):
        pixels = rng.integers(256, size=(rows.stop - rows.start, n_columns), dtype=np.uint8)
        pixels[:, ::500] = 255.99 * (pixels[:, ::500] / 255) ** (1 - 0.2 * y[rows, None])
        X[rows] = pixels
    return X, y
