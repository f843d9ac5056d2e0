"""Recognising times, identifiers and free text, for the learners that use them unasked."""

import re

import numpy as np
import pyarrow as pa

from ...support import key
from ..rows import DATETIME, HASHED, NO_LABEL, TEXT
from ..rows.limits import MAX_CATEGORIES_BESIDE_HASHING, UNHASHED_CATEGORIES
from ..rows.words import WORDS_OF_A_SENTENCE, count_words
from ..values import Notation
from .arrays import Column, compute, is_text, to_text, truths
from .categories import read_categories
from .kinds import ENOUGH_ROWS, ID_NAME, Inference, is_counter
from .numbers import FEW_VALUES, read_numbers
from .raw import IGNORED, NOMINAL, NUMERIC
from .texts import holds_uuids
from .times import holds_times, may_be_hours, read_times, share_of_times, ticks_per_second

# A whole number under one of these names stands for a thing, and is no quantity.
_THING_NAME = re.compile(
    r"(user|customer|client|member|account|card|merchant|seller|vendor|buyer|store|shop|product"
    r"|item|article|movie|device|session|category|zip|postcode)[ _-]?(id|no|nr|num|number|code)?"
    r"|(order|invoice|transaction)[ _-]?(id|no|nr|num|number|code)|(.*[ _.-])?(code|sku|guid)"
)
_PLACE_NAME = re.compile("index|idx|row")  # Its numbers have an order.
_TIME_NAME = re.compile(
    r"((.*[ _.-])?(ts|at|epoch|time|date|dt|utc|when|created|updated)"
    r"|.*(timestamp|datetime).*?)([ _-]?(?P<fine>[mun])?s)?"
)
_LIKE_A_TIME = r"^.{0,24}((19|20)\d\d.{0,12}\d:\d\d|\d:\d\d.{0,16}(19|20)\d\d).{0,12}$"
_LONG_CODE = re.compile(r"(?=.*\d.*\d)[!-~]{12,}")
_EPOCH_YEARS = 10, 130  # Since 1970. Then seconds and each finer unit have ranges of their own.
_MINUTES_A_YEAR = 525_960


def _is_named_as_id(name: str) -> bool:
    is_key = ID_NAME.fullmatch(name) and not _PLACE_NAME.fullmatch(key(name))
    return bool(is_key or _THING_NAME.fullmatch(key(name)))


def _are_times(column: Column, notation: Notation) -> bool:
    return share_of_times(column, notation) > 0.9 if is_text(column) else holds_times(column)


def _are_named_times(name: str, column: Column, notation: Notation) -> bool:
    """Numbers such as 1700000000 or 20240131, under a name that says so."""
    if not (match := _TIME_NAME.fullmatch(key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)))):
        return False
    numbers = read_numbers(column, notation)[0]
    numbers = numbers[~np.isnan(numbers)]
    if may_be_hours(numbers) or (match["fine"] and numbers.max(initial=0) < 1e11):  # A duration.
        return False
    minutes = read_times(column, notation).minutes
    years = minutes[~np.isnan(minutes)] / _MINUTES_A_YEAR
    is_recent = (years > _EPOCH_YEARS[0]) & (years < _EPOCH_YEARS[1])
    return bool(10 * np.count_nonzero(is_recent) > 9 * numbers.size)


def event_kind(name: str, column: Column, usual: Inference, notation: Notation) -> Inference:
    """Judge a sample of a column as time, identifier or text, given its `usual` kind."""
    found = _event_kind(name, column, usual, notation)
    if found.kind in (None, IGNORED, DATETIME) or found.notice:
        return found
    doubt = _why_it_may_hold_times(column, usual, notation)
    return found._replace(notice=doubt and f"is read as {found.kind}, but {doubt}")


def _why_it_may_hold_times(column: Column, usual: Inference, notation: Notation) -> str:
    if usual.kind == NUMERIC:
        numbers = read_numbers(column, notation)[0]
        numbers = numbers[np.isfinite(numbers)]
        if numbers.size < ENOUGH_ROWS or numbers.min() < 1e9:
            return ""
        seconds = numbers / ticks_per_second(numbers)
        is_so = ((seconds > 1e9) & (seconds < 21e8)).all()
        return "its numbers may be times (see --datetime)" if is_so else ""
    if not is_text(column):
        return ""
    if share_of_times(column, notation) > 0.5:
        return "most of its cells are times (see --datetime and --missing)"
    is_like = truths(compute().match_substring_regex(to_text(column), _LIKE_A_TIME))
    if is_like.sum() > 0.9 * (len(column) - column.null_count):
        return "it may hold times in a spelling that is not known; write those in ISO 8601"
    return ""


def _event_kind(name: str, column: Column, usual: Inference, notation: Notation) -> Inference:
    if usual.kind is None or pa.types.is_nested(column.type):
        return usual
    if usual.kind != NUMERIC and _are_times(column, notation):
        return Inference(DATETIME)
    if holds_uuids(column):
        return Inference(HASHED)
    if usual.kind == IGNORED and not usual.is_of_values:
        return usual
    numbers, bad = read_numbers(column, notation)
    numbers = numbers[~np.isnan(numbers)]
    if bad is None and _are_named_times(name, column, notation):
        return Inference(DATETIME)
    if bad is None and is_counter(name, numbers):
        return usual
    is_whole = bool((numbers == np.floor(numbers)).all())
    if usual.kind == NUMERIC and not (is_whole and _is_named_as_id(name)):
        is_too_long = is_whole and 2 * np.count_nonzero(np.abs(numbers) > 2**53) > numbers.size
        return Inference(HASHED) if is_too_long and not _is_float(column) else usual

    codes, names = read_categories(column, notation)
    codes = codes[codes != NO_LABEL]
    values = [names[code] for code in np.unique(codes).tolist()]
    n_words = sum(map(count_words, values)) / max(len(values), 1)
    are_mostly_new = 2 * len(values) > codes.size
    if codes.size < ENOUGH_ROWS:
        is_text_enough = are_mostly_new and n_words >= WORDS_OF_A_SENTENCE
        return Inference(TEXT) if is_text_enough else usual
    if n_words >= 1.5 and (are_mostly_new or len(values) > UNHASHED_CATEGORIES):
        return Inference(TEXT)
    if are_mostly_new or len(values) > MAX_CATEGORIES_BESIDE_HASHING:
        notice = usual.notice if usual.kind == NOMINAL else ""
        return Inference(HASHED, notice.replace("read as categories", "hashed"))
    if usual.kind == NUMERIC:  # Trees can combine a few categories with other columns.
        return Inference(HASHED if len(values) > FEW_VALUES else NOMINAL)
    return usual if usual.kind == NOMINAL else Inference(NOMINAL)


def _is_float(column: Column) -> bool:
    """Whether a column holds floats, by its type or by its spelling."""
    if not is_text(column):
        return bool(pa.types.is_floating(column.type))
    return bool(truths(compute().match_substring_regex(to_text(column), "[.,eE]")).any())


def event_kind_of_first_value(name: str, first: Column, usual: str, notation: Notation) -> str:
    """`first` has just that value. A nominal column is hashed too once it has many categories."""
    if pa.types.is_nested(first.type):
        return usual
    if usual != NUMERIC and _are_times(first, notation):
        return DATETIME
    if usual == IGNORED:
        return HASHED if holds_uuids(first) else usual
    if usual == NUMERIC:
        if _are_named_times(name, first, notation):
            return DATETIME
        is_whole = float(read_numbers(first, notation)[0][0]).is_integer()
        # 20.0 may be an amount, or an integer that a missing value turned into a float.
        is_sure = ID_NAME.fullmatch(name) or not _is_float(first)
        return HASHED if is_whole and is_sure and _is_named_as_id(name) else usual
    if not is_text(first) or pa.types.is_dictionary(first.type):
        return usual
    text = to_text(first)[0].as_py()
    if count_words(text) >= WORDS_OF_A_SENTENCE:
        return TEXT
    return HASHED if ID_NAME.fullmatch(name) or _LONG_CODE.fullmatch(text) else usual
