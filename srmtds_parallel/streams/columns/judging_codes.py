"""Judging values that are neither quantities nor times: categories, identifiers or text."""

import re
from collections.abc import Iterable

from ..rows import HASHED, TEXT
from ..rows.limits import MAX_CATEGORIES_BESIDE_HASHING, UNHASHED_CATEGORIES
from ..rows.words import WORDS_OF_A_SENTENCE, count_words
from . import name_hints
from .arrays import is_text
from .numbers import FEW_VALUES
from .raw import NOMINAL
from .samples import MAY_BE_A_TIME, NEARLY_ALL, Judgement, Sample, left_out

_MOST_WORDS = 12  # That count for one cell.
_LONG_CODE = re.compile(r"(?=.*\d.*\d)[!-~]{12,}")
_LIKE_A_TIME = re.compile(r".{0,24}((19|20)\d\d.{0,12}\d:\d\d|\d:\d\d.{0,16}(19|20)\d\d).{0,12}")


def judge_codes(sample: Sample, notice: str = "", are_numbers: bool = False) -> Judgement:
    """Values that only stand for themselves, or that are made of words."""
    values, n = list(sample.counts), sum(sample.counts.values())
    is_long, are_mostly_new = sample.is_long(n), sample.is_over(len(values), n / 2)
    if not sample.reads_events:
        if is_long and are_mostly_new and _has_words(sample, values, WORDS_OF_A_SENTENCE):
            return left_out("looks like free text", "--text uses it")
        if is_long and sample.reaches(len(values), NEARLY_ALL * n):
            return left_out("looks like IDs or names", "--hashed uses it")
        return Judgement(NOMINAL, notice)
    if not is_long:
        kind = _of_a_few_codes(sample, values, are_numbers) if are_mostly_new else NOMINAL
    elif (are_mostly_new or sample.is_over(len(values), UNHASHED_CATEGORIES)) and (
        _has_words(sample, values, 1.5)
    ):
        kind = TEXT
    else:  # Trees can combine a few categories with other columns.
        most = FEW_VALUES if are_numbers else MAX_CATEGORIES_BESIDE_HASHING
        kind = HASHED if are_mostly_new or sample.is_over(len(values), most) else NOMINAL
    if notice and kind != TEXT:
        hashed = notice.replace("read as categories", "hashed")
        return Judgement(kind, hashed if kind == HASHED else notice)
    doubt = _why_it_may_hold_times(sample)
    return Judgement(kind, doubt and f"is read as {kind}, but {doubt}")


def _of_a_few_codes(sample: Sample, values: list[str], are_numbers: bool) -> str:
    """A nominal column is hashed too once it has many categories, so it is the safe choice."""
    sample.margin = 0
    if _has_words(sample, values, WORDS_OF_A_SENTENCE):
        return TEXT
    is_key = name_hints.names_a_key(sample.name) or all(map(_LONG_CODE.fullmatch, values))
    return HASHED if is_key or are_numbers else NOMINAL


def _has_words(sample: Sample, values: Iterable[str], least: float) -> bool:
    """Whether the values have at least so many words on average."""
    counts = [min(count_words(value), _MOST_WORDS) for value in values]
    return not sample.is_over(least * len(counts) / _MOST_WORDS, sum(counts) / _MOST_WORDS)


def _why_it_may_hold_times(sample: Sample) -> str:
    n = sum(sample.counts.values())
    n_likely = sum(count for text, count in sample.counts.items() if MAY_BE_A_TIME.search(text))
    if 2 * n_likely <= n or not is_text(sample.column):
        return ""
    if 2 * sample.n_times > n:
        return "most of its cells are times (see --datetime and --missing)"
    if sample.count(_LIKE_A_TIME) > NEARLY_ALL * n:
        return "it may hold times in a spelling that is not known; write those in ISO 8601"
    return ""
