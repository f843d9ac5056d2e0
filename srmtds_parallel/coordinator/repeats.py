"""Marking the rows of a run that the forecast that it goes on from has learned already.

They are dropped only when they would be learned, so a resumed run reads and counts the same rows.
"""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from ..model.history.events import Events
from ..model.history.series.history import SeriesHistory
from ..streams.rows import EVENT_TIME, IDLE, ParsedBatch
from ..streams.rows.joining import joined
from .row_counts import Batches

_IS_REPEAT = "is repeat"  # A stamp.


def _marked(
    parsed: ParsedBatch, history: SeriesHistory, repeated: set[int] | None
) -> Iterator[ParsedBatch]:
    if len(parsed):
        events = Events.of(parsed, history.recipe.columns)
        found = history.are_repeats(events, parsed.labels, repeated)
        yield dataclasses.replace(parsed, stamps=parsed.stamps | {_IS_REPEAT: found})


def with_repeats_marked(batches: Batches, history: SeriesHistory, is_live: bool) -> Batches:
    """Up to the history's last step, the rows of a batch's last step wait for the next batch."""
    last_step, waiting = history.newest_step, IDLE
    repeated = None if is_live else set[int]()  # A stream is no table, and has to go on.
    with contextlib.closing(batches):
        for parsed in batches:
            if not len(parsed):
                if is_live:
                    yield from _marked(waiting, history, repeated)
                    waiting = IDLE
                yield parsed
                continue
            rows = joined([waiting, parsed]) if len(waiting) else parsed
            steps, waiting = history.steps_of(rows.stamps[EVENT_TIME]), IDLE
            if steps[-1] <= last_step:
                n = int(np.flatnonzero(np.append(True, steps != steps[-1]))[-1])
                rows, waiting = rows[:n], rows[n:]
            yield from _marked(rows, history, repeated) if steps.min() <= last_step else [rows]
        yield from _marked(waiting, history, repeated)


def without_repeats(parsed: ParsedBatch) -> ParsedBatch:
    if (is_repeat := (stamps := dict(parsed.stamps)).pop(_IS_REPEAT, None)) is None:
        return parsed
    return dataclasses.replace(parsed, stamps=stamps).where(~is_repeat)
