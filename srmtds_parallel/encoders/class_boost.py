"""With many classes, raising the vote for the class that the token model finds likeliest.

Trees need many rows of each class to learn that a feature names it. So the vote's odds for that
class are multiplied by exp(slope * its score). Each slope takes Newton steps on the vote's log
loss, and falls to 0 once the members have caught up.
"""

import math

import numpy as np

from .._compile import kernel
from ..support import Array, record, require, within
from .features import LIKELIEST, TOP_SCORE, Feature
from .token_model import MAX_SCORED_CLASSES

# An array of these is (features, 2): for each likeliest class, and the live and the settled vote.
BOOST = record(slope="f8", curvature="f8")

_MEMORY_ROWS, _RIDGE, _LARGEST_STEP, _LARGEST_SLOPE = 2000.0, 1.0, 0.5, 100.0
_LARGEST_EXPONENT = 20.0


def check_boosts(boosts: Array) -> None:
    require(boosts.shape[1] == 2 and within(boosts["slope"], 0, _LARGEST_SLOPE), "the boosts")
    require(within(boosts["curvature"], 0, 1e30), "the boosts")


class ClassBoost:
    def __init__(self, boosts: Array | None = None) -> None:
        self.boosts = np.zeros((0, 2), BOOST) if boosts is None else boosts

    @staticmethod
    def places(features: list[Feature], n_classes: int) -> list[tuple[int, int]]:
        """The features of each likeliest class and its score. Fewer classes each have their own."""
        if n_classes <= MAX_SCORED_CLASSES:
            return []
        tops = {attribute: at for at, (attribute, part) in enumerate(features) if part == TOP_SCORE}
        likeliest = (at for at, feature in enumerate(features) if feature.part == LIKELIEST)
        return [
            (i, tops[features[i].attribute]) for i in likeliest if features[i].attribute in tops
        ]

    def apply(
        self, which: int, places: list[tuple[int, int]], values: Array, labels: Array, vote: Array
    ) -> None:
        """Change each row's `vote`, and then learn from the row unless its label is negative."""
        pairs, boosts = np.array(places), self.boosts
        if (n_missing := int(pairs.max()) + 1 - len(boosts)) > 0:
            boosts = np.concatenate([boosts, np.zeros((n_missing, 2), BOOST)])
            self.boosts = boosts if (labels >= 0).any() else self.boosts
        _boost(boosts, which, pairs[:, 0].copy(), np.ascontiguousarray(values[pairs]), labels, vote)


@kernel
def _boost(
    boosts: Array, which: int, places: Array, values: Array, labels: Array, vote: Array
) -> None:
    """`values` is (places, 2, rows): the class, and its score."""
    n_classes = vote.shape[1]
    for row in range(labels.size):
        for at in range(places.size):
            if 0 <= values[at, 0, row] < n_classes and values[at, 1, row] > 0:
                exponent = boosts[places[at], which].slope * values[at, 1, row]
                label, whole = int(values[at, 0, row]), 0.0
                vote[row, label] *= math.exp(min(exponent, _LARGEST_EXPONENT))
                for other in range(n_classes):
                    whole += vote[row, other]
                for other in range(n_classes):
                    vote[row, other] /= whole
        for at in range(places.size if labels[row] >= 0 else 0):
            if 0 <= values[at, 0, row] < n_classes and values[at, 1, row] > 0:
                own = boosts[places[at], which]
                label = int(values[at, 0, row])
                score = values[at, 1, row]
                p = vote[row, label]
                own.curvature += score * score * p * (1 - p) - own.curvature / _MEMORY_ROWS
                step = score * ((label == labels[row]) - p) / (own.curvature + _RIDGE)
                moved = own.slope + min(max(step, -_LARGEST_STEP), _LARGEST_STEP)
                own.slope = min(max(moved, 0.0), _LARGEST_SLOPE)
