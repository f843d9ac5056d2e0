"""What a class's ranking gives at each threshold: the curves of a page, and short tables."""

import math
from decimal import ROUND_CEILING, Context, Decimal
from typing import Any, NamedTuple

import numpy as np

from ...support import Array

_ROUND_THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
_BUDGETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)  # Shares of the rows that may be flagged.
_LEAST_FLAGGED = 5  # Rows. A smaller budget has no line.
_MISS_COSTS = (1, 2, 5, 10, 20, 50, 100)  # In false alarms.
_NEARLY = 0.98
_CLEAR_SAVING, _LEAST_SAVING = 2.5, 0.03  # In standard errors, and as a share.
_ENOUGH_RECALL, _MOST_POINTS, _N_CALIBRATION_BINS = 0.9, 150, 10


class Counts(NamedTuple):
    """The number of rows that have at least each score, the highest score first."""

    scores: Array
    true: Array
    false: Array

    @staticmethod
    def of(points: Array, n_positive: int, n_negative: int) -> "Counts":
        """Rows that are not among the points came before the class was known, and score 0."""
        points = points[points["score"] > 0]
        true = np.r_[np.cumsum(points["n_positive"]), n_positive].astype(np.float64)
        false = np.r_[np.cumsum(points["n_negative"]), n_negative].astype(np.float64)
        return Counts(np.r_[points["score"], 0], true, false)

    def areas(self) -> tuple[float, float]:
        """The AUC, and the average precision."""
        true, false = np.r_[0, self.true], np.r_[0, self.false]
        area = (np.diff(false) * (true[1:] + true[:-1])).sum() / 2
        precisions = self.true / (self.true + self.false)
        return area / true[-1] / false[-1], (np.diff(true) * precisions).sum() / true[-1]

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        return {
            "thresholds": self._by_threshold(),
            "budgets": self._by_budget(),
            "costs": self._by_cost(),
        }

    def _flagged(self, threshold: float) -> tuple[float, float]:
        """The positive and the negative rows that reach a threshold."""
        at = np.count_nonzero(self.scores >= threshold) - 1
        return (float(self.true[at]), float(self.false[at])) if at >= 0 else (0.0, 0.0)

    def _line(self, threshold: float) -> dict[str, Any]:
        true, false = self._flagged(threshold)
        return {
            "threshold": threshold,
            "flagged": (true + false) / float(self.true[-1] + self.false[-1]),
            "precision": true / (true + false) if true + false else None,
            "recall": true / float(self.true[-1]),
        }

    def _threshold_at(self, at: int) -> float:
        """A threshold of few digits that flags the rows of the first `at + 1` scores, or nearly."""
        if at + 1 == self.scores.size:
            return 0.0
        (score, below), n_flagged = (
            self.scores[at : at + 2].tolist(),
            self.true[at] + self.false[at],
        )
        for n_digits in range(2, 17):
            threshold = float(Context(n_digits, ROUND_CEILING).next_plus(Decimal(below)))
            if _NEARLY * n_flagged <= sum(self._flagged(threshold)) <= n_flagged:
                return threshold
        return float(score)

    def _by_threshold(self) -> list[dict[str, Any]]:
        """Some round thresholds, each of which finds more rows than the one before."""
        lines: list[dict[str, Any]] = []
        for line in map(self._line, _ROUND_THRESHOLDS):
            if (last := lines[-1]["recall"] if lines else 0) < line["recall"]:
                lines += [line] if last <= _ENOUGH_RECALL else []
        return lines

    def _by_budget(self) -> list[dict[str, Any]]:
        """The lowest threshold that flags no more than each share of the rows."""
        n_flagged, lines = self.true + self.false, []
        for budget in _BUDGETS:
            at = int(np.searchsorted(n_flagged, budget * n_flagged[-1], "right")) - 1
            if at >= 0 and n_flagged[at] >= _LEAST_FLAGGED:
                lines.append({"budget": budget} | self._line(self._threshold_at(at)))
        return lines

    def _by_cost(self) -> list[dict[str, Any]]:
        """A threshold for each cost of a miss, and what it saves over flagging all rows or none.

        It is 1 / (1 + cost), which is best for calibrated probabilities, unless the tested rows
        show another to be clearly cheaper.
        """
        n_positive, n_negative = float(self.true[-1]), float(self.false[-1])
        lines: list[dict[str, Any]] = []
        for cost in _MISS_COSTS:
            threshold = float(f"{1 / (1 + cost):.2g}")
            true, false = self._flagged(threshold)
            most = lines[-1]["threshold"] if lines else 1.0  # A dearer miss must not raise it.
            first = max(int(np.count_nonzero(self.scores >= most)) - 1, 0)
            best = first + int((cost * self.true - self.false)[first:].argmax())
            more_true, more_false = self.true[best] - true, self.false[best] - false
            chance = math.sqrt(cost**2 * abs(more_true) + abs(more_false))
            plain = min(cost * n_positive, n_negative)
            if cost * more_true - more_false > max(_CLEAR_SAVING * chance, _LEAST_SAVING * plain):
                threshold = self._threshold_at(best)
            true, false = self._flagged(threshold := min(threshold, most))
            saving = 1 - (cost * (n_positive - true) + false) / plain
            lines.append({"miss_cost": cost} | self._line(threshold) | {"saving": saving})
        return lines

    def curves(self) -> dict[str, Any]:
        """Some points of each curve, spread evenly along its length."""
        recall, fall_out = self.true / self.true[-1], self.false / self.false[-1]
        precision = self.true / (self.true + self.false)
        length = recall + fall_out + (1 - self.scores)
        places = np.searchsorted(length, np.linspace(0, length[-1], _MOST_POINTS))
        kept = np.unique(places.clip(max=length.size - 1))
        named = {"threshold": self.scores, "recall": recall, "precision": precision}
        named["false_positive_rate"] = fall_out
        return {name: each[kept].tolist() for name, each in named.items()} | self._calibration()

    def _calibration(self) -> dict[str, list[float]]:
        """Bins hold equal parts of the rows and of the expected positives, taken together."""
        true, n_rows = np.diff(self.true, prepend=0), np.diff(self.true + self.false, prepend=0)
        expected = n_rows * self.scores
        parts = n_rows / n_rows.sum() + expected / max(expected.sum(), 1e-300)
        bins = ((np.cumsum(parts) - parts / 2) * _N_CALIBRATION_BINS / 2).astype(np.int64)
        sizes = np.bincount(bins, n_rows)
        sums = (np.bincount(bins, each)[sizes > 0] for each in (expected, true))
        predicted, observed = ((each / sizes[sizes > 0]).tolist() for each in sums)
        return {"predicted": predicted, "observed": observed}
