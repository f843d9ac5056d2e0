"""The kernel that takes events, and the labels between them, in their order.

An event finds its subjects' records, gets its features from them, and is then added to them. A
label is given with its own event's cells.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...encoders.row_tokens import bits_of, mixed, one_way
from ...support import Array
from .measuring import measure_event
from .recipe import (
    NO_COLUMN,
    OTHER_ROLE,
    Formulas,
)
from .records import LAST_AT, N_DISTINCT, NEVER, Memory
from .table import KEY, NO_RECORD, TOUCHED, Table, copy_record, slot_of
from .updating import add_event, add_label, count_event

MOST_LATE = 60 * 10**6  # A question that is no later than this may still have been on its way.

_LEAST_SEALED = 2.0**600
_ALWAYS = 2**63 - 1
_SPARE = 2**40 + 1  # Turns a key, which is odd, into that of its spare record.


class Steps(NamedTuple):
    """Events, and labels between them."""

    times: Array  # int64 (events,); NEVER for those that are to count in no window
    cells: Array  # float64 (events, columns)
    are_past: Array  # bool, for questions alone: those that the base's records may hold already
    label_times: Array  # Those of the labels' events, like the next.
    label_cells: Array
    labels: Array  # float64: numbers, or the codes of classes
    label_places: Array  # int64, rising: so many of these events come before each


@inline
def _sealed(cell: float) -> float:
    """A one-way hash of an identifier, in a range of its own. Sealing it again changes nothing."""
    if cell >= _LEAST_SEALED:
        return cell
    return _LEAST_SEALED * (1 + (one_way(0, bits_of(cell)) & (2**52 - 1)) / 2**52)


@kernel
def seal(cells: Array, n_keys: int) -> None:
    """Leave of some labels' cells only what finds their records, from which nothing can be read."""
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            cell = cells[row, column]
            cells[row, column] = _sealed(cell) if column < n_keys and cell == cell else np.nan


@inline
def _start(own: Table, place: int, key: int, base: Table, known: int, n_zeros: int) -> None:
    """Make a record: a copy of one that `base` has, or else a blank one."""
    if known != NO_RECORD:
        copy_record(base, known, own, place)
    else:
        for field in range(own.times.shape[1]):
            own.times[place, field] = NEVER
        for field in range(own.numbers.shape[1]):
            own.numbers[place, field] = 0.0 if field < n_zeros else np.nan
    own.times[place, KEY] = key


@inline
def _is_later(table: Table, place: int, time: int) -> bool:
    return bool(place != NO_RECORD and table.times[place, LAST_AT] > time)


@step
def _found(own: Table, base: Table, key: int, own_until: int, base_until: int, n_zeros: int) -> int:
    """A key's place in `own`. A record that goes on past its table's time gives way to a spare."""
    slot = slot_of(own, key)
    place = own.slots[slot] - 1
    if place != NO_RECORD and own_until == _ALWAYS:
        return int(place)
    known = base.slots[slot_of(base, key)] - 1
    if _is_later(base, known, base_until) or _is_later(own, place, own_until):
        known = NO_RECORD if _is_later(base, known, base_until) else known
        key = key ^ _SPARE
        slot = slot_of(own, key)
        place = own.slots[slot] - 1
    if place == NO_RECORD:
        place = own.n_used[0]
        own.slots[slot], own.n_used[0] = place + 1, place + 1
        _start(own, place, key, base, known, n_zeros)
    elif _is_later(own, place, own_until):
        _start(own, place, key, base, known, n_zeros)
    return int(place)


@step
def _find(
    formulas: Formulas, memory: Memory, cells: Array, row: int, own_until: int, base_until: int
) -> None:
    totals, n_zeros = memory.totals[0], N_DISTINCT + formulas.n_keys
    totals.n_steps += 1
    for at in range(formulas.subjects.size):
        subject = formulas.subjects[at]
        first = cells[row, subject.first]
        second = 0.0 if subject.second == NO_COLUMN else cells[row, subject.second]
        memory.places[at] = NO_RECORD
        if first == first and second == second:
            key = one_way(subject.family, mixed(bits_of(_sealed(first)), bits_of(_sealed(second))))
            if subject.role <= OTHER_ROLE:
                place = _found(
                    memory.own.entities, memory.base.entities, key, own_until, base_until, n_zeros
                )
                memory.own.entities.times[place, TOUCHED] = totals.n_steps
                totals.n_diverted += memory.own.entities.times[place, KEY] != key
            else:
                place = _found(
                    memory.own.pairs, memory.base.pairs, key, own_until, base_until, n_zeros
                )
                memory.own.pairs.times[place, TOUCHED] = totals.n_steps
            memory.places[at] = place


@inline
def _has_room(table: Table, n_more: int) -> bool:
    return bool(table.n_used[0] + n_more <= table.times.shape[0])


@kernel
def take_steps(formulas: Formulas, memory: Memory, steps: Steps, out: Array, done: Array) -> bool:
    """Fill `out`, (events, features). `done` counts the events and the labels that were taken.

    Returns False if a table must first have room for another record of each subject.
    """
    totals, n_more = memory.totals[0], formulas.subjects.size
    while done[0] < steps.times.size or done[1] < steps.labels.size:
        if not (_has_room(memory.own.entities, n_more) and _has_room(memory.own.pairs, n_more)):
            return False
        row, at = done[0], done[1]
        if at < steps.labels.size and steps.label_places[at] <= row:
            time = totals.time if steps.label_times[at] == NEVER else steps.label_times[at]
            _find(formulas, memory, steps.label_cells, at, _ALWAYS, _ALWAYS)
            add_label(formulas, memory, steps.labels[at], time)
            done[1] += 1
            continue
        time, own_until, base_until = steps.times[row], _ALWAYS, _ALWAYS
        if steps.are_past.size and time != NEVER:
            own_until = time + MOST_LATE
            base_until = time - 1 if steps.are_past[row] else own_until
        _find(formulas, memory, steps.cells, row, own_until, base_until)
        if time != NEVER:
            totals.time = time
            count_event(formulas, memory, time)
        measure_event(formulas, memory, steps.cells, row, time, out)
        add_event(formulas, memory, steps.cells, row, time)
        totals.n_events += 1
        done[0] += 1
    return True
