"""A recipe's features in the user's words: their names, and the column that each counts under."""

from ...streams.rows import Derived
from . import recipe as r
from .recipe import NO_COLUMN, Recipe

UNITS = {"year": 365 * 86_400, "week": 7 * 86_400, "day": 86_400, "hour": 3600, "minute": 60}
_LANES = ("", " (third class)", " (fourth class)")
_OF_A_SUBJECT = {
    r.COUNT: "earlier events",
    r.GAP: "log seconds since the last event",
    r.LAST_LABEL: "last label",
    r.USUAL_LABEL: "usual label",
    r.SHARE: "share of events",
    r.LEAD: "lead in rating",
    r.AGE: "log seconds since the first event",
    r.RECENT_LABEL: "recent labels",
    r.CHANGE_AGE: "log seconds since another label",
    r.LABEL_SUM: "decayed sum of labels",
}
_OF_A_COLUMN = {
    r.RATIO: "over the usual of this {}",
    r.STEP: "less the last of this {}",
    r.DEVIATION: "in deviations of this {}",
    r.SHIFT: "lately, in deviations of this {}",
}


def window_name(microseconds: int) -> str:
    """Such as `hour`, or `30 days`."""
    seconds = microseconds // 10**6
    if own := [unit for unit, size in (UNITS | {"second": 1}).items() if size == seconds]:
        return own[0]
    return f"{seconds // UNITS['day']} days"


def derived_of(recipe: Recipe) -> tuple[Derived, ...]:
    return tuple(
        _derived(recipe, *formula)._replace(is_of_labels=formula[0] in r.OF_LABELS)
        for formula in recipe.formulas.features.tolist()
    )


def _derived(recipe: Recipe, measure: int, subject: int, column: int, detail: int) -> Derived:
    """What is measured of another column counts under that one, and so does a pair's category."""
    names, formulas = [each.name for each in recipe.columns], recipe.formulas
    role, first, second, family = formulas.subjects[subject].tolist()
    entity, topic = names[first], f"{subject} {'labels' if measure in r.OF_LABELS else 'events'}"
    if measure == r.DISTINCT:
        topic = f"{subject} distinct {column}"
        return Derived(entity, f"distinct {names[column]}", topic, (names[column],))
    if column != NO_COLUMN:
        what = _OF_A_COLUMN.get(measure, f"{detail + 1} back for this {{}}").format(entity)
        return Derived(names[column], what, f"{first} column {column}", (entity,))
    if measure == r.IN_WINDOW:
        return Derived(entity, f"events in the last {window_name(formulas.windows[detail])}", topic)
    if measure == r.LEAD:
        other = names[formulas.subjects["first"][detail]]
        return Derived(entity, f"{_OF_A_SUBJECT[measure]} over {other}", topic, (other,))
    what = _OF_A_SUBJECT[measure] + _LANES[detail]
    if second == NO_COLUMN:
        return Derived(entity, what if role == r.ENTITY else f"{what} as {names[family]}", topic)
    if second >= formulas.n_entities:
        return Derived(
            names[second], f"{what} for this {entity}", f"{first} column {second}", (entity,)
        )
    if role == r.REVERSED:
        return Derived(
            names[second], f"{what} with this {entity}, the other way round", topic, (entity,)
        )
    return Derived(entity, f"{what} with this {names[second]}", topic, (names[second],))
