"""Each tree's rows and their integer weights.

With the bootstrap, a row's weight is a Poisson count drawn from a hash of the tree's key and the row's
number, so it does not depend on which other rows are at hand. Sample weights set the rate of being drawn.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from hedgerow.runtime.hashing import derive_key, fraction, mix
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.table.bins import starts_of

_MAX_TOTAL = 1 << 30
"""Class weights are summed in int32."""
_MAX_RATE = 2
_MAX_COUNT = 8
_CHUNK = 1024


class Bag(NamedTuple):
    """The rows that trees draw from, grouped by class."""

    rows: np.ndarray
    numbers: np.ndarray
    """The rows' numbers in the whole table."""
    class_starts: np.ndarray
    units: np.ndarray
    """The weight of one draw of each row."""
    rates: np.ndarray
    """Each row's expected draws; empty without the bootstrap."""
    absent: np.ndarray
    """Each row's chance of no draw."""
    is_shard: bool


class WeightTotals(NamedTuple):
    """What a shard must know of the whole table's weights to scale its own alike."""

    total: float
    are_whole: bool

    @classmethod
    def of(cls, weights: np.ndarray | None, n_rows: int) -> WeightTotals:
        if weights is None:
            return cls(float(n_rows), True)
        return cls(float(weights.sum()), np.array_equal(weights, np.rint(weights)))

    def merge(self, other: WeightTotals) -> WeightTotals:
        return WeightTotals(self.total + other.total, self.are_whole and other.are_whole)

    @property
    def scale(self) -> float:
        """What turns weights into fixed-point integers. Whole numbers stay, so that they equal repeats."""
        return 1.0 if self.total <= _MAX_TOTAL and self.are_whole else _MAX_TOTAL / self.total


def make_bag(
    labels: np.ndarray,
    n_classes: int,
    weights: np.ndarray | None,
    n_draws: float | None,
    row_numbers: np.ndarray | None = None,
    totals: WeightTotals | None = None,
) -> Bag:
    """A bag of the rows of positive weight. `n_draws` is the bootstrap's expected size, if there is one.

    A shard gives its `row_numbers` in the whole table, and the whole table's `totals` and `n_draws`.
    """
    totals = totals or WeightTotals.of(weights, len(labels))
    rows = np.argsort(labels.astype(np.min_scalar_type(n_classes)), kind="stable").astype(np.uint32)
    if weights is None:
        class_sizes, weights = np.bincount(labels, minlength=n_classes), np.ones(1)
    else:
        rows = rows[weights[rows] > 0]
        class_sizes, weights = np.bincount(labels[rows], minlength=n_classes), weights[rows]
    if n_draws is None:
        units = np.rint(weights * totals.scale).clip(min=1)
        rates = absent = np.empty(0, np.float32)
    else:
        expected = weights / totals.total * n_draws
        # A heavy row is drawn a few times, each counting for many.
        units = np.ceil(expected / _MAX_RATE - 1e-9).clip(min=1)
        rate = (expected / units).astype(np.float32)
        rates, absent = np.full(len(rows), rate), np.full(len(rows), np.exp(-rate))
    numbers = rows if row_numbers is None else row_numbers[rows].astype(np.uint32)
    units = np.full(len(rows), units, np.int32)
    return Bag(rows, numbers, starts_of(class_sizes), units, rates, absent, row_numbers is not None)


class Sample(NamedTuple):
    """One tree's entries, and the label, size and weight of each class among them."""

    entries: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray


class RowDrawer:
    """Draws samples from a bag. Each overwrites the one before."""

    def __init__(self, bag: Bag) -> None:
        self._bag, self._counts = bag, np.empty(_CHUNK, np.int32)
        self._entries = np.empty(len(bag.rows) + 1, np.int64)
        self._classes = np.empty((3, len(bag.class_starts) - 1), np.int32)

    def draw(self, key: int) -> Sample:
        n_entries, n_classes = _draw(self._bag, key, self._counts, self._entries, *self._classes)
        if n_entries == 0 and not self._bag.is_shard:  # a tiny table may draw no row at all
            return self.draw(derive_key(key, -1))
        return Sample(self._entries[:n_entries], *self._classes[:, :n_classes])


@kernel
def _draw(
    bag: Bag,
    key: int,
    counts: np.ndarray,
    entries: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
) -> tuple[int, int]:
    n_entries = n_classes = 0
    for label in range(len(bag.class_starts) - 1):
        first, weight, end = n_entries, 0, bag.class_starts[label + 1]
        for start in range(bag.class_starts[label], end, _CHUNK):
            size = min(_CHUNK, end - start)
            counts[:size] = 1
            for i in range(size if len(bag.rates) else 0):  # a loop of its own, so that it vectorises
                at = uint64(start + i)
                counts[i] = _poisson(mix(key, int64(bag.numbers[at])), bag.rates[at], bag.absent[at])
            for i in range(size):
                row_weight = counts[i] * bag.units[uint64(start + i)]
                entries[uint64(n_entries)] = row_weight << 32 | bag.rows[uint64(start + i)]
                n_entries += row_weight > 0
                weight += row_weight
        if weight:
            labels[n_classes], sizes[n_classes], weights[n_classes] = label, n_entries - first, weight
            n_classes += 1
    return n_entries, n_classes


@inline
def _poisson(bits: int, rate: float, chance_of_none: float) -> np.int32:
    chance, term, count = np.float32(fraction(bits)), np.float32(chance_of_none), np.int32(0)
    for n in range(1, _MAX_COUNT + 1):
        chance -= term
        count += np.int32(chance >= 0)
        term *= rate * np.float32(1 / n)
    return count
