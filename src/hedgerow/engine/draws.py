"""Which features a node tries. The draws depend on the node's key alone, never on the order of growing."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from hedgerow.engine.counts import BATCH
from hedgerow.runtime.hashing import below, mix
from hedgerow.runtime.kernel import inline


class Draws(NamedTuple):
    pool: np.ndarray
    """The features that the tree may use. It is shuffled in place, and put back after each node."""
    swaps: np.ndarray
    tickets: np.ndarray
    """Features repeated in proportion to their relevance; empty for uniform draws."""
    per_node: int


@inline
def n_weighted(draws: Draws) -> int:
    return draws.per_node if len(draws.tickets) else 0


@inline
def draw(draws: Draws, key: int, turn: int) -> int:
    """A node's next feature: one from each equal run of the tickets, then from the pool without repeats."""
    bits = mix(key, turn + 2)  # 0 and 1 make the children's keys
    if turn < n_weighted(draws):
        return draws.tickets[
            uint64((turn * len(draws.tickets) + below(bits, len(draws.tickets))) // draws.per_node)
        ]
    here = turn - n_weighted(draws)
    there = here + below(bits, len(draws.pool) - here)
    draws.swaps[uint64(here)] = there
    _swap(draws.pool, here, there)
    return draws.pool[uint64(here)]


@inline
def draw_batch(
    draws: Draws, key: int, turn: int, n_tried: int, has_split: bool, is_spent: np.ndarray, batch: np.ndarray
) -> tuple[int, int]:
    """Put a node's next features in `batch`, and return how many, 0 at the end, and the next turn.

    Spent features are passed over. If none of those tried can split the node, draws go on one by one.
    """
    n_batch, n_wanted = 0, min(max(draws.per_node - n_tried, int(not has_split)), BATCH)
    while n_batch < n_wanted and turn < n_weighted(draws) + len(draws.pool):
        feature = draw(draws, key, turn)
        turn += 1
        batch[uint64(n_batch)] = feature
        n_batch += not is_spent[uint64(feature)]
    return n_batch, turn


@inline
def put_back(draws: Draws, n_turns: int) -> None:
    for here in range(n_turns - n_weighted(draws) - 1, -1, -1):
        _swap(draws.pool, here, draws.swaps[uint64(here)])


@inline
def _swap(pool: np.ndarray, here: int, there: int) -> None:
    pool[uint64(here)], pool[uint64(there)] = pool[uint64(there)], pool[uint64(here)]
