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
# A *jump* is a move of over a day, and of so many times the largest gap so far, or of nearly a
# year. It is doubted for so many rows.
_JUMP_GAPS, _NEARLY_A_YEAR, _DOUBTED_ROWS = 4, 300 * _MOST_LATENESS, 10
_WEEK = 7 * _MOST_LATENESS
_MOST_ROWS_BEHIND = 1000  # After so many in a row, the clock is set back.
_LEAST_STRETCH = 100  # A time that has been believed for so many rows is not likely absurd.
_MOST_COUNTED = 2**31 - 1

# Rows count from 1.
_STATE = record(
    latest="i8",
    watermark="i8",
    highest="i8",  # The latest time of any long stretch before the clock was set back.
    largest_gap="i8",
    last_gap="i8",
    slack="i8",
    next_slack="i8",
    n_rows="i8",
    n_alike="i8",  # The rows that have had the latest time.
    n_believed="i8",  # Rows since the clock last jumped or was set back.
    # Its last jump of over a week: the first row that falls with it, and the time that it left.
    jump_start="i8",
    jump_origin="i8",
    n_ahead="i8",  # The latest rows that were far ahead of the clock, with none near it between,
    n_behind="i8",  # and those that were all far behind it.
    # A doubt begins with a row that is far ahead, and ends with a jump or when enough others come.
    doubt_start="i8",
    last_doubted="i8",
    lowest_doubted="i8",
    highest_doubted="i8",
    n_doubted="i8",
    n_against="i8",
    # A dispute begins when the clock is set back, which a backfill does too. The rows that it
    # leaves ahead were absurd only if it stays back for longer than they lasted.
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
    n_alike: Array  # int32: so many earlier rows have its time, if that is the latest


class EventClock(NamedTuple):
    state: Array  # _STATE (1,)

    @staticmethod
    def new() -> "EventClock":
        state = np.zeros(1, _STATE)
        state["latest"] = state["watermark"] = state["highest"] = NO_INSTANT
        state["jump_start"], state["jump_origin"] = 1, NO_INSTANT
        return EventClock(state)

    @property
    def watermark(self) -> int:
        return int(self.state["watermark"][0])

    @property
    def latest(self) -> int:
        return int(self.state["latest"][0])

    def advance(self, instants: Array) -> Timed:
        n = instants.size
        counts = np.zeros((2, n), np.int32)
        timed = Timed(np.array(instants, np.int64), np.empty(n, np.int64), counts[0], counts[1])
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
def _follow_behind(state: Any, time: int) -> bool:
    """Returns whether the clock is set back to this row, which is far behind it."""
    start = state.jump_start if time + _MOST_LATENESS >= state.jump_origin else 1
    n_disputed = state.n_rows - state.n_behind - start + 1
    n_believed = min(state.n_believed, n_disputed)
    if state.n_behind < min(max(n_believed, _DOUBTED_ROWS), _MOST_ROWS_BEHIND):
        state.n_out_of_order += 1
        return False
    if n_believed >= _LEAST_STRETCH:
        state.highest = max(state.highest, state.latest)
    if not state.dispute_start:
        state.disputed_time = state.latest
    if not state.dispute_start or start < state.dispute_start:
        state.dispute_start, state.dispute_end = start, state.n_rows + n_disputed + _LEAST_STRETCH
    state.disputed_time = max(state.disputed_time, state.latest)
    state.latest = state.watermark = time
    state.n_believed = state.n_alike = state.n_ahead = state.n_behind = state.largest_gap = 0
    return True


@inline
def _follow_ahead(state: Any, time: int) -> bool:
    """Returns whether the clock jumps to this row, which is far ahead of it."""
    state.lowest_doubted = min(state.lowest_doubted, time) if state.n_ahead else time
    state.n_ahead += 1
    agrees = time - state.lowest_doubted < _NEARLY_A_YEAR
    if state.n_ahead < (1 if agrees else 2) * _DOUBTED_ROWS:
        state.highest_doubted = max(state.highest_doubted, time) if state.doubt_start else time
        state.doubt_start, state.last_doubted = state.doubt_start or state.n_rows, time
        state.n_doubted += 1
        return False
    if time - state.latest > _WEEK:
        if state.n_believed >= _LEAST_STRETCH:  # Otherwise it is a part of the last jump.
            state.jump_start, state.jump_origin = state.doubt_start, state.latest
        state.jump_start = min(state.jump_start, state.dispute_start or state.n_rows)
    state.n_believed = state.n_ahead = state.n_against = 0
    state.n_doubted = state.highest_doubted - time > _MOST_LATENESS  # Then the doubt goes on.
    state.doubt_start *= state.n_doubted
    return True


@inline
def _believes(state: Any, time: int) -> bool:
    most = min(_JUMP_GAPS * state.largest_gap, max(_NEARLY_A_YEAR, 2 * state.last_gap))
    state.n_behind = state.n_behind + 1 if state.latest - time > _MOST_LATENESS else 0
    if state.n_behind:
        return _follow_behind(state, time)
    if time - state.latest > max(_MOST_LATENESS, most):
        return _follow_ahead(state, time)
    state.n_ahead = 0
    return True


@inline
def _first_redated(state: Any) -> int:
    """Settle a doubt or a dispute, at a row that has the latest time."""
    first: int = state.n_rows
    if state.n_against >= _DOUBTED_ROWS:
        first = state.doubt_start
        state.n_out_of_order += state.n_doubted
        state.doubt_start = state.n_doubted = state.n_against = 0
    if state.dispute_start and state.latest >= state.disputed_time:
        state.dispute_start *= state.n_believed < _LEAST_STRETCH
    elif state.dispute_start and state.n_rows >= state.dispute_end:
        first, state.dispute_start = min(first, state.dispute_start), 0
    return first


@kernel
def _advance(
    states: Array, times: Array, watermarks: Array, n_redated: Array, n_alike: Array
) -> None:
    state = states[0]
    for row in range(times.size):
        time = times[row]
        state.n_rows += 1
        if state.n_rows % _BLOCK_ROWS == 0:
            state.slack, state.next_slack = state.next_slack, 0
        first = state.n_rows
        if state.latest == _NONE != time:
            state.latest, first = time, 1
        state.n_untimed += time == _NONE
        if time != _NONE and _believes(state, time):
            if time > state.latest:
                state.last_gap, state.n_alike = min(time - state.latest, 2**58), 0
                state.largest_gap, state.latest = max(state.largest_gap, state.last_gap), time
            state.n_believed += 1
            state.n_against += state.doubt_start > 0
            state.next_slack = max(state.next_slack, state.latest - time)
            state.slack = max(state.slack, state.next_slack)
            state.n_out_of_order += time < state.watermark or time + _MOST_LATENESS < state.highest
            state.watermark = max(state.watermark, state.latest - state.slack)
            if time == state.latest:
                first = min(first, _first_redated(state))
                n_alike[row] = min(state.n_alike, _MOST_COUNTED)
                state.n_alike += 1
        elif time <= state.latest:
            times[row] = state.last_doubted if state.n_ahead else state.watermark
        watermarks[row], n_redated[row] = state.watermark, min(state.n_rows - first, _MOST_COUNTED)
