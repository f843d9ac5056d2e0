"""What a history's feature says of one row, in a few words: "6 events in the last hour"."""

import math

from ...support import plural, quoted
from . import recipe as r
from .history import History
from .measuring import MOST_COUNTED, NO_GAP
from .records import N_EXACT
from .wording import UNITS, window_name

# How plainly a measure speaks, if not as well as most. It is set against how unusual a value is.
PLAINNESS = {r.IN_WINDOW: 0.2, r.RATIO: 0.2, r.DEVIATION: 0.2, r.SHIFT: 0.2}
PLAINNESS |= {r.RECENT_LABEL: 0.1, r.GAP: 0.1, r.COUNT: -0.1, r.DISTINCT: -0.1}
PLAINNESS |= {r.PREVIOUS: -1.0, r.LABEL_SUM: -0.3, r.CHANGE_AGE: -0.3, r.AGE: -0.1}


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _duration(log_seconds: float) -> str:
    seconds = round(math.expm1(log_seconds))
    unit, size = next(((x, n) for x, n in UNITS.items() if seconds >= 2 * n), ("second", 1))
    return plural(round(seconds / size), unit)


def phrase(history: History, place: int, value: float, target: str) -> str:
    """The words for the value of the feature at this place of the recipe."""
    formulas, names = history.recipe.formulas, [each.name for each in history.recipe.columns]
    measure, subject, column, detail = formulas.features[place].tolist()
    role, first, second, family = formulas.subjects[subject].tolist()
    if measure == r.DISTINCT:
        n, window = max(round(value), 1) if value == value else 0, window_name(formulas.windows[-1])
        values = f"about {n:,} values of" if n > 1 else "no other"
        return f"{values} {names[column]} in the last {window}"
    if measure > r.DISTINCT or measure == r.SHARE:
        return _of_a_column(measure, value, f"this {names[first]}")
    if measure == r.LEAD:
        other = names[formulas.subjects["first"][detail]]
        side = "below" if value < 0 else "above"
        return (
            f"Elo rating {_number(abs(value))} {side} this {other}'s"
            if value == value
            else "no Elo rating"
        )
    where = "" if role == r.ENTITY else f" as {names[family]}" if role == r.OTHER_ROLE else ""
    if role in (r.PAIR, r.REVERSED):
        other = names[second if role == r.PAIR else first]
        where = f" with this {other}" + (", the other way round" if role == r.REVERSED else "")
    if measure in r.OF_LABELS:
        return _of_labels(history, measure, detail, value, target) + where
    return _of_events(formulas, measure, detail, value) + where


def _of_events(formulas: r.Formulas, measure: int, detail: int, value: float) -> str:
    if value != value or (measure, value) in ((r.COUNT, 0), (r.GAP, NO_GAP)):
        return "no earlier event"
    if measure == r.IN_WINDOW:
        about, window = "about " if value > N_EXACT else "", window_name(formulas.windows[detail])
        return f"{about}{plural(round(value), 'event')} in the last {window}"
    if measure == r.COUNT:
        at_least = "at least " if value >= MOST_COUNTED else ""
        return at_least + plural(int(value), "earlier event")
    if measure == r.GAP:
        return f"{_duration(value)} since the last event"
    is_capped = math.expm1(value) > 0.999 * formulas.windows[-1] / 10**6
    return f"first seen {'at least ' if is_capped else ''}{_duration(value)} ago"


def _of_labels(history: History, measure: int, lane: int, value: float, target: str) -> str:
    label = target if history.classes is None else "label"
    if value != value:
        return f"no change of {label}" if measure == r.CHANGE_AGE else f"no {label} yet"
    if measure == r.CHANGE_AGE:
        return f"{_duration(value)} since it had another {label}"
    kind = {r.USUAL_LABEL: "usual", r.LAST_LABEL: "last"}.get(measure, "recent")
    if history.classes is None:
        return f"{kind} {label} {'adds up to ' if measure == r.LABEL_SUM else ''}{_number(value)}"
    names = [*map(quoted, history.classes.names), "another class"]
    name = names[min(int(value) if measure == r.LAST_LABEL else lane + 1, len(names) - 1)]
    if measure == r.LAST_LABEL:
        return f"last label {name}"
    if measure == r.LABEL_SUM:
        return f"about {plural(round(value), 'recent label')} {name}"
    return f"{value:.0%} of {'recent ' if kind == 'recent' else ''}labels {name}"


def _of_a_column(measure: int, value: float, entity: str) -> str:
    if value != value:
        return f"nothing earlier of {entity} to compare with"
    if measure == r.RATIO:
        return f"{value:,.{1 if abs(value) >= 1 else 2}f} times {entity}'s usual"
    if measure in (r.DEVIATION, r.SHIFT):
        lately, side = "lately " if measure == r.SHIFT else "", "below" if value < 0 else "above"
        return f"{lately}{abs(value):,.1f} deviations {side} {entity}'s usual"
    if measure == r.STEP:
        way = f"{_number(abs(value))} {'less' if value < 0 else 'more'} than"
        return f"{way if value else 'the same as'} {entity}'s last"
    if measure == r.SHARE:
        return f"in {value:.0%} of {entity}'s earlier events" if value else f"new for {entity}"
    return f"after {entity}'s earlier values"
