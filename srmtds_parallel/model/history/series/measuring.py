"""The kernel that gives each row its columns, from its series' values up to the cutoff.

The ring is first unrolled by *lag*, the number of steps before the row's own, with running sums.
"""

import math
from typing import NamedTuple

import numpy as np

from ...._compile import inline, kernel, step
from ....support import Array
from ..records import NEVER
from ..table import NO_RECORD, Table
from .columns import (
    ADJUSTED_LAST,
    AGE,
    DEVIATION,
    FIRST_LAG,
    FIRST_OF_COLUMNS,
    FIRST_OF_SEASONS,
    FLOOR,
    LAST_VALUE,
    LEVEL,
    LONG_MEAN,
    MEAN_AGO,
    N_KNOWN,
    N_LAGS,
    N_LAST_ZEROS,
    NAIVE_ERROR,
    NOISE,
    OF_A_SEASON,
    OFFSET,
    RISE_AGO,
    SCALE,
    SEASONAL_VALUE,
    SHORT_MEAN,
    SIZE,
    SLOW_MEAN,
    USUAL_RISE,
    VALUE_AGO,
    WEIGHT,
    WIDENING,
    ZEROS,
)
from .grid import FRACTION_BITS, SEASONS
from .rings import (
    FIRST_SLOT,
    POOLED,
    POOLED_SQUARES,
    Rings,
    Shape,
    add_label,
    as_stored,
    group_key,
    key_of,
    place_in,
)

_YEAR = SEASONS.index("year")
_LONG_CYCLES, _RECENT_CYCLES, _LEAST_PAIRS = 13, 4, 4
_OF_A_SALE = 0.4  # The scale is at least this part of the mean size of the last values besides 0.
_OF_THE_SCALE = 0.2  # The least by which an earlier rise is divided.
_USUAL_NOISE, _UNKNOWN_NOISE = 0.1, 0.3
_LEAST_SCALE, _WEIGHT_OF_ZEROS = 1e-30, 0.01
_FAR = 20.0  # Times the typical size of a value that is not 0.
_SUSPECT = 5.0  # Times the others' mean.
_LEAST_PEAKS, _LEAST_SALES = 3, 8
_MOST_VARIED, _LEAST_VARIED = 10.0, 0.5  # The deviation among series, over their mean.
_LEAST_FACTOR, _MOST_FACTOR = 1e-3, 10.0  # The latter is over the largest mean of its like.
_CHANCE_GAPS = 3.0  # Times a series' mean gap, which chance may give.


class Steps(NamedTuple):
    """Events, and labels between them. An event without a time has the position NEVER."""

    positions: Array
    cutoffs: Array
    cells: Array
    label_positions: Array
    label_cells: Array
    labels: Array
    label_places: Array  # int64, rising: so many of these events come before each


class Past(NamedTuple):
    values: Array  # float64 (slots,): by lag; NaN where none is known
    sums: Array  # float64 (slots + 1,): of the values before each lag
    counts: Array  # float64 (slots + 1,)

    @staticmethod
    def new(n_slots: int) -> "Past":
        return Past(np.empty(n_slots), np.zeros(n_slots + 1), np.zeros(n_slots + 1))


@step
def _hide_glitches(values: Array) -> None:
    """Make unknown each value that is far larger than the others, unless its neighbour is too.

    The typical size is the square of the mean root, which a few such values hardly move. Several
    positive ones are peaks of the series itself.
    """
    roots, largest, n = 0.0, 0.0, 0
    for lag in range(values.size):
        if abs(values[lag]) > 0:
            root = math.sqrt(abs(values[lag]))
            roots, largest, n = roots + root, max(largest, root), n + 1
    limit, n_peaks, run, last = _FAR * ((roots - largest) / (n - 1)) ** 2, 0, 0, 0
    for lag in range(values.size):
        n_peaks += values[lag] > limit
    for lag in range(values.size):
        if values[lag] < -limit or (values[lag] > limit and n_peaks < _LEAST_PEAKS):
            run, last = run + 1, lag
        elif values[lag] == values[lag]:
            values[last], run = np.nan if run == 1 else values[last], 0
    values[last] = np.nan if run == 1 else values[last]


@step
def _unroll(table: Table, place: int, number: int, cutoff: int, past: Past) -> int:
    """Returns the lag of the latest known value, or 0 if there is none."""
    if place == NO_RECORD:
        return 0
    positions, means, n = table.times[place, FIRST_SLOT:], table.numbers[place], past.values.size
    slot, sizes, largest, n_sales = number % n, 0.0, 0.0, 0
    for lag in range(n):
        is_known = (positions[slot] >> FRACTION_BITS == number - lag) & (positions[slot] <= cutoff)
        past.values[lag], size = means[slot] if is_known else np.nan, abs(means[slot]) * is_known
        sizes, largest, n_sales = sizes + size, max(largest, size), n_sales + (size > 0)
        slot = slot - 1 if slot else n - 1
    if n_sales > 2 and largest * (n_sales - 1) > _SUSPECT * (sizes - largest):
        _hide_glitches(past.values)
    latest, total, count = 0, 0.0, 0.0
    for lag in range(n):
        is_known = past.values[lag] == past.values[lag]
        total, count = total + (past.values[lag] if is_known else 0.0), count + is_known
        past.sums[lag + 1], past.counts[lag + 1] = total, count
        latest = lag if is_known and not latest else latest
    return latest


@step
def _unrolled(rings: Rings, key: int, number: int, cutoff: int, past: Past) -> int:
    place = place_in(rings.own, key)
    if place != NO_RECORD:
        return _unroll(rings.own, place, number, cutoff, past)
    return _unroll(rings.base, place_in(rings.base, key), number, cutoff, past)


@inline
def _mean(past: Past, lag: int, n: int) -> float:
    """Of so many steps from a lag back."""
    start, stop = min(lag, past.values.size), min(lag + n, past.values.size)
    count = past.counts[stop] - past.counts[start]
    return float((past.sums[stop] - past.sums[start]) / count) if count else np.nan


@inline
def _value(past: Past, lag: int) -> float:
    return float(past.values[lag]) if lag < past.values.size else np.nan


@step
def _mean_change(past: Past, latest: int, n: int, apart: int) -> float:
    """The mean size of the changes over so many steps, within the `n` latest."""
    total, count = 0.0, 0
    for lag in range(latest, min(latest + n, past.values.size - apart)):
        change = abs(past.values[lag] - past.values[lag + apart])
        total, count = total + (change if change == change else 0.0), count + (change == change)
    return total / count if count >= _LEAST_PAIRS else np.nan


@step
def _scale(shape: Shape, past: Past, latest: int, out: Array) -> None:
    """Fill the offset, the scale, the floor and the share of zeros."""
    sizes, n_sales, recent, negatives, least, sale = 0.0, 0, 0.0, 0.0, 0.0, 0.0
    stop = min(latest + shape.n_level, past.values.size)
    for lag in range(latest, past.values.size):
        value = past.values[lag] if past.values[lag] == past.values[lag] else 0.0
        sizes, n_sales, least = sizes + abs(value), n_sales + (value != 0), min(least, value)
        if n_sales <= max(shape.n_level, _LEAST_SALES):
            sale = sizes / max(n_sales, 1)
        if lag < stop:
            recent, negatives = sizes, negatives + min(value, 0.0)
    n, n_recent = past.counts[past.values.size], past.counts[stop]
    out[FLOOR] = -np.inf if least < 0 else 0.0
    out[OFFSET], out[SCALE] = 2 * negatives / n_recent, max(recent / n_recent, _OF_A_SALE * sale)
    out[ZEROS] = 1 - n_sales / n


@step
def _measure_season(shape: Shape, past: Past, latest: int, at: int, out: Array) -> None:
    """A *rise* is how far a step lay above the level that was known a horizon before it."""
    own, season = out[FIRST_OF_SEASONS + OF_A_SEASON * at :], shape.seasons[at]
    offset, scale, first = np.float64(out[OFFSET]), np.float64(out[SCALE]), -(-latest // season)
    values, n_values, rises, n_rises, changes, n_changes = 0.0, 0, 0.0, 0, 0.0, 0
    for cycle in range(first, first + shape.n_cycles[at]):
        value, then = _value(past, cycle * season), latest + cycle * season
        if value != value:
            continue
        if not n_values:
            own[VALUE_AGO] = (value - offset) / scale
            if at != _YEAR or shape.n_short == 1:
                out[SEASONAL_VALUE] = value
        if n_values < _RECENT_CYCLES:
            values, n_values = values + value, n_values + 1
            own[MEAN_AGO] = (values / n_values - offset) / scale
        level = _mean(past, then, shape.n_level)
        if level == level:
            unit = scale if offset else max(abs(level), _OF_THE_SCALE * scale)
            rises, n_rises = rises + (value - level) / unit, n_rises + 1
            own[RISE_AGO], own[USUAL_RISE] = (
                own[RISE_AGO] if n_rises > 1 else rises,
                rises / n_rises,
            )
            change = (value - _value(past, then)) / unit
            if change == change:
                changes, n_changes = changes + change, n_changes + 1
                own[ADJUSTED_LAST] = out[FIRST_LAG] + changes / n_changes


@step
def _measure_series(shape: Shape, past: Past, latest: int, out: Array) -> None:
    offset, scale, n_all = np.float64(out[OFFSET]), np.float64(out[SCALE]), past.values.size
    n_long = _LONG_CYCLES * shape.n_short
    out[LEVEL] = (_mean(past, latest, shape.n_level) - offset) / scale
    if shape.n_short > 1:
        out[SHORT_MEAN] = (_mean(past, latest, shape.n_short) - offset) / scale
    out[LONG_MEAN] = (_mean(past, latest, n_long) - offset) / scale
    out[SLOW_MEAN] = (_mean(past, latest, n_all) - offset) / scale
    if shape.n_entities:  # In one series it would only tell the date.
        out[SIZE] = math.log(scale)
    out[N_KNOWN], out[AGE] = min(past.counts[n_all], n_long), max(latest - shape.n_ahead, 0)
    out[LAST_VALUE], n_lags = past.values[latest], 0
    for lag in range(latest, n_all):
        if past.values[lag] == past.values[lag]:
            out[FIRST_LAG + n_lags], n_lags = (past.values[lag] - offset) / scale, n_lags + 1
            if n_lags == N_LAGS:
                break
    lag = latest
    while lag < n_all and not abs(past.values[lag]) > 0:
        lag += 1
    out[N_LAST_ZEROS] = min(past.counts[lag], shape.n_level)
    for at in range(shape.seasons.size):
        if shape.seasons[at]:
            _measure_season(shape, past, latest, at, out)
    out[NAIVE_ERROR] = _mean_change(past, latest, n_all, shape.n_naive)
    noise = out[NOISE] = _mean_change(past, latest, n_long, shape.n_short) / scale
    out[WEIGHT] = 1 / (1 + ((noise if noise == noise else _UNKNOWN_NOISE) / _USUAL_NOISE) ** 2)


@step
def _measure_columns(
    shape: Shape, table: Table, place: int, steps: Steps, row: int, out: Array
) -> None:
    """A number less its recent mean, over the largest of those; or a category's recent share."""
    number, n_columns = steps.positions[row] >> FRACTION_BITS, shape.n_columns
    for column in range(n_columns):
        own, total, count = as_stored(shape, steps.cells, row, column), 0.0, 0
        largest = max(abs(own), _LEAST_SCALE)
        is_category = shape.n_entities + column < shape.n_keys
        for lag in range(shape.n_column_slots - 1, 0, -1):
            slot = (number - lag) % shape.n_column_slots
            position = table.times[place, FIRST_SLOT + shape.n_slots + slot]
            then = table.numbers[place, 2 * shape.n_slots + slot * n_columns + column]
            is_known = position >> FRACTION_BITS == number - lag and position <= steps.cutoffs[row]
            if is_known and then == then:
                total += (1.0 if then == own else 0.0) if is_category else then
                count, largest = count + 1, max(largest, abs(then))
        if count and own == own:
            mean = total / count
            out[FIRST_OF_COLUMNS + column] = mean if is_category else (own - mean) / largest


@inline
def _pooled_level(
    shape: Shape, rings: Rings, key: int, number: int, cutoff: int, past: Past
) -> float:
    latest = _unrolled(rings, key, number, cutoff, past)
    return _mean(past, latest, shape.n_level) if latest else np.nan


@step
def _measure_new(
    shape: Shape, rings: Rings, steps: Steps, row: int, past: Past, out: Array
) -> None:
    """The mean of all series, times what each cell of this one's name has been worth in others."""
    number, cutoff = steps.positions[row] >> FRACTION_BITS, steps.cutoffs[row]
    mean, factor = _pooled_level(shape, rings, POOLED, number, cutoff, past), 1.0
    square = _pooled_level(shape, rings, POOLED_SQUARES, number, cutoff, past)
    deviation = max(math.sqrt(max(square - mean * mean, 0.0)), _LEAST_VARIED * abs(mean))
    is_positive, largest = _MOST_VARIED * mean > deviation, mean
    for column in range(shape.n_entities if shape.n_entities > 1 and is_positive else 0):
        own = _pooled_level(shape, rings, group_key(steps.cells, row, column), number, cutoff, past)
        if own >= 0:
            factor, largest = factor * max(own / mean, _LEAST_FACTOR), max(largest, own)
    factor = min(factor, _MOST_FACTOR * largest / mean) if is_positive else 1.0
    out[OFFSET] = out[LAST_VALUE] = out[SEASONAL_VALUE] = factor * mean
    out[DEVIATION] = factor * deviation
    out[SCALE], out[WEIGHT], out[FLOOR] = 0, 0, 0.0 if is_positive else -np.inf


@step
def _widening(past: Past, latest: int, reach: int) -> float:
    """Errors grow as in a random walk, beyond the gaps that are usual in this series."""
    oldest = past.values.size - 1
    while past.values[oldest] != past.values[oldest]:
        oldest -= 1
    gap = (oldest - latest + 1) / past.counts[past.values.size]
    return math.sqrt(max(latest / (reach + _CHANCE_GAPS * (gap - 1)), 1.0))


@step
def _measure(shape: Shape, rings: Rings, steps: Steps, row: int, past: Past, out: Array) -> None:
    number, cutoff = steps.positions[row] >> FRACTION_BITS, steps.cutoffs[row]
    key = key_of(shape, steps.cells, row)
    latest = _unrolled(rings, key, number, cutoff, past)
    if not latest:
        if _unrolled(rings, POOLED, number, cutoff, past):
            _measure_new(shape, rings, steps, row, past, out)
        return
    out[WIDENING] = _widening(past, latest, max(shape.n_ahead, rings.totals[0].usual_gap))
    _scale(shape, past, latest, out)
    has_only_zeros = out[SCALE] < _LEAST_SCALE
    if has_only_zeros:  # Its first value may be a count of 1, unless all others are smaller.
        square = _pooled_level(shape, rings, POOLED_SQUARES, number, cutoff, past)
        size = square / abs(
            _pooled_level(shape, rings, POOLED, number, cutoff, past) + _LEAST_SCALE
        )
        out[SCALE] = max(_OF_A_SALE * min(size if size == size else 0.0, 1.0), _LEAST_SCALE)
        _unrolled(rings, key, number, cutoff, past)
    _measure_series(shape, past, latest, out)
    if out[LEVEL] < 1 - 1e-4:  # Where the fits know no better, the forecast is then the level.
        out[OFFSET] -= (1 - out[LEVEL]) * out[SCALE]
    if has_only_zeros:  # Its rows must teach nothing of a series that has stopped.
        out[WEIGHT], out[N_LAST_ZEROS], out[NOISE] = _WEIGHT_OF_ZEROS, 0, np.nan
        for at in range(SHORT_MEAN, SIZE):
            out[at] = 1
        for at in range(FIRST_LAG, FIRST_OF_COLUMNS):
            out[at] = 1 if out[at] == out[at] else np.nan
    if out[SEASONAL_VALUE] != out[SEASONAL_VALUE]:
        out[SEASONAL_VALUE] = out[LAST_VALUE]
    place = place_in(rings.own, key)
    if place != NO_RECORD:
        _measure_columns(shape, rings.own, place, steps, row, out)
    else:
        _measure_columns(shape, rings.base, place_in(rings.base, key), steps, row, out)


@kernel
def take_steps(
    shape: Shape, rings: Rings, steps: Steps, past: Past, n_more: int, out: Array, done: Array
) -> bool:
    """Fill `out`, which is all NaN. `done` counts the events and the labels that were taken.

    Returns False if the table must first have room for `n_more` records.
    """
    while done[0] < steps.positions.size or done[1] < steps.labels.size:
        row, at = done[0], done[1]
        if at < steps.labels.size and steps.label_places[at] <= row:
            if rings.own.n_used[0] + n_more > rings.own.times.shape[0]:
                return False
            position = steps.label_positions[at]
            add_label(shape, rings, steps.label_cells, at, position, steps.labels[at])
            done[1] += 1
            continue
        if steps.positions[row] != NEVER:
            _measure(shape, rings, steps, row, past, out[row])
        done[0] += 1
    return True
