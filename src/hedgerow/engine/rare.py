"""The best split of one node among the rare columns of a sparse table.

Nearly all such columns are zero throughout a node, so drawing from all of them would find little but splits
that peel off a few rows. A node draws from the non-zeros of its own rows instead, and counts all the features
drawn in one pass over those rows. A large node nominates a feature from a sample, and scores it on every row.
"""

from math import log
from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.counts import fill_histograms, row_of, sum_up, weight_of
from hedgerow.engine.scores import NO_CUT, Totals, gain_bits
from hedgerow.engine.search import Codes, Scratch, score_feature
from hedgerow.runtime.hashing import below, mix
from hedgerow.runtime.kernel import inline
from hedgerow.runtime.lanes import WIDTH
from hedgerow.table.binned import BinnedTable
from hedgerow.table.bins import N_CODES
from hedgerow.table.edges import count_under
from hedgerow.table.sparse_codes import SparseCodes, SparseRows

_SAMPLE_ROWS = 1024
_HISTOGRAM_CELLS = 1 << 16
_LISTED, _FIRST_PLACE = N_CODES, 2 * N_CODES
"""Features not being counted have places below the first, so that the counting loop needs no branch."""
_CELLS_PER_LOOKUP = 32
"""Finding a feature in a row takes as long as copying this many cells of its column."""


class Rare(NamedTuple):
    """The rare features, numbered from 0, and one thread's working memory for them."""

    columns: SparseCodes
    rows: SparseRows
    is_allowed: np.ndarray
    tickets: np.ndarray
    power: float
    """A node whose rows have n non-zeros draws n**power of them: 1/2 for the usual square root."""
    places: np.ndarray
    """Where each feature's histogram begins."""
    listed: np.ndarray
    histograms: np.ndarray
    sample: np.ndarray
    sample_sizes: np.ndarray


def new_rare(table: BinnedTable, n_classes: int) -> Rare:
    n_rare = table.sparse.n_features
    return Rare(
        table.sparse,
        table.sparse_rows,
        is_allowed=np.zeros(n_rare, np.bool_),
        tickets=np.empty(0, np.int32),
        power=1.0,
        places=np.arange(n_rare, dtype=np.int32) * WIDTH % _LISTED,
        listed=np.empty(n_rare, np.int32),
        histograms=np.zeros((n_classes, _FIRST_PLACE + N_CODES + _HISTOGRAM_CELLS // n_classes), np.int32),
        sample=np.empty(_SAMPLE_ROWS + n_classes, np.int64),
        sample_sizes=np.empty(n_classes, np.int32),
    )


def share_out(
    rare: Rare, n_dense: int, pool: np.ndarray, tickets: np.ndarray, per_node: int
) -> tuple[Rare, np.ndarray, np.ndarray, int]:
    """Give `rare` its part of a tree's features and tickets. Returns it, and what is left for dense draws."""
    power = log(per_node) / log(len(pool)) if per_node < len(pool) else 1.0
    rare.is_allowed.fill(False)
    rare.is_allowed[pool[pool >= n_dense] - n_dense] = True
    rare = rare._replace(tickets=tickets[tickets >= n_dense] - n_dense, power=power)
    dense_share = np.mean((tickets if len(tickets) else pool) < n_dense) if len(pool) else 0
    pool = pool[pool < n_dense]
    # Dense features keep their share of the draws, but enough of them to halve the large nodes.
    most = len(pool) ** power
    return rare, pool, tickets[tickets < n_dense], round(np.clip(per_node * dense_share, most**0.5, most))


@inline
def find_rare_split(
    rare: Rare,
    codes: Codes,
    entries: np.ndarray,
    sizes: np.ndarray,
    totals: Totals,
    key: int,
    scratch: Scratch,
    merit_to_beat: int,
) -> tuple[int, int, int]:
    """A feature, its merit and its side for missing values; or NO_CUT, if none beats `merit_to_beat`.

    The winner's codes for the node's rows are left in `codes.ranks[0]`. If no feature drawn can split the
    node, and no dense one can, all that occur in it are tried.
    """
    column = codes.ranks[0]
    for tries_all in range(rare.power >= 1, 2):
        rows, row_sizes = entries, sizes
        if not tries_all and len(entries) > _SAMPLE_ROWS:
            rows = rare.sample[: _sample(entries, sizes, totals, key, rare)]
            row_sizes = rare.sample_sizes[: len(sizes)]
        n_listed = _list_all(rare, rows) if tries_all else _list_drawn(rare, rows, row_sizes, key)
        nominee, merit, side = _best_listed(rare, n_listed, codes, rows, row_sizes, totals, key, scratch)
        feature = len(codes.by_feature) + nominee
        if gain_bits(merit) > gain_bits(merit_to_beat):
            _spread(rare, nominee, entries, column)
            if len(rows) < len(entries):
                fill_histograms(entries, sizes, (column, column, column, column), 1, scratch.histograms)
                merit, side = _score(scratch.histograms, 0, feature, codes, totals, key, scratch)
            if gain_bits(merit) > gain_bits(merit_to_beat):
                return feature, merit, side
        if merit_to_beat != NO_CUT:
            break
    return 0, NO_CUT, 0


@inline
def _sample(entries: np.ndarray, sizes: np.ndarray, totals: Totals, key: int, rare: Rare) -> int:
    """Take equally many evenly spaced rows of each class, which share out that class's weight."""
    start = n_taken = 0
    for label in range(len(sizes)):
        size = min(sizes[label], 1 + _SAMPLE_ROWS // len(sizes))
        weight, shift = totals.weights[label] // size, below(mix(key, -1), sizes[label])
        for i in range(size):
            row = row_of(entries[start + (i * sizes[label] + shift) // size])
            rare.sample[n_taken + i] = weight << 32 | np.int64(row)
        rare.sample_sizes[label] = size
        start += sizes[label]
        n_taken += size
    return n_taken


@inline
def _list(rare: Rare, feature: int, n_listed: int) -> int:
    if rare.is_allowed[feature] and rare.places[feature] < _LISTED:
        rare.places[feature], rare.listed[uint64(n_listed)] = _LISTED, feature
        return n_listed + 1
    return n_listed


@inline
def _list_all(rare: Rare, entries: np.ndarray) -> int:
    n_listed, starts = 0, rare.rows.starts
    for entry in entries:
        for cell in range(starts[row_of(entry)], starts[row_of(entry) + uint64(1)]):
            n_listed = _list(rare, rare.rows.features[uint64(cell)], n_listed)
    return n_listed


@inline
def _list_drawn(rare: Rare, entries: np.ndarray, sizes: np.ndarray, key: int) -> int:
    """Every class has as many draws, or the few rows that spoil a node would seldom be heard."""
    n_cells, starts = 0, rare.rows.starts
    for entry in entries:
        n_cells += starts[row_of(entry) + uint64(1)] - starts[row_of(entry)]
    n_draws = 1 + int(n_cells**rare.power) // len(sizes)
    n_listed = first = 0
    for label in range(len(sizes)):
        for turn in range(n_draws):
            bits = mix(key, -2 - label * n_draws - turn)
            row = row_of(entries[uint64(first + below(bits, sizes[label]))])
            size = starts[row + uint64(1)] - starts[row]
            if size:
                cell = uint64(starts[row] + below(bits >> 32, size))
                n_listed = _list(rare, rare.rows.features[cell], n_listed)
            if len(rare.tickets):
                ticket = uint64(below(mix(bits, 0), len(rare.tickets)))
                n_listed = _list(rare, rare.tickets[ticket], n_listed)
        first += sizes[label]
    return n_listed


@inline
def _best_listed(
    rare: Rare,
    n_listed: int,
    codes: Codes,
    entries: np.ndarray,
    sizes: np.ndarray,
    totals: Totals,
    key: int,
    scratch: Scratch,
) -> tuple[int, int, int]:
    """Count and score the listed features, as many at a time as the histograms hold, and unlist them."""
    n_dense, best_feature, best_merit, best_side = len(codes.by_feature), 0, NO_CUT, 0
    first = 0
    while first < n_listed:
        end, place = first, _FIRST_PLACE
        while end < n_listed and place + N_CODES <= rare.histograms.shape[1]:
            rare.places[rare.listed[end]] = place
            place += (codes.n_codes[n_dense + rare.listed[end]] + WIDTH - 1) & -WIDTH
            end += 1
        _count(rare, entries, sizes)
        for feature in rare.listed[first:end]:
            place = rare.places[feature]
            rare.places[feature] = feature * WIDTH % _LISTED
            for label in range(len(sizes)):
                counts, unlisted = rare.histograms[label, place:], totals.weights[label]
                for code in range(codes.n_codes[n_dense + feature]):
                    unlisted -= counts[code]
                counts[rare.columns.zero_codes[feature]] += unlisted
            merit, side = _score(rare.histograms, place, n_dense + feature, codes, totals, key, scratch)
            if gain_bits(merit) > gain_bits(best_merit):
                best_feature, best_merit, best_side = feature, merit, side
        first = end
    return best_feature, best_merit, best_side


@inline
def _count(rare: Rare, entries: np.ndarray, sizes: np.ndarray) -> None:
    rows, start = rare.rows, 0
    for label in range(len(sizes)):
        counts = rare.histograms[label]
        for at in range(start, start + sizes[label]):
            row, weight = row_of(entries[uint64(at)]), np.int32(weight_of(entries[uint64(at)]))
            for cell in range(rows.starts[row], rows.starts[row + uint64(1)]):
                place = rare.places[rows.features[uint64(cell)]]
                counts[uint64(place + rows.codes[uint64(cell)])] += weight
        start += sizes[label]


@inline
def _score(
    histograms: np.ndarray, place: int, feature: int, codes: Codes, totals: Totals, key: int, scratch: Scratch
) -> tuple[int, int]:
    left, n_codes = scratch.left[0], codes.n_codes[feature]
    for label in range(len(totals.weights)):
        sum_up(histograms[label, place:], n_codes, left[label])
    return score_feature(codes, feature, left, scratch.bin_cuts, n_codes, totals, key)


@inline
def _spread(rare: Rare, feature: int, entries: np.ndarray, column: np.ndarray) -> None:
    """Write the feature's code for each of the node's rows into `column`."""
    columns, rows = rare.columns, rare.rows
    for entry in entries:
        column[row_of(entry)] = columns.zero_codes[feature]
    first, end = columns.starts[feature], columns.starts[feature + 1]
    if end - first < _CELLS_PER_LOOKUP * len(entries):
        for cell in range(first, end):
            column[columns.rows[uint64(cell)]] = columns.codes[uint64(cell)]
        return
    for entry in entries:
        first, end = rows.starts[row_of(entry)], rows.starts[row_of(entry) + uint64(1)]
        cell = first + count_under(rows.features[first:end], feature)
        if cell < end and rows.features[cell] == feature:
            column[row_of(entry)] = rows.codes[cell]
