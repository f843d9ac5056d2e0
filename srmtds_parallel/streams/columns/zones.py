"""Which clock a column of times is read by. That is its convention, which its first rows show.

People act by the clock on the wall, so a time counts as it is written, whatever its offset. But a
time in UTC says nothing of that clock:

    convention                 a time in UTC                  a time with another offset
    UTC, or none               as written                     moved to UTC
    GREENWICH                  as written                     moved to UTC, unless in summer time
    a zone, `Europe/Paris`     moved to that zone             as written
    LOCAL                      refused                        as written
    ANY_CLOCK                  as written                     as written
"""

import datetime
import re

import numpy as np
import pyarrow as pa

from ...support import Array
from .arrays import Column, compute, from_numpy, to_text, truths, view
from .time_spellings import offset_of

UTC = "UTC"
GREENWICH = "+00:00"  # Written so, which is also how London and Lisbon write the winter.
LOCAL = "local"  # The offsets of one place, whose zone is not known.
ANY_CLOCK = "any clock"  # No offsets, or those of several places.
SPREADSHEET_DAYS = "days"  # Numbers count days as a spreadsheet does. They have no zone.

_ZONE_NAME = r"[A-Za-z]+(?:/[A-Za-z_-]+)+"
_SUMMER = 60  # Minutes.
# Days of the year on which Europe may have summer time, and on which it surely has.
_POSSIBLE_SUMMER, _SURE_SUMMER = (83, 304), (91, 296)
_ZONE_AT_END = re.compile(r"(?i)([+-]\d\d:?\d\d|z|utc|gmt)?(\[.*\])?$")


def is_zone_name(text: str) -> bool:
    return bool(re.fullmatch(_ZONE_NAME, text)) and not text.startswith("Etc/")


def as_written(time: datetime.datetime) -> str:
    """A time as text that keeps its zone, as Java writes it."""
    zone = str(getattr(time.tzinfo, "key", getattr(time.tzinfo, "zone", "")))
    text = time.isoformat(" ")
    return f"{text}[{zone}]" if is_zone_name(zone) else re.sub(r"\+00:00$", "Z", text)


def zone_in(text: str) -> str:
    """The end of a time that names its zone."""
    match = _ZONE_AT_END.search(text)
    return match[0] if match else ""


def offsets_in(zone: str, minutes: Array) -> Array:
    """How many minutes a zone is ahead of UTC, at some minutes since 1970."""
    if zone[:1] in "+-" or zone.upper() == UTC:
        return np.full(minutes.size, (offset_of(zone) or 0.0) if zone[:1] in "+-" else 0.0)
    seconds = 60 * np.nan_to_num(minutes).clip(-(2**32), 2**32).astype(np.int64)
    local = compute().local_timestamp(from_numpy(seconds).cast(pa.timestamp("s", zone)))
    offsets: Array = (view(local, np.int64) - seconds) // 60
    return offsets


def convention_of(column: Column, written: Array, offsets: Array | None) -> str:
    """`offsets` are those of the cells, in minutes, with NaN where there is none."""
    is_british = offsets is not None and _are_summer_time(written, offsets, _SURE_SUMMER).any()
    n_times = np.count_nonzero(~np.isnan(written))
    if offsets is None or 2 * (offsets := offsets[~np.isnan(offsets)]).size <= n_times:
        return ANY_CLOCK
    names, texts = {getattr(column.type, "tz", "")}, None
    if not pa.types.is_timestamp(column.type):
        texts = to_text(column)
        found = compute().extract_regex(texts, rf"(?:\[(?P<zone>{_ZONE_NAME})\])?$")
        names = set(found.drop_null().flatten()[0].unique().to_pylist()) - {""}
    if len(names) == 1 and is_zone_name(name := str(*names)) and _exists(name):
        return name
    if not offsets.any():
        is_offset = texts is not None and truths(compute().ends_with(texts, GREENWICH)).any()
        return GREENWICH if is_offset else UTC
    # London's and the Azores' own offset is 0 for half the year, which must not be refused.
    may_be_zero = is_british or not offsets.all() or (offsets == -_SUMMER).any()
    return ANY_CLOCK if may_be_zero or np.ptp(offsets) > _SUMMER else LOCAL


def _are_summer_time(written: Array, offsets: Array, season: tuple[int, int]) -> Array:
    days = (np.nan_to_num(written) // 1440).astype(np.int64).astype("datetime64[D]")
    day = (days - days.astype("datetime64[Y]")).astype(np.int64)
    found: Array = (offsets == _SUMMER) & (day >= season[0]) & (day <= season[1])
    return found


def _exists(zone: str) -> bool:
    try:
        offsets_in(zone, np.zeros(1))
    except pa.ArrowInvalid:
        return False
    return True


def on_the_clock(written: Array, offsets: Array, is_utc: Array, convention: str) -> Array:
    """Times by a column's clock, from their minutes as they are `written`."""
    if convention in (LOCAL, ANY_CLOCK, SPREADSHEET_DAYS):
        return written
    if is_zone_name(convention):
        return written + is_utc * offsets_in(convention, written) if is_utc.any() else written
    if convention == GREENWICH and (offsets == _SUMMER).any():
        offsets = np.where(_are_summer_time(written, offsets, _POSSIBLE_SUMMER), 0, offsets)
    moved: Array = written - np.nan_to_num(offsets)
    return moved
