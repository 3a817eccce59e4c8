"""The decisions of a fit. They follow from counts and scores, and never look at a row."""

from itertools import chain, combinations, islice

import numpy as np

FALLBACK_WEIGHTS = 2.0 ** np.arange(-2, 5)
"""The say that the fallback forest may be given, where the members together have 1."""
_MAX_COMBINATIONS = 8


def spare_sets(named: list[int]) -> list[np.ndarray]:
    """The sets of named columns to prepare for: each alone, all together, and a few more, the smallest first."""
    between = chain.from_iterable(combinations(named, size) for size in range(2, len(named)))
    sets = [*combinations(named, 1), *islice(between, _MAX_COMBINATIONS), *[tuple(named)] * (len(named) > 1)]
    return [np.sort(columns).astype(np.int64) for columns in sets]


def merit(accuracy: float, share_of_rows: float, entropy: float, n_rows: int) -> float:
    """A term of the paper's equation 8. The floor of one pair keeps a zero entropy from silencing a member."""
    return accuracy * share_of_rows * max(entropy, 1 / n_rows**2)
