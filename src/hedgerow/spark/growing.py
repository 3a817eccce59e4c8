"""Growing forests on a spread table: whole trees in each task, or tops from counts and shuffled subtrees."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from pyspark import Broadcast, cloudpickle

from hedgerow.engine.bagging import make_bag
from hedgerow.engine.forest import Forest
from hedgerow.engine.levelwise.forests import Subtree, Tops
from hedgerow.engine.levelwise.requests import Count
from hedgerow.engine.levelwise.sapling import InconsistentCounts
from hedgerow.engine.nodes import MAX_FEATURES
from hedgerow.engine.training import Grower, Growth
from hedgerow.engine.tree import Tree
from hedgerow.runtime.progress import report
from hedgerow.runtime.threads import spans
from hedgerow.spark.codes import Coded
from hedgerow.spark.parcels import Packer, Parcel, unpacked
from hedgerow.spark.spread import Draw, Spread, shard_of
from hedgerow.table.limits import refuse_over

_STAGE = "Growing trees"
_TREE_BYTES_PER_ROW = 24
"""At most two nodes and a tally."""
_TASK_BYTE_BOUNDS = 1 << 22, 1 << 24
"""Of a task's trees. Fewer would not repay the task, and more would need huge buffers in the JVMs."""
_TOPS_AT_ONCE = 32
_REDUCERS_PER_SLOT = 32
_TREES_PER_WAVE = 5
"""At least, since every wave reads the whole table. Their shuffle files are three times its size."""
_CLUSTERS_PER_SLOT = 8


def grow_forest(spread: Spread, draw: Draw, growth: Growth, trees: range, seed: int) -> Forest:
    """What `engine.training.grow_forest` gives for the whole table."""
    return Forest.of(grow_trees(spread, draw, growth, trees, seed), spread.bins, draw.n_classes)


def grow_trees(spread: Spread, draw: Draw, growth: Growth, trees: range, seed: int) -> Iterator[Tree]:
    refuse_over(MAX_FEATURES, spread.bins.n_features, "The table", "columns in use", "Drop some of them.")
    if spread.is_whole:
        return _whole_trees(spread, draw, growth, trees, seed)
    return _grafted_trees(spread, draw, growth, trees, seed)


@dataclass(frozen=True)
class _WithCode:
    value: Any

    def __reduce__(self) -> tuple:
        return pickle.loads, (cloudpickle.dumps(self.value),)


def _with_code(value: Any) -> Any:
    """What arrives as `value`, which may hold a lambda: broadcasts are otherwise pickled the plain way."""
    return _WithCode(value)


def _never() -> np.ndarray:
    """A flag to stop at. Spark stops a task by ending its process."""
    return np.zeros(1, np.bool_)


@dataclass
class _Nursery:
    """As a broadcast it outlives a task, so each worker sets up one grower for all its trees."""

    growth: Growth
    draw: Draw
    grower: Grower | None = None


def _whole_trees(spread: Spread, draw: Draw, growth: Growth, trees: range, seed: int) -> Iterator[Tree]:
    cluster, whole, layout = spread.cluster, spread.whole, spread.shared_layout
    tree_bytes, n_done = _TREE_BYTES_PER_ROW * draw.n_counted + int(spread.bins.level_starts[-1]), 0

    def grow(wave: range, place: int, _: list[Any]) -> Tree:
        nursery, coded = shared.value, whole.value
        if nursery.grower is None:
            bag = nursery.draw.bag(coded, is_shard=False)
            nursery.grower = Grower(layout.value.table(coded), bag, nursery.growth, _never())
        return nursery.grower.grow(seed, wave[place])

    def waves() -> Iterator[Callable[[], list[Tree]]]:
        """Sized by the largest possible tree, then by those seen. They taper, so that slots end together."""
        left, (least, most) = trees, _TASK_BYTE_BOUNDS
        while left:
            n_tasks = 2 * cluster.n_slots  # of two waves
            task_bytes = max(len(left) * tree_bytes // n_tasks, least)
            task_bytes = min(
                task_bytes, cluster.memory.result_bytes // n_tasks, most if n_done else task_bytes
            )
            size = n_tasks // 2 * max(1, task_bytes // tree_bytes)
            wave, left = left[:size], left[size:]
            n_bytes = 2 * len(wave) * tree_bytes
            yield partial(cluster.run, _STAGE, np.ones(len(wave)), partial(grow, wave), result_bytes=n_bytes)

    with (
        cluster.lend(_with_code(_Nursery(growth, draw))) as shared,
        closing(cluster.overlapped(waves())) as run,
    ):
        for grown in run:
            tree_bytes = ceil(1.2 * max(sum(array.nbytes for array in tree) for tree in grown))
            n_done += len(grown)
            report(_STAGE, n_done, len(trees))
            yield from grown


def _grafted_trees(spread: Spread, draw: Draw, growth: Growth, trees: range, seed: int) -> Iterator[Tree]:
    cluster = spread.cluster
    total = draw.n_draws or draw.totals.total * draw.totals.scale
    row_weight = max(1.0, total / draw.n_counted)
    # A reducer gets a fair share and at worst one subtree more, so each may take half of its room.
    capacity = max(2, int(row_weight * cluster.memory.rows_to_grow_on(spread.row_bytes)) // 2)
    with cluster.lend(_with_code(growth)) as shared:
        for some in spans(len(trees), _TOPS_AT_ONCE):
            n_pieces = max(2.0, _CLUSTERS_PER_SLOT * cluster.n_slots / len(trees[some]))
            subtree_weight = max(1, min(capacity, int(1.5 * total / n_pieces)))
            tops = Tops(spread.counts(draw), growth, trees[some], seed, 1, subtree_weight)
            yield from tops.trees(_finished(spread, draw, shared, tops, capacity, row_weight, trees[some][0]))
            report(_STAGE, some.stop, len(trees))


def _finished(
    spread: Spread,
    draw: Draw,
    growth: Broadcast[Growth],
    tops: Tops,
    capacity: int,
    row_weight: float,
    first_tree: int,
) -> Iterator[Tree]:
    """The subtrees in order, a wave at a time, so that the shuffle files of few are on disk at once."""
    cluster, layout = spread.cluster, spread.shared_layout
    weights = np.array([subtree.weight for subtree in tops.subtrees], np.float64)
    n_rows = weights / row_weight
    wave_weight = max(
        capacity * _REDUCERS_PER_SLOT * cluster.n_slots, _TREES_PER_WAVE * row_weight * draw.n_counted
    )
    wave_of = np.cumsum(weights) // wave_weight
    with cluster.lend((tops.request(), tops.subtrees)) as shared:
        for wave in np.unique(wave_of):
            first, end = wave_of.searchsorted(wave), wave_of.searchsorted(wave, "right")
            own = slice(tops.subtrees[first].tree - first_tree, tops.subtrees[end - 1].tree + 1 - first_tree)
            yield from cluster.run(
                "Finishing subtrees",
                n_rows[first:end] * np.log2(1 + n_rows[first:end]),
                _finisher(layout, growth, shared, draw.n_classes, first),
                spread.shards.flatMap(_cutter(layout, shared, draw, own, slice(first, end))),
                n_reducers=ceil(weights[first:end].sum() / capacity),
                result_bytes=int(_TREE_BYTES_PER_ROW * n_rows[first:end].sum()),
            )


def _cutter(layout: Broadcast, tops: Broadcast, draw: Draw, trees: slice, subtrees: slice) -> Callable:
    def cut(coded: Coded) -> Iterator[tuple[int, Parcel]]:
        shard, request = shard_of(coded, layout.value, draw), _narrowed(tops.value[0], trees, subtrees)
        packer = Packer(coded, layout.value.coding)
        for subtree, entries in shard.entries(request):
            for parcel in packer.parcels(entries):
                yield subtree, parcel

    return cut


def _narrowed(request: Count, trees: slice, subtrees: slice) -> Count:
    """`request` for some `subtrees` alone, so that rows go down no `trees` but theirs.

    Roots come first and links are relative, so the nodes from a tree's root on are a forest too.
    """
    slots = request.slots._replace(nodes=request.slots.nodes[subtrees] - trees.start)
    return Count(request.keys[trees], request.ranks[trees], request.nodes[trees.start :], slots)


def _finisher(layout: Broadcast, growth: Broadcast, tops: Broadcast, n_classes: int, first: int) -> Callable:
    def finish(cluster: int, parcels: list[Parcel]) -> Tree:
        subtree: Subtree = tops.value[1][first + cluster]
        if not parcels:
            raise InconsistentCounts
        coded = unpacked(parcels, layout.value.coding)
        assert coded.weights is not None
        if coded.weights.sum() != subtree.weight:
            raise InconsistentCounts
        labels = coded.labels.astype(np.int32)
        grower = Grower(
            layout.value.table(coded), make_bag(labels, n_classes, None, None), growth.value, _never()
        )
        return subtree.finish(grower, coded.weights.astype(np.int64) << 32 | np.arange(len(labels)), labels)

    return finish
