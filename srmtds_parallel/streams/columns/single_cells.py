"""One cell of a time, an identifier or a text, read without Arrow, whose calls cost far more.

Each function gives what the column's reader would, or None unless the cell is of the plainest kind.
"""

import datetime
import functools
import math
import re
from typing import Any

import numpy as np

from ...support import Array
from ..rows import Tokens
from ..rows.parsed import WALL_CLOCK
from ..rows.words import END, hash_texts, tokenise, tokens_of_categories
from ..values import Notation
from . import zones
from .texts import as_value, may_be_rounded

_ISO = re.compile(
    r"[12]\d{3}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-][01]\d:[0-5]\d)?)?",
    re.ASCII,
)
_EPOCH, _MINUTE = datetime.datetime(1970, 1, 1), datetime.timedelta(minutes=1)
PLAIN_YEARS = range(1700, 2200)  # Well within what a column of nanoseconds can hold.


def is_plain_time(cell: Any) -> bool:
    return type(cell) is datetime.datetime and cell.tzinfo is None and cell.year in PLAIN_YEARS


def minutes_of(cell: Any, notation: Notation) -> float | None:
    if cell is None:
        return math.nan
    if is_plain_time(cell):
        return float((cell - _EPOCH) // _MINUTE)
    if type(cell) is not str or notation.missing is not None or not _ISO.fullmatch(cell):
        return None
    try:
        time = datetime.datetime.fromisoformat(cell)
    except ValueError:
        return None
    written, offset = (time.replace(tzinfo=None) - _EPOCH) // _MINUTE, time.utcoffset()
    if offset is None or notation.convention == zones.ANY_CLOCK:
        return written
    if notation.convention in ("", zones.UTC):
        return written - offset // _MINUTE
    is_as_written = bool(offset) != (notation.convention == zones.GREENWICH)
    return written if is_as_written else None


def instant_of(cell: Any, clock: str = "") -> int | None:
    """An event's time. See `read_instants`."""
    if type(cell) is not str or not _ISO.fullmatch(cell):
        return None
    try:
        time = datetime.datetime.fromisoformat(cell)
    except ValueError:
        return None
    offset = (None if clock == WALL_CLOCK else time.utcoffset()) or datetime.timedelta()
    return (time.replace(tzinfo=None) - offset - _EPOCH) // datetime.timedelta.resolution


def _hashed(cell: Any, notation: Notation) -> tuple[str, Array] | None:
    if cell is None or (type(cell) is int and abs(cell) < 2**63):
        cell = "" if cell is None else str(cell)
    if type(cell) is not str or not (cell.isascii() and cell.isprintable()) or may_be_rounded(cell):
        return None
    text = "" if cell.strip() in notation.missing_anywhere else cell.strip()
    data = np.frombuffer(bytearray(text, "ascii"), np.uint8)
    return text, hash_texts(np.array([0, len(text)]), data)


def hash_of(cell: Any, notation: Notation, is_text: bool) -> tuple[float, Tokens | None] | None:
    """The cell as an identifier, and if it `is_text` its tokens."""
    if (found := _hashed(cell, notation)) is None:
        return None
    text, hashes = found
    return as_value(hashes.item()), tokenise(text + END, hashes) if is_text else None


def id_of(cell: Any, notation: Notation) -> Array | None:
    """See `read_ids`."""
    return None if (found := _hashed(cell, notation)) is None else found[1].view(np.int64)


@functools.lru_cache(maxsize=2**12)
def tokens_of_category(name: str) -> Tokens:
    """A category's tokens, which are shared and must not change. A missing one's name is empty."""
    return tokens_of_categories([name], np.array([0 if name else np.nan]))
