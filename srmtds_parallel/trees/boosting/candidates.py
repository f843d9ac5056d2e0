"""The splits that one tree may choose from. This is where the trees are semi-random.

A tree gets a random subset of the attributes, in which those that have lately helped are more
likely. It groups a numeric attribute's bins into *cells*, at a random offset, and puts missing
values at a random end. Each cell stands for one split: all cells up to it against the rest, or one
category against the rest.
"""

from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from ..core import uniform
from ..core.layout import DAY_OF_MONTH, NO_CYCLE
from ..simd.denormals import FLOOR
from ..simd.float32x4 import WIDTH
from .booster import MAX_CANDIDATES, MAX_CELLS, TILE, Booster, Growing, Workspace

_MEAN_CHANCE, _LEAST_CHANCE = 0.75, 0.1
_GAIN_RATE = 0.05
_ITERATIONS_PER_TURN_OF_DAYS = 4
_N_CELLS = 64  # A tree groups a numeric attribute's bins into at most about so many.


@inline
def _chance(booster: Booster, a: int, whole: float) -> float:
    if booster.attributes[a].n_bins + (booster.bins[a, 0].n_rows > 0.5) < 2:
        return 0.0
    share = booster.attributes[a].share_of_gain / whole
    return float(min(max(_MEAN_CHANCE * booster.attributes.size * share, _LEAST_CHANCE), 1.0))


@inline
def _pins_dates(booster: Booster, config: Any, a: int) -> bool:
    """With the month or the weekday, the day would let a tree learn single dates by heart.

    Those never come again, so in a classifier that will stand frozen they take turns.
    """
    cycle = booster.attributes[a].cycle
    if cycle == NO_CYCLE or not config.n_validation or booster.target.size:
        return False
    is_turn_of_days = booster.state[0].n_iterations % _ITERATIONS_PER_TURN_OF_DAYS == 0
    return bool((cycle == DAY_OF_MONTH) != is_turn_of_days)


@step
def _add_cells(booster: Booster, growing: Growing, at: int) -> None:
    """Give candidate `at` its cells, from its `start` on."""
    candidate, state = growing.candidates[at], booster.state[0]
    bins, n_bins = booster.bins[candidate.attribute], booster.attributes[candidate.attribute].n_bins
    cell_of, cell = growing.cell_of[at], int(np.int64(candidate.start))
    size = 1 if candidate.is_nominal else (n_bins + _N_CELLS - 1) // _N_CELLS
    low = 0 if candidate.is_nominal or uniform(state) < 0.5 else 1
    n_left = 1 + int(uniform(state) * size) if low else 1
    total, most, usual = bins[0].n_rows * low, np.float32(0), 0
    for b in range(low, n_bins + 1):
        cell_of[b], n_left = WIDTH * cell, n_left - 1
        if b < bins.size - 1:
            total += bins[b].n_rows
            if bins[b].n_rows > most:
                most, usual = bins[b].n_rows, cell
        if n_left == 0 or b == n_bins:
            own = growing.cells[cell]
            own.candidate, own.low = at, b if candidate.is_nominal else low
            own.span = b - own.low
            cell, n_left = cell + 1, size if b else 1 + int(uniform(state) * size)
    if low:  # Missing values are in a last cell, whose split leaves nothing outside.
        own = growing.cells[cell]
        cell_of[0], own.candidate, own.low, own.span = WIDTH * cell, at, 0, n_bins
        cell += 1
    candidate.stop, candidate.usual = cell, usual if 2 * most > total else -1


@step
def choose_candidates(booster: Booster, config: Any, nominal: Array, growing: Growing) -> int:
    """Choose the attributes that the next tree may split on, and return their number."""
    state, d, whole = booster.state[0], nominal.size, 1e-30
    for a in range(d):
        whole += booster.attributes[a].share_of_gain
    n_expected, n_cells = 1e-30, 1e-30
    for a in range(d):
        n_bins = booster.attributes[a].n_bins
        n_expected += _chance(booster, a, whole)
        n_cells += _chance(booster, a, whole) * (n_bins if nominal[a] else min(n_bins, _N_CELLS))
    room = min(1.0, 0.8 * MAX_CANDIDATES / n_expected, 0.8 * MAX_CELLS / n_cells)
    n, start, offset, position = 0, 0, int(uniform(state) * d), 0.0
    for turn in range(d):
        a = (offset + turn) % d
        chance = _chance(booster, a, whole)
        position += chance
        is_last_chance = n == 0 and chance > 0 and position > n_expected - 1e-6
        is_drawn = uniform(state) < room * chance or is_last_chance
        if is_drawn and not _pins_dates(booster, config, a):
            if n == growing.candidates.size or start + booster.attributes[a].n_bins >= MAX_CELLS:
                break
            candidate = growing.candidates[n]
            candidate.attribute, candidate.start, candidate.is_nominal = a, start, nominal[a]
            _add_cells(booster, growing, n)
            n, start = n + 1, candidate.stop
    return n


@inline
def _put_dense_first(growing: Growing, n_candidates: int) -> int:
    """Fill `dense_first`, and return how many candidates are *dense*: without a usual cell."""
    n_dense, last = 0, n_candidates - 1
    for at in range(n_candidates):
        if growing.candidates[at].usual < 0:
            growing.dense_first[n_dense], n_dense = at, n_dense + 1
        else:
            growing.dense_first[last], last = at, last - 1
    return n_dense


@step
def find_cells(booster: Booster, work: Workspace, n_drawn: int, n_candidates: int) -> None:
    """List each drawn row's cells, but for the usual ones.

    Those of dense candidates come first, since a place that depends on no data is written sooner.
    """
    subsample, candidates, cell_of = work.subsample, work.growing.candidates, work.growing.cell_of
    n_dense = _put_dense_first(work.growing, n_candidates)
    dense = work.growing.dense_first[:n_dense]
    sparse = work.growing.dense_first[n_dense:n_candidates]
    for i in range(n_drawn):
        tile = booster.sample.tiles[subsample.rows[i] // np.uint32(TILE)]
        row = subsample.rows[i] % np.uint32(TILE)
        cells, n = subsample.cells[i], np.uint64(n_dense)
        for k in range(dense.size):
            cells[k] = cell_of[dense[k], tile[candidates[dense[k]].attribute, row]]
        for k in range(sparse.size):
            cell = cell_of[sparse[k], tile[candidates[sparse[k]].attribute, row]]
            cells[n] = cell
            n += np.uint64(cell != WIDTH * candidates[sparse[k]].usual)
        subsample.n_cells[i] = n


@step
def note_gains(booster: Booster, gains: Array) -> None:
    whole = 0.0
    for a in range(gains.size):
        whole += gains[a]
    for a in range(gains.size if whole > 0 else 0):
        attribute = booster.attributes[a]
        attribute.share_of_gain += _GAIN_RATE * (gains[a] / whole + FLOOR - attribute.share_of_gain)


@step
def reconsider_attributes(booster: Booster) -> None:
    """Give each at least an even share, since what was of no use so far may tell a new class."""
    for a in range(booster.attributes.size):
        attribute = booster.attributes[a]
        attribute.share_of_gain = max(attribute.share_of_gain, 1 / booster.attributes.size)
