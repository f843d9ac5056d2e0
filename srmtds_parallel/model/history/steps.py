"""The kernels that take events, and the labels between them, in their order.

An event finds its subjects' records, gets its features from them, and is then added to them. A
label is given with its own event's cells.

A *block* of steps first finds all of its records. What is then done to one record does not depend
on any other, so threads can share the records out, and each goes through the block for its own.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...encoders.row_tokens import bits_of, mixed, one_way
from ...support import Array, share
from ...trees.simd.hints import CACHE_LINE, prefetch
from ...trees.simd.records import copy_record as copy_whole
from .measuring import measure_event
from .recipe import NO_COLUMN, OTHER_ROLE, PAIR, RATING, Formulas
from .records import LAST_AT, N_DISTINCT, N_EVENTS, NEVER, VISIT, Memory, Records
from .table import KEY, NO_RECORD, TOUCHED, Table, copy_record, first_slot, slot_of
from .updating import add_event, add_label, count_event

MOST_LATE = 60 * 10**6  # A question that is no later than this may still have been on its way.
N_SHARDS = 64  # Of the records.

_AHEAD = 6  # Steps, by which records are fetched before their use.
_NO_KEY = 0
_LEAST_SEALED = 2.0**600
_ALWAYS = 2**63 - 1
_SPARE = 2**40 + 1  # Turns a key, which is odd, into that of its spare record.


class Steps(NamedTuple):
    """Events, and labels between them."""

    times: Array  # int64 (events,); NEVER for those that are to count in no window
    cells: Array  # float64 (events, columns)
    keys: Array  # See `keys_of`.
    are_past: Array  # bool, for questions alone: those that the base's records may hold already
    label_times: Array  # Those of the labels' events, like the next.
    label_keys: Array
    labels: Array  # float64: numbers, or the codes of classes
    label_places: Array  # int64, rising: so many of these events come before each


class Block(NamedTuple):
    rows: Array  # int64 (steps,): of an event; or of a label, with all bits turned
    visits: Array  # VISIT (steps, subjects)

    @staticmethod
    def new(n_steps: int, n_subjects: int) -> "Block":
        return Block(np.empty(n_steps, np.int64), np.empty((n_steps, n_subjects), VISIT))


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


@kernel
def _put_keys(formulas: Formulas, cells: Array, keys: Array) -> None:
    for row in range(cells.shape[0]):
        for at in range(formulas.subjects.size):
            subject = formulas.subjects[at]
            first = cells[row, subject.first]
            second = 0.0 if subject.second == NO_COLUMN else cells[row, subject.second]
            both = mixed(bits_of(_sealed(first)), bits_of(_sealed(second)))
            is_there = first == first and second == second
            keys[row, at] = one_way(subject.family, both) if is_there else _NO_KEY


def keys_of(formulas: Formulas, cells: Array) -> Array:
    """int64 (rows, subjects)."""
    keys = np.empty((len(cells), formulas.subjects.size), np.int64)

    def put(rows: range) -> None:
        _put_keys(formulas, cells[rows.start : rows.stop], keys[rows.start : rows.stop])

    share(put, len(cells), 8 * keys.size)
    return keys


@step
def _list(steps: Steps, done: Array, block: Block) -> int:
    """Fill the block with the next steps and their keys, and return how many there are."""
    row, at, n = done[0], done[1], 0
    while n < block.rows.size and (row < steps.times.size or at < steps.labels.size):
        is_label = at < steps.labels.size and steps.label_places[at] <= row
        for subject in range(block.visits.shape[1]):
            key = steps.label_keys[at, subject] if is_label else steps.keys[row, subject]
            block.visits[n, subject].key = key
        block.rows[n] = ~at if is_label else row
        row, at, n = row + (not is_label), at + is_label, n + 1
    return n


@inline
def _fetch(table: Table, place: int) -> None:
    for array_bytes in range(0, table.times.strides[0], CACHE_LINE):
        prefetch(table.times, place * table.times.strides[0] + array_bytes)
    for array_bytes in range(0, table.numbers.strides[0], CACHE_LINE):
        prefetch(table.numbers, place * table.numbers.strides[0] + array_bytes)


@step
def _look_ahead(formulas: Formulas, own: Records, sooner: Array, later: Array) -> None:
    """Start loading the slots of a `later` step, and the records that a `sooner` one's name."""
    for at in range(formulas.subjects.size):
        table = own.entities if formulas.subjects[at].role <= OTHER_ROLE else own.pairs
        prefetch(table.slots, table.slots.itemsize * first_slot(table, later[at].key))
        place = table.slots[first_slot(table, sooner[at].key)] - 1
        prefetch(table.times, place * table.times.strides[0])
        prefetch(table.numbers, place * table.numbers.strides[0])


@step
def _find(
    formulas: Formulas, memory: Memory, visits: Array, own_until: int, base_until: int
) -> None:
    totals, n_zeros = memory.totals[0], N_DISTINCT + formulas.n_keys
    totals.n_steps += 1
    for at in range(formulas.subjects.size):
        visit, role = visits[at], formulas.subjects[at].role
        visit.place = NO_RECORD
        if visit.key != _NO_KEY:
            own = memory.own.entities if role <= OTHER_ROLE else memory.own.pairs
            base = memory.base.entities if role <= OTHER_ROLE else memory.base.pairs
            visit.place = place = _found(own, base, visit.key, own_until, base_until, n_zeros)
            own.times[place, TOUCHED] = totals.n_steps
            totals.n_diverted += role <= OTHER_ROLE and own.times[place, KEY] != visit.key


@inline
def _note_events(table: Table, visit: Any) -> None:
    if visit.place != NO_RECORD:
        visit.last_at = table.times[visit.place, LAST_AT]
        visit.n_events = table.numbers[visit.place, N_EVENTS]


@step
def _count_in_pairs(formulas: Formulas, pairs: Table, visits: Array, time: int) -> None:
    for at in range(formulas.subjects.size):
        if formulas.subjects[at].role > OTHER_ROLE:
            _note_events(pairs, visits[at])
    for at in range(formulas.subjects.size):
        role, place = formulas.subjects[at].role, visits[at].place
        if place != NO_RECORD and (role == PAIR or role == RATING):  # noqa: SIM109
            pairs.times[place, LAST_AT] = pairs.times[place, LAST_AT] if time == NEVER else time
            pairs.numbers[place, N_EVENTS] += 1


@inline
def _has_room(table: Table, n_more: int) -> bool:
    return bool(table.n_used[0] + n_more <= table.times.shape[0])


@kernel
def find_block(formulas: Formulas, memory: Memory, steps: Steps, done: Array, block: Block) -> int:
    """Find the records of the next steps, and return their number.

    `done` counts the events and the labels. It stops early if a table must first have room for
    another record of each subject.
    """
    n, n_more, visits = _list(steps, done, block), formulas.subjects.size, block.visits
    for at in range(n):
        if not (_has_room(memory.own.entities, n_more) and _has_room(memory.own.pairs, n_more)):
            return at
        if at + 2 * _AHEAD < n:
            _look_ahead(formulas, memory.own, visits[at + _AHEAD], visits[at + 2 * _AHEAD])
        row, own_until, base_until = block.rows[at], _ALWAYS, _ALWAYS
        if row >= 0 and steps.are_past.size and steps.times[row] != NEVER:
            own_until = steps.times[row] + MOST_LATE
            base_until = steps.times[row] - 1 if steps.are_past[row] else own_until
        _find(formulas, memory, visits[at], own_until, base_until)
        if row >= 0:
            _count_in_pairs(formulas, memory.own.pairs, visits[at], steps.times[row])
        done[int(row < 0)] += 1
    return n


@inline
def _is_own(place: int, role: int, first: int, stop: int) -> bool:
    """Two ratings change together, so one thread has them all. It also has what is missing."""
    shard = 0 if role == RATING or place == NO_RECORD else (place >> 2) % N_SHARDS
    return first <= shard < stop


@kernel
def take_block(
    formulas: Formulas,
    memory: Memory,
    steps: Steps,
    block: Block,
    n: int,
    first: int,
    stop: int,
    out: Array,
) -> None:
    """Take `n` steps for the shards from `first` to `stop`, and fill their part of `out`.

    That is (events, features). Each thread needs its own totals and priors, which end up equal.
    """
    totals, subjects = memory.totals[0], formulas.subjects
    for at in range(n):
        for subject in range(subjects.size):
            role, visit = subjects[subject].role, memory.present[subject]
            copy_whole(visit, block.visits[at, subject])
            visit.is_own = _is_own(visit.place, role, first, stop)
            if visit.is_own and role <= OTHER_ROLE:
                _note_events(memory.own.entities, visit)
            coming = block.visits[min(at + _AHEAD, n - 1), subject].place
            if _is_own(coming, role, first, stop):
                _fetch((memory.own.entities if role <= OTHER_ROLE else memory.own.pairs), coming)
        row = block.rows[at]
        if row < 0:
            time = totals.time if steps.label_times[~row] == NEVER else steps.label_times[~row]
            add_label(formulas, memory, steps.labels[~row], time)
            continue
        time = steps.times[row]
        if time != NEVER:
            totals.time = time
            count_event(formulas, memory, time)
        measure_event(formulas, memory, steps.cells, row, time, out)
        add_event(formulas, memory, steps.cells, row, time)
        totals.n_events += 1


@kernel
def take_steps(
    formulas: Formulas, memory: Memory, steps: Steps, done: Array, block: Block, out: Array
) -> None:
    """Take block after block in one thread, for as long as the tables have room."""
    n = find_block(formulas, memory, steps, done, block)
    while n:
        take_block(formulas, memory, steps, block, n, 0, N_SHARDS, out)
        n = find_block(formulas, memory, steps, done, block)
