"""DSVLA (Liu, Chen, Mao and Chen 2023): learning automata decide which reducer gets each cluster of work.

A *plan* is an int64 array with a reducer for each cluster.

Each automaton hears of its own draw: a reward if the cluster fitted within the reducer's fair share, and a
penalty if not. One signal for all, such as the pass's COV, is too faint for hundreds of them to learn from.
"""

import heapq

import numpy as np

from hedgerow.runtime.hashing import fraction, mix
from hedgerow.runtime.kernel import inline, kernel

REWARD, PENALTY = 0.5, 0.5
MAX_PASSES = 200
TOLERANCE = 0.001
_MAX_STEPS = 1 << 26
"""Passes times clusters times reducers: a huge job gets fewer passes, so that planning stays brief."""
_MAX_CHANCES = 1 << 18
"""Clusters times reducers. Both grow with the rows, and the driver's memory must not."""


def loads_of(plan: np.ndarray, costs: np.ndarray, n_reducers: int) -> np.ndarray:
    return np.bincount(plan, costs, n_reducers)


def cov(loads: np.ndarray) -> float:
    """The coefficient of variation: the loads' standard deviation over their mean."""
    return float(np.std(loads) / np.mean(loads)) if np.any(loads) else 0.0


def greedy_plan(costs: np.ndarray, n_reducers: int) -> np.ndarray:
    """The largest cluster first, each to the reducer with the least so far."""
    plan, reducers = np.empty(len(costs), np.int64), [(0.0, reducer) for reducer in range(n_reducers)]
    for cluster in _largest_first(costs).tolist():
        load, reducer = reducers[0]
        plan[cluster] = reducer
        heapq.heapreplace(reducers, (load + costs[cluster], reducer))
    return plan


def dsvla_plan(costs: np.ndarray, n_reducers: int, *, from_greedy: bool = True) -> np.ndarray:
    """The plan of least COV that the automata find. With `from_greedy`, they have the greedy one to beat."""
    costs = np.asarray(costs, np.float64)
    if len(costs) * n_reducers > _MAX_CHANCES and n_reducers > 2:
        return _plan_in_halves(costs, n_reducers, from_greedy)
    best, least = np.zeros(len(costs), np.int64), np.inf
    if from_greedy:
        best = greedy_plan(costs, n_reducers)
        least = cov(loads_of(best, costs, n_reducers))
    order, fair_share = _largest_first(costs), costs.sum() / n_reducers
    chances = np.full((len(costs), n_reducers), 1 / n_reducers)
    allowed, plan = np.empty(chances.shape, np.bool_), np.empty_like(best)
    fitted = np.empty(len(costs), np.bool_)
    for number in range(max(1, min(MAX_PASSES, _MAX_STEPS // (1 + chances.size)))):
        if least <= TOLERANCE:
            break
        loads = np.zeros(n_reducers)
        _draw_plan(costs, order, fair_share, chances, number, loads, allowed, plan, fitted)
        learn(chances, allowed, plan, fitted, REWARD, PENALTY)
        if (found := cov(loads)) < least:
            best, least = plan.copy(), found
    return best


def _plan_in_halves(costs: np.ndarray, n_reducers: int, from_greedy: bool) -> np.ndarray:
    """Each half of the reducers plans by itself, for the clusters that the greedy plan gives it."""
    plan, half = greedy_plan(costs, n_reducers), n_reducers // 2
    for own, first, end in ((plan < half, 0, half), (plan >= half, half, n_reducers)):
        plan[own] = first + dsvla_plan(costs[own], end - first, from_greedy=from_greedy)
    return plan


def _largest_first(costs: np.ndarray) -> np.ndarray:
    return np.argsort(-np.asarray(costs), kind="stable")


@kernel
def _draw_plan(
    costs: np.ndarray,
    order: np.ndarray,
    fair_share: float,
    chances: np.ndarray,
    number: int,
    loads: np.ndarray,
    allowed: np.ndarray,
    plan: np.ndarray,
    fitted: np.ndarray,
) -> None:
    """One pass: each automaton draws among the reducers that hold no more than a fair share."""
    limit = fair_share * (1 + 1e-12)  # rounding must not bar every reducer
    for cluster in order:
        for reducer in range(len(loads)):
            allowed[cluster, reducer] = loads[reducer] <= limit
        left = fraction(mix(mix(0, number), cluster)) * _mass(chances[cluster], allowed[cluster])
        for reducer in range(len(loads)):
            if allowed[cluster, reducer]:
                plan[cluster] = reducer
                left -= chances[cluster, reducer]
                if left < 0:
                    break
        loads[plan[cluster]] += costs[cluster]
        fitted[cluster] = loads[plan[cluster]] <= limit


@kernel
def learn(
    chances: np.ndarray,
    allowed: np.ndarray,
    plan: np.ndarray,
    rewarded: np.ndarray,
    reward: float,
    penalty: float,
) -> None:
    """Update each automaton within the actions that it was allowed. The others keep their chances."""
    for cluster in range(len(plan)):
        own, mass, n_allowed = chances[cluster], _mass(chances[cluster], allowed[cluster]), 0
        for reducer in range(len(own)):
            n_allowed += allowed[cluster, reducer]
        for reducer in range(len(own) if n_allowed > 1 else 0):
            if not allowed[cluster, reducer]:
                continue
            was_drawn = reducer == plan[cluster]
            if rewarded[cluster]:
                own[reducer] = (1 - reward) * own[reducer] + reward * mass * was_drawn
            else:
                share = 0.0 if was_drawn else mass / (n_allowed - 1)
                own[reducer] = (1 - penalty) * own[reducer] + penalty * share


@inline
def _mass(chances: np.ndarray, allowed: np.ndarray) -> float:
    mass = 0.0
    for reducer in range(len(chances)):
        mass += chances[reducer] * allowed[reducer]
    return mass
