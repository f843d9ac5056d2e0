"""A model's history, and before that the first calls, until they have settled its recipe.

A run reads its first rows ahead, and so has a recipe from the start. In Python and in the service
rows come a few at a time. Those calls are kept, and are made again on the new history.
"""

import copy
import dataclasses
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...encoders.features import FIRST_DERIVED, Feature
from ...errors import InputError
from ...notices import Notices
from ...settings import NO_TIME, Settings
from ...streams.columns import Plan, RawBatch, instants
from ...streams.columns.naming import find_columns
from ...streams.columns.targets import target_of
from ...streams.rows import DATETIME, Codes, Derived
from ...streams.values import Notation, name_of
from ...support import Array, KnownNames, listing
from ...support.locks import lock_of
from ...support.values import format_size
from . import choosing
from .calls import Call, FirstCalls, Rows, with_kinds_and_time, without_ignored
from .events import EventReader, Events
from .history import History
from .overlap import OVERLAP
from .questions import UNTIMED, Questions, are_any_untimed
from .recipe import Recipe
from .series.history import SeriesHistory, warning_of_repeats
from .series.recipe import SeriesRecipe

AnyHistory = History | SeriesHistory


def tracker_of(settings: Settings, saved: "Tracker | None", is_trained: bool) -> "Tracker | None":
    """The tracker that a model goes on with. One that was trained without any never gets one."""
    if saved and saved.history:
        return saved
    if not choosing.wants_history(settings) or (is_trained and not saved):
        return None
    if saved is None:
        return Tracker(settings)
    saved.settings = dataclasses.replace(settings, entity=settings.entity or saved.settings.entity)
    return saved


def refuse_other_entities(settings: Settings, tracker: "Tracker | None", name: str) -> None:
    """Refuse flags that ask a trained model, of this `name`, for another history than its own."""
    if tracker and tracker.is_young:
        return
    known = KnownNames(kept := tracker.entities if tracker else [])
    words = (
        x for item in settings.entity for x in ([item] if known.find(item) else item.split(","))
    )
    stated = set(map(known.find, words))
    if (stated and stated != set(kept)) or (kept and not settings.history):
        has = f"the history of {listing(kept)}" if kept else "no history"
        raise InputError(f"{name} keeps {has}, and that cannot be changed. Train a new model")


def _taken(history: AnyHistory, events: Events, call: Call) -> Array:
    """Give a history a call, whose rows have been read as `events`."""
    if call.labels is None:
        return history.observe(events)
    if call.are_events and isinstance(history, SeriesHistory):
        return history.learn(events, call.labels)
    if call.are_events and isinstance(history, History):
        try:
            history.overlap = call.overlap
            return history.learn(events, call.labels, is_prompt=False)
        finally:
            history.overlap = None
    arrived = history.arrived(events, call.labels, np.zeros(call.n_rows, np.int64))
    return history.observe(events.take(slice(0)), arrived)


class Tracker:
    """Threads may share it. It takes its own lock, and a caller takes that around a `draft`."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.n_calls = settings, 0
        self.history: AnyHistory | None = None
        self.derived: tuple[Derived, ...] = ()
        self.tag = b""  # See `carrying`.
        self._first: FirstCalls | None = FirstCalls()
        self._readers = dict[Notation, EventReader]()

    @property
    def is_young(self) -> bool:
        return self._first is not None

    @property
    def is_active(self) -> bool:
        """False once the first events have shown that there is nothing to keep."""
        return self.is_young or self.history is not None

    @property
    def has_first_events(self) -> bool:
        return bool((first := self._first) and first.calls)

    @property
    def n_only_kept(self) -> int:
        """So many more events will only be kept, before the next are judged."""
        first = self._first
        return first.n_wanted - first.n_events - 1 if first and first.calls else 0

    @property
    def entities(self) -> list[str]:
        return self.history.recipe.entities if self.history else []

    def _reader(self, history: AnyHistory, plan: Plan) -> EventReader:
        if plan.notation not in self._readers:
            self._readers[plan.notation] = EventReader(history.recipe, plan)
        return self._readers[plan.notation]

    def _events(self, history: AnyHistory, rows: Rows, plan: Plan) -> Events:
        return rows if isinstance(rows, Events) else self._reader(history, plan).of_cells(rows)

    def rows(self, row: Any, read: Callable[[], RawBatch], plan: Plan) -> Rows:
        """Rows as the other methods take them. A lone `row` in a dict need not be `read`."""
        if (history := self.history) is None:
            return read()
        reader = self._reader(history, plan)
        return (reader.of_row(row) if type(row) is dict else None) or reader.of_cells(read())

    def check(self, rows: Rows, plan: Plan, flag: str) -> None:
        """Refuse first rows that lack a stated entity, or a forecast's time."""
        if self.is_young and not self.has_first_events and isinstance(rows, RawBatch):
            find_columns(self.settings.entity if rows.n_rows else (), rows.names, flag)
            if self.settings.horizon and rows.n_rows:
                self._series_recipe(rows, plan)

    def _series_recipe(self, cells: RawBatch, plan: Plan) -> SeriesRecipe:
        own = without_ignored(Call(cells), plan, self.settings).rows
        assert isinstance(own, RawBatch)
        return SeriesRecipe.of(own, with_kinds_and_time(own, plan, self.settings), self.settings)

    def order_to_learn(
        self, cells: RawBatch, labels: Array, plan: Plan, notices: Notices
    ) -> Array | None:
        """The places of a call's rows in the order in which a forecast learns them; None if as is.

        Where steps have several rows, a call about one step may be like its others by chance.
        """
        if not cells.n_rows:
            return None
        with lock_of(self):
            if history := self.history:
                events = self._events(history, cells, plan)
            else:
                events = EventReader(self._series_recipe(cells, plan), plan).of_cells(cells)
            order = events.times.argsort(kind="stable")
            if (
                isinstance(history, SeriesHistory)
                and (known := history.are_repeats(events, labels, set())).any()
            ):
                is_one_step = not np.ptp(history.steps_of(events.times[known]))
                if not (is_one_step and history.has_crowded_steps):
                    notices.warn(warning_of_repeats(int(known.sum())))
                    order = order[~known[order]]
        return None if np.array_equal(order, np.arange(cells.n_rows)) else order

    def rule_out_table(self, n_rows: int, plan: Plan) -> None:
        """Keep no history if the plan has judged so many first rows, and has found no time."""
        time, is_first = self.settings.time, self.is_young and not self.has_first_events
        has_time = time != NO_TIME and (time or DATETIME in plan.kinds.values())
        is_wanted = self.settings.entity or self.settings.horizon
        if is_first and n_rows >= Settings.infer_rows and not (has_time or is_wanted):
            self._first = None

    def ask(self, rows: Rows, plan: Plan, notices: Notices, refuses: bool = True) -> Array | None:
        """The features of rows that are no events. See `SeriesHistory.ask` for `refuses`."""
        with lock_of(self):
            if self.history is None:
                return None
            events = self._events(self.history, rows, plan)
            if isinstance(self.history, History):
                history = self.history.as_of(int(events.times.min(initial=2**62)))
                questions = Questions(history, events.times.size)
                features, warnings = questions.features_of_all(events), questions.warnings()
            else:
                features, warnings = self.history.ask(events, refuses)
        for warning in warnings:
            notices.warn(f"some rows {warning}")
        return features

    def take(self, call: Call, plan: Plan, notices: Notices) -> Array | None:
        """The features of any events, if there is a history by the end of them."""
        with lock_of(self):
            self.n_calls += 1
            n_kept = 0
            if self.settings.horizon and self.is_young and call.n_rows:
                assert isinstance(call.rows, RawBatch)
                self.begin_series(self._series_recipe(call.rows, plan))
            while (first := self._first) and n_kept < call.n_rows:
                n_more = first.n_wanted - first.n_events if call.are_events else call.n_rows
                part = call.part(slice(n_kept, n_kept + n_more))
                first.keep(without_ignored(part, plan, self.settings))
                n_kept += part.n_rows
                if first.n_events >= first.n_wanted or first.is_full:
                    self._settle(first, plan, notices, first.is_full)
            if self.history is None:
                return None
            rest = call.part(slice(n_kept, None)) if n_kept else call
            events = self._events(self.history, rest.rows, plan)
            features = _taken(self.history, events, rest)
        for warning in self.warnings_of(events, features) if call.are_events else ():
            notices.warn(f"some rows {warning}")
        for warning in filter(None, [self.warning(), call.overlap and OVERLAP]):
            notices.warn(warning)
        if n_kept:
            features = np.pad(features, [(n_kept, 0), (0, 0)], constant_values=np.nan)
        return features

    def warnings_of(self, events: Events, features: Array | None) -> list[str]:
        """Of events that have been given their features. Each goes on from "some rows"."""
        if isinstance(self.history, SeriesHistory) and features is not None:
            return self.history.warnings_of_events(events, features)
        return [UNTIMED] * are_any_untimed(events)

    def draft(self, n_rows: int) -> "Tracker":
        """A tracker that takes the next so many rows just as this one would."""
        draft, history = copy.copy(self), self.history
        if history is None:
            draft._first, draft._readers = self._first and self._first.copy(), {}
        else:
            is_light = history.has_room(2 * n_rows)
            draft.history = history.draft(n_rows) if is_light else copy.deepcopy(history)
        return draft

    def _settle(self, first: FirstCalls, plan: Plan, notices: Notices, is_last: bool) -> None:
        try:
            if (judged := first.judged(plan, self.settings, is_last)) is None:
                return
            recipe = choosing.recipe_of(first.cells(), judged, self.settings)
        except InputError as error:
            recipe = None
            notices.warn(f"no history is kept: {error}")
        self.begin(recipe, plan)

    def forget_first_events(self, plan: Plan, notices: Notices) -> None:
        """Make do with them for the recipe; or if they are too few, wait for others."""
        with lock_of(self):
            if self._first and self._first.n_events >= instants.LEAST_ROWS:
                self._settle(self._first, plan, notices, is_last=True)
            elif self._first:
                self._first = FirstCalls()

    def begin(self, recipe: Recipe | None, plan: Plan) -> None:
        """Start a history, with the calls that were kept. Without a recipe there will be none."""
        if recipe is None:
            self._first = None
            return
        default = name_of(self.settings.label_default, Notation())
        classes = None if target_of(self.settings).is_numeric else list(filter(None, [default]))
        history = History(recipe, self.settings.max_memory, classes)
        if self._first and self._first.calls:  # Reading has a fixed cost, which they share.
            events, start = self._events(history, self._first.cells(with_labelled=True), plan), 0
            for call in self._first.calls:
                rows = slice(start, start := start + call.n_rows)
                _taken(history, events.take(rows), call)
        self._use(history)

    def begin_series(self, recipe: SeriesRecipe) -> None:
        self._use(SeriesHistory(recipe, self.settings.max_memory, str(self.settings.horizon)))

    def _use(self, history: AnyHistory) -> None:
        """Another thread that finds the history must find the rest too."""
        self.derived = history.derived
        self.tag = zlib.crc32(repr(self.derived).encode()).to_bytes(4)
        self.history, self._first = history, None

    def take_labels_of(self, earlier: "Tracker | None", plan: Plan) -> None:
        """Forget the labels that it has taken since it was `earlier`, which is used up."""
        earlier = earlier or Tracker(self.settings)
        if self._first:
            self._first.drop_labels_after(len(earlier._first.calls) if earlier._first else 0)
        elif isinstance(self.history, SeriesHistory):  # It keeps nothing of other events.
            if earlier.history is None:
                earlier.begin_series(self.history.recipe)
            self.history = earlier.history
        elif self.history:
            if earlier.history is None:
                earlier.begin(self.history.recipe, plan)
            assert isinstance(earlier.history, History)
            self.history.take_labels_of(earlier.history)

    def with_classes_renamed(self, old: Sequence[str], new: Sequence[str]) -> "Tracker":
        """A tracker that shares this one's records, for a model whose classes get other names."""
        renamed, names = copy.copy(self), dict(zip(old, new, strict=False))
        if isinstance(self.history, History) and self.history.classes:
            renamed.history = copy.copy(self.history)
            renamed.history.classes = Codes([names.get(x, x) for x in self.history.classes.names])
        renamed._first = self._first and self._first.with_classes(names)
        return renamed

    def exported(self) -> "Tracker":
        exported = copy.copy(self)
        exported.history = self.history and self.history.exported()
        return exported

    def for_report(self, features: Sequence[Feature]) -> dict[str, Any] | None:
        """`features` are the model's, among which are those that have passed the screen."""
        with lock_of(self):
            if self.history is None:
                return None
            parts = sorted(x.part - FIRST_DERIVED for x in features if x.is_derived)
            names = [f"{self.derived[at].column}: {self.derived[at].name}" for at in parts]
            return self.history.for_report() | {"features": names}

    def warning(self) -> str | None:
        if self.history is None or not self.history.has_forgotten:
            return None
        most, size = self.history.most[0], format_size(self.settings.max_memory)
        return (
            f"the history is full at {most:,} entities, and forgets those that were idle the "
            f"longest. A larger --max-memory than {size} holds more"
        )

    def state(self) -> dict[str, Any]:
        with lock_of(self):
            first, history = self._first, self.history
            own = {"first": first.state()} if first else {"kept": history and history.state()}
            return {"n_calls": self.n_calls} | own

    @staticmethod
    def restored(state: dict[str, Any], settings: Settings) -> "Tracker":
        """Raise ValueError or TypeError if the `state` is unsound."""
        tracker, is_numeric = Tracker(settings), target_of(settings).is_numeric
        tracker.n_calls = int(state["n_calls"])
        first = state.get("first")
        tracker._first = None if first is None else FirstCalls.restored(first, is_numeric)
        if state.get("kept") and settings.horizon:
            own = state["kept"], settings.max_memory, settings.horizon
            tracker._use(SeriesHistory.restored(*own))
        elif state.get("kept"):
            tracker._use(History.restored(state["kept"], settings.max_memory, is_numeric))
        return tracker
