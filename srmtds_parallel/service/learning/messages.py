"""What the service and its worker tell each other."""

import enum
from typing import Any, NamedTuple

from ...evaluation.alarms import Alarm
from ...model.history.tracker import Tracker
from ...model.predictor import Predictor
from ...model.reference import Reference, has_sampled_enough
from ...settings import Settings
from ...streams.columns import Plan
from ...streams.first_rows import FirstRows
from ...streams.rows import Schema
from ...support import Array
from ...trees.binning.summary import StreamSummary
from ..requests.ingest import Sizes
from ..settings import ServiceSettings

# To the worker.


class Begin(NamedTuple):
    """The first message. The worker starts from the checkpoint and the log, or from a `version`."""

    given: dict[str, Any]  # The model's settings, as the command has them.
    limits: ServiceSettings
    modules: list[str]  # That register learners.
    is_replacement: bool = False
    version: int | None = None


class Seen(NamedTuple):
    """Rows have been answered. Their columns can drift long before a label comes."""

    bodies: list[bytes]


class Wanted(enum.Enum):
    MODEL_FILE, FROZEN_FILE, CHECKPOINT = range(3)


class Ask(NamedTuple):
    number: int
    wanted: Wanted
    position: int  # In the log. The worker answers once it has learned so far.


class Order(enum.Enum):
    HURRY, STOP = range(2)


class Done(NamedTuple):
    """The service has dealt with a `Ready` or a `Drafted`, for which the worker waits."""

    failure: str | None = None


# To the service.


class Published(NamedTuple):
    """A frozen model."""

    position: int
    awaits_fit: bool  # Then it answers with an earlier fit than the one that is due.
    predictor: Predictor  # It keeps contexts.
    plan: Plan
    first_rows: FirstRows | None
    summary: StreamSummary  # Explanations start from its rows,
    held_out: Array | None  # as in `Reference.of`.
    quality: dict[str, Any]

    @property
    def mark(self) -> int:
        """Two models with one mark are one version."""
        return 2 * self.position + (not self.awaits_fit)

    def reference(self) -> Reference | None:
        """None if the model has sampled too few of its rows."""
        if not has_sampled_enough(self.summary):
            return None
        predictor = self.predictor.without_context(self.predictor.options.without_bounds())
        return Reference.of(predictor, self.summary, self.held_out)


class Drafted(NamedTuple):
    """A checkpoint of the model that was last published is ready to be put in place."""

    path: str
    position: int
    n_calls: int | None  # Of its history, if it has one.
    has_first_rows: bool


class Settled(NamedTuple):
    """The settings are known, and their kernels compiled."""

    settings: Settings


class Ready(NamedTuple):
    """The model, and what the service needs to take the next rows."""

    published: Published
    drafted: Drafted | None
    is_new: bool  # The folder had no model.
    is_changed: bool  # By the command's flags. As a new one, it must be saved before it serves.
    first_sizes: Sizes | None
    tracker: Tracker | None
    drops_history: bool  # See `Start`.
    tracked: tuple[Schema, Plan]  # By which the history reads rows.
    origin: str | None  # See `Start`.


class Measured(NamedTuple):
    quality: dict[str, Any]


class Raised(NamedTuple):
    alarm: Alarm


class Notice(NamedTuple):
    level: int
    text: str


class Saving(NamedTuple):
    """Checkpoints fail, or work again."""

    failure: str | None
    is_overdue: bool = False


class Answer(NamedTuple):
    number: int
    data: Array | None  # A file's bytes.


class Failed(NamedTuple):
    """The worker's last message, unless it is killed."""

    text: str
    is_input: bool
    trace: str
