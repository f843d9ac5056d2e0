"""Choosing a recipe from a log's first events: its entities, its windows and its features.

Nothing here depends on the labels, which may be a week away, or on the order of the columns.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ...streams.columns import IGNORED, NUMERIC, Column, Plan, RawBatch, name_hints, to_text
from ...streams.columns.converting import Tolerance, convert
from ...streams.columns.naming import find_columns
from ...streams.columns.planning import are_numbers
from ...streams.rows import DATETIME, HASHED, NO_INSTANT, TEXT, attribute_order
from ...support import Array, quoted
from . import recipe as r
from .events import Events
from .recipe import FORMULA, NO_COLUMN, SUBJECT, Formulas, Recipe, Tracked

MOST_STATED, _MOST_RECOGNISED, _MOST_CATEGORIES, _MOST_NUMBERS = 8, 3, 2, 6
_MANY_VALUES, _FEW_VALUES = 50, 20
_MOST_KINDS = 4  # A `channel` or a `product` with no more values than this is a category.
_ROUGH = 4.0  # How many times chance the counts of neighbouring values differ, among identifiers.
_SERIAL_VALUES, _LEVEL = 150, 0.1  # The most by which their distribution is off a uniform one.
_EVEN = 0.15  # The variance of a panel's counts, over that which chance gives.
_LEAST_SHARED = 0.25  # Of the smaller of two columns' values, if both name the same entities.
_SECOND = 10**6
_MINUTE, _HOUR, _DAY = 60 * _SECOND, 3600 * _SECOND, 86_400 * _SECOND
_WINDOWS = (
    (_SECOND, _MINUTE, _HOUR),
    (_MINUTE, _HOUR, _DAY),
    (_HOUR, _DAY, 7 * _DAY),
    (_DAY, 7 * _DAY, 30 * _DAY),
    (7 * _DAY, 30 * _DAY, 365 * _DAY),
)

_NEEDS_TIME = (
    "--entity needs the time of each event, and no column of times has its first rows in order. "
    "Sort the rows by time, or name the column in --time"
)
# How sure it is that a column names entities.
_BY_NAME, _BY_KIND, _BY_VALUES, _NOT = range(4)
_Formula = tuple[int, int, int, int]  # See FORMULA.


class _Column(NamedTuple):
    tracked: Tracked
    values: Array  # As `Events` has them, row by row.
    distinct: Array
    counts: Array  # Of the distinct values.
    has_digits: bool  # Whether its cells are numbers, whatever its kind.
    changes_within_times: bool

    @property
    def name(self) -> str:
        return self.tracked.name

    @property
    def is_number(self) -> bool:
        return self.tracked.kind == NUMERIC


def wants_history(settings: Settings) -> bool:
    return settings.history and settings.description.reads_events and not settings.shuffle


def recipe_of(cells: RawBatch, plan: Plan, settings: Settings) -> Recipe | None:
    """None if the log has no entities. The plan has the kinds, and reads the events' times."""
    stated = find_columns(settings.entity, cells.names, "--entity", cells.from_folders)
    if plan.time is None:
        if stated:
            raise InputError(_NEEDS_TIME)
        return None
    parsed = convert(cells, plan, Notices(), Tolerance.ANY)
    names = [x for x in parsed.names if x != plan.time.name and plan.kinds[x] != DATETIME]
    tracked = tuple(
        Tracked(x, HASHED if plan.kinds[x] == TEXT else plan.kinds[x], plan.conventions.get(x, ""))
        for x in names
    )
    times, every = Events.of(parsed, tracked)
    columns = {
        each.name: _column(each, own, cells.columns[cells.names.index(each.name)], plan, times)
        for each, own in zip(tracked, every.T, strict=True)
        if plan.kinds[each.name] != TEXT or each.name in stated
    }
    entities = _stated(stated, columns, plan) if stated else _recognised(columns, plan)
    if not entities:
        return None
    others = [x for name, x in columns.items() if name not in [each.name for each in entities]]
    categories, numbers = _categories(others, entities[0]), _numbers(others, plan)
    windows = _windows(times, entities[0].values)
    subjects = _subjects(entities, len(categories))
    n_keys = len(entities) + len(categories)
    features = np.array([*_formulas(subjects, len(entities), n_keys, numbers)], FORMULA)
    formulas = Formulas(len(entities), n_keys, cells.n_rows, windows, subjects, features)
    return Recipe(plan.time, tuple(x.tracked for x in entities + categories + numbers), formulas)


def _column(tracked: Tracked, values: Array, cells: Column, plan: Plan, times: Array) -> _Column:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    has_digits = tracked.kind == NUMERIC or are_numbers(to_text(cells), plan.notation)
    changes = bool(((np.diff(times) == 0) & (np.diff(values) != 0)).any())
    return _Column(tracked, values, distinct, counts, has_digits, changes)


def why_unfit(name: str, plan: Plan) -> str:
    time = plan.time and plan.time.name
    roles = {time: "is the event's time", plan.id: "is the --id of one row"}
    if role := (roles | {plan.target: "is the target"}).get(name):
        return role
    kinds: dict[str | None, str] = {IGNORED: "is left out", DATETIME: "holds times"}
    return kinds.get(plan.kind_of(name), "has no value in the first rows")


def _stated(names: list[str], columns: dict[str, _Column], plan: Plan) -> list[_Column]:
    for name in names:
        if name not in columns:
            raise InputError(f"--entity: column {quoted(name)} {why_unfit(name, plan)}")
    if len(names := list(dict.fromkeys(names))) > MOST_STATED:
        raise InputError(f"--entity takes at most {MOST_STATED} columns")
    return [columns[name] for name in names]


def _rank(column: _Column) -> tuple[int, int, tuple[str, str]]:
    """Those who act come first, then their means, and then the columns with more values."""
    part = min(name_hints.part_in_events(column.name), name_hints.ACTED_ON)
    return part, -column.distinct.size, attribute_order(column.name)


def _evidence(column: _Column, plan: Plan) -> int:
    name, n_distinct, repeats = column.name, column.distinct.size, column.counts.max(initial=0) > 1
    is_quantity = column.is_number and (plan.stated.get(name) or (column.distinct % 1).any())
    if n_distinct < 2 or is_quantity:
        return _NOT
    part = name_hints.part_in_events(name)
    if part == name_hints.ACTOR or (part != name_hints.NO_ENTITY and n_distinct > _MOST_KINDS):
        return _BY_NAME
    if not repeats or name_hints.names_a_quantity(name):
        return _NOT
    if column.tracked.kind == HASHED or (name_hints.names_a_key(name) and n_distinct > _FEW_VALUES):
        return _BY_KIND
    is_no_quantity = not column.is_number or _is_rough(column) or _is_level(column)
    has_many = n_distinct >= _MANY_VALUES and is_no_quantity
    return _BY_VALUES if has_many or _takes_turns(column) else _NOT


def _is_level(column: _Column) -> bool:
    """Serial numbers fill their range evenly, where a quantity has a peak."""
    distinct = column.distinct
    places = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    gaps = np.abs(places - column.counts.cumsum() / column.counts.sum())
    is_cyclic = distinct[-1] <= 366  # As degrees and the days of a year are.
    return bool(distinct.size >= _SERIAL_VALUES and gaps.max() < _LEVEL and not is_cyclic)


def _takes_turns(column: _Column) -> bool:
    """In a panel each entity reports once a round, so their counts are nearly equal."""
    counts, moves_on = column.counts, np.mean(np.diff(column.values) != 0) > 0.9
    is_even = counts.mean() >= 2 and counts.var() < _EVEN * counts.mean()
    # A column of the calendar takes turns too, but never within one time.
    is_no_calendar = column.changes_within_times or (counts.size > 12 and not column.has_digits)
    return bool(counts.size > _MOST_KINDS and is_even and moves_on and is_no_calendar)


def _is_rough(column: _Column) -> bool:
    """A quantity's neighbouring values are about as common as each other, round ones aside."""
    counts = column.counts[column.distinct % 5 != 0]
    return bool(
        counts.size > _FEW_VALUES
        and np.mean(np.diff(counts) ** 2 / (counts[1:] + counts[:-1])) > _ROUGH
    )


def _recognised(columns: dict[str, _Column], plan: Plan) -> list[_Column]:
    """A column that only its values speak for is taken where no surer one is an actor."""
    evidence = {name: _evidence(column, plan) for name, column in columns.items()}
    sure = [name for name, own in evidence.items() if own <= _BY_KIND]
    has_actor = any(name_hints.part_in_events(name) != name_hints.ACTED_ON for name in sure)
    least = _BY_KIND if has_actor else _BY_VALUES
    found: list[_Column] = []
    for column in sorted(columns.values(), key=_rank):
        if evidence[column.name] <= least and not any(_are_one(column, x) for x in found):
            found.append(column)
    others = sorted(found[1:], key=lambda x: (evidence[x.name], -x.distinct.size))
    return sorted(found[:1] + others[: _MOST_RECOGNISED - 1], key=_rank)


def _tells(first: _Column, second: _Column) -> bool:
    """Whether the first column's value has always told the second's, and often enough."""
    pairs = np.column_stack([first.values, second.values])
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    n = len(np.unique(pairs, axis=0))
    return n + _FEW_VALUES <= len(pairs) and np.unique(pairs[:, 0]).size == n


def _are_one(first: _Column, second: _Column) -> bool:
    """Such as a customer's number and email."""
    return _tells(first, second) and _tells(second, first)


def _categories(others: list[_Column], entity: _Column) -> list[_Column]:
    """Those with more values tell more. One that has proved fixed for each entity does not."""
    found = [x for x in others if not x.is_number and x.distinct.size > 1 and x.counts.max() > 1]
    found = [x for x in found if entity.counts.mean() < _FEW_VALUES or not _tells(entity, x)]
    found.sort(key=lambda x: (-x.distinct.size, attribute_order(x.name)))
    return found[:_MOST_CATEGORIES]


def _numbers(others: list[_Column], plan: Plan) -> list[_Column]:
    """Amounts come first, and then the columns with more values."""
    found = [
        x for x in others if x.is_number and x.distinct.size > 2 and _evidence(x, plan) > _BY_KIND
    ]
    found.sort(key=lambda x: (-x.distinct.size, attribute_order(x.name)))
    return sorted(found, key=lambda x: not name_hints.names_an_amount(x.name))[:_MOST_NUMBERS]


def _windows(times: Array, entities: Array) -> Array:
    """They suit the pace of the stream, and that of an entity where its events are dense."""
    is_timed = times != NO_INSTANT
    times, entities = times[is_timed], entities[is_timed]
    order = np.lexsort((times, entities))
    gaps = np.diff(times[order])[np.diff(entities[order]) == 0]
    steps, are_dates = np.sort(np.diff(np.sort(times))), not (times % _DAY).any()
    # The longest pauses, such as nights, say little of the pace; but all of it, between dates.
    n_usual = steps.size - 1 if are_dates else int(0.9 * steps.size)
    pace = float(steps[:n_usual].sum()) / (times.size or 1)
    is_dense = 2 * gaps.size > times.size and np.median(gaps) < _SECOND and (times % _SECOND).any()
    at = 0 if is_dense else 1 + sum(pace > most for most in (2 * _SECOND, 10 * _MINUTE, _HOUR))
    at = max(at, 3) if are_dates else at
    # Where entities report at regular times, a window within their gap would never hold an event.
    least_gap = np.quantile(gaps, 0.1) if 2 * gaps.size > times.size else 0
    while at + 1 < len(_WINDOWS) and _WINDOWS[at][0] <= least_gap:
        at += 1
    return np.array(_WINDOWS[at])


def _are_twins(first: _Column, second: _Column) -> bool:
    """Whether two columns name the same entities, such as a sender and a recipient.

    Small numbers are shared by chance, so the names must go together too.
    """
    if first.is_number != second.is_number:
        return False
    n_shared = np.intersect1d(first.distinct, second.distinct).size
    are_partners = name_hints.name_partners(first.name, second.name)
    is_shared = n_shared >= _LEAST_SHARED * min(first.distinct.size, second.distinct.size)
    return are_partners or (is_shared and not first.has_digits)


def _subjects(entities: list[_Column], n_categories: int) -> Array:
    """Each entity is paired with the first, and that one with each category too."""
    n = len(entities)
    found = [(r.ENTITY, at, NO_COLUMN, at) for at in range(n)]
    pairs = [(0, other) for other in range(1, n + n_categories)]
    twins = (
        x for x in itertools.combinations(range(n), 2) if _are_twins(*(entities[i] for i in x))
    )
    twin = next(twins, None)
    pairs += [twin] if twin and twin not in pairs else []
    found += [(r.PAIR, *pair, n + at) for at, pair in enumerate(pairs)]
    if twin:
        (first, second), family = twin, n + len(pairs)
        found += [
            (r.OTHER_ROLE, first, NO_COLUMN, second),
            (r.OTHER_ROLE, second, NO_COLUMN, first),
        ]
        found += [(r.REVERSED, second, first, n + pairs.index(twin))]
        found += [(r.RATING, column, NO_COLUMN, family) for column in twin]
    return np.array(found, SUBJECT)


def _formulas(
    subjects: Array, n_entities: int, n_keys: int, numbers: list[_Column]
) -> Iterator[_Formula]:
    for at, (role, first, second, _) in enumerate(subjects.tolist()):
        if role == r.ENTITY:
            yield from _of_an_entity(at, range(n_entities, n_keys), numbers)
        elif role == r.PAIR and second >= n_entities:
            yield from [(r.SHARE, at, NO_COLUMN, 0), (r.DISTINCT, first, second, 0)]
        elif role != r.RATING:
            yield from ((x, at, NO_COLUMN, 0) for x in (r.COUNT, r.GAP, r.USUAL_LABEL))
        elif subjects["role"][at - 1] == r.RATING:
            yield r.LEAD, at - 1, NO_COLUMN, at
        if role == r.PAIR and second < n_entities:
            yield from [(r.DISTINCT, first, second, 0), (r.DISTINCT, second, first, 0)]


def _of_an_entity(at: int, categories: range, numbers: list[_Column]) -> Iterator[_Formula]:
    """Only the first entity follows the categories, and more than one number."""
    for measure in (r.COUNT, r.GAP, r.AGE, r.LAST_LABEL, r.CHANGE_AGE, r.LABEL_SUM):
        yield measure, at, NO_COLUMN, 0
    for measure, n in (
        (r.IN_WINDOW, r.N_WINDOWS),
        (r.USUAL_LABEL, r.N_LANES),
        (r.RECENT_LABEL, r.N_LANES),
    ):
        yield from ((measure, at, NO_COLUMN, detail) for detail in range(n))
    for column, number in enumerate(numbers[: 1 if at else None], categories.stop):
        yield r.RATIO if _is_a_size(number) else r.DEVIATION, at, column, 0
        yield r.STEP, at, column, 0
        if not at:
            yield r.SHIFT, at, column, 0
    for column in () if at else categories:
        yield from ((r.PREVIOUS, at, column, back) for back in range(r.N_PREVIOUS))


def _is_a_size(number: _Column) -> bool:
    """Whether its values differ by factors, as amounts do and temperatures do not."""
    low, high = np.quantile(number.values[~np.isnan(number.values)], [0.05, 0.95])
    return bool(low >= 0 and (high > 2 * low or name_hints.names_an_amount(number.name)))
