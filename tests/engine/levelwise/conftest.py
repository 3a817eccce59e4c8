from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest

from hedgerow.engine.bagging import WeightTotals, make_bag
from hedgerow.engine.levelwise.sapling import Counts
from hedgerow.engine.levelwise.shard import Shard
from hedgerow.methods.base import TrainingSet


@dataclass
class Pooled:
    """Several sources as one."""

    sources: list

    def answer(self, request):
        return sum((source.answer(request) for source in self.sources), np.zeros(request.size, np.int32))


@dataclass
class Case:
    """A generated table with gaps, ties, a copied column, constants, and two categories."""

    data: TrainingSet
    rng: np.random.Generator

    @classmethod
    def of(cls, seed, n_rows=600, n_classes=None):
        rng = np.random.default_rng(seed)
        smooth, few, many = (
            rng.normal(size=n_rows),
            rng.integers(6, size=n_rows),
            rng.integers(300, size=n_rows),
        )
        steps = rng.integers(8, size=n_rows)
        columns = {
            "smooth": smooth,
            "copy": smooth,
            "gaps": np.where(rng.random(n_rows) < 0.3, np.nan, smooth + rng.normal(size=n_rows)),
            "steps": steps,
            "constant": np.ones(n_rows),
            **{f"flag{i}": rng.random(n_rows) < 0.05 for i in range(6)},
            "few": pa.array(few.astype(str), mask=rng.random(n_rows) < 0.1),
            "many": many.astype(str),
        }
        signal = smooth + few % 3 + steps / 4 + 2 * (many % 2) + rng.normal(size=n_rows) / 2
        labels = np.floor(signal).astype(int) % (n_classes or 2 + seed % 3)
        weights = (None, rng.integers(1, 4, n_rows), rng.random(n_rows) + 0.1)[seed // 3 % 3]
        return cls(TrainingSet.of(pa.table(columns), labels, weights, 1), rng)

    @property
    def n_classes(self):
        return len(self.data.classes)

    def bag(self, n_draws=None):
        return make_bag(self.data.labels, self.n_classes, self.data.weights, n_draws)

    def part(self, rows, n_draws=None):
        """The table and the bag of a shard."""
        data, table = self.data, self.data.binned
        weights = None if data.weights is None else data.weights[rows]
        totals = WeightTotals.of(data.weights, table.n_rows)
        part = replace(
            table, by_feature=table.by_feature.take(rows, axis=1), levels=table.levels.take(rows, axis=1)
        )
        return part, make_bag(data.labels[rows], self.n_classes, weights, n_draws, rows, totals)

    def division(self):
        """The rows, shuffled and dealt unevenly. One shard is empty, and one has a single class."""
        labels = self.data.labels
        owners = self.rng.choice(4, len(labels), p=self.rng.dirichlet(np.ones(4)))
        owners[(owners == 0) & (labels != labels[0])] = 1
        return [self.rng.permutation(np.flatnonzero(owners == shard)) for shard in range(5)]

    def shards(self, n_draws=None, **options):
        return Pooled([Shard(*self.part(rows, n_draws), **options) for rows in self.division()])

    def counts(self, source=None, **options):
        source = source or Shard(self.data.binned, self.bag())
        return Counts(source, self.data.binned.bins, self.n_classes, **options)


class Recording:
    def __init__(self, source):
        self.source, self.requests = source, []

    def answer(self, request):
        self.requests.append(request)
        return self.source.answer(request)


@pytest.fixture
def new_case():
    return Case.of


@pytest.fixture
def pooled():
    return Pooled


@pytest.fixture
def recording():
    return Recording


@pytest.fixture
def assert_same_trees():
    def check(first, second):
        for one, other in zip(first, second, strict=True):
            for part, other_part in zip(one, other, strict=True):
                np.testing.assert_array_equal(part, other_part)

    return check
