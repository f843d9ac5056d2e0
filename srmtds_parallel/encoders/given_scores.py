"""The scores that rows were given when they arrived, kept until their labels come.

Members learn from those. A fresher score would have seen labels that no prediction can have.
"""

import collections
from typing import NamedTuple

import numpy as np

from .._checks import require, within
from .._types import Array
from ..streams.rows.schema import Schema
from .features import FEATURE, FIRST_OUTPUT, LIKELIEST, Columns, as_features, check_parts


class ScoresState(NamedTuple):
    features: Array  # FEATURE (m,)
    values: Array  # float64 (m, rows)

    @staticmethod
    def none(n_rows: int) -> "ScoresState":
        return ScoresState(np.zeros(0, FEATURE), np.zeros((0, n_rows)))

    def validate(self, n_waiting: int, schema: Schema) -> None:
        (features, values), what = self, "the scores that were given"
        require(values.shape == (features.size, n_waiting), what)
        require(features["part"] >= FIRST_OUTPUT, what)
        check_parts(as_features(features), schema)
        classes = np.nan_to_num(values[features["part"] == LIKELIEST])
        require(within(classes, 0, len(schema.classes.names) - 1), what)


class GivenScores:
    def __init__(self, state: ScoresState) -> None:
        self._parts: collections.deque[tuple[int, Columns]] = collections.deque()
        features, values = state
        self.put(values.shape[1], dict(zip(as_features(features), values, strict=True)))

    def put(self, n_rows: int, scores: Columns) -> None:
        if n_rows:
            self._parts.append((n_rows, scores))

    def take(self, n_rows: int) -> Columns:
        """Of the rows that have waited longest."""
        taken: Columns = {}
        start = 0
        while start < n_rows:
            size, scores = self._parts.popleft()
            n = min(size, n_rows - start)
            if n < size:
                self._parts.appendleft((size - n, {key: each[n:] for key, each in scores.items()}))
            for feature, column in scores.items():
                if feature not in taken:
                    taken[feature] = np.full(n_rows, np.nan)
                taken[feature][start : start + n] = column[:n]
            start += n
        return taken

    def state(self) -> ScoresState:
        """They go on waiting."""
        n_rows = sum(size for size, _ in self._parts)
        scores = self.take(n_rows)
        self.put(n_rows, scores)
        features = sorted(key for key, column in scores.items() if not np.isnan(column).all())
        values = np.array([scores[feature] for feature in features]).reshape(len(features), n_rows)
        return ScoresState(np.array(features, FEATURE), values)
