"""Matrix products on the calling thread alone."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """Within the block, `n_jobs` alone sets how many cores work, and their number cannot change a sum."""
    return _controller().limit(limits=1, user_api="blas")
