"""A copy of a model as it stood after some row, and its predictions for later rows.

A hybrid's copy needs a fit of its own, and most copies turn out too early to count. So the fit is
made only once the predictions are wanted, or the copy and the rows that wait for it take too much
room. A run that saves does not put it off, since a checkpoint after a signal must be quick.
"""

from collections.abc import Callable

from ..learners.base import n_bytes
from ..model.history.history import History
from ..model.predictor import Predictor
from ..model.state import ModelState
from ..notices import Notices
from ..refit.fit import Fit
from ..settings import Settings
from ..streams.rows import EncodedBatch, ParsedBatch
from ..support import Array

_WAITING_SHARE = 0.25  # Of --max-memory.


class FrozenCopy:
    def __init__(
        self, settings: Settings, model: ModelState, make_fit: Callable[[], Fit] | None
    ) -> None:
        """`make_fit` makes the final fit, if the model lacks it."""
        self._settings, self._model, self._make_fit = settings, model, make_fit
        self.n_classes = model.layout.n_classes
        self._predictor: Predictor | None = None
        self._waiting: list[EncodedBatch] = []
        # With all rows that were asked about.
        self._n_bytes = n_bytes((model.encoder, *filter(None, model.members)))

    @property
    def is_ready(self) -> bool:
        return self._make_fit is None

    @property
    def history(self) -> History | None:
        history = self._model.tracker.history if self._model.tracker else None
        return history if isinstance(history, History) else None

    def drop_history(self) -> None:
        """No more rows will be asked about."""
        self._model = self._model._replace(tracker=None)

    def model(self) -> ModelState:
        if self._make_fit and self._model.refit:
            refit = self._model.refit.answered_by(self._make_fit())
            self._model, self._make_fit = self._model._replace(refit=refit), None
        return self._model

    def ask(self, parsed: ParsedBatch) -> None:
        self._waiting.append(batch := self._model.schema.encode(parsed, Notices()))
        self._n_bytes += batch.values.nbytes + sum(x.used.nbytes for x in batch.tokens.values())
        self._n_bytes += 0 if batch.history is None else batch.history.nbytes
        if self._settings.save or self._n_bytes > _WAITING_SHARE * self._settings.max_memory:
            self.model()

    def predictions(self) -> list[Array]:
        """Those for each batch that was asked about since the last call."""
        if not self._waiting:
            return []
        self._predictor = self._predictor or self.model().predictor(self._settings)
        batches, self._waiting = self._waiting, []
        return list(map(self._predictor.predict, batches))
