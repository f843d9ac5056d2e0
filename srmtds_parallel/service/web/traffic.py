"""Requests and their latency, counted for Prometheus and for the status."""

import bisect
import collections
import threading
import time
from typing import Any, NamedTuple

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

PREDICT, TIMED_ROUTES = "/predict", ("/predict", "/labels", "/learn")
_TOTALS = ("requests", "refused", "predictions", "labels", "unmatched", "late")
_RATE_SECONDS = 10.0
_BOUNDS = [float(f"{x}e{power}") for power in range(-4, 1) for x in (1, 1.5, 2, 3, 5, 7)]


class Counted(NamedTuple):
    """The traffic since the start, or of an interval."""

    totals: dict[str, int]
    latencies: list[int]  # How many answers of `/predict` took at most each bound, and then all.

    def plus(self, other: "Counted", times: int = 1) -> "Counted":
        totals = {name: n + times * other.totals[name] for name, n in self.totals.items()}
        pairs = zip(self.latencies, other.latencies, strict=True)
        return Counted(totals, [a + times * b for a, b in pairs])

    def less(self, other: "Counted") -> "Counted":
        return self.plus(other, -1)


def new_registry(collector: Any) -> CollectorRegistry:
    """With the process's own metrics. The `collector` has a method `collect`."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(collector)
    return registry


class Traffic:
    def __init__(self, registry: CollectorRegistry) -> None:
        about = "Requests that were answered"
        self._requests = Counter("srmtds_requests", about, ["route", "status"], registry=registry)
        about = "From a request's headers to its reply, unless it was refused"
        latency = Histogram(
            "srmtds_request_seconds", about, ["route"], registry=registry, buckets=_BOUNDS
        )
        self._latencies = {route: latency.labels(route) for route in TIMED_ROUTES}
        self._counters: dict[tuple[str, int], Counter] = {}
        self.totals = dict.fromkeys(_TOTALS, 0)
        self._lock = threading.Lock()
        self._samples = collections.deque[tuple[float, Counted]](maxlen=2 * int(_RATE_SECONDS))

    def count(self, route: str, status: int, seconds: float) -> None:
        """Count a request. Only the event loop's thread may, which also adds to `totals`."""
        if (route, status) not in self._counters:
            self._counters[route, status] = self._requests.labels(route, str(status))
        self._counters[route, status].inc()
        if route in self._latencies:
            self.totals["requests"] += 1
            if status < 400:
                self._latencies[route].observe(seconds)
            else:
                self.totals["refused"] += 1

    def _now(self) -> tuple[float, Counted]:
        [family] = self._latencies[PREDICT].collect()
        counts = [int(each.value) for each in family.samples if each.name.endswith("_bucket")]
        return time.monotonic(), Counted(dict(self.totals), counts)

    def sample(self) -> Counted:
        """Call this every second or so."""
        now = self._now()
        with self._lock:
            self._samples.append(now)
        return now[1]

    def lately(self) -> dict[str, Any]:
        now = self._now()
        with self._lock:
            before = next((x for x in self._samples if x[0] >= now[0] - _RATE_SECONDS), now)
        return rates_of(now[1].less(before[1]), now[0] - before[0])


def rates_of(counted: Counted, seconds: float) -> dict[str, Any]:
    counts = counted.latencies
    return {
        "rates": {name: n / max(seconds, 1e-3) for name, n in counted.totals.items()},
        "latency": {"p50": _quantile(counts, 0.5), "p99": _quantile(counts, 0.99)},
    }


def _quantile(counts: list[int], share: float) -> float | None:
    """A quantile, interpolated within its bucket as Prometheus does."""
    if not counts[-1]:
        return None
    rank = share * counts[-1]
    at = min(bisect.bisect_left(counts, rank), len(_BOUNDS) - 1)
    low, n_below = (_BOUNDS[at - 1], counts[at - 1]) if at else (0.0, 0.0)
    part = min(1, (rank - n_below) / max(counts[at] - n_below, 1e-9))
    return float(low + (_BOUNDS[at] - low) * part)
