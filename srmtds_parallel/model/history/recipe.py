"""The recipe: which columns a history reads, whose records it keeps, and which features it makes.

A *subject* is what has a record: an entity, such as one card, or a pair, such as one card at one
shop. A feature is a *measure* of one of an event's subjects.
"""

from typing import Any, NamedTuple

import numpy as np

from ...streams.columns import NOMINAL, NUMERIC
from ...streams.rows import HASHED, TimeColumn
from ...support import Array, record, require, within
from ..file import codec

NO_COLUMN = -1
N_WINDOWS = 3
N_LANES = 3  # The classes that have label features: those that came second, third and fourth.

# The roles of subjects. The first two have an entity's record, and the others a pair's.
# OTHER_ROLE is an entity as it was in another column, and REVERSED a pair the other way round.
# Events only read those. A RATING is shared by an entity's two columns.
ENTITY, OTHER_ROLE, PAIR, REVERSED, RATING = range(5)
SUBJECT = record(role="i8", first="i8", second="i8", family="i8")  # Two columns, and a key's salt.

# Files hold these numbers. The comments say what a feature's `detail` is.
(
    COUNT,
    GAP,
    USUAL_LABEL,  # A lane.
    SHARE,
    LEAD,  # The other rating's subject. The later measures need an entity's record.
    AGE,
    IN_WINDOW,  # A window.
    LAST_LABEL,
    RECENT_LABEL,  # A lane.
    CHANGE_AGE,
    LABEL_SUM,
    DISTINCT,  # From here on, measures are of a column too.
    RATIO,
    STEP,
    DEVIATION,
    SHIFT,  # As DEVIATION, of the recent mean with the event's own value.
    PREVIOUS,  # How many events back, less 1.
) = MEASURES = range(17)
N_PREVIOUS = 2
OF_LABELS = (USUAL_LABEL, LEAD, LAST_LABEL, RECENT_LABEL, CHANGE_AGE, LABEL_SUM)
FORMULA = record(measure="i8", subject="i8", column="i8", detail="i8")


class Tracked(NamedTuple):
    """A column, and how it is read."""

    name: str
    kind: str
    convention: str = ""


class Formulas(NamedTuple):
    """What the kernel needs of a recipe.

    The columns are the entities, then the categories, then the numbers. Subject `i` is entity `i`.
    """

    n_entities: int
    n_keys: int  # Entities and categories.
    n_blank: int  # So many first events chose the recipe, and get no features.
    windows: Array  # int64 (N_WINDOWS,): in microseconds, rising
    subjects: Array  # SUBJECT
    features: Array  # FORMULA


class Recipe(NamedTuple):
    time: TimeColumn
    columns: tuple[Tracked, ...]
    formulas: Formulas

    @property
    def entities(self) -> list[str]:
        return [column.name for column in self.columns[: self.formulas.n_entities]]

    def state(self) -> dict[str, Any]:
        return {"time": self.time, "columns": self.columns, "formulas": codec.encode(self.formulas)}

    @staticmethod
    def restored(state: dict[str, Any]) -> "Recipe":
        """Raise ValueError or TypeError if the `state` is unsound."""
        none = Formulas(0, 0, 0, np.zeros(0, np.int64), np.zeros(0, SUBJECT), np.zeros(0, FORMULA))
        columns = tuple(Tracked(*map(str, each)) for each in state["columns"])
        formulas, time = codec.decode(state["formulas"], none), map(str, state["time"])
        require([each.kind in (NUMERIC, NOMINAL, HASHED) for each in columns], _WHAT)
        _check_subjects(formulas, len(columns))
        _check_features(formulas, len(columns))
        return Recipe(TimeColumn(*time), columns, formulas)


_WHAT = "the history's recipe"


def _check_subjects(formulas: Formulas, n_columns: int) -> None:
    n_entities, n_keys, _, windows, subjects, _ = formulas
    require(0 < n_entities <= min(n_keys, subjects.size) and n_keys <= n_columns, _WHAT)
    require(windows.size == N_WINDOWS and within(windows, 1, 2**62), _WHAT)
    roles, is_own = subjects["role"], np.arange(subjects.size) < n_entities
    require(within(roles, ENTITY, RATING) and ((roles == ENTITY) == is_own).all(), _WHAT)
    require(subjects["first"][is_own] == np.arange(n_entities), _WHAT)
    require(within(subjects["first"], 0, n_entities - 1), _WHAT)
    require(within(subjects["second"], NO_COLUMN, n_keys - 1), _WHAT)
    require(subjects["second"][roles == PAIR] != NO_COLUMN, _WHAT)


def _check_features(formulas: Formulas, n_columns: int) -> None:
    n_entities, n_keys, _, _, subjects, features = formulas
    require(within(features["subject"], 0, subjects.size - 1), _WHAT)
    roles = subjects["role"]
    for measure, subject, column, detail in features.tolist():
        require(measure in MEASURES and (measure <= LEAD or roles[subject] <= OTHER_ROLE), _WHAT)
        columns = range(NO_COLUMN, 0)
        if measure >= DISTINCT:
            columns = range(n_keys) if measure == DISTINCT else range(n_keys, n_columns)
        require(column in (range(n_entities, n_keys) if measure == PREVIOUS else columns), _WHAT)
        n_details = {LEAD: subjects.size, PREVIOUS: N_PREVIOUS, IN_WINDOW: N_WINDOWS}
        require(0 <= detail < n_details.get(measure, N_LANES), _WHAT)
        require(measure != SHARE or roles[subject] == PAIR, _WHAT)
        require(measure != LEAD or roles[subject] == roles[detail] == RATING, _WHAT)
