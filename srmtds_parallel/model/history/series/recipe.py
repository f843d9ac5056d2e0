"""A forecast's recipe: its time, the columns that name a series, and the others that it follows."""

from typing import Any, NamedTuple

from ....errors import InputError
from ....settings import Settings
from ....streams.columns import IGNORED, NOMINAL, NUMERIC, Plan, RawBatch
from ....streams.columns.naming import find_columns
from ....streams.rows import HASHED, TEXT, TimeColumn, attribute_order
from ....support import quoted, require
from ..choosing import MOST_STATED, why_unfit
from ..recipe import Tracked

_MOST_FOLLOWED = 6


class SeriesRecipe(NamedTuple):
    time: TimeColumn
    columns: tuple[Tracked, ...]  # The entities, then the categories, then the numbers.
    n_entities: int

    @property
    def entities(self) -> list[str]:
        return [column.name for column in self.columns[: self.n_entities]]

    @property
    def n_keys(self) -> int:
        return self.n_entities + sum(x.kind != NUMERIC for x in self.columns[self.n_entities :])

    @staticmethod
    def of(cells: RawBatch, plan: Plan, settings: Settings) -> "SeriesRecipe":
        """The plan has the kinds of the first rows' columns, and their time."""
        assert plan.time is not None
        if plan.stated.get(plan.time.name) == IGNORED:
            raise InputError(
                f"a forecast needs its time, so {quoted(plan.time.name)} cannot be ignored"
            )
        stated = find_columns(settings.entity, cells.names, "--entity", cells.from_folders)
        if len(entities := sorted(set(stated), key=attribute_order)) > MOST_STATED:
            raise InputError(f"--entity takes at most {MOST_STATED} columns")
        for name in entities:
            if name == plan.time.name or plan.kind_of(name) not in (NOMINAL, NUMERIC, HASHED, TEXT):
                raise InputError(f"--entity: column {quoted(name)} {why_unfit(name, plan)}")
        others = sorted(set(cells.names) - {plan.time.name, *entities}, key=attribute_order)
        numbers, categories = (
            [x for x in others if plan.kind_of(x) == kind] for kind in (NUMERIC, NOMINAL)
        )
        numbers = numbers[:_MOST_FOLLOWED]
        categories = categories[: _MOST_FOLLOWED - len(numbers)]
        kinds = {name: HASHED if kind == TEXT else kind for name, kind in plan.kinds.items()}
        names = entities + categories + numbers
        columns = tuple(Tracked(x, kinds[x], plan.conventions.get(x, "")) for x in names)
        return SeriesRecipe(plan.time, columns, len(entities))

    @staticmethod
    def restored(state: Any) -> "SeriesRecipe":
        """Raise ValueError or TypeError if the `state` is unsound."""
        time, stored, n_entities = state
        columns = tuple(Tracked(*map(str, each)) for each in stored)
        is_sound = 0 <= n_entities <= len(columns)
        require(is_sound and {x.kind for x in columns} <= {NUMERIC, NOMINAL, HASHED}, "the series")
        return SeriesRecipe(TimeColumn(*map(str, time)), columns, int(n_entities))
