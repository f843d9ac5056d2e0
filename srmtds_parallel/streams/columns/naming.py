"""Names for columns that have none, and finding the columns that a setting names."""

import collections
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from ...errors import InputError
from ...notices import Notices
from ...support import KnownNames, likeliest, listing, quoted
from ..values import as_text

SPARSE_KEYS = "(sparse keys)"  # See `sparse_keys`.


def numbered(place: int) -> str:
    return f"column_{place}"


def is_numbered(name: str) -> bool:
    return bool(re.fullmatch(r"column_\d+", name))


def column_name(name: Any) -> str:
    """The column that a Python object names. A whole number names that place in an array."""
    return numbered(int(name)) if isinstance(name, int | np.integer) else as_text(name)


def unique_names(source: str, names: list[str], notices: Notices) -> list[str]:
    """Number the columns that have no name. A second `x` becomes `x.1`, as in pandas."""
    names = [name if name.strip() else numbered(place) for place, name in enumerate(names)]
    taken, seen, renamed = set(names), collections.Counter[str](), []
    for place, name in enumerate(names if len(taken) < len(names) else []):
        while seen[name] and names[place] in taken:
            names[place] = f"{name}.{seen[name]}"
            seen[name] += names[place] in taken
        renamed += [names[place]] if seen[name] else []
        seen[name] += 1
        taken.add(names[place])
    if renamed:
        notices.warn(f"{source} repeats names, so the later columns are called {listing(renamed)}")
    return names


def words_in(wanted: tuple[str | None, ...]) -> list[str]:
    """Every name that some settings may mean, before the columns are known."""
    return [word for item in wanted if item for word in (item, *item.split(","))]


def find_columns(
    wanted: tuple[str, ...],
    names: list[str],
    flag: str,
    unnumbered: Collection[str] = (),
    may_lack: bool = False,
) -> list[str]:
    """The columns that a flag means: by name, else as a list with commas, else by 0-based index.

    Partition columns are `unnumbered`, so that an index means the same as in one of the files.
    If the `names` `may_lack` a column, its word stands for it.
    """
    known, own, found = KnownNames(names), [name for name in names if name not in unnumbered], []
    for item in wanted:
        for word in [item] if known.find(item) else item.split(","):
            if name := known.find(word):
                found.append(name)
            elif re.fullmatch(r"\s*-?\d{1,9}\s*", word) and -len(own) <= int(word) < len(own):
                found.append(own[int(word)])
            elif may_lack:
                found.append(word.strip())
            else:
                meant = likeliest(word, names)
                hint = "" if meant is None else f"Did you mean {quoted(meant)}? "
                more = f"; and from folders, {listing(list(unnumbered))}" if unnumbered else ""
                raise InputError(
                    f"{flag}: there is no column {quoted(word)}. {hint}"
                    f"The columns, numbered from 0, are {listing(own, 15)}{more}"
                )
    return found
