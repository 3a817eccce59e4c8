"""Which features a tree or a node may try: Latin hypercube strata (step 6), and weighted draws."""

from dataclasses import dataclass
from math import ceil

import numpy as np

_Z_95, _ERROR = 1.96, 0.1
_SAMPLE_SIZE = _Z_95**2 * 0.25 / _ERROR**2
_TICKETS_PER_FEATURE = 8
_TICKET_BOUNDS = 1 << 12, 1 << 21


def subspace_size(n_features: int) -> int:
    """MEL: how many of `n_features` a survey would sample, for 95% confidence and an error of 0.1."""
    if n_features == 0:
        return 0
    return min(n_features, ceil(_SAMPLE_SIZE / (1 + (_SAMPLE_SIZE - 1) / n_features)))


def ranked(scores: np.ndarray) -> np.ndarray:
    """Positions by falling score. Of equal scores, the earlier comes first."""
    return np.argsort(-scores, kind="stable")


@dataclass(frozen=True)
class Strata:
    """A `Growth.subspace` that draws one feature from each of `n_strata` equal runs of a ranking."""

    ranking: np.ndarray
    n_strata: int

    def __call__(self, key: int) -> np.ndarray:
        bounds = np.arange(self.n_strata + 1) * len(self.ranking) // max(self.n_strata, 1)
        return self.ranking[np.random.default_rng(key % 2**64).integers(bounds[:-1], bounds[1:])]


def tickets_for(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`Growth.tickets`: the features from the heaviest down, each repeated in proportion to its weight.

    A node draws one ticket from each of its equal runs, which are so strata of equal weight.
    With no weight anywhere there are no tickets, and draws are uniform.
    """
    if not weights.any():
        return np.empty(0, np.int32)
    order = ranked(weights)
    mass = np.cumsum(weights[order])
    n_tickets = int(np.clip(_TICKETS_PER_FEATURE * len(features), *_TICKET_BOUNDS))
    repeats = np.diff(np.rint(mass * (n_tickets / mass[-1])).astype(np.int64), prepend=0)
    return np.repeat(features[order].astype(np.int32), repeats)
