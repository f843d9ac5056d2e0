"""Reading a column as times: minutes since 1970, by the clock that `zones` gives it."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...support import Array
from ..rows import UNDATED
from ..values import NOT_A_NUMBER, Notation
from . import time_spellings as spellings
from . import zones
from .arrays import Column, compute, from_numpy, from_texts, has_value, to_text, truths, view
from .numbers import are_placeholders, holds_numbers, read_numbers

_DAY = 1440
_EARLIEST, _LATEST = -719_162.0 * _DAY, 2_932_897.0 * _DAY  # The years 1 to 9999.
_PER_MINUTE = {"s": 60, "ms": 60 * 10**3, "us": 60 * 10**6, "ns": 60 * 10**9}
_SMALL_NUMBER = 10**8  # Of seconds, which then end in March 1973.
_SPREADSHEET_EPOCH = 25_569  # The day that a spreadsheet counts for 1 January 1970.
# Since 1970: the years 1980 to 2099. There each unit has its own range.
_RECENT_DAYS = 3652, 47_482
LEAST_NUMBERED = _SPREADSHEET_EPOCH + _RECENT_DAYS[0]  # No smaller number is a recent time.
_NOT_A_TIME = (*NOT_A_NUMBER, "NaT", "0000-00-00", "0000-00-00 00:00:00")
_NUMBER = r"(?i)^\s*-?\d+([.,]\d*)?(e\+?\d+)?\s*$"
_OFFSET = r"(?P<offset>[+-]\d\d(?::?\d\d)?)?$"
_IN_UTC = r"(\d ?z|utc|gmt)( ?\[(etc/)?(utc|gmt)\])?$"
_VERSION = r"^\s*(\d[.-]\d\d?|\d\d[.-]\d)[.-]\d\d\s*$"  # Or an article's number.
_SEASON = rf"^\s*({'|'.join(f'{2000 + n}-{n + 1:02}' for n in range(12))})\s*$"  # Such as 2008-09.
_DURATION = r"^\s*[\d:.]+\s*$"  # If some of them are past 24:00.


class Times(NamedTuple):
    minutes: Array  # float64; NaN is missing. See `UNDATED`.
    bad: Array | None = None  # The cells that are no time.
    order: str | None = None  # That dates such as 01/02/2024 were read in...
    first_in_order: int = 0  # ...from this row on.
    is_ambiguous: bool = False  # Some dates had no known order, and gave only their time of day.
    lacks_years: bool = False  # So did some that had no year.
    has_small_numbers: bool = False  # They were taken as seconds.
    offsets: Array | None = None  # Of the cells from UTC, in minutes; NaN where one has none.
    has_place: Array | bool = False  # Whether a cell names a zone such as `Europe/London`.
    seconds: Array | float = 0.0  # Past each minute, if they were asked for.

    @property
    def is_utc(self) -> Array:
        offsets = np.full(self.minutes.size, np.nan) if self.offsets is None else self.offsets
        found: Array = (offsets == 0) & ~np.asarray(self.has_place)
        return found


def holds_times(column: Column) -> bool:
    return bool(pa.types.is_temporal(column.type) and not _is_span(column.type))


def _is_span(kind: pa.DataType) -> bool:
    return bool(pa.types.is_duration(kind) or pa.types.is_interval(kind))


def count_times(texts: Column, notation: Notation) -> int:
    """The cells of a text column that are times, and can hardly be anything else."""
    times, texts = as_written(texts, notation, None, settles=False), to_text(texts)
    is_time = ~np.isnan(times.minutes)
    has_others = (
        times.bad is not None and (times.bad & ~are_placeholders(texts, times.bad, notation)).any()
    )
    for pattern in (_NUMBER, _VERSION, *([_DURATION] if has_others else [])):
        is_time &= ~truths(compute().match_substring_regex(texts, pattern))
    if truths(compute().match_substring_regex(texts, _SEASON))[is_time].all():
        return 0
    return int(np.count_nonzero(is_time))


def within_the_calendar(column: Column) -> Column:
    """Timestamps in microseconds. A zone does not move the end of 9999 into the next year."""
    column = column.cast(pa.timestamp("us", zone := column.type.tz), safe=False)
    ticks, last = view(column, np.int64), int(_LATEST) * _PER_MINUTE["us"] - 1
    if not zone or ticks.max(initial=0) < last - _DAY * _PER_MINUTE["us"]:
        return column
    offsets = zones.offsets_in(zone, ticks // _PER_MINUTE["us"]).astype(np.int64)
    ticks = np.where(ticks > last, ticks, np.minimum(ticks, last - offsets * _PER_MINUTE["us"]))
    return from_numpy(ticks, has_value(column)).cast(column.type)


def clock_and_order(column: Column, notation: Notation) -> tuple[str, str | None]:
    """The convention of a column of times, and the order of its dates if they show one."""
    times = as_written(column, notation, None, settles=True)
    return zones.convention_of(column, times.minutes, times.offsets), times.order


def _share_within_recent(days: Array) -> float:
    return float(np.mean((days > _RECENT_DAYS[0]) & (days < _RECENT_DAYS[1]))) if days.size else 0.0


def share_of_recent(numbers: Array) -> float:
    """The share of some numbers that read as times of the years 1980 to 2099."""
    return _share_within_recent(_of_numbers(numbers) / _DAY)


def may_be_days(numbers: Array) -> bool:
    """Whether they are nearly all a spreadsheet's numbers for days of those years."""
    return _share_within_recent(numbers - _SPREADSHEET_EPOCH) > 0.9


def may_be_recent(numbers: Array) -> bool:
    """Whether they all count seconds, or a finer unit, from 1970 to between 2001 and 2036."""
    numbers = numbers[np.isfinite(numbers)]
    if numbers.min(initial=np.inf) < 1e9:
        return False
    seconds = numbers / _ticks_per_second(numbers)
    return bool(numbers.size and ((seconds > 1e9) & (seconds < 21e8)).all())


def may_be_hours(numbers: Array) -> bool:
    """Whether they all read as 2024013123 does. Those are also seconds since 1970."""
    is_in_range = numbers.size and _starts_with_a_year(numbers, 10**6).all()
    return bool(is_in_range and not np.isnan(_of_numbers(100 * numbers)).any())


def spans_by_order(column: Column, notation: Notation, order: str) -> tuple[float, float] | None:
    """The minutes that dates such as 24/03/25 cover in `order`, and if their year comes first.

    None unless they can be read in both ways.
    """
    if order == spellings.YEAR_FIRST:
        return None
    own, other = (read_times(column, notation, each) for each in (order, spellings.YEAR_FIRST))
    is_dated = own.minutes > UNDATED / 2
    if not other.order or not is_dated.any() or np.isnan(other.minutes[is_dated]).any():
        return None
    return float(np.ptp(own.minutes[is_dated])), float(np.ptp(other.minutes[is_dated]))


def read_times(
    column: Column, notation: Notation, order: str | None = None, settles: bool = True
) -> Times:
    """Read times. Without an `order`, the first unambiguous date `settles` it for later rows."""
    is_in_utc = notation.convention in ("", zones.UTC)
    times = as_written(column, notation, order, settles, is_in_utc)
    if times.offsets is None:
        return times
    minutes = zones.on_the_clock(times.minutes, times.offsets, times.is_utc, notation.convention)
    is_undated = times.minutes < UNDATED / 2
    return times._replace(minutes=np.where(is_undated, UNDATED + minutes % _DAY, minutes))


def as_written(
    column: Column,
    notation: Notation,
    order: str | None,
    settles: bool,
    is_in_utc: bool = False,
    has_seconds: bool = False,
) -> Times:
    """If the column `is_in_utc`, times may come as UTC has them, which is quicker."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if holds_times(column):
        zone, times = getattr(column.type, "tz", None), _of_type(column, has_seconds)
        if not zone or is_in_utc:
            return times
        times = times._replace(has_place=zones.is_zone_name(zone))
        return _with_offsets(times, zones.offsets_in(zone, times.minutes))
    if holds_numbers(column):
        return _times_of_numbers(
            read_numbers(column, Notation(notation.missing))[0], notation, order
        )
    pc = compute()
    texts = pc.utf8_trim_whitespace(to_text(column))
    for zone in (None, "UTC") if notation.missing is None else ():
        with contextlib.suppress(pa.ArrowInvalid):  # Most logs are in ISO 8601, and all alike.
            times = _of_type(texts.cast(pa.timestamp("us", zone)), has_seconds)
            if not zone or is_in_utc:
                return times
            [ends] = pc.extract_regex(pc.utf8_slice_codeunits(texts, -6), _OFFSET).flatten()
            return _with_offsets(times, _each(ends, spellings.offset_of))
    times = _of_texts(pc.utf8_lower(texts), notation, order, settles, has_seconds)
    is_named = truths(pc.match_substring_regex(texts, r"/[A-Za-z_-]+\]$"))
    return times._replace(has_place=is_named & ~truths(pc.match_substring(texts, "[Etc/")))


def _with_offsets(in_utc: Times, offsets: Array) -> Times:
    offsets = np.where(np.isnan(in_utc.minutes), np.nan, offsets)
    return in_utc._replace(
        minutes=np.minimum(in_utc.minutes + offsets, _LATEST - 1), offsets=offsets
    )


def _checked(minutes: Array, is_present: Array) -> Times:
    is_time = ((minutes >= _EARLIEST) & (minutes < _LATEST)) | (np.abs(minutes - UNDATED) <= _DAY)
    bad = is_present & ~is_time
    return Times(np.where(is_present & is_time, minutes, np.nan), bad if bad.any() else None)


def _of_type(column: Column, has_seconds: bool) -> Times:
    kind = column.type
    ticks = view(column, f"i{kind.byte_width}").astype(np.int64)
    if pa.types.is_date32(kind):
        return _checked(ticks * float(_DAY), has_value(column))
    per_minute = _PER_MINUTE[getattr(kind, "unit", "ms")]
    minutes = ticks // per_minute + (UNDATED if pa.types.is_time(kind) else 0.0)
    seconds = ticks % per_minute / (per_minute / 60) if has_seconds else 0.0
    return _checked(minutes, has_value(column))._replace(seconds=seconds)


def _times_of_numbers(numbers: Array, notation: Notation, order: str | None) -> Times:
    is_present = ~np.isnan(numbers)
    if notation.convention == zones.SPREADSHEET_DAYS:
        seconds = np.round((numbers - _SPREADSHEET_EPOCH) * 60 * _DAY)
        times = _checked(np.floor(seconds / 60), is_present)
        return times._replace(seconds=seconds - 60 * times.minutes)
    full = _with_the_year_first(numbers, order)
    times = _checked(_of_numbers(full), is_present)
    is_small = (np.abs(full) < _SMALL_NUMBER) & ~_starts_with_a_year(full, 10**4)
    has_order = (full != numbers)[is_present].any()
    is_date = sum(_starts_with_a_year(full, 10**scale) for scale in (4, 8, 10)) > 0
    full, ticks = np.where(np.isnan(times.minutes), 0, full), _ticks_per_second(full)
    of_dates = np.where(_starts_with_a_year(full, 10**10), full % 100, 0)
    return times._replace(
        order=order if has_order else None,
        has_small_numbers=bool(is_small.any()),
        offsets=np.where(is_date | ~is_present, np.nan, 0.0),  # A count from 1970 is in UTC.
        seconds=np.where(is_date, of_dates, full % (60 * ticks) / ticks),
    )


def _starts_with_a_year(numbers: Array, scale: int) -> Array:
    """Whether the numbers start with a year from 1900 to 2099, times `scale`."""
    return (numbers >= 1900 * scale) & (numbers < 2100 * scale)


def _with_the_year_first(numbers: Array, order: str | None) -> Array:
    """2024013123 and 31012024 become 202401312300 and 20240131, but only in a known order."""
    if order is None:
        return numbers
    if order == spellings.YEAR_FIRST:
        return np.where(_starts_with_a_year(numbers, 10**6), 100 * numbers, numbers)
    is_short = (numbers >= 10**6) & (numbers < _SMALL_NUMBER)
    rest, years = np.divmod(np.where(is_short, numbers, 0), 10**4)
    days, months = np.divmod(rest, 100)[:: 1 if order == spellings.DAY_FIRST else -1]
    return np.where(_starts_with_a_year(years, 1), 10**4 * years + 100 * months + days, numbers)


def _ticks_per_second(numbers: Array) -> Array:
    """Time since 1970 is in seconds, milliseconds, microseconds or nanoseconds by its size."""
    ticks: Array = 1000.0 ** np.digitize(np.abs(numbers), [1e11, 1e14, 1e17])
    return ticks


def _of_numbers(numbers: Array) -> Array:
    """Dates such as 20240131 and 20240131235959; or else time since 1970."""
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    minutes: Array = numbers // (60 * _ticks_per_second(numbers))
    for scale in (1, 10**4, 10**6):
        rows = np.flatnonzero(_starts_with_a_year(numbers, 10**4 * scale))
        if rows.size:
            dates, rest = np.divmod(numbers[rows].astype(np.int64), scale)
            hours, clock = np.divmod(rest * 10**4 // scale, 100)
            texts = to_text(from_numpy(dates))
            days = _each(texts, lambda text: spellings.days_of(text).get(spellings.ANY_ORDER))
            is_date = ~np.isnan(days) & (hours < 24) & (clock < 60)
            minutes[rows] = np.where(is_date, _DAY * days + 60 * hours + clock, np.nan)
    return minutes


def _distinct(texts: Column) -> tuple[Array, list[str]]:
    encoded = texts.dictionary_encode()
    return view(encoded.indices, np.int32), encoded.dictionary.to_pylist()


def _each(texts: Column, parse: Callable[[str], int | None]) -> Array:
    """Parses each different text once. NaN where that fails, and 0 for an empty text."""
    places, distinct = _distinct(texts)
    return np.array([parse(text) if text else 0 for text in distinct], np.float64)[places]


def _of_texts(
    texts: Column, notation: Notation, order: str | None, settles: bool, has_seconds: bool
) -> Times:
    pc, words = compute(), _NOT_A_TIME if notation.missing is None else notation.missing
    is_missing = truths(pc.is_in(texts, from_texts(["", *map(str.lower, words)])))
    is_present, minutes = has_value(texts) & ~is_missing, np.full(len(texts), np.nan)
    is_number = is_present & truths(pc.match_substring_regex(texts, _NUMBER))
    numeric, offsets = Times(minutes), np.full(len(texts), np.nan)
    past = np.zeros(len(texts))
    if (rows := np.flatnonzero(is_number)).size:
        numbers, _ = read_numbers(texts.take(from_numpy(rows)), Notation(notation.missing, None))
        numeric = _times_of_numbers(numbers, notation, order)
        minutes[rows], past[rows] = numeric.minutes, numeric.seconds
        offsets[rows] = np.nan if numeric.offsets is None else numeric.offsets
    rows = np.flatnonzero(is_present & ~is_number)
    texts = texts.take(from_numpy(rows))
    for rewrite in spellings.REWRITES:
        texts = _rewritten(texts, *rewrite)
    with_years = _rewritten(texts, *spellings.NO_YEAR)
    parts = pc.extract_regex(with_years, spellings.PARTS)
    offsets[rows[truths(pc.match_substring_regex(texts, _IN_UTC))]] = 0
    rows, parts = rows[has_value(parts)], parts.drop_null()
    if not rows.size:
        minutes, bad = _checked(minutes, is_present)[:2]
        return numeric._replace(minutes=minutes, bad=bad, offsets=offsets, seconds=past)
    dates, clocks, seconds, halves, written_offsets = parts.flatten()
    if has_seconds:
        digits = pc.replace_substring_regex(seconds, r"^:?(\d\d)[.,:]?", r"\1.")
        past[rows] = view(pc.utf8_lpad(digits, 1, "0").cast(pa.float64()), np.float64)
    found = _days(dates, order, settles)
    clocks = pc.binary_join_element_wise(clocks, halves, from_texts([""])[0])
    own, has_own = _each(written_offsets, spellings.offset_of), ~_is_empty(written_offsets)
    offsets[rows[has_own]] = own[has_own]
    clock = np.where(np.isnan(own), np.nan, _each(clocks, spellings.minutes_of))
    minutes[rows] = found.minutes + np.where(found.minutes == UNDATED, clock % _DAY, clock)
    # Without a date, neither a bare hour nor a range such as 09:00-17:00 is a time.
    is_bare = ~truths(pc.match_substring_regex(clocks, "[:m]"))
    is_range = _is_empty(seconds) & has_own
    minutes[rows[_is_empty(dates) & (is_bare | is_range)]] = np.nan
    minutes, bad = _checked(minutes, is_present)[:2]
    first, lacks_years = int(rows[found.first_in_order]), not with_years.equals(texts)
    doubts = found.is_ambiguous, lacks_years, numeric.has_small_numbers
    return Times(minutes, bad, found.order or numeric.order, first, *doubts, offsets, seconds=past)


def _rewritten(texts: Column, pattern: str, replacement: str) -> Column:
    """Most patterns fit no cell, and matching takes less time than replacing."""
    if not truths(compute().match_substring_regex(texts, pattern)).any():
        return texts
    return compute().replace_substring_regex(texts, pattern, replacement)


def _is_empty(texts: Column) -> Array:
    is_empty: Array = view(compute().binary_length(texts), np.int32) == 0
    return is_empty


def _days(dates: Column, order: str | None, settles: bool) -> Times:
    """The dates' midnights."""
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
        return Times(_DAY * days, is_ambiguous=bool(is_open.any()))
    in_order = [
        spellings.days_of(text).get(order) if needs else each[spellings.ANY_ORDER]
        for text, each, needs in zip(distinct, readings, needs_order, strict=True)
    ]
    days[first:] = np.array(in_order, np.float64)[places[first:]]
    return Times(_DAY * days, None, order, first, bool(is_open.any()))
