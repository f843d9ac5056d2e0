"""Counters: columns that only go up with the rows, or only down, as a row number does.

New rows always lie beyond a counter's range, so it would always seem to drift. And since its latest
value is always at one end, a learner may use it in place of an intercept.
"""

import numpy as np

from .._types import Array
from ..trees.binning.summary import StreamSummary
from ..trees.core.importance import Findings, chi_squares

_LEAST_STEPS = 0.5  # The share of the rows on which a counter moves on.
_LEAST_ROWS, _N_PERIODS = 20, 8


def are_counters(values: Array) -> Array:
    """For each line of values, which are in the order of their rows."""
    n_rises, n_falls = (
        np.count_nonzero(compare(values[:, 1:], values[:, :-1]), axis=1)
        for compare in (np.greater, np.less)
    )
    n_steps = max(_LEAST_STEPS * values.shape[1], _LEAST_ROWS)
    found: Array = (np.minimum(n_rises, n_falls) == 0) & (n_rises + n_falls >= n_steps)
    return found


def trust_in_features(summary: StreamSummary) -> Array:
    """A factor for each one's importance. A counter counts only if the classes change with time."""
    rows, trust = summary.rows.in_order(), np.ones(summary.attributes.size)
    if rows.labels.any():
        counts = np.zeros((_N_PERIODS, rows.labels.max() + 1))
        np.add.at(counts, (np.arange(rows.n_kept) * _N_PERIODS // rows.n_kept, rows.labels), 1)
        statistics = chi_squares(counts, np.zeros(_N_PERIODS, np.int64), 1)
        trust[are_counters(rows.values)] = Findings(np.ones(1), *statistics).trusted()
    return trust
