"""The clock of a log: how far time has surely come, when rows are late or their times are absurd.

The *watermark* is the latest time so far, less the most by which recent rows were late. A row may
see the labels from before the watermark, and no others.

A row that is ahead of the clock keeps its own time, since waiting too long loses nothing. Once that
time has proved absurd, a later row *redates* it: it is then taken to be no later than that row.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._compile import inline, kernel
from ...streams.rows import NO_INSTANT
from ...support import Array, record, require

_MOST_LATENESS = 86_400 * 10**6  # A row that is later still is taken as of the watermark.

_NONE = int(NO_INSTANT)
_BLOCK_ROWS = 1000  # Lateness is remembered for one or two such blocks.
# A jump of over a day, and of so many times the largest gap so far, is doubted for so many rows.
_JUMP_GAPS, _DOUBTED_ROWS = 4, 10
_MOST_ROWS_BEHIND = 1000  # After so many in a row, the clock is set back.
_LEAST_STRETCH = 100  # If it had been believed for so many, the rows are not in order.
_MOST_REDATED = 2**31 - 1

# Rows count from 1.
_STATE = record(
    latest="i8",
    watermark="i8",
    highest="i8",  # The latest time of any long stretch before the clock was set back.
    largest_gap="i8",
    slack="i8",
    next_slack="i8",
    n_rows="i8",
    n_believed="i8",  # Rows since the clock last jumped or was set back.
    jump_start="i8",  # The first row of its last jump.
    n_ahead="i8",  # The latest rows that were all far ahead of the clock,
    n_behind="i8",  # or all far behind it.
    # A doubt begins with a row that is far ahead, and ends with a jump or when enough others come.
    doubt_start="i8",
    doubted_time="i8",
    n_doubted="i8",
    n_against="i8",
    # A dispute begins when the clock is set back, which a backfill does too. The rows since the
    # last jump were absurd only if it stays back for longer than they lasted.
    dispute_start="i8",
    dispute_end="i8",
    disputed_time="i8",
    n_untimed="i8",
    n_out_of_order="i8",
)


class Timed(NamedTuple):
    times: Array  # The clock's stands in for one that is missing or far behind.
    watermarks: Array  # NO_INSTANT until a row has had a time.
    n_redated: Array  # int32: so many rows just before this one are no later than it


class EventClock(NamedTuple):
    state: Array  # _STATE (1,)

    @staticmethod
    def new() -> "EventClock":
        state = np.zeros(1, _STATE)
        state["latest"] = state["watermark"] = state["highest"] = NO_INSTANT
        state["jump_start"] = 1
        return EventClock(state)

    @property
    def watermark(self) -> int:
        return int(self.state["watermark"][0])

    def advance(self, instants: Array) -> Timed:
        n = instants.size
        timed = Timed(np.array(instants, np.int64), np.empty(n, np.int64), np.zeros(n, np.int32))
        _advance(self.state, *timed)
        return timed

    def counts(self) -> dict[str, int]:
        """The rows whose own time was not used."""
        own = self.state[0]
        return {
            "untimed": int(own["n_untimed"]),
            "out_of_order": int(own["n_out_of_order"] + own["n_doubted"]),
        }

    def validate(self) -> None:
        require(self.state.size == 1, "the clock")


@inline
def _set_back(state: Any, time: int) -> None:
    if state.n_believed >= _LEAST_STRETCH:
        state.highest = max(state.highest, state.latest)
    if not state.dispute_start:
        state.dispute_start, state.disputed_time = state.jump_start, state.latest
        state.dispute_end = state.n_rows + state.n_believed + _LEAST_STRETCH
    state.latest = state.watermark = time
    state.n_believed = state.n_behind = state.largest_gap = 0


@inline
def _believes(state: Any, time: int) -> bool:
    is_ahead = time - state.latest > max(_MOST_LATENESS, _JUMP_GAPS * state.largest_gap)
    is_behind = state.latest - time > _MOST_LATENESS
    state.n_ahead = state.n_ahead + 1 if is_ahead else 0
    state.n_behind = state.n_behind + 1 if is_behind else 0
    if state.n_behind >= min(max(state.n_believed, _DOUBTED_ROWS), _MOST_ROWS_BEHIND):
        _set_back(state, time)
    elif is_behind:
        state.n_out_of_order += 1
        return False
    elif is_ahead and state.n_ahead < _DOUBTED_ROWS:
        state.doubt_start, state.doubted_time = state.doubt_start or state.n_rows, time
        state.n_doubted += 1
        return False
    elif is_ahead:
        state.jump_start = state.doubt_start
        state.n_believed = state.n_ahead = state.doubt_start = state.n_doubted = state.n_against = 0
    state.n_believed += 1
    state.n_against += state.doubt_start > 0
    return True


@inline
def _first_redated(state: Any) -> int:
    """Settle a doubt or a dispute, at a row that has the latest time."""
    first: int = state.n_rows
    if state.n_against >= _DOUBTED_ROWS:
        first = state.doubt_start
        state.n_out_of_order += state.n_doubted
        state.doubt_start = state.n_doubted = state.n_against = 0
    if state.dispute_start and state.latest > state.disputed_time:
        state.dispute_start = 0
    elif state.dispute_start and state.n_rows >= state.dispute_end:
        first, state.dispute_start = min(first, state.dispute_start), 0
    return first


@kernel
def _advance(states: Array, times: Array, watermarks: Array, n_redated: Array) -> None:
    state = states[0]
    for row in range(times.size):
        time = times[row]
        state.n_rows += 1
        if state.n_rows % _BLOCK_ROWS == 0:
            state.slack, state.next_slack = state.next_slack, 0
        first = state.n_rows
        if state.latest == _NONE != time:
            state.latest, first = time, 1
        if time == _NONE:
            state.n_untimed += 1
            times[row] = state.doubted_time if state.n_ahead else state.watermark
        elif _believes(state, time):
            state.largest_gap = min(max(state.largest_gap, time - state.latest), 2**58)
            state.latest = max(state.latest, time)
            state.next_slack = max(state.next_slack, state.latest - time)
            state.slack = max(state.slack, state.next_slack)
            state.n_out_of_order += time < state.watermark or time + _MOST_LATENESS < state.highest
            state.watermark = max(state.watermark, state.latest - state.slack)
            if time == state.latest:
                first = min(first, _first_redated(state))
        elif not state.n_ahead:
            times[row] = state.watermark
        watermarks[row], n_redated[row] = state.watermark, min(state.n_rows - first, _MOST_REDATED)
