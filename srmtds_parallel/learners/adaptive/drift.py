"""Noticing that a tree's recent error stands far above its long-run error."""

import numpy as np

from ..._compile import step
from ...support import Array
from ...trees.core import ONE_ROW, BinnedBatch, Tree
from ...trees.simd.denormals import FLOOR, LOW_FLOOR
from .state import HEAVY

_LONG_RUN = 20_000  # Rows.
# Rare errors come in clusters by chance, more often than their variance suggests.
_LEAST_VARIANCE = 0.06


@step
def watch_errors(
    tree: Tree, rows: BinnedBatch, is_wrong: Array, first: int, n: int
) -> tuple[int, bool]:
    """Take in the outcomes of up to `n` rows. Returns how many, and whether the last shows drift.

    The step on a heavy row causes a run of errors, so such rows widen what counts as chance.
    """
    state, n_taken, has_drifted = tree.state[0], 0, False
    age, window, threshold = state.age, state.drift_window, state.drift_threshold
    recent, long, heaviness = state.recent_error, state.long_error, state.heaviness
    while n_taken < n and not has_drifted:
        row, error = np.uint64(first + n_taken), is_wrong[np.uint64(n_taken)] + FLOOR
        n_taken += 1
        if rows.labels[row] < 0:
            continue
        age += 1
        long_rate = 1 / min(age, _LONG_RUN)
        recent += (error - recent) * (max(2 / window, long_rate) if age < _LONG_RUN else 2 / window)
        long += (error - long) * long_rate
        excess = max(rows.weights[row] / ONE_ROW - HEAVY, 0.0)
        heaviness += (excess**2 + LOW_FLOOR - heaviness) * long_rate
        rise = recent - long
        variance = max(long * (1 - long) + 0.01, _LEAST_VARIANCE) * (1 + heaviness)
        if rise * abs(rise) * window > threshold**2 * variance:
            has_drifted = threshold > 0 and age > 2 * window
    state.recent_error, state.long_error, state.heaviness = recent, long, heaviness
    return n_taken, has_drifted
