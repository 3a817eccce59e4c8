import threading
import time

import pytest

from hedgerow.runtime.progress import reporting_to
from hedgerow.runtime.threads import iterate_in_threads, map_in_threads, thread_count


def test_results_keep_their_order_and_progress_is_reported():
    def late_first(item):
        time.sleep(0.01 * (3 - item))
        return item

    heard = []
    with reporting_to(lambda *step: heard.append(step)):
        assert map_in_threads(late_first, range(3), 3, "Working") == [0, 1, 2]
    assert heard == [("Working", done, 3) for done in (1, 2, 3)]


def test_a_failure_stops_running_work_and_drops_the_rest():
    stop, begun = threading.Event(), []

    def work(item):
        begun.append(item)
        if item == 0:
            raise ValueError("broken")
        assert stop.wait(10)
        time.sleep(0.05)

    with pytest.raises(ValueError, match="broken"):
        list(iterate_in_threads(work, range(100), 2, on_abort=stop.set))
    assert stop.is_set() and len(begun) < 50


def test_n_jobs_counts_as_in_scikit_learn_but_defaults_to_every_core():
    assert thread_count(3) == 3
    assert thread_count(None) == thread_count(-1)
    assert thread_count(-2) == max(1, thread_count(-1) - 1)
    assert thread_count(-10_000) == 1
