"""Numbers as people write them: `$2.39`, `12%`, `(45.10)`, `1,065.5` and `3 kg`.

A column has at most one sign, which is its convention. The number is what stands beside the sign.
"""

import collections
import re
from collections.abc import Callable, Mapping

from .arrays import Column, compute

# The convention of a column without a sign, whose commas group digits and whose brackets negate.
ACCOUNTING = "(1,000)"
CLOCK_DURATIONS = "h:mm:ss"  # Or m:ss.
DECIMAL_COMMA = "0,0 "  # Starts the convention of a column whose cells prove that mark.

SYMBOLS = "$€£¥₹₩₽₺₪₫฿₱₴₦"
_CURRENCY = rf"[A-Z]{{0,2}}[{SYMBOLS}]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY"
_DIGITS = (
    r"(\d{1,3}(?P<group>[,.' \u00a0\u202f\u2019])(\d{3}(?P=group))*\d{3}|\d{1,3}(,\d\d)+,\d{3}|\d+)"
    r"((?!(?P=group))[.,]\d+)?|\.\d+"
)
_WRITTEN = re.compile(
    rf"['(+\-\u2212]?(?P<before>{_CURRENCY})?\s?[(+\-\u2212]?({_DIGITS})"
    rf"(\s?(?P<after>{_CURRENCY}|[%°]|°?[^\W\d][\w/]{{0,11}}))?[)-]?"
)
_GROUPED = re.compile(r"\(?-?[1-9]\d{0,2}((,\d\d\d?)*,\d{3}\.\d*|(,\d\d\d?)+,\d{3})\)?")
_COMMA_FRACTION = re.compile(r"\d,\d\d?(?![\d.,])")
_MULTIPLIERS = ("k", "m", "b", "bn", "mn")  # `5k` is not 5.
_SEVERAL = 3  # Cells. Fewer may be slips.


def sign_in(text: str) -> str | None:
    """The currency or unit of a written number, which may be empty. None for any other text."""
    match = _WRITTEN.fullmatch(text)
    return match and (match["before"] or match["after"] or "")


def count_signs(counts: Mapping[str, int]) -> collections.Counter[str]:
    """How many of some cells are numbers with each sign."""
    signs = collections.Counter[str]()
    for text, count in counts.items():
        if (sign := sign_in(text)) is not None:
            signs[sign] += count
    return signs


def is_unit(sign: str) -> bool:
    """Whether it is a word such as `kg`. The letters of a code such as `12A` look the same."""
    return sign[-1:].isalpha() and not re.fullmatch(_CURRENCY, sign)


def convention_of(others: Mapping[str, int], n_plain: int) -> str:
    """A column's convention, from the cells that are no plain numbers, and the count of the rest.

    `n_plain` leaves out zeros, which are the same in any unit.
    """
    signs = count_signs(others)
    n_bare = n_plain + signs.pop("", 0)
    sign, n = max(sorted(signs.items()), key=lambda each: each[1], default=("", 0))
    if re.fullmatch(_CURRENCY, sign):
        is_own = n >= _SEVERAL or n > n_bare
    else:  # A bare 0.5 beside 12%, or 500 beside 2 kg, may be on another scale.
        is_own = n > 0 and not n_bare and sign.lower() not in _MULTIPLIERS
    written = {x: n for x, n in others.items() if sign_in(x) is not None and x[0] != "("}
    n_commas = sum(n for text, n in written.items() if _COMMA_FRACTION.search(text))
    has_commas = 2 * n_commas > n_plain + sum(written.values())
    if is_own or has_commas:
        return (DECIMAL_COMMA if has_commas else "") + (sign if is_own else "")
    n_bracketed = sum(n for text, n in others.items() if text[:1] == "(" and sign_in(text) == "")
    is_grouped = any(map(_GROUPED.fullmatch, others))
    return ACCOUNTING if is_grouped or (n_plain and n_bracketed >= _SEVERAL) else ""


def sign_only(convention: str) -> str:
    return (
        ""
        if convention in (ACCOUNTING, CLOCK_DURATIONS)
        else convention.removeprefix(DECIMAL_COMMA)
    )


def bears_out(text: str, convention: str) -> bool:
    """Whether a cell is one more of those that gave a column its convention."""
    has_comma = bool(_COMMA_FRACTION.search(text))
    is_alike = has_comma == convention.startswith(DECIMAL_COMMA)
    return is_alike and sign_in(text) == sign_only(convention)


def plain_reader(convention: str) -> Callable[[str], float | None]:
    """Reads the commonest spellings without Arrow, whose calls cost far more; else None."""
    sign = re.escape(sign_only(convention))
    grouped = r"|[1-9]\d{0,2}(?:,\d{3})+" + ("" if groups_by_commas(convention) else r"(?=\.)")
    number = rf"((?:0|[1-9]\d{{0,14}}{grouped})(?:\.\d+)?)"
    if has_comma := convention.startswith(DECIMAL_COMMA):
        number = r"((?:0|[1-9]\d{0,14})(?:,\d+)?)"
    pattern = re.compile(rf"(-?)(?:{sign}{number}|{number}(?: ?{sign})?)", re.ASCII)

    def read(text: str) -> float | None:
        match = pattern.fullmatch(text)
        return match and float(match[1] + (match[2] or match[3]).replace(",", "." * has_comma))

    return read


def groups_by_commas(convention: str) -> bool:
    """Whether `1,065` is surely over a thousand. Beside a euro sign it may be a price of fuel."""
    return bool(convention) and not is_unit(convention) and convention not in ("€", "EUR", "%", "°")


def without_sign(texts: Column, convention: str) -> Column:
    """The texts without the column's sign, and with a leading minus for any other negation."""
    replace = compute().replace_substring_regex
    if not convention:
        return replace(texts, r"^\((\d[\d,]*\.\d+)\)$|^(\d[\d,]*\.\d+)-$", r"-\1\2")
    if own := sign_only(convention):
        sign = r"[\s\x{a0}\x{202f}]?\Q" + own + r"\E[\s\x{a0}\x{202f}]?"
        texts = replace(replace(texts, rf"^([(+-]?){sign}", r"\1"), rf"{sign}([)-]?)$", r"\1")
    return replace(texts, r"^\((.*\d)\)$|^(.*\d)-$", r"-\1\2")
