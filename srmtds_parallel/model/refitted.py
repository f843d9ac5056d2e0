"""What the fits predict for some rows, on its way to the voting."""

from typing import NamedTuple

import numpy as np

from .._compile import Call, run_all
from ..refit.frozen import FrozenFit
from ..refit.keys import AnyTokens
from ..streams.rows import EncodedBatch
from ..support import Array

NO_FIT = -1


class Fitted(NamedTuple):
    """One fit's predictions, (rows, outputs), and those of its spreads, (rows, spreads)."""

    fit: FrozenFit
    predictions: Array
    spreads: Array

    @staticmethod
    def of(fit: FrozenFit | None, rows: EncodedBatch) -> "Fitted | None":
        if fit is None:
            return None
        predictions = fit.predict(rows.values, rows.tokens)
        calls, spreads = fit.spreading(rows.values, rows.tokens, predictions)
        run_all(calls)
        return Fitted(fit, predictions, spreads)

    @staticmethod
    def filled_by(
        calls: list[Call], fit: FrozenFit, values: Array, tokens: AnyTokens, has_spreads: bool
    ) -> "Fitted":
        """Adds to `calls` those that predict whatever is then in `values` and `tokens`."""
        predicting, predictions = fit.predicting(values, tokens)
        spreading, spreads = fit.spreading(values, tokens, predictions)
        calls += [*predicting, *(spreading if has_spreads else ())]
        return Fitted(fit, predictions, spreads if has_spreads else spreads[:, :0])

    def take(self, rows: slice | Array) -> "Fitted":
        both = self.predictions, self.spreads
        # Indexing with an array is slow where rows are short.
        own = (x[rows] if isinstance(rows, slice) else x.take(rows, axis=0) for x in both)
        return Fitted(self.fit, *own)


class Refitted(NamedTuple):
    """The final fit may change from one row to the next, and only some rows may want it."""

    running: Fitted | None = None
    finals: tuple[FrozenFit, ...] = ()
    which: Array = np.zeros(0, np.int64)  # (rows,): the place of each row's among those, or NO_FIT
    predictions: Array = np.zeros((0, 0))  # Theirs and then their spreads', filled up with zeros.
    weight: float = 0  # Of a final fit, against the long booster.

    def take(self, rows: slice | Array) -> "Refitted":
        running = self.running and self.running.take(rows)
        if not self.finals:
            return self._replace(running=running)
        return Refitted(running, self.finals, self.which[rows], self.predictions[rows], self.weight)

    def by_final(self) -> list[tuple[Array, Fitted]]:
        """Each final fit's rows, and its predictions for them."""
        found = []
        for at in np.unique(self.which[self.which != NO_FIT]).tolist():
            rows, fit = np.flatnonzero(self.which == at), self.finals[at]
            own, spreads = self.predictions[rows, : fit.n_outputs], self.predictions[rows, 1:]
            found.append((rows, Fitted(fit, own.copy(), spreads[:, : len(fit.fits[0].spreads)])))
        return found
