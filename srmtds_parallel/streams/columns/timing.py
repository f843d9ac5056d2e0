"""The part of a run's plan that says where the times of its events and labels are."""

import dataclasses

from ...errors import InputError
from ...notices import Notices
from ...settings import NO_TIME, Settings
from ...support import listing, quoted
from ..rows import DATETIME, NO_INSTANT, TimeColumn
from ..rows.parsed import WALL_CLOCK
from . import instants
from .categories import read_categories
from .instants import Order
from .judging import judge
from .naming import find_columns
from .plan import Plan
from .planning import FirstCells
from .times import read_times


def with_times(
    plan: Plan, sample: FirstCells, settings: Settings, is_last: bool, notices: Notices
) -> Plan | None:
    """The plan that reads stamps. None if more rows must tell, unless the sample `is_last`."""
    time = None
    if settings.horizon and settings.time is None and not plan.time:
        if (name := _only_time(plan, sample, settings, is_last)) is None:
            return None
        order, column = settings.date_order or plan.date_orders.get(name), sample.columns[name]
        time = instants.stated_time_column(name, column, plan.notation, order, "--horizon")
    elif settings.horizon and settings.time is None:
        time = plan.time
    elif settings.time not in (None, NO_TIME):
        time = _stated(plan, sample, settings)
    elif settings.time is None and not settings.shuffle:
        orders = _orders(plan, sample, settings)
        if any(order.is_open for order in orders.values()) and not is_last:
            return None
        time = _recognised(plan, orders, settings, notices)
    elif settings.time is None and (
        own := instants.event_time_among(_orders(plan, sample, settings))
    ):
        notices.warn(
            f"the rows are in order of {quoted(own.name)}, and --shuffle tests on rows from among "
            "those learned. Later rows may do much worse"
        )
    label_time = plan.label_time and _of_labels(plan.label_time.name, time, plan, sample, settings)
    if settings.horizon:  # Its seasons go by the clock on the wall.
        time, label_time = (x and x._replace(clock=WALL_CLOCK) for x in (time, label_time))
    return dataclasses.replace(plan, time=time, label_time=label_time, reads_stamps=True)


def _only_time(plan: Plan, sample: FirstCells, settings: Settings, is_last: bool) -> str | None:
    """A forecast's time, whose rows may be in any order. None if more rows must tell."""
    times = list(_orders(plan, sample, settings))
    if not times:
        raise InputError(
            "--horizon needs each row's time, and no column has dates or times. Write them as "
            "2024-03-31 or 2024-03, in a column and not an index; or name numbered periods in "
            "--time"
        )
    if times[1:]:
        names = listing([each.name for each in times])
        raise InputError(f"--horizon: {names} all hold times. Name that of the target in --time")
    [(name, unit, order, _)] = times
    is_unsure = not (unit or order) and read_times(sample.columns[name], plan.notation).is_ambiguous
    return None if is_unsure and not is_last else name


def _stated(plan: Plan, sample: FirstCells, settings: Settings) -> TimeColumn:
    names = [*sample.columns, *plan.columns] if sample.first.keyed else list(sample.columns)
    [name, *_] = find_columns((str(settings.time),), names, "--time", sample.first.from_folders)
    if name == plan.target:
        raise InputError(f"--time: {quoted(name)} is the target; name another with --target")
    if name not in sample.columns or (plan.time and plan.time.name == name):
        return plan.time or TimeColumn(name)
    order = settings.date_order or plan.date_orders.get(name)
    time = instants.stated_time_column(name, sample.columns[name], plan.notation, order, "--time")
    found, bad = instants.read_instants(sample.columns[name], plan.notation, time)
    if bad is not None and 2 * bad.sum() > bad.size:
        raise InputError(f"--time: {quoted(name)} holds neither times nor seconds")
    own = Order.of(found[found != NO_INSTANT])
    may_be_in_order = own.is_open or own.is_in_order or found.size < instants.LEAST_ROWS
    if not (may_be_in_order or settings.horizon):
        raise InputError(
            f"--time: the first rows are not in the order of {quoted(name)}. Sort them by it"
        )
    return time


def _orders(plan: Plan, sample: FirstCells, settings: Settings) -> dict[TimeColumn, Order]:
    """A learner that leaves times out gets an event time only if a flag needs one."""
    if not (plan.reads_events or settings.needs_time or settings.ttl):
        return {}

    def holds_times(name: str) -> bool:
        if plan.reads_events or name in plan.stated:
            return plan.kind_of(name) == DATETIME
        column, declared = sample.columns[name], sample.declared.get(name)
        return judge(name, column, plan.notation, True, declared).kind == DATETIME

    names = [plan.time.name] if plan.time else filter(holds_times, sample.columns)
    columns = {name: sample.columns[name] for name in names if name in sample.columns}
    least = 1 if settings.needs_time and not plan.time else instants.LEAST_ROWS
    return dict(
        instants.order_of(name, column, plan.notation, settings.date_order)
        for name, column in columns.items()
        if len(column) >= least
    )


def _recognised(
    plan: Plan, orders: dict[TimeColumn, Order], settings: Settings, notices: Notices
) -> TimeColumn | None:
    """A model keeps its own, unless the rows show that they are not in its order."""
    if plan.time and (not orders or any(x.is_open or x.is_in_order for x in orders.values())):
        return plan.time
    time = instants.event_time_among(orders)
    if not time and (names := [each.name for each, order in orders.items() if order.is_reversed]):
        notices.warn(
            f"the rows are newest first by {listing(names)}. Sort them oldest first, so that the "
            "model is tested on what came after its training"
        )
    return time


def _of_labels(
    name: str, time: TimeColumn | None, plan: Plan, sample: FirstCells, settings: Settings
) -> TimeColumn:
    """A column that has had no value yet is read as the events' times are."""
    cells = sample.columns.get(name)
    if cells is None or not read_categories(cells[:1000], plan.notation)[1]:
        return time._replace(name=name) if time else TimeColumn(name)
    order = settings.date_order or (time and time.order) or None
    return instants.stated_time_column(name, cells, plan.notation, order, "--label-time")
