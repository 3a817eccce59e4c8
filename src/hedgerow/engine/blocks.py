"""Copying a subtree's rows together.

Deep in a large table a node's rows lie far apart, and every code read waits for main memory. So they are
copied to a block and numbered afresh, and the subtree grows from there. The tree comes out the same.
"""

import numpy as np
from numba import uint64

from hedgerow.engine.counts import row_of, weight_of
from hedgerow.engine.search import SCATTERED, Codes
from hedgerow.runtime.kernel import inline

_CACHED_ROWS = 1 << 15
"""A table or block of this size is read quickly in any order."""
_MAX_FEATURES = 256
"""With more, a subtree reads too few of the codes for copying all to pay."""
_ROWS_AT_ONCE = 128


def with_blocks(table: Codes) -> tuple[Codes, Codes, Codes]:
    """The table, room for a block of it, and room for a block of that. One that is not needed has no rows."""
    block = _block_of(table)
    return table, block, _block_of(block)


def _block_of(codes: Codes) -> Codes:
    n_dense, n_categories = len(codes.by_feature), len(codes.ranks)
    n_rows = len(codes.by_row) // SCATTERED | 64  # an odd count of cache lines spreads columns over the cache
    if len(codes.by_row) <= _CACHED_ROWS or not 0 < n_dense <= _MAX_FEATURES:
        n_rows = 0
    return codes._replace(
        by_feature=np.empty((n_dense, n_rows), np.uint8),
        by_row=np.empty((n_rows, n_dense), np.uint8),
        ranks=np.empty((n_categories, n_rows), np.uint8),
    )


@inline
def copy_to_block(codes: Codes, entries: np.ndarray, block: Codes) -> None:
    for category in range(len(codes.ranks)):
        for i in range(len(entries)):
            block.ranks[category, i] = codes.ranks[category, row_of(entries[i])]
    for start in range(0, len(entries), _ROWS_AT_ONCE):
        rows = range(uint64(start), uint64(min(start + _ROWS_AT_ONCE, len(entries))))
        for i in rows:  # one read a row has many of them fetched at once
            block.by_feature[0, i] = (
                codes.by_row[row_of(entries[i]), 0] ^ codes.by_row[row_of(entries[i]), -1]
            )
        for i in rows:
            source, target = codes.by_row[row_of(entries[i])], block.by_row[i]
            for feature in range(len(source)):
                target[feature] = source[feature]
            entries[i] = weight_of(entries[i]) << 32 | np.int64(i)
        for feature in range(len(block.by_feature)):
            for i in rows:
                block.by_feature[feature, i] = block.by_row[i, feature]
