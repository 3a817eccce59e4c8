"""A rule tree as branches that people would draw: the chain of a multiway split is one fork again."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.engine.levelwise.rule_tree import continues_chain
from hedgerow.engine.tree import class_weights, fields_of
from hedgerow.runtime.threads import spans
from hedgerow.table.bins import N_CODES
from hedgerow.table.values import Values

_CELLS_PER_BLOCK = 1 << 22


class Test(NamedTuple):
    """Which codes of a feature lead to a branch. A set of codes has a bit for each; bit 0 is a gap."""

    feature: int
    codes: int
    among: int
    """The codes that reach the fork, given the tests above it."""

    @property
    def takes_missing(self) -> bool:
        return bool(self.codes & 1)


@dataclass(slots=True)
class Branch:
    node: int
    depth: int
    test: Test
    """The root's is of no feature."""
    tests: dict[int, Test]
    """The last test of each feature on the way here, in the order first met."""
    is_leaf: bool


class Outline:
    """Branches are made when asked for: collecting garbage among kept ones costs more than making them."""

    def __init__(self, forest: Forest) -> None:
        (tree,) = forest
        self.bins, self.n_classes, self._ranks = forest.bins, forest.n_classes, tree.ranks
        self.weights = class_weights(tree, forest.n_classes)
        """The training weight of each class at each node."""
        self._fields = [part.tolist() for part in fields_of(tree.nodes)]
        self._n_numeric, self._edge_starts = self.bins.n_numeric, self.bins.edge_starts.tolist()
        self._continues = continues_chain(tree, forest.bins).tolist()
        self._all_codes = [(4 << n_edges) - 1 for n_edges in self.bins.n_edges.tolist()] + [
            sum(1 << rank for rank in set(self.ranks_of(feature).tolist()))
            for feature in range(self.bins.n_numeric, self.bins.n_features)
        ]
        self.root = Branch(0, 0, Test(-1, 0, 0), {}, len(tree.nodes) == 1)

    @cached_property
    def n_leaves(self) -> list[int]:
        """Those at or below each node."""
        *_, links, is_leaf = self._fields
        counts = [1] * len(links)
        for node in reversed(range(len(links))):
            if not is_leaf[node]:
                counts[node] = counts[node + links[node]] + counts[node + links[node] + 1]
        return counts

    def children(self, branch: Branch) -> list[Branch]:
        """In the order of their lowest values. A branch for gaps alone comes last."""
        if branch.is_leaf:
            return []
        lows, spans, features, links, is_leaf = self._fields
        node, tests, feature = branch.node, branch.tests, features[branch.node]
        rest = among = tests[feature].codes if feature in tests else self._all_codes[feature]
        ways: list[tuple[int, int]] = []
        while not ways or self._continues[node]:
            left = ((2 << spans[node]) - 1) << lows[node]
            ways.append((node + links[node], rest & left))
            node, rest = node + links[node] + 1, rest & ~left
        ways.append((node, rest))
        if feature >= self._n_numeric or ways[0][1] < 2:  # a cut between numbers is in order already
            ways.sort(key=lambda way: lowest_code(way[1]) if way[1] > 1 else N_CODES)
        children = []
        for child, codes in ways:
            test = Test(feature, codes, among)
            children.append(Branch(child, branch.depth + 1, test, {**tests, feature: test}, is_leaf[child]))
        return children

    def branches(self, max_depth: int | None = None) -> Iterator[Branch]:
        """Each before its children."""
        waiting = [self.root]
        while waiting:
            yield (branch := waiting.pop())
            if not branch.is_leaf and branch.depth != max_depth:
                waiting += self.children(branch)[::-1]

    def all_codes(self, feature: int) -> int:
        return self._all_codes[feature]

    def is_category(self, feature: int) -> bool:
        return feature >= self._n_numeric

    def ranks_of(self, feature: int) -> np.ndarray:
        """A category's rank for a gap, and then for each level."""
        category = feature - self.bins.n_numeric
        return self._ranks[self.bins.level_starts[category] : self.bins.level_starts[category + 1]]

    def levels_in(self, feature: int, codes: int) -> np.ndarray:
        """The positions, among the column's levels, of those whose ranks are in `codes`."""
        return np.flatnonzero(_as_mask(codes)[self.ranks_of(feature)[1:]])

    def bounds(self, feature: int, codes: int, among: int) -> tuple[float | None, float | None]:
        """The edges that the values of `codes` lie above and up to; None where `among` goes no further."""
        edge, start = self.bins.edges.item, self._edge_starts[feature]
        lowest, highest = lowest_code(codes), codes.bit_length() - 1
        above = edge(start + lowest - 2) if lowest > lowest_code(among) else None
        return above, edge(start + highest - 1) if highest < among.bit_length() - 1 else None

    def tally(self, values: Values, labels: np.ndarray) -> np.ndarray:
        """Like `weights`, but the counts of other rows."""
        counts = np.zeros(self.weights.shape, np.int64)
        for block in spans(values.n_rows, max(1024, _CELLS_PER_BLOCK // (1 + self.bins.n_features))):
            codes, own_labels = self.bins.encode(values.block(block, self.bins.columns)), labels[block]
            waiting = [(self.root, np.arange(len(own_labels)))]
            while waiting:
                branch, rows = waiting.pop()
                counts[branch.node] += np.bincount(own_labels[rows], minlength=self.n_classes)
                if len(rows) and (children := self.children(branch)):
                    feature = children[0].test.feature
                    found = codes[feature, rows]
                    found = self.ranks_of(feature)[found] if self.is_category(feature) else found
                    waiting += [(child, rows[_as_mask(child.test.codes)[found]]) for child in children]
        return counts


def lowest_code(codes: int) -> int:
    """The lowest code of a value; -1 if there is none."""
    values = codes & ~1
    return (values & -values).bit_length() - 1


def _as_mask(codes: int) -> np.ndarray:
    octets = np.frombuffer(codes.to_bytes(N_CODES // 8, "little"), np.uint8)
    return np.unpackbits(octets, bitorder="little").view(np.bool_)
