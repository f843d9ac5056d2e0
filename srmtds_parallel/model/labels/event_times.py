"""The event times of rows that come a few at a time, in Python or in the service.

Only a ttl needs them. The column is the one that a setting names or the model knows. Otherwise it
is recognised as a file's is, from the first rows.
"""

from typing import Any

import numpy as np

from ...settings import NO_TIME, Settings
from ...streams.columns import Plan, RawBatch, instants, kept_cells
from ...streams.columns.judging import judge
from ...streams.columns.kinds import has_any_value
from ...streams.columns.objects import Values, cells_of_values
from ...streams.rows import DATETIME, NO_INSTANT, TimeColumn
from ...support import KnownNames, key
from ..file import codec
from .clock import EventClock, Timed


class EventTimes:
    def __init__(self, settings: Settings, known: TimeColumn | None) -> None:
        self._settings, self.clock = settings, EventClock.new()
        is_own = known and key(settings.time or known.name) == key(known.name)
        self.column = known if is_own and settings.ttl else None
        self.is_searching = bool(settings.ttl and not is_own and settings.time != NO_TIME)
        # Until the column is found: the cells of those that hold times, and when to look at them.
        self._seen, self._n_seen, self._n_wanted = list[RawBatch](), 0, instants.LEAST_ROWS

    def candidates(self, cells: RawBatch, plan: Plan) -> list[str]:
        pairs = [
            (x, own)
            for x, own in zip(cells.names, cells.columns, strict=True)
            if has_any_value(own)
        ]
        if self._settings.time is not None:
            return list(filter(None, [KnownNames(dict(pairs)).find(self._settings.time)]))
        unnamed = (
            (name, own) for name, own in pairs if plan.stated.get(name, DATETIME) == DATETIME
        )
        return [
            name
            for name, own in unnamed
            if judge(
                name, own[: Settings.infer_rows], plan.notation, True, cells.declared.get(name)
            ).kind
            == DATETIME
        ]

    def search(self, cells: RawBatch, plan: Plan) -> bool:
        """Look at more rows. Returns whether the column has now been found."""
        if not self.is_searching:
            return False
        names, order = self.candidates(cells, plan), self._settings.date_order
        columns = dict(zip(cells.names, cells.columns, strict=True))
        if self._settings.time is not None and names:
            self.column = instants.time_column(names[0], columns[names[0]], plan.notation, order)
            self.is_searching = False
        elif self._settings.time is None:
            own = {name: Values(columns[name]) for name in names}
            self._seen.append(cells_of_values(own, cells.n_rows, str))
            self._n_seen += cells.n_rows
            while self.is_searching and self._n_seen >= self._n_wanted:
                self._recognise(plan)
        return self.column is not None

    def _recognise(self, plan: Plan) -> None:
        """A lone column that is in order need not wait for as many rows as a file's would."""
        self._seen, n = [seen := kept_cells.merged(self._seen)], self._n_wanted
        order, pairs = self._settings.date_order, zip(seen.names, seen.columns, strict=True)
        orders = dict(instants.order_of(name, own[:n], plan.notation, order) for name, own in pairs)
        is_open = any(each.is_open for each in orders.values()) and n < instants.MOST_ROWS
        found = None if is_open else instants.event_time_among(orders)
        if not is_open and (n >= Settings.infer_rows or (found and len(orders) == 1)):
            self.column, self.is_searching, self._seen = found, False, []
        most = Settings.infer_rows if n < Settings.infer_rows else instants.MOST_ROWS
        self._n_wanted = min(2 * n, most)

    def of(self, cells: RawBatch, plan: Plan) -> Timed | None:
        """The times of the next events. A cell that is no time counts as missing."""
        if self.column is None:
            return None
        found = np.full(cells.n_rows, NO_INSTANT)
        if name := KnownNames(cells.names).find(self.column.name):
            column = cells.columns[cells.names.index(name)]
            found, _ = instants.read_instants(column, plan.notation, self.column)
        return self.clock.advance(found)

    def state(self) -> dict[str, Any]:
        return {"column": list(self.column or ()), "clock": codec.encode(self.clock)}

    def restore(self, state: dict[str, Any]) -> None:
        """Raise ValueError if the `state` is unsound."""
        self.clock = codec.decode(state["clock"], self.clock)
        self.clock.validate()
        if state["column"]:
            self.column, self.is_searching = TimeColumn(*map(str, state["column"])), False
