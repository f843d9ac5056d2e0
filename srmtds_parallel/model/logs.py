"""A caller's table as a log: its rows are events for the history, besides rows to learn."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..notices import Notices
from ..settings import Settings
from ..streams.columns import Plan, RawBatch, instants, kept_cells
from ..streams.columns.targets import Labels
from ..streams.first_rows import FirstRows
from ..streams.frames import FrameReader, Labelled, NamedLabels
from ..streams.rows import EncodedBatch, no_labels_like
from ..support import Array
from .frozen import NOTICES
from .history.calls import Call
from .history.choosing import wants_history
from .history.events import Events
from .history.overlap import repeats_the_end
from .history.tracker import Tracker
from .labels.clock import EventClock

_MOST_OUT_OF_ORDER = 0.01


def is_log(first_rows: Callable[[int | None], RawBatch], plan: Plan, settings: Settings) -> bool:
    """Whether a new model would keep a history of a table, all of which is in order of time."""
    if settings.horizon or not wants_history(settings):
        return bool(settings.horizon)
    (tracker := Tracker(settings)).take(Call(first_rows(instants.MOST_ROWS)), plan, Notices())
    if tracker.history is None:
        return False
    events, clock = tracker.rows(None, lambda: first_rows(None), plan), EventClock.new()
    assert isinstance(events, Events)
    clock.advance(events.times)
    return clock.counts()["out_of_order"] <= _MOST_OUT_OF_ORDER * events.times.size


def in_order_to_learn(
    rows: Labelled, y: Any, reader: FrameReader, first_rows: FirstRows | None, tracker: Tracker
) -> tuple[Labelled, Array | slice]:
    """A forecast's rows, read again if they must be sorted or some skipped; and their places."""
    if (
        order := tracker.order_to_learn(rows.cells(), rows.parsed.labels, rows.plan, NOTICES)
    ) is None:
        return rows, slice(None)
    labels = NamedLabels.of(rows.parsed.labels[order].tolist(), getattr(y, "name", None))
    cells = kept_cells.rows_at(rows.cells(), order)
    return reader.to_learn(cells, None if y is None else labels, first_rows), order


def events_of(rows: Labelled, is_usable: Array, tracker: Tracker | None) -> Call | None:
    """Every row is an event, but only a usable one brings its label."""
    parsed, plan, _, cells = rows
    if tracker:
        tracker.rule_out_table(len(parsed), plan)
    if not (tracker and tracker.is_active):
        return None
    tracker.check(own := tracker.rows(None, cells, plan), plan, "entity")
    labels = np.where(is_usable, parsed.labels, no_labels_like(parsed.labels))
    call, history = Call(own, Labels(labels, parsed.classes)), tracker.history
    if (
        history
        and history.latest
        and isinstance(own, Events)
        and repeats_the_end(history.latest, own)
    ):
        return call._replace(overlap=history.overlap_from_here())
    return call


def in_step(
    batch: EncodedBatch, events: Call, is_usable: Array, size: int
) -> Iterator[tuple[EncodedBatch, Call, Array]]:
    """Parts of so many usable rows, each with its events and which of those are the rows."""
    firsts = np.flatnonzero(is_usable)[size - 1 : -1 : size] + 1
    for at, (start, stop) in enumerate(itertools.pairwise([0, *firsts, is_usable.size])):
        own = events.part(slice(start, stop)) if firsts.size else events
        yield batch.part(at * size, (at + 1) * size), own, is_usable[start:stop]
