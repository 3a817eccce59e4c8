"""What Prometheus can read of a server."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from hedgerow.fleet.serving.served import Slot

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 10)


class Metrics:
    def __init__(self, slot: Slot) -> None:
        self._slot, self._registry = slot, CollectorRegistry()
        own = self._registry
        ProcessCollector(registry=own)
        requests = Counter("hedgerow_requests", "Requests for predictions.", ["outcome"], registry=own)
        self._answered, self.refused = requests.labels("answered"), requests.labels("refused")
        self._rows = Counter("hedgerow_rows", "Rows predicted.", registry=own)
        self._seconds = Histogram(
            "hedgerow_request_seconds", "Time to answer a request.", buckets=_SECONDS, registry=own
        )
        self._model = Gauge("hedgerow_model", "The model in service.", ["name", "version"], registry=own)
        self._drifting = Gauge("hedgerow_drifting_columns", "Columns unlike training's.", registry=own)
        self._gaps = Gauge(
            "hedgerow_drifting_share", "Missing or unseen share of such a column.", ["column"], registry=own
        )

    def count_answer(self, n_rows: int, seconds: float) -> None:
        self._answered.inc()
        self._rows.inc(n_rows)
        self._seconds.observe(seconds)

    def text(self) -> bytes:
        self._model.clear()
        self._gaps.clear()
        if served := self._slot.served:
            self._model.labels(self._slot.name, served.version).set(1)
            self._drifting.set(len(served.departures))
            for departure in served.departures:
                self._gaps.labels(departure.column).set(departure.share)
        return generate_latest(self._registry)
