"""Running kernels on a pool that lives for one call, which keeps forking and concurrent callers safe."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib

from hedgerow.runtime.progress import report

Item = TypeVar("Item")
Result = TypeVar("Result")

_usable_cores = cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """Threads for an `n_jobs` parameter: None and -1 mean every core, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _usable_cores() + 1 + (n_jobs or -1))


def map_in_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    n_threads: int,
    stage: str | None = None,
    on_abort: Callable[[], None] | None = None,
) -> list[Result]:
    """`work` on each item, in order, reporting progress under the name `stage`.

    The calling thread only waits, so Ctrl-C reaches it at once. Items not yet begun are then dropped,
    and `on_abort` tells the running ones to stop. A lone item that cannot be stopped starts no thread.
    """
    if len(items) <= 1 and on_abort is None:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="hedgerow")
    results = []
    try:
        for result in pool.map(work, items):
            results.append(result)
            if stage:
                report(stage, len(results), len(items))
    except BaseException:
        if on_abort:
            on_abort()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def spans(total: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(total)`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
