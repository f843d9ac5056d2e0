"""The one judgement of a column's kind, from its first values, for files, frames and requests.

    a type that says it all ───> a time, or left out
    only numbers ──────────────> a time, a row number, codes, or numeric
    some words ────────────────> a time, numeric with a sign or a few slips, or codes
    codes ─────────────────────> nominal, text, an identifier, or left out

Only learners that `reads_events` get times, text and identifiers. The others leave those out.
"""

import functools
import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...support import Array, listing
from ...support.discretion import looks_personal
from ..rows import DATETIME, HASHED, NO_LABEL, TEXT
from ..rows.limits import MAX_CATEGORIES_BESIDE_HASHING, UNHASHED_CATEGORIES
from ..rows.words import WORDS_OF_A_SENTENCE, count_words
from ..values import Notation, is_placeholder
from . import name_hints, signs, times, zones
from .arrays import Column, from_numpy, is_text, to_text
from .categories import read_categories
from .kinds import has_any_value, kind_of_type, left_out_by_type
from .naming import SPARSE_KEYS, is_numbered
from .numbers import (
    FEW_VALUES,
    MOST_EXACT,
    PLAIN_NUMBER,
    count_padded,
    may_be_codes,
    read_numbers,
    sign_of,
)
from .raw import IGNORED, NOMINAL, NUMERIC

ENOUGH_ROWS = 20  # Fewer say nothing about whether values repeat.

_MAY_BE_TIMES = "is read as numeric, but its numbers may be times (see --datetime)"
_NEARLY_ALL, _MOST = 0.9, 0.8  # Shares of the values.
_MOST_WORDS = 12  # That count for one cell.
_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.(?!$)|$)){4}")
_CODE = re.compile(r"(?=.*\d)[A-Za-z\d]+([ -][A-Za-z\d]+)?")  # Such as `K1A 0B1` and `85123A`.
_CLOCK_DURATION = re.compile(r"\d{1,5}:[0-5]\d(:[0-5]\d)?(\.\d+)?")
_CODE_LETTER = re.compile("[A-JLN-Z]")  # K and M multiply.
_LONG_CODE = re.compile(r"(?=.*\d.*\d)[!-~]{12,}")
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d:-])\d\d?[-/.] ?\d\d?[-/.]")
_MONTH = re.compile(r"\d{4}-\d\d")  # Months are few enough to be categories.
_MAY_BE_A_TIME = re.compile(r"(?i)\d\D+\d|\d\s?[ap]\.?m")
_LIKE_A_TIME = re.compile(r".{0,24}((19|20)\d\d.{0,12}\d:\d\d|\d:\d\d.{0,16}(19|20)\d\d).{0,12}")


def _anything(cell: Any) -> bool:
    return True


def _is_plain_number(cell: Any) -> bool:
    if type(cell) is str:
        return bool(PLAIN_NUMBER.fullmatch(cell))
    return type(cell) in (int, float) and abs(cell) <= MOST_EXACT


def _is_whole_number(cell: Any) -> bool:
    return _is_plain_number(cell) and float(cell).is_integer()


class Judgement(NamedTuple):
    """It stands for `margin` more values, if it `admits` each. That spares judging at every row."""

    kind: str | None  # None while the column has no value.
    notice: str = ""  # Words that follow "column X".
    convention: str = ""  # See `Notation`.
    date_order: str | None = None
    margin: float = 0
    admits: Callable[[Any], bool] = _anything

    @property
    def is_steady(self) -> bool:
        """Whether it stands for any number of plain numbers."""
        return self.margin == math.inf and self.admits is _is_plain_number


def judge(
    name: str,
    column: Column,
    notation: Notation,
    reads_events: bool,
    declared: str | None = None,
    stated: str | None = None,
) -> Judgement:
    """Judge a sample of a column. Its format may have `declared` a kind, or the user `stated` one.

    A bad cell in a numeric column is reported when the column is read.
    """
    sample = _Sample(name, column, notation, reads_events)
    stated = TEXT if reads_events and name == SPARSE_KEYS else stated
    found = sample.as_stated(stated) if stated else sample.judged(declared or kind_of_type(column))
    return found._replace(margin=sample.margin)


def _left_out(cause: str, remedy: str) -> Judgement:
    return Judgement(IGNORED, f"{cause}, and is left out ({remedy})")


class _Sample:
    """Each comparison that the kind depends on goes through `_is_over`, which narrows `margin`.

    A step that depends on anything else about the values sets the margin to 0.
    """

    def __init__(self, name: str, column: Column, notation: Notation, reads_events: bool) -> None:
        self._name, self._column, self._notation = name, column, notation
        self._reads_events = reads_events
        self.margin = math.inf

    def _is_over(self, count: float, limit: float) -> bool:
        """Compare two numbers whose difference one more value changes by at most 1."""
        self.margin = min(self.margin, max(0, math.ceil(abs(count - limit)) - 1))
        return count > limit

    def _reaches(self, count: int, limit: float) -> bool:
        return not self._is_over(round(limit, 6), count)

    def _is_long(self, n_values: int) -> bool:
        return self._reaches(n_values, ENOUGH_ROWS)

    def _for_now(self, found: Judgement) -> Judgement:
        """A judgement that the next value may overturn."""
        self.margin = 0
        return found

    @functools.cached_property
    def _read(self) -> tuple[Array, Array | None]:
        return read_numbers(self._column, self._notation)

    @functools.cached_property
    def _numbers(self) -> Array:
        numbers: Array = self._read[0][~np.isnan(self._read[0])]
        return numbers

    @functools.cached_property
    def _codes(self) -> tuple[Array, list[str]]:
        return read_categories(self._column, self._notation)

    def _counted(self, rows: Array | slice) -> dict[str, int]:
        codes, names = self._codes[0][rows], self._codes[1]
        counts = np.bincount(codes[codes != NO_LABEL], minlength=len(names))
        return {names[code]: count for code, count in enumerate(counts.tolist()) if count}

    @functools.cached_property
    def _counts(self) -> dict[str, int]:
        """How often each value occurs."""
        return self._counted(slice(None))

    @functools.cached_property
    def _words(self) -> dict[str, int]:
        """The same for the values that are neither plain numbers nor placeholders."""
        counts = {} if self._read[1] is None else self._counted(self._read[1])
        return {text: n for text, n in counts.items() if not is_placeholder(text, self._notation)}

    def _count(self, pattern: re.Pattern[str]) -> int:
        return sum(n for text, n in self._counts.items() if pattern.fullmatch(text))

    def as_stated(self, kind: str) -> Judgement:
        """Only the convention is left to judge."""
        if kind not in (NUMERIC, DATETIME) or pa.types.is_nested(self._column.type):
            return Judgement(kind)
        if not (self._numbers.size or self._words):
            return self._for_now(Judgement(None))
        if kind == NUMERIC and self._words and self._are_durations(is_expected=True):
            return Judgement(NUMERIC, "", signs.CLOCK_DURATIONS)
        return self._as_times() if kind == DATETIME else self._as_numbers()

    def judged(self, declared: str | None) -> Judgement:
        column = self._column
        if declared == IGNORED:
            may_be_times = self._reads_events and is_text(column) and self._are_times()
            if may_be_times or (self._reads_events and times.holds_times(column)):
                return self._as_times()
            return Judgement(IGNORED, left_out_by_type(column))
        if not has_any_value(column):
            return self._for_now(Judgement(None))
        if declared == NOMINAL:
            return self._of_categories()
        if not self._numbers.size and not self._words:
            return self._for_now(Judgement(declared))
        if self._is_mostly_addresses():
            return self._of_codes()
        if not self._notation.is_decimal_sure and may_be_codes(column):
            doubt = "has a few values of digits and commas, and is read as categories"
            return self._for_now(self._of_codes(f"{doubt} (see --numeric)"))
        if declared is None and self._words:
            return self._of_words()
        if declared is None and self._read[1] is not None and self._has_few_values():
            return self._of_codes(self._beside_numbers())
        return self._of_numbers()

    def _is_mostly_addresses(self) -> bool:
        if self._read[1] is None and self._notation.decimal == ".":
            return False
        return self._is_over(self._count(_ADDRESS), sum(self._counts.values()) / 2)

    def _has_few_values(self) -> bool:
        n_values, n = len(self._counts), sum(self._counts.values())
        return not self._is_over(n_values, FEW_VALUES) and not self._is_over(n_values, n / 2)

    def _beside_numbers(self) -> str:
        bad = self._read[1]
        others = sorted(self._counted(slice(0) if bad is None else bad))
        are_shown = len(others) <= FEW_VALUES and not any(map(looks_personal, others))
        beside = listing(others, 3) if are_shown else "other values"
        return (
            f"has numbers beside {beside}, and is read as categories (see --numeric and --missing)"
        )

    def _of_categories(self) -> Judgement:
        """Values that their type, or a format's header, declares to be no numbers."""
        if not self._counts:
            return self._for_now(Judgement(NOMINAL))
        if self._are_times():
            return self._of_times()
        if is_text(self._column) or pa.types.is_boolean(self._column.type):
            return self._of_codes()
        as_numbers = self._of_numbers() if self._read[1] is None else None
        is_time = as_numbers and as_numbers.kind == DATETIME
        return as_numbers if as_numbers and is_time else self._of_codes()

    def _of_numbers(self) -> Judgement:
        name, numbers = self._name, self._numbers
        are_times = name_hints.names_a_time(name) and self._are_numbered_times()
        if are_times and self._reads_events:
            return self._as_times()
        if self._may_count():
            least = 3 if name_hints.names_a_key(name) else 10 if is_numbered(name) else 100
            advice = "--numeric keeps it, or --hashed if its values come again"
            if self._is_over(numbers.size, least - 1):
                return self._for_now(_left_out("looks like a row number or an ID", advice))
        if are_times:
            return Judgement(NUMERIC, _MAY_BE_TIMES)
        if (numbers == np.floor(numbers)).all() and (found := self._of_whole_numbers()):
            return found._replace(admits=_is_whole_number)
        if self._reads_events and numbers.size >= ENOUGH_ROWS and times.may_be_recent(numbers):
            return Judgement(NUMERIC, _MAY_BE_TIMES, admits=_is_plain_number)
        return Judgement(NUMERIC, admits=_is_plain_number)

    def _may_count(self) -> bool:
        return bool(np.isfinite(self._numbers).all() and (np.diff(self._numbers) == 1).all())

    def _of_whole_numbers(self) -> Judgement | None:
        """The judgement of numbers that are no quantity."""
        name, numbers, n = self._name, self._numbers, self._numbers.size
        is_thing = name_hints.names_a_thing(name)
        if 2 * np.count_nonzero(np.abs(numbers) > MOST_EXACT) > n:
            self.margin = 0
            if self._has_floats():
                # Reading rounded identifiers as such is refused, with the cause.
                if _are_rounded(numbers):
                    return Judgement(HASHED)
            elif is_thing or n < ENOUGH_ROWS or np.unique(numbers).size < n:
                return self._of_codes(are_numbers=True)  # They repeat, or floats would merge them.
        if is_thing and not self._reads_events and count_padded(self._column):
            return self._of_codes()
        is_key = name_hints.names_a_key(name) or name_hints.names_a_personal_number(name)
        if self._reads_events and is_thing:
            self.margin = self.margin if n >= ENOUGH_ROWS else 0
            # 20.0 may be an amount, or an integer that a missing value turned into a float.
            if n >= ENOUGH_ROWS or is_key or not self._has_floats():
                return self._of_codes(are_numbers=True)
        if is_key and self._is_long(n) and self._reaches(np.unique(numbers).size, _NEARLY_ALL * n):
            unused = _left_out("looks like a row number or an ID", "--hashed or --numeric uses it")
            return Judgement(HASHED) if self._reads_events else unused
        return None

    def _has_floats(self) -> bool:
        """Whether it has floats, by their type or by their spelling."""
        if not is_text(self._column):
            return bool(pa.types.is_floating(self._column.type))
        texts = to_text(self._column).take(from_numpy(np.flatnonzero(~np.isnan(self._read[0]))))
        return any(re.search("[.,eE]", text) for text in texts.to_pylist())

    def _are_numbered_times(self) -> bool:
        """Numbers such as 1700000000, 20240131 or a spreadsheet's 45322."""
        numbers, self.margin = self._numbers, 0
        is_duration = name_hints.names_a_fine_unit(self._name) and numbers.max() < 1e11
        if is_duration or times.may_be_hours(numbers):
            return False
        if name_hints.names_a_date(self._name) and times.may_be_days(numbers):
            return True
        return times.share_of_recent(numbers) > _NEARLY_ALL

    def _as_numbers(self) -> Judgement:
        sign = sign_of(self._column, self._notation) if self._words else ""
        if not sign:
            return Judgement(NUMERIC, admits=_is_plain_number)
        return Judgement(NUMERIC, "", sign, admits=lambda x: signs.bears_out(str(x), sign))

    def _of_words(self) -> Judgement:
        """Some cells are no plain numbers."""
        if self._are_durations(name_hints.names_a_duration(self._name)):
            return Judgement(NUMERIC, "", signs.CLOCK_DURATIONS)
        if self._are_times():
            return self._of_times()
        written = signs.count_signs(self._words)
        n_plain, n = self._numbers.size, self._numbers.size + sum(self._words.values())
        # Only one unit counts, and no capital letter, or codes such as `12A` would be numbers.
        units = {sign: count for sign, count in written.items() if signs.is_unit(sign)}
        likely = [count for sign, count in units.items() if not _CODE_LETTER.fullmatch(sign)]
        n_numbers = n_plain + written.total() - sum(units.values()) + max(likely, default=0)
        if not self._is_over(n_numbers, n / 2):
            has_many = np.unique(self._numbers).size > FEW_VALUES
            return self._of_codes(self._beside_numbers() if has_many else "")
        is_long = self._is_long(n)
        found = self._as_numbers()
        is_amount = found.convention and not units and n_numbers == n
        if not is_amount and (self._has_few_values() or (units and not is_long and not n_plain)):
            return self._for_now(self._of_codes(self._beside_numbers() if n_plain else ""))
        if self._are_codes_with_letters() or (is_long and not self._reaches(n_numbers, _MOST * n)):
            return self._for_now(self._of_codes(self._beside_numbers()))
        return found

    def _are_durations(self, is_expected: bool) -> bool:
        """Such as `1:39:15`. Unless something says otherwise, those are times of day."""
        found = {text: n for text, n in self._words.items() if _CLOCK_DURATION.fullmatch(text)}
        if not self._is_over(sum(found.values()), _NEARLY_ALL * sum(self._words.values())):
            return False
        self.margin = self.margin if is_expected else 0
        has_days = any("day" in text for text in self._counts)
        return is_expected or has_days or any(int(text.partition(":")[0]) > 24 for text in found)

    def _are_codes_with_letters(self) -> bool:
        """Whole numbers of one length, or of a thing, of which some have letters: postcodes."""
        numbers, words = self._numbers, self._words
        if (
            not numbers.size
            or not (np.isfinite(numbers) & (np.abs(np.floor(numbers)) == numbers)).all()
        ):
            return False
        if not all(map(_CODE.fullmatch, words)):
            return False
        self.margin = 0
        lengths = np.bincount(np.log10(np.fmax(numbers, 1)).astype(np.int64))
        is_one_length = lengths.argmax() >= 3 and lengths.max() >= _MOST * numbers.size
        # One cell such as `1250x` is more likely a slip, and `50k` is an amount.
        n_long = sum(len(word) > lengths.argmax() for word in words)
        are_codes = n_long > 1 or None in map(signs.sign_in, words)
        return name_hints.names_a_thing(self._name) or bool(is_one_length and are_codes)

    def _are_times(self) -> bool:
        if not is_text(self._column):
            return False
        n_likely = sum(n for text, n in self._words.items() if _MAY_BE_A_TIME.search(text))
        n = self._numbers.size + sum(self._words.values())
        return self._is_over(n_likely, _NEARLY_ALL * n) and self._is_over(
            self._n_times, _NEARLY_ALL * n
        )

    @functools.cached_property
    def _n_times(self) -> int:
        return times.count_times(self._column, self._notation)

    def _of_times(self) -> Judgement:
        if self._reads_events:
            return self._as_times()
        if self._is_over(self._count(_MONTH), sum(self._counts.values()) / 2):
            return self._of_codes()
        return _left_out("holds dates or times", "--datetime uses it")

    def _as_times(self) -> Judgement:
        if not times.holds_times(self._column) and not self._words:
            self.margin = 0
            if times.may_be_days(self._numbers):
                return Judgement(DATETIME, "", zones.SPREADSHEET_DAYS)
        clock, order = times.clock_and_order(self._column, self._notation)
        found = Judgement(DATETIME, "", clock, order)
        if not is_text(self._column) or self._numbers.size:
            return self._for_now(found)
        seen = set(map(zones.zone_in, self._words))
        if clock == zones.LOCAL and any(zone.startswith("+01") for zone in seen):
            return self._for_now(found)  # In summer, that would be London's.

        def admits(cell: Any) -> bool:
            may_show_order = order is None and _DAY_OR_MONTH_FIRST.search(str(cell))
            return type(cell) is str and zones.zone_in(cell) in seen and not may_show_order

        return found._replace(admits=admits)

    def _of_codes(self, notice: str = "", are_numbers: bool = False) -> Judgement:
        """Values that only stand for themselves, or that are made of words."""
        values, n = list(self._counts), sum(self._counts.values())
        is_long, are_mostly_new = self._is_long(n), self._is_over(len(values), n / 2)
        if not self._reads_events:
            if is_long and are_mostly_new and self._has_words(values, WORDS_OF_A_SENTENCE):
                return _left_out("looks like free text", "--text uses it")
            if is_long and self._reaches(len(values), _NEARLY_ALL * n):
                return _left_out("looks like IDs or names", "--hashed uses it")
            return Judgement(NOMINAL, notice)
        if not is_long:
            kind = self._of_a_few_codes(values, are_numbers) if are_mostly_new else NOMINAL
        elif (are_mostly_new or self._is_over(len(values), UNHASHED_CATEGORIES)) and (
            self._has_words(values, 1.5)
        ):
            kind = TEXT
        else:  # Trees can combine a few categories with other columns.
            most = FEW_VALUES if are_numbers else MAX_CATEGORIES_BESIDE_HASHING
            kind = HASHED if are_mostly_new or self._is_over(len(values), most) else NOMINAL
        if notice and kind != TEXT:
            hashed = notice.replace("read as categories", "hashed")
            return Judgement(kind, hashed if kind == HASHED else notice)
        doubt = self._why_it_may_hold_times()
        return Judgement(kind, doubt and f"is read as {kind}, but {doubt}")

    def _of_a_few_codes(self, values: list[str], are_numbers: bool) -> str:
        """A nominal column is hashed too once it has many categories, so it is the safe choice."""
        self.margin = 0
        if self._has_words(values, WORDS_OF_A_SENTENCE):
            return TEXT
        is_key = name_hints.names_a_key(self._name) or all(map(_LONG_CODE.fullmatch, values))
        return HASHED if is_key or are_numbers else NOMINAL

    def _has_words(self, values: Iterable[str], least: float) -> bool:
        """Whether the values have at least so many words on average."""
        counts = [min(count_words(value), _MOST_WORDS) for value in values]
        return not self._is_over(least * len(counts) / _MOST_WORDS, sum(counts) / _MOST_WORDS)

    def _why_it_may_hold_times(self) -> str:
        n = sum(self._counts.values())
        n_likely = sum(count for text, count in self._counts.items() if _MAY_BE_A_TIME.search(text))
        if 2 * n_likely <= n or not is_text(self._column):
            return ""
        if 2 * self._n_times > n:
            return "most of its cells are times (see --datetime and --missing)"
        if self._count(_LIKE_A_TIME) > _NEARLY_ALL * n:
            return "it may hold times in a spelling that is not known; write those in ISO 8601"
        return ""


def _are_rounded(numbers: Array) -> bool:
    """Whether floats are so close that there is none between them, as no measurements are."""
    distinct = np.unique(numbers[np.abs(numbers) < 2**64])
    return bool(2 * np.count_nonzero(np.diff(distinct) <= np.spacing(distinct[1:])) > distinct.size)
