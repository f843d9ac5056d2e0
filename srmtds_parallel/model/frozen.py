"""A frozen model: a predictor, with the reading of a Python caller's rows. Threads may share it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..combiners.base import Usage
from ..notices import Notices, UnkeptNotices, to_log
from ..settings import Settings
from ..streams.columns import NUMERIC, Nesting, Plan
from ..streams.columns.converting import Tolerance
from ..streams.frames import FrameReader, Matching, listed
from ..streams.known_rows import KnownRows
from ..streams.rows import EncodedBatch
from ..support import Array, helper_threads
from ..support.locks import delaying_forks
from .contexts import packed_contexts
from .history.calls import Rows
from .history.carrying import with_features
from .history.tracker import Tracker
from .pending import Context
from .predictor import Predictor
from .voting import held_out_of

NOTICES = UnkeptNotices(to_log)


class FrozenModel:
    def __init__(
        self,
        predictor: Predictor,
        plan: Plan,
        settings: Settings,
        n_threads: int,
        once: Notices,
        tracker: Tracker | None,
    ) -> None:
        """`once` passes each warning on only once, however many calls give it."""
        self.predictor, self._plan, self._settings = predictor, plan, settings
        self._n_threads, self._once = n_threads, once
        self._tracker, self._takes_packed_rows = tracker, False
        self._n_warned_of = 0  # The most rows of one call.

    @functools.cached_property
    def _known(self) -> KnownRows:
        schema = self.predictor.schema
        return KnownRows(schema, self._plan, Nesting.of(self._settings.ignore, schema))

    @functools.cached_property
    def decision_rule(self) -> Callable[[Array], Array]:
        return self.predictor.objective.decision_rule(self.predictor.schema)

    @functools.cached_property
    def _places_in_array(self) -> Array | None:
        """Each attribute's column, if all are numbers and the table has no others."""
        attributes = self.predictor.schema.attributes
        others = (name for name in self._plan.columns if name != self._plan.target)
        places = {name: at for at, name in enumerate(others)}
        found = [places.get(x.name) if x.kind == NUMERIC else None for x in attributes]
        return None if None in found or len(found) != len(places) else np.array(found)

    def decide(self, X: Any, matching: Matching = Matching.ALL_NAMES) -> Array:
        """Each row's class or number."""
        return self.decision_rule(self.predict(X, matching))

    def predict(self, X: Any, matching: Matching = Matching.ALL_NAMES) -> Array:
        """Each row's probabilities, or its number and perhaps its bounds: (rows, columns)."""
        if self._takes_packed_rows:
            values = self._known.plain_values(X) if type(X) is dict else self._packed_array(X)
            if values is not None and (found := self.predictor.predict_packed(values)) is not None:
                return found
        with delaying_forks():
            found = self._answers(self.ask(X, matching))
            if len(found) == 1 and self._n_warned_of and self.predictor.is_plain:
                self._takes_packed_rows = self._known.is_all_plain
            return found

    def _packed_array(self, X: Any) -> bytes | None:
        places = self._places_in_array if type(X) is np.ndarray else None
        if places is None or X.shape != (1, places.size) or X.dtype.kind not in "iuf":
            return None
        values: bytes = X.take(places).astype(np.float64, copy=False).tobytes()
        return values

    def answers(self, batch: EncodedBatch) -> Array:
        """As `predict`, for rows that have been read."""
        with delaying_forks():
            return self._answers(batch)

    def _answers(self, batch: EncodedBatch) -> Array:
        predictor = self.predictor
        self._warn_of_vote(batch.labels.size)
        if self._n_threads == 1:
            return predictor.predict(batch)
        with helper_threads(self._n_threads):
            return predictor.predict(batch)

    def context_of(self, batch: EncodedBatch) -> Context:
        """Predict rows that will be learned when their labels come."""
        with delaying_forks(), helper_threads(self._n_threads):
            return self.predictor.context_of(batch)

    def ask(self, X: Any, matching: Matching, refuses: bool = True) -> EncodedBatch:
        """Read rows that are no events, with what the history says of them. See `Tracker.ask`."""
        if not (self._tracker and self._tracker.history):
            return self.read(X, matching)
        batch, rows = self.read_events(X, matching)
        return batch._replace(history=self._tracker.ask(rows, self._plan, self._once, refuses))

    def read_events(self, X: Any, matching: Matching) -> tuple[EncodedBatch, Rows]:
        """Read rows for the model, and for its history."""
        assert self._tracker is not None
        X = X if type(X) is dict else listed(X)
        batch, schema = self.read(X, matching), self.predictor.schema
        reader = FrameReader(schema, self._plan, self._settings, self._once, matching)
        row = X[0] if type(X) is list and len(X) == 1 else X
        return batch, self._tracker.rows(row, lambda: reader.cells(X), self._plan)

    def packed(self, context: Context, batch: EncodedBatch) -> list[bytes]:
        """The contexts of rows that are to wait."""
        contexts = packed_contexts(context, self.predictor)
        if self._tracker is None or batch.history is None:
            return contexts
        return with_features(contexts, batch.history, self._tracker.tag)

    def read(
        self, X: Any, matching: Matching, tolerance: Tolerance = Tolerance.WORDS
    ) -> EncodedBatch:
        rows, schema = [X] if type(X) is dict else X, self.predictor.schema
        are_dicts = type(rows) is list and rows and type(rows[0]) is dict
        if are_dicts and (batch := self._known.batch(rows)):
            return batch
        reader = FrameReader(schema, self._plan, self._settings, self._once, matching, tolerance)
        return schema.encode(reader.to_predict(X), self._once)

    def _warn_of_vote(self, n_rows: int) -> None:
        predictor = self.predictor
        if n_rows > self._n_warned_of and predictor.n_rows:
            held_out = held_out_of(final) if (final := predictor.fits.final) else None
            usage = Usage(self._settings.vote is not None, True, n_rows, held_out)
            for warning in predictor.voting.combiner.warnings(predictor.options, usage):
                self._once.warn(warning)
            self._n_warned_of = n_rows
