"""A run's rows on their way through its history, which gives each its features."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..model.history import choosing
from ..model.history.events import Events
from ..model.history.history import History
from ..model.history.overlap import OVERLAP, Overlap, starts_within
from ..model.history.questions import Questions
from ..model.history.series.history import warning_of_repeats
from ..model.history.series.recipe import SeriesRecipe
from ..model.history.tracker import AnyHistory, Tracker, refuse_other_entities, tracker_of
from ..model.pipeline import Pipeline
from ..model.state import ModelState
from ..notices import Notices
from ..settings import Settings
from ..streams.columns.targets import Labels
from ..streams.rows import NO_INSTANT, ParsedBatch, no_labels_like
from ..streams.source import Source
from ..support import Array, quoted
from .repeats import without_repeats
from .skipped_events import POSITION, SkippedEvents


class _Piece(NamedTuple):
    """Some of a batch's rows, among the skipped events that came with them."""

    events: Events
    rows: slice
    places: Array  # Of those rows among the events.


def tracker_for(
    source: Source, start: ModelState | None, settings: Settings, is_resumed: bool
) -> Tracker | None:
    """The tracker of a run that keeps a history, once its source has given a batch."""
    saved, is_trained = start and start.tracker, bool(start and (start.n_rows or is_resumed))
    if is_trained and not is_resumed:
        refuse_other_entities(settings, saved, str(settings.from_model))
    tracker = tracker_of(settings, saved, is_trained)
    if tracker and tracker.is_young and source.first_events:
        cells, plan = source.first_events
        if settings.horizon:
            tracker.begin_series(SeriesRecipe.of(cells, plan, tracker.settings))
        else:
            tracker.begin(choosing.recipe_of(cells, plan, tracker.settings), plan)
    if tracker and tracker.history and source.first_events and not source.header.time:
        raise InputError(
            f"the model keeps a history, and so needs rows in the order of their time, "
            f"{quoted(tracker.history.recipe.time.name)}. Sort them by it, and pass neither "
            "--shuffle nor another --time"
        )
    return tracker if tracker and tracker.history else None


def begin_history(
    pipelines: list[Pipeline],
    source: Source,
    start: ModelState | None,
    skipped: SkippedEvents,
    run: dict[str, Any],
    notices: Notices,
) -> "RunHistory | None":
    """One history for all of the pipelines that use one. `run` is from any checkpoint."""
    eager = [each for each in pipelines if each.settings.description.reads_events]
    settings = (eager or pipelines)[0].settings
    tracker = tracker_for(source, start, settings, bool(run))
    for pipeline in eager:
        pipeline.tracker = tracker
    if not (tracker and tracker.history):
        return None
    pipelines[0].schema.derived = tracker.derived
    return RunHistory(tracker.history, skipped, settings, run["history"] if run else None, notices)


class RunHistory:
    def __init__(
        self,
        history: AnyHistory,
        skipped: SkippedEvents,
        settings: Settings,
        saved: Any,
        notices: Notices,
    ) -> None:
        self._history, self._skipped, self._columns = history, skipped, history.recipe.columns
        self._is_prompt, self._notices = "label_delay" in settings.explicit, notices
        self._position = int(saved["position"]) if saved else 0  # Of the next usable row.
        if isinstance(history, History):
            overlap = saved and saved["overlap"]
            history.overlap = Overlap(*map(int, overlap)) if overlap else None
        self.n_repeats = int(saved.get("n_repeats", 0)) if saved else 0
        self._may_overlap = bool(history.n_events and (not saved or saved["may_overlap"]))

    def without_repeats(self, parsed: ParsedBatch) -> ParsedBatch:
        """A forecast would be tested on rows that it has learned, and would learn them twice."""
        new = without_repeats(parsed)
        self.n_repeats += len(parsed) - len(new)
        return new

    def _note_overlap(self, events: Events) -> None:
        """A file that begins within a saved history has rows that must not count again."""
        if self._may_overlap and (events.times != NO_INSTANT).any():
            self._may_overlap = False
            history = self._history
            if (
                isinstance(history, History)
                and history.latest
                and starts_within(history.latest, events)
            ):
                history.overlap = history.overlap_from_here()
                self._notices.warn(
                    f"{OVERLAP}. If the model has learned them, any figure on them is far too good"
                )

    def _pieces(self, parsed: ParsedBatch, position: int, stop: int) -> Iterator[_Piece]:
        """The rows from a `position` on, and the skipped events before the position `stop`."""
        events, start = Events.of(parsed, self._columns), 0
        for skipped in self._skipped.between(position, stop):
            before = skipped.stamps[POSITION] - position
            rows, others = slice(start, int(before[-1])), Events.of(skipped, self._columns)
            is_row = np.insert(np.ones(rows.stop - start, np.bool_), before - start, False)
            order = np.argsort(~is_row, kind="stable").argsort()
            both = Events.joined([events.take(rows), others]).take(order)
            yield _Piece(both, rows, np.flatnonzero(is_row))
            start = rows.stop
        rows = slice(start, len(parsed))
        yield _Piece(events.take(rows), rows, np.arange(len(parsed) - start))

    def _through(
        self, take: Callable[[_Piece], Array], parsed: ParsedBatch, position: int
    ) -> tuple[ParsedBatch, int]:
        """The rows with their features, and the number of skipped events that were among them."""
        parts, n_skipped = [], 0
        for piece in self._pieces(parsed, position, position + len(parsed)):
            n_skipped += (n := piece.events.times.size - piece.places.size)
            parts.append(take(piece)[piece.places if n else slice(None)])
        features = np.concatenate(parts) if parts[1:] else parts[0]
        return dataclasses.replace(parsed, history=features), n_skipped

    def _take(self, take: Callable[[_Piece], Array], parsed: ParsedBatch) -> ParsedBatch:
        def noted(piece: _Piece) -> Array:
            self._note_overlap(piece.events)
            return take(piece)

        parsed, n_skipped = self._through(noted, parsed, self._position)
        self._position += len(parsed)
        self._skipped.drop(n_skipped, self._position)
        return parsed

    def learn(self, parsed: ParsedBatch) -> ParsedBatch:
        """Take the next rows with their own labels."""

        def take(piece: _Piece) -> Array:
            labels = no_labels_like(np.empty(piece.events.times.size, parsed.labels.dtype))
            labels[piece.places] = parsed.labels[piece.rows]
            return self._history.learn(
                piece.events, Labels(labels, parsed.classes), self._is_prompt
            )

        return self._take(take, parsed)

    def observe(
        self, parsed: ParsedBatch, labelled: ParsedBatch, labels: Labels, places: Array
    ) -> ParsedBatch:
        """Take the next rows, and the labels of some rows, each after so many of the next."""
        arrived = self._history.arrived(Events.of(labelled, self._columns), labels, places)

        def take(piece: _Piece) -> Array:
            nonlocal arrived
            n = arrived.places.searchsorted(piece.rows.stop, "right")
            own, arrived = arrived.take(slice(n)), arrived.take(slice(n, None))
            among = np.append(0, piece.places + 1)[own.places - piece.rows.start]
            return self._history.observe(piece.events, own._replace(places=among))

        return self._take(take, parsed)

    def as_frozen(self, copy: History, parsed: ParsedBatch) -> ParsedBatch:
        """The next rows as a copy sees them, which gets no more labels."""
        return self._through(lambda x: copy.observe(x.events), parsed, self._position)[0]

    def as_asked(self, batches: Iterable[ParsedBatch]) -> Iterator[ParsedBatch]:
        """The next rows as `predict` would see them."""
        assert isinstance(self._history, History)
        questions, position = Questions(self._history), self._position
        for parsed in batches:
            yield self._through(lambda x: questions.features(x.events), parsed, position)[0]
            position += len(parsed)

    def take_skipped(self, copies: Sequence[History] = ()) -> None:
        """Take the skipped events since the last usable row. Any frozen `copies` get them too."""
        for skipped in self._skipped.between(self._position, self._position + 1):
            self._note_overlap(events := Events.of(skipped, self._columns))
            for history in (self._history, *copies):
                history.observe(events)
            self._skipped.drop(len(skipped), self._position)
        self._skipped.drop(0, self._position + 1)

    def finish(self) -> None:
        self.take_skipped()
        self._history.overlap = None
        if self.n_repeats:
            self._notices.warn(warning_of_repeats(self.n_repeats))

    def state(self, is_live: bool) -> dict[str, Any]:
        skipped = self._skipped.state(self._position if is_live else None)
        overlap = {"overlap": self._history.overlap, "may_overlap": self._may_overlap}
        return {
            "position": self._position,
            "skipped": skipped,
            "n_repeats": self.n_repeats,
        } | overlap
