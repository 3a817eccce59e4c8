"""The rounds: ask for the tables of as many open nodes as the budget allows, choose their splits, repeat.

The children of one round go first in the next, while their parents' tables are still at hand: where all
nodes try the same features, the heaviest child of a split is inferred from those instead of counted.
The order of the nodes, and so the budget, has no effect on the trees.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from hedgerow.engine.levelwise.batch import COUNTED, HELPER, INCONSISTENT, INFERRED, Batch, infer
from hedgerow.engine.levelwise.branching import CHOICE, TRY_AGAIN
from hedgerow.engine.levelwise.requests import Slots, lay_out, part_of, widths_of
from hedgerow.engine.levelwise.sapling import Counts, InconsistentCounts, Sapling
from hedgerow.engine.levelwise.tasks import share_out
from hedgerow.engine.nodes import LOWER_HALF
from hedgerow.runtime.lanes import WIDTH
from hedgerow.runtime.progress import report
from hedgerow.table.bins import starts_of

RISKY_HALVINGS = 2
"""How often the gain is halved of a split that has a child lighter than `Counts.safe_side`.

Such a split may end a large node's growth to set a few rows apart, so it must be much the best to be chosen.
"""
_STEPS_PER_SLOT = 100


class Lists(NamedTuple):
    """Lists of features, end to end."""

    starts: np.ndarray
    features: np.ndarray


class Chooser(ABC):
    """A kind of tree: which features its nodes try, and which split wins."""

    candidate: np.dtype
    """What is noted for each slot."""
    tries_all: bool
    """Whether every node tries all of its tree's features."""
    max_depth: int
    min_split: np.ndarray
    """For each tree, the least weight of a node that may be split."""

    @abstractmethod
    def features(self, nodes: np.ndarray) -> tuple[Lists, np.ndarray]:
        """Lists of features, and the one that each of the open `nodes` is to try."""

    @abstractmethod
    def score(self, batch: Batch, first: int, end: int, candidates: np.ndarray) -> None:
        """Read the slots from `first` up to `end` with `read_slot`, and fill in their candidates."""

    @abstractmethod
    def prefer(self, safe: np.ndarray, candidates: np.ndarray) -> None:
        """Apply `RISKY_HALVINGS` to `candidates`, and put in those of `safe` that are then better."""

    @abstractmethod
    def choose(self, batch: Batch, candidates: np.ndarray, choices: np.ndarray) -> None:
        """Fill in each node's choice."""


def grow(counts: Counts, sapling: Sapling, chooser: Chooser, n_threads: int, park_at: int = 0) -> np.ndarray:
    """Grow `sapling`. Open nodes that weigh no more than `park_at` are left as leaves, and returned."""
    return _Grower(counts, sapling, chooser, n_threads, park_at).run()


def runs(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`range(start, start + size)` for each pair, end to end."""
    ends = starts_of(sizes)
    return np.arange(ends[-1]) + np.repeat(starts - ends[:-1], sizes)


class _Grower:
    def __init__(
        self, counts: Counts, sapling: Sapling, chooser: Chooser, n_threads: int, park_at: int
    ) -> None:
        self.counts, self.sapling, self.chooser = counts, sapling, chooser
        self.n_threads, self.park_at, self.widths = n_threads, park_at, widths_of(counts.bins)
        self.parked = [sapling.roots[:0]]
        self.before: Batch | None = None
        self.buffers = [np.empty(0, np.int32)] * 2
        self.waiting = sapling.roots.compress(self._wanted(sapling.roots))

    def run(self) -> np.ndarray:
        total = int(self.sapling.roots["weight"].sum())
        while len(self.waiting):
            report("Growing trees", max(total - int(self.waiting["weight"].sum()), 0), total)
            batch, parent_slots, sibling_ends = self._next_batch()
            self._count(batch)
            again = self._cannot_infer(batch, sibling_ends)
            choices = self._choose(batch, parent_slots, sibling_ends)
            children = self._with_roles(self.sapling.split(batch, choices))
            again |= choices["slot"] == TRY_AGAIN
            if again.any() or len(self.waiting):
                others = np.concatenate([batch.nodes.compress(again), self.waiting])
                others = others.compress(others["role"] != HELPER)
                others["parent"], others["role"] = -1, COUNTED
                children = np.concatenate([children, others])
            self.waiting, self.before = children, batch if self.chooser.tries_all else None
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

    def _with_roles(self, children: np.ndarray) -> np.ndarray:
        """The children that need tables, family by family, an inferred one last in its family."""
        if not self.chooser.tries_all or len(children) == 0:
            return children.compress(self._wanted(children))
        children = children.take(np.argsort(children["parent"] << 32 | children["weight"], kind="stable"))
        wanted, parents = self._wanted(children), children["parent"]
        is_heaviest = np.append(parents[1:] != parents[:-1], True)
        # Inferring costs the tables of the closed siblings, and saves one.
        infers = np.bincount(parents, ~wanted) <= 1
        infers[parents[is_heaviest & ~wanted]] = False
        children["role"] = np.where(
            wanted, np.where(is_heaviest & infers[parents], INFERRED, COUNTED), HELPER
        )
        return children.compress(wanted | infers[parents])

    def _feature_lists(self) -> tuple[Lists, np.ndarray, np.ndarray]:
        """Lists, the one of each waiting node, and the last batch's slots that begin the lists.

        A child tries only the features that varied in its parent.
        """
        lists, which = self.chooser.features(self.waiting)
        if self.before is None:
            return lists, which, np.zeros(1, np.int64)
        slots, parents = self.before.slots, self.waiting["parent"]
        varying = np.flatnonzero(self.before.n_occupied > 1)
        starts = np.concatenate(
            [np.searchsorted(varying, slots.feature_starts[:-1]), len(varying) + lists.starts]
        )
        features = np.concatenate([slots.features[varying], lists.features])
        return Lists(starts, features), np.where(parents >= 0, parents, len(slots.nodes) + which), varying

    def _next_batch(self) -> tuple[Batch, np.ndarray, np.ndarray]:
        """Take nodes off the queue. Also gives each slot's parent slot, and where siblings end."""
        lists, which, varying = self._feature_lists()
        is_counted = self.waiting["role"] != INFERRED
        code_starts = starts_of(self.widths[lists.features])[lists.starts]
        sizes = np.cumsum(
            (self.waiting["n_classes"] * (code_starts[which + 1] - code_starts[which]) + 1) * is_counted
        )
        n_taken = np.searchsorted(sizes, max(self.counts.round_size, sizes[0]), side="right")
        order = np.argsort(~is_counted[:n_taken], kind="stable")
        nodes, self.waiting = self.waiting.take(order), self.waiting[n_taken:]

        n_classes, which = nodes["n_classes"], which[order]
        tallies = self.sapling.tallies[runs(nodes["first_tally"], n_classes)]
        n_features = lists.starts[which + 1] - lists.starts[which]
        picks = runs(lists.starts[which], n_features)
        slots = lay_out(
            nodes["index"], n_classes, tallies >> 32, n_features, lists.features[picks], self.widths
        )
        batch = Batch(
            nodes,
            slots,
            tables=self._free_tables(slots.starts[-1] + WIDTH),
            weights=tallies & LOWER_HALF,
            is_partial=np.zeros(len(nodes), np.bool_),
            is_scored=nodes["role"] != HELPER,
            min_sides=np.zeros(len(nodes), np.int64),
            n_occupied=np.empty(len(picks), np.int64),
        )
        parent_slots = varying.take(picks, mode="clip") if len(varying) else picks
        return batch, parent_slots, np.cumsum(is_counted[:n_taken])[order]

    def _free_tables(self, size: int) -> np.ndarray:
        """Two buffers take turns, since the first touch of new memory costs more than filling it."""
        self.buffers.reverse()
        if len(self.buffers[0]) < size:
            self.buffers[0] = np.empty(2 * size, np.int32)
        return self.buffers[0][:size]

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

    def _cannot_infer(self, batch: Batch, sibling_ends: np.ndarray) -> np.ndarray:
        """The nodes that must be counted after all, since a shard withheld a sibling. They are not scored."""
        if not batch.is_partial.any():
            return np.zeros(len(batch.nodes), np.bool_)
        is_inferred, n_partial = batch.nodes["role"] == INFERRED, starts_of(batch.is_partial)
        firsts = np.where(is_inferred, sibling_ends - batch.nodes["n_siblings"], sibling_ends)
        cannot = n_partial[sibling_ends] > n_partial[firsts]
        batch.is_scored[cannot] = False
        return cannot

    def _choose(self, batch: Batch, parent_slots: np.ndarray, sibling_ends: np.ndarray) -> np.ndarray:
        slots = batch.slots
        candidates = np.empty(len(slots.features), self.chooser.candidate)
        if safe_side := self.counts.safe_side:
            cautious = batch._replace(min_sides=_safe_sides(batch.nodes["weight"], safe_side))
            safe = np.empty_like(candidates)

        def score_some(first: int, end: int) -> None:
            if self.before is not None:
                infer(batch, self.before, parent_slots, sibling_ends, first, end)
            if safe_side:  # first, since scoring also notes the features that no node below will need
                self.chooser.score(cautious, first, end, safe)
            self.chooser.score(batch, first, end, candidates)
            if safe_side:
                self.chooser.prefer(safe[first:end], candidates[first:end])

        steps = ((slots.starts[1:] - slots.starts[:-1]) // 2 + _STEPS_PER_SLOT) * batch.is_scored[
            slots.owners
        ]
        share_out(score_some, steps, self.n_threads)
        if (batch.n_occupied == INCONSISTENT).any():
            raise InconsistentCounts
        choices = np.empty(len(batch.nodes), CHOICE)
        self.chooser.choose(batch, candidates, choices)
        return choices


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
