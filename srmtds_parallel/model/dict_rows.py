"""Learning and predicting a dict row in one compiled call, with exactly the usual way's results."""

from collections.abc import Mapping
from typing import Any

from ..learners.single_row import NEEDS_REVIEW, NEEDS_ROOM, PREDICT, SingleRow
from ..streams.known_rows import KnownRows
from ..support.signals import DeferredSignals


class DictRows:
    """Valid until the model next learns in any other way."""

    def __init__(self, single: SingleRow, known: KnownRows) -> None:
        self._single, self._kernel, self._table = single, single.kernel, single.table
        self._n_classes, self._values_of = single.context.layout.n_classes, known.plain_values
        self._cells = single.context.rows.values.reshape(-1).data.cast("B")
        self._vote = single.context.vote[0].data
        self.has_settled_kinds = False  # Until then, the model must keep each row too.
        self.is_in_use = False  # Then a signal handler that calls the model must go the usual way.

    def learn(self, row: Mapping[Any, Any], label: int) -> bool:
        """Learn a row with a class's code, or return False if it must go the usual way."""
        if label >= self._n_classes or self.is_in_use:
            return False
        try:
            self.is_in_use = True
            if (values := self._values_of(row)) is None:
                return False
            self._cells[:] = values
            if (outcome := self._kernel(self._table, label)) == NEEDS_ROOM:
                self.finish()
            return outcome != NEEDS_REVIEW
        except BaseException:  # A signal may come just as the kernel asks for room.
            self.finish()
            raise
        finally:
            self.is_in_use = False

    def retire(self) -> None:
        """Send every later row the usual way, even from a caller that still holds this object."""
        self.is_in_use = True

    def finish(self) -> None:
        """See that all trees have learned the last row."""
        with DeferredSignals():
            self._single.finish()

    def predict(self, row: Mapping[Any, Any], as_probabilities: bool = False) -> Any:
        """The most likely class's code, or a list of probabilities; or None, for the usual way."""
        if self.is_in_use:
            return None
        try:
            self.is_in_use = True
            if (values := self._values_of(row)) is None:
                return None
            self._cells[:] = values
            code = self._kernel(self._table, PREDICT)
            return self._vote.tolist() if as_probabilities else code
        finally:
            self.is_in_use = False
