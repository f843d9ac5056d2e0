"""The grid of steps that a forecast's times lie on, and the seasons that its step implies."""

import math
from typing import NamedTuple

import numpy as np

from ....streams.columns.instants import earlier_by
from ....support import Array, plural, require
from ....support.values import Duration

FRACTION_BITS = 24  # A *position* is a step's number, and then so many bits for the time within it.
SEASONS = ("day", "week", "year")

_SECOND = 10**6
_MINUTE, _HOUR, _DAY = 60 * _SECOND, 3600 * _SECOND, 86_400 * _SECOND
_WEEK, _MONTH, _LONGEST_MONTH = 7 * _DAY, 2_629_746 * _SECOND, 31 * _DAY
_STEPS = (
    *(n * _SECOND // 1000 for n in (1, 10, 100, 500)),
    *(n * unit for unit in (_SECOND, _MINUTE) for n in (1, 2, 5, 10, 15, 20, 30)),
    *(n * _HOUR for n in (1, 2, 3, 4, 6, 8, 12)),
    *(n * _DAY for n in (1, 7, 14, 28)),
)
_MONTHS = (1, 2, 3, 4, 6, 12)
_TOLERANCE = 0.05  # Of a step: a clock that is put forward moves a day by an hour.
_MOST_SKIPPED = 8  # Steps, in the shortest gap of regular times.
_MOST_AHEAD, _MOST_AHEAD_IF_IRREGULAR = 1024, 48  # Steps in the horizon. More make the step longer.
_MOST_STEPS = 2**37
_LONGEST_PAUSE = 4 * _DAY  # From a Friday to the Tuesday after a holiday.


def _months_and_rests(times: Array) -> tuple[Array, Array]:
    """Half a day is added, so that a month's first midnight is in it in every time zone."""
    moments = (times + _DAY // 2).astype("datetime64[us]")
    months = moments.astype("datetime64[M]")
    return months.astype(np.int64), (moments - months).astype(np.int64)


def _are_multiples(gaps: Array, step: int, tolerance: float) -> bool:
    return bool((np.abs(gaps - np.round(gaps / step).clip(1) * step) <= tolerance).all())


class Grid(NamedTuple):
    step: int  # In microseconds; or 0, if it is in...
    n_months: int
    origin: int  # The time or the month at which step 0 begins.
    is_regular: int  # Whether a series' rows in a step all have about one time.

    @staticmethod
    def of(gaps: Array, first: int, horizon: Duration) -> "Grid":
        """`gaps` lie between one series' times, and `first` is one of those times."""
        ahead = horizon.seconds * _SECOND
        gaps = gaps if gaps.size else np.array([round(ahead)])
        for n in _MONTHS[::-1] if (gaps % _WEEK).any() or np.ptp(gaps) else ():
            if gaps.min() > 26 * _DAY and _are_multiples(gaps, n * _MONTH, 4 * _DAY):
                return Grid(0, n, int(_months_and_rests(np.array([first]))[0][0]), True)
        for step in _STEPS[::-1]:
            is_fine = _MOST_AHEAD * step >= ahead and (
                step == _DAY or _MOST_SKIPPED * step >= gaps.min()
            )
            if is_fine and _are_multiples(gaps, step, _TOLERANCE * step):
                return Grid(step, 0, first - step // 2, True)
        usual = max((x for x in _STEPS if x <= np.median(gaps)), default=_STEPS[0])
        least = min((x for x in _STEPS if _MOST_AHEAD_IF_IRREGULAR * x >= ahead), default=None)
        return Grid(max(usual, least), 0, 0, False) if least else Grid(0, 12, 0, False)

    def validate(self) -> None:
        is_known = (self.step in _STEPS and not self.n_months) or (
            self.n_months in _MONTHS and not self.step
        )
        require(is_known and abs(self.origin) <= (2**62 if self.step else 2**24), "the steps")

    def positions(self, times: Array) -> Array:
        if self.step:
            steps, rests = np.divmod(times - self.origin, length := self.step)
        else:
            months, rests = _months_and_rests(times)
            steps, later = np.divmod(months - self.origin, self.n_months)
            rests, length = rests + later * _LONGEST_MONTH, self.n_months * _LONGEST_MONTH
        fractions = (rests / length * 2**FRACTION_BITS).astype(np.int64)
        found: Array = (steps.clip(-_MOST_STEPS, _MOST_STEPS) << FRACTION_BITS) + fractions
        return found

    def cutoffs(self, times: Array, horizon: Duration) -> Array:
        """The last position that each time may know. Of irregular times it knows whole steps."""
        known, own = self.positions(earlier_by(times, horizon)), self.positions(times)
        unknown = (own if self.is_regular else known) >> FRACTION_BITS << FRACTION_BITS
        return np.asarray(np.minimum(known, unknown - 1))

    def n_steps_in(self, horizon: Duration) -> int:
        """The most steps from the last one that a row may know to its own."""
        if self.n_months and horizon.n_months:
            return -(-horizon.n_months // self.n_months) + (not self.is_regular)
        step = self.step or self.n_months * _LONGEST_MONTH
        return math.ceil(horizon.seconds * _SECOND / step) + (not self.is_regular)

    @property
    def n_steps_in_a_pause(self) -> int:
        return _LONGEST_PAUSE // self.step if self.step else 0

    def seasons(self, longest: int) -> list[int]:
        """The steps in each of the SEASONS, or 0. A year has 52 weeks, so that weekdays match."""
        lengths = [0, 0, 12 // self.n_months] if self.n_months else []
        lengths = lengths or [span // self.step for span in (_DAY, _WEEK, 52 * _WEEK)]
        return [n if 1 < n <= longest else 0 for n in lengths]

    def in_words(self) -> str:
        if self.n_months:
            return plural(self.n_months, "month")
        units = {"week": _WEEK, "day": _DAY, "hour": _HOUR, "minute": _MINUTE, "second": _SECOND}
        name = next((name for name, unit in units.items() if self.step % unit == 0), None)
        return plural(self.step // units[name], name) if name else f"{self.step // 1000} ms"
