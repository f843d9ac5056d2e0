"""Counters: columns that go evenly up with the rows, or evenly down, as a row number does.

New rows always lie beyond a counter's range, so it would always seem to drift. And since its latest
value is always at one end, a learner may use it in place of an intercept.
"""

import numpy as np

from ..support import Array
from ..trees.binning.summary import StreamSummary
from ..trees.core.importance import Findings, chi_squares

_LEAST_ROWS, _N_PERIODS = 20, 8
_LEAST_CORRELATION = 0.995  # With the row's number. A sorted normal column has 0.98.


def count_steps(values: Array) -> Array:
    """How often each line of values rises, and how often it falls: (2, lines)."""
    later, earlier = values[:, 1:], values[:, :-1]
    return np.count_nonzero([later > earlier, later < earlier], axis=2)  # type: ignore[no-any-return]


def are_counters(values: Array, numbers: Array) -> Array:
    """Whether each line of values only counts up, in rows with these ascending numbers."""
    steps = count_steps(values)
    least = max(numbers.size / 2, _LEAST_ROWS)
    found: Array = (steps.min(axis=0) == 0) & (steps.max(axis=0) >= least)
    for at in np.flatnonzero(found):
        is_known = np.isfinite(values[at])
        known = values[at, is_known] / np.abs(values[at, is_known]).max()
        found[at] = abs(np.corrcoef(known, numbers[is_known])[0, 1]) >= _LEAST_CORRELATION
    return found


def trust_in_features(summary: StreamSummary) -> Array:
    """A factor for each feature's importance. A counter counts only if classes change with time."""
    rows, trust = summary.rows.in_order(), np.ones(summary.attributes.size)
    if rows.labels.any():
        counts = np.zeros((_N_PERIODS, rows.labels.max() + 1))
        np.add.at(counts, (np.arange(rows.n_kept) * _N_PERIODS // rows.n_kept, rows.labels), 1)
        statistics = chi_squares(counts, np.zeros(_N_PERIODS, np.int64), 1)
        trust[are_counters(rows.values, rows.numbers)] = Findings(np.ones(1), *statistics).trusted()
    return trust
