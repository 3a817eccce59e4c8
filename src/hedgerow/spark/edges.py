"""Bin edges for a spread table. A sample is shuffled by column, and each reducer bins its own columns."""

from collections.abc import Iterator
from math import ceil
from typing import Any

import numpy as np
from scipy.sparse import vstack

from hedgerow.spark.codes import Coding
from hedgerow.spark.parts import Part, joined
from hedgerow.spark.rows import Rows, sample_of
from hedgerow.table.binned import bin_table, frequent_and_rare, read_columns
from hedgerow.table.bins import Bins, starts_of
from hedgerow.table.inputs import MatrixTable, SparseTable
from hedgerow.table.schema import Schema
from hedgerow.table.short_edges import with_short_edges
from hedgerow.table.values import MatrixValues, SparseValues, Values

SAMPLE_CELLS = 1 << 25
SAMPLE_ROW_BOUNDS = 1 << 14, 1 << 20
_CELLS_PER_CLUSTER = 1 << 21
_BYTES_PER_CELL = 24
"""On a reducer, with the copies that joining and sorting make."""
_BYTES_PER_COLUMN = 2048


def find_coding(rows: Rows, short_edges: bool) -> Coding:
    """The bins that a local fit would find on the sample, which is the whole of a table that is not large."""
    schema, shared, is_sparse = rows.schema, rows.shared_schema, rows.is_sparse
    numeric, categories = _numeric(schema), schema.features[schema.n_levels[schema.features] > 0]
    n_sampled = min(int(np.clip(SAMPLE_CELLS / max(rows.cells_per_row, 1), *SAMPLE_ROW_BOUNDS)), rows.n_rows)
    n_cells = n_sampled * (rows.cells_per_row if is_sparse else len(numeric))
    n_groups = min(max(1, ceil(n_cells / _CELLS_PER_CLUSTER)), len(numeric))

    def by_column(part: Part) -> Iterator[tuple[int, Any]]:
        values, columns = shared.value.values(part.X), _numeric(shared.value)
        for group in range(n_groups if values.n_rows else 0):
            own = columns[group::n_groups]
            cells = values.sparse[:, own] if is_sparse else read_columns(values, own)
            yield group, (part.numbers[0], cells, part.weights)

    def bin_group(group: int, pieces: list[Any]) -> tuple[np.ndarray, ...]:
        return _bin_columns(shared.value, _numeric(shared.value)[group::n_groups], pieces, short_edges)

    found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))]
    if n_groups:
        found += rows.cluster.run(
            "Finding bins",
            [len(numeric[group::n_groups]) for group in range(n_groups)],
            bin_group,
            sample_of(rows.parts, n_sampled / rows.n_rows).flatMap(by_column),
            n_reducers=ceil(n_cells * _BYTES_PER_CELL / rows.cluster.memory.room),
            result_bytes=int(min(len(numeric) * _BYTES_PER_COLUMN, 32 * n_cells)),
        )
    columns, n_edges, edges, sizes = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(columns)
    dense, rare = frequent_and_rare(order, sizes[order], n_sampled) if is_sparse else (order, order[:0])
    order = np.concatenate([dense, rare])
    shifts = starts_of(n_edges)[order] - starts_of(n_edges[order])[:-1]
    bins = Bins(
        np.concatenate([columns[order], categories]),
        n_edges[order],
        edges[np.arange(len(edges)) + np.repeat(shifts, n_edges[order])],
        schema.n_levels[categories],
    )
    return Coding(bins, len(dense))


def _numeric(schema: Schema) -> np.ndarray:
    return schema.features[schema.n_levels[schema.features] == 0]


def _bin_columns(
    whole: Schema, columns: np.ndarray, pieces: list[Any], short_edges: bool
) -> tuple[np.ndarray, ...]:
    """Those of `columns` that occur, their counts of edges, the edges, and their counts of non-zeros."""
    _, blocks, weights = zip(*sorted(pieces, key=lambda piece: piece[0]), strict=True)
    values: Values
    if isinstance(blocks[0], np.ndarray):
        values = MatrixValues(MatrixTable(np.hstack(blocks).T))
        sizes = np.full(len(columns), values.n_rows)
    else:
        values = SparseValues(SparseTable(vstack(blocks, "csr").tocsc()))
        sizes = np.diff(values.sparse.indptr)
    origins = {
        int(columns.searchsorted(column)): at for column, at in whole.origins.items() if column in columns
    }
    schema = Schema(None, whole.kinds[columns], origins=origins)
    table = bin_table(schema, values, joined(weights), 1)
    bins = (with_short_edges(table, schema, values, 1) if short_edges else table).bins
    return columns[bins.columns], bins.n_edges, bins.edges, sizes[bins.columns]
