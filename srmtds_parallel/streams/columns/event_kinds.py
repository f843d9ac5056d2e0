"""Recognising times, identifiers and free text, for the learners that use them unasked."""

import re

import numpy as np
import pyarrow as pa

from ..._names import key
from ..rows.block import DATETIME, HASHED, NO_LABEL, TEXT
from ..rows.limits import MAX_CATEGORIES_BESIDE_HASHING, UNHASHED_CATEGORIES
from ..rows.words import count_words
from ..values import Notation
from .arrays import Column, compute, is_text, to_text, truths
from .categories import read_categories
from .cells import IGNORED, NOMINAL, NUMERIC
from .kinds import ENOUGH_ROWS, ID_NAME, Inference, is_counter
from .numbers import FEW_VALUES, read_numbers
from .times import holds_times, read_times, spells_times

# A whole number under one of these names stands for a thing, and is no quantity.
_THING_NAME = re.compile(
    r"(user|customer|client|member|account|card|merchant|seller|vendor|buyer|store|shop|product|item"
    r"|article|movie|device|session|order|invoice|transaction|category|zip|postcode)"
    r"[ _-]?(id|no|nr|num|number|code)?|(.*[ _.-])?(code|sku|guid)"
)
_TIME_NAME = re.compile(
    r"(.*[ _.-])?(ts|at|epoch|time|date)([ _-]?[mun]?s)?|.*(timestamp|datetime).*"
)
_EPOCH_YEARS = 10, 130  # Since 1970. Then seconds and each finer unit have ranges of their own.
_MINUTES_A_YEAR = 525_960
_WORDS_OF_A_SENTENCE = 4


def _is_named_as_id(name: str) -> bool:
    return bool(ID_NAME.fullmatch(name) or _THING_NAME.fullmatch(key(name)))


def _are_times(column: Column, notation: Notation) -> bool:
    return spells_times(column, notation) if is_text(column) else holds_times(column)


def _are_named_times(name: str, column: Column, notation: Notation) -> bool:
    """Numbers such as 1700000000 or 20240131, under a name that says so."""
    if not _TIME_NAME.fullmatch(key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))):
        return False
    minutes = read_times(column, notation).minutes
    years = minutes[~np.isnan(minutes)] / _MINUTES_A_YEAR
    is_recent = (years > _EPOCH_YEARS[0]) & (years < _EPOCH_YEARS[1])
    return bool(10 * np.count_nonzero(is_recent) > 9 * years.size)


def _is_uuid(column: Column) -> bool:
    is_typed = getattr(column.type, "extension_name", "") == "arrow.uuid"
    return bool(is_typed or column.type == pa.binary(16))


def event_kind(name: str, column: Column, usual: Inference, notation: Notation) -> Inference:
    """From a sample of a column, and what the other learners take it for."""
    if usual.kind is None or pa.types.is_nested(column.type):
        return usual
    if usual.kind != NUMERIC and _are_times(column, notation):
        return Inference(DATETIME)
    if _is_uuid(column):
        return Inference(HASHED)
    if usual.kind == IGNORED and not usual.is_of_values:
        return usual
    numbers, bad = read_numbers(column, notation)
    numbers = numbers[~np.isnan(numbers)]
    if bad is None and is_counter(name, numbers):
        return usual
    if bad is None and _are_named_times(name, column, notation):
        return Inference(DATETIME)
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
        is_text_enough = are_mostly_new and n_words >= _WORDS_OF_A_SENTENCE
        return Inference(TEXT) if is_text_enough else usual
    if n_words >= 1.5 and (are_mostly_new or len(values) > UNHASHED_CATEGORIES):
        return Inference(TEXT)
    if are_mostly_new or len(values) > MAX_CATEGORIES_BESIDE_HASHING:
        return Inference(HASHED, usual.notice if usual.kind == NOMINAL else "")
    if usual.kind == NUMERIC:  # Trees can combine a few categories with other columns.
        return Inference(HASHED if len(values) > FEW_VALUES else NOMINAL)
    return usual if usual.kind == NOMINAL else Inference(NOMINAL)


def _is_float(column: Column) -> bool:
    """By its type or by its spelling."""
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
        return HASHED if _is_uuid(first) else usual
    if usual == NUMERIC:
        if _are_named_times(name, first, notation):
            return DATETIME
        is_whole = float(read_numbers(first, notation)[0][0]).is_integer()
        return HASHED if is_whole and _is_named_as_id(name) else usual
    if not is_text(first) or pa.types.is_dictionary(first.type):
        return usual
    if count_words(to_text(first)[0].as_py()) >= _WORDS_OF_A_SENTENCE:
        return TEXT
    return HASHED if ID_NAME.fullmatch(name) else usual
