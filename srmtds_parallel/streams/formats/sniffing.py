"""Guessing how a delimited file is laid out: its delimiter, its title lines and its header."""

import collections
import itertools
import re
from typing import NamedTuple

from ...support import key
from ..values import NOT_A_NUMBER
from .dialect import Dialect

_DELIMITERS = ",;\t| "
_NUMBER = re.compile(
    r"[+\-\u2212]?((\d+|\d{1,3}([,.\u00a0\u202f]\d{3})+)([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?"
    r"|[+-]?inf(inity)?",
    re.IGNORECASE,
)
_NO_VALUE = {"", *map(str.casefold, NOT_A_NUMBER)}
_ENOUGH_BYTES, _ENOUGH_RECORDS = 200_000, 30
_MOST_BYTES, _FEWEST_RECORDS = 2**21, 3


class Record(NamedTuple):
    cells: list[str]
    line: int  # Counted from 0.
    n_lines: int


def records(lines: list[str], dialect: Dialect, most: int) -> list[Record]:
    """The first records that have any text."""
    data, found, at, line = "\n".join([*lines, ""]).encode(), list[Record](), 0, 0
    while len(found) < most and (at < _ENOUGH_BYTES or len(found) < _ENOUGH_RECORDS):
        has_too_much = at > _MOST_BYTES and len(found) >= _FEWEST_RECORDS
        if has_too_much or not (match := dialect.record.match(data, at)):
            break
        cells, n_lines = dialect.split(match[0][:-1].decode()), match[0].count(b"\n")
        if any(cells):
            found.append(Record(cells, line, n_lines))
        at, line = match.end(), line + n_lines
    return found


def is_word(cell: str) -> bool:
    return cell.casefold() not in _NO_VALUE and not _NUMBER.fullmatch(cell)


def table_width(rows: list[Record]) -> int:
    """The usual number of cells; of two as usual, the larger."""
    widths = collections.Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _pipes_part_tags(found: dict[str, list[Record]]) -> bool:
    """Whether the line above the first pipe heads a table with another of these delimiters.

    In a title, a comma has a blank after it.
    """
    above = [row.cells[0] for row in itertools.takewhile(lambda r: len(r.cells) == 1, found["|"])]
    line = "".join(above[-1:])
    others = (other for other in ",;\t" if found.get(other) and f"{other} " not in line)
    return any(0 < line.count(other) == table_width(found[other]) - 1 for other in others)


def guess_delimiter(lines: list[str], known: set[str], escape: str | None, has_text: bool) -> str:
    """The delimiter that finds `known` names, or else makes the most even table.

    In a table that `has_text`, blanks part words unless they part such names.
    """
    may_be_one_column = has_text or len(known) <= 2
    possible = _DELIMITERS.replace(escape or "\n", "")
    found = {each: records(lines, Dialect(each, '"', escape), _ENOUGH_RECORDS) for each in possible}

    def score(delimiter: str) -> tuple[float, ...]:
        rows = found[delimiter]
        width = table_width(rows) if rows else 1
        even = [row.cells for row in rows if len(row.cells) == width]
        if width == 1:
            first = rows[0].cells if rows and may_be_one_column else []
            is_named = len(first) == 1 and key(first[0]) in known
            # Even without a name, it is better than a delimiter that splits only the odd line.
            return (1, len(even) / len(rows)) if is_named else (0, 0.4)
        split = (row.cells for row in rows if len(row.cells) > 1)
        n_known = max(len(known.intersection(map(key, cells))) for cells in split)
        if has_text and delimiter == " " and n_known < 2:
            return (0, 0)
        evenness = len(even) / len(rows)
        # The wrong delimiter leaves the right one inside cells, except as a decimal comma.
        cells = [cell for row in even for cell in row]
        others = re.compile(f"[{_DELIMITERS[:-1].replace(delimiter, '')}]|^[\\d.-]+ [\\d.-]+$")
        mixed = sum(bool(others.search(c)) and not _NUMBER.fullmatch(c) for c in cells) / len(cells)
        is_doubtful = delimiter == " " or (delimiter == "|" and _pipes_part_tags(found))
        return (n_known, evenness - mixed / 2 - (0.2 if is_doubtful else 0))

    return max(found, key=score)


def count_titles(rows: list[Record], known: set[str]) -> int:
    """How many records stand above the table."""
    width = table_width(rows)
    at = 0
    while at < len(rows) - 1 and len(rows[at].cells) == 1 < width:
        at += 1
    # A line with several cells may be a row of data, unless a header follows it.
    for below in range(at, len(rows)):
        cells = rows[below].cells
        if len(cells) == width and 2 * sum(map(bool, cells)) > width:
            table = [row.cells for row in rows[below:] if len(row.cells) == width]
            return below if below > at and has_header(table, known) else at
    return at


def has_header(rows: list[list[str]], known: set[str]) -> bool:
    """Whether the first row is unlike the others, or has `known` names."""
    first = rows[0]
    if 2 * len(known.intersection(map(key, first))) > min(len(known), len(first)) > 0:
        return True
    if len(rows) > 1 and len(first) > 2 and first[:-1] == list(map(str, range(len(first) - 1))):
        return rows[1][:-1] != first[:-1]  # The names that pandas gives by default.
    words_over_numbers = numbers_over_numbers = unlike = alike = 0
    others = [row for row in rows if row != first]  # Files that were joined repeat their header.
    later = others if 2 * len(others) > len(rows) else rows[1:]
    for name, *below in zip(first, *(later), strict=True):
        if name.casefold() in _NO_VALUE:
            continue
        values = [value for value in below if value.casefold() not in _NO_VALUE]
        head = values[:_ENOUGH_RECORDS]
        if _NUMBER.fullmatch(name) or 2 * sum(bool(_NUMBER.fullmatch(v)) for v in head) > len(head):
            is_name = is_word(name) and name not in values
            words_over_numbers += is_name
            numbers_over_numbers += not is_name
        elif name in values:
            alike += 1
        elif len(rows) < 10 or 4 * len(set(values)) <= len(values):
            unlike += 1
    if known and not words_over_numbers and (numbers_over_numbers or len(rows) < 10):
        return False  # A few rows to predict on are not enough to take a word for a name.
    if words_over_numbers:
        return not alike or words_over_numbers + unlike >= alike + numbers_over_numbers
    if numbers_over_numbers:  # Years are believed as names only beside a word unlike its column.
        are_names = len(set(first)) == len(first) and not any("." in name for name in first)
        return unlike > 0 and not alike and len(rows) >= 30 and are_names
    # One name may also be a value of its column, as `spam` is.
    return unlike > alike or not alike or (unlike == alike == 1 and len(rows) >= 30 and not known)
