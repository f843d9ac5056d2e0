"""Reading the time of an event or a label, and finding the column that has the events' times.

An *instant* is microseconds since 1970: in UTC if the time has an offset, and otherwise as written.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...support import Array, quoted
from ...support.values import Duration
from ..rows import DATETIME, NO_INSTANT, UNDATED, TimeColumn
from ..rows.parsed import WALL_CLOCK
from ..values import Notation
from . import times, zones
from .arrays import Column
from .judging import judge
from .numbers import read_numbers

SECONDS = "seconds"  # The unit of numbers that count from any start.
LEAST_ROWS = 20  # Fewer may be in order by chance.
MOST_ROWS = 100_000  # That are looked at while a column of times has had only one value.

_MILLION, _MOST_SECONDS = 10**6, 2.0**62 / 10**6
_DAY = 86_400 * _MILLION
# Rows are nearly in order if sorting moves at most a tenth of them by over a tenth of the sample.
_NEARLY = 0.1


def read_instants(
    column: Column, notation: Notation, time: TimeColumn
) -> tuple[Array, Array | None]:
    """The instants, with NO_INSTANT where there is none; and the cells that are no time."""
    if pa.types.is_nested(column.type):
        return np.full(len(column), NO_INSTANT), None
    if time.unit == SECONDS:
        seconds, bad = read_numbers(column, notation)
        is_time = np.abs(seconds) < _MOST_SECONDS
        ticks = np.round(np.where(is_time, seconds, 0) * _MILLION).astype(np.int64)
        return np.where(is_time, ticks, NO_INSTANT), bad
    own = notation._replace(convention=time.unit)
    is_in_utc = time.clock != WALL_CLOCK
    found = times.as_written(column, own, time.order or None, False, is_in_utc, has_seconds=True)
    is_time = found.minutes > UNDATED / 2
    offsets = np.nan_to_num(found.offsets) if is_in_utc and found.offsets is not None else 0
    minutes = np.where(is_time, found.minutes - offsets, 0).astype(np.int64)
    past = np.round(np.where(is_time, found.seconds, 0) * _MILLION).astype(np.int64)
    return np.where(is_time, 60 * _MILLION * minutes + past, NO_INSTANT), found.bad


def later_by(instants: Array, duration: Duration) -> Array:
    """A month after 31 January is the last day of February."""
    if not duration.n_months:
        return instants + round(duration.seconds * _MILLION)
    moments = instants.astype("datetime64[us]")
    days, months = moments.astype("datetime64[D]"), moments.astype("datetime64[M]")
    later = months + duration.n_months
    last_days = (later + 1).astype("datetime64[D]") - 1
    moved = np.minimum(later + (days - months), last_days) + (moments - days)
    found: Array = np.where(instants == NO_INSTANT, NO_INSTANT, moved.astype(np.int64))
    return found


def earlier_by(instants: Array, duration: Duration) -> Array:
    """The latest instants that `later_by` does not take past these."""
    found = later_by(instants, Duration(-duration.seconds, -duration.n_months))
    for _ in range(3 if duration.n_months else 0):  # Several days may lead to a month's last.
        found = np.where(later_by(found + _DAY, duration) <= instants, found + _DAY, found)
    return found


def time_column(name: str, sample: Column, notation: Notation, order: str | None) -> TimeColumn:
    """How to read a column that is known to hold times."""
    if not times.holds_times(sample) and not pa.types.is_nested(sample.type):
        numbers, bad = read_numbers(sample, notation)
        numbers = numbers[~np.isnan(numbers)]
        if numbers.size and (bad is None or np.count_nonzero(bad) < numbers.size):
            judged = judge(name, sample, notation, reads_events=True)
            if judged.convention == zones.SPREADSHEET_DAYS:
                return TimeColumn(name, zones.SPREADSHEET_DAYS)
            if judged.kind != DATETIME and not order and times.share_of_recent(numbers) < 0.9:
                return TimeColumn(name, SECONDS)
    return TimeColumn(name, "", order or times.clock_and_order(sample, notation)[1] or "")


def stated_time_column(
    name: str, sample: Column, notation: Notation, order: str | None, flag: str
) -> TimeColumn:
    """Refuse a column whose first values are not all that an instant needs."""
    time = time_column(name, sample, notation, order)
    if time.unit or pa.types.is_nested(sample.type):
        return time
    found, what = times.read_times(sample, notation, time.order or None), f"{flag}: {quoted(name)}"
    if found.is_ambiguous:
        raise InputError(f"{what} has ambiguous dates. Pass --date-order day-first or month-first")
    if (found.minutes < UNDATED / 2).any():
        raise InputError(f"{what} has times without a full date")
    return time


class Order(NamedTuple):
    """How far a sample of instants is from being in order."""

    is_open: bool  # They are all one, or their dates are ambiguous, so more rows must tell.
    is_in_order: bool = False
    is_reversed: bool = False
    mean_move: float = 0.0  # Of a row, when they are sorted.
    middle: float = 0.0

    @staticmethod
    def of(instants: Array) -> "Order":
        known = instants[instants != NO_INSTANT]
        if known.size < (1 - _NEARLY) * instants.size or not known.size:
            return Order(is_open=False)
        if known.min() == known.max():
            return Order(is_open=True)
        moves, if_reversed = (
            np.abs(each.argsort(kind="stable") - np.arange(known.size))
            for each in (known, known[::-1])
        )
        nearly = [np.mean(each > _NEARLY * known.size) <= _NEARLY for each in (moves, if_reversed)]
        is_reversed = bool(nearly[1] and if_reversed.mean() < moves.mean())
        is_in_order = bool(nearly[0]) and not is_reversed
        return Order(False, is_in_order, is_reversed, float(moves.mean()), float(np.median(known)))


def order_of(
    name: str, sample: Column, notation: Notation, date_order: str | None
) -> tuple[TimeColumn, Order]:
    """How to read a column of times, and how far it is in order."""
    time = time_column(name, sample, notation, date_order)
    order = Order.of(read_instants(sample, notation, time)[0])
    if order.is_in_order or time.unit or time.order:
        return time, order
    is_open = order.is_open or times.read_times(sample, notation).is_ambiguous
    return time, order._replace(is_open=is_open)


def event_time_among(orders: Mapping[TimeColumn, Order]) -> TimeColumn | None:
    """The column that is best in order. Of several the latest, since a row tells of the past."""
    ordered = [(x.mean_move, -x.middle, time) for time, x in orders.items() if x.is_in_order]
    return min(ordered)[2] if ordered else None
