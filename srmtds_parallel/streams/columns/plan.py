"""The plan: what each column of an input is for."""

import collections
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...support import KnownNames, key
from ..rows import DATETIME, EVENT_KINDS, Header, TimeColumn
from ..values import Notation
from .arrays import Column
from .judging import judge
from .numbers import sign_of
from .raw import IGNORED, NOMINAL, NUMERIC, RawBatch
from .samples import Judgement
from .targets import Target


@dataclass
class Plan:
    """A column that is not in `kinds` has had no value yet.

    Each column has one name here, and in all that follows. `matched` gives cells those names.
    A plan in use is never changed, since threads share it. `planning` makes new ones.
    """

    columns: list[str]
    target: str
    notation: Notation
    target_reader: Target
    kinds: dict[str, str] = field(default_factory=dict)
    weight: str = ""
    time: TimeColumn | None = None
    label_time: TimeColumn | None = None
    id: str = ""
    reads_stamps: bool = False  # Only a run's rows and labels have any, and a history's rows.
    keep: dict[str, str] = field(default_factory=dict)  # For each column, its name in the output.
    keeps_cells: bool = False  # Those that a batch's values do not tell. See `ParsedBatch.cells`.
    has_numeric_labels: bool = False  # Then NaN and the like are missing labels, not classes.
    # Then even an empty row needs a prediction, or all later ones would shift.
    only_predicts: bool = False
    is_closed: bool = False  # The attributes are a model's, and other columns are of no use.
    reads_events: bool = False  # Times, identifiers and text are used unasked.
    stated: dict[str, str] = field(default_factory=dict)  # The kinds that settings have named.
    conventions: dict[str, str] = field(default_factory=dict)  # See `Notation`.
    stated_date_order: str | None = None
    date_orders: dict[str, str] = field(default_factory=dict)  # As far as the rows have shown.
    settles_dates: bool = True  # Whether a row can show the order of later rows' dates.

    @functools.cached_property
    def known(self) -> KnownNames:
        return KnownNames([*self.columns, *self.kinds, *self.keep])

    @functools.cached_property
    def header(self) -> Header:
        left_out = frozenset(name for name, kind in self.kinds.items() if kind == IGNORED)
        events = {name: kind for name, kind in self.kinds.items() if kind in EVENT_KINDS}
        reading = events, self.date_orders, self.conventions, self.stated, self.reads_events
        is_numeric = self.target_reader.is_numeric
        header = Header(self.target, tuple(self.columns), left_out, *reading, is_numeric, self.time)
        return header.with_date_order(self.stated_date_order)

    @property
    def stamped(self) -> list[str]:
        """The columns that give the rows their stamps."""
        times = (each.name for each in (self.time, self.label_time) if each)
        return [*times, *filter(None, [self.id])] if self.reads_stamps else []

    def notation_of(self, name: str) -> Notation:
        return self.notation.with_convention(self.conventions.get(name, ""))

    def reading_of(self, name: str) -> tuple[str | None, ...]:
        """All that decides what a column's cells mean."""
        return self.kinds.get(name), self.conventions.get(name), self.date_orders.get(name)

    def judge(self, name: str, sample: Column, declared: str | None) -> Judgement:
        stated = self.stated.get(name)
        return judge(name, sample, self.notation, self.reads_events, declared, stated)

    def with_judgements(self, found: Mapping[str, Judgement]) -> "Plan":
        """The same plan, if they change nothing."""
        readings = {
            name: (
                self.stated.get(name, each.kind),
                each.convention or ("" if each.kind == self.stated.get(name) == NUMERIC else None),
                None if self.stated_date_order else each.date_order,
            )
            for name, each in found.items()
        }
        readings = {name: own for name, own in readings.items() if own != self.reading_of(name)}
        if not readings:
            return self

        def updated(table: dict[str, str], at: int) -> dict[str, str]:
            merged = table | {name: own[at] for name, own in readings.items()}
            return {name: value for name, value in merged.items() if value is not None}

        # A column that is left out is no attribute, so only this list remembers it.
        left_out = [name for name, own in readings.items() if own[0] == IGNORED]
        return replace(
            self,
            columns=list(dict.fromkeys([*self.columns, *left_out])),
            kinds=updated(self.kinds, 0),
            conventions=updated(self.conventions, 1),
            date_orders=updated(self.date_orders, 2),
        )

    def with_target_sign(self, labels: Column) -> "Plan":
        """The plan with the sign of a target's first numbers that have one."""
        if self.target in self.conventions or not (sign := sign_of(labels, self.notation)):
            return self
        return replace(self, conventions=self.conventions | {self.target: sign})

    def date_order(self, name: str, cells: RawBatch) -> str | None:
        return self.stated_date_order or cells.date_orders.get(name) or self.date_orders.get(name)

    def after(self, date_orders: dict[str, tuple[str, int]], n_rows: int) -> "Plan":
        """The plan with those of a batch's date orders that hold within its first rows."""
        orders = {name: order for name, (order, row) in date_orders.items() if row < n_rows}
        if orders.items() <= self.date_orders.items():
            return self
        return replace(self, date_orders=self.date_orders | orders)

    def matched(self, cells: RawBatch) -> RawBatch:
        return cells.renamed(self.known.match(cells.names))

    def kind_of(self, name: str) -> str | None:
        return self.kinds.get(name, IGNORED if self.is_closed else None)

    def parse_as(self, names: list[str]) -> list[str]:
        """The kind in which a parser had best deliver each column. IGNORED stands for text."""
        is_numeric = self.target_reader.is_numeric and not self.only_predicts
        target = {self.target: NUMERIC if is_numeric else NOMINAL}
        kinds = self.kinds | target | dict.fromkeys([*self.keep, *self.stamped], IGNORED)
        return [kinds.get(name, IGNORED) for name in self.known.match(names)]

    def unsettled(self, cells: RawBatch) -> list[tuple[str, Column]]:
        """The columns that may have their first value in `cells`."""
        pairs = zip(cells.names, cells.columns, strict=True)
        unknown = [(name, column) for name, column in pairs if self._awaits_a_value(name)]
        return [(n, c) for n, c in unknown if c.null_count < len(c) or n in cells.mixed]

    def _awaits_a_value(self, name: str) -> bool:
        """Whether its kind, or the convention of a kind that was stated, is yet to be judged."""
        has_convention = self.stated.get(name) in (DATETIME, NUMERIC)
        return self.kind_of(name) is None or (has_convention and name not in self.conventions)

    def new_twins(self, cells: RawBatch) -> list[str]:
        """New columns whose names differ from another's only by case. They must be remembered."""
        new = [] if self.is_closed else [name for name in cells.names if name not in self.known]
        counts = collections.Counter(map(key, cells.names if new else []))
        return [name for name in new if counts[key(name)] > 1]
