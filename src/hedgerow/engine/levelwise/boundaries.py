"""Boundary points (Fayyad and Irani 1993): the only cuts at which Gini impurity or entropy can be least.

A cut between two neighbouring values is one, unless all the rows of both have the same class.
"""

import numpy as np
from numba import uint64

from hedgerow.engine.levelwise.batch import Sums
from hedgerow.runtime.kernel import inline
from hedgerow.runtime.lanes import WIDTH, integers, load, store, where


@inline
def keep_boundaries(sums: Sums, n_classes: int, width: int, pure_in: np.ndarray, cuts: np.ndarray) -> int:
    """Write the boundary points to `cuts`, move their sums to the front of `sums.left`, and count them.

    The cut that parts missing values from the others always stays. `pure_in` is scratch space.
    """
    for start in range(0, width, WIDTH):
        store(pure_in, start, integers(-1) - load(sums.codes, start))  # unlike any class or other code
    for label in range(n_classes):
        left = sums.left[label]
        for start in range(1, width, WIDTH):
            at = min(start, len(left) - WIDTH)
            is_pure = load(left, at) - load(left, at - 1) >= load(sums.sizes, at)
            store(pure_in, at, where(is_pure, integers(label), load(pure_in, at)))

    n_occupied = 0
    for code in range(width):
        cuts[uint64(n_occupied)] = code
        n_occupied += sums.sizes[code] > 0
    n_cuts = 0
    for i in range(n_occupied - 1):
        code, above = cuts[i], cuts[uint64(i + 1)]
        cuts[uint64(n_cuts)] = code
        n_cuts += pure_in[uint64(code)] != pure_in[uint64(above)]

    n_padded = (n_cuts + WIDTH - 1) & -WIDTH
    cuts[n_cuts:n_padded] = width - 1
    for label in range(n_classes):
        left = sums.left[label]
        for i in range(n_cuts):
            left[i] = left[uint64(cuts[i])]
        left[n_cuts:n_padded] = sums.weights[label]
    return n_cuts
