"""What a format's reader is given, and what it yields."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..._names import plural
from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ..columns.cells import Cells
from ..columns.naming import is_numbered, numbered
from ..columns.plan import Plan

# Parses some rows when it is called, so that threads can share the work. The plan is only a hint.
ParseJob = Callable[[Plan | None], Cells]
Reader = Callable[[str, "ReadContext"], Iterator[ParseJob]]


@dataclass
class ReadContext:
    settings: Settings
    notices: Notices
    n_threads: int = 1
    columns: list[str] = field(default_factory=list)  # Those of the training table, once known.
    target: str = ""
    closed: threading.Event = field(default_factory=threading.Event)
    share_read: float | None = None  # Of the current input. A reader that knows its size sets it.

    def names_by_position(self, source: str, width: int) -> list[str]:
        """Names for a table without a header."""
        if not self.columns:
            return [numbered(place) for place in range(width)]
        names = self.columns
        if width == len(names) - 1:
            names = [name for name in names if name != self.target]
        elif width != len(names):
            raise InputError(
                f"{source} has no header with known names, and has {plural(width, 'column')} "
                f"where training had {len(names)}"
            )
        if not all(map(is_numbered, names)):
            message = "has no header, so its columns are taken in training's order"
            self.notices.warn(f"{source} {message}")
        return names
