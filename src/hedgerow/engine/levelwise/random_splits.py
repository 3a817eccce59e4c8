"""How a forest's nodes choose their splits from tables: just as the depth-first kernel does from rows."""

from typing import NamedTuple

import numpy as np

from hedgerow.engine.counts import BATCH
from hedgerow.engine.draws import Draws, draw, draw_batch, n_weighted, put_back
from hedgerow.engine.grow import Limits
from hedgerow.engine.levelwise.batch import Batch, Sums, new_sums, read_slot, totals_of, weigh
from hedgerow.engine.levelwise.branching import LEAF, TRY_AGAIN
from hedgerow.engine.levelwise.chooser import Chooser
from hedgerow.engine.levelwise.frontier import Lists
from hedgerow.engine.levelwise.requests import width_of
from hedgerow.engine.levelwise.sapling import Sapling
from hedgerow.engine.scores import NO_CUT, best_split, chance_of, cut_of, gain_bits, gain_of
from hedgerow.engine.training import Growth
from hedgerow.runtime.kernel import inline, inline_view, kernel
from hedgerow.table.bins import starts_of

_MORE_FEATURES = 4
"""A node for which the features asked for were not enough asks again, for this many times as many."""
_UNKNOWN = -1
_DOUBLING = 1 << 23
"""What twice the gain adds to a merit, which holds the bits of a float32."""


class Pools(NamedTuple):
    """Every tree's `Draws`."""

    starts: np.ndarray
    features: np.ndarray
    swaps: np.ndarray
    tickets: np.ndarray
    per_node: int


class Spent(NamedTuple):
    """The features that nodes could not split on, as linked lists. A node's `legacy` heads its own."""

    links: np.ndarray
    """(places, 2): a feature, and the place of the one before it. Place 0 ends every list."""
    marks: np.ndarray
    """For each feature, whether it is in the list of the node at hand."""


class _Scoring(NamedTuple):
    criterion: int
    min_side: np.ndarray
    """For each tree."""
    random_cuts: bool
    trends: np.ndarray


class RandomSplits(Chooser):
    """Each node takes the best cut of the features that it draws."""

    candidate = np.dtype([("merit", np.int32), ("side", np.int32), ("is_spent", np.bool_)])
    gain_field = "merit"

    def __init__(self, sapling: Sapling, growth: Growth, pools: list[np.ndarray], n_features: int) -> None:
        totals = zip(sapling.n_rows.tolist(), sapling.roots["weight"].tolist(), strict=True)
        self.limits: list[Limits] = [growth.limits(n_rows, weight) for n_rows, weight in totals]
        self.max_depth = self.limits[0].max_depth
        self.min_split = np.array([limits.min_split for limits in self.limits])
        self._scoring = _Scoring(
            growth.criterion,
            np.array([limits.min_side for limits in self.limits]),
            bool(growth.random_cuts),
            np.zeros(n_features, np.int8) if growth.trends is None else growth.trends,
        )
        self._min_gain = np.array([limits.min_gain for limits in self.limits])
        self._n_classes, self._slot_of = sapling.n_classes, np.full(n_features, _UNKNOWN)
        self._spent, self._n_spent = Spent(np.zeros((1, 2), np.int64), np.zeros(n_features, np.bool_)), 1

        sizes, features = np.array([len(pool) for pool in pools]), np.concatenate(pools)
        self._lists = Lists(starts_of(sizes), features.astype(np.int64))
        self._pools = Pools(
            self._lists.starts,
            features.astype(np.int32),
            np.empty(n_features, np.int32),
            growth.tickets,
            growth.features_per_node,
        )
        self.tries_all = bool(len(growth.tickets) == 0 and growth.features_per_node >= sizes.max())

    def features(self, nodes: np.ndarray) -> tuple[Lists, np.ndarray]:
        if self.tries_all:
            return self._lists, nodes["tree"]
        per_node = self._pools.per_node
        n_wanted = np.minimum(
            per_node * _MORE_FEATURES ** nodes["n_attempts"],
            np.diff(self._pools.starts)[nodes["tree"]] + per_node,
        )
        lists = Lists(np.zeros(len(nodes) + 1, np.int64), np.empty(n_wanted.sum(), np.int64))
        _draw_features(self._pools, self._spent, nodes, n_wanted, lists)
        return Lists(lists.starts, lists.features[: lists.starts[-1]]), np.arange(len(nodes))

    def score(self, batch: Batch, first: int, end: int, candidates: np.ndarray) -> None:
        _score(batch, first, end, self._scoring, new_sums(self._n_classes), candidates)

    def halve_gains(self, candidates: np.ndarray, n_times: int) -> None:
        merits, loss = candidates["merit"], n_times * _DOUBLING
        merits[merits >= loss] -= loss

    def choose(self, batch: Batch, candidates: np.ndarray, choices: np.ndarray) -> None:
        if (n_needed := self._n_spent + len(candidates) + BATCH * len(choices)) > len(self._spent.links):
            self._spent = self._spent._replace(links=np.resize(self._spent.links, (2 * n_needed, 2)))
        search = _Search(candidates, self._slot_of, self._spent, np.empty(BATCH, np.int64), self.tries_all)
        self._n_spent = _choose(batch, search, self._pools, self._min_gain, self._n_spent, choices)

    def spent_features(self, head: int) -> np.ndarray:
        features = []
        while head:
            feature, head = self._spent.links[head]
            features.append(feature)
        return np.unique(np.array(features, np.int32))


class _Search(NamedTuple):
    candidates: np.ndarray
    slot_of: np.ndarray
    """Each feature's slot at the node at hand."""
    spent: Spent
    drawn: np.ndarray
    tries_all: bool
    """If so, a feature without a slot is one that did not vary in the parent."""


@inline_view
def _draws_of(pools: Pools, tree: int) -> Draws:
    pool = pools.features[pools.starts[tree] : pools.starts[tree + 1]]
    return Draws(pool, pools.swaps, pools.tickets, min(pools.per_node, len(pool)))


@inline
def _mark(spent: Spent, head: int, is_spent: bool) -> None:
    while head:
        spent.marks[spent.links[head, 0]] = is_spent
        head = spent.links[head, 1]


@kernel
def _draw_features(pools: Pools, spent: Spent, nodes: np.ndarray, n_wanted: np.ndarray, lists: Lists) -> None:
    for i in range(len(nodes)):
        node, end, turn = nodes[i], lists.starts[i], 0
        draws = _draws_of(pools, node.tree)
        _mark(spent, node.legacy, True)
        while end - lists.starts[i] < n_wanted[i] and turn < n_weighted(draws) + len(draws.pool):
            lists.features[end] = draw(draws, node.key, turn)
            end += not spent.marks[lists.features[end]]
            turn += 1
        lists.starts[i + 1] = end
        _mark(spent, node.legacy, False)
        put_back(draws, turn)


@kernel
def _score(batch: Batch, first: int, end: int, scoring: _Scoring, sums: Sums, candidates: np.ndarray) -> None:
    for slot in range(first, end):
        candidate, feature = candidates[slot], batch.slots.features[slot]
        candidate.merit, trend = NO_CUT, scoring.trends[feature]
        n_classes = read_slot(batch, slot, sums)
        if n_classes:
            owner, width = batch.slots.owners[slot], width_of(batch.slots, slot)
            node, weight = batch.nodes[owner], weigh(sums, n_classes)
            min_side = max(scoring.min_side[node.tree], batch.min_sides[owner])
            totals = totals_of(sums, n_classes, weight, min_side, scoring.criterion)
            chance = chance_of(node.key, feature, scoring.random_cuts)
            candidate.merit, candidate.side = best_split(
                sums.left, sums.codes, width, True, totals, trend, chance
            )
        candidate.is_spent = candidate.merit == NO_CUT and trend == 0  # a trend may yet hold further down


@kernel
def _choose(
    batch: Batch, search: _Search, pools: Pools, min_gain: np.ndarray, n_spent: int, choices: np.ndarray
) -> int:
    slots = batch.slots
    for owner in range(len(choices)):
        node, choice = batch.nodes[owner], choices[owner]
        choice.slot = LEAF
        if not batch.is_scored[owner]:
            continue
        own = range(slots.feature_starts[owner], slots.feature_starts[owner + 1])
        for slot in own:
            search.slot_of[slots.features[slot]] = slot
        _mark(search.spent, node.legacy, True)
        best, head = _search(search, _draws_of(pools, node.tree), node.key, node.legacy, n_spent)
        _mark(search.spent, head, False)
        for slot in own:
            search.slot_of[slots.features[slot]] = _UNKNOWN

        if best == TRY_AGAIN:
            choice.slot = TRY_AGAIN
            node.n_attempts += 1
        elif best != LEAF and gain_of(search.candidates[best].merit) >= min_gain[node.tree]:
            offer = search.candidates[best]
            choice.slot, choice.cut, choice.side, choice.n_branches = best, cut_of(offer.merit), offer.side, 2
            node.legacy, n_spent = head, max(n_spent, head + 1)
    return n_spent


@inline
def _search(search: _Search, draws: Draws, key: int, head: int, free: int) -> tuple[int, int]:
    """The best slot among a node's draws, and the new head of its spent features."""
    links, marks = search.spent
    best, merit, turn, n_tried = LEAF, NO_CUT, 0, 0
    while best != TRY_AGAIN:
        n_drawn, turn = draw_batch(draws, key, turn, n_tried, merit != NO_CUT, marks, search.drawn)
        if n_drawn == 0:
            break
        n_tried += n_drawn
        for feature in search.drawn[:n_drawn]:
            slot = search.slot_of[feature]
            if slot == _UNKNOWN:
                if search.tries_all:
                    continue
                best = TRY_AGAIN
                break
            if search.candidates[slot].is_spent:
                links[free, 0], links[free, 1], marks[feature] = feature, head, True
                head, free = free, free + 1
            elif gain_bits(search.candidates[slot].merit) > gain_bits(merit):
                best, merit = slot, search.candidates[slot].merit
    put_back(draws, turn)
    return best, head
