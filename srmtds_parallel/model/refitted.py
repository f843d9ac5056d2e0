"""What the fits predict for some rows, on its way to the voting."""

from typing import NamedTuple

import numpy as np

from ..refit.frozen import FrozenFit
from ..streams.rows import EncodedBatch
from ..support import Array

NO_FIT = -1


class Fitted(NamedTuple):
    """One fit's predictions, (rows, outputs)."""

    fit: FrozenFit
    predictions: Array

    @staticmethod
    def of(fit: FrozenFit | None, rows: EncodedBatch) -> "Fitted | None":
        return Fitted(fit, fit.predict(rows.values, rows.tokens)) if fit else None


class Refitted(NamedTuple):
    """The final fit may change from one row to the next, and only some rows may want it."""

    running: Fitted | None = None
    finals: tuple[FrozenFit, ...] = ()
    which: Array = np.zeros(0, np.int64)  # (rows,): the place of each row's among those, or NO_FIT
    predictions: Array = np.zeros((0, 0))  # Theirs, filled up with zeros.
    weight: float = 0  # Of a final fit, against the long booster.

    def take(self, rows: slice | Array) -> "Refitted":
        running = self.running and Fitted(self.running.fit, self.running.predictions[rows])
        if not self.finals:
            return self._replace(running=running)
        return Refitted(running, self.finals, self.which[rows], self.predictions[rows], self.weight)

    def by_final(self) -> list[tuple[Array, Fitted]]:
        """Each final fit's rows, and its predictions for them."""
        found = []
        for at in np.unique(self.which[self.which != NO_FIT]).tolist():
            rows, fit = np.flatnonzero(self.which == at), self.finals[at]
            found.append((rows, Fitted(fit, self.predictions[rows, : fit.n_outputs].copy())))
        return found
