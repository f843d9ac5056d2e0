"""The evidence that an attribute's scores tell anything of the class.

It is a score test: the covariance of scores and labels, over its standard error. Scores without
evidence are given as 0, so that trees cannot fit the noise in a random identifier or text.
"""

from typing import NamedTuple

import numpy as np

from .._compile import inline
from ..support import Array, record, require, within
from ..trees.simd.denormals import LOW_FLOOR

_TOTALS = record(n_rows="f8", covariance="f8", variance="f8")
_MEANS = record(score="f8", share="f8")

_TRUSTED_ROWS = 200  # So few cannot show much, and their scores are given as they are.
_STANDARD_ERRORS = 2.5
# Scores that a change has reversed still tell the class. But that must not count for so much that
# they are held back for long once they are right again.
_MOST_AGAINST = 4.0
_MEAN_ROWS = 5000.0
_MOST_VARIANCE = 5000.0  # Past this the totals fade, so that the evidence can come and go.


class Evidence(NamedTuple):
    totals: Array  # _TOTALS (attributes,)
    means: Array  # _MEANS (attributes, classes): of recent rows that had the attribute

    @staticmethod
    def empty(n_attributes: int = 0, n_classes: int = 0) -> "Evidence":
        totals = np.zeros(n_attributes, _TOTALS)
        return Evidence(totals, np.zeros((n_attributes, n_classes), _MEANS))

    def widened(self, n_attributes: int, n_classes: int) -> "Evidence":
        d, width = self.means.shape
        if d >= n_attributes and width >= n_classes:
            return self
        wider = Evidence.empty(max(d, n_attributes), max(width, n_classes))
        wider.totals[:d], wider.means[:d, :width] = self
        return wider

    def without_unused(self) -> "Evidence":
        """The room that is made ahead depends on the batches, and must not show in a file."""
        attributes, classes = np.nonzero(self.means["share"])
        d, width = attributes.max(initial=-1) + 1, classes.max(initial=-1) + 1
        return Evidence(self.totals[:d], self.means[:d, :width])

    def holds_for(self, attribute: int) -> bool:
        return has_evidence(self._replace(totals=self.totals.view(np.recarray)), attribute)

    def validate(self) -> None:
        totals, means = self
        require(len(totals) == len(means) and within(totals["n_rows"], 0, 1e19), "the evidence")
        sums = (totals["covariance"], totals["variance"], means["score"], means["share"])
        require([within(each, -1e30, 1e30) for each in sums], "the evidence")


@inline
def has_evidence(evidence: Evidence, attribute: int) -> bool:
    totals = evidence.totals[attribute]
    least = _STANDARD_ERRORS * abs(totals.variance) ** 0.5
    return bool(totals.n_rows < _TRUSTED_ROWS or abs(totals.covariance) > least)


@inline
def weigh(evidence: Evidence, attribute: int, scores: Array, n_classes: int, truth: int) -> None:
    """Take in a row's scores, from before its label was learned."""
    totals, means = evidence.totals[attribute], evidence.means[attribute]
    totals.n_rows += 1
    rate, own = 1 / min(totals.n_rows, _MEAN_ROWS), scores[truth] - means[truth].score
    expected, squared = 0.0, 0.0
    for label in range(n_classes):
        mean = means[label]
        deviation = scores[label] - mean.score
        expected += mean.share * deviation
        squared += mean.share * deviation * deviation
        mean.score += rate * deviation
        mean.share += rate * ((label == truth) - mean.share + LOW_FLOOR)  # So it is never 0.
    totals.covariance += own - expected
    totals.variance += squared - expected * expected
    totals.covariance = max(totals.covariance, -_MOST_AGAINST * abs(totals.variance) ** 0.5)
    if totals.variance > _MOST_VARIANCE:
        totals.covariance *= _MOST_VARIANCE / totals.variance
        totals.variance = _MOST_VARIANCE
