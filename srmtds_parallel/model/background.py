"""The background: made-up rows that stand for the training rows in explanations.

The sampled rows are put into groups of similar ones, and each group gives one row, with each column
taken from another of its members. Then each feature's values give way to its even quantiles, in the
same order (Iman and Conover, 1982). So few rows have the sample's distribution, and keep most of
how its columns go together.
"""

import numpy as np

from ..support import Array

MOST_ROWS = 128
_LEAST_GROUP, _LEAST_ROWS = 4, 2
_MOST_CELLS = 2**20  # Rows times attributes times features: the cost of explaining one row.
_MOST_COMPARED = 64  # Features.
_WEIGHT_OF_VOTE = 0.3  # In a distance, as a part of all features' together.


def _ranks(values: Array) -> Array:
    """Twice each value's mean rank. Distances are whole numbers, and so alike on any machine."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")


def _similar_groups(values: Array, is_nominal: Array, votes: Array, n_groups: int) -> Array:
    """Groups of similar rows. Each is halved between two rows that lie far apart, and so on."""
    n, compared = values.shape[1], slice(None, None, 1 + len(values) // _MOST_COMPARED)
    by_vote = np.lexsort((votes.max(axis=1), votes.argmax(axis=1))).argsort()
    ranks = np.array([*map(_ranks, values[compared]), 2 * by_vote])
    is_nominal = np.append(is_nominal[compared], False)[:, None, None]
    weights = np.ones((len(ranks), 1, 1), np.int64)
    weights[-1] = 1 + int(_WEIGHT_OF_VOTE * len(ranks))

    def distances(groups: Array, pivots: Array) -> Array:
        """Two categories are as far apart as two numbers are on average."""
        own = ranks[:, groups]
        gaps = own - np.take_along_axis(own, pivots[None, :, None], axis=2)
        terms = np.where(is_nominal, (gaps != 0) * (n * n // 2), gaps * gaps)
        sums: Array = (weights * terms).sum(axis=0)
        return sums

    n_used = n // n_groups * n_groups
    groups: Array = (np.arange(n_used) * n // n_used)[None]
    while len(groups) < n_groups:
        one = distances(groups, distances(groups, np.zeros(len(groups), np.int64)).argmax(axis=1))
        order = np.argsort(one - distances(groups, one.argmax(axis=1)), axis=1, kind="stable")
        groups = np.take_along_axis(groups, order, axis=1).reshape(2 * len(groups), -1)
    return groups


def background(values: Array, is_nominal: Array, attributes: Array, votes: Array) -> Array:
    """Choose an explanation's starting rows from sampled rows' features and predictions."""
    n, random = values.shape[1], np.random.RandomState(0)  # Its numbers never change.
    affordable = _MOST_CELLS // max(1, len(values) * np.unique(attributes).size)
    most = min(max(affordable, _LEAST_ROWS), max(n // _LEAST_GROUP, 1), MOST_ROWS)
    groups = _similar_groups(values, is_nominal, votes, n_groups := 1 << most.bit_length() - 1)
    turns = np.argsort(random.rand(*groups.shape))[:, attributes % groups.shape[1]].T
    mixed = np.take_along_axis(values, groups[np.arange(n_groups), turns], axis=1)
    ordered, middles = np.sort(values, axis=1), (2 * np.arange(n_groups) + 1) * n // (2 * n_groups)
    below, above = ordered[:, (middles - 1).clip(0)], ordered[:, middles]
    with np.errstate(invalid="ignore"):  # Between the two infinities.
        quantiles = np.where(is_nominal[:, None] | (below == above), above, below / 2 + above / 2)
    ranks = np.lexsort((random.rand(*mixed.shape), mixed)).argsort(axis=1)
    return np.take_along_axis(quantiles, ranks, axis=1)
