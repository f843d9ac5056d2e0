"""A series' record: rings with a slot for each of its latest steps.

A slot has the latest position among its step's labels. That tells which step it is of, and whether
a row may know it. So one absurd time spoils only one slot. Other columns have a shorter ring.
"""

from typing import NamedTuple

import numpy as np

from ...._compile import inline, kernel, step
from ....encoders.row_tokens import bits_of, mixed, one_way
from ....streams.rows.limits import MAX_FORECAST
from ....support import Array, record
from ....support.values import Duration
from ..records import NEVER
from ..table import KEY, NO_RECORD, TOUCHED, Table, copy_record, slot_of
from .grid import FRACTION_BITS, SEASONS, Grid

FIRST_SLOT, MOVED_ON = TOUCHED + 1, NO_RECORD - 1
# A series' key is odd. Even ones are of pooled records: of all values, of their squares, and, where
# several columns name a series, of the values that have one cell in common.
POOLED, POOLED_SQUARES = 1 << 20, 2 << 20

_LONGEST_SEASON, _LONGEST_SEASON_OF_ONE = 2048, 20_000  # Steps; the latter with only one series.
_SPAN = 700  # Steps that are kept for the sake of a season's earlier cycles.
_MOST_CYCLES, _MOST_YEARS = 52, 4
_LEVEL_CYCLES, _MOST_LEVEL_STEPS, _LEAST_SPAN = 4, 400, 64
_MOST_COLUMN_STEPS, _ABSURD_LAPS = 28, 4
_CATEGORY_BITS = 2**24 - 1  # As many as float32 holds.

TOTALS = record(
    n_steps="i8",
    n_events="i8",
    n_forecasts="i8",  # Of those, that had anything to go by.
    n_joining="i8",  # Labels of a series and step that had one already.
    newest="i8",  # Of the steps with a label.
    longest_gap="i8",  # From one such step to the next, among those that may be a pause.
    usual_gap="i8",  # The second longest of them.
)


class Shape(NamedTuple):
    """The sizes of the rings and the windows, in steps."""

    n_ahead: int
    n_slots: int
    n_column_slots: int
    n_level: int  # Whose mean is the level.
    n_short: int  # The shortest season under a year, or 1.
    n_naive: int  # The lag of the naive forecast whose errors MASE divides by.
    n_pause: int  # The longest gap that may be a night or a weekend.
    seasons: Array  # int64 (SEASONS,)
    n_cycles: Array  # int64 (SEASONS,)
    n_entities: int
    n_keys: int  # The entities, and then the categories. Numbers follow.
    n_columns: int  # That are followed, after the entities.

    @staticmethod
    def of(grid: Grid, horizon: Duration, n_entities: int, n_keys: int, n_columns: int) -> "Shape":
        n_ahead = grid.n_steps_in(horizon)
        seasons = np.array(grid.seasons(_LONGEST_SEASON if n_entities else _LONGEST_SEASON_OF_ONE))
        most = [_MOST_YEARS if name == "year" else _MOST_CYCLES for name in SEASONS]
        n_cycles = np.where(seasons, (_SPAN // seasons.clip(1)).clip(1, most), 0)
        n_short = int(seasons[0] or seasons[1] or 1)
        n_level = n_short * min(_LEVEL_CYCLES, max(_MOST_LEVEL_STEPS // n_short, 1))
        firsts = -(-n_ahead // seasons.clip(1))  # The first cycle that is beyond the horizon.
        span = max(_LEAST_SPAN, *(seasons * (firsts + n_cycles - 1)).tolist())
        n_slots: int = n_ahead + span + n_level + 1
        n_column_slots = n_ahead + min(n_level, _MOST_COLUMN_STEPS) + 1
        n_naive = int(seasons[2] or 1) if grid.n_months else n_short
        windows = n_level, n_short, n_naive, grid.n_steps_in_a_pause, seasons, n_cycles
        return Shape(n_ahead, n_slots, n_column_slots, *windows, n_entities, n_keys, n_columns)

    @property
    def n_records_of_a_label(self) -> int:
        return 3 + (self.n_entities if self.n_entities > 1 else 0)

    @property
    def widths(self) -> tuple[int, int]:
        """Of a record's times and numbers. A slot's numbers are its mean label and their count."""
        n_column_slots = self.n_column_slots if self.n_columns else 0
        n_numbers = 2 * self.n_slots + self.n_columns * n_column_slots
        return FIRST_SLOT + self.n_slots + n_column_slots, n_numbers


class Rings(NamedTuple):
    """A record that `own` lacks is read from `base`, and copied before it is changed."""

    totals: Array  # TOTALS (1,)
    own: Table
    base: Table


@step
def key_of(shape: Shape, cells: Array, row: int) -> int:
    """A missing cell names a series like any other."""
    key = 0
    for column in range(shape.n_entities):
        cell = cells[row, column]
        key = mixed(key, bits_of(cell) if cell == cell else 1)
    return int(one_way(0, key))


@step
def group_key(cells: Array, row: int, column: int) -> int:
    cell = cells[row, column]
    return int(one_way(column + 1, bits_of(cell) if cell == cell else 1) & -2)


@inline
def place_in(table: Table, key: int) -> int:
    return int(table.slots[slot_of(table, key)] - 1)


@inline
def as_stored(shape: Shape, cells: Array, row: int, column: int) -> float:
    cell = cells[row, shape.n_entities + column]
    if shape.n_entities + column < shape.n_keys and cell == cell:
        return float(mixed(0, bits_of(cell)) >> 20 & _CATEGORY_BITS)
    return float(min(max(cell, -MAX_FORECAST), MAX_FORECAST)) if cell == cell else np.nan


@step
def _own_place(rings: Rings, key: int) -> int:
    own, slot = rings.own, slot_of(rings.own, key)
    place = own.slots[slot] - 1
    if place == NO_RECORD:
        place, known = own.n_used[0], place_in(rings.base, key)
        own.slots[slot], own.n_used[0] = place + 1, place + 1
        if known != NO_RECORD:
            copy_record(rings.base, known, own, place)
        else:
            for field in range(own.times.shape[1]):
                own.times[place, field] = NEVER
            for field in range(own.numbers.shape[1]):
                own.numbers[place, field] = 0
            own.times[place, KEY] = key
    own.times[place, TOUCHED] = rings.totals[0].n_steps
    return int(place)


@step
def _has_moved_on(ring: Array, number: int) -> bool:
    """Whether a step's slot is of a later one. A lone slot that is absurdly far ahead gives way."""
    n = ring.size
    held = ring[number % n] >> FRACTION_BITS
    before, after = ring[(number - 1) % n] >> FRACTION_BITS, ring[(number + 1) % n] >> FRACTION_BITS
    is_alone = abs(before - held) > n and abs(after - held) > n
    return bool(held > number and not (is_alone and held - number > _ABSURD_LAPS * n))


@step
def _add_value(shape: Shape, table: Table, place: int, position: int, value: float) -> None:
    times, numbers = table.times[place], table.numbers[place]
    number = position >> FRACTION_BITS
    slot = number % shape.n_slots
    if _has_moved_on(times[FIRST_SLOT : FIRST_SLOT + shape.n_slots], number):
        return
    if times[FIRST_SLOT + slot] >> FRACTION_BITS != number:
        times[FIRST_SLOT + slot], numbers[slot], numbers[shape.n_slots + slot] = position, 0, 0
    times[FIRST_SLOT + slot] = max(times[FIRST_SLOT + slot], position)
    numbers[shape.n_slots + slot] += 1
    numbers[slot] += (value - numbers[slot]) / numbers[shape.n_slots + slot]


@step
def add_label(
    shape: Shape, rings: Rings, cells: Array, row: int, position: int, label: float
) -> None:
    totals, number = rings.totals[0], position >> FRACTION_BITS
    totals.n_steps += 1
    if number > totals.newest:
        gap = number - totals.newest if totals.newest != NEVER else 0
        gap = gap if gap <= shape.n_pause else 0
        totals.usual_gap = max(totals.usual_gap, min(totals.longest_gap, gap))
        totals.longest_gap, totals.newest = max(totals.longest_gap, gap), number
    own = rings.own
    _add_value(shape, own, _own_place(rings, POOLED), position, label)
    _add_value(shape, own, _own_place(rings, POOLED_SQUARES), position, label * label)
    for column in range(shape.n_entities if shape.n_entities > 1 else 0):
        _add_value(shape, own, _own_place(rings, group_key(cells, row, column)), position, label)
    place = _own_place(rings, key_of(shape, cells, row))
    _add_value(shape, own, place, position, label)
    totals.n_joining += own.numbers[place, shape.n_slots + number % shape.n_slots] > 1
    slot, n_columns = number % shape.n_column_slots, shape.n_columns
    field = FIRST_SLOT + shape.n_slots + slot
    if n_columns and not _has_moved_on(own.times[place, FIRST_SLOT + shape.n_slots :], number):
        own.times[place, field] = position
        for column in range(n_columns):
            at = 2 * shape.n_slots + slot * n_columns + column
            own.numbers[place, at] = as_stored(shape, cells, row, column)


@kernel
def find_slots(shape: Shape, table: Table, numbers: Array, cells: Array, places: Array) -> None:
    """The place of each row's record, if that has the row's step; or MOVED_ON, or NO_RECORD."""
    for row in range(numbers.size):
        place, places[row] = place_in(table, key_of(shape, cells, row)), NO_RECORD
        if place != NO_RECORD:
            ring = table.times[place, FIRST_SLOT : FIRST_SLOT + shape.n_slots]
            if ring[numbers[row] % shape.n_slots] >> FRACTION_BITS == numbers[row]:
                places[row] = place
            elif _has_moved_on(ring, numbers[row]):
                places[row] = MOVED_ON
