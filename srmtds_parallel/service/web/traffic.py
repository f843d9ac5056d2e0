"""Requests and their latency, counted for Prometheus and sampled over time for the page."""

import collections
import threading
import time
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from ...support import Array

PREDICT, TIMED_ROUTES = "/predict", ("/predict", "/labels", "/learn")
SPANS = {"10m": (2.0, 300), "24h": (300.0, 288)}  # Seconds between two samples, and how many.
_RATE_SECONDS = 10.0
_BOUNDS = [float(f"{x}e{power}") for power in range(-4, 1) for x in (1, 1.5, 2, 3, 5, 7)]


class _Sample(NamedTuple):
    time: float
    totals: dict[str, float]  # Since the start.
    latencies: Array  # How many answers of `/predict` took at most each bound, and then all.
    levels: dict[str, Any]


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
        self.totals = dict.fromkeys(["requests", "refused", "predictions", "labels"], 0)
        self._lock = threading.Lock()
        self._samples = {x: collections.deque[_Sample](maxlen=n + 1) for x, (_, n) in SPANS.items()}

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

    def _now(self, levels: dict[str, Any]) -> _Sample:
        [family] = self._latencies[PREDICT].collect()
        counts = [each.value for each in family.samples if each.name.endswith("_bucket")]
        return _Sample(time.time(), dict(self.totals), np.array(counts), levels)

    def sample(self, levels: dict[str, Any]) -> None:
        """Call this every second or so."""
        now = self._now(levels)
        with self._lock:
            for name, samples in self._samples.items():
                if not samples or abs(now.time - samples[-1].time) >= SPANS[name][0] * 0.95:
                    samples.append(now)

    def lately(self) -> dict[str, Any]:
        now = self._now({})
        with self._lock:
            samples = self._samples["10m"]
            before = next((s for s in samples if s.time >= now.time - _RATE_SECONDS), now)
        return _between(before, now)

    def history(self, span: str) -> list[dict[str, Any]]:
        with self._lock:
            samples, latest = list(self._samples[span]), list(self._samples["10m"])[-1:]
        samples += [each for each in latest if each is not samples[-1]]
        return [{"time": b.time} | _between(a, b) | b.levels for a, b in pairwise(samples)]


def _between(first: _Sample, second: _Sample) -> dict[str, Any]:
    seconds, counts = max(second.time - first.time, 1e-3), second.latencies - first.latencies
    return {
        "rates": {name: (n - first.totals[name]) / seconds for name, n in second.totals.items()},
        "latency": {"p50": _quantile(counts, 0.5), "p99": _quantile(counts, 0.99)},
    }


def _quantile(counts: Array, share: float) -> float | None:
    """A quantile, interpolated within its bucket as Prometheus does."""
    if not counts[-1]:
        return None
    rank = share * counts[-1]
    at = min(int(np.searchsorted(counts, rank)), len(_BOUNDS) - 1)
    low, n_below = (_BOUNDS[at - 1], counts[at - 1]) if at else (0.0, 0.0)
    part = min(1, (rank - n_below) / max(counts[at] - n_below, 1e-9))
    return float(low + (_BOUNDS[at] - low) * part)
