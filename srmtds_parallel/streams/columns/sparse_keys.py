"""Dict rows such as `{"free": 1, "prize": 2}`, whose keys are too many to be a column each.

A row is *sparse* if it lacks most of the columns so far. Its numeric keys are then words in one
column of text, and those that are new get no column of their own.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from ...errors import InputError
from ...support import key
from ..rows import Schema
from ..values import Notation, name_of
from .naming import SPARSE_KEYS
from .nesting import Nesting
from .objects import is_missing, is_nested
from .plan import Plan
from .raw import IGNORED

_LEAST_LACKING, _SHARE_LACKING = 128, 0.75


def _word(text: str) -> str:
    """The text as a word that the tokeniser neither splits nor folds."""
    return "k" + hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _words(name: str, value: float) -> Iterator[str]:
    """The key; and unless its value is 1, the key with the value's sign and power of two."""
    if value:
        yield _word(name)
    if value not in (0, 1):
        yield _word(f"{name} {value > 0} {math.frexp(min(abs(value), 1e300))[1]}")


def refuse_if_sparse(schema: Schema) -> None:
    """Refuse a model of sparse keys for input with fixed columns, which would lose them."""
    if SPARSE_KEYS in schema.header.event_kinds:
        raise InputError(
            "this model has learned sparse dicts of tokens, so it takes only dict rows, in Python"
        )


def with_sparse_keys_as_text(
    rows: Sequence[Mapping[Any, Any]], plan: Plan, nesting: Nesting, learns: bool
) -> tuple[Sequence[Mapping[Any, Any]], int]:
    """The rows with their sparse keys as text, and how many come before the first such row."""
    known = {key(name) for name, kind in plan.kinds.items() if kind != IGNORED} - {SPARSE_KEYS}
    is_narrow = len(known) + (len(set().union(*rows)) if learns else 0) <= _LEAST_LACKING
    if is_narrow and not (learns and _has_objects(rows)):
        return rows, len(rows)
    unused, n_dense = set(map(key, plan.header.left_out)), len(rows)
    found: list[Mapping[Any, Any]] = []
    for row in map(nesting.flat_row, rows):
        names = {name: key(name) for name, x in row.items() if _is_value(x, plan.notation)}
        names = {name: plain for name, plain in names.items() if plain not in unused}
        n_lacking = len(known) - len(known.intersection(names.values()))
        if n_lacking > max(_LEAST_LACKING, _SHARE_LACKING * len(known)):
            numeric = {name: plain for name, plain in names.items() if isinstance(row[name], Real)}
            words = sorted(word for name in numeric for word in _words(numeric[name], row[name]))
            for name in (name for name, plain in numeric.items() if plain not in known):
                del names[name], row[name]
            row |= {SPARSE_KEYS: " ".join(words)} if words else {}
            n_dense = min(n_dense, len(found))
        if learns:
            known.update(names.values())
        found.append(row)
    return found, n_dense


def _has_objects(rows: Sequence[Mapping[Any, Any]]) -> bool:
    kinds = {type(x) for row in rows for x in row.values()}
    return any(issubclass(kind, Mapping) for kind in kinds)


def _is_value(value: Any, notation: Notation) -> bool:
    """Whether it would give a new column a kind."""
    return not is_missing(value) and not is_nested(value) and bool(name_of(value, notation))
