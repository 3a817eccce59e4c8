from threadpoolctl import threadpool_limits

from hedgerow.runtime import blas


def thread_counts():
    return {library["num_threads"] for library in blas._controller().select(user_api="blas").info()}


def test_the_limit_lasts_until_the_last_of_two_overlapping_fits_ends():
    first, second = blas.one_blas_thread(), blas.one_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert thread_counts() == {1}
        assert thread_counts() == {2}
