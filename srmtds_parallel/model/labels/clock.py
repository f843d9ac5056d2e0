"""The clock of a log: how far time has surely come, when rows are late or their times are absurd.

The *watermark* is the latest time so far, less the most by which recent rows were late. A row may
see the labels from before the watermark, and no others.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, kernel
from ...streams.rows import NO_INSTANT
from ...support import Array, record, require

MOST_LATENESS = 86_400 * 10**6  # A row that is later still is taken as of the watermark.

_NONE = int(NO_INSTANT)
_BLOCK_ROWS = 1000  # Lateness is remembered for one or two such blocks.
# A jump of over a day, and of so many times the largest gap so far, is doubted for so many rows.
_JUMP_GAPS, DOUBTED_ROWS = 4, 10
_MOST_ROWS_BEHIND = 1000  # After so many in a row, it is the clock that was wrong.
_LEAST_STRETCH = 100  # If it had been believed for so many, the rows are not in order.

_STATE = record(
    latest="i8",
    watermark="i8",
    highest="i8",  # The latest time of any long stretch before the clock was set back.
    largest_gap="i8",
    slack="i8",
    next_slack="i8",
    n_rows="i8",
    n_believed="i8",  # Rows since the clock last jumped.
    n_ahead="i8",  # The latest rows that were all far ahead of the clock,
    n_behind="i8",  # or all far behind it.
    n_untimed="i8",
    n_out_of_order="i8",
    n_doubted="i8",
)


class Timed(NamedTuple):
    times: Array  # As they are believed: the watermark stands in for any other.
    watermarks: Array  # NO_INSTANT until a row has had a time.
    jumps: Array  # bool: the row ends a doubt, so the doubted rows just before belong at its time


class EventClock(NamedTuple):
    state: Array  # _STATE (1,)

    @staticmethod
    def new() -> "EventClock":
        state = np.zeros(1, _STATE)
        state["latest"] = state["watermark"] = state["highest"] = NO_INSTANT
        return EventClock(state)

    @property
    def watermark(self) -> int:
        return int(self.state["watermark"][0])

    def advance(self, instants: Array) -> Timed:
        n = instants.size
        timed = Timed(np.array(instants, np.int64), np.empty(n, np.int64), np.zeros(n, np.bool_))
        _advance(self.state, *timed)
        return timed

    def counts(self) -> dict[str, int]:
        """The rows whose own time was not used."""
        own = self.state[0]
        n_doubted = int(own["n_doubted"] + own["n_ahead"])
        return {
            "untimed": int(own["n_untimed"]),
            "out_of_order": int(own["n_out_of_order"]) + n_doubted,
        }

    def validate(self) -> None:
        require(self.state.size == 1, "the clock")


@inline
def _believes(state: Any, time: int) -> bool:
    if state.latest == _NONE:
        state.latest = time
    is_ahead = time - state.latest > max(MOST_LATENESS, _JUMP_GAPS * state.largest_gap)
    is_behind = state.latest - time > MOST_LATENESS
    state.n_doubted += 0 if is_ahead else state.n_ahead
    state.n_ahead = state.n_ahead + 1 if is_ahead else 0
    state.n_behind = state.n_behind + 1 if is_behind else 0
    if state.n_behind >= min(max(state.n_believed, DOUBTED_ROWS), _MOST_ROWS_BEHIND):
        if state.n_believed >= _LEAST_STRETCH:
            state.highest = max(state.highest, state.latest)
        state.latest = state.watermark = time
        state.n_believed = state.n_behind = state.largest_gap = 0
    elif is_behind:
        state.n_out_of_order += 1
        return False
    elif is_ahead and state.n_ahead < DOUBTED_ROWS:
        return False
    elif is_ahead:
        state.n_believed = state.n_ahead = 0
    state.n_believed += 1
    return True


@kernel
def _advance(states: Array, times: Array, watermarks: Array, jumps: Array) -> None:
    state = states[0]
    for row in range(times.size):
        time = times[row]
        state.n_rows += 1
        if state.n_rows % _BLOCK_ROWS == 0:
            state.slack, state.next_slack = state.next_slack, 0
        state.n_untimed += time == _NONE
        is_last_doubt, n_doubted = state.n_ahead == DOUBTED_ROWS - 1, state.n_doubted
        if time != _NONE and _believes(state, time):
            jumps[row] = is_last_doubt and state.n_doubted == n_doubted
            state.largest_gap = min(max(state.largest_gap, time - state.latest), 2**58)
            state.latest = max(state.latest, time)
            state.next_slack = max(state.next_slack, state.latest - time)
            state.slack = max(state.slack, state.next_slack)
            state.n_out_of_order += time < state.watermark or time + MOST_LATENESS < state.highest
            state.watermark = max(state.watermark, state.latest - state.slack)
        else:
            times[row] = state.watermark
        watermarks[row] = state.watermark
