"""How far a topic's messages have been used. The reader runs ahead of that, on its own thread."""

import collections
import itertools
from typing import Any

from ...support import require

# What is at an offset. A gap is what no consumer is given, such as a transaction's marker.
ROW, TOMBSTONE, GAP = range(3)
# A partition, an offset, a key, one of those three, and a row's checksum.
Message = tuple[int, int, bytes | None, int, int]


class Offsets:
    def __init__(self) -> None:
        self.offsets: dict[int, int] = {}  # The next to use, by partition.
        self.n_rows = self.n_tombstones = 0
        self.cluster: str | None = None
        self.topic_id: str | None = None
        self.last_row: tuple[int, ...] = ()  # Its partition, offset and checksum.
        self.ahead: collections.deque[Message] = collections.deque()  # Read, and not yet used.

    def reach(self, n_rows: int) -> list[Message]:
        """Move past so many rows in all. Returns the messages of the rows that this passes."""
        passed, ahead = [], self.ahead
        while ahead and (self.n_rows < n_rows or ahead[0][3] != ROW):
            partition, offset, _, what, _ = message = ahead.popleft()
            self.offsets[partition] = offset + 1
            if what == ROW:
                self.n_rows += 1
                passed.append(message)
            elif what == TOMBSTONE:
                self.n_tombstones += 1
        self.last_row = (*passed[-1][:2], passed[-1][4]) if passed else self.last_row
        return passed

    def peek(self, n_rows: int) -> list[Message]:
        """The messages of the next rows."""
        rows = (message for message in self.ahead.copy() if message[3] == ROW)
        return list(itertools.islice(rows, n_rows))

    def state(self) -> dict[str, Any]:
        counts = {"rows": self.n_rows, "tombstones": self.n_tombstones}
        identity = {"cluster": self.cluster, "topic_id": self.topic_id, "last": list(self.last_row)}
        return counts | identity | {"offsets": sorted(self.offsets.copy().items())}

    def restore(self, state: dict[str, Any]) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""
        self.offsets = {int(partition): int(offset) for partition, offset in state["offsets"]}
        self.n_rows, self.n_tombstones = int(state["rows"]), int(state["tombstones"])
        self.cluster, self.topic_id = state["cluster"], state.get("topic_id")
        self.last_row = tuple(map(int, state.get("last", ())))
        require(len(self.last_row) in (0, 3), "the offsets")
        require(min(self.n_rows, *self.offsets, *self.offsets.values(), 0) >= 0, "the offsets")
