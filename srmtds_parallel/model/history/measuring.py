"""An event's features, from its subjects' records. Counts in a window include the event itself."""

import math
from typing import Any

import numpy as np

from ..._compile import inline, step
from ...support import Array
from .recipe import (
    AGE,
    CHANGE_AGE,
    COUNT,
    DISTINCT,
    GAP,
    IN_WINDOW,
    LABEL_SUM,
    LAST_LABEL,
    LEAD,
    N_WINDOWS,
    NO_COLUMN,
    OTHER_ROLE,
    PREVIOUS,
    RATIO,
    SHARE,
    SHIFT,
    STEP,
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

MOST_COUNTED = 50.0  # A count that grew for ever would tell the age of the stream, and no more.
# As for 15 years. Trees that had never met a missing gap would take it for the shortest.
NO_GAP = 20.0
_SECOND = 1e6


@inline
def _log_seconds(later: int, earlier: int) -> float:
    """The linear models take features as they are, and so suit a logarithm."""
    if earlier == NEVER or later == NEVER or earlier - ABSURDLY_AHEAD > later:
        return np.nan
    return math.log1p(max(float(later) - float(earlier), 0.0) / _SECOND)


@inline
def _has_lane(memory: Memory, table: Table, place: int, lane: int) -> bool:
    is_known = lane == 0 or lane + 1 < memory.totals[0].n_classes
    return bool(is_known and table.numbers[place, N_LABELS] > 0)


@inline
def _of_any(memory: Memory, table: Table, visit: Any, feature: Any, time: int) -> float:
    if feature.measure == COUNT:
        return min(float(visit.n_events), MOST_COUNTED)
    if feature.measure == GAP:
        gap = _log_seconds(time, visit.last_at)
        return gap if gap == gap else NO_GAP
    has_lane = _has_lane(memory, table, visit.place, feature.detail)
    return float(table.numbers[visit.place, USUAL + feature.detail]) if has_lane else np.nan


@inline
def _in_window(table: Table, place: int, time: int, windows: Array, at: int) -> float:
    n = 1.0
    for back in range(N_EXACT):
        earlier = table.times[place, LAST_AT + back]
        n += abs(float(time) - float(earlier)) < windows[at]
    return n if n <= N_EXACT else max(n, float(table.numbers[place, DECAYED + at]))


@inline
def _of_entity(formulas: Formulas, memory: Memory, place: int, feature: Any, time: int) -> float:
    table, measure, longest = memory.own.entities, feature.measure, formulas.windows[N_WINDOWS - 1]
    if measure == IN_WINDOW and time == NEVER:
        return 1.0
    if measure == IN_WINDOW:
        return _in_window(table, place, time, formulas.windows, feature.detail)
    if measure == AGE:
        age = _log_seconds(time, table.times[place, FIRST_AT])
        return age if age != age else min(age, _log_seconds(longest, 0))
    if not _has_lane(memory, table, place, feature.detail):
        return np.nan
    if measure == CHANGE_AGE:
        return _log_seconds(time, table.times[place, CHANGED_AT])
    if measure == LABEL_SUM:
        decay = decay_of(memory.totals[0].time, table.times[place, LABELLED_AT], longest)
        return float(table.numbers[place, LABELS_DECAYED] * decay)
    field = LABEL if measure == LAST_LABEL else RECENT + feature.detail
    return float(table.numbers[place, field])


@inline
def _of_column(formulas: Formulas, numbers: Array, place: int, feature: Any, cell: float) -> float:
    measure, fields = feature.measure, fields_of(formulas, feature.column)
    if measure == DISTINCT:
        return float(numbers[place, N_DISTINCT + feature.column])
    if measure == PREVIOUS:
        return float(numbers[place, fields + feature.detail])
    value = np.float64(np.float32(clipped(cell)))  # So that an equal one has a step of 0.
    mean, spread = numbers[place, fields + MEAN], numbers[place, fields + SPREAD]
    if measure == STEP:
        return float(value - numbers[place, fields + VALUE])
    if measure == RATIO:
        return float(value / mean) if mean > 0 else np.nan
    if measure == SHIFT:
        recent = numbers[place, fields + RECENT_MEAN]
        value = recent + RECENT_RATE * (value - recent)
    return float((value - mean) / spread) if spread > 0 else np.nan


@inline
def _value(formulas: Formulas, memory: Memory, feature: Any, cell: float, time: int) -> float:
    """`cell` is that of the feature's column, if it has one."""
    entities, pairs = memory.own.entities, memory.own.pairs
    subject, visit = formulas.subjects[feature.subject], memory.present[feature.subject]
    place = visit.place
    if place == NO_RECORD or cell != cell:
        return np.nan
    if feature.column != NO_COLUMN:
        return _of_column(formulas, entities.numbers, place, feature, cell)
    if feature.measure > LEAD:
        return _of_entity(formulas, memory, place, feature, time)
    if feature.measure == LEAD:
        other = memory.present[feature.detail].place
        if other == NO_RECORD:
            return np.nan
        return float(pairs.numbers[place, USUAL] - pairs.numbers[other, USUAL])
    if subject.role <= OTHER_ROLE:
        return _of_any(memory, entities, visit, feature, time)
    if feature.measure != SHARE:
        return _of_any(memory, pairs, visit, feature, time)
    n_events = entities.numbers[memory.present[subject.first].place, N_EVENTS]
    return min(float(visit.n_events / n_events), 1.0) if n_events else np.nan


@step
def measure_event(
    formulas: Formulas, memory: Memory, cells: Array, row: int, time: int, out: Array
) -> None:
    is_blank = memory.totals[0].n_events < formulas.n_blank
    for at in range(formulas.features.size):
        feature = formulas.features[at]
        owner = (
            formulas.subjects[feature.subject].first
            if feature.measure == SHARE
            else feature.subject
        )
        if not memory.present[owner].is_own:
            continue
        cell = 0.0 if feature.column == NO_COLUMN else cells[row, feature.column]
        value = np.nan if is_blank else _value(formulas, memory, feature, cell, time)
        out[row, at] = value if value != value else clipped(value)
