"""Noticing that the error has risen, with CUSUMs (Page, 1954).

A row is *bad* if it was misclassified, or if the size of its error is over twice the usual one.
Each CUSUM adds up the log likelihood ratio of some higher odds of a bad row against the usual odds.
Its *run* is the rows since it was last 0. A run's rows count as usual only once it has ended.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, kernel
from ...support import Array, require, within

_ODDS_RATIOS = (1.7, 6.0)  # The first sees a small rise at last, and the second a large one soon.
_N_CUSUMS = len(_ODDS_RATIOS)
_THRESHOLD = 16.0
_MOST_WITH_SIZES = 1.0  # From one step. One huge target upsets the predictions for a while.
_STEP_ROWS, _FIRST_ROWS, _FIRST_ROWS_WITH_SIZES = 20, 200, 1000
# What is usual is a mean over so many rows, or over enough to have had so many bad ones.
_MEMORY_ROWS, _MEMORY_BAD_ROWS = 5000.0, 200.0
# In units of the usual error. Of normal errors, 11% are bad; and an outlier counts for no more.
_BAD_ERROR, _LEAST_BAD_SHARE, _LARGEST_ERROR = 2.0, 0.12, 20.0

# `squares` sums each step's bad rows, squared. `error` is a mean, which cannot overflow.
_SUMS = np.dtype([(name, "f8") for name in ("n_rows", "n_bad", "squares", "error", "cusum")])
_USUAL, _STEP, _FIRST_RUN = range(3)


class ErrorWatch(NamedTuple):
    n_rows: Array  # int64 (1,)
    sums: Array  # _SUMS: of the usual rows, of this step's, and of each run's

    @staticmethod
    def new(n_rows: int) -> "ErrorWatch":
        return ErrorWatch(np.full(1, n_rows), np.zeros(_FIRST_RUN + _N_CUSUMS, _SUMS))

    def validate(self) -> None:
        require([self.n_rows.size, self.sums.size] == [1, _FIRST_RUN + _N_CUSUMS], "the alarms")
        require(within(self.sums.view(np.float64), 0, np.finfo(np.float64).max), "the alarms")


@inline
def _add(sums: Any, more: Any) -> None:
    sums.n_rows += more.n_rows
    sums.n_bad += more.n_bad
    sums.squares += more.squares
    sums.error += (more.error - sums.error) * (more.n_rows / sums.n_rows)


@inline
def _clear(sums: Any) -> None:
    sums.n_rows = sums.n_bad = sums.squares = sums.error = sums.cusum = 0


@inline
def _dispersion(sums: Any) -> float:
    """How many times more the steps vary than with independent rows, as errors in bursts do."""
    share = sums.n_bad / sums.n_rows
    variance = sums.squares / sums.n_rows - _STEP_ROWS * share**2
    return float(max(variance / (share * (1 - share) + 1e-9), 1.0))


@inline
def _end_step(sums: Array, has_sizes: bool, means: Array) -> bool:
    """Whether there is an alarm. The watch then starts afresh."""
    usual, step = sums[_USUAL], sums[_STEP]
    step.squares = step.n_bad**2
    if usual.n_rows < (_FIRST_ROWS_WITH_SIZES if has_sizes else _FIRST_ROWS):
        _add(usual, step)
        return False
    # The usual rows may have been lucky. A long run then corrects that, before it raises an alarm.
    n_bad, n_rows = usual.n_bad + sums[_FIRST_RUN].n_bad, usual.n_rows + sums[_FIRST_RUN].n_rows
    share = min((n_bad + 1 + math.sqrt(n_bad + 1)) / n_rows, 1.0)
    share = max(share, _LEAST_BAD_SHARE) if has_sizes else share
    dispersion = _dispersion(usual)
    for at in range(_N_CUSUMS):
        run, ratio = sums[_FIRST_RUN + at], _ODDS_RATIOS[at]
        _add(run, step)
        evidence = step.n_bad * math.log(ratio) - step.n_rows * math.log1p((ratio - 1) * share)
        run.cusum += min(evidence / dispersion, _MOST_WITH_SIZES if has_sizes else np.inf)
        if run.cusum > _THRESHOLD:
            means[0], means[1] = usual.error, run.error
            for other in range(sums.size):
                _clear(sums[other])
            return True
        if run.cusum <= 0:
            if at == 0:
                _add(usual, run)
            _clear(run)
    kept = min(max(_MEMORY_ROWS / usual.n_rows, _MEMORY_BAD_ROWS / (usual.n_bad + 1)), 1.0)
    usual.n_rows *= kept
    usual.n_bad *= kept
    usual.squares *= kept
    return False


@kernel
def watch_errors(
    watch: ErrorWatch, has_sizes: bool, errors: Array, start: int, means: Array
) -> int:
    """Take in rows from `start` on, and return where it stopped.

    That is early after an alarm, and `means` then has the usual error and that of the run.
    """
    usual, step = watch.sums[_USUAL], watch.sums[_STEP]
    for row in range(start, errors.size):
        error = errors[row]
        watch.n_rows[0] += 1
        if error != error:
            continue
        if has_sizes and usual.error > 0:
            error = min(error, _LARGEST_ERROR * usual.error)
        step.n_rows += 1
        step.n_bad += error > (_BAD_ERROR * usual.error if has_sizes else 0.0)
        step.error += error / _STEP_ROWS
        if step.n_rows >= _STEP_ROWS:
            has_alarm = _end_step(watch.sums, has_sizes, means)
            _clear(step)
            if has_alarm:
                return row + 1
    return int(errors.size)
