"""What a pool needs from the place where its workers live."""

from typing import Protocol

from .job import Array, WorkItem
from .messages import Message

UNNUMBERED = -1  # The sequence number of a work item whose reply nobody waits for.


class Backend(Protocol):
    n_workers: int
    depth: int  # How many items may be under way.
    batch_bytes: int  # The size to aim at for a work item and its outputs together.
    can_lose_workers: bool

    def start(self, worker: int, members: range) -> None:
        """Begin a worker, in place of any that had this number."""

    def stage(self, sequence: int, item: WorkItem, n_members: int) -> Array | None:
        """Make an item ready for `send`, once for all workers. Returns where outputs will be."""

    def send(self, worker: int, sequence: int) -> None:
        """Give a worker a staged item."""

    def replay(self, worker: int, item: WorkItem) -> None:
        """Give one worker a work item that is not staged. It writes no outputs."""

    def wait(self, timeout: float) -> list[tuple[int, Message]]:
        """What workers have sent: a `sequence` with its `reply`, an `error` or a cause of `death`.

        A message may also have a `warning` for the user, or only that.
        """

    def finish(self, sequence: int) -> None:
        """Forget a staged item."""

    def close(self) -> None: ...
