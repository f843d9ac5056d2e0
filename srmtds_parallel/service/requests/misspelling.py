"""Telling a misspelt column from a new one."""

import difflib
import re
from collections.abc import Callable

from ...support import key, likeliest

# For a column, those of some others that the first row with it lacks.
Lacking = Callable[[str, list[str]], list[str]]

_LEAST_LIKENESS, _LEAST_LENGTH = 0.82, 4  # `male` is 0.8 like `female`.
_MOST_COMPARISONS = 100_000  # Of new names with known ones, for one request.


def meanings_of(
    unknown: list[str], known: list[str], lacking: Lacking, room: int
) -> dict[str, str]:
    """The known name for each misspelt one. New columns beyond `room` need no look."""
    by_letters = {"".join(_words(name)): name for name in known}
    meanings, n_comparisons = dict[str, str](), 0
    for at, name in enumerate(unknown):
        if at - len(meanings) > room:
            break
        meant = by_letters.get("".join(_words(name)))
        if not (meant and lacking(name, [meant])):
            n_comparisons += len(known)
            if n_comparisons > _MOST_COMPARISONS:
                continue
            meant = likeliest(name, lacking(name, known))
        if meant and is_misspelling(name, meant):
            meanings[name] = meant
    return meanings


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", key(name))


def is_misspelling(name: str, known: str) -> bool:
    """Whether one long word is slightly changed, or only what parts the words.

    A family of columns, such as `x10` and `x11` or `land_at` and `land_au`, is none.
    """
    own, other = _words(name), _words(known)
    if len(own) != len(other) or own == other:
        return bool(own) and "".join(own) == "".join(other) and not own[-1].isdigit()
    [(word, meant), *more] = [pair for pair in zip(own, other, strict=True) if pair[0] != pair[1]]
    if more or not (word + meant).isalpha() or min(len(word), len(meant)) < _LEAST_LENGTH:
        return False
    if abs(len(word) - len(meant)) > 1:  # As `inactive` is beside `active`.
        return False
    return difflib.SequenceMatcher(None, word, meant).ratio() >= _LEAST_LIKENESS
