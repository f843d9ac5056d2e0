"""The screen that a history's features must pass, since each costs every member time.

It counts learned rows by a feature's bin and their label. A feature is admitted for good once the
two share enough information, and a G-test shows that this is no chance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._compile import inline, kernel, step
from ..support import Array, record, require, within

NOT_YET = np.iinfo(np.int64).max
BYTES_PER_FEATURE = (
    2**16
)  # Of --max-memory, for each that is admitted: a booster's root takes 9 KB.
N_GROUPS = 8  # Of labels: classes share them in turn, and numbers are cut at `_TARGET_CUTS`.

_TARGET_CUTS = np.array([-1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 1.0])  # In standard deviations.
# A bin is a side of the mean, and an octave of the distance from it in mean deviations.
_OCTAVES, _LEAST_OCTAVE = 9, -4
_MISSING, _N_BINS = 2 * _OCTAVES, 2 * _OCTAVES + 1
_LEAST_RATE = 1e-3
_LEAST_SHARE = 0.003  # Of the labels' entropy.
_STANDARD_ERRORS, _MARGIN = 3.0, 4.0
_REVIEW_ROWS, _YOUNG_ROWS, _LATER_REVIEW_ROWS = 128, 4096, 1024
_MOST_RARE = 8192  # Rows besides those of the largest group. Then all counts are halved.

_CANDIDATE = record(first_row="i8", n_values="i8", mean="f8", deviation="f8")


class Screen(NamedTuple):
    n_rows: Array  # int64 (1,): those that had any of the features
    candidates: Array  # _CANDIDATE (features,)
    counts: Array  # float32 (features, _N_BINS, N_GROUPS)

    @staticmethod
    def new(n_features: int = 0) -> "Screen":
        candidates = np.zeros(n_features, _CANDIDATE)
        candidates["first_row"] = NOT_YET
        counts = np.zeros((n_features, _N_BINS, N_GROUPS), np.float32)
        return Screen(np.zeros(1, np.int64), candidates, counts)

    @property
    def first_rows(self) -> Array:
        """The learned row from which each feature is used."""
        return self.candidates["first_row"]

    def observe(self, history: Array, groups: Array, n_before: int, most: int) -> None:
        """No more than `most` features are ever admitted."""
        features = np.require(history, np.float32, ["C", "W"])
        room = most - int(np.count_nonzero(self.first_rows != NOT_YET))
        _observe(self, features, groups.astype(np.int64), n_before, room, np.zeros(N_GROUPS))

    def validate(self, n_features: int) -> None:
        what, n = "the history's screen", self.candidates.size
        require(n in (0, n_features) and self.counts.shape == (n, _N_BINS, N_GROUPS), what)
        require(self.n_rows.size == 1 and within(self.counts, 0, 1e30), what)
        require(within(self.first_rows, 0, NOT_YET), what)


def groups_of(labels: Array, standardised: Array | None) -> Array:
    return labels % N_GROUPS if standardised is None else _TARGET_CUTS.searchsorted(standardised)


@inline
def _bin_of(candidate: Any, value: float) -> int:
    if value != value:
        return _MISSING
    candidate.n_values += 1
    rate = max(1 / candidate.n_values, _LEAST_RATE)
    candidate.mean += rate * (value - candidate.mean)
    distance = abs(value - candidate.mean)
    candidate.deviation += rate * (distance - candidate.deviation)
    if not distance > 1e-6 * candidate.deviation > 0:
        return 0
    octave = (np.float64(distance / candidate.deviation).view(np.int64) >> 52) - 1023
    side = _OCTAVES if value > candidate.mean else 0
    return side + min(max(int(octave) - _LEAST_OCTAVE, 0), _OCTAVES - 1)


@step
def _passes(counts: Array, at: int, totals: Array) -> bool:
    """Judge one feature's counts, and let old ones fade. `totals` is room for the groups'."""
    n, largest, entropy, n_groups = 0.0, 0.0, 0.0, 0
    for group in range(N_GROUPS):
        totals[group] = 0
        for place in range(_N_BINS):
            totals[group] += counts[at, place, group]
        n += totals[group]
        largest = max(largest, totals[group])
        n_groups += totals[group] > 0
    for group in range(N_GROUPS):
        entropy -= totals[group] * math.log(totals[group] / n) if totals[group] else 0.0
    information, n_bins = 0.0, 0
    for place in range(_N_BINS):
        in_bin = 0.0
        for group in range(N_GROUPS):
            in_bin += counts[at, place, group]
        n_bins += in_bin > 0
        for group in range(N_GROUPS):
            count = np.float64(counts[at, place, group])
            information += count * math.log(count * n / (in_bin * totals[group])) if count else 0.0
            counts[at, place, group] = count / 2 if n - largest > _MOST_RARE else count
    freedom = (n_bins - 1) * (n_groups - 1)
    excess = 2 * information - freedom
    by_chance = _STANDARD_ERRORS * math.sqrt(2 * freedom) + _MARGIN
    return bool(excess > max(by_chance, 2 * _LEAST_SHARE * entropy))


@kernel
def _observe(
    screen: Screen, history: Array, groups: Array, n_before: int, room: int, totals: Array
) -> None:
    for row in range(groups.size):
        has_any = False
        for at in range(screen.candidates.size):
            has_any |= history[row, at] == history[row, at]
        if not has_any:
            continue
        screen.n_rows[0] += 1
        period = _REVIEW_ROWS if screen.n_rows[0] < _YOUNG_ROWS else _LATER_REVIEW_ROWS
        is_reviewed = screen.n_rows[0] % period == 0
        for at in range(screen.candidates.size):
            candidate = screen.candidates[at]
            if candidate.first_row == NOT_YET:
                place = _bin_of(candidate, np.float64(history[row, at]))
                screen.counts[at, place, groups[row]] += 1
                if is_reviewed and _passes(screen.counts, at, totals) and room > 0:
                    candidate.first_row = n_before + row + 1
                    room -= 1
