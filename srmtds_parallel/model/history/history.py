"""A history: the records of a log's entities, after the events and the labels so far."""

import copy
from typing import Any, NamedTuple

import numpy as np

from ...streams.columns.targets import Labels
from ...streams.rows import Codes, Derived, are_numbers, first_rows, is_labelled
from ...support import Array, has_helpers, require, share, within
from ..file import codec
from ..labels.clock import EventClock, Timed
from .events import Events
from .latest import LatestEvents, digests_of
from .overlap import Overlap
from .recipe import N_LANES, OTHER_ROLE, Recipe
from .records import (
    ENTITY_TIMES,
    LABEL_FIELDS,
    LABEL_TOTALS,
    LARGEST,
    NEVER,
    PAIR_NUMBERS,
    PAIR_TIMES,
    TOTALS,
    VISIT,
    Memory,
    Records,
    n_entity_numbers,
)
from .steps import N_SHARDS, Block, Steps, find_block, keys_of, seal, take_block, take_steps
from .table import Table, check_records, record_bytes
from .wording import derived_of

_MOST_WITHHELD = 2**18  # Labels. Beyond them, the oldest are known at once.
_MANY_WITHHELD = 512
_LEAST_RECORDS = 1024  # Of a table, however small the memory.
_BLOCK, _SHARED_BLOCK, SHARED_STEPS = 2**9, 2**15, 2**11
_NO_ROWS = np.zeros(0, np.bool_)


class Arrived(NamedTuple):
    """Labels, each with its own event."""

    events: Events
    labels: Array  # float64: numbers, or codes in the history's `classes`
    places: Array  # int64: after so many of the next events. Withheld labels have none.

    @staticmethod
    def none(n_columns: int) -> "Arrived":
        return Arrived(Events.none(n_columns), np.zeros(0), np.zeros(0, np.int64))

    def take(self, rows: slice | Array) -> "Arrived":
        return Arrived(self.events.take(rows), self.labels[rows], self.places[rows])

    def followed_by(self, other: "Arrived") -> "Arrived":
        if not self.labels.size or not other.labels.size:
            return self if self.labels.size else other
        labels, places = np.append(self.labels, other.labels), np.append(self.places, other.places)
        return Arrived(Events.joined([self.events, other.events]), labels, places)


class _Stored(NamedTuple):
    totals: Array
    priors: Array
    entity_times: Array
    entity_numbers: Array
    pair_times: Array
    pair_numbers: Array
    n_forgotten: Array
    clock: EventClock
    withheld: Arrived
    latest: LatestEvents


class History:
    """Each method that takes events returns their features: float32 (events, features)."""

    def __init__(self, recipe: Recipe, max_bytes: int, classes: list[str] | None) -> None:
        """`classes` is None for a numeric target. The first class has no label features."""
        self.recipe, self.classes = recipe, None if classes is None else Codes(classes)
        formulas, n_columns = recipe.formulas, len(recipe.columns)
        self._widths = (
            (ENTITY_TIMES, n_entity_numbers(formulas, n_columns)),
            (PAIR_TIMES, PAIR_NUMBERS),
        )
        has_pairs = (formulas.subjects["role"] > OTHER_ROLE).any()
        shares = (0.75, 0.25) if has_pairs else (1, 0)
        self.most = [
            max(int(part * max_bytes) // record_bytes(*own), _LEAST_RECORDS)
            for part, own in zip(shares, self._widths, strict=True)
        ]
        totals, present = np.zeros(1, TOTALS), np.zeros(formulas.subjects.size, VISIT)
        totals["n_classes"] = classes is not None
        own, base = self._new_records(0), self._new_records(1)
        self._memory = Memory(totals, np.zeros(N_LANES), own, base, present)
        self._n_forgotten = np.zeros(2, np.int64)  # Entities and pairs.
        self.clock, self._withheld = EventClock.new(), Arrived.none(n_columns)
        self.latest: LatestEvents | None = LatestEvents.new(formulas.features.size)
        self.overlap: Overlap | None = None  # While a log is given again.
        self._ahead: History | None = None  # See `as_of`.

    def _new_records(self, capacity: int) -> Records:
        return Records(*(Table.new(capacity, *own) for own in self._widths))

    @property
    def n_events(self) -> int:
        return int(self._memory.totals["n_events"][0])

    @property
    def n_diverted(self) -> int:
        return int(self._memory.totals["n_diverted"][0])

    @property
    def has_forgotten(self) -> bool:
        return bool(self._n_forgotten[0])

    @property
    def derived(self) -> tuple[Derived, ...]:
        return derived_of(self.recipe)

    def for_report(self) -> dict[str, Any]:
        windows = self.recipe.formulas.windows // 10**6
        return {"first": self.recipe.entities[0], "windows": windows.tolist()} | self.counts()

    def counts(self) -> dict[str, int]:
        entities, pairs = (table.n_records for table in self._memory.own)
        sizes = {"events": self.n_events, "entities": entities, "pairs": pairs}
        forgotten = zip(("forgotten_entities", "forgotten_pairs"), self._n_forgotten, strict=True)
        return sizes | {"most_entities": self.most[0]} | {name: int(n) for name, n in forgotten}

    def draft(self, n_steps: int) -> "History":
        """A history that goes on from this one, which must not change while that is in use.

        It copies only the records that it needs. `n_steps` is a guess at its events and labels.
        """
        draft, (totals, priors, own, _, present) = copy.copy(self), self._memory
        records = self._new_records(min((n_steps + 1) * present.size, *self.most))
        draft._memory = Memory(totals.copy(), priors.copy(), records, own, present.copy())
        draft.clock, draft.latest = EventClock(self.clock.state.copy()), None
        draft._n_forgotten, draft._ahead = self._n_forgotten.copy(), None
        return draft

    def exported(self) -> "History":
        """A history that shares this one's records, and has no readable cell of any row."""
        exported, (times, cells) = copy.copy(self), self._withheld.events
        seal(cells := cells.copy(), self.recipe.formulas.n_keys)
        exported._withheld = self._withheld._replace(events=Events(times, cells))
        return exported

    def take_labels_of(self, earlier: "History") -> None:
        """Keep the events, but know only the labels that it knew `earlier`, which is used up."""
        (totals, priors, own, *_), then = self._memory, earlier._memory
        for name in LABEL_TOTALS:
            totals[name] = then.totals[name]
        priors[:] = then.priors
        for table, old, fields in zip(own, then.own, LABEL_FIELDS, strict=True):
            table.take_fields_of(old, *fields)
        self.classes, self._withheld, self._ahead = earlier.classes, earlier._withheld, None

    def has_room(self, n_steps: int) -> bool:
        """Whether it will forget nothing within so many events and labels."""
        n_more = (n_steps + self._withheld.labels.size + 1) * self._memory.present.size
        tables = zip(self._memory.own, self.most, strict=True)
        return all(not x.n_records or x.n_records + n_more <= most for x, most in tables)

    def arrived(self, events: Events, labels: Labels, places: Array) -> Arrived:
        """Labels as `observe` takes them. New classes are numbered in this order."""
        values = labels.values
        if not are_numbers(values):
            assert self.classes is not None
            names = labels.classes
            if new := [code for code, name in enumerate(names) if self.classes.find(name) is None]:
                self.classes = classes = self.classes.copy()  # A draft shares the old ones.
                for _, code in first_rows(np.where(values < 0, np.nan, values), new, len(names)):
                    if classes.find(names[code]) is None:
                        classes.add(names[code])
            values = np.array([self.classes.find(name) or 0 for name in names] + [0])[values]
        arrived = Arrived(events, np.clip(values, -LARGEST, LARGEST, dtype=np.float64), places)
        has_label = is_labelled(labels.values)
        return arrived if has_label.all() else arrived.take(has_label)

    def _timed(self, events: Events) -> tuple[Events, Timed]:
        """An event whose time the clock does not believe is taken to have none."""
        timed = self.clock.advance(events.times)
        times = np.where(timed.times == events.times, timed.times, NEVER)
        return Events(times, events.cells), timed

    def overlap_from_here(self) -> Overlap:
        [totals] = self._memory.totals
        labelled = int(totals["labelled_time"]) if totals["n_labels"] else NEVER
        return Overlap(self.clock.latest, int(self._withheld.events.times.max(initial=labelled)))

    def _held(self, events: Events, overlap: Overlap) -> tuple[Array, Array]:
        """Which events are new, and features with those that the others had, if they are known."""
        assert self.latest is not None
        places = np.full(events.times.size, -1)
        features = np.full((places.size, self.recipe.formulas.features.size), np.nan, np.float32)
        if (rows := np.flatnonzero(events.times <= overlap.end)).size:
            places[rows] = self.latest.places_of(digests_of(events.take(rows)))
            features[places >= 0] = self.latest.features[places[places >= 0]]
        return overlap.are_new(events, places), features

    def observe(self, events: Events, arrived: Arrived | None = None) -> Array:
        """Take events, and any labels that arrive between them."""
        if not (overlap := self.overlap):
            events, timed = self._timed(events)
            return self._take(events, timed.watermarks, arrived)
        are_new, features = self._held(events, overlap)
        if arrived:
            arrived = arrived._replace(places=np.append(0, are_new.cumsum())[arrived.places])
            times = arrived.events.times
            arrived = arrived.take(overlap.lack_labels(times) | (times >= overlap.end))
        events, timed = self._timed(events.take(are_new))
        features[are_new] = self._take(events, timed.watermarks, arrived)
        return features

    def learn(self, events: Events, labels: Labels, is_prompt: bool) -> Array:
        """Take events with their labels, which are withheld from other events of the same time.

        If it `is_prompt`, a label is known to the very next event.
        """
        if not (overlap := self.overlap):
            return self._learn(events, labels, is_prompt)
        (are_new, features), times = self._held(events, overlap), events.times
        rows = ~are_new & overlap.lack_labels(times)
        own = labels._replace(values=labels.values[rows])
        arrived = self.arrived(events.take(rows), own, np.zeros(own.values.size, np.int64))
        is_known = (arrived.events.times < overlap.end) | is_prompt
        none = events.take(slice(0))
        self._take(none, none.times, arrived.take(is_known), arrived.take(~is_known))
        own = labels._replace(values=labels.values[are_new])
        features[are_new] = self._learn(events.take(are_new), own, is_prompt)
        return features

    def _learn(self, events: Events, labels: Labels, is_prompt: bool) -> Array:
        (events, timed), n = self._timed(events), events.times.size
        own = self.arrived(Events(timed.times, events.cells), labels, np.arange(1, n + 1))
        if is_prompt:
            return self._take(events, timed.watermarks, own)
        return self._take(events, timed.watermarks, None, own)

    def answer(self, events: Events, are_past: Array) -> Array:
        """Take a draft's events as questions. See `Steps` for those that `are_past`."""
        return self._take(events, np.maximum.accumulate(events.times), None, None, are_past)

    def as_of(self, time: int) -> "History":
        """The history for questions from this time on, which may share one copy.

        Each would else have to add all of the withheld labels to its draft.
        """
        withheld = self._withheld
        if withheld.labels.size < _MANY_WITHHELD or time <= withheld.events.times.max():
            return self
        if self._ahead is None:
            ahead = copy.deepcopy(self)
            ahead._withheld = withheld.take(slice(0))
            ahead.observe(ahead._withheld.events, withheld._replace(places=withheld.places * 0))
            self._ahead = ahead
        return self._ahead

    def _released(self, watermarks: Array, new: Arrived | None) -> Arrived | None:
        """The labels that some event of a later time may know. The others stay withheld."""
        n_old, n = self._withheld.labels.size, watermarks.size
        if new is None and not (
            n and n_old and self._withheld.events.times.min() < watermarks.max()
        ):
            return None
        every, soonest = self._withheld, np.zeros(n_old, np.int64)
        if new is not None:
            every = every.followed_by(new)
            soonest = np.append(soonest, new.places)
        places = np.full(soonest.size, n)
        # The clock may be set back, and so each stretch of it is searched apart.
        bounds = [0, *(np.flatnonzero(watermarks[1:] < watermarks[:-1]) + 1), n]
        for start, stop in zip(bounds[-2::-1], bounds[:0:-1], strict=True):
            found = start + watermarks[start:stop].searchsorted(every.events.times, "right")
            places = np.where((found := np.maximum(found, soonest)) < stop, found, places)
        is_known = places < n
        is_known[np.flatnonzero(~is_known)[:-_MOST_WITHHELD]] = True
        self._withheld = every.take(~is_known)
        return every._replace(places=places).take(is_known)

    def _take(
        self,
        events: Events,
        watermarks: Array,
        arrived: Arrived | None,
        to_withhold: Arrived | None = None,
        are_past: Array = _NO_ROWS,
    ) -> Array:
        self._ahead = None
        if (released := self._released(watermarks, to_withhold)) is not None:
            arrived = released.followed_by(arrived) if arrived else released
            arrived = arrived.take(arrived.places.argsort(kind="stable"))
        arrived, formulas = arrived or self._withheld.take(slice(0)), self.recipe.formulas
        labelled = arrived.events.times, keys_of(formulas, arrived.events.cells)
        own = *events, keys_of(formulas, events.cells), are_past
        steps = Steps(*own, *labelled, arrived.labels, arrived.places)
        features = np.empty((events.times.size, formulas.features.size), np.float32)
        n_before = self.n_events
        self._take_steps(steps, features)
        if self.latest:
            self.latest.add(events, features, n_before)
        return features

    def _take_steps(self, steps: Steps, features: Array) -> None:
        formulas, done = self.recipe.formulas, np.zeros(2, np.int64)
        n_steps = steps.times.size + steps.labels.size
        is_shared = n_steps >= SHARED_STEPS and not steps.are_past.size and has_helpers()
        # Which record a question finds depends on what the last one has left in them.
        most = 1 if steps.are_past.size else _SHARED_BLOCK if is_shared else _BLOCK
        block = Block.new(min(n_steps, most), formulas.subjects.size)
        while True:
            if is_shared:
                while n := find_block(formulas, self._memory, steps, done, block):
                    self._share_block(steps, block, n, features)
            else:
                take_steps(formulas, self._memory, steps, done, block, features)
            if done[0] + done[1] == n_steps:
                return
            self._make_room()

    def _share_block(self, steps: Steps, block: Block, n_steps: int, features: Array) -> None:
        totals, priors, own, base, present = self._memory

        def take(shards: range) -> Memory:
            memory = Memory(totals.copy(), priors.copy(), own, base, present.copy())
            span = n_steps, shards.start, shards.stop
            take_block(self.recipe.formulas, memory, steps, block, *span, features)
            return memory

        [first, *_] = share(take, N_SHARDS, n_steps * features.shape[1])
        totals[:], priors[:] = first.totals, first.priors

    def _make_room(self) -> None:
        pairs = zip(self._memory.own, self.most, strict=True)
        tables, n_forgotten = zip(
            *(table.with_room(self._memory.present.size, most) for table, most in pairs),
            strict=True,
        )
        self._n_forgotten += n_forgotten
        self._memory = self._memory._replace(own=Records(*tables))

    def _stored(self) -> _Stored:
        totals, priors, (entities, pairs), _, _ = self._memory
        assert self.latest is not None
        rest = self._n_forgotten, self.clock, self._withheld, self.latest.filled(self.n_events)
        records = *entities.records, *pairs.records
        return _Stored(totals, priors, *records, *rest)

    def state(self) -> dict[str, Any]:
        classes = self.classes and list(self.classes.names)
        stored = codec.encode(self._stored())
        return {"recipe": self.recipe.state(), "classes": classes, "records": stored}

    @staticmethod
    def restored(state: dict[str, Any], max_bytes: int, is_numeric: bool) -> "History":
        """Raise ValueError or TypeError if the `state` is unsound."""
        recipe, what = Recipe.restored(state["recipe"]), "the history"
        history = History(recipe, max_bytes, None if is_numeric else [*map(str, state["classes"])])
        stored, memory = codec.decode(state["records"], history._stored()), history._memory
        require(stored.totals.size == 1 and stored.priors.size == N_LANES, what)
        [totals], tables = stored.totals, []
        *counts, time, _ = totals.item()
        require(within(np.array(counts), 0, 2**62) and abs(time) < 2**62, what)
        require(stored.n_forgotten.size == 2 and is_numeric == (totals["n_classes"] == 0), what)
        both = (
            (stored.entity_times, stored.entity_numbers),
            (stored.pair_times, stored.pair_numbers),
        )
        for (times, numbers), like, most in zip(both, memory.own, history.most, strict=True):
            check_records(times, numbers, like, totals["n_steps"])
            require(len(times) <= most, what)
            tables.append(Table.of(times, numbers, len(times)))
        events, labels, places = history._withheld = stored.withheld
        events.validate(len(recipe.columns))
        require(events.times.size == labels.size == places.size, what)
        require(within(labels, -LARGEST if is_numeric else 0, LARGEST), what)
        stored.clock.validate()
        history._memory = memory._replace(
            totals=stored.totals, priors=stored.priors, own=Records(*tables)
        )
        history._n_forgotten, history.clock = stored.n_forgotten, stored.clock
        history.latest = stored.latest.restored(history.n_events, recipe.formulas.features.size)
        return history
