"""How far a topic's messages have been used. The reader runs ahead of that, on its own thread."""

import collections
from typing import Any

from ...support import require

# A partition, an offset, a key, and whether it is a row; a tombstone is none.
Message = tuple[int, int, bytes | None, bool]


class Offsets:
    def __init__(self) -> None:
        self.offsets: dict[int, int] = {}  # The next to use, by partition.
        self.n_rows = self.n_tombstones = 0
        self.cluster: str | None = None
        self.ahead: collections.deque[Message] = collections.deque()  # Read, and not yet used.

    def reach(self, n_rows: int) -> list[Message]:
        """Move past so many rows in all. Returns the messages of the rows that this passes."""
        passed, ahead = [], self.ahead
        while ahead and (self.n_rows < n_rows or not ahead[0][3]):
            partition, offset, _, is_row = message = ahead.popleft()
            self.offsets[partition] = offset + 1
            if is_row:
                self.n_rows += 1
                passed.append(message)
            else:
                self.n_tombstones += 1
        return passed

    def state(self) -> dict[str, Any]:
        counts = {"rows": self.n_rows, "tombstones": self.n_tombstones}
        return counts | {"cluster": self.cluster, "offsets": sorted(self.offsets.copy().items())}

    def restore(self, state: dict[str, Any]) -> None:
        """Raise ValueError if a checkpoint's `state` is unsound."""
        self.offsets = {int(partition): int(offset) for partition, offset in state["offsets"]}
        self.n_rows, self.n_tombstones = int(state["rows"]), int(state["tombstones"])
        self.cluster = state["cluster"]
        require(min(self.n_rows, *self.offsets, *self.offsets.values(), 0) >= 0, "the offsets")
