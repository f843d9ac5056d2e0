"""The kinds of value that a setting can have. Each parses text and Python values alike."""

import datetime
import os
import re
import string
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

_MULTIPLES = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LONGEST_MONTH = 31 * 86400
_MOST_QUANTILES = 25


class Kind(NamedTuple):
    metavar: str
    expected: str  # Completes "--flag must be".
    parse: Callable[[Any], Any]
    repeats: bool = False  # The flag may be given several times.


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def whole(least: int, most: int = 2**62) -> Kind:
    def parse(value: Any) -> int:
        if isinstance(value, str):
            value = float(value) if "e" in value.lower() else int(value)
        _require(not isinstance(value, bool) and value == int(value) and least <= value <= most)
        return int(value)

    bounds = f"of at least {least}" if most == 2**62 else f"from {least} to {most:,}"
    return Kind("N", f"a whole number {bounds}", parse)


def number(low: float, high: float, ends: str = "[]") -> Kind:
    """`ends` has a bracket for each bound that is itself allowed."""

    def parse(value: Any) -> float:
        x = float(value)
        allowed = low < x < high or (x == low and "[" in ends) or (x == high and "]" in ends)
        _require(allowed and not isinstance(value, bool))
        return x

    lower, upper = "at least" if "[" in ends else "over", "at most" if "]" in ends else "under"
    return Kind("X", f"a number {lower} {low:g} and {upper} {high:g}", parse)


def key_of(names: Collection[str]) -> Kind:
    """`names` may still grow."""

    def parse(value: Any) -> str:
        _require(str(value).lower() in names)
        return str(value).lower()

    return Kind("|".join(names), "one of " + ", ".join(names), parse)


def choice(*names: str) -> Kind:
    return key_of(names)


def _size(value: Any) -> int:
    match = re.fullmatch(r"([\d.]+)\s*([KMGT]?)I?B?", str(value).strip().upper())
    if match is None:
        raise ValueError
    n_bytes = int(float(match[1]) * _MULTIPLES[match[2]])
    _require(0 < n_bytes <= 2**50)
    return n_bytes


def format_size(n_bytes: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if n_bytes < 1024 or unit == "GB":
            break
        n_bytes /= 1024
    return f"{n_bytes:.1f}".removesuffix(".0") + " " + unit


class Duration(NamedTuple):
    """A setting holds a duration as its text. Months are calendar months."""

    seconds: float  # With months, the longest that they can be.
    n_months: int = 0

    @staticmethod
    def of(text: str) -> "Duration":
        if text.endswith("mo"):
            return Duration(int(text[:-2]) * _LONGEST_MONTH, int(text[:-2]))
        unit = text[-1:] if text[-1:] in _SECONDS else ""
        return Duration(float(text.removesuffix(unit)) * _SECONDS[unit])


def _duration(value: Any) -> str:
    """One spelling for each duration. A bare number is seconds."""
    value = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    seconds, n_months = Duration.of(str(value).strip().lower())
    _require(1e-6 <= seconds <= 1e10)
    return f"{n_months}mo" if n_months else format_duration(seconds)


def format_duration(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.6f}".rstrip("0").rstrip(".") + unit


def _horizon(value: Any) -> str:
    """A bare number could be meant as steps, and would be taken as seconds."""
    _require(isinstance(value, datetime.timedelta) or str(value).strip()[-1:].isalpha())
    years = re.fullmatch(r"(\d+)y", str(value).strip().lower())
    return _duration(f"{12 * int(years[1])}mo" if years else value)


def _delay(value: Any) -> int | str:
    is_duration = isinstance(value, datetime.timedelta) or str(value).strip()[-1:].isalpha()
    return _duration(value) if is_duration else int(whole(0, 10**7).parse(value))


def _host(value: Any) -> str:
    host = str(value).strip().removeprefix("[").removesuffix("]")
    _require(host and host.isprintable())
    return host


def _switch(value: Any) -> bool:
    _require(value in (True, False))
    return bool(value)


def _encoding(value: Any) -> str:
    "".encode(value)
    return str(value)


def _delimiter(value: Any) -> str:
    character: str = {"tab": "\t", "\\t": "\t", "space": " "}.get(value, value)
    _require(len(character) == 1 and character.isascii() and character not in '"\r\n')
    return character


def _escape(value: Any) -> str:
    character: str = {"backslash": "\\", "\\\\": "\\"}.get(value, value)
    _require(len(character) == 1 and character in string.punctuation and character != '"')
    return character


def _path(value: Any) -> str:
    path = os.fsdecode(value)
    _require("\0" not in path)
    return path


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _words(value: Any) -> tuple[str, ...]:
    return tuple(word.strip() for item in _several(value) for word in str(item).split(","))


def _quantiles(value: Any) -> tuple[float, ...]:
    given = value.tolist() if hasattr(value, "tolist") else value
    shares = sorted({number(0.001, 0.999).parse(word) for word in _words(given)})
    _require(len(shares) <= _MOST_QUANTILES)
    return tuple(shares)


def parse_range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = text.rpartition("=")
    low, high = map(float, ends.split(":"))
    _require(-1e300 < low < high < 1e300)
    return name or "*", (low, high)


def _ranges(value: Any) -> tuple[str, ...]:
    return tuple(word for word in _words(value) if parse_range(word))


RANGES = Kind("COLUMN=LOW:HIGH", "like age=0:100, or 0:1 for all columns", _ranges, repeats=True)
SIZE = Kind("SIZE", "a size such as 512KB or 64MB", _size)
DURATION = Kind("TIME", "a duration such as 30s, 15m, 6h, 7d, 2w or 1mo", _duration)
HORIZON = Kind("TIME", "a number with a unit, such as 6h, 7d, 2w, 1mo or 1y", _horizon)
QUANTILES = Kind(
    "X,X", f"up to {_MOST_QUANTILES} numbers from 0.001 to 0.999, such as 0.05,0.5,0.95", _quantiles
)
DELAY = Kind("N|TIME", "up to 10,000,000 rows, or a duration such as 6h or 7d", _delay)
HOST = Kind("ADDRESS", "an address such as 127.0.0.1", _host)
SWITCH = Kind("", "true or false", _switch)
EITHER = Kind("", "true or false", lambda value: _switch(value))  # It has a --no- form too.
ENCODING = Kind("NAME", "an encoding such as utf-8, cp1252 or utf-16", _encoding)
DELIMITER = Kind("CHAR", "one character, or tab or space", _delimiter)
ESCAPE = Kind("CHAR", "one punctuation mark other than a quote, or backslash", _escape)
SHEET = Kind("NAME", "a sheet", str)
CLASS = Kind("CLASS", "a class", lambda value: str(value).strip())
COLUMN = Kind("COLUMN", "a column", str)
# Commas are split later, since a column's name may hold one.
COLUMNS = Kind("COLUMNS", "columns", lambda value: tuple(map(str, _several(value))), repeats=True)
WORDS = Kind("WORDS", "words between commas", _words, repeats=True)
ADDRESS = Kind("ADDRESS", "an address such as tcp://host:8786", str.strip)
PATH = Kind("FILE", "a path", _path)
PATHS = Kind("DATA", "paths", lambda value: tuple(map(_path, _several(value))), repeats=True)
