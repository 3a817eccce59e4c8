"""Partial dependence: the mean probability of some rows, were they all to have one value in a column."""

import numpy as np

from hedgerow.methods.base import TableClassifier
from hedgerow.report.mixture import edited
from hedgerow.report.page.charts import Chart, Series, Ticks, points
from hedgerow.report.page.curves import FEWEST_ROWS
from hedgerow.report.reasons import shown_value
from hedgerow.report.wording import plain
from hedgerow.table.inputs import ALL_ROWS
from hedgerow.table.kinds import MOMENTS, SECONDS_PER_DAY, Kind
from hedgerow.table.schema import Schema
from hedgerow.table.values import Values

_MOST_VALUES, _MOST_CLASSES = 10, 4
_MOST_ROWS, _FEWEST_BACKGROUND_ROWS, _MOST_CELLS = 300, 20, 500_000
_STEPS = 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25


def dependence_charts(
    model: TableClassifier, values: Values, columns: list[int], focus: int | None
) -> list[Chart]:
    """All on one scale. Without a `focus`, each shows the classes that its column moves most."""
    schema, width = model.schema_, model.n_features_in_ if values.sparse is None else 1
    n_rows = min(values.n_rows, int(np.clip(_MOST_CELLS // width, _FEWEST_BACKGROUND_ROWS, _MOST_ROWS)))
    rows, found = np.random.default_rng(0).permutation(values.n_rows)[:n_rows], []
    for column in columns:
        grid = _grid(schema, column, values.block(ALL_ROWS, np.array([column]))[:, 0].astype(np.float64))
        if len(grid) > 1:
            copies = np.tile(rows, len(grid))
            changed = edited(values, copies, np.full(len(copies), column), grid.repeat(n_rows))
            means = model.predict_proba(changed).reshape(len(grid), n_rows, -1).mean(axis=1)
            moved = np.sort(np.argsort(-np.ptp(means, axis=0))[:_MOST_CLASSES])
            codes = moved if focus is None else np.array([focus])
            found.append((column, grid, codes, means[:, codes]))
    if not found:
        return []
    bottom, height, y_ticks = _scale([means for *_, means in found])
    charts = []
    for column, grid, codes, means in found:
        places, is_joined = (
            (np.arange(len(grid)) + 0.5) / len(grid),
            ~np.isnan(grid) & (not schema.n_levels[column]),
        )
        series = [
            Series(plain(label), points(places[is_joined], own[is_joined]), points(places, own))
            for label, own in zip(model.classes_[codes].tolist(), (means.T - bottom) / height, strict=True)
        ]
        x_ticks = [(place, _label(schema, column, value)) for place, value in points(places, grid)]
        charts.append(Chart(plain(schema.name_of(column)), series, x_ticks=x_ticks, y_ticks=y_ticks))
    return charts


def _grid(schema: Schema, column: int, cells: np.ndarray) -> np.ndarray:
    """Common values or rounded quantiles, so that none is one row's own; then NaN, if gaps are common."""
    distinct, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
    is_common = counts >= FEWEST_ROWS
    if schema.n_levels[column] or len(distinct) <= _MOST_VALUES:
        grid = distinct[is_common][np.argsort(-counts[is_common], kind="stable")[:_MOST_VALUES]]
        grid = grid if schema.n_levels[column] else np.sort(grid)
    else:
        shares = (np.arange(_MOST_VALUES) + 0.5) / _MOST_VALUES
        places = np.unique(counts.cumsum().searchsorted(shares * counts.sum()))
        if len(places) < _MOST_VALUES // 2:  # most rows share a value, and the rest would get no point
            rest = np.where(counts == counts.max(), 1, counts)
            places = np.union1d(places, rest.cumsum().searchsorted(shares * rest.sum()))
        grid = _rounded(distinct[places], is_common[places], Kind(schema.kinds[column]))
    return np.append(grid, [np.nan] * int(np.isnan(cells).sum() >= FEWEST_ROWS))


def _rounded(grid: np.ndarray, is_common: np.ndarray, kind: Kind) -> np.ndarray:
    """Each value to the leading digit of its distance from its neighbours."""
    with np.errstate(over="ignore"):
        steps = np.minimum(np.diff(grid, prepend=-np.inf), np.diff(grid, append=np.inf)).clip(max=1e300)
    unit = SECONDS_PER_DAY if kind in MOMENTS and steps.min() >= SECONDS_PER_DAY else 1
    digits = -np.floor(np.log10(steps / unit)).astype(np.int64)
    rounded = [
        round(value / unit, own) * unit for value, own in zip(grid.tolist(), digits.tolist(), strict=True)
    ]
    return np.unique(np.where(is_common & (grid % 1 == 0), grid, rounded))


def _label(schema: Schema, column: int, value: float) -> str:
    if np.isnan(value):
        return "(missing)"
    if schema.n_levels[column]:
        return plain(schema.user_value(column, value))
    return shown_value(schema, column, value).removesuffix(" 00:00:00")


def _scale(means: list[np.ndarray]) -> tuple[float, float, Ticks]:
    """The bottom and the height of the shortest axis of four round steps that holds all `means`."""
    lowest, highest = min(own.min() for own in means), max(own.max() for own in means)
    for step in _STEPS:
        bottom = min(max(lowest // step * step, 0), 1 - 4 * step)
        if bottom + 4 * step >= highest - 1e-9:
            break
    return bottom, 4 * step, [(tick / 4, f"{100 * (bottom + tick * step):.3g}%") for tick in range(5)]
