"""Dict rows such as `{"free": 1, "prize": 2}`, whose keys are too many to be a column each.

A row is *sparse* if it lacks most of the columns so far. Its numeric keys are then words in one
column of text, and those that are new get no column of their own.
"""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from ..._names import key
from .naming import column_name
from .objects import is_missing

SPARSE_KEYS = "(sparse keys)"  # That column's name.
_LEAST_LACKING, _SHARE_LACKING = 128, 0.75


def _word(text: str) -> str:
    """One that the tokeniser neither splits nor folds."""
    return "k" + hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _words(name: str, value: float) -> Iterator[str]:
    """The key; and unless its value is 1, the key with the value's sign and power of two."""
    if value:
        yield _word(name)
    if value not in (0, 1):
        yield _word(f"{name} {value > 0} {math.frexp(min(abs(value), 1e300))[1]}")


def with_sparse_keys_as_text(
    rows: Sequence[Mapping[Any, Any]], columns: Collection[str], others: Iterable[str], learns: bool
) -> list[Mapping[Any, Any]]:
    """`columns` have had a value so far, and `others` are the target and those left out.

    A row that is not sparse stays the same object.
    """
    if len(columns) + (len(set().union(*rows)) if learns else 0) <= _LEAST_LACKING:
        return list(rows)
    known, unused, found = set(map(key, columns)), set(map(key, others)), []
    for row in rows:
        names = {name: key(column_name(name)) for name, x in row.items() if not is_missing(x)}
        names = {name: plain for name, plain in names.items() if plain not in unused}
        n_lacking = len(known) - len(known.intersection(names.values()))
        if n_lacking > max(_LEAST_LACKING, _SHARE_LACKING * len(known)):
            numeric = {name: plain for name, plain in names.items() if isinstance(row[name], Real)}
            words = sorted(word for name in numeric for word in _words(numeric[name], row[name]))
            new = {name for name, plain in numeric.items() if plain not in known}
            names = {name: plain for name, plain in names.items() if name not in new}
            kept = {name: x for name, x in row.items() if name not in new}
            row = (kept | {SPARSE_KEYS: " ".join(words)}) if words else kept
        if learns:
            known.update(names.values())
        found.append(row)
    return found
