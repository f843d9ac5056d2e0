"""What a run tells whoever is watching."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    stage: str
    n_rows: int
    share: float | None = None  # Of the stage, if its length is known.
    lately: str = ""  # How good the predictions for recent rows were.


OnProgress = Callable[[Progress], None]
