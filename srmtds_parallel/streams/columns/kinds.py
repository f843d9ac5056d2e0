"""Inferring a column's kind from its first rows: numbers, categories, or nothing to learn from."""

import collections
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...support import listing, quoted
from ..rows import NO_LABEL
from ..values import Notation
from .arrays import Column, has_value, is_bytes, is_flat_list, is_text, to_text
from .categories import read_categories
from .naming import is_numbered
from .numbers import FEW_VALUES, holds_numbers, may_be_codes, read_numbers
from .raw import IGNORED, NOMINAL, NUMERIC
from .times import holds_times

ENOUGH_ROWS = 20  # Fewer say nothing about whether values repeat.
ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|key)|index|idx|row|row.?(id|num|number|no)|unnamed: \d+)|.*[a-z]I[dD]"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|[+-]\d\d:?(\d\d)?))?"
_DATE = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d\d(\d\d)?"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
)
_TIMESTAMP = re.compile(rf"(?:{_DATE})(,?[ t]{_TIME})?|{_TIME}", re.IGNORECASE)
# A number with grouped digits, a currency, a suffix such as kg, brackets or a typeset minus.
_FORMATTED_NUMBER = re.compile(
    r"['(+\-\u2212]?[$€£¥]? ?[+\-\u2212]?(\d{1,3}([,.' \u00a0\u202f\u2019]\d{3})+|\d+)([.,]\d+)?"
    r"(\s?[%$€£¥°)-]|\s?(?P<suffix>°?[^\W\d][\w/]{0,11}))?"
)


class Inference(NamedTuple):
    kind: str | None  # None while the column has no value.
    notice: str = ""
    is_of_values: bool = False  # If it is left out, then for its values and not for its type.


def kind_of_type(column: Column) -> str | None:
    """The kind that a column's type gives away; None for text."""
    kind, types = column.type, pa.types
    if holds_numbers(column):
        return NUMERIC
    if is_text(column) or types.is_null(kind):
        return None
    if is_bytes(column):
        return None if _is_utf8(column) else IGNORED
    return NOMINAL if types.is_boolean(kind) or types.is_dictionary(kind) else IGNORED


def left_out_by_type(column: Column) -> str:
    """Why a column's type leaves it out, in words that follow "column X"."""
    kind, what = column.type, "lists or objects"
    if holds_times(column):
        return "holds dates or times, and is left out (--datetime uses it)"
    if is_text(column):  # As ARFF declares, or by its first value.
        return "holds dates, times or lists, and is left out (--datetime uses times)"
    if is_flat_list(column):
        return "holds lists, and is left out (--text uses their items)"
    if is_bytes(column):
        what = "bytes that are not UTF-8 text"
    elif not pa.types.is_nested(kind):
        what = "values that are neither numbers nor text"
    return f"holds {what}, and is left out"


def _is_utf8(column: Column) -> bool:
    try:
        column.cast(pa.string())
    except pa.ArrowException:
        return False
    return True


def has_any_value(column: Column) -> bool:
    """pandas writes a column without values as floats, whatever it holds elsewhere."""
    if column.null_count < len(column) and pa.types.is_floating(column.type):
        return not np.isnan(read_numbers(column, Notation())[0]).all()
    return bool(column.null_count < len(column))


def first_value(column: Column, declared: str | None, notation: Notation) -> tuple[int, str] | None:
    """The row of a column's first value, and the kind that it gives; None if there is none."""
    kind = declared or kind_of_type(column)
    if kind == IGNORED:
        return int(has_value(column).argmax()), kind
    if kind == NOMINAL:
        present, bad = read_categories(column, notation)[0] != NO_LABEL, None
    else:
        numbers, bad = read_numbers(column, notation)
        present = ~np.isnan(numbers) if bad is None else ~np.isnan(numbers) | bad
    if not present.any():
        return None
    row = int(present.argmax())
    return row, kind or (NOMINAL if bad is not None and bad[row] else NUMERIC)


def infer_kind(name: str, column: Column, declared: str | None, notation: Notation) -> Inference:
    """A column's kind from a sample of it. A bad cell in a numeric one is reported on reading."""
    declared = declared or kind_of_type(column)
    if declared == IGNORED:
        return Inference(IGNORED, left_out_by_type(column))
    if not has_any_value(column):
        return Inference(None)
    notice = ""
    if declared is None and not notation.is_decimal_sure and may_be_codes(column):
        declared = NOMINAL
        notice = "has a few values of digits and commas, and is read as categories (see --numeric)"
    if declared != NOMINAL:
        numbers, bad = read_numbers(column, notation)
        numbers = numbers[~np.isnan(numbers)]
        if bad is None or declared == NUMERIC:
            if is_counter(name, numbers):
                advice = "--numeric keeps it, or --hashed if its values come again"
                return _left_out("looks like a row number or an ID", advice)
            if _is_id_number(name, numbers):
                advice = "--hashed or --numeric uses it"
                return _left_out("looks like a row number or an ID", advice)
            return Inference(NUMERIC if numbers.size else declared)

    codes, names = read_categories(column, notation)
    counts = np.bincount(codes[codes != NO_LABEL], minlength=len(names))
    counts_by_text = {names[code]: int(count) for code, count in enumerate(counts) if count}
    n = sum(counts_by_text.values())
    n_times = sum(count for text, count in counts_by_text.items() if _TIMESTAMP.fullmatch(text))
    if 10 * n_times > 9 * n:
        return _left_out("holds dates or times", "--datetime uses it")
    if declared is None and bad is not None:
        n_numbers = max(numbers.size, _count_formatted_numbers(counts_by_text))
        share = n_numbers / (numbers.size + int(bad.sum()))
        if share > 0.5 or len(set(numbers.tolist())) > FEW_VALUES:
            is_few = len(counts_by_text) <= FEW_VALUES and 2 * len(counts_by_text) <= n
            if not is_few and (share >= 0.8 or (share > 0.5 and n < ENOUGH_ROWS)):
                return Inference(NUMERIC)
            texts = to_text(column).to_pylist()
            others = sorted({texts[row].strip() for row in np.flatnonzero(bad)})
            notice = (
                f"has numbers beside {listing(others, 3)}, and is read as categories "
                "(see --numeric and --missing)"
            )
    if n >= ENOUGH_ROWS and 2 * len(counts_by_text) > n:
        if sum(text.count(" ") for text in counts_by_text) >= 3 * len(counts_by_text):
            return _left_out("looks like free text", "--text uses it")
        if 10 * len(counts_by_text) >= 9 * n:
            cause = f"looks like IDs or names, such as {quoted(names[0])}"
            return _left_out(cause, "--hashed uses it")
    return Inference(NOMINAL, notice)


def _count_formatted_numbers(counts_by_text: dict[str, int]) -> int:
    """Cells that are numbers in all but form. Only one suffix counts, or `12A` would be one."""
    suffixes: collections.Counter[str | None] = collections.Counter()
    for text, count in counts_by_text.items():
        if match := _FORMATTED_NUMBER.fullmatch(text):
            suffixes[match["suffix"]] += count
    return suffixes.pop(None, 0) + max(suffixes.values(), default=0)


def _left_out(cause: str, remedy: str) -> Inference:
    return Inference(IGNORED, f"{cause}, and is left out ({remedy})", is_of_values=True)


def is_counter(name: str, numbers: np.ndarray) -> bool:
    least = 3 if ID_NAME.fullmatch(name) else 10 if is_numbered(name) else 100
    may_count = numbers.size >= least and np.isfinite(numbers).all()
    return bool(may_count and (np.diff(numbers) == 1).all())


def _is_id_number(name: str, numbers: np.ndarray) -> bool:
    if numbers.size < ENOUGH_ROWS or not ID_NAME.fullmatch(name) or not np.isfinite(numbers).all():
        return False
    return bool((numbers % 1 == 0).all()) and 10 * len(set(numbers.tolist())) >= 9 * numbers.size
