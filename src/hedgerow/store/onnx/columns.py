"""The graph's inputs, and their conversion to the numbers that `Values` gives."""

import numpy as np

from hedgerow.store.onnx.graph import ML, Graph
from hedgerow.table.kinds import MOMENTS, TEMPORAL, Kind
from hedgerow.table.schema import Schema

OUTPUTS = "label", "probabilities"
MATRIX = "X"
_NO_INTEGER = np.iinfo(np.int64).min
"""A gap among integers. It is also NumPy's NaT."""


def input_names(schema: Schema) -> dict[int, str]:
    """The input of each column that a model may use. Empty if the table is one unnamed matrix of numbers."""
    if schema.names is None and schema.takes_raw_numbers:
        return {}
    usable = np.flatnonzero(~np.isin(schema.kinds, (Kind.EMPTY, Kind.IDENTIFIER))).tolist()
    names = {column: schema.name_of(column) for column in usable or [0]}  # a graph needs the number of rows
    taken = {*names.values(), *OUTPUTS, ""}
    for column, name in names.items():
        if name in (*OUTPUTS, ""):
            while name in taken:
                name += "_"
            names[column] = name
    return names


class Columns:
    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._graph, self._schema, self._names = graph, schema, input_names(schema)
        self._converted: dict[int, str] = {}
        for column, name in self._names.items():
            dtype, note = self._form(column)
            graph.input(name, dtype, 1, note)
        if not self._names:
            graph.input(MATRIX, np.float64, schema.n_columns, "the columns in order; NaN if missing")

    def zeros(self) -> str:
        """A column of them."""
        n_rows = self._graph("Shape", next(iter(self._names.values()), MATRIX), end=1)
        return self._graph("Expand", 0.0, self._graph("Concat", n_rows, [1], axis=0))

    def block(self, columns: np.ndarray) -> str:
        """float64 (rows, columns), with NaN for gaps. A category is its level's code."""
        if not self._names:
            return self._graph("Gather", MATRIX, columns, axis=1)
        return self._graph("Concat", *map(self._values, columns.tolist()), axis=1)

    def codes(self, column: int) -> str:
        """A category's int64 codes, as a column; 0 for a gap or an unseen level."""
        if ~column not in self._converted:
            levels = self._schema.levels(column)
            self._converted[~column] = self._graph(
                "LabelEncoder",
                self._names[column],
                domain=ML,
                keys_strings=levels,
                values_int64s=np.arange(1, len(levels) + 1),
                default_int64=0,
            )
        return self._converted[~column]

    def _form(self, column: int) -> tuple[type, str]:
        kind = self._schema.kinds[column]
        if kind == Kind.CATEGORY:
            return object, "text; any unknown text, such as none at all, if missing"
        if kind in TEMPORAL:
            unit = "microseconds" if self._ticks_per_second(column) == 10**6 else "nanoseconds"
            since = " since 1970 (UTC)" if kind in MOMENTS else " since midnight" * bool(kind == Kind.TIME)
            return np.int64, f"{unit}{since}; -2**63 if missing"
        if self._is_unsigned(column):
            return np.uint64, "an integer; 2**64 - 1 if missing"
        if column in self._schema.origins:
            return np.int64, "an integer; -2**63 if missing"
        return np.float64, f"{'0 or 1' if kind == Kind.BOOLEAN else 'a number'}; NaN if missing"

    def _is_unsigned(self, column: int) -> bool:
        return self._schema.origins.get(column, 0) >= 1 << 63

    def _ticks_per_second(self, column: int) -> int:
        """Nanoseconds reach only from 1678 to 2262, so moments use them only if training did."""
        return (
            10**6 if self._schema.kinds[column] in MOMENTS and column not in self._schema.origins else 10**9
        )

    def _values(self, column: int) -> str:
        if column not in self._converted:
            self._converted[column] = self._convert(column)
        return self._converted[column]

    def _convert(self, column: int) -> str:
        graph, kind, origin = self._graph, self._schema.kinds[column], self._schema.origins.get(column, 0)
        if kind in (Kind.EMPTY, Kind.IDENTIFIER):
            return graph("Add", self.zeros(), np.nan)
        if kind == Kind.CATEGORY:
            codes = self.codes(column)
            return graph("Where", graph("Equal", codes, 0), np.nan, graph.cast(codes, np.float64))
        cells = self._names[column]
        if self._form(column)[0] == np.float64:
            return cells
        if self._is_unsigned(column):  # flipping the top bit takes 2**63 off
            cells = graph("BitwiseXor", graph.cast(cells, np.int64), _NO_INTEGER)
            is_gap, origin = graph("Equal", cells, ~_NO_INTEGER), origin - (1 << 63)
        else:
            is_gap = graph("Equal", cells, _NO_INTEGER)
        # Each number is taken apart as in table/kinds.py, so that it is rounded in the same way.
        unit = self._ticks_per_second(column) if kind in TEMPORAL else 1 << 32
        cells = graph("Where", is_gap, 0, cells)
        low = graph("Mod", cells, unit)
        high = graph("Div", graph("Sub", cells, low), unit)
        if kind in TEMPORAL:
            whole = graph.cast(graph("Sub", high, origin), np.float64)
            rest = graph("Div", graph.cast(low, np.float64), float(unit))
        else:
            whole = graph("Mul", graph.cast(graph("Sub", high, origin >> 32), np.float64), float(unit))
            rest = graph.cast(graph("Sub", low, origin % unit), np.float64)
        return graph("Where", is_gap, np.nan, graph("Add", whole, rest))
