"""Cutting each numeric feature into intervals on its own, until a cut no longer pays for its description.

The stopping rule is that of Fayyad and Irani (1993). One table at the root is all that a feature needs.
"""

from math import log2

import numpy as np

from hedgerow.engine.levelwise.batch import Sums, new_sums, totals_of, weigh
from hedgerow.engine.levelwise.boundaries import keep_boundaries
from hedgerow.engine.levelwise.requests import Slots, lay_out, widths_of
from hedgerow.engine.levelwise.sapling import Counts, Sapling
from hedgerow.engine.levelwise.tasks import share_out
from hedgerow.engine.scores import NO_CUT, best_split, cut_of
from hedgerow.runtime.kernel import inline, kernel
from hedgerow.runtime.threads import spans
from hedgerow.table.bins import N_CODES, Bins, starts_of

_STEPS_PER_COUNT = 5


def find_intervals(counts: Counts, criterion: int, n_rows: float, n_threads: int) -> Bins:
    """The bins with only the edges that tell classes apart. `n_rows` is what the rows stand for."""
    bins, n_classes = counts.bins, counts.n_classes
    sapling = Sapling(counts, range(1), 0, lambda table, *_: np.zeros(len(table), np.uint8), redraws=False)
    row_weight, widths = float(sapling.roots["weight"][0] / n_rows), widths_of(bins)
    is_cut = np.zeros(len(bins.edges), np.bool_)

    def cut_features(features: np.ndarray) -> None:
        root, n_slots = np.zeros(1, np.int64), np.array([len(features)])
        slots = lay_out(root, np.array([n_classes]), np.arange(n_classes), n_slots, features, widths)
        tables = counts.ask(sapling.request(slots))

        def cut_some(first: int, end: int) -> None:
            sums, scratch = new_sums(n_classes), np.empty((3, N_CODES), np.int32)
            _cut(slots, tables, first, end, criterion, row_weight, sums, scratch, bins.edge_starts, is_cut)

        share_out(cut_some, np.diff(slots.starts) * _STEPS_PER_COUNT, n_threads)

    features = np.flatnonzero(bins.n_edges)
    for some in spans(len(features), max(1, (counts.round_size - 1) // (n_classes * N_CODES))):
        cut_features(features[some])
    return Bins(bins.columns, np.diff(starts_of(is_cut)[bins.edge_starts]), bins.edges[is_cut], bins.n_levels)


@kernel
def _cut(
    slots: Slots,
    tables: np.ndarray,
    first: int,
    end: int,
    criterion: int,
    row_weight: float,
    sums: Sums,
    scratch: np.ndarray,
    edge_starts: np.ndarray,
    is_cut: np.ndarray,
) -> None:
    pure_in, cuts, ends = scratch[0], scratch[1], scratch[2]
    for slot in range(first, end):
        feature = slots.features[slot]
        table, width = tables[slots.starts[slot] :], slots.widths[feature]
        low, ends[0], n_open = 1, width, 1  # missing values take no part
        while n_open:
            n_codes = ends[n_open - 1] - low
            n_classes = _read_range(table[low:], width, n_codes, sums)
            merit = NO_CUT
            if n_classes > 1:
                n_cuts = keep_boundaries(sums, n_classes, n_codes + 1, pure_in, cuts)
                totals = totals_of(sums, n_classes, weigh(sums, n_classes), 1, criterion)
                merit, _ = best_split(sums.left, cuts, n_cuts, False, totals)
            if merit != NO_CUT and _pays(sums, n_classes, cuts, cut_of(merit), row_weight):
                is_cut[edge_starts[feature] + low + cut_of(merit) - 2] = True
                ends[n_open] = low + cut_of(merit)
                n_open += 1
            else:
                n_open -= 1
                low = ends[n_open]


@inline
def _read_range(table: np.ndarray, width: int, n_codes: int, sums: Sums) -> int:
    """Put the table's first `n_codes` into `sums` as the codes from 1, and count their classes."""
    sums.sizes[:] = 0
    n_classes = 0
    for label in range(len(sums.weights)):
        left, weight = sums.left[n_classes], 0
        left[0] = 0
        for code in range(n_codes):
            weight += table[label * width + code]
            sums.sizes[code + 1] += table[label * width + code]
            left[code + 1] = weight
        sums.weights[n_classes] = weight
        n_classes += weight > 0
    return n_classes


@inline
def _pays(sums: Sums, n_classes: int, cuts: np.ndarray, cut: int, row_weight: float) -> bool:
    place = 0
    while cuts[place] != cut:
        place += 1
    left, weights = sums.left[:n_classes, place], sums.weights[:n_classes]
    weight, entropy, _ = _describe(weights, 1, left, 0)
    weight_left, entropy_left, n_left = _describe(weights, 0, left, 1)
    weight_right, entropy_right, n_right = _describe(weights, 1, left, -1)
    gain = (weight * entropy - weight_left * entropy_left - weight_right * entropy_right) / row_weight
    naming_classes = log2(3.0**n_classes - 2) if n_classes < 64 else n_classes * log2(3)
    code_books = n_left * entropy_left + n_right * entropy_right - n_classes * entropy
    return gain > log2(max(weight / row_weight - 1, 1)) + naming_classes + code_books


@inline
def _describe(weights: np.ndarray, of_all: int, left: np.ndarray, of_left: int) -> tuple[float, float, int]:
    """The total, entropy and count of classes of the class weights `of_all * weights + of_left * left`."""
    total, bits, n_present = 0.0, 0.0, 0
    for label in range(len(weights)):
        weight = float(of_all * weights[label] + of_left * left[label])
        if weight > 0:
            total, bits, n_present = total + weight, bits + weight * log2(weight), n_present + 1
    return total, log2(total) - bits / total, n_present
