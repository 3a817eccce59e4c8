"""The rounds: ask for the tables of as many open nodes as the budget allows, choose their splits, repeat.

The order of the nodes, and so the budget, has no effect on the trees.
"""

import numpy as np

from hedgerow.engine.levelwise.batch import INCONSISTENT, INFERRED, Batch, Kin, infer
from hedgerow.engine.levelwise.branching import CHOICE, TRY_AGAIN
from hedgerow.engine.levelwise.chooser import Chooser
from hedgerow.engine.levelwise.frontier import Frontier
from hedgerow.engine.levelwise.requests import Slots, part_of, widths_of
from hedgerow.engine.levelwise.sapling import Counts, InconsistentCounts, Sapling
from hedgerow.engine.levelwise.tasks import share_out
from hedgerow.runtime.progress import report
from hedgerow.table.bins import starts_of

_RISKY_HALVINGS = 2
"""How often the gain is halved of a split that has a child lighter than `Counts.safe_side`.

Such a split may end a large node's growth to set a few rows apart, so it must be much the best to be chosen.
"""
_STEPS_PER_SLOT = 100


def grow(counts: Counts, sapling: Sapling, chooser: Chooser, n_threads: int, park_at: int = 0) -> np.ndarray:
    """Grow `sapling`. Open nodes that weigh no more than `park_at` are left as leaves, and returned."""
    return _Grower(counts, sapling, chooser, n_threads, park_at).run()


class _Grower:
    def __init__(
        self, counts: Counts, sapling: Sapling, chooser: Chooser, n_threads: int, park_at: int
    ) -> None:
        self.counts, self.sapling, self.chooser = counts, sapling, chooser
        self.n_threads, self.park_at = n_threads, park_at
        self.parked = [sapling.roots[:0]]

    def run(self) -> np.ndarray:
        roots, counts = self.sapling.roots, self.counts
        wanted = roots.compress(self._wanted(roots))
        frontier = Frontier(wanted, widths_of(counts.bins), counts.round_size, self.chooser.tries_all)
        total = int(roots["weight"].sum())
        while len(frontier.waiting):
            report("Growing trees", max(total - int(frontier.waiting["weight"].sum()), 0), total)
            batch, kin = frontier.take(*self.chooser.features(frontier.waiting), self.sapling.tallies)
            self._count(batch)
            must_count = _cannot_infer(batch, kin)
            batch.is_scored[must_count] = False
            choices = self._choose(batch, kin)
            children = self.sapling.split(batch, choices)
            again = batch.nodes.compress(must_count | (choices["slot"] == TRY_AGAIN))
            frontier.put(children, self._wanted(children), again)
        return np.concatenate(self.parked)

    def _wanted(self, nodes: np.ndarray) -> np.ndarray:
        """Which of the new `nodes` are to be split here. Those that are left to others are parked."""
        is_open = (
            (nodes["n_classes"] > 1)
            & (nodes["depth"] < self.chooser.max_depth)
            & (nodes["weight"] >= self.chooser.min_split[nodes["tree"]])
        )
        if self.park_at:
            self.parked.append(nodes.compress(is_open & (nodes["weight"] <= self.park_at)))
        return is_open & (nodes["weight"] > self.park_at)

    def _count(self, batch: Batch) -> None:
        """Fill the counted nodes' tables. A node too wide for the budget takes several requests."""
        slots = batch.slots
        first, stop = 0, slots.feature_starts[np.count_nonzero(batch.nodes["role"] != INFERRED)]
        while first < stop:
            end = _end_of_round(slots, first, stop, self.counts.round_size)
            request = self.sapling.request(part_of(slots, first, end))
            tables, withheld = request.parts(self.counts.ask(request))
            batch.tables[slots.starts[first] : slots.starts[end]] = tables
            batch.is_partial[slots.owners[first] : slots.owners[end - 1] + 1] |= withheld != 0
            first = end

    def _choose(self, batch: Batch, kin: Kin | None) -> np.ndarray:
        slots, chooser = batch.slots, self.chooser
        candidates = np.empty(len(slots.features), chooser.candidate)
        if safe_side := self.counts.safe_side:
            cautious = batch._replace(min_sides=_safe_sides(batch.nodes["weight"], safe_side))
            safe = np.empty_like(candidates)

        def score_some(first: int, end: int) -> None:
            if kin:
                infer(batch, kin, first, end)
            if safe_side:  # first, since scoring also notes the features that no node below will need
                chooser.score(cautious, first, end, safe)
            chooser.score(batch, first, end, candidates)
            if safe_side:
                _prefer_safe(chooser, safe[first:end], candidates[first:end])

        steps = (slots.starts[1:] - slots.starts[:-1]) // 2 + _STEPS_PER_SLOT
        share_out(score_some, steps * batch.is_scored[slots.owners], self.n_threads)
        if INCONSISTENT in batch.n_occupied:
            raise InconsistentCounts
        choices = np.empty(len(batch.nodes), CHOICE)
        chooser.choose(batch, candidates, choices)
        return choices


def _cannot_infer(batch: Batch, kin: Kin | None) -> np.ndarray:
    """A mask of the nodes that must be counted after all, since a shard withheld a sibling."""
    if kin is None or not np.count_nonzero(batch.is_partial):
        return np.zeros(len(batch.nodes), np.bool_)
    is_inferred, n_partial = batch.nodes["role"] == INFERRED, starts_of(batch.is_partial)
    firsts = np.where(is_inferred, kin.sibling_ends - batch.nodes["n_siblings"], kin.sibling_ends)
    return n_partial[kin.sibling_ends] > n_partial[firsts]


def _prefer_safe(chooser: Chooser, safe: np.ndarray, candidates: np.ndarray) -> None:
    chooser.halve_gains(candidates, _RISKY_HALVINGS)
    np.copyto(candidates, safe, where=safe[chooser.gain_field] > candidates[chooser.gain_field])


def _safe_sides(weights: np.ndarray, safe_side: int) -> np.ndarray:
    """A node too light for safe children is best cut near its middle. The lightest have nothing to lose."""
    return np.where(weights >= safe_side, np.minimum(weights // 3, safe_side), 0)


def _end_of_round(slots: Slots, first: int, stop: int, round_size: int) -> int:
    """The end of the longest run of slots from `first` whose answer fits; one slot if none does."""
    if slots.starts[stop] - slots.starts[first] + slots.owners[stop - 1] - slots.owners[first] < round_size:
        return stop
    sizes = (
        slots.starts[first + 1 : stop + 1]
        - slots.starts[first]
        + slots.owners[first:stop]
        - slots.owners[first]
    )
    return first + max(1, int(np.searchsorted(sizes, round_size)))
