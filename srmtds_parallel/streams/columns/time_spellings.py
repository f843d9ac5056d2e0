"""The spellings of a date and time: a pattern that finds their parts, and the meaning of each."""

import contextlib
import functools
import re
from datetime import date, datetime, timedelta

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day-first", "month-first", "year-first"
ANY_ORDER = ""  # The key of a date that can be read in only one way.

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th|\.)?", r"\d\d(?:\d\d)?"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?{_YEAR}|\d{{8}}|\d{{4}}-w\d\d-\d"
    rf"|{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[- ]+{_DAY}[-, ]+{_YEAR}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?"
)

_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? +)?"
_ZONE_NAME = "(?:z|[a-z]{1,3}t|utc)"

# These are for Arrow, on text in lower case. A zone's name is passed over, since an
# abbreviation may stand for several offsets.
PARTS = (
    rf"^{_WEEKDAY}(?P<date>{_DATE})?(?:(?:^|,? +(?:at )?|[t:_])"
    r"(?P<clock>\d{3,4}|\d\d?(?::\d\d)?)(?P<seconds>:?[0-6]\d(?:[.,:]\d+)?)?"
    rf"[ \x{{202f}}]?(?P<half>[ap]\.?m\.?)? ?{_ZONE_NAME}? ?(?P<zone>[+-]\d\d(?::?\d\d)?)?"
    rf"(?: {_ZONE_NAME}| ?[\[(][a-z_/ -]+[\])]| [a-z]+/[a-z_/-]+)?)?$"
)
_DAY_THEN_TIME = rf"^{_WEEKDAY}({_MONTH} +\d\d?|\d\d? {_MONTH}),? +(\d\d?:\d\d"
NO_YEAR = rf"{_DAY_THEN_TIME})", r"\2"  # As in a system log.
# Patterns and their replacements, for what PARTS does not find as it stands.
REWRITES = (
    (r"^\[(.*)\]$", r"\1"),  # Apache.
    (rf"{_DAY_THEN_TIME}.*) (\d{{4}})$", r"\1 \3 \2"),  # C's ctime, with the year last.
    (r"(\d)[- ](\d\d)\.(\d\d)\.(\d\d(?:\.\d+)?(?: [ap]m)?)$", r"\1 \2:\3:\4"),  # Oracle and DB2.
    (r"(\.\d{4},? \d\d?)\.(\d\d)$", r"\1:\2"),  # 25.3.2024 14.05, as in Finland.
    (r"(gmt|utc)([+-])(\d(?::\d\d)?)$", r"\1\20\3"),  # GMT+1.
    (r"^((?:19|20)\d\d-\d\d)$", r"\1-01"),  # A month.
    (r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] *(\d|$)", r"\1-\2-\3 \4"),
    (rf"^(\d\d?:[\d:]+(?: ?[ap]m)?),? +({_DATE})$", r"\2 \1"),  # The time first.
    (" $", ""),
)

_EPOCH = date(1970, 1, 1)


def _parsed(text: str, *formats: str) -> datetime | None:
    for each in formats:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, each)
    return None


def _formats(text: str) -> dict[str, str]:
    """The formats of each order, for a date whose parts have become numbers between blanks."""
    parts = re.findall(r"\d+|[a-z]{3}", re.sub(r"(?<=\d)(st|nd|rd|th)", "", text))
    year = "%Y" if len(parts[-1]) == 4 else "%y"
    if "-w" in text:
        return {ANY_ORDER: "%G %V %u"}
    if len(parts[0]) >= 4:
        return {ANY_ORDER: "%Y %m %d" if parts[1:] else "%Y%m%d"}
    if parts[0].isalpha() or parts[1].isalpha():
        return {ANY_ORDER: f"%m %d {year}" if parts[0].isalpha() else f"%d %m {year}"}
    formats = {DAY_FIRST: f"%d %m {year}", MONTH_FIRST: f"%m %d {year}"}
    return formats | ({YEAR_FIRST: "%y %m %d"} if year == "%y" else {})


@functools.lru_cache(maxsize=2**16)
def days_of(text: str) -> dict[str, int]:
    """The days since 1970 of a `date`, in each order that makes it one."""
    # `strptime` would take the names of months in the language of the caller's locale.
    numbered = re.sub(_MONTH, lambda name: f" {_MONTHS.index(name[0][:3]) + 1} ", text)
    numbers = " ".join(re.findall(r"\d+", numbered))
    found = {order: _parsed(numbers, each) for order, each in _formats(text).items()}
    return {order: (day.date() - _EPOCH).days for order, day in found.items() if day}


def usual_readings(text: str) -> dict[str, int]:
    """A date's likely readings. A year of two digits comes first only between hyphens."""
    return {how: day for how, day in days_of(text).items() if how != YEAR_FIRST or "-" in text}


@functools.lru_cache(maxsize=2**13)
def minutes_of(text: str) -> int | None:
    """The minutes since midnight of a `clock` that is followed by its `half`."""
    clock, half = text.rstrip("apm."), text.lstrip("0123456789:")[:1]
    clock = clock.zfill(4) if len(clock) == 3 else clock  # 130 is 01:30.
    if clock in ("24:00", "2400") and not half:
        return 24 * 60
    found = _parsed(clock, "%H:%M", "%H%M" if len(clock) == 4 else "%H")
    if not found or (half and found.hour > 12):
        return None
    return 60 * (found.hour % 12 + 12 * (half == "p") if half else found.hour) + found.minute


@functools.lru_cache(maxsize=2**8)
def offset_of(text: str) -> int | None:
    """The minutes by which a `zone` is ahead of UTC."""
    found = _parsed(text.ljust(5, "0"), "%z")
    return None if found is None else (found.utcoffset() or timedelta()) // timedelta(minutes=1)
