"""Charts as data, in a unit square. The template draws them as SVG, so the browser sets all the text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Ticks = Sequence[tuple[float, str]]
PERCENT_TICKS = [(step / 4, f"{step / 4:.0%}") for step in range(5)]


class Series(NamedTuple):
    name: str | None
    """None for one that stays in the background."""
    line: Sequence[tuple[float, float]]
    dots: Sequence[tuple[float, float]] = ()


class Chart(NamedTuple):
    title: str
    series: list[Series]
    x_title: str = ""
    y_title: str = ""
    x_ticks: Ticks = PERCENT_TICKS
    y_ticks: Ticks = PERCENT_TICKS
    has_diagonal: bool = False


def points(x: np.ndarray, y: np.ndarray) -> list[tuple[float, float]]:
    return list(zip(x.tolist(), y.tolist(), strict=True))
