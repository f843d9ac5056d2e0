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
_BLOCK = 1000  # Lateness is remembered for one or two such blocks of rows, and gaps of moves.
# A jump of over a day, and of so many times the largest recent gap, is doubted for so many rows.
_JUMP_GAPS, _DOUBTED_ROWS = 4, 10
_MOST_ROWS_BEHIND = 1000  # After so many in a row, the clock is set back.
_LEAST_STRETCH = 100  # A time that has been believed for so many rows is not likely absurd.
_MOST_REDATED = 2**31 - 1

# Rows count from 1.
_STATE = record(
    latest="i8",
    watermark="i8",
    highest="i8",  # The latest time of any long stretch before the clock was set back.
    largest_gap="i8",
    next_gap="i8",
    slack="i8",
    next_slack="i8",
    n_rows="i8",
    n_moves="i8",
    moved_at="i8",  # The row that last changed the latest time.
    n_believed="i8",  # Rows since a doubted jump was believed, or the clock was set back.
    # The last move of over a day: the first row that falls with it, where it began, and its length.
    jump_start="i8",
    jump_origin="i8",
    jump_length="i8",
    n_ahead="i8",  # The latest rows that were all far ahead of the clock,
    n_behind="i8",  # or all far behind it.
    # A doubt begins with a row that is far ahead, and ends with a jump or when enough others come.
    doubt_start="i8",
    last_doubted="i8",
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
    moved_at: Array  # The row, counted from 0, that last changed the latest time.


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

    def advance(self, instants: Array) -> Timed:
        n = instants.size
        marks, moved_at = np.empty((2, n), np.int64)
        timed = Timed(np.array(instants, np.int64), marks, np.zeros(n, np.int32), moved_at)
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
    state.latest, state.watermark, state.moved_at = time, time, state.n_rows - 1
    state.n_believed = state.n_behind = state.largest_gap = state.next_gap = 0
    return True


@inline
def _follow_ahead(state: Any, time: int) -> bool:
    """Returns whether the clock jumps to this row, which is far ahead of it."""
    agrees = (time - state.last_doubted) // _JUMP_GAPS <= state.last_doubted - state.latest
    if state.n_ahead >= _DOUBTED_ROWS and agrees:
        return True
    state.highest_doubted = max(state.highest_doubted, time) if state.doubt_start else time
    state.doubt_start, state.last_doubted = state.doubt_start or state.n_rows, time
    state.n_doubted += 1
    return False


@inline
def _believes(state: Any, time: int) -> bool:
    is_ahead = time - state.latest > max(_MOST_LATENESS, _JUMP_GAPS * state.largest_gap)
    is_behind = state.latest - time > _MOST_LATENESS
    state.n_ahead = state.n_ahead + 1 if is_ahead else 0
    state.n_behind = state.n_behind + 1 if is_behind else 0
    if is_behind:
        return _follow_behind(state, time)
    return not is_ahead or _follow_ahead(state, time)


@inline
def _move(state: Any, time: int) -> None:
    """A lesser jump soon after another counts as a part of it."""
    gap = min(time - state.latest, 2**58)
    if gap > _MOST_LATENESS and (gap > state.jump_length or state.n_believed >= _LEAST_STRETCH):
        state.jump_origin, state.jump_length = state.latest, gap
        state.jump_start = state.n_rows
    if gap > _MOST_LATENESS:
        for start in (state.doubt_start, state.dispute_start):
            state.jump_start = min(state.jump_start, start or state.n_rows)
    if state.n_ahead:  # The doubt ends, unless one of its rows is still far ahead.
        state.n_believed = state.n_ahead = state.n_against = 0
        state.n_doubted = state.highest_doubted - time > _MOST_LATENESS
        state.doubt_start *= state.n_doubted
    state.n_moves += 1
    if state.n_moves % _BLOCK == 0:
        state.largest_gap, state.next_gap = state.next_gap, 0
    state.largest_gap, state.next_gap = max(state.largest_gap, gap), max(state.next_gap, gap)
    state.latest, state.moved_at = time, state.n_rows - 1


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
    states: Array, times: Array, watermarks: Array, n_redated: Array, moved_at: Array
) -> None:
    state = states[0]
    for row in range(times.size):
        time = times[row]
        state.n_rows += 1
        if state.n_rows % _BLOCK == 0:
            state.slack, state.next_slack = state.next_slack, 0
        first = state.n_rows
        if state.latest == _NONE != time:
            state.latest, first = time, 1
        if time == _NONE:
            state.n_untimed += 1
            times[row] = state.last_doubted if state.n_ahead else state.watermark
        elif _believes(state, time):
            if time > state.latest:
                _move(state, time)
            state.n_believed += 1
            state.n_against += state.doubt_start > 0
            state.next_slack = max(state.next_slack, state.latest - time)
            state.slack = max(state.slack, state.next_slack)
            state.n_out_of_order += time < state.watermark or time + _MOST_LATENESS < state.highest
            state.watermark = max(state.watermark, state.latest - state.slack)
            if time == state.latest:
                first = min(first, _first_redated(state))
        elif not state.n_ahead:
            times[row] = state.watermark
        watermarks[row], moved_at[row] = state.watermark, state.moved_at
        n_redated[row] = min(state.n_rows - first, _MOST_REDATED)
