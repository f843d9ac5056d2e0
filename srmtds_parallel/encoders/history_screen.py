"""The screen that a history's features must pass, since each costs every member time.

It counts learned rows by a feature's bin and their label. A feature is admitted for good once the
two share enough information, and a G-test shows that this is no chance. Where a class is rare, only
as many are admitted as its rows can support, the best first.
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
# Rare rows are those besides the largest group's.
_RARE_PER_FEATURE = 10  # The usual rule of events per variable.
_MOST_RARE = 8192  # Then a feature's counts are halved.

_CANDIDATE = record(first_row="i8", n_values="i8", mean="f8", deviation="f8", merit="f8")


class Screen(NamedTuple):
    n_rows: Array  # int64 (N_GROUPS,): those that had any of the features
    candidates: Array  # _CANDIDATE (features,)
    counts: Array  # float32 (features, _N_BINS, N_GROUPS)

    @staticmethod
    def new(n_features: int = 0) -> "Screen":
        candidates = np.zeros(n_features, _CANDIDATE)
        candidates["first_row"] = NOT_YET
        counts = np.zeros((n_features, _N_BINS, N_GROUPS), np.float32)
        return Screen(np.zeros(N_GROUPS, np.int64), candidates, counts)

    @property
    def first_rows(self) -> Array:
        """The learned row from which each feature is used."""
        return self.candidates["first_row"]

    def observe(self, history: Array, groups: Array, n_before: int, most: int) -> None:
        """No more than `most` features are ever admitted."""
        features = np.require(history, np.float32, ["C", "W"])
        _observe(self, features, groups.astype(np.int64), n_before, most, np.zeros(N_GROUPS))

    def validate(self, n_features: int) -> None:
        what, n = "the history's screen", self.candidates.size
        require(n in (0, n_features) and self.counts.shape == (n, _N_BINS, N_GROUPS), what)
        require(self.n_rows.size == N_GROUPS and within(self.counts, 0, 1e30), what)
        require(within(self.first_rows, 0, NOT_YET), what)


def groups_of(labels: Array, standardised: Array | None) -> Array:
    return labels % N_GROUPS if standardised is None else _TARGET_CUTS.searchsorted(standardised)


@inline
def _bin_of(candidate: Any, value: float) -> int:
    if value != value:
        return _MISSING
    candidate.n_values += 1
    rate = 1 / candidate.n_values if candidate.n_values * _LEAST_RATE < 1 else _LEAST_RATE
    candidate.mean += rate * (value - candidate.mean)
    distance = abs(value - candidate.mean)
    candidate.deviation += rate * (distance - candidate.deviation)
    if not distance > 1e-6 * candidate.deviation > 0:
        return 0
    octave = (np.float64(distance / candidate.deviation).view(np.int64) >> 52) - 1023
    side = _OCTAVES if value > candidate.mean else 0
    return side + min(max(int(octave) - _LEAST_OCTAVE, 0), _OCTAVES - 1)


@step
def _merit(counts: Array, at: int, totals: Array) -> float:
    """The share of the labels' entropy that a feature explains, or 0 if it fails the test.

    Its old counts fade meanwhile. `totals` is room for the groups'.
    """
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
    return excess / (2 * entropy) if excess > max(by_chance, 2 * _LEAST_SHARE * entropy) else 0.0


@step
def _review(screen: Screen, next_row: int, most: int, totals: Array) -> None:
    n_rows, largest, n_admitted, candidates = 0, 0, 0, screen.candidates
    for group in range(N_GROUPS):
        n_rows += screen.n_rows[group]
        largest = max(largest, screen.n_rows[group])
    for at in range(candidates.size):
        is_admitted = candidates[at].first_row != NOT_YET
        n_admitted += is_admitted
        candidates[at].merit = 0.0 if is_admitted else _merit(screen.counts, at, totals)
    for _ in range(min(most, (n_rows - largest) // _RARE_PER_FEATURE) - n_admitted):
        best = 0
        for at in range(candidates.size):
            best = at if candidates[at].merit > candidates[best].merit else best
        if not candidates[best].merit:
            return
        candidates[best].first_row, candidates[best].merit = next_row, 0.0


@kernel
def _observe(
    screen: Screen, history: Array, groups: Array, n_before: int, most: int, totals: Array
) -> None:
    n_rows = 0
    for group in range(N_GROUPS):
        n_rows += screen.n_rows[group]
    for row in range(groups.size):
        n_missing = 0
        while n_missing < history.shape[1] and np.isnan(history[row, n_missing]):
            n_missing += 1
        if n_missing >= screen.candidates.size:
            continue
        n_rows += 1
        screen.n_rows[groups[row]] += 1
        for at in range(screen.candidates.size):
            if screen.candidates[at].first_row == NOT_YET:
                place = _bin_of(screen.candidates[at], np.float64(history[row, at]))
                screen.counts[at, place, groups[row]] += 1
        if n_rows % (_REVIEW_ROWS if n_rows < _YOUNG_ROWS else _LATER_REVIEW_ROWS) == 0:
            _review(screen, n_before + row + 1, most, totals)
