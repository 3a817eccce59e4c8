"""The inputs of a member that is not a forest: z-scores, and an indicator for each common level."""

from dataclasses import dataclass

import numpy as np

from hedgerow.methods.granules.statistics import Moments, row_blocks
from hedgerow.runtime.state import State, array_of, require
from hedgerow.table.inputs import ALL_ROWS
from hedgerow.table.values import Values

MAX_INDICATORS = 64
_MAX_SCORE = 20


@dataclass(frozen=True)
class Encoding:
    """Each array has an entry for each input."""

    columns: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    """0 for an indicator, which is 1 where the column equals the centre."""

    @classmethod
    def of(
        cls, values: Values, columns: np.ndarray, n_levels: np.ndarray, weights: np.ndarray | None
    ) -> Encoding:
        """`n_levels` is the schema's."""
        ordered = columns[n_levels[columns] == 0]
        moments = Moments.of(values, ordered, weights)
        parts = [(ordered, moments.means, moments.deviations)]
        for column in columns[n_levels[columns] > 0]:
            codes = np.fmax(values.block(ALL_ROWS, np.array([column]))[:, 0], 0).astype(np.int64)
            counts = np.bincount(codes, weights)[1:]
            common = 1.0 + np.argsort(-counts, kind="stable")[:MAX_INDICATORS]
            parts.append((np.full(len(common), column), common, np.zeros(len(common))))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def without(self, columns: np.ndarray) -> Encoding:
        kept = ~np.isin(self.columns, columns)
        return Encoding(self.columns[kept], self.centres[kept], self.scales[kept])

    def encode(self, values: Values) -> np.ndarray:
        """float64 of shape (rows, inputs), for rows that lack none of the columns."""
        columns, places = np.unique(self.columns, return_inverse=True)
        inputs = np.empty((values.n_rows, len(self.columns)))
        for rows in row_blocks(*inputs.shape):
            cells = values.block(rows, columns)[:, places]
            with np.errstate(all="ignore"):
                scores = np.clip((cells - self.centres) / self.scales, -_MAX_SCORE, _MAX_SCORE)
            inputs[rows] = np.where(self.scales > 0, scores, cells == self.centres)
        return inputs

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State, n_columns: int) -> Encoding:
        columns = columns_from_state(state, "columns", n_columns)
        centres, scales = (array_of(state, key, np.float64) for key in ("centres", "scales"))
        require(0 < len(columns) == len(centres) == len(scales), "a member's inputs are miscounted")
        require(np.isfinite(centres).all() and np.isfinite(scales).all(), "a member's inputs are not finite")
        return cls(columns, centres, scales)


def columns_from_state(state: State, key: str, n_columns: int) -> np.ndarray:
    columns = array_of(state, key, np.int64)
    require(np.all((columns >= 0) & (columns < n_columns)), f"{key} names no column")
    return columns
