"""Running kernels on a pool that lives for one call, which keeps forking and concurrent callers safe."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib

from hedgerow.runtime.progress import report

_usable_cores = cache(joblib.cpu_count)


def thread_count(n_jobs: int | None) -> int:
    """Threads for an `n_jobs` parameter: None and -1 mean every core, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _usable_cores() + 1 + (n_jobs or -1))


def iterate_in_threads[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    n_threads: int,
    stage: str | None = None,
    on_abort: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """`work` on each item, in order, reporting progress under the name `stage`.

    The calling thread only waits, so Ctrl-C reaches it at once. Items not yet begun are then dropped,
    and `on_abort` tells the running ones to stop. A lone item that cannot be stopped starts no thread.
    """
    if len(items) <= 1 and on_abort is None:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(n_threads, thread_name_prefix="hedgerow")
    try:
        for done, result in enumerate(pool.map(work, items), start=1):
            if stage:
                report(stage, done, len(items))
            yield result
    except BaseException:
        if on_abort:
            on_abort()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def map_in_threads[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    n_threads: int,
    stage: str | None = None,
    is_quick: bool = False,
) -> list[Result]:
    """Work that `is_quick` would be done before a thread could start, so the caller's thread does it."""
    if is_quick:
        return [work(item) for item in items]
    return list(iterate_in_threads(work, items, n_threads, stage))


def spans(total: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `range(total)`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
