"""Adding an event, or a label, to its subjects' records."""

import numpy as np

from ..._compile import inline, step
from ...support import Array
from .recipe import (
    ENTITY,
    N_LANES,
    N_PREVIOUS,
    N_WINDOWS,
    PAIR,
    RATING,
    Formulas,
)
from .records import (
    ABSURDLY_AHEAD,
    CHANGED_AT,
    DECAYED,
    FIRST_AT,
    LABEL,
    LABELLED_AT,
    LABELS_DECAYED,
    LAST_AT,
    MEAN,
    N_DISTINCT,
    N_EVENTS,
    N_EXACT,
    N_LABELS,
    NEVER,
    RECENT,
    RECENT_MEAN,
    RECENT_RATE,
    SPREAD,
    USUAL,
    VALUE,
    Memory,
    clipped,
    decay_of,
    fields_of,
)
from .table import NO_RECORD, Table

# The least rates of the running means. They are higher while few values have come.
_USUAL_RATE, _NUMBER_RATE, _PRIOR_RATE = 0.05, 0.01, 1e-4
_RATING_RATE, _RATING_PRIOR = 0.04, 8  # A new rating is as firm as so many labels would make it.


@inline
def _own_place(memory: Memory, subject: int) -> int:
    return int(memory.present[subject].place if memory.present[subject].is_own else NO_RECORD)


@step
def count_event(formulas: Formulas, memory: Memory, time: int) -> None:
    """Bring the decayed counts up to an event, and add that."""
    entities, longest = memory.own.entities, formulas.windows[N_WINDOWS - 1]
    n = formulas.n_entities
    for at in range(formulas.subjects.size):
        subject, visit = formulas.subjects[at], memory.present[at]
        place = _own_place(memory, at)
        if place != NO_RECORD and subject.role == ENTITY:
            decay = 0.0
            for window in range(N_WINDOWS):
                decay = decay_of(time, entities.times[place, LAST_AT], formulas.windows[window])
                count = entities.numbers[place, DECAYED + window]
                entities.numbers[place, DECAYED + window] = count * decay + 1
            for column in range(formulas.n_keys):
                entities.numbers[place, N_DISTINCT + column] *= decay
        elif visit.place != NO_RECORD and subject.role == PAIR:
            # A value counts as much as its last event does.
            gain = 1 - decay_of(time, visit.last_at, longest)
            first = _own_place(memory, subject.first)
            if first != NO_RECORD:
                entities.numbers[first, N_DISTINCT + subject.second] += gain
            second = _own_place(memory, subject.second) if subject.second < n else NO_RECORD
            if second != NO_RECORD:
                entities.numbers[second, N_DISTINCT + subject.first] += gain


@inline
def _add_category(numbers: Array, place: int, fields: int, cell: float) -> None:
    for back in range(N_PREVIOUS - 1, 0, -1):
        numbers[place, fields + back] = numbers[place, fields + back - 1]
    numbers[place, fields] = cell


@inline
def _add_number(numbers: Array, place: int, fields: int, cell: float) -> None:
    numbers[place, fields + VALUE] = clipped(cell)
    value, mean = np.float64(numbers[place, fields + VALUE]), numbers[place, fields + MEAN]
    if mean != mean:
        numbers[place, fields + MEAN], numbers[place, fields + SPREAD] = value, 0
        numbers[place, fields + RECENT_MEAN] = value
        return
    recent = numbers[place, fields + RECENT_MEAN]
    numbers[place, fields + RECENT_MEAN] += RECENT_RATE * (value - recent)
    n_earlier, spread = np.float64(numbers[place, N_EVENTS]), numbers[place, fields + SPREAD]
    numbers[place, fields + MEAN] += max(1 / (n_earlier + 1), _NUMBER_RATE) * (value - mean)
    rate = max(1 / max(n_earlier, 1), _NUMBER_RATE)
    numbers[place, fields + SPREAD] += rate * (abs(value - mean) - spread)


@step
def add_event(formulas: Formulas, memory: Memory, cells: Array, row: int, time: int) -> None:
    """Add an event to its entities. See VISIT for its pairs."""
    entities = memory.own.entities
    for at in range(formulas.n_entities):
        place = _own_place(memory, at)
        if place == NO_RECORD:
            continue
        for column in range(formulas.n_entities, cells.shape[1]):
            cell, fields = cells[row, column], fields_of(formulas, column)
            if cell == cell and column < formulas.n_keys:
                _add_category(entities.numbers, place, fields, cell)
            elif cell == cell:
                _add_number(entities.numbers, place, fields, cell)
        entities.numbers[place, N_EVENTS] += 1
        if time != NEVER:
            for back in range(N_EXACT - 1, 0, -1):
                entities.times[place, LAST_AT + back] = entities.times[place, LAST_AT + back - 1]
            first = entities.times[place, FIRST_AT]
            entities.times[place, FIRST_AT] = time if first == NEVER else min(first, time)
            entities.times[place, LAST_AT] = time


@inline
def _in_lane(memory: Memory, label: float, lane: int) -> float:
    if memory.totals[0].n_classes:
        return 1.0 if label == lane + 1 else 0.0
    return 0.0 if lane else label


@inline
def _label_any(memory: Memory, table: Table, place: int, label: float) -> None:
    n_labels = table.numbers[place, N_LABELS]
    rate = max(1 / (n_labels + 2), _USUAL_RATE)  # The prior counts as one label.
    for lane in range(N_LANES):
        usual = table.numbers[place, USUAL + lane] if n_labels else memory.priors[lane]
        table.numbers[place, USUAL + lane] = usual + rate * (_in_lane(memory, label, lane) - usual)
    table.numbers[place, N_LABELS] += 1


@inline
def _label_entity(memory: Memory, place: int, label: float, time: int, window: int) -> None:
    table = memory.own.entities
    rate = RECENT_RATE if table.numbers[place, N_LABELS] else 1.0
    for lane in range(N_LANES):
        recent = table.numbers[place, RECENT + lane]
        table.numbers[place, RECENT + lane] += rate * (_in_lane(memory, label, lane) - recent)
    for field in range(LABELLED_AT, CHANGED_AT + 1):
        if table.times[place, field] > max(time, memory.totals[0].time) + ABSURDLY_AHEAD:
            table.times[place, field] = time
    last = table.times[place, LABELLED_AT]
    if table.numbers[place, LABEL] != np.float32(label):
        table.times[place, CHANGED_AT] = max(table.times[place, CHANGED_AT], min(last, time))
    if time >= last:
        table.times[place, LABELLED_AT], table.numbers[place, LABEL] = time, label
    earlier = table.numbers[place, LABELS_DECAYED] * decay_of(time, last, window)
    own = _in_lane(memory, label, 0) * (decay_of(last, time, window) if last > time else 1.0)
    table.numbers[place, LABELS_DECAYED] = earlier + own
    _label_any(memory, table, place, label)


@inline
def _rate(memory: Memory, first: int, second: int, label: float) -> None:
    """Elo's update, with a linear model of the label."""
    numbers = memory.own.pairs.numbers
    lead = numbers[first, USUAL] - numbers[second, USUAL]
    error = _in_lane(memory, label, 0) - memory.priors[0] - lead
    for place, change in ((first, error), (second, -error)):
        rate = max(1 / (numbers[place, N_LABELS] + _RATING_PRIOR), _RATING_RATE)
        numbers[place, USUAL] += rate * change
        numbers[place, N_LABELS] += 1


@step
def add_label(formulas: Formulas, memory: Memory, label: float, time: int) -> None:
    totals = memory.totals[0]
    totals.labelled_time = max(totals.labelled_time, time) if totals.n_labels else time
    totals.n_labels += 1
    if totals.n_classes:
        totals.n_classes = max(totals.n_classes, int(label) + 1)
    for lane in range(N_LANES):
        rate = max(1 / totals.n_labels, _PRIOR_RATE)
        memory.priors[lane] += rate * (_in_lane(memory, label, lane) - memory.priors[lane])
    rated = NO_RECORD
    for at in range(formulas.subjects.size):
        role, place = formulas.subjects[at].role, _own_place(memory, at)
        if place != NO_RECORD and role == ENTITY:
            _label_entity(memory, place, label, time, formulas.windows[N_WINDOWS - 1])
        elif place != NO_RECORD and role == PAIR:
            _label_any(memory, memory.own.pairs, place, label)
        elif place != NO_RECORD and role == RATING:
            if rated != NO_RECORD:
                _rate(memory, rated, place, label)
            rated = place
