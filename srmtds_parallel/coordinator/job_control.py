"""How a job and whoever started it talk while it runs."""

from dataclasses import dataclass, field

from ..notices import Notices
from .progress import OnProgress
from .stopping import Stop


@dataclass(frozen=True)
class JobControl:
    """By default nobody listens, and nobody stops the job."""

    stop: Stop = field(default_factory=Stop)
    notices: Notices = field(default_factory=Notices)
    on_progress: OnProgress = field(default=lambda _: None)
