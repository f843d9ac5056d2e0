"""What a format's reader is told when it opens an input, and how it names the columns."""

import logging
import re
import threading
from dataclasses import dataclass, field

from ..errors import InputError
from ..settings import Settings
from .names import key, quoted

log = logging.getLogger("srmtds")


def numbered(place: int) -> str:
    return f"column_{place}"


def is_numbered(name: str) -> bool:
    return bool(re.fullmatch(r"column_\d+", name))


@dataclass
class Opening:
    settings: Settings
    n_threads: int = 1
    columns: list[str] = field(default_factory=list)  # Those of the training table, once known.
    target: str = ""
    closed: threading.Event = field(default_factory=threading.Event)
    # The reader sets these two.
    delimiter: str = ""  # A hint for the decimal mark.
    share_read: float | None = None  # Of the current input, if its size is known.

    def names_by_position(self, source: str, width: int) -> list[str]:
        """Names for a table without a header."""
        if not self.columns:
            return [numbered(place) for place in range(width)]
        names = self.columns
        if width == len(names) - 1:
            names = [name for name in names if name != self.target]
        elif width != len(names):
            raise InputError(
                f"{source} has no header with known names, and has {width} column"
                f"{'s' * (width != 1)} where training had {len(names)}"
            )
        if not all(map(is_numbered, names)):
            log.warning("%s has no header, so its columns are taken in training's order", source)
        return names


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
