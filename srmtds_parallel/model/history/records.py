"""What a subject's record holds, and where."""

import math
from typing import NamedTuple

from ..._compile import inline
from ...streams.rows import NO_INSTANT
from ...support import Array, record
from .recipe import N_LANES, N_WINDOWS, Formulas
from .table import Table

N_EXACT = 8  # An entity has the times of so many events. Beyond them, a window's count is decayed.
RECENT_RATE = 0.3  # Of the means that follow an entity's latest labels and numbers.
LARGEST = 1e30  # Numbers are clipped to this, so that float32 holds their sums.

# A record's times. A pair's end with `LAST_AT`, where an entity has N_EXACT of them, newest first.
# Then come those of its latest labelled event, of the latest with another label, and of its first.
LAST_AT = 2
LABELLED_AT, CHANGED_AT, FIRST_AT = range(LAST_AT + N_EXACT, LAST_AT + N_EXACT + 3)
PAIR_TIMES, ENTITY_TIMES = LAST_AT + 1, FIRST_AT + 1
# Its numbers. An entity's go on with a count of each key column's distinct values, and then with
# fields for each category and number.
N_EVENTS, N_LABELS, USUAL = range(3)
PAIR_NUMBERS = RECENT = USUAL + N_LANES
LABEL, LABELS_DECAYED, DECAYED = range(RECENT + N_LANES, RECENT + N_LANES + 3)
N_DISTINCT = DECAYED + N_WINDOWS
VALUE, MEAN, SPREAD, RECENT_MEAN = range(_COLUMN_FIELDS := 4)

NEVER = int(NO_INSTANT)
# What labels change: the totals; and of entities and then pairs, the times and the numbers, each
# with its value in a new record.
LABEL_TOTALS = ("n_labels", "n_classes", "labelled_time")
LABEL_FIELDS = (
    ({LABELLED_AT: NEVER, CHANGED_AT: NEVER}, dict.fromkeys(range(N_LABELS, DECAYED), 0.0)),
    (dict[int, int](), dict.fromkeys(range(N_LABELS, PAIR_NUMBERS), 0.0)),
)
ABSURDLY_AHEAD = 300 * 86_400 * 10**6  # A record's time that is so far ahead has a wrong year.

TOTALS = record(
    n_steps="i8",
    n_events="i8",
    n_labels="i8",
    n_classes="i8",  # That labels have shown so far; 0 for numbers.
    n_diverted="i8",  # Records that questions could not use, since those had later events.
    time="i8",  # Of the last event that had one.
    labelled_time="i8",  # Of the latest that has a label.
)


# A step's use of one subject's record. Entities need a pair's events too, and other threads may
# have those entities. So a pair's events are counted when it is found, and this has them as before.
VISIT = record(key="i8", place="i8", last_at="i8", n_events="f4", is_own="?")


class Records(NamedTuple):
    entities: Table
    pairs: Table


class Memory(NamedTuple):
    """A record that `own` lacks is copied from `base`, which is only read."""

    totals: Array  # TOTALS (1,)
    priors: Array  # float64 (N_LANES,): the mean label of all entities
    own: Records
    base: Records
    present: Array  # VISIT (subjects,): of the present step, as far as this thread has them


def n_entity_numbers(formulas: Formulas, n_columns: int) -> int:
    return N_DISTINCT + formulas.n_keys + _COLUMN_FIELDS * (n_columns - formulas.n_entities)


@inline
def fields_of(formulas: Formulas, column: int) -> int:
    return N_DISTINCT + formulas.n_keys + _COLUMN_FIELDS * (column - formulas.n_entities)


@inline
def decay_of(later: int, earlier: int, window: int) -> float:
    return 0.0 if earlier == NEVER else math.exp(-max(float(later) - float(earlier), 0.0) / window)


@inline
def clipped(number: float) -> float:
    return min(max(number, -LARGEST), LARGEST)
