from types import SimpleNamespace

import pytest

from hedgerow.errors import HedgerowError
from hedgerow.fleet.cloud import exchange as module
from hedgerow.fleet.cloud.exchange import Bell, Exchange, Task
from hedgerow.fleet.messages import encode


def ask_with_clock(monkeypatch, step, n_checks):
    """The clock gains `step` seconds at each check. The site is silent, and answers at the last."""
    clock = SimpleNamespace(now=0, time=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(module, "_CHECK_SECONDS", 0)

    def last_heard(name):
        clock.now += step
        if clock.now >= step * n_checks:
            exchange.tasks = exchange.tasks.copy()  # the cloud is going through the old one
            exchange.deliver(name, exchange.tasks[name].key, encode({"rows": 1}))
        return 0

    exchange = Exchange(1, ["a"], SimpleNamespace(last_heard=last_heard), Bell(), patience=120)
    return exchange.ask(["a"], {})


def test_a_silent_site_fails_the_job(monkeypatch):
    with pytest.raises(HedgerowError, match="Site 'a' has been silent"):
        ask_with_clock(monkeypatch, step=1, n_checks=200)


def test_sites_are_not_blamed_for_the_time_that_the_cloud_was_suspended(monkeypatch):
    assert ask_with_clock(monkeypatch, step=3600, n_checks=3) == {"a": {"rows": 1}}


def test_an_answer_that_is_late_or_sent_twice_changes_nothing():
    sites = SimpleNamespace(last_heard=lambda name: float("inf"))
    own = Exchange(1, ["a"], sites, Bell(), 10)
    own.tasks = {"a": Task("this.2", b"")}
    for key, message in (("this.1", b"late"), ("this.2", b"due"), ("this.2", b"again")):
        own.deliver("b", key, b"stranger")
        own.deliver("a", key, message)
    assert own._arrivals() == {"a": b"due"}
