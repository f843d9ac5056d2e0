"""Scoring a classifier: each member's errors, and the metrics of the vote."""

from typing import Any

import numpy as np

from ...errors import InputError
from ...evaluation.baselines import Shortfall
from ...evaluation.evaluator import Evaluator
from ...evaluation.measures import Accuracy
from ...evaluation.metrics import NO_METRICS, Sums
from ...evaluation.tested_rows import Tested
from ...model.ensemble import Predicted
from ...model.file import codec
from ...model.positive import no_such_class
from ...notices import Notices
from ...settings import Settings
from ...streams.rows import Codes, EncodedBatch, ParsedBatch, Schema, first_rows
from ...streams.rows.limits import MAX_CLASSES
from ...streams.values import loosely
from ...support import Array, listing, quoted
from . import baselines, verdict
from .error_counts import ErrorCounts, count_errors
from .main_classes import main_classes
from .objective import rarer
from .probabilities import ProbabilityEvaluator, ProbabilityState
from .tables import write_tested_rows

_MOST_CURVES = 6


class ClassEvaluator(Evaluator):
    measure = Accuracy()

    def __init__(self, schema: Schema, settings: Settings, notices: Notices) -> None:
        super().__init__(schema, settings, notices)
        self._positive = settings.positive
        self.counts, self.probabilities = ErrorCounts.empty(settings.trees), ProbabilityEvaluator()
        self._unknown = Codes()  # Test labels that training never had; they follow its classes.
        self._taken_as: dict[str, str] = {}

    @property
    def n_rows(self) -> int:
        return self._n_answered + self.n_unanswered

    @property
    def n_unanswered(self) -> int:
        return int(self.counts.totals["n_unanswered"][0])

    @property
    def _n_answered(self) -> int:
        return int(self.counts.totals["n_rows"][0])

    @property
    def classes(self) -> list[str]:
        return self.schema.classes.names + self._unknown.names

    def encode(self, parsed: ParsedBatch) -> EncodedBatch:
        codes = np.zeros(len(parsed.classes), np.int32)
        for _, code in first_rows(parsed.labels, list(range(codes.size)), codes.size):
            codes[code] = self._code(parsed.classes[code])
        return self.schema.encode(parsed, self.notices)._replace(labels=codes[parsed.labels])

    def _code(self, name: str) -> int:
        known = self.schema.classes
        if (code := known.recognise(name)) is not None:
            return code
        if (code := known.find_loosely(name)) is not None:
            return known.numbers[self._taken_as.setdefault(name, known.names[code])]
        if (code := self._unknown.find(name)) is None:
            code = len(self._unknown.names)
            if len(self._unknown.names) == MAX_CLASSES:
                target = quoted(self.schema.target)
                raise InputError(
                    f"the test rows have over {MAX_CLASSES:,} unknown labels in {target}"
                )
            self._unknown.add(name)
        return len(known.names) + code

    def warn_of_labels(self) -> None:
        if self._taken_as:
            pairs = [f"{quoted(name)} as {quoted(known)}" for name, known in self._taken_as.items()]
            message = "test labels are taken as the training labels they resemble: "
            self.notices.warn(message + ", ".join(pairs[:5]))
        if unknown := self._unknown.names:
            self.notices.warn(
                f"test labels that training never had count as errors: {listing(unknown)}"
            )

    def add(self, predicted: Predicted) -> Array:
        """An outcome is whether the vote was right; NaN for a row without a prediction."""
        self.widen()
        votes, labels = predicted.predictions, predicted.labels
        if not votes.shape[1]:
            self.counts.count_unanswered(labels := labels[labels >= 0])
            return np.full(labels.size, np.nan)
        hits = count_errors(self.counts, predicted.outputs, votes, labels)
        if not (asked := labels >= 0).all():
            votes, labels, hits = votes.compress(asked, axis=0), labels[asked], hits[asked]
        self.probabilities.add(votes, labels.copy(), hits)
        return hits

    def errors_of(self, predicted: Predicted, outcomes: Array) -> Array:
        return 1.0 - outcomes

    def for_plots(self) -> dict[str, Any]:
        """The curves of the positive class, or else of those with the lowest AUC."""
        self.widen()
        support, positive = self.counts.confusion.sum(axis=1), self._positive_code()
        counts = self.probabilities.counts(support)
        codes = main_classes(support) if positive is None else [positive]
        ranked = sorted((own.areas()[0], code, own) for code in codes if (own := counts[code]))
        return {"curves": {self.classes[code]: x.curves() for _, code, x in ranked[:_MOST_CURVES]}}

    def state(self) -> dict[str, Any]:
        self.widen()
        sums = codec.encode(self.probabilities.state())
        return {"error_counts": codec.encode(self.counts), "probabilities": sums}

    def restore(self, state: dict[str, Any]) -> None:
        n_members = self.counts.member_errors.size
        self.counts = codec.decode(state["error_counts"], self.counts)
        self.counts.validate(n_members, len(self.classes))
        self.counts.set_unanswered_apart()
        sums = codec.decode(state.get("probabilities", {}), ProbabilityState.empty())
        self.probabilities = ProbabilityEvaluator(sums)
        if "probabilities" not in state:
            self.notices.warn(
                "this checkpoint has no sums for AUC, average precision, the Brier score and "
                "calibration, so the report lacks them"
            )

    def write_tested(self, path: str, tested: Tested) -> None:
        write_tested_rows(path, self.schema, self.classes, tested)

    def widen(self) -> None:
        if more := len(self.classes) - self.counts.support.size:
            n, confusion = self.counts.support.size, np.zeros((len(self.classes),) * 2, np.int64)
            confusion[:n, :n] = self.counts.confusion
            support = np.append(self.counts.support, np.zeros(more, np.int64))
            self.counts = self.counts._replace(support=support, confusion=confusion)

    def errors(self, member: int | None = None) -> dict[str, Any]:
        counts = self.counts
        n = int(counts.totals["n_errors"][0] if member is None else counts.member_errors[member])
        if not self._n_answered:
            return {"errors": None, "error_rate": None}
        return {"errors": n, "error_rate": n / self._n_answered}

    def _named_positive(self, name: str) -> int | None:
        known = self.schema.classes
        if (code := known.recognise(name)) is not None:
            return code
        alike = [code for code, each in enumerate(self.classes) if loosely(each) == loosely(name)]
        return alike[0] if len(alike) == 1 else None

    def check_positive(self, then: str = "") -> None:
        if self._positive is not None and self._named_positive(self._positive) is None:
            raise InputError(no_such_class(self._positive, self.schema.target, self.classes) + then)

    def _positive_code(self) -> int | None:
        if self._positive is not None:
            return self._named_positive(self._positive)
        if len(main := main_classes(self.counts.support)) != 2:
            return None
        return main[rarer([self.classes[code] for code in main], self.counts.support[main])]

    def metrics(self) -> dict[str, Any]:
        """The metrics as scikit-learn defines them. The confusion matrix's rows are the truth."""
        self.widen()
        _, _, support, confusion = self.counts
        n, hits, predicted = self._n_answered, confusion.diagonal(), confusion.sum(axis=0)
        recall, precision = _ratio(hits, support), _ratio(hits, predicted)
        f1 = _ratio(2 * hits, support + predicted)
        metrics = dict(NO_METRICS)
        if n:
            accuracy = int(hits.sum()) / n
            metrics["accuracy"] = accuracy
            metrics["balanced_accuracy"] = float(recall[support > 0].mean())
            metrics["macro_f1"] = float(f1[support + predicted > 0].mean())
            metrics["kappa"] = kappa(accuracy, float(((support / n) * (predicted / n)).sum()))
            metrics["log_loss"] = self.counts.log_loss()
            metrics["majority_accuracy"] = int(support.max()) / n
        positive = self._positive_code()
        if n and positive is not None:
            metrics["positive_share"] = int(support[positive]) / n
        overall, by_class = self.probabilities.metrics(confusion.sum(axis=1), positive)
        columns = {"rows": support, "precision": precision, "recall": recall, "f1": f1}
        return (
            metrics
            | overall
            | {
                "positive": None if positive is None else self.classes[positive],
                "classes": self.classes,
                "confusion": confusion.tolist(),
                "per_class": [
                    {"class": name}
                    | {key: column[code].item() for key, column in columns.items()}
                    | by_class[code]
                    for code, name in enumerate(self.classes)
                ],
            }
        )

    def recent(self, labels: Array, errors: Array) -> dict[str, float]:
        n_of_majority = int(np.bincount(labels.astype(np.int64)).max())
        accuracy = 1 - float(errors.mean())
        return {"accuracy": accuracy, "majority_accuracy": n_of_majority / labels.size}

    def shortfall(self, metrics: dict[str, Any], repeats: float | None) -> Shortfall | None:
        found = baselines.shortfall(metrics, self._n_answered, self.settings)
        return found and found._replace(has_runs=baselines.has_runs(metrics, repeats or 0))

    def grade(self, metrics: dict[str, Any], shortfall: Shortfall | None) -> str | None:
        return verdict.grade(metrics, shortfall)

    def sums(self) -> Sums:
        """Rows that were right, as was the class that had been most common before each."""
        totals, n = self.counts.totals[0], self._n_answered
        return Sums(n, n, n - int(totals["n_errors"]), int(totals["n_majority"]))

    def stream_metrics(self) -> dict[str, Any]:
        """The accuracy of repeating the previous label and of the majority class so far."""
        totals, n = self.counts.totals[0], self._n_answered
        if not n:
            return {}
        previous, accuracy = int(totals["n_repeats"]) / n, 1 - int(totals["n_errors"]) / n
        return {
            "temporal_kappa": kappa(accuracy, previous),
            "previous_label_accuracy": previous,
            "majority_accuracy": int(totals["n_majority"]) / n,
        }


def kappa(accuracy: float, baseline: float) -> float | None:
    """The share of the baseline's errors that is avoided."""
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 else None


def _ratio(above: Array, below: Array) -> Array:
    result: Array = above / np.maximum(below, 1)
    return result
