"""Trees while they grow, and how they start."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hedgerow.engine.levelwise.batch import NO_PARENT, OPEN_NODE, Batch
from hedgerow.engine.levelwise.branching import branch, new_workspace
from hedgerow.engine.levelwise.requests import COUNT_BYTES, Census, Count, Request, Slots, Source
from hedgerow.engine.nodes import LEAF_SPAN, MAX_NODES
from hedgerow.engine.training import RANKS_STREAM, ROOT_STREAM, ROWS_STREAM, tree_key
from hedgerow.engine.tree import Tree, nodes_of, pack_tree
from hedgerow.errors import HedgerowError
from hedgerow.runtime.hashing import derive_key
from hedgerow.runtime.threads import spans
from hedgerow.table.bins import Bins

ROUND_BYTES = 1 << 24
_MAX_DRAWS = 100
_MAX_WEIGHT = (1 << 31) - 1

Ranker = Callable[[np.ndarray, np.ndarray, int, int], np.ndarray]
"""A tree's ranks, from the arguments of `ranks_from_counts`."""


class InconsistentCounts(HedgerowError):
    def __init__(self) -> None:
        super().__init__(
            "The counts of a node disagree with those of its parent: rows were added, changed or lost during "
            "the fit. Fit again on rows that stay as they are."
        )


@dataclass(frozen=True)
class Counts:
    """A source, what its codes mean, and the most that one of its answers may hold."""

    source: Source
    bins: Bins
    n_classes: int
    round_bytes: int = ROUND_BYTES
    safe_side: int = 0
    """Shards may withhold a lighter child together with its sibling, which then cannot grow."""

    @property
    def round_size(self) -> int:
        return self.round_bytes // COUNT_BYTES

    def ask(self, request: Request) -> np.ndarray:
        if request.size > self.round_size:
            raise HedgerowError(
                f"A round needs at least {request.size * COUNT_BYTES:,} bytes of counts, and the "
                f"budget is {self.round_bytes:,}. Raise the budget."
            )
        answer = self.source.answer(request)
        if answer.shape != (request.size,) or answer.dtype != np.int32:
            raise HedgerowError(
                f"A source gave {answer.shape} of {answer.dtype} for {request.size:,} counts."
            )
        return answer


class Sapling:
    """Some trees of a forest in one array of nodes, the roots first."""

    def __init__(self, counts: Counts, numbers: range, seed: int, rank: Ranker, redraws: bool = True) -> None:
        self.n_classes = counts.n_classes
        self.keys = np.array([tree_key(seed, number, ROWS_STREAM) for number in numbers], np.int64)
        self.ranks = np.zeros((len(numbers), counts.bins.level_starts[-1]), np.uint8)
        self.n_rows = np.zeros(len(numbers), np.int64)
        rank_keys = [tree_key(seed, number, RANKS_STREAM) for number in numbers]
        weights = self._take_census(counts, rank, redraws, rank_keys)

        owners, labels = np.nonzero(weights)
        n_tallies = np.bincount(owners)
        self.tallies = labels << 32 | weights[owners, labels]
        self.roots = np.zeros(len(numbers), OPEN_NODE)
        self.roots["first_tally"], self.roots["n_classes"] = np.cumsum(n_tallies) - n_tallies, n_tallies
        self.nodes = nodes_of(0, LEAF_SPAN, n_tallies, self.roots["first_tally"])
        self.roots["index"] = self.roots["tree"] = np.arange(len(numbers))
        self.roots["key"] = [tree_key(seed, number, ROOT_STREAM) for number in numbers]
        self.roots["weight"], self.roots["parent"] = weights.sum(axis=1), NO_PARENT

    def _take_census(self, counts: Counts, rank: Ranker, redraws: bool, rank_keys: list[int]) -> np.ndarray:
        """Fill in the ranks and the counts of rows, and return each tree's class weights."""
        level_starts = counts.bins.level_starts
        weights = np.zeros((len(self.keys), self.n_classes), np.int64)
        at_once = max(1, counts.round_size // Census(self.keys[:1], self.n_classes, self.ranks.shape[1]).size)
        empty = np.arange(len(self.keys))
        for _ in range(_MAX_DRAWS):
            for some in spans(len(empty), at_once):
                trees = empty[some]
                census = Census(self.keys[trees], self.n_classes, self.ranks.shape[1])
                answer = counts.ask(census)
                self.n_rows[trees], weights[trees], by_level = census.parts(answer)
                if answer.min() < 0 or weights[trees].sum(axis=1).max() > _MAX_WEIGHT:
                    raise HedgerowError(
                        "The shards' weights add up to over 2**31. Give them one common scale."
                    )
                for tree, table in zip(trees, by_level, strict=True):
                    if table.any():
                        self.ranks[tree] = rank(table, level_starts, int(self.n_rows[tree]), rank_keys[tree])
            empty = np.flatnonzero((self.n_rows == 0) | ~weights.any(axis=1))
            if len(empty) == 0:
                return weights
            if not redraws:
                break
            # A tiny table may draw no row at all. This is how the depth-first kernel draws again.
            self.keys[empty] = [derive_key(key, -1) for key in self.keys[empty].tolist()]
        raise HedgerowError("There are no rows to grow a tree on.")

    def request(self, slots: Slots) -> Count:
        return Count(self.keys, self.ranks, self.nodes, slots, self.tallies)

    def split(self, batch: Batch, choices: np.ndarray) -> np.ndarray:
        """Make the chosen splits, and return their children. Requests made earlier keep their own nodes."""
        n_branches = np.where(choices["slot"] >= 0, choices["n_branches"], 0)
        children = np.empty(n_branches.sum(), OPEN_NODE)
        n_nodes, n_tallies = len(self.nodes), len(self.tallies)
        nodes = _with_room(self.nodes, 2 * (len(children) - int(np.count_nonzero(n_branches))))
        tallies = _with_room(self.tallies, int(n_branches @ batch.nodes["n_classes"]))
        space = new_workspace(self.n_classes)
        n_tallies = branch(batch, choices, space, nodes, n_nodes, tallies, n_tallies, children)
        if max(len(nodes), n_tallies) > MAX_NODES:
            raise HedgerowError(
                f"The trees would have over {MAX_NODES:,} nodes or class counts. Raise min_samples_split, or "
                "grow fewer trees at once."
            )
        self.nodes, self.tallies = nodes, tallies[:n_tallies]
        return children

    def tree(self, position: int) -> Tree:
        tree = pack_tree(self.nodes[position:], self.tallies, self.ranks[position])
        return tree._replace(nodes=tree.nodes.copy())  # a view would keep room for all the trees' nodes


def _with_room(numbers: np.ndarray, n_more: int) -> np.ndarray:
    longer = np.empty(len(numbers) + n_more, np.int64)
    longer[: len(numbers)] = numbers
    return longer
