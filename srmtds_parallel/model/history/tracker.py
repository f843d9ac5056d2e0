"""A model's history, and before that the first events, until they have settled its recipe.

A run reads its first rows ahead, and so has a recipe from the start. In Python and in the service
rows come a few at a time. Those calls are kept, and are made again on the new history.
"""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...encoders.features import FIRST_DERIVED, Feature
from ...errors import InputError
from ...notices import Notices
from ...settings import NO_TIME, Settings
from ...streams.columns import IGNORED, Plan, RawBatch, instants, kept_cells, planning, timing
from ...streams.columns.naming import find_columns, words_in
from ...streams.columns.targets import Labels, target_of
from ...streams.rows import Derived, are_numbers
from ...streams.rows.limits import MAX_FIRST_BYTES
from ...streams.values import Notation, name_of
from ...support import Array, KnownNames, require, within
from ...support.locks import lock_of
from ...support.values import format_size
from . import choosing
from .events import EventReader, Events
from .history import History
from .questions import Questions
from .recipe import Recipe
from .wording import derived_of

Rows = RawBatch | Events  # The latter once there is a recipe.


class Call(NamedTuple):
    """Events, with their labels or not; or the labels of rows that were events earlier."""

    rows: Rows
    labels: Labels | None = None
    are_events: bool = True

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows if isinstance(self.rows, RawBatch) else self.rows.times.size

    def part(self, rows: slice) -> "Call":
        """A copy, which shares no memory with a caller's table."""
        assert isinstance(self.rows, RawBatch)
        labels = self.labels and Labels(self.labels.values[rows].copy(), self.labels.classes)
        cells = kept_cells.rows_at(self.rows, np.arange(self.n_rows)[rows])
        return Call(cells, labels, self.are_events)


class Tracker:
    """Threads may share it. It takes its own lock, and a caller takes that around a `draft`."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.n_calls = settings, 0
        self.history: History | None = None
        self.derived: tuple[Derived, ...] = ()
        self._first: list[Call] | None = []  # None once it is settled whether there is a history.
        self._n_first = self._n_bytes = 0  # Of the events among those.
        self._n_wanted, self._reader = Settings.infer_rows, dict[Notation, EventReader]()

    @staticmethod
    def new(settings: Settings) -> "Tracker | None":
        may_have_time = settings.time != NO_TIME
        return Tracker(settings) if choosing.wants_history(settings) and may_have_time else None

    @property
    def is_young(self) -> bool:
        return self._first is not None

    @property
    def is_active(self) -> bool:
        """False once the first events have shown that there is nothing to keep."""
        return self.is_young or self.history is not None

    @property
    def entities(self) -> list[str]:
        return self.history.recipe.entities if self.history else []

    @property
    def has_first_events(self) -> bool:
        return bool(self._first)

    def reader(self, plan: Plan) -> EventReader | None:
        if self.history and plan.notation not in self._reader:
            self._reader[plan.notation] = EventReader(self.history.recipe, plan)
        return self._reader.get(plan.notation)

    def _events(self, rows: Rows, plan: Plan) -> Events:
        reader = self.reader(plan)
        assert reader is not None
        return rows if isinstance(rows, Events) else reader.of_cells(rows)

    def check(self, cells: RawBatch) -> None:
        """Refuse first rows that lack a stated entity."""
        if self._first == [] and cells.n_rows:
            find_columns(self.settings.entity, cells.names, "--entity")

    def ask(self, rows: Rows, plan: Plan) -> Array | None:
        """The features of rows that are no events."""
        with lock_of(self):
            if self.history is None:
                return None
            events = self._events(rows, plan)
            return Questions(self.history, events.times.size).features(events)

    def take(self, call: Call, plan: Plan, notices: Notices) -> Array | None:
        """The features of any events, if there is a history by the end of them."""
        with lock_of(self):
            self.n_calls += 1
            n_kept = 0
            while self._first is not None and n_kept < call.n_rows:
                n_more = self._n_wanted - self._n_first if call.are_events else call.n_rows
                self._keep(part := call.part(slice(n_kept, n_kept + n_more)))
                n_kept += part.n_rows
                is_last = self._n_first >= instants.MOST_ROWS or self._n_bytes >= MAX_FIRST_BYTES
                if self._n_first >= self._n_wanted or is_last:
                    self.settle(plan, notices, is_last)
            if self.history is None:
                return None
            features = self._taken(call.part(slice(n_kept, None)) if n_kept else call, plan)
            return np.pad(features, [(n_kept, 0), (0, 0)], constant_values=np.nan) if n_kept else features

    def _keep(self, call: Call) -> None:
        assert self._first is not None and isinstance(call.rows, RawBatch)
        self._first.append(call)
        if call.are_events:
            self._n_first += call.n_rows
            self._n_bytes += call.rows.n_bytes(call.n_rows)

    def _taken(self, call: Call, plan: Plan) -> Array:
        history, events = self.history, self._events(call.rows, plan)
        assert history is not None
        if call.labels is None:
            return history.observe(events)
        if call.are_events:
            return history.learn(events, call.labels, is_prompt=False)
        arrived = history.arrived(events, call.labels, np.zeros(call.n_rows, np.int64))
        return history.observe(events.take(slice(0)), arrived)

    def draft(self, n_rows: int) -> "Tracker":
        """A tracker that takes the next so many rows just as this one would."""
        draft, history = copy.copy(self), self.history
        if history is None:
            draft._first, draft._reader = self._first and list(self._first), {}
            draft._first = [] if self._first == [] else draft._first
        else:
            is_light = history.has_room(2 * n_rows)
            draft.history = history.draft(n_rows) if is_light else copy.deepcopy(history)
        return draft

    def settle(self, plan: Plan, notices: Notices, is_last: bool = True) -> None:
        """Choose the recipe from the events so far, unless more must show which is their time."""
        events = [call.rows for call in self._first or () if call.are_events]
        cells = kept_cells.merged([each for each in events if isinstance(each, RawBatch)])
        try:
            timed = _plan_of(cells, plan, self.settings, is_last)
            if timed is None:
                self._n_wanted = min(2 * self._n_wanted, instants.MOST_ROWS)
                return
            recipe = choosing.recipe_of(cells, timed, self.settings)
        except InputError as error:
            recipe = None
            notices.warn(f"{error}. So no history is kept")
        self.begin(recipe, plan)

    def begin(self, recipe: Recipe | None, plan: Plan) -> None:
        """Start a history, with the calls that were kept. Without a recipe there will be none."""
        calls, self._first = self._first or [], None
        if recipe is None:
            return
        default = name_of(self.settings.label_default, Notation())
        classes = None if target_of(self.settings).is_numeric else list(filter(None, [default]))
        self._use(History(recipe, self.settings.max_memory, classes))
        for call in calls:
            self._taken(call, plan)

    def _use(self, history: History) -> None:
        self.history, self.derived, self._first = history, derived_of(history.recipe), None

    def rename_classes(self, old: Sequence[str], new: Sequence[str]) -> "Tracker":
        """A tracker that shares this one's records, for a model whose classes get other names."""
        renamed, names = copy.copy(self), dict(zip(old, new, strict=False))
        if self.history and self.history.classes:
            renamed.history = copy.copy(self.history)
            classes = self.history.classes
            renamed.history.classes = type(classes)([names.get(x, x) for x in classes.names])
        renamed._first = self._first and [
            call._replace(
                labels=call.labels
                and call.labels._replace(classes=[names.get(x, x) for x in call.labels.classes])
            )
            for call in self._first
        ]
        return renamed

    def for_report(self, features: Sequence[Feature] = ()) -> dict[str, Any] | None:
        """`features` are the model's, among which are those that have passed the screen."""
        with lock_of(self):
            if self.history is None:
                return None
            windows = self.history.recipe.formulas.windows // 10**6
            used = (self.derived[x.part - FIRST_DERIVED] for x in sorted(features) if x.is_derived)
            names = [f"{each.column}: {each.name}" for each in used]
            return {"windows": windows.tolist(), "features": names, **self.history.counts()}

    def warning(self) -> str | None:
        counts = self.for_report()
        if not counts or not (n := counts["forgotten_entities"]):
            return None
        return (
            f"the history is full at {counts['most_entities']:,} entities (--max-memory "
            f"{format_size(self.settings.max_memory)}), so it has forgotten the {n:,} that were "
            "idle the longest"
        )

    def state(self) -> dict[str, Any]:
        with lock_of(self):
            state: dict[str, Any] = {"n_calls": self.n_calls}
            if self._first is None:
                return state | {"kept": self.history and self.history.state()}
            return state | {"first": list(map(_packed, self._first)), "n_wanted": self._n_wanted}

    @staticmethod
    def restored(state: dict[str, Any], settings: Settings) -> "Tracker":
        """Raise ValueError or TypeError if the `state` is unsound."""
        tracker, is_numeric = Tracker(settings), target_of(settings).is_numeric
        tracker.n_calls = int(state["n_calls"])
        if "first" in state:
            for call in state["first"]:
                tracker._keep(_unpacked(call, is_numeric))
            tracker._n_wanted = int(state["n_wanted"])
            require(tracker._n_first < tracker._n_wanted, "the history's first events")
        elif state["kept"]:
            tracker._use(History.restored(state["kept"], settings.max_memory, is_numeric))
        else:
            tracker._first = None
        return tracker

    def follow(self, settings: Settings) -> None:
        """Take the settings of the command or the model that now has it."""
        self.settings = dataclasses.replace(settings, entity=settings.entity or self.settings.entity)


def _plan_of(cells: RawBatch, plan: Plan, settings: Settings, is_last: bool) -> Plan | None:
    """The first events' kinds and time, as a run would judge them. See `timing.with_times`."""
    known, stated = KnownNames(cells.names), dict(plan.stated)
    for flag, kind in planning.KIND_SETTINGS.items():
        stated |= {x: kind for x in map(known.find, words_in(getattr(settings, flag))) if x}
    target = plan.target or known.find(settings.target or "") or ""
    stated[target] = IGNORED
    own = dataclasses.replace(plan, target=target, kinds=dict(stated), stated=stated, conventions={})
    columns = {x: own for x, own in zip(cells.names, cells.columns, strict=True)}
    found = {
        name: own.judge(name, column[: Settings.infer_rows], cells.declared.get(name))
        for name, column in columns.items()
        if stated.get(name) != IGNORED
    }
    own = dataclasses.replace(own.with_judgements(found), only_predicts=True)
    sample = planning.first_cells([cells], cells.n_rows, None)
    return timing.with_times(own, sample, settings, is_last, Notices())


def _packed(call: Call) -> list[Any]:
    assert isinstance(call.rows, RawBatch)
    labels = call.labels and [call.labels.values.tolist(), list(call.labels.classes)]
    return [kept_cells.packed(call.rows), labels, call.are_events]


def _unpacked(packed: list[Any], is_numeric: bool) -> Call:
    cells, labels, are_events = packed
    call = Call(kept_cells.unpacked(cells), None, bool(are_events))
    if labels is None:
        require(are_events, "the history's first events")
        return call
    values, classes = np.array(labels[0], np.float64 if is_numeric else np.int32), labels[1]
    is_sound = are_numbers(values) or within(values, -1, len(classes) - 1)
    require(values.shape == (call.n_rows,) and is_sound, "the history's first events")
    return call._replace(labels=Labels(values, list(map(str, classes))))
