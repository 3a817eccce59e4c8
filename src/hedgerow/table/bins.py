"""The map from a table's values to the small integer codes that trees are grown on.

A *feature* is a column that a model may use. Numeric features come first, then categories.
Code 0 is a missing value. A numeric feature's codes 1..255 are its bins, lowest first; a category's code
is its level.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow.runtime.kernel import kernel
from hedgerow.runtime.lanes import count_below
from hedgerow.runtime.state import State, array_of, require
from hedgerow.table.edges import MAX_EDGES

N_CODES = 256


@dataclass(frozen=True)
class Bins:
    columns: np.ndarray
    """Each feature's column in the schema."""
    n_edges: np.ndarray
    """For each numeric feature, one less than its bins."""
    edges: np.ndarray
    """All numeric features' ascending edges, end to end. A value equal to an edge lies below it."""
    n_levels: np.ndarray
    """For each category, its levels."""

    @property
    def n_features(self) -> int:
        return len(self.columns)

    @property
    def n_numeric(self) -> int:
        return len(self.n_edges)

    @cached_property
    def edge_starts(self) -> np.ndarray:
        return starts_of(self.n_edges)

    @cached_property
    def level_starts(self) -> np.ndarray:
        """Where each category begins in a table with a place for every code of every category."""
        return starts_of(self.n_levels + 1)

    def edges_of(self, feature: int) -> np.ndarray:
        return self.edges[self.edge_starts[feature] : self.edge_starts[feature + 1]]

    def select(self, features: np.ndarray) -> Bins:
        """The map of the ascending `features` alone."""
        is_kept = np.zeros(self.n_features, np.bool_)
        is_kept[features] = True
        numeric, categories = np.split(is_kept, [self.n_numeric])
        edges = self.edges[np.repeat(numeric, self.n_edges)]
        return Bins(self.columns[is_kept], self.n_edges[numeric], edges, self.n_levels[categories])

    def encode(self, block: np.ndarray) -> np.ndarray:
        """Codes of shape (features, rows) for a (rows, features) block of this map's columns."""
        return self.joined(*self.encode_apart(block, np.arange(self.n_features)))

    def joined(self, numbers: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """The codes of both kinds of feature as one array, of bytes if all levels fit."""
        dtype = np.uint8 if self.n_levels.max(initial=0) < N_CODES else np.uint32
        return np.concatenate([numbers, levels], dtype=dtype, casting="unsafe")

    def encode_apart(self, block: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of numeric features, and those of categories, for a block that has each at its position."""
        if not block.flags.forc:
            block = np.ascontiguousarray(block)
        numbers = np.empty((self.n_numeric, len(block)), np.uint8)
        _encode(block.T, positions[: self.n_numeric], self.edges, self.edge_starts, _new_padding(), numbers)
        return numbers, encode_levels(block.T[positions[self.n_numeric :]])

    def to_state(self) -> State:
        return {
            "columns": self.columns.astype(np.uint32),
            "n_edges": self.n_edges.astype(np.uint8),
            "edges": self.edges,
            "n_levels": self.n_levels.astype(np.uint32),
        }

    @classmethod
    def from_state(cls, state: State, levels_by_column: np.ndarray) -> Bins:
        """The stored map, checked against the schema's count of levels for each column."""
        bins = cls(
            array_of(state, "columns", np.uint32).astype(np.int64),
            array_of(state, "n_edges", np.uint8).astype(np.int64),
            array_of(state, "edges", np.float64),
            array_of(state, "n_levels", np.uint32).astype(np.int64),
        )
        require(
            np.all(bins.n_edges <= MAX_EDGES) and bins.n_edges.sum() == len(bins.edges),
            "bin edges are miscounted",
        )
        expected = np.concatenate([np.zeros(bins.n_numeric, np.int64), bins.n_levels])
        require(np.array_equal(levels_by_column[bins.columns], expected), "bins do not match the schema")
        require(np.all(bins.n_levels > 0), "a category has no levels")
        return bins


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Where each of several runs begins when they are laid end to end, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=starts[1:])
    return starts


def encode_levels(values: np.ndarray) -> np.ndarray:
    return np.fmax(values, 0).astype(np.uint32)


def encode_numbers(values: np.ndarray, edges: np.ndarray, edge_starts: np.ndarray, codes: np.ndarray) -> None:
    """Write the codes of `values`, one row a feature, into `codes`."""
    _encode(values, np.arange(len(values)), edges, edge_starts, _new_padding(), codes)


def _new_padding() -> np.ndarray:
    return np.empty(N_CODES + 16)


@kernel
def _encode(
    values: np.ndarray,
    positions: np.ndarray,
    edges: np.ndarray,
    edge_starts: np.ndarray,
    padded: np.ndarray,
    codes: np.ndarray,
) -> None:
    """A search of two steps: among every 16th edge, then among the 16 that this leaves."""
    for feature in range(len(positions)):
        own = edges[edge_starts[feature] : edge_starts[feature + 1]]
        column, target = values[positions[feature]], codes[feature]
        for i in range(16 if len(own) < 16 else N_CODES):
            padded[i] = own[i] if i < len(own) else np.inf
        if len(own) < 16:
            for row in range(len(column)):
                target[row] = count_below(padded, 0, column[row]) + (column[row] == column[row])
            continue
        for i in range(16):
            padded[N_CODES + i] = padded[16 * i + 15]
        for row in range(len(column)):
            value = column[row]
            start = 16 * count_below(padded, N_CODES, value)
            target[row] = start + count_below(padded, start, value) + (value == value)
