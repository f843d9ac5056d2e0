"""The statistics in a subject's record, and the kernel that reads and updates them.

An event finds its subjects' records, gets its features from them, and is then added to them. Counts
in a window include the event itself. Labels are given with their own events' cells.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, kernel, step
from ...encoders.row_tokens import bits_of, mixed, one_way
from ...streams.rows import NO_INSTANT
from ...support import Array, record
from .recipe import (
    AGE,
    CHANGE_AGE,
    COUNT,
    DISTINCT,
    ENTITY,
    GAP,
    IN_WINDOW,
    LABEL_SUM,
    LAST_LABEL,
    LEAD,
    N_LANES,
    N_PREVIOUS,
    N_WINDOWS,
    NO_COLUMN,
    OTHER_ROLE,
    PAIR,
    PREVIOUS,
    RATING,
    RATIO,
    SHARE,
    STEP,
    Formulas,
)
from .table import KEY, NO_RECORD, TOUCHED, Table, copy_record, slot_of

N_EXACT = 8  # An entity has the times of so many events. Beyond them, a window's count is decayed.
MOST_COUNTED = 50.0  # A count that grew for ever would tell the age of the stream, and no more.
LARGEST = 1e30  # Numbers are clipped to this, so that float32 holds their sums.

# A record's times. A pair's end with `_LAST`, where an entity has N_EXACT of them, newest first.
# Then come those of its latest labelled event, of the latest with another label, and of its first.
_LAST = 2
_LABELLED, _CHANGED, _FIRST = range(_LAST + N_EXACT, _LAST + N_EXACT + 3)
PAIR_TIMES, ENTITY_TIMES = _LAST + 1, _FIRST + 1
# Its numbers. An entity's go on with a count of each key column's distinct values, and then with
# fields for each category and number.
_N, _N_LABELS, _USUAL = range(3)
PAIR_NUMBERS = _RECENT = _USUAL + N_LANES
_LAST_LABEL, _LABEL_SUM, _DECAYED = range(_RECENT + N_LANES, _RECENT + N_LANES + 3)
_DISTINCT = _DECAYED + N_WINDOWS
_VALUE, _MEAN, _SPREAD = range(_COLUMN_FIELDS := 3)

# The least rates of the running means. They are higher while few values have come.
_USUAL_RATE, _RECENT_RATE, _NUMBER_RATE, _PRIOR_RATE = 0.05, 0.3, 0.01, 1e-4
_RATING_RATE, _RATING_PRIOR = 0.04, 8  # A new rating is as firm as so many labels would make it.
_NONE, _SECOND = int(NO_INSTANT), 1e6

TOTALS = record(
    n_steps="i8",
    n_events="i8",
    n_labels="i8",
    n_classes="i8",  # That labels have shown so far; 0 for numbers.
    time="i8",  # Of the last event.
)


class Records(NamedTuple):
    entities: Table
    pairs: Table


class Memory(NamedTuple):
    """A record that `own` lacks is copied from `base`, which is only read."""

    totals: Array  # TOTALS (1,)
    priors: Array  # float64 (N_LANES,): the mean label of all entities
    own: Records
    base: Records
    places: Array  # int64 (subjects,): of the present step's records


class Steps(NamedTuple):
    """Events, and labels between them."""

    times: Array  # int64 (events,)
    cells: Array  # float64 (events, columns)
    are_past: Array  # bool (events,), or empty: those that must not see records of their own time
    label_times: Array  # Those of the labels' events, like the next.
    label_cells: Array
    labels: Array  # float64: numbers, or the codes of classes
    label_places: Array  # int64, rising: so many of these events come before each


def n_entity_numbers(formulas: Formulas, n_columns: int) -> int:
    return _DISTINCT + formulas.n_keys + _COLUMN_FIELDS * (n_columns - formulas.n_entities)


@inline
def _fields_of(formulas: Formulas, column: int) -> int:
    return _DISTINCT + formulas.n_keys + _COLUMN_FIELDS * (column - formulas.n_entities)


@inline
def _log_seconds(later: int, earlier: int) -> float:
    """The linear models take features as they are, and so suit a logarithm."""
    if earlier == _NONE:
        return np.nan
    return math.log1p(max(float(later) - float(earlier), 0.0) / _SECOND)


@inline
def _decay(later: int, earlier: int, window: int) -> float:
    return 0.0 if earlier == _NONE else math.exp(-max(float(later) - float(earlier), 0.0) / window)


@step
def _found(own: Table, base: Table, key: int, past: int, n_zeros: int) -> int:
    """A key's place in `own`. A record of the time `past`, or later, gives way to a fresh one."""
    slot = slot_of(own, key)
    if own.slots[slot] and past == _NONE:
        return int(own.slots[slot] - 1)
    known = base.slots[slot_of(base, key)] - 1
    if known != NO_RECORD and _NONE < past <= base.times[known, _LAST]:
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
        own.times[place, field] = _NONE
    for field in range(own.numbers.shape[1]):
        own.numbers[place, field] = 0.0 if field < n_zeros else np.nan
    own.times[place, KEY] = key
    return int(place)


@step
def _find(formulas: Formulas, memory: Memory, cells: Array, row: int, past: int) -> None:
    totals, n_zeros = memory.totals[0], _DISTINCT + formulas.n_keys
    totals.n_steps += 1
    for at in range(formulas.subjects.size):
        subject = formulas.subjects[at]
        first = cells[row, subject.first]
        second = 0.0 if subject.second == NO_COLUMN else cells[row, subject.second]
        memory.places[at] = NO_RECORD
        if first == first and second == second:
            key = one_way(subject.family, mixed(bits_of(first), bits_of(second)))
            if subject.role <= OTHER_ROLE:
                place = _found(memory.own.entities, memory.base.entities, key, past, n_zeros)
                memory.own.entities.times[place, TOUCHED] = totals.n_steps
            else:
                place = _found(memory.own.pairs, memory.base.pairs, key, past, n_zeros)
                memory.own.pairs.times[place, TOUCHED] = totals.n_steps
            memory.places[at] = place


@step
def _count(formulas: Formulas, memory: Memory, time: int) -> None:
    """Bring the decayed counts up to an event, and add that."""
    entities, longest = memory.own.entities, formulas.windows[N_WINDOWS - 1]
    for at in range(formulas.subjects.size):
        subject, place = formulas.subjects[at], memory.places[at]
        if place != NO_RECORD and subject.role == ENTITY:
            decay = 0.0
            for window in range(N_WINDOWS):
                decay = _decay(time, entities.times[place, _LAST], formulas.windows[window])
                count = entities.numbers[place, _DECAYED + window]
                entities.numbers[place, _DECAYED + window] = count * decay + 1
            for column in range(formulas.n_keys):
                entities.numbers[place, _DISTINCT + column] *= decay
        elif place != NO_RECORD and subject.role == PAIR:
            # A value counts as much as its last event does.
            gain = 1 - _decay(time, memory.own.pairs.times[place, _LAST], longest)
            entities.numbers[memory.places[subject.first], _DISTINCT + subject.second] += gain
            if subject.second < formulas.n_entities:
                entities.numbers[memory.places[subject.second], _DISTINCT + subject.first] += gain


@inline
def _has_lane(memory: Memory, table: Table, place: int, lane: int) -> bool:
    is_known = lane == 0 or lane + 1 < memory.totals[0].n_classes
    return bool(is_known and table.numbers[place, _N_LABELS] > 0)


@inline
def _of_any(memory: Memory, table: Table, place: int, feature: Any, time: int) -> float:
    if feature.measure == COUNT:
        return min(float(table.numbers[place, _N]), MOST_COUNTED)
    if feature.measure == GAP:
        return _log_seconds(time, table.times[place, _LAST])
    has_lane = _has_lane(memory, table, place, feature.detail)
    return float(table.numbers[place, _USUAL + feature.detail]) if has_lane else np.nan


@inline
def _in_window(table: Table, place: int, time: int, windows: Array, at: int) -> float:
    n = 1.0
    for back in range(N_EXACT):
        earlier = table.times[place, _LAST + back]
        n += abs(float(time) - float(earlier)) < windows[at]
    return n if n <= N_EXACT else max(n, float(table.numbers[place, _DECAYED + at]))


@inline
def _of_entity(formulas: Formulas, memory: Memory, place: int, feature: Any, time: int) -> float:
    table, measure, longest = memory.own.entities, feature.measure, formulas.windows[N_WINDOWS - 1]
    if measure == IN_WINDOW:
        return _in_window(table, place, time, formulas.windows, feature.detail)
    if measure == AGE:
        first = table.times[place, _FIRST]
        return _log_seconds(time, first if first == _NONE else max(first, time - longest))
    if not _has_lane(memory, table, place, feature.detail):
        return np.nan
    if measure == CHANGE_AGE:
        return _log_seconds(time, table.times[place, _CHANGED])
    if measure == LABEL_SUM:
        decay = _decay(time, table.times[place, _LABELLED], longest)
        return float(table.numbers[place, _LABEL_SUM] * decay)
    field = _LAST_LABEL if measure == LAST_LABEL else _RECENT + feature.detail
    return float(table.numbers[place, field])


@inline
def _clipped(number: float) -> float:
    return min(max(number, -LARGEST), LARGEST)


@inline
def _of_column(formulas: Formulas, numbers: Array, place: int, feature: Any, cell: float) -> float:
    measure, fields = feature.measure, _fields_of(formulas, feature.column)
    if measure == DISTINCT:
        return float(numbers[place, _DISTINCT + feature.column])
    if measure == PREVIOUS:
        return float(numbers[place, fields + feature.detail])
    value = np.float64(np.float32(_clipped(cell)))  # So that an equal one has a step of 0.
    mean, spread = numbers[place, fields + _MEAN], numbers[place, fields + _SPREAD]
    if measure == STEP:
        return float(value - numbers[place, fields + _VALUE])
    if measure == RATIO:
        return float(value / mean) if mean > 0 else np.nan
    return float((value - mean) / spread) if spread > 0 else np.nan


@inline
def _value(formulas: Formulas, memory: Memory, feature: Any, cell: float, time: int) -> float:
    """`cell` is that of the feature's column, if it has one."""
    entities, pairs = memory.own.entities, memory.own.pairs
    subject, place = formulas.subjects[feature.subject], memory.places[feature.subject]
    if place == NO_RECORD or cell != cell:
        return np.nan
    if feature.column != NO_COLUMN:
        return _of_column(formulas, entities.numbers, place, feature, cell)
    if feature.measure > LEAD:
        return _of_entity(formulas, memory, place, feature, time)
    if feature.measure == LEAD:
        other = memory.places[feature.detail]
        if other == NO_RECORD:
            return np.nan
        return float(pairs.numbers[place, _USUAL] - pairs.numbers[other, _USUAL])
    if subject.role <= OTHER_ROLE:
        return _of_any(memory, entities, place, feature, time)
    if feature.measure != SHARE:
        return _of_any(memory, pairs, place, feature, time)
    n_events = entities.numbers[memory.places[subject.first], _N]
    return min(float(pairs.numbers[place, _N] / n_events), 1.0) if n_events else np.nan


@step
def _measure(
    formulas: Formulas, memory: Memory, cells: Array, row: int, time: int, out: Array
) -> None:
    is_blank = memory.totals[0].n_events < formulas.n_blank
    for at in range(formulas.features.size):
        feature = formulas.features[at]
        cell = 0.0 if feature.column == NO_COLUMN else cells[row, feature.column]
        value = np.nan if is_blank else _value(formulas, memory, feature, cell, time)
        out[row, at] = value if value != value else _clipped(value)


@inline
def _add_category(numbers: Array, place: int, fields: int, cell: float) -> None:
    for back in range(N_PREVIOUS - 1, 0, -1):
        numbers[place, fields + back] = numbers[place, fields + back - 1]
    numbers[place, fields] = cell


@inline
def _add_number(numbers: Array, place: int, fields: int, cell: float) -> None:
    numbers[place, fields + _VALUE] = _clipped(cell)
    value, mean = np.float64(numbers[place, fields + _VALUE]), numbers[place, fields + _MEAN]
    if mean != mean:
        numbers[place, fields + _MEAN], numbers[place, fields + _SPREAD] = value, 0
        return
    n_earlier, spread = np.float64(numbers[place, _N]), numbers[place, fields + _SPREAD]
    numbers[place, fields + _MEAN] += max(1 / (n_earlier + 1), _NUMBER_RATE) * (value - mean)
    rate = max(1 / max(n_earlier, 1), _NUMBER_RATE)
    numbers[place, fields + _SPREAD] += rate * (abs(value - mean) - spread)


@step
def _add_event(formulas: Formulas, memory: Memory, cells: Array, row: int, time: int) -> None:
    entities, pairs = memory.own.entities, memory.own.pairs
    for at in range(formulas.subjects.size):
        role, place = formulas.subjects[at].role, memory.places[at]
        if place != NO_RECORD and (role == PAIR or role == RATING):  # noqa: SIM109
            pairs.times[place, _LAST] = time
            pairs.numbers[place, _N] += 1
        if place == NO_RECORD or role != ENTITY:
            continue
        for column in range(formulas.n_entities, cells.shape[1]):
            cell, fields = cells[row, column], _fields_of(formulas, column)
            if cell == cell and column < formulas.n_keys:
                _add_category(entities.numbers, place, fields, cell)
            elif cell == cell:
                _add_number(entities.numbers, place, fields, cell)
        for back in range(N_EXACT - 1, 0, -1):
            entities.times[place, _LAST + back] = entities.times[place, _LAST + back - 1]
        if not entities.numbers[place, _N]:
            entities.times[place, _FIRST] = time
        entities.times[place, _LAST] = time
        entities.numbers[place, _N] += 1


@inline
def _in_lane(memory: Memory, label: float, lane: int) -> float:
    if memory.totals[0].n_classes:
        return 1.0 if label == lane + 1 else 0.0
    return 0.0 if lane else label


@inline
def _label_any(memory: Memory, table: Table, place: int, label: float) -> None:
    n_labels = table.numbers[place, _N_LABELS]
    rate = max(1 / (n_labels + 2), _USUAL_RATE)  # The prior counts as one label.
    for lane in range(N_LANES):
        usual = table.numbers[place, _USUAL + lane] if n_labels else memory.priors[lane]
        table.numbers[place, _USUAL + lane] = usual + rate * (_in_lane(memory, label, lane) - usual)
    table.numbers[place, _N_LABELS] += 1


@inline
def _label_entity(memory: Memory, place: int, label: float, time: int, window: int) -> None:
    table = memory.own.entities
    rate = _RECENT_RATE if table.numbers[place, _N_LABELS] else 1.0
    for lane in range(N_LANES):
        recent = table.numbers[place, _RECENT + lane]
        table.numbers[place, _RECENT + lane] += rate * (_in_lane(memory, label, lane) - recent)
    last = table.times[place, _LABELLED]
    if table.numbers[place, _LAST_LABEL] != np.float32(label):
        table.times[place, _CHANGED] = max(table.times[place, _CHANGED], min(last, time))
    if time >= last:
        table.times[place, _LABELLED], table.numbers[place, _LAST_LABEL] = time, label
    earlier = table.numbers[place, _LABEL_SUM] * _decay(time, last, window)
    own = _in_lane(memory, label, 0) * (_decay(last, time, window) if last > time else 1.0)
    table.numbers[place, _LABEL_SUM] = earlier + own
    _label_any(memory, table, place, label)


@inline
def _rate(memory: Memory, first: int, second: int, label: float) -> None:
    """Elo's update, with a linear model of the label."""
    numbers = memory.own.pairs.numbers
    lead = numbers[first, _USUAL] - numbers[second, _USUAL]
    error = _in_lane(memory, label, 0) - memory.priors[0] - lead
    for place, change in ((first, error), (second, -error)):
        rate = max(1 / (numbers[place, _N_LABELS] + _RATING_PRIOR), _RATING_RATE)
        numbers[place, _USUAL] += rate * change
        numbers[place, _N_LABELS] += 1


@step
def _add_label(formulas: Formulas, memory: Memory, label: float, time: int) -> None:
    totals = memory.totals[0]
    totals.n_labels += 1
    if totals.n_classes:
        totals.n_classes = max(totals.n_classes, int(label) + 1)
    for lane in range(N_LANES):
        rate = max(1 / totals.n_labels, _PRIOR_RATE)
        memory.priors[lane] += rate * (_in_lane(memory, label, lane) - memory.priors[lane])
    rated = NO_RECORD
    for at in range(formulas.subjects.size):
        role, place = formulas.subjects[at].role, memory.places[at]
        if place != NO_RECORD and role == ENTITY:
            _label_entity(memory, place, label, time, formulas.windows[N_WINDOWS - 1])
        elif place != NO_RECORD and role == PAIR:
            _label_any(memory, memory.own.pairs, place, label)
        elif place != NO_RECORD and role == RATING:
            if rated != NO_RECORD:
                _rate(memory, rated, place, label)
            rated = place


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
            time = totals.time if steps.label_times[at] == _NONE else steps.label_times[at]
            _find(formulas, memory, steps.label_cells, at, _NONE)
            _add_label(formulas, memory, steps.labels[at], time)
            done[1] += 1
            continue
        time = totals.time if steps.times[row] == _NONE else steps.times[row]
        is_past = steps.are_past.size > 0 and steps.are_past[row]
        _find(formulas, memory, steps.cells, row, time if is_past else _NONE)
        _count(formulas, memory, time)
        _measure(formulas, memory, steps.cells, row, time, out)
        _add_event(formulas, memory, steps.cells, row, time)
        totals.n_events += 1
        totals.time = time
        done[0] += 1
    return True
