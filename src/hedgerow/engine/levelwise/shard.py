"""Answering the grower from rows that are at hand."""

from collections.abc import Iterator

import numpy as np

from hedgerow.engine.bagging import Bag, RowDrawer
from hedgerow.engine.levelwise.counting import PLACE, Rows, count, count_levels, divide, new_scratch
from hedgerow.engine.levelwise.requests import Census, Count, Request
from hedgerow.engine.levelwise.tasks import share_out
from hedgerow.engine.nodes import LEAF_SPAN, LINK_SHIFT, MAX_NODES, SPAN_SHIFT
from hedgerow.runtime.threads import spans
from hedgerow.table.binned import BinnedTable
from hedgerow.table.bins import starts_of
from hedgerow.table.sparse_codes import SparseRows

_STEPS_TO_DIVIDE = 2
_STEPS_PER_SLOT = 50
_NO_RARE_CELLS = SparseRows(np.zeros(1, np.int64), np.empty(0, np.uint32), np.empty(0, np.uint8))


class Shard:
    """A source of some rows, for one thread at a time.

    It remembers where the rows stood at the last request, which saves time and changes no answer: a new
    shard gives the same. Trees whose entries would take over `max_bytes` are handled in turns, and forgotten.
    """

    def __init__(self, table: BinnedTable, bag: Bag, n_threads: int = 1, max_bytes: int = 1 << 29) -> None:
        self._rows, self._drawer, self._n_threads = _rows_of(table, bag), RowDrawer(bag), n_threads
        self._trees_at_once = max(1, max_bytes // (8 * len(bag.rows) + 1))
        self._kept: _Positions | None = None

    def answer(self, request: Request) -> np.ndarray:
        answer = np.zeros(request.size, np.int32)
        if isinstance(request, Census):
            self._take_census(request, answer)
        else:
            for positions in self._positions(request):
                self._count(request, positions, answer)
        return answer

    def entries(self, request: Count) -> Iterator[tuple[int, np.ndarray]]:
        """For each node asked about that has rows here, its place in the request and its entries."""
        for positions in self._positions(request):
            for asked, (_, start, stop) in enumerate(positions.places[request.slots.nodes].tolist()):
                if start < stop:
                    yield asked, positions.entries[start:stop].copy()

    def node_sizes(self, request: Count) -> np.ndarray:
        """How many of these rows reach each of the request's nodes, splits included."""
        sizes = np.zeros(len(request.nodes), np.int64)
        for positions in self._positions(request):
            sizes += positions.places["stop"] - positions.places["start"]
        return sizes

    def _take_census(self, census: Census, answer: np.ndarray) -> None:
        n_rows, by_class, by_level = census.parts(answer)
        for tree, key in enumerate(census.keys.tolist()):
            sample = self._drawer.draw(key)
            n_rows[tree], by_class[tree, sample.labels] = len(sample.entries), sample.weights
            if census.n_level_codes:
                count_levels(self._rows, sample.entries, by_level[tree])

    def _positions(self, request: Count) -> Iterator[_Positions]:
        n_trees, kept = len(request.keys), self._kept
        self._kept = None  # or an interrupted request would leave half-moved entries behind
        if kept is not None and not kept.leads_to(request):
            kept = None
        for trees in spans(n_trees, self._trees_at_once):
            positions = kept or _Positions(request, trees, self._drawer)
            positions.advance(request, self._rows, self._n_threads)
            if n_trees <= self._trees_at_once:
                self._kept = positions
            yield positions

    def _count(self, request: Count, positions: _Positions, answer: np.ndarray) -> None:
        slots, places = request.slots, positions.places

        def count_some(first: int, end: int) -> None:
            scratch = new_scratch(self._rows)
            count(self._rows, request.ranks, slots, first, end, places, positions.entries, scratch, answer)

        sizes = places["stop"][slots.nodes] - places["start"][slots.nodes]
        steps = sizes[slots.owners]
        if n_rare := len(self._rows.zero_codes):
            rare = slots.features - len(self._rows.by_feature)
            steps[(rare >= 0) & (rare < n_rare)] = 0
        share_out(count_some, steps + _STEPS_PER_SLOT, self._n_threads)


class _Positions:
    """The entries of some of a request's trees, and the place of each node among them."""

    def __init__(self, request: Count, trees: slice, drawer: RowDrawer) -> None:
        samples = [drawer.draw(key).entries.copy() for key in request.keys[trees].tolist()]
        starts = starts_of(np.array([len(entries) for entries in samples]))
        self.entries = samples[0] if len(samples) == 1 else np.concatenate(samples)
        self.places = np.zeros(len(request.keys), PLACE)
        roots = self.places[trees]
        roots["tree"], roots["start"], roots["stop"] = range(trees.start, trees.stop), starts[:-1], starts[1:]
        self._identity = _identity_of(request)
        self._nodes = np.full(len(request.keys), LEAF_SPAN << SPAN_SHIFT)

    def leads_to(self, request: Count) -> bool:
        """Whether the request's trees are those seen last, or have grown from them."""
        old, new = self._nodes, request.nodes[: len(self._nodes)]
        return (
            len(old) == len(new)
            and self._identity == _identity_of(request)
            and not np.count_nonzero(_is_split(old[old != new]))
        )

    def advance(self, request: Count, rows: Rows, n_threads: int) -> None:
        """Send the entries through the splits that are new, a level at a time."""
        nodes, known = request.nodes, self.places.view(np.int64)  # records would be copied field by field
        self.places = np.zeros(len(nodes), PLACE)
        self.places.view(np.int64)[: len(known)] = known
        (reached,) = (nodes[: len(self._nodes)] != self._nodes).nonzero()
        self._nodes = nodes.copy()
        while len(splits := reached[_is_split(nodes[reached])]):
            self._divide(request, rows, splits, n_threads)
            lefts = splits + (nodes[splits] >> LINK_SHIFT & (MAX_NODES - 1))
            reached = np.concatenate([lefts, lefts + 1])

    def _divide(self, request: Count, rows: Rows, splits: np.ndarray, n_threads: int) -> None:
        sizes = self.places["stop"][splits] - self.places["start"][splits]

        def divide_some(first: int, end: int) -> None:
            spare = np.empty(sizes[first:end].max() + 1, np.int64)
            column = np.empty(len(rows.labels) if len(rows.zero_codes) else 0, np.uint8)
            some = splits[first:end]
            divide(rows, request.ranks, request.nodes, some, self.places, self.entries, spare, column)

        share_out(divide_some, sizes * _STEPS_TO_DIVIDE, n_threads)


def _identity_of(request: Count) -> tuple[bytes, bytes]:
    """What tells the request's trees from any others."""
    return request.keys.tobytes(), request.ranks.tobytes()


def _is_split(nodes: np.ndarray) -> np.ndarray:
    return nodes >> SPAN_SHIFT & 255 != LEAF_SPAN


def _rows_of(table: BinnedTable, bag: Bag) -> Rows:
    labels = np.zeros(table.n_rows, np.int16)
    labels[bag.rows] = np.repeat(
        np.arange(len(bag.class_starts) - 1, dtype=np.int16), np.diff(bag.class_starts)
    )
    by_feature, levels = np.ascontiguousarray(table.by_feature), np.ascontiguousarray(table.levels)
    if table.by_row.size:
        cells, row_step, feature_step = table.by_row, table.by_row.shape[1], 1
    else:
        cells, row_step, feature_step = by_feature, 1, table.n_rows
    rare = table.sparse_rows if table.sparse.n_features else _NO_RARE_CELLS
    return Rows(
        by_feature,
        cells.reshape(-1),
        row_step,
        feature_step,
        levels,
        table.bins.level_starts,
        labels,
        rare,
        table.sparse.zero_codes,
    )
