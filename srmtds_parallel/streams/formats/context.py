"""What a format's reader is given, and what it yields."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ...support import key, plural
from ..columns import Nesting, Plan, RawBatch, is_numbered, numbered

# Parses some rows when it is called, so that threads can share the work. The plan is only a hint.
ParseJob = Callable[[Plan | None], RawBatch]

_MOST_ALIKE = 3  # Warnings of one kind. A folder may have thousands of files.


class EmptyInputError(InputError):
    """An input has no rows. Among the parts of a folder that is no fault."""


@dataclass
class ReadContext:
    settings: Settings
    notices: Notices
    n_threads: int = 1
    has_several_inputs: bool = False
    columns: list[str] = field(default_factory=list)  # Those of the training table, once known.
    target: str = ""
    has_text: bool = False  # The model has a column of free text.
    closed: threading.Event = field(default_factory=threading.Event)
    share_read: float | None = None  # Of the current input. A reader that knows its size sets it.
    nesting: Nesting = field(default_factory=Nesting)
    previous: dict[str, Any] = field(default_factory=dict)  # What a format keeps for its next file.
    _warned: dict[str, set[str]] = field(default_factory=dict)

    @property
    def column_keys(self) -> set[str]:
        return set(map(key, self.columns))

    @property
    def n_first_rows(self) -> int:
        """How many rows the columns' kinds are inferred from."""
        return min(self.settings.infer_rows, self.settings.max_rows or self.settings.infer_rows)

    def warn_of_file(self, kind: str, message: str) -> None:
        if len(alike := self._warned.setdefault(kind, set())) < _MOST_ALIKE:
            alike.add(message)
            rest = "; later ones like it are not named" if len(alike) == _MOST_ALIKE else ""
            self.notices.warn(message + rest)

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
            self.warn_of_file("by position", f"{source} {message}")
        return names
