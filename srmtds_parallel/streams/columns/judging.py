"""The one judgement of a column's kind, from its first values, for files, frames and requests.

    a type that says it all ───> a time, or left out
    only numbers ──────────────> a time, a row number, codes, or numeric
    some words ────────────────> a time, numeric with a sign or a few slips, or codes
    codes ─────────────────────> nominal, text, an identifier, or left out

Only learners that `reads_events` get times, text and identifiers. The others leave those out.
"""

import itertools
import re
from typing import Any

import numpy as np
import pyarrow as pa

from ...support import Array, listing
from ...support.discretion import looks_personal
from ..rows import DATETIME, HASHED, TEXT
from ..values import Notation
from . import name_hints, signs, times, zones
from .arrays import Column, from_numpy, is_text, to_text
from .judging_codes import judge_codes
from .kinds import has_any_value, kind_of_type, left_out_by_type
from .naming import SPARSE_KEYS, is_numbered
from .numbers import (
    FEW_VALUES,
    MOST_EXACT,
    count_padded,
    may_be_codes,
    sign_of,
)
from .raw import IGNORED, NOMINAL, NUMERIC
from .samples import (
    ENOUGH_ROWS,
    MAY_BE_A_TIME,
    MOST,
    NEARLY_ALL,
    Judgement,
    Sample,
    is_plain_number,
    is_whole_number,
    left_out,
)

_MAY_BE_TIMES = "is read as numeric, but its numbers may be times (see --datetime)"
_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.(?!$)|$)){4}")
_CODE = re.compile(r"(?=.*\d)[A-Za-z\d]+([ -][A-Za-z\d]+)?")  # Such as `K1A 0B1` and `85123A`.
_CLOCK_DURATION = re.compile(r"\d{1,5}:[0-5]\d(:[0-5]\d)?(\.\d+)?")
_CODE_LETTER = re.compile("[A-JLN-Z]")  # K and M multiply.
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d:-])\d\d?[-/.] ?\d\d?[-/.]")
_IN_WINTER = re.compile(r"\d{4}-(0[1-3]|1[12])-\d\d[T ]")  # Then +01:00 is no summer time.
_MONTH = re.compile(r"\d{4}-\d\d")  # Months are few enough to be categories.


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
    sample = _Judge(name, column, notation, reads_events)
    stated = TEXT if reads_events and name == SPARSE_KEYS else stated
    found = sample.as_stated(stated) if stated else sample.judged(declared or kind_of_type(column))
    if found.kind == DATETIME and not stated and name_hints.names_a_label_time(name):
        advice = "--label-time holds each label back until then, and --datetime makes it a feature"
        found = left_out("looks like the time at which the label came", advice)
    return found._replace(margin=sample.margin)


class _Judge(Sample):
    def as_stated(self, kind: str) -> Judgement:
        """Only the convention is left to judge."""
        if kind not in (NUMERIC, DATETIME) or pa.types.is_nested(self.column.type):
            return Judgement(kind)
        if not (self.numbers.size or self.words):
            return self.for_now(Judgement(None))
        if kind == NUMERIC and self.words and self._are_durations(is_expected=True):
            return Judgement(NUMERIC, "", signs.CLOCK_DURATIONS)
        return self._as_times() if kind == DATETIME else self._as_numbers()

    def judged(self, declared: str | None) -> Judgement:
        column = self.column
        if declared == IGNORED:
            may_be_times = self.reads_events and is_text(column) and self._are_times()
            if may_be_times or (self.reads_events and times.holds_times(column)):
                return self._as_times()
            return Judgement(IGNORED, left_out_by_type(column))
        if not has_any_value(column):
            return self.for_now(Judgement(None))
        if declared == NOMINAL:
            return self._of_categories()
        if not self.numbers.size and not self.words:
            return self.for_now(Judgement(declared))
        if self._is_mostly_addresses():
            return judge_codes(self)
        if not self.notation.is_decimal_sure and may_be_codes(column):
            doubt = "has a few values of digits and commas, and is read as categories"
            return self.for_now(judge_codes(self, f"{doubt} (see --numeric)"))
        if declared is None and self.words:
            return self._of_words()
        if declared is None and self.read[1] is not None and self._has_few_values():
            return judge_codes(self, self._beside_numbers())
        return self._of_numbers()

    def _is_mostly_addresses(self) -> bool:
        if self.read[1] is None and self.notation.decimal == ".":
            return False
        return self.is_over(self.count(_ADDRESS), sum(self.counts.values()) / 2)

    def _has_few_values(self) -> bool:
        n_values, n = len(self.counts), sum(self.counts.values())
        return not self.is_over(n_values, FEW_VALUES) and not self.is_over(n_values, n / 2)

    def _beside_numbers(self) -> str:
        bad = self.read[1]
        others = sorted(self.counted(slice(0) if bad is None else bad))
        are_shown = len(others) <= FEW_VALUES and not any(map(looks_personal, others))
        beside = listing(others, 3) if are_shown else "other values"
        return (
            f"has numbers beside {beside}, and is read as categories (see --numeric and --missing)"
        )

    def _of_categories(self) -> Judgement:
        """Values that their type, or a format's header, declares to be no numbers."""
        if not self.counts:
            return self.for_now(Judgement(NOMINAL))
        if self._are_times():
            return self._of_times()
        if is_text(self.column) or pa.types.is_boolean(self.column.type):
            return judge_codes(self)
        as_numbers = self._of_numbers() if self.read[1] is None else None
        is_time = as_numbers and as_numbers.kind == DATETIME
        return as_numbers if as_numbers and is_time else judge_codes(self)

    def _of_numbers(self) -> Judgement:
        name, numbers = self.name, self.numbers
        are_times = name_hints.names_a_time(name) and self._are_numbered_times()
        if are_times and self.reads_events:
            return self._as_times()
        if self._may_count():
            least = 3 if name_hints.names_a_key(name) else 10 if is_numbered(name) else 100
            advice = "--numeric keeps it, or --hashed if its values come again"
            if self.is_over(numbers.size, least - 1):
                return self.for_now(left_out("looks like a row number or an ID", advice))
        if are_times:
            return Judgement(NUMERIC, _MAY_BE_TIMES)
        if (numbers == np.floor(numbers)).all() and (found := self._of_whole_numbers()):
            return found._replace(admits=is_whole_number)
        if self.reads_events and numbers.size >= ENOUGH_ROWS and times.may_be_recent(numbers):
            return Judgement(NUMERIC, _MAY_BE_TIMES, admits=is_plain_number)
        return Judgement(NUMERIC, admits=is_plain_number)

    def _may_count(self) -> bool:
        return all(b - a == 1 for a, b in itertools.pairwise(map(float, self.numbers)))

    def _of_whole_numbers(self) -> Judgement | None:
        """The judgement of numbers that are no quantity."""
        name, numbers, n = self.name, self.numbers, self.numbers.size
        is_personal = name_hints.names_a_personal_number(name) and self._are_long_and_alike()
        is_thing = name_hints.names_a_thing(name) or is_personal
        if 2 * np.count_nonzero(np.abs(numbers) > MOST_EXACT) > n:
            self.margin = 0
            if self._has_floats():
                # Reading rounded identifiers as such is refused, with the cause.
                if _are_rounded(numbers):
                    return Judgement(HASHED)
            elif is_thing or n < ENOUGH_ROWS or np.unique(numbers).size < n:
                # They repeat, or floats would merge them.
                return judge_codes(self, are_numbers=True)
        if is_thing and not self.reads_events and count_padded(self.column):
            return judge_codes(self)
        is_key = name_hints.names_a_key(name) or is_personal
        if self.reads_events and is_thing:
            self.margin = self.margin if n >= ENOUGH_ROWS else 0
            # 20.0 may be an amount, or an integer that a missing value turned into a float.
            if n >= ENOUGH_ROWS or is_key or not self._has_floats():
                return judge_codes(self, are_numbers=True)
        if is_key and self.is_long(n) and self.reaches(np.unique(numbers).size, NEARLY_ALL * n):
            unused = left_out("looks like a row number or an ID", "--hashed or --numeric uses it")
            return Judgement(HASHED) if self.reads_events else unused
        return None

    def _are_long_and_alike(self) -> bool:
        """As phone numbers are, unlike `revenue_mobile`."""
        lengths, self.margin = self._lengths(), 0
        return bool(lengths[:6].sum() == 0 and lengths.max() >= lengths.sum() / 2)

    def _lengths(self) -> Array:
        """How many of the numbers have one digit, two, and so on."""
        return np.bincount(np.log10(self.numbers.clip(1, 1e30)).astype(np.int64))

    def _has_floats(self) -> bool:
        """Whether it has floats, by their type or by their spelling."""
        if not is_text(self.column):
            return bool(pa.types.is_floating(self.column.type))
        texts = to_text(self.column).take(from_numpy(np.flatnonzero(~np.isnan(self.read[0]))))
        return any(re.search("[.,eE]", text) for text in texts.to_pylist())

    def _are_numbered_times(self) -> bool:
        """Numbers such as 1700000000, 20240131 or a spreadsheet's 45322."""
        numbers = self.numbers
        n_too_small = int(np.count_nonzero(numbers < times.LEAST_NUMBERED))
        if self.is_over(n_too_small, numbers.size / 2):
            return False
        self.margin = 0
        is_duration = name_hints.names_a_fine_unit(self.name) and numbers.max() < 1e11
        if is_duration or times.may_be_hours(numbers):
            return False
        if name_hints.names_a_date(self.name) and times.may_be_days(numbers):
            return True
        return times.share_of_recent(numbers) > NEARLY_ALL

    def _as_numbers(self) -> Judgement:
        sign = sign_of(self.column, self.notation) if self.words else ""
        if not sign:
            return Judgement(NUMERIC, admits=is_plain_number)
        return Judgement(NUMERIC, "", sign, admits=lambda x: signs.bears_out(str(x), sign))

    def _of_words(self) -> Judgement:
        """Some cells are no plain numbers."""
        if self._are_durations(name_hints.names_a_duration(self.name)):
            return Judgement(NUMERIC, "", signs.CLOCK_DURATIONS)
        if self._are_times():
            return self._of_times()
        written = signs.count_signs(self.words)
        n_plain, n = self.numbers.size, self.numbers.size + sum(self.words.values())
        # Only one unit counts, and no capital letter, or codes such as `12A` would be numbers.
        units = {sign: count for sign, count in written.items() if signs.is_unit(sign)}
        likely = [count for sign, count in units.items() if not _CODE_LETTER.fullmatch(sign)]
        n_numbers = n_plain + written.total() - sum(units.values()) + max(likely, default=0)
        if not self.is_over(n_numbers, n / 2):
            has_many = np.unique(self.numbers).size > FEW_VALUES
            return judge_codes(self, self._beside_numbers() if has_many else "")
        is_long = self.is_long(n)
        found = self._as_numbers()
        is_amount = found.convention and not units and n_numbers == n
        if not is_amount and (self._has_few_values() or (units and not is_long and not n_plain)):
            return self.for_now(judge_codes(self, self._beside_numbers() if n_plain else ""))
        if self._are_codes_with_letters() or (is_long and not self.reaches(n_numbers, MOST * n)):
            return self.for_now(judge_codes(self, self._beside_numbers()))
        return found

    def _are_durations(self, is_expected: bool) -> bool:
        """Such as `1:39:15`. Unless something says otherwise, those are times of day."""
        found = {text: n for text, n in self.words.items() if _CLOCK_DURATION.fullmatch(text)}
        if not self.is_over(sum(found.values()), NEARLY_ALL * sum(self.words.values())):
            return False
        self.margin = self.margin if is_expected else 0
        has_days = any("day" in text for text in self.counts)
        return is_expected or has_days or any(int(text.partition(":")[0]) > 24 for text in found)

    def _are_codes_with_letters(self) -> bool:
        """Whole numbers of one length, or of a thing, of which some have letters: postcodes."""
        numbers, words = self.numbers, self.words
        if (
            not numbers.size
            or not (np.isfinite(numbers) & (np.abs(np.floor(numbers)) == numbers)).all()
        ):
            return False
        if not all(map(_CODE.fullmatch, words)):
            return False
        self.margin = 0
        lengths = self._lengths()
        is_one_length = lengths.argmax() >= 3 and lengths.max() >= MOST * numbers.size
        # One cell such as `1250x` is more likely a slip, and `50k` is an amount.
        n_long = sum(len(word) > lengths.argmax() for word in words)
        are_codes = n_long > 1 or None in map(signs.sign_in, words)
        return name_hints.names_a_thing(self.name) or bool(is_one_length and are_codes)

    def _are_times(self) -> bool:
        if not is_text(self.column):
            return False
        n_likely = sum(n for text, n in self.words.items() if MAY_BE_A_TIME.search(text))
        n = self.numbers.size + sum(self.words.values())
        return self.is_over(n_likely, NEARLY_ALL * n) and self.is_over(self.n_times, NEARLY_ALL * n)

    def _of_times(self) -> Judgement:
        if self.reads_events:
            return self._as_times()
        if self.is_over(self.count(_MONTH), sum(self.counts.values()) / 2):
            return judge_codes(self)
        return left_out("holds dates or times", "--datetime uses it")

    def _as_times(self) -> Judgement:
        if not times.holds_times(self.column) and not self.words:
            self.margin = 0
            if times.may_be_days(self.numbers):
                return Judgement(DATETIME, "", zones.SPREADSHEET_DAYS)
        clock, order = times.clock_and_order(self.column, self.notation)
        found = Judgement(DATETIME, "", clock, order)
        if not is_text(self.column) or self.numbers.size:
            return self.for_now(found)
        seen = set(map(zones.zone_in, self.words))
        may_be_british = clock == zones.LOCAL and any(zone.startswith("+01") for zone in seen)
        if "" in seen and len(seen) > 1:
            return self.for_now(found)

        def admits(cell: Any) -> bool:
            may_show_order = order is None and _DAY_OR_MONTH_FIRST.search(str(cell))
            if type(cell) is not str or may_show_order or (zone := zones.zone_in(cell)) not in seen:
                return False
            return not (may_be_british and zone.startswith("+01")) or bool(_IN_WINTER.match(cell))

        return found._replace(admits=admits)


def _are_rounded(numbers: Array) -> bool:
    """Whether floats are so close that there is none between them, as no measurements are."""
    distinct = np.unique(numbers[np.abs(numbers) < 2.0**64])
    return bool(2 * np.count_nonzero(np.diff(distinct) <= np.spacing(distinct[1:])) > distinct.size)
