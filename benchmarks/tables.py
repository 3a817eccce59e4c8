"""The tables that benchmarks share: generated ones, and public ones read from a folder."""

import gzip
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

DATA = Path(os.environ.get("HEDGEROW_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


@dataclass(frozen=True)
class Split:
    """Rows to fit on and rows to score on. `X` is a matrix, or a pandas frame where a column is text."""

    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray

    @property
    def shape(self) -> str:
        return "{:,} x {:,}".format(*self.X_train.shape)


def noisy_rows(n_rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Generated, in the shape of SUSY: 18 columns and two classes that overlap, so that trees grow large."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 18), dtype=np.float32)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + 0.5 * (X[:, 4] ** 2 - 1) + 0.5 * X[:, 5]
    return X, (signal + 1.5 * rng.standard_normal(n_rows, dtype=np.float32) > 0).astype(np.int32)


def noisy() -> Split:
    return _cut(*noisy_rows(400_000), n_train=300_000)


def many_classes() -> Split:
    """Generated, in the shape of N-BaIoT: 115 columns, 11 classes."""
    from sklearn.datasets import make_classification

    X, y = make_classification(
        130_000, 115, n_informative=20, n_redundant=40, n_classes=11, class_sep=2.0, random_state=0
    )
    return _cut(X.astype(np.float32), y, n_train=100_000)


def wide() -> Split:
    """Generated: 20,000 columns, of which 200 shift a little with the class."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5_000, 20_000), dtype=np.float32)
    y = rng.integers(2, size=len(X), dtype=np.int32)
    X[:, ::100] += 0.4 * y[:, None].astype(np.float32)
    return _cut(X, y, n_train=3_000)


def fashion_mnist() -> Split:
    def unpack(name: str, header_bytes: int) -> np.ndarray:
        packed = (FASHION_MNIST / f"{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header_bytes)

    def part(name: str) -> tuple[np.ndarray, np.ndarray]:
        pictures = unpack(f"{name}-images-idx3", 16).reshape(-1, 784)
        return pictures.astype(np.float32), unpack(f"{name}-labels-idx1", 8).astype(np.int32)

    return Split(*part("train"), *part("t10k"))


def public(file: str, target: str, n_train: int) -> Split:
    """A Parquet file of the data folder, shuffled."""
    import pandas as pd

    frame = pd.read_parquet(DATA / file).sample(frac=1, random_state=0, ignore_index=True)
    y = np.unique(frame.pop(target), return_inverse=True)[1]
    if frame.select_dtypes(exclude="number").columns.empty:
        return _cut(np.ascontiguousarray(frame, dtype=np.float32), y, n_train)
    return _cut(frame, y, n_train)


def as_numbers(split: Split) -> Split:
    """For peers that take no text: each level becomes its rank, and an unseen or missing one -1."""
    if isinstance(split.X_train, np.ndarray):
        return split
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OrdinalEncoder

    ranks = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1)
    text = split.X_train.select_dtypes(exclude="number").columns
    encoder = make_column_transformer((ranks, text), remainder="passthrough").fit(split.X_train)
    train, test = (
        np.ascontiguousarray(encoder.transform(X), dtype=np.float32) for X in (split.X_train, split.X_test)
    )
    return Split(train, split.y_train, test, split.y_test)


def _cut(X: Any, y: np.ndarray, n_train: int) -> Split:
    return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


TABLES: dict[str, Callable[[], Split]] = {
    "noisy": noisy,
    "many-classes": many_classes,
    "wide": wide,
    "fashion-mnist": fashion_mnist,
    "covertype": lambda: public("large/covertype-sample.parquet", "Cover_Type", 80_000),
    "n-baiot": lambda: public("large/n-baiot-sample.parquet", "label", 40_000),
    "credit": lambda: public("large/give-me-some-credit.parquet", "SeriousDlqin2yrs", 110_000),
    "flights": lambda: public("large/nyc-flights-delay.parquet", "delayed", 250_000),
}
