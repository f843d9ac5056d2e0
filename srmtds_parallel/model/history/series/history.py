"""The history of a forecast. It has the methods of `History` that events and labels come by."""

import copy
from typing import Any, NamedTuple

import numpy as np

from ....errors import InputError
from ....streams.columns.instants import SECONDS
from ....streams.columns.targets import Labels
from ....streams.rows import NO_INSTANT, is_labelled
from ....support import Array, plural, require, within
from ....support.values import Duration
from ...file import codec
from ..events import Events
from ..history import Arrived
from ..records import NEVER
from ..table import KEY, Table, check_records, record_bytes
from .columns import DEVIATION, SCALE, WIDENING, derived_of
from .first_steps import N_TIMES, FirstSteps
from .grid import FRACTION_BITS, SEASONS, Grid
from .measuring import Past, Steps, take_steps
from .recipe import SeriesRecipe
from .repeats import compared, steps_of
from .rings import FIRST_SLOT, POOLED, TOTALS, Rings, Shape

TIMES_MAX_MEMORY = 8  # A panel's series all come in turn, so none can be spared.
_LEAST_RECORDS = 64
_NO_GRID = Grid(0, 0, 0, 0)
_OVERDUE_WIDENING = 1.4
# Each of these goes on from "some rows".
_NEW_SERIES = (
    "are of series that have no value from a horizon before them. They get the mean of other "
    "series, with wide bounds"
)
_NO_FORECAST = (
    "get no forecast: they have no time, or the model keeps no value from a horizon before them"
)
_TOO_YOUNG = f"get no forecast: the model must first learn {N_TIMES} steps of a series"
_UNTIMED = "have no time, and so get no forecast and teach nothing"
_OVERDUE = "lie far beyond the horizon from their series' last known value, and so get wider bounds"


def warning_of_repeats(n_rows: int) -> str:
    return (
        f"skipped {plural(n_rows, 'row')} that the model has learned, or that lie before the steps "
        "that it keeps"
    )


class _Stored(NamedTuple):
    totals: Array
    grid: Grid
    first: FirstSteps
    times: Array
    numbers: Array
    n_forgotten: int


class SeriesHistory:
    """Each method that takes events returns their `columns`: float32 (events, columns)."""

    classes = latest = overlap = None

    def __init__(self, recipe: SeriesRecipe, max_bytes: int, horizon: str) -> None:
        self.recipe, self.horizon, self._ahead = recipe, horizon, Duration.of(horizon)
        names = [column.name for column in recipe.columns]
        owner = names[0] if recipe.n_entities else recipe.time.name
        self.derived = derived_of(owner, names[recipe.n_entities :])
        self._max_bytes, self._n_forgotten = TIMES_MAX_MEMORY * max_bytes, 0
        self._first, self.grid = FirstSteps.none(len(names)), _NO_GRID
        (totals := np.zeros(1, TOTALS))["newest"] = NEVER
        self._rings, self.most = Rings(totals, Table.new(0, 0, 0), Table.new(1, 0, 0)), [0]

    def _use(self, grid: Grid) -> None:
        recipe = self.recipe
        columns = recipe.n_entities, recipe.n_keys, len(recipe.columns) - recipe.n_entities
        self._shape = shape = Shape.of(grid, self._ahead, *columns)
        self.most = [max(self._max_bytes // record_bytes(*shape.widths), _LEAST_RECORDS)]
        own, base = Table.new(1, *shape.widths), Table.new(1, *shape.widths)
        self.grid, self._rings = grid, Rings(self._rings.totals, own, base)
        self._first = FirstSteps.none(len(recipe.columns))

    @property
    def has_steps(self) -> bool:
        return self.grid != _NO_GRID

    @property
    def n_events(self) -> int:
        return int(self._rings.totals["n_events"][0])

    @property
    def has_forgotten(self) -> bool:
        return bool(self._n_forgotten)

    @property
    def n_forecasts(self) -> int:
        return int(self._rings.totals["n_forecasts"][0])

    @property
    def newest_step(self) -> int:
        return int(self._rings.totals["newest"][0])

    def _are_series(self) -> Array:
        own = self._rings.own
        return own.records[0][:, KEY] & 1 == 1 if own.n_records else np.zeros(0, np.bool_)

    def slots(self, most: int) -> tuple[Array, Array, Array]:
        """The steps, the values and the counts of rows of up to so many series: (series, slots)."""
        (times, numbers), n = self._rings.own.records, self._shape.n_slots
        rows = np.flatnonzero(self._are_series())[:most]
        steps = times[rows, FIRST_SLOT : FIRST_SLOT + n] >> FRACTION_BITS
        return steps, numbers[rows, :n], numbers[rows, n : 2 * n]

    def for_report(self) -> dict[str, Any]:
        seasons = zip(SEASONS, self._shape.seasons, strict=True) if self.has_steps else ()
        return {
            "horizon": self.horizon,
            "step": self.grid.in_words() if self.has_steps else None,
            "seasons": [name for name, n_steps in seasons if n_steps],
            "events": self.n_events,
            "entities": int(self._are_series().sum()),
            "most_entities": self.most[0],
            "forgotten_entities": self._n_forgotten,
        }

    def draft(self, n_steps: int) -> "SeriesHistory":
        """A history that goes on from this one, which must not change while that is in use."""
        draft, (totals, own, _) = copy.copy(self), self._rings
        records = Table.new(1, own.times.shape[1], own.numbers.shape[1])
        draft._rings = Rings(totals.copy(), records, own if self.has_steps else records)
        return draft

    def has_room(self, n_steps: int) -> bool:
        n_more = (n_steps + 1) * self._shape.n_records_of_a_label if self.has_steps else 0
        return self._rings.own.n_records + n_more <= self.most[0]

    def exported(self) -> "SeriesHistory":
        exported = copy.copy(self)
        exported._first = FirstSteps.none(len(self.recipe.columns))
        return exported

    def arrived(self, events: Events, labels: Labels, places: Array) -> Arrived:
        is_usable = is_labelled(labels.values) & (events.times != NO_INSTANT)
        arrived = Arrived(events, np.array(labels.values, np.float64), places)
        return arrived if is_usable.all() else arrived.take(is_usable)

    def learn(self, events: Events, labels: Labels, is_prompt: bool = False) -> Array:
        """Take events with their labels, which no event knows before the horizon has passed."""
        order = events.times.argsort(kind="stable")
        events, labels = events.take(order), labels._replace(values=labels.values[order])
        found = self.observe(events, self.arrived(events, labels, np.arange(order.size) + 1))
        return found if (np.diff(order) > 0).all() else found[order.argsort()]

    def observe(self, events: Events, arrived: Arrived | None = None) -> Array:
        """Take events, and any labels that arrive between them."""
        arrived, n_blank = arrived or self._first.labels.take(slice(0)), 0
        out, n = self._blank(events), events.times.size
        if not self.has_steps:
            first, n_blank = self._first.with_events(events, self.recipe.n_entities, self.n_events)
            arrived = arrived._replace(places=(arrived.places - n_blank).clip(0))
            arrived = first.labels.followed_by(arrived.take(np.arange(arrived.labels.size)))
            if n_blank < n:
                self._use(first.grid(self._ahead))
            else:
                self._first = first._replace(labels=arrived)
        self._rings.totals["n_events"] += n
        if self.has_steps:
            self._take(events.take(slice(n_blank, None)), arrived, out[n_blank:])
            self._rings.totals["n_forecasts"] += np.count_nonzero(~np.isnan(out[:, SCALE]))
        return out

    def steps_of(self, times: Array) -> Array:
        return steps_of(self.grid, times)

    def are_repeats(self, events: Events, labels: Array, repeated: set[int] | None = None) -> Array:
        """Whether it has learned each row. They must be all the rows that come for their steps.

        `repeated` gathers the steps that one table repeats. With several, the table states the past
        again. A row that differs is then a correction, and is refused: it would be averaged in.
        """
        if not self.has_steps:
            return np.zeros(labels.size, np.bool_)
        steps = self.steps_of(events.times)
        found, differing = compared(self._shape, self._rings, steps, events, labels)
        if repeated is not None and not self.has_crowded_steps:
            repeated.update(np.unique(steps[found])[:2].tolist())
            if differing.size and len(repeated) > 1:
                when = self._in_words(int(events.times[differing].min()))
                raise InputError(
                    f"the rows repeat some that the model has learned, but change a value of {when}"
                    ". A forecast cannot unlearn one: train afresh, or leave out the changed rows"
                )
        return found

    @property
    def has_crowded_steps(self) -> bool:
        """Whether it is usual for a step to have several rows of one series."""
        totals = self._rings.totals[0]
        return bool(100 * totals["n_joining"] > totals["n_steps"])

    def _positions(self, times: Array) -> Array:
        is_timed = times != NO_INSTANT
        return np.where(is_timed, self.grid.positions(np.where(is_timed, times, 0)), NEVER)

    def ask(self, events: Events, refuses: bool = True) -> tuple[Array, list[str]]:
        """The columns of rows that are no events, and any warnings. This changes nothing.

        It `refuses` rows beyond the horizon, or else widens their bounds.
        """
        out = self._blank(events)
        if self.has_steps:
            if refuses:
                self._refuse_beyond_horizon(events)
            self._take(events, self._first.labels, out)
        is_read = (events.times != NO_INSTANT) | ~np.isnan(events.cells).all(axis=1)
        is_blank = np.isnan(out[:, SCALE]) & (is_read | (not events.cells.size))
        found = [_NO_FORECAST if self.has_steps else _TOO_YOUNG] * bool(is_blank.any())
        found += [_NEW_SERIES] * bool((~np.isnan(out[:, DEVIATION])).any())
        return out, found + [_OVERDUE] * bool((out[:, WIDENING] > _OVERDUE_WIDENING).any())

    def _blank(self, events: Events) -> Array:
        return np.full((events.times.size, len(self.derived)), np.nan, np.float32)

    def _take(self, events: Events, arrived: Arrived, out: Array) -> None:
        grid, positions = self.grid, self._positions(events.times)
        times = np.where(positions == NEVER, 0, events.times)
        labels = grid.positions(arrived.events.times), arrived.events.cells, *arrived[1:]
        steps = Steps(positions, grid.cutoffs(times, self._ahead), events.cells, *labels)
        past, done = Past.new(self._shape.n_slots), np.zeros(2, np.int64)
        n_more = self._shape.n_records_of_a_label
        while not take_steps(self._shape, self._rings, steps, past, n_more, out, done):
            table, n_forgotten = self._rings.own.with_room(n_more, self.most[0])
            self._rings = self._rings._replace(own=table)
            self._n_forgotten += n_forgotten

    def _refuse_beyond_horizon(self, events: Events) -> None:
        """Refuse rows that lie further after the last label than a backtest's rows do."""
        totals, own, _ = self._rings
        if not own.n_records or not (times := events.times[events.times != NO_INSTANT]).size:
            return
        [pooled] = own.times[: own.n_records][own.times[: own.n_records, KEY] == POOLED]
        known = np.sort(pooled[FIRST_SLOT : FIRST_SLOT + self._shape.n_slots]) >> FRACTION_BITS
        known, steps = known[known != NEVER >> FRACTION_BITS], self.grid.positions(times)
        places = known.searchsorted(steps := steps >> FRACTION_BITS, "right")
        ahead = np.where(places, steps - known[places - 1], 0)
        if (is_beyond := ahead > max(self._shape.n_ahead, totals["usual_gap"][0])).any():
            first = int(np.flatnonzero(is_beyond)[times[is_beyond].argmin()])
            when = self._in_words(int(times[first]))
            raise InputError(
                f"the model forecasts up to {self.horizon} ahead, and {when} is "
                f"{ahead[first]:,} steps of {self.grid.in_words()} after the last value that it "
                "knows. Let it learn the values since, or train one with a longer --horizon"
            )

    def _in_words(self, instant: int) -> str:
        if self.recipe.time.unit == SECONDS:
            return f"the time {instant / 10**6:.15g}"
        return str(np.datetime64(instant // 10**6, "s")).removesuffix("T00:00:00")

    def warnings_of_events(self, events: Events, columns: Array) -> list[str]:
        """A stream's first rows have no forecast either, which is no cause for a warning."""
        found = [_UNTIMED] * bool((events.times == NO_INSTANT).any())
        return found + [_OVERDUE] * bool((columns[:, WIDENING] > _OVERDUE_WIDENING).any())

    def _stored(self) -> _Stored:
        totals, own, _ = self._rings
        return _Stored(totals, self.grid, self._first, *own.records, self._n_forgotten)

    def state(self) -> dict[str, Any]:
        return {"series": self.recipe, "records": codec.encode(self._stored())}

    @staticmethod
    def restored(state: dict[str, Any], max_bytes: int, horizon: str) -> "SeriesHistory":
        """Raise ValueError or TypeError if the `state` is unsound."""
        history, what = (
            SeriesHistory(SeriesRecipe.restored(state["series"]), max_bytes, horizon),
            "the series",
        )
        totals, grid, first, times, numbers, n = codec.decode(state["records"], history._stored())
        require(totals.size == 1 and within(totals["n_steps"], 0, 2**62), what)
        first.validate(len(history.recipe.columns))
        history._first, history._n_forgotten = first, n
        history._rings = history._rings._replace(totals=totals)
        if grid != _NO_GRID:
            grid.validate()
            history._use(grid)
            check_records(times, numbers, history._rings.own, totals["n_steps"][0])
            has_pooled = POOLED in times[:, KEY] or not len(times)
            require(within(totals["usual_gap"], 0, history._shape.n_pause), what)
            require(
                has_pooled
                and len(times) <= history.most[0]
                and np.isfinite(numbers[:, : 2 * history._shape.n_slots]).all(),
                what,
            )
            own = Table.of(times, numbers, max(len(times), 1))
            history._rings = history._rings._replace(own=own)
        return history
