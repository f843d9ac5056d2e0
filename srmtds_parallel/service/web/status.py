"""What `/status` and `/metrics` say."""

import time
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..._version import __version__
from ...display import UNKNOWN
from ...evaluation.alarms import COLUMNS, ERROR
from ...evaluation.baselines import LEAST_ROWS
from ...notices import Notices
from ...tasks.base import task_of
from ...tasks.presenter import HEADLINES
from ..answering import Reply
from ..core import Service
from ..learning.running_sums import RunningSums
from .concerns import concerns
from .timeline import Timeline, figures_of
from .traffic import Traffic, new_registry

# The key in the status, and the help.
_COUNTERS = {
    "rows_learned": "Rows that the answering model has learned",
    "workers_replaced": "Times that the process that learns has died",
    "expired": "Rows whose label did not come within --label-ttl",
}
_GAUGES = {
    "model_version": "That answers",
    "pending": "Rows that wait for their label",
    "held": "Rows that have their label, and wait for earlier rows to get theirs",
    "queued": "Labelled rows that are accepted and not yet learned",
    "lag_seconds": "How long the oldest of those has waited",
    "behind": "1 if learning is behind",
}
_QUALITY = {
    "accuracy": "Of the answers as they were given",
    "majority_accuracy": "The baseline: always the most common class",
    "rmse": "Of the answers as they were given",
    "mean_rmse": "The baseline: always the mean",
    "mae": "Mean absolute error",
    "log_loss": "Mean log loss",
    "auc": "Area under the ROC curve",
    "coverage": "The share of targets within their intervals, or their outer quantiles",
    "pinball_loss": "The mean over the quantiles",
    "wape": "A forecast's total absolute error over the total",
    "last_value_wape": "Its baseline: each series' last known value",
    "mase": "A forecast's mean absolute scaled error",
}


class Status:
    def __init__(self, service: Service, notices: Notices) -> None:
        self._service, self._notices, self._started = service, notices, time.time()
        self.registry = new_registry(self)
        self.traffic = Traffic(self.registry)
        self._presenter = task_of(service.settings).presenter
        self._measure = self._presenter.live_measure(service.settings.as_dict())
        self._timeline = Timeline(service.store, self._measure, self.traffic.sample(), self._sums())

    def _sums(self) -> RunningSums:
        sums: RunningSums = self._service.learning.quality["sums"]
        return sums

    def rolled_back(self, reply: Reply) -> Reply:
        self._timeline.note_rollback(self._sums())
        return reply

    def problems(self) -> list[str]:
        learning, store = self._service.learning, self._service.store
        found: tuple[str | None, ...] = (
            learning.failure,
            learning.save_failure,
            store.failure,
            store.sync_failure,
        )
        found += (self._service.labelling.failure, self._service.labelling.problem())
        return [problem for problem in dict.fromkeys(found) if problem]

    def sample(self) -> None:
        service = self._service
        levels = {
            "pending": service.labelling.counts()["pending"],
            "queued": service.learning.n_queued,
        }
        self._timeline.add(self.traffic.sample(), self._sums(), levels)

    def _for_the_page(self, span: str, quality: dict[str, Any]) -> dict[str, Any]:
        settings, sums = self._service.settings, self._timeline.recent_sums()
        headline, findings = (
            "Too few rows have been scored yet to tell whether the model is good",
            [],
        )
        if quality["rows_scored"] - quality["rows_unanswered"] >= LEAST_ROWS:
            headline = HEADLINES[quality["verdict"] or UNKNOWN]
            findings = [*self._presenter.findings(quality["metrics"], settings.as_dict(), True)]
        return {
            "time": time.time(),
            "headline": headline,
            "findings": findings,
            "band_level": settings.band_level,
            "latest": {"rows": round(sums.rows)} | figures_of(sums, self._measure),
            "history": list(self._timeline.points(span)),
            "versions": [each.shown() for each in self._service.learning.versions.kept],
        }

    def report(self, span: str | None = None) -> dict[str, Any]:
        """The status, and with a span what the page needs besides."""
        service, learning = self._service, self._service.learning
        service.catch_up(waits=False)
        # In this order, so that no row can be between the two and count in neither.
        is_joining = service.labelling.is_behind or service.labelling.is_busy
        n_queued, quality = learning.n_queued, learning.quality
        counts, tracker = service.labelling.counts(), service.tracking.tracker
        serving, level = learning.serving, service.settings.band_level
        n_unknown = 0 if service.labelling.are_most_unmatched else counts["unknown"]  # A problem.
        status = {
            "version": __version__,
            "task": service.settings.task,
            "measure": self._measure._asdict(),
            "learner": service.settings.learner,
            "target": service.ingest.reader.plan.target,
            "started": self._started,
            "model_version": serving.version,
            "workers_replaced": learning.n_replaced,
            "rows_learned": quality["rows_learned"],
            "queued": max(int(is_joining), n_queued),
            "lag_seconds": learning.backlog.lag,
            "behind": learning.backlog.is_behind,
            "pending": counts["pending"],
            "held": counts["held"],
            "expired": counts["expired"],
            "labels": counts,
            "entities": sorted(tracker.entities) if tracker else [],
            "entity_history": tracker and tracker.for_report(serving.predictor.encoder.features),
            "vote": "settled" if serving.predictor.options.is_settled else "live",
            **self.traffic.lately(),
            "problems": self.problems(),
            "concerns": [*concerns(self._timeline, self._measure, level, n_unknown)],
            "warnings": self._notices.warnings,
            **{name: figures for name, figures in quality.items() if name != "sums"},
        }
        return status | (self._for_the_page(span, quality) if span else {})

    def collect(self) -> Iterator[Metric]:
        """The metrics for Prometheus. No label holds a user's text."""
        status, totals = self.report(), self.traffic.totals
        for name, about in _COUNTERS.items():
            yield CounterMetricFamily(f"srmtds_{name}", about, status[name])
        outcomes = CounterMetricFamily(
            "srmtds_label_outcomes", "As in a report", labels=["outcome"]
        )
        for name in ("defaulted", "withheld", "repeated", "early", "late"):
            outcomes.add_metric([name], status["labels"][name])
        yield outcomes
        yield CounterMetricFamily("srmtds_predictions", "Rows answered", totals["predictions"])
        yield CounterMetricFamily("srmtds_labels", "Labels accepted", totals["labels"])
        for name, about in _GAUGES.items():
            yield GaugeMetricFamily(f"srmtds_{name}", about, float(status[name]))
        about = "Failures to write, and causes for not learning, that still hold"
        yield GaugeMetricFamily("srmtds_problems", about, len(status["problems"]))
        about = "Signs that the answers or the labels have gone wrong"
        yield GaugeMetricFamily("srmtds_concerns", about, len(status["concerns"]))
        about = "Labels for which no row has come"
        yield GaugeMetricFamily("srmtds_unmatched_labels", about, status["labels"]["unknown"])
        for name, about in _QUALITY.items():
            family = GaugeMetricFamily(f"srmtds_{name}", about, labels=["window"])
            for window, figures in (("recent", status["recent"]), ("overall", status["metrics"])):
                if figures.get(name) is not None:
                    family.add_metric([window], figures[name])
            yield from [family] if family.samples else []
        alarms = CounterMetricFamily("srmtds_alarms", "Drift alarms", labels=["kind"])
        for kind in (ERROR, COLUMNS):
            alarms.add_metric([kind], self._service.learning.n_alarms[kind])
        yield alarms
