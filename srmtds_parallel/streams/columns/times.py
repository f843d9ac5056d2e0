"""Reading a column as times: minutes since 1970, in UTC if the cell has a zone."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..._types import Array
from ..rows.block import UNDATED
from ..values import NOT_A_NUMBER, Notation
from . import time_spellings as spellings
from .arrays import Column, compute, from_numpy, from_texts, has_value, to_text, truths, view
from .numbers import holds_numbers, read_numbers

_DAY = 1440
_EARLIEST, _LATEST = -719_162.0 * _DAY, 2_932_897.0 * _DAY  # The years 1 to 9999.
_PER_MINUTE = {"s": 60, "ms": 60 * 10**3, "us": 60 * 10**6, "ns": 60 * 10**9}
_NOT_A_TIME = (*NOT_A_NUMBER, "NaT", "0000-00-00", "0000-00-00 00:00:00")
_NUMBER = r"(?i)^\s*-?\d+([.,]\d*)?(e\+?\d+)?\s*$"


class Times(NamedTuple):
    minutes: Array  # float64; NaN is missing. See `UNDATED`.
    bad: Array | None = None  # The cells that are no time.
    order: str | None = None  # That dates such as 01/02/2024 were read in.
    is_ambiguous: bool = False  # Some had no known order, and gave only their time of day.


def holds_times(column: Column) -> bool:
    """By its type."""
    return bool(pa.types.is_temporal(column.type) and not _is_span(column.type))


def _is_span(kind: pa.DataType) -> bool:
    return bool(pa.types.is_duration(kind) or pa.types.is_interval(kind))


def spells_times(texts: Column, notation: Notation) -> bool:
    """Whether nearly all cells of a column of text are times, and not as bare numbers."""
    minutes, bad, _, _ = read_times(texts, notation, settles=False)
    is_time = ~np.isnan(minutes)
    n_present = np.count_nonzero(is_time if bad is None else is_time | bad)
    is_time &= ~truths(compute().match_substring_regex(to_text(texts), _NUMBER))
    return bool(10 * np.count_nonzero(is_time) > 9 * n_present)


def read_times(
    column: Column, notation: Notation, order: str | None = None, settles: bool = True
) -> Times:
    """Without an `order`, the first date that can have only one `settles` it for later rows."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if holds_times(column):
        return _checked(_of_type(column), has_value(column))
    if holds_numbers(column):
        numbers, _ = read_numbers(column, notation)
        return _checked(_of_numbers(numbers), ~np.isnan(numbers))
    texts = compute().utf8_trim_whitespace(to_text(column))
    for zone in (None, "UTC") if notation.missing is None else ():
        with contextlib.suppress(pa.ArrowInvalid):  # Most logs are in ISO 8601, and all alike.
            return _checked(_of_type(texts.cast(pa.timestamp("us", zone))), has_value(texts))
    return _of_texts(compute().utf8_lower(texts), notation, order, settles)


def _checked(minutes: Array, is_present: Array) -> Times:
    is_time = ((minutes >= _EARLIEST) & (minutes < _LATEST)) | (np.abs(minutes - UNDATED) <= _DAY)
    bad = is_present & ~is_time
    return Times(np.where(is_present & is_time, minutes, np.nan), bad if bad.any() else None)


def _of_type(column: Column) -> Array:
    kind = column.type
    ticks = view(column, f"i{kind.byte_width}").astype(np.int64)
    if pa.types.is_date32(kind):
        return ticks * float(_DAY)
    minutes: Array = ticks // _PER_MINUTE[getattr(kind, "unit", "ms")]
    return minutes + (UNDATED if pa.types.is_time(kind) else 0.0)


def _of_numbers(numbers: Array) -> Array:
    """Dates such as 20240131 and 20240131235959; or else time since 1970, in a unit by its size."""
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    unit = 1000.0 ** np.digitize(np.abs(numbers), [1e11, 1e14, 1e17])
    minutes: Array = numbers // (60 * unit)
    for scale in (1, 10**4, 10**6):
        rows = np.flatnonzero((numbers >= 19e6 * scale) & (numbers < 21e6 * scale))
        if rows.size:
            dates, rest = np.divmod(numbers[rows].astype(np.int64), scale)
            hours, clock = np.divmod(rest * 10**4 // scale, 100)
            days = _each(to_text(from_numpy(dates)), lambda text: spellings.days_of(text).get(""))
            is_date = ~np.isnan(days) & (hours < 24) & (clock < 60)
            minutes[rows[is_date]] = (_DAY * days + 60 * hours + clock)[is_date]
    return minutes


def _distinct(texts: Column) -> tuple[Array, list[str]]:
    encoded = texts.dictionary_encode()
    return view(encoded.indices, np.int32), encoded.dictionary.to_pylist()


def _each(texts: Column, parse: Callable[[str], int | None], if_empty: float = 0) -> Array:
    """Parses each different text once. NaN where that fails."""
    places, distinct = _distinct(texts)
    return np.array([parse(text) if text else if_empty for text in distinct], np.float64)[places]


def _of_texts(texts: Column, notation: Notation, order: str | None, settles: bool) -> Times:
    pc, words = compute(), _NOT_A_TIME if notation.missing is None else notation.missing
    is_missing = truths(pc.is_in(texts, from_texts(["", *map(str.lower, words)])))
    is_present, minutes = has_value(texts) & ~is_missing, np.full(len(texts), np.nan)
    is_number = is_present & truths(pc.match_substring_regex(texts, _NUMBER))
    if (rows := np.flatnonzero(is_number)).size:
        numbers, _ = read_numbers(texts.take(from_numpy(rows)), notation._replace(decimal=None))
        minutes[rows] = _of_numbers(numbers)
    rows = np.flatnonzero(is_present & ~is_number)
    parts = pc.extract_regex(texts.take(from_numpy(rows)), spellings.PARTS)
    rows, parts = rows[has_value(parts)], parts.drop_null()
    if not rows.size:
        return _checked(minutes, is_present)
    dates, clocks, halves, zones = parts.flatten()
    days, order, is_ambiguous = _days(dates, order, settles)
    clocks = pc.binary_join_element_wise(clocks, halves, from_texts([""])[0])
    is_undated = days == UNDATED / _DAY
    clock = _each(clocks, spellings.minutes_of) - _each(zones, spellings.offset_of)
    minutes[rows] = _DAY * days + np.where(is_undated, clock % _DAY, clock)
    # The pattern's parts are all optional, but a time has a date, or else more than an hour.
    is_bare = ~truths(pc.match_substring_regex(clocks, "[:m]"))
    minutes[rows[is_bare & (view(pc.binary_length(dates), np.int32) == 0)]] = np.nan
    return _checked(minutes, is_present)._replace(order=order, is_ambiguous=is_ambiguous)


def _days(dates: Column, order: str | None, settles: bool) -> tuple[Array, str | None, bool]:
    """Days since 1970; the order, if one was used; and whether some dates had to be passed over."""
    places, distinct = _distinct(dates)
    undated = {spellings.ANY_ORDER: int(UNDATED / _DAY)}
    readings = [spellings.usual_readings(text) if text else undated for text in distinct]
    needs_order = [spellings.ANY_ORDER not in each for each in readings]
    first = 0 if order else places.size  # The row from which the order holds.
    if order is None and settles:
        # Arrow lists the different dates as they first appear.
        sure = (at for at, each in enumerate(readings) if needs_order[at] and len(each) == 1)
        if (at := next(sure, None)) is not None:
            [order], first = readings[at], int((places == at).argmax())
    is_open = np.array([len(set(each.values())) > 1 for each in readings])[places[:first]]
    days = np.array([next(iter(each.values()), None) for each in readings], np.float64)[places]
    days[:first][is_open] = UNDATED / _DAY
    if order is None or not any(needs_order):
        return days, None, bool(is_open.any())
    in_order = [
        spellings.days_of(text).get(order) if needs else each[spellings.ANY_ORDER]
        for text, each, needs in zip(distinct, readings, needs_order, strict=True)
    ]
    days[first:] = np.array(in_order, np.float64)[places[first:]]
    return days, order, bool(is_open.any())
