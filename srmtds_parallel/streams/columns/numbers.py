"""Reading a column as numbers, however they are spelled."""

import collections
import re

import numpy as np
import pyarrow as pa

from ...support import Array
from ..values import NOT_A_NUMBER, PLACEHOLDERS, TRUE_MINUS, TRUTHS, Notation, as_number
from . import signs
from .arrays import (
    Column,
    compute,
    from_numpy,
    from_texts,
    has_value,
    is_bytes,
    is_text,
    seconds_of,
    to_text,
    truths,
    view,
)

FEW_VALUES = 12  # So many distinct values can be categories, even if most are numbers.
MOST_EXACT = 2**53  # A float64 holds every whole number up to this one.

PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?", re.ASCII)  # As JSON has them.

_PLAIN = r"(?i)^[+-]?((\d+{0}?\d*|{0}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_SPACES = "[ \u00a0\u2009\u202f'\u2019]"  # Between groups of digits.
_SPACED = rf"^[+-]?[1-9]\d{{0,2}}({_SPACES}\d{{3}})+([.,]\d+)?$"
# Grouped in a way that leaves no doubt about the decimal mark. India groups by twos at first.
_GROUPED_FRACTION = r"[1-9]\d{0,2}(,\d\d\d?)*,\d{3}\.\d*"
_SURELY_GROUPED = {
    ".": _GROUPED_FRACTION + r"|[1-9]\d{0,2}(,\d\d\d?)+,\d{3}",
    ",": r"[1-9]\d{0,2}(\.\d{3})+,\d*",
}
_PERHAPS_GROUPED = {".": r"[1-9]\d{0,2},\d{3}", ",": r"[1-9]\d{0,2}(\.\d{3})+"}
_FEW_CELLS = 1000
_WORD = re.compile(r"(?!P[-\dT])[A-Za-z]")
_ADDRESS = r"\d{1,3}(\.\d{1,3}){3}"
# Durations as pandas and Python write them, and in ISO 8601.
_DURATIONS = (
    r"^(?P<d>-?\d+) days?(?:,? \+?(?P<h>\d\d?):(?P<m>\d\d):(?P<s>\d\d(?:\.\d+)?))?$",
    r"^P(?:(?P<d>-?\d+)D)?T(?:(?P<h>\d+)H)?(?:(?P<m>\d+)M)?(?:(?P<s>\d+(?:\.\d+)?)S)?$",
)
_CLOCK_DURATION = r"^(?P<d>)(?:(?P<h>\d+):)?(?P<m>\d+):(?P<s>[0-5]\d(?:\.\d+)?)$"
_SECONDS_IN = 86_400, 3600, 60, 1


def holds_numbers(column: Column) -> bool:
    """A duration is its number of seconds."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return any(test(column.type) for test in tests)


def read_numbers(
    column: Column, notation: Notation, with_truths: bool = False
) -> tuple[Array, Array | None]:
    """A column as float64 with NaN for missing, and a mask of the cells that are not numbers.

    `with_truths` reads the words true and false as 1 and 0.
    """
    bad = None
    if column.type == pa.float64():
        numbers = view(column, np.float64, np.nan)
    elif pa.types.is_duration(column.type):
        numbers = seconds_of(column)
    elif holds_numbers(column) or column.type in (pa.bool_(), pa.null()):
        numbers = view(column.cast(pa.float64(), safe=False), np.float64, np.nan)
    else:
        numbers, bad = _parse(to_text(column), notation, with_truths)
    for number in missing_numbers(notation):
        numbers = np.where(numbers == number, np.nan, numbers)
    return numbers, bad


def are_placeholders(column: Column, rows: Array, notation: Notation) -> Array:
    """A mask of those among some `rows` that have a placeholder."""
    found = np.zeros(rows.size, np.bool_)
    if notation.missing is None and (is_text(column) or is_bytes(column)):
        pc, texts = compute(), to_text(column).take(from_numpy(np.flatnonzero(rows)))
        texts = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
        found[rows] = truths(pc.is_in(texts, from_texts(PLACEHOLDERS)))
    return found


def sign_of(column: Column, notation: Notation) -> str:
    """The convention of a column of numbers; see `signs`."""
    if not is_text(column) and not is_bytes(column):
        return ""
    texts = compute().utf8_trim_whitespace(to_text(column))
    numbers, is_plain = _parse_plain(texts, notation.decimal)
    others = texts.take(from_numpy(np.flatnonzero(has_value(texts) & ~is_plain))).to_pylist()
    written = collections.Counter(text for text in others if " day" not in text)
    return signs.convention_of(written, int(np.count_nonzero(np.abs(numbers) > 0)))


def missing_numbers(notation: Notation) -> list[float]:
    """The numbers that stand for a missing value, such as -999."""
    words, infinity = notation.missing or (), r"(?i)[+-]?inf(inity)?"
    return [float(x) for x in words if as_number(x) is not None or re.fullmatch(infinity, x)]


def _matches(texts: Column, pattern: str) -> Array:
    return truths(compute().match_substring_regex(texts, pattern))


def _are_words(texts: Column, notation: Notation) -> bool:
    """Whether each cell is surely no number. For a few, that is quicker than Arrow's patterns."""
    first = next((text for text in texts[:5].to_pylist() if text is not None), "")
    if not _WORD.match(first):
        return False
    words = {"inf", "infinity", "nan", *TRUTHS, *map(str.lower, notation.missing or NOT_A_NUMBER)}
    distinct = texts.unique().drop_null().to_pylist()
    return all(_WORD.match(text) and text.lower() not in words for text in distinct)


def _parse(texts: Column, notation: Notation, with_truths: bool) -> tuple[Array, Array | None]:
    texts = compute().utf8_trim_whitespace(texts)
    if len(texts) <= _FEW_CELLS and not notation.convention and _are_words(texts, notation):
        return np.full(len(texts), np.nan), has_value(texts)
    own = notation
    if notation.convention.startswith(signs.DECIMAL_COMMA):
        own = notation._replace(decimal=",", is_decimal_sure=True)
        # Beside a sign, a bare number may come from a program, and so have a point.
        notation = notation if signs.sign_only(notation.convention) else own
    numbers, good = _parse_plain(texts, notation.decimal)
    bad = ~good & has_value(texts)
    if bad.any():
        words = NOT_A_NUMBER if notation.missing is None else notation.missing
        escaped = (re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", word) for word in words)
        bad &= ~_matches(texts, "(?i)^(|" + "|".join(escaped) + ")$")
    if bad.any():
        rows = np.flatnonzero(bad)
        plainer = _undressed(texts.take(from_numpy(rows)), own, with_truths)
        numbers[rows], good = _parse_plain(plainer, own.decimal)
        bad[rows] = ~good
    patterns = _DURATIONS if bad.any() and _matches(texts, "^P.*T.| day").any() else ()
    for pattern in (*patterns, *[_CLOCK_DURATION] * (notation.convention == signs.CLOCK_DURATIONS)):
        parts = compute().extract_regex(texts, pattern)
        found = has_value(parts)
        amounts = (_parse_plain(each, ".")[0] for each in parts.drop_null().flatten())
        seconds = sum(np.nan_to_num(x) * size for x, size in zip(amounts, _SECONDS_IN, strict=True))
        numbers[found], bad[found] = np.round(seconds, 6), False
    return numbers, bad if bad.any() else None


def _parse_plain(texts: Column, decimal: str | None) -> tuple[Array, Array]:
    """The numbers, and which cells had one."""
    pc, mark = compute(), {".": r"\.", ",": ",", None: "[.,]"}[decimal]
    matches = pc.match_substring_regex(texts, _PLAIN.format(mark))
    good, digits = truths(matches), texts.filter(matches)
    if decimal != ".":
        digits = pc.replace_substring(digits, ",", ".")
    numbers = np.full(len(texts), np.nan)
    numbers[good] = view(digits.cast(pa.float64()), np.float64)
    return numbers, good


def _without(texts: Column, pattern: str, unwanted: str) -> Column:
    """Remove `unwanted` from the cells that match."""
    pc = compute()
    matches = pc.match_substring_regex(texts, pattern)
    if not truths(matches).any():
        return texts
    return pc.if_else(matches, pc.replace_substring_regex(texts, unwanted, ""), texts)


def _unspaced(texts: Column) -> Column:
    return _without(texts, _SPACED, _SPACES)


def _undressed(texts: Column, notation: Notation, with_truths: bool) -> Column:
    """The texts with a plain minus, and without their sign or the marks that group digits."""
    texts = compute().replace_substring(texts, TRUE_MINUS, "-")
    texts = _unspaced(signs.without_sign(texts, notation.convention))
    is_sure = notation.decimal == "." and signs.groups_by_commas(notation.convention)
    for mark in notation.decimal or ".,":
        perhaps = f"|{_PERHAPS_GROUPED[mark]}" if is_sure or notation.is_decimal_sure else ""
        pattern = f"^[+-]?({_SURELY_GROUPED[mark]}{perhaps})$"
        texts = _without(texts, pattern, "," if mark == "." else r"\.")
    for word, digit in TRUTHS.items() if with_truths else ():
        texts = compute().replace_substring_regex(texts, f"(?i)^{word}$", digit)
    return texts


def _count(cells: Column, pattern: str) -> int:
    return int(_matches(cells, f"^[+-]?({pattern})$").sum())


def count_padded(column: Column) -> int:
    """The cells such as `02134`."""
    return int(_matches(to_text(column), r"^\s*0\d{4,}\s*$").sum()) if is_text(column) else 0


def may_be_codes(column: Column) -> bool:
    """A few values such as `255,255,255` are more likely names than millions.

    One with a fraction, or a group such as `000`, shows that they are amounts.
    """
    if not is_text(column) and not is_bytes(column):
        return False
    texts = compute().utf8_trim_whitespace(to_text(column)).unique().drop_null()
    if len(texts) > min(FEW_VALUES, len(column) / 2) or not _count(texts, r"\d+(,\d+){2,}"):
        return False
    return not _count(texts, rf"{_GROUPED_FRACTION}|[1-9][\d,]*,0\d\d(,\d{{3}})*")


def _count_grouped(cells: Column, delimiter: str) -> dict[str, int]:
    """Count, for each decimal mark, the cells whose grouping of digits proves it."""
    if 5 * _count(cells, r"[\d.,]*\d[\d.,]*") < 4 * (len(cells) - cells.null_count):
        return dict.fromkeys(".,", 0)
    counts = {mark: _count(cells, pattern) for mark, pattern in _SURELY_GROUPED.items()}
    if counts["."] and delimiter == ";":  # Then only a fraction is proof.
        counts["."] = _count(cells, _GROUPED_FRACTION)
    return counts


def _bare(texts: Column) -> Column:
    """The texts with a plain minus, and without any currency or percent sign."""
    texts = compute().replace_substring(texts, TRUE_MINUS, "-")
    sign = rf"[\s\x{{a0}}\x{{202f}}]?([{signs.SYMBOLS}%]|EUR|CHF)[\s\x{{a0}}\x{{202f}}]?"
    return _without(texts, sign, sign)


def doubtful_point(columns: list[Column]) -> str | None:
    """A cell such as `2.601`, if there are several and no other number has a point."""
    texts = [compute().utf8_trim_whitespace(to_text(c)) for c in columns if is_text(c)]
    if not texts:
        return None
    cells = _bare(pa.concat_arrays(texts))
    is_doubtful = _matches(cells, f"^[+-]?{_PERHAPS_GROUPED[',']}$")
    doubtful = np.flatnonzero(is_doubtful & ~_matches(cells, f"^{_ADDRESS}$"))
    is_all = doubtful.size >= max(5, _count(cells, r"\d*\.\d+"))
    return str(cells[int(doubtful[0])].as_py()) if is_all else None


def guess_decimal(columns: list[Column], delimiter: str, notation: Notation) -> Notation:
    """The notation with these columns' decimal mark, which is None if either may yet turn up.

    Only delimited text may have decimal commas.
    """
    pc = compute()
    texts = [pc.utf8_trim_whitespace(to_text(c)) for c in columns if is_text(c) or is_bytes(c)]
    has_commas = [truths(pc.match_substring(each, ",")).any() for each in texts]
    if not texts or (delimiter != ";" and not any(has_commas)):
        return notation
    n_grouped: collections.Counter[str] = collections.Counter()
    for at in np.flatnonzero(has_commas):
        # Elsewhere, a column with a sign may have a decimal mark of its own.
        texts[at] = _unspaced(_bare(texts[at]) if delimiter == ";" else texts[at])
        n_grouped.update(_count_grouped(texts[at], delimiter))
    cells = pa.concat_arrays(texts)
    # 1,234 may be a thousand, unless a semicolon has taken the comma's place as the delimiter.
    comma = r"\d*,\d+" if delimiter == ";" and not n_grouped["."] else r"0,\d+|\d*,(\d\d?|\d{4,})"
    n_commas = _count(cells, f"({comma})([eE][+-]?[0-9]+)?") + n_grouped[","]
    n_points = _count(cells, r"\d*\.\d+") + n_grouped["."]
    n_points -= _count(cells, _PERHAPS_GROUPED[","]) if n_grouped[","] else 0
    is_rare = delimiter != ";" and n_commas < 10 and 20 * n_commas < len(texts[0])
    mark = "," if n_commas > n_points else "." if n_points else None
    mark = "." if is_rare or not delimiter else mark
    # A file that has numbers with each mark settles nothing.
    is_sure = n_grouped[mark or ""] > 0 and min(n_commas, n_points) == 0
    return notation._replace(decimal=mark, is_decimal_sure=is_sure)
