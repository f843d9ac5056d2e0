"""The plan: what each column of an input is for."""

import collections
import functools
from dataclasses import dataclass, field, replace

from ...support import KnownNames, key
from ..rows import EVENT_KINDS, Header
from ..values import Notation
from .arrays import Column
from .raw import IGNORED, NOMINAL, NUMERIC, RawBatch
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
    keep: dict[str, str] = field(default_factory=dict)  # For each column, its name in the output.
    has_numeric_labels: bool = False  # Then NaN and the like are missing labels, not classes.
    # Then even an empty row needs a prediction, or all later ones would shift.
    only_predicts: bool = False
    is_closed: bool = False  # The attributes are a model's, and other columns are of no use.
    reads_events: bool = False  # Times, identifiers and text are used unasked.
    quantities: frozenset[str] = frozenset()  # The columns that were named as numeric.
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
        reading = events, self.date_orders, self.quantities, self.reads_events
        is_numeric = self.target_reader.is_numeric
        header = Header(self.target, tuple(self.columns), left_out, *reading, is_numeric)
        return header.with_date_order(self.stated_date_order)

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
        kinds = self.kinds | target | dict.fromkeys(self.keep, IGNORED)
        return [kinds.get(name, IGNORED) for name in self.known.match(names)]

    def unsettled(self, cells: RawBatch) -> list[tuple[str, Column]]:
        """The columns that may have their first value in `cells`."""
        pairs = zip(cells.names, cells.columns, strict=True)
        unknown = [(name, column) for name, column in pairs if self.kind_of(name) is None]
        return [(n, c) for n, c in unknown if c.null_count < len(c) or n in cells.mixed]

    def new_twins(self, cells: RawBatch) -> list[str]:
        """New columns whose names differ from another's only by case. They must be remembered."""
        new = [] if self.is_closed else [name for name in cells.names if name not in self.known]
        counts = collections.Counter(map(key, cells.names if new else []))
        return [name for name in new if counts[key(name)] > 1]
