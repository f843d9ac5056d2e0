"""How a job and whoever started it talk while it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..notices import Notices
from .stopping import Stop


class Progress(NamedTuple):
    stage: str
    n_rows: int
    share: float | None = None  # Of the stage, if its length is known.
    lately: str = ""  # How good the predictions for recent rows were.


OnProgress = Callable[[Progress], None]


@dataclass(frozen=True)
class JobControl:
    """A job's listeners and its stop signal. By default nobody listens or stops it."""

    stop: Stop = field(default_factory=Stop)
    notices: Notices = field(default_factory=Notices)
    on_progress: OnProgress = field(default=lambda _: None)
    config: str | None = None  # The file that the settings came from, which no output may replace.
