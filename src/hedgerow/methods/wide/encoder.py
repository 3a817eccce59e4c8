"""Columns in, codes out: the scaling of a network's inputs, and the network that follows it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hedgerow.methods.network import Network
from hedgerow.runtime.kernel import kernel
from hedgerow.runtime.state import State, array_of, require
from hedgerow.runtime.threads import map_in_threads, spans
from hedgerow.table.binned import BinnedTable
from hedgerow.table.bins import starts_of
from hedgerow.table.inputs import ALL_ROWS
from hedgerow.table.values import Values

NUMBER, GAP = 0, -1
Z_LIMIT = 5
CELLS_PER_BLOCK = 1 << 20
_MAX_LEVELS = 32
_MIN_BLOCK_ROWS = 64
_SPARSE_CELLS_PER_BLOCK = 1 << 23


@dataclass(frozen=True, eq=False)
class Inputs:
    """A network's inputs: z-scores, clipped to `Z_LIMIT`, with 0 for a missing number."""

    columns: np.ndarray
    tests: np.ndarray
    """What each input reads: its column's `NUMBER`, whether that is a `GAP`, or whether it is this level."""
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def learn(
        cls, table: BinnedTable, features: np.ndarray, sample: Values, limit: int | None, n_threads: int
    ) -> Inputs:
        """The first `limit` inputs of `features`, scaled on the rows of `sample`."""
        columns, tests = (part[:limit] for part in _inputs_of(table, features[:limit]))
        order = np.argsort(columns, kind="stable")  # neighbouring columns are quicker to read
        inputs = cls(columns[order], tests[order], np.zeros(len(order)), np.ones(len(order)))

        def measure(block: slice) -> None:
            cells = inputs[block]._read(sample, ALL_ROWS)
            if isinstance(cells, np.ndarray):
                flat, starts = cells.T.ravel(), np.arange(cells.shape[1] + 1) * sample.n_rows
            else:
                by_column = cells.tocsc()
                flat, starts = by_column.data, by_column.indptr.astype(np.int64)
            _measure(flat, starts, sample.n_rows, inputs.means[block], inputs.deviations[block])

        map_in_threads(measure, inputs.blocks(sample), n_threads)
        return inputs

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, some: slice) -> Inputs:
        return Inputs(self.columns[some], self.tests[some], self.means[some], self.deviations[some])

    def blocks(self, values: Values) -> list[slice]:
        """Runs of inputs that are small enough to read for all the rows at once."""
        width = len(self) if values.sparse is not None else CELLS_PER_BLOCK // values.n_rows
        return spans(len(self), max(width, 1))

    @cached_property
    def at_zero(self) -> np.ndarray:
        """The inputs of a row of zeros."""
        return _z_scores(np.zeros(len(self)), self.means, self.deviations)

    def of(self, values: Values, rows: slice = ALL_ROWS) -> Any:
        """float64 (rows, inputs). For sparse values it is CSR, with `at_zero` taken off each row."""
        cells = self._read(values, rows)
        if isinstance(cells, np.ndarray):
            return _z_scores(cells, self.means, self.deviations)
        at = cells.indices
        cells.data = _z_scores(cells.data, self.means[at], self.deviations[at]) - self.at_zero[at]
        return cells

    def _read(self, values: Values, rows: slice) -> Any:
        """What the inputs read, unscaled, in a new float64 array or CSR matrix."""
        if values.sparse is None:
            return _tested(values.block(rows, self.columns), self.tests)
        if values.sparse.format == "csr":
            cells = values.sparse[rows][:, self.columns]
        else:
            cells = values.sparse[:, self.columns][rows].tocsr()
        cells.data = _tested(cells.data, self.tests[cells.indices])
        return cells

    def to_state(self) -> State:
        return {
            "columns": self.columns.astype(np.uint32),
            "tests": self.tests.astype(np.int32),
            "means": self.means,
            "deviations": self.deviations,
        }

    @classmethod
    def from_state(cls, state: State, n_columns: int) -> Inputs:
        columns, tests = array_of(state, "columns", np.uint32), array_of(state, "tests", np.int32)
        means, deviations = array_of(state, "means", np.float64), array_of(state, "deviations", np.float64)
        require(len(columns) == len(tests) == len(means) == len(deviations), "the inputs are miscounted")
        require(np.all(columns < n_columns) and np.all(tests >= GAP), "an input reads no column")
        require(np.isfinite([means, deviations]).all() and np.all(deviations > 0), "an input has no scale")
        return cls(columns.astype(np.int64), tests.astype(np.int64), means, deviations)


def _inputs_of(table: BinnedTable, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's columns and tests, in order: a number and its gaps, or a category's commonest levels."""
    n_numeric = table.bins.n_numeric
    tests_of_category = {}
    for place in np.flatnonzero(features >= n_numeric):
        sizes = np.bincount(table.levels[features[place] - n_numeric])
        commonest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MAX_LEVELS)]
        tests_of_category[place] = np.where(commonest == 0, GAP, commonest)
    n_inputs = 1 + table.may_lack[features].astype(np.int64)
    n_inputs[list(tests_of_category)] = list(map(len, tests_of_category.values()))
    starts = starts_of(n_inputs)
    tests = np.full(starts[-1], GAP)
    tests[starts[:-1]] = NUMBER
    for place, own in tests_of_category.items():
        tests[starts[place] : starts[place + 1]] = own
    return np.repeat(table.bins.columns[features], n_inputs), tests


def _tested(cells: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """`cells`, whose last axis goes with `tests`, as a new float64 array. Zeros stay zeros."""
    cells = cells.astype(np.float64)
    if tests.any():
        at = np.flatnonzero(tests)
        cells[..., at] = np.where(tests[at] == GAP, np.isnan(cells[..., at]), cells[..., at] == tests[at])
    return cells


def _z_scores(cells: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """In place."""
    with np.errstate(over="ignore"):
        cells -= means
        cells /= deviations
    cells.clip(-Z_LIMIT, Z_LIMIT, out=cells)
    cells[np.isnan(cells)] = 0
    return cells


@kernel
def _measure(
    cells: np.ndarray, starts: np.ndarray, n_rows: int, means: np.ndarray, deviations: np.ndarray
) -> None:
    """The mean and deviation of each column's finite cells. Rows that a column does not list are zeros."""
    for column in range(len(means)):
        own = cells[starts[column] : starts[column + 1]]
        n_zeros = n_finite = n_rows - len(own)
        largest = 1e-300
        for cell in own:
            if abs(cell) < np.inf:
                n_finite += 1
                largest = max(largest, abs(cell))
        shrink, total = 1 / largest, 0.0  # so that no square overflows
        for cell in own:
            total += cell * shrink if abs(cell) < np.inf else 0.0
        mean = total / max(n_finite, 1)
        squares = n_zeros * mean**2
        for cell in own:
            squares += (cell * shrink - mean) ** 2 if abs(cell) < np.inf else 0.0
        deviation = np.sqrt(squares / max(n_finite, 1))
        means[column], deviations[column] = mean * largest, deviation * largest if deviation > 1e-14 else 1.0


@dataclass(frozen=True, eq=False)
class Encoder:
    inputs: Inputs
    network: Network

    @property
    def n_codes(self) -> int:
        return self.network.n_outputs

    @cached_property
    def _sparse_network(self) -> Network:
        """The network with the inputs of a row of zeros taken into its first biases."""
        first, *others = self.network.layers
        return Network((replace(first, biases=first.biases + self.inputs.at_zero @ first.weights), *others))

    def encode(self, values: Values, n_threads: int) -> np.ndarray:
        """float32 of shape (rows, codes), made a block of rows at a time."""
        if values.sparse is None:
            network, height = self.network, CELLS_PER_BLOCK // (len(self.inputs) + 1)
        else:
            cells_per_row = values.sparse.nnz // values.n_rows + len(self.network.layers[0].biases)
            network, height = self._sparse_network, _SPARSE_CELLS_PER_BLOCK // cells_per_row
        codes = np.empty((values.n_rows, self.n_codes), np.float32)

        def encode_some(rows: slice) -> None:
            codes[rows] = network.forward(self.inputs.of(values, rows))

        map_in_threads(encode_some, spans(values.n_rows, max(height, _MIN_BLOCK_ROWS)), n_threads)
        return codes

    def importances(self, of_codes: np.ndarray, n_columns: int) -> np.ndarray:
        """The codes' importances, handed down to the columns in proportion to the sizes of the weights."""
        shares = of_codes
        for layer in reversed(self.network.layers):
            sizes = np.abs(layer.weights, dtype=np.float64)
            shares = sizes @ (shares / sizes.sum(axis=0).clip(min=1e-300))
        return np.bincount(self.inputs.columns, shares, n_columns)

    def to_state(self) -> State:
        return {"inputs": self.inputs.to_state(), "network": self.network.to_state()}

    @classmethod
    def from_state(cls, state: State, n_columns: int) -> Encoder:
        inputs = Inputs.from_state(state["inputs"], n_columns)
        network = Network.from_state(state["network"], len(inputs))
        require(network.n_outputs > 0, "an encoder has no codes")
        return cls(inputs, network)
