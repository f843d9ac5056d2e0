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

_LEAST_SEALED = 2.0**600


class Steps(NamedTuple):
    """Events, and labels between them."""

    times: Array  # int64 (events,)
    cells: Array  # float64 (events, columns)
    are_past: Array  # bool (events,), or empty: those that must not see records of their own time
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


@step
def _found(own: Table, base: Table, key: int, past: int, n_zeros: int) -> int:
    """A key's place in `own`. A record of the time `past`, or later, gives way to a fresh one."""
    slot = slot_of(own, key)
    if own.slots[slot] and past == NEVER:
        return int(own.slots[slot] - 1)
    known = base.slots[slot_of(base, key)] - 1
    if known != NO_RECORD and NEVER < past <= base.times[known, LAST_AT]:
        key, known = mixed(0, key), NO_RECORD
        slot = slot_of(own, key)
    if own.slots[slot]:
        return int(own.slots[slot] - 1)
    place = own.n_used[0]
    own.slots[slot], own.n_used[0] = place + 1, place + 1
    if known != NO_RECORD:
        copy_record(base, known, own, place)
        return int(place)
    for field in range(own.times.shape[1]):
        own.times[place, field] = NEVER
    for field in range(own.numbers.shape[1]):
        own.numbers[place, field] = 0.0 if field < n_zeros else np.nan
    own.times[place, KEY] = key
    return int(place)


@step
def _find(formulas: Formulas, memory: Memory, cells: Array, row: int, past: int) -> None:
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
                place = _found(memory.own.entities, memory.base.entities, key, past, n_zeros)
                memory.own.entities.times[place, TOUCHED] = totals.n_steps
            else:
                place = _found(memory.own.pairs, memory.base.pairs, key, past, n_zeros)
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
            _find(formulas, memory, steps.label_cells, at, NEVER)
            add_label(formulas, memory, steps.labels[at], time)
            done[1] += 1
            continue
        time = totals.time if steps.times[row] == NEVER else steps.times[row]
        is_past = steps.are_past.size > 0 and steps.are_past[row]
        _find(formulas, memory, steps.cells, row, time if is_past else NEVER)
        count_event(formulas, memory, time)
        measure_event(formulas, memory, steps.cells, row, time, out)
        add_event(formulas, memory, steps.cells, row, time)
        totals.n_events += 1
        totals.time = time
        done[0] += 1
    return True
