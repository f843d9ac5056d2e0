"""Names for columns that have none, and the refusal of names that stand twice."""

import re

from ..._names import key, quoted
from ...errors import InputError


def numbered(place: int) -> str:
    return f"column_{place}"


def is_numbered(name: str) -> bool:
    return bool(re.fullmatch(r"column_\d+", name))


def unique_names(source: str, names: list[str]) -> list[str]:
    """Number the columns that have no name, and refuse a name that stands twice."""
    names = [name or numbered(place) for place, name in enumerate(names)]
    seen: dict[str, int] = {}
    for place, name in enumerate(names):
        if (other := seen.setdefault(key(name), place)) != place:
            raise InputError(
                f"{source}: columns {other} and {place} are both called {quoted(name)}. "
                "Case is ignored. Rename one, or if they are data pass --no-header"
            )
    return names
