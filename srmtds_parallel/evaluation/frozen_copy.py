"""A copy of a model as it stood after some row, and its predictions for later rows.

A hybrid's copy needs a fit of its own, and most copies turn out too early to count. So the fit is
made only once the predictions are wanted, or the copy and the rows that wait for it take too much
room. A run that saves does not put it off, since a checkpoint after a signal must be quick.
"""

from ..learners.base import n_bytes
from ..model.history.history import History
from ..model.predictor import Predictor
from ..model.saved_copy import SavedCopy
from ..notices import Notices
from ..settings import Settings
from ..streams.rows import EncodedBatch, ParsedBatch
from ..support import Array

_WAITING_SHARE = 0.25  # Of --max-memory.


class FrozenCopy:
    def __init__(self, settings: Settings, saved: SavedCopy) -> None:
        self._settings, self.saved = settings, saved
        self.n_classes = saved.state.layout.n_classes
        self._predictor: Predictor | None = None
        self._waiting: list[EncodedBatch] = []
        self._n_bytes = 0  # Of all rows that were asked about.

    @property
    def is_ready(self) -> bool:
        return self.saved.has_fit and self.saved.has_members

    @property
    def owes_predictions(self) -> bool:
        return bool(self._waiting)

    @property
    def history(self) -> History | None:
        history = tracker.history if (tracker := self.saved.state.tracker) else None
        return history if isinstance(history, History) else None

    def drop_history(self) -> None:
        """No more rows will be asked about."""
        self.saved.state = self.saved.state._replace(tracker=None)

    def ask(self, parsed: ParsedBatch) -> None:
        model = self.saved.state
        self._waiting.append(batch := model.schema.encode(parsed, Notices()))
        self._n_bytes += batch.values.nbytes + sum(x.used.nbytes for x in batch.tokens.values())
        self._n_bytes += 0 if batch.history is None else batch.history.nbytes
        in_all = self._n_bytes + n_bytes((model.encoder, *filter(None, model.members)))
        if self._settings.save or in_all > _WAITING_SHARE * self._settings.max_memory:
            self.saved.make_fit()

    def predictions(self) -> list[Array]:
        """Those for each batch that was asked about since the last call."""
        if not self._waiting:
            return []
        self._predictor = self._predictor or self.saved.whole().predictor(self._settings)
        batches, self._waiting = self._waiting, []
        return list(map(self._predictor.predict, batches))
