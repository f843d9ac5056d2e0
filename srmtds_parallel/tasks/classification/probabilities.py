"""How good the vote's probabilities are: AUC, average precision, Brier score and calibration."""

from typing import Any, NamedTuple

import numpy as np

from ..._compile import kernel
from ...support import Array, require, within
from .main_classes import main_classes
from .ranking import Ranking, RankingState
from .thresholds import Counts

_N_CONFIDENCE_BINS = 15
_OF_A_CLASS = ("auc", "average_precision", "brier")


class ProbabilityState(NamedTuple):
    n_rows: int
    squared_errors: Array  # float64 (classes,)
    gaps: Array  # float64 (15,): hits less confidence, by the predicted class's probability
    ranking: RankingState

    @staticmethod
    def empty() -> "ProbabilityState":
        return ProbabilityState(0, np.zeros(0), np.zeros(_N_CONFIDENCE_BINS), RankingState.empty())


class ProbabilityEvaluator:
    def __init__(self, state: ProbabilityState | None = None) -> None:
        self._n_rows, self._squared_errors, self._gaps, ranking = state or ProbabilityState.empty()
        require(self._gaps.size == _N_CONFIDENCE_BINS, "the calibration")
        sums = (self._gaps, self._squared_errors)
        require([within(each, -self._n_rows, self._n_rows) for each in sums], "the calibration")
        self._ranking = Ranking(ranking)

    def add(self, votes: Array, labels: Array, hits: Array) -> None:
        """Take in tested rows, and keep their arrays."""
        self._widen(max(votes.shape[1], int(labels.max(initial=-1)) + 1))
        _add_rows(votes, labels, hits, self._squared_errors, self._gaps)
        self._ranking.add(votes, labels)
        self._n_rows += labels.size

    def _widen(self, n_classes: int) -> None:
        if (more := n_classes - self._squared_errors.size) > 0:
            self._squared_errors = np.pad(self._squared_errors, (0, more))

    def state(self) -> ProbabilityState:
        ranking = self._ranking.state()
        return ProbabilityState(self._n_rows, self._squared_errors, self._gaps, ranking)

    def counts(self, support: Array) -> list[Counts | None]:
        """A checkpoint of the first release lacks the sums."""
        is_whole = self._n_rows and self._n_rows == support.sum()
        return self._ranking.counts(support) if is_whole else [None] * support.size

    def metrics(
        self, support: Array, positive: int | None
    ) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The overall figures, and those of each class.

        Without a `positive` class, AUC and average precision are means over the tested classes
        that are no strays, and the Brier score is the sum over all.
        """
        n, none = self._n_rows, dict.fromkeys(_OF_A_CLASS)
        if not n or n != support.sum():
            return none | {"calibration_error": None}, [none] * support.size
        self._widen(support.size)
        counts = self.counts(support)
        pairs = zip(counts, self._squared_errors / n, strict=True)
        rows = [[*(each.areas() if each else (None, None)), brier] for each, brier in pairs]
        of_positive = None if positive is None else counts[positive]
        if positive is not None:
            overall = rows[positive]
        else:
            ranked = [rows[at][:2] for at in main_classes(support) if rows[at][0] is not None]
            means = np.mean(np.array(ranked), axis=0) if ranked else (None, None)
            overall = [*means, self._squared_errors.sum() / n]

        def named(row: list[Any]) -> dict[str, Any]:
            return {k: x if x is None else float(x) for k, x in zip(_OF_A_CLASS, row, strict=True)}

        calibration = {"calibration_error": float(np.abs(self._gaps).sum()) / n}
        thresholds = of_positive.tables() if of_positive else {}
        return named(overall) | calibration | thresholds, list(map(named, rows))


@kernel
def _add_rows(votes: Array, labels: Array, hits: Array, squared_errors: Array, gaps: Array) -> None:
    for row in range(labels.size):
        confidence = 0.0
        for label in range(votes.shape[1]):
            error = votes[row, label] - (label == labels[row])
            squared_errors[label] += error * error
            confidence = max(confidence, votes[row, label])
        if labels[row] >= votes.shape[1]:
            squared_errors[labels[row]] += 1
        gaps[min(int(confidence * gaps.size), gaps.size - 1)] += hits[row] - confidence
