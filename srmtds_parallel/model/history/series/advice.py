"""What a run should say of its series, where they may not be what the user takes them for."""

from collections.abc import Iterator

import numpy as np

from ....errors import InputError
from ....streams.columns.instants import SECONDS
from ....support import Array
from .first_steps import N_TIMES
from .history import SeriesHistory

_N_JUDGED = 1000  # Series.
_MANY_LACKING = 0.1  # Of the steps that other series have.


def refuse_if_too_short(history: SeriesHistory) -> None:
    if not history.has_steps:
        raise InputError(f"a forecast needs a series with at least {N_TIMES} different times")
    if not history.n_forecasts:
        hint = ""
        if history.recipe.time.unit == SECONDS:
            hint = ". Bare numbers are seconds, so for three numbered periods pass --horizon 3s"
        raise InputError(
            f"no row could be forecast: the rows span less than --horizon {history.horizon}{hint}"
        )


def _may_lack_zeros(steps: Array, values: Array, has_rows: Array) -> bool:
    """Whether the values are counts that are never 0, and many rows are lacking between them."""
    counts, every = values[has_rows], np.unique(steps[has_rows])
    if counts.min() != 1 or (counts % 1).any():
        return False
    firsts, lasts = np.where(has_rows, steps, every[-1]).min(axis=1), steps.max(axis=1)
    n_wanted = (every.searchsorted(lasts, "right") - every.searchsorted(firsts)).sum()
    return bool(counts.size < (1 - _MANY_LACKING) * n_wanted)


def warnings(history: SeriesHistory) -> Iterator[str]:
    if not (history.has_steps and history.n_forecasts):
        return
    (steps, values, counts), grid = history.slots(_N_JUDGED), history.grid
    if not grid.is_regular:
        yield (
            "the times are irregular, so what is forecast is the value of one row. To forecast a "
            "total, such as a day's sales, add up its rows first"
        )
    elif 2 * np.sum(counts > 1) > np.count_nonzero(counts):
        yield (
            "most steps have several rows of one series, and each is forecast. If other columns "
            "tell them apart, name those in --entity. For their total, add them up first"
        )
    elif _may_lack_zeros(steps, values, counts > 0):
        yield (
            "the target is never 0, and many steps have no row. Those count as unknown. If they "
            "had no sales, every forecast is too high: add their rows, with 0"
        )
    if history.horizon.endswith("m") and grid.n_months:
        yield f"--horizon {history.horizon} is in minutes. For months, write {history.horizon}o"
