"""Labels that trickle in: each is only stored, and the join later takes many at once.

A turn of the join costs as much as a prediction, for one label or for twenty. A label keeps its
place among the events, so the join decides as it would have at once.
"""

import math
import time

import numpy as np

from ..support import Array
from .storage.store import EventStore

_TRICKLE_SECONDS = 0.05  # The longest between two requests of a trickle.
_LONGEST_WAIT = 0.5
_LABEL = np.dtype([("number", "i8"), ("label", "f8"), ("last_event", "i8")])


class Inbox:
    """The labelling's lock guards it. Events have the store's numbers."""

    def __init__(self, store: EventStore) -> None:
        self._store, self._first_at, self._last_at = store, -math.inf, -math.inf
        found = store.query("SELECT number, label, last_event FROM inbox ORDER BY turn")
        self._labels = {each[0]: each for each in found}

    def __len__(self) -> int:
        return len(self._labels)

    def __contains__(self, number: int) -> bool:
        return number in self._labels

    def note_request(self) -> bool:
        """Returns whether it is part of a trickle."""
        before, self._last_at = self._last_at, time.monotonic()
        return self._last_at < before + _TRICKLE_SECONDS

    @property
    def is_filling(self) -> bool:
        """Whether its labels should wait for more. It needs no lock."""
        until = min(self._first_at + _LONGEST_WAIT, self._last_at + _TRICKLE_SECONDS)
        return bool(self._labels) and time.monotonic() < until

    def add(self, numbers: list[int], labels: list[float], last_event: int) -> None:
        rows = [(*pair, last_event) for pair in sorted(zip(numbers, labels, strict=True))]
        self._store.add_to_inbox(rows)
        self._first_at = self._first_at if self._labels else time.monotonic()
        self._labels |= {row[0]: row for row in rows}

    def labels(self) -> Array:
        """In the order in which they came, each with the last event before it."""
        return np.array(list(self._labels.values()), _LABEL)

    def clear(self) -> None:
        self._labels = {}
