"""Telling a misspelt column from a new one."""

import difflib
import re

from .._names import key

_LEAST_LIKENESS, _LEAST_LENGTH = 0.82, 4  # `male` is 0.8 like `female`.


def is_misspelling(name: str, known: str) -> bool:
    """Whether one long word is slightly changed, or only what parts the words.

    A family of columns, such as `x10` and `x11` or `land_at` and `land_au`, is none.
    """
    own, other = (re.findall(r"[^\W\d_]+|\d+", key(each)) for each in (name, known))
    if len(own) != len(other) or own == other:
        return bool(own) and "".join(own) == "".join(other) and not own[-1].isdigit()
    [(word, meant), *more] = [pair for pair in zip(own, other, strict=True) if pair[0] != pair[1]]
    if more or not (word + meant).isalpha() or min(len(word), len(meant)) < _LEAST_LENGTH:
        return False
    if abs(len(word) - len(meant)) > 1:  # As `inactive` is beside `active`.
        return False
    return difflib.SequenceMatcher(None, word, meant).ratio() >= _LEAST_LIKENESS
