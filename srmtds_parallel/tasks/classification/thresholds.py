"""What a class's ranking gives at each threshold: the curves of a page, and a short table."""

from typing import Any, NamedTuple

import numpy as np

from ...support import Array

_ROUND_THRESHOLDS = (0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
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

    def table(self) -> list[dict[str, float]]:
        """Figures at some round thresholds, each of which finds more rows than the one before."""
        lines: list[dict[str, float]] = []
        for threshold in _ROUND_THRESHOLDS:
            at = np.count_nonzero(self.scores >= threshold) - 1
            n_flagged = self.true[at] + self.false[at]
            flagged = float(n_flagged / (self.true[-1] + self.false[-1]))
            if at >= 0 and self.true[at] / self.true[-1] > (lines[-1]["recall"] if lines else 0):
                precision, recall = (float(self.true[at] / n) for n in (n_flagged, self.true[-1]))
                figures = {"flagged": flagged, "precision": precision, "recall": recall}
                lines.append({"threshold": threshold} | figures)
                if recall > _ENOUGH_RECALL:
                    break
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
