"""Users' monotonic constraints, as the engine takes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hedgerow.errors import HedgerowError
from hedgerow.table.names import positions_of
from hedgerow.table.schema import Schema


def column_trends(constraints: Any, schema: Schema, n_classes: int) -> np.ndarray:
    """-1, 0 or 1 for each column, from a dict by name or a list by position."""
    if isinstance(constraints, Mapping):
        positions = positions_of(map(str, constraints), schema.names, schema.n_columns, "A constraint")
        directions = list(constraints.values())
    else:
        positions, directions = list(range(schema.n_columns)), list(constraints)
    if len(directions) != len(positions) or any(direction not in (-1, 0, 1) for direction in directions):
        raise HedgerowError(
            f"monotonic_cst must give -1, 0 or 1 by name, or for each of the {schema.n_columns:,} columns."
        )
    trends = np.zeros(schema.n_columns, np.int8)
    trends[positions] = directions
    if trends.any() and n_classes > 2:
        raise HedgerowError(
            f"Monotonic constraints need two classes, and there are {n_classes}. Leave them out."
        )
    if categories := np.flatnonzero(trends * schema.n_levels).tolist():
        raise HedgerowError(
            f"Column {schema.name_of(categories[0])!r} holds categories, which have no order. "
            "Give it as numbers, or leave out its constraint."
        )
    return trends
