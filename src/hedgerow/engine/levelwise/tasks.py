"""Sharing a round's work among threads."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from hedgerow.runtime.threads import map_in_threads

_MIN_STEPS = 600_000
"""Less work than this is done before a thread could start. A step is about a nanosecond."""
_MAX_STEPS = 100_000_000
"""No task is much longer, so that Ctrl-C is heard."""


def share_out(work: Callable[[int, int], object], steps: np.ndarray, n_threads: int) -> None:
    """Call `work(first, end)` on runs of items that take about equal `steps`, and together cover them all."""
    total = int(steps.sum())
    n_tasks = max(min(n_threads, total // _MIN_STEPS), total // _MAX_STEPS)
    if n_tasks <= 1:
        work(0, len(steps))
        return
    middles = np.cumsum(steps) - steps // 2
    ends = np.searchsorted(middles, np.arange(1, n_tasks) * (total / n_tasks)).tolist()
    map_in_threads(lambda run: work(*run), list(pairwise(sorted({0, *ends, len(steps)}))), n_threads)
