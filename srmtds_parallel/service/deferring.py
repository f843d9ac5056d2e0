"""Contexts that are completed a moment after the answer.

A row's context has the live vote's inputs, which take five times as long as a settled answer, but
little in a batch. So while single rows come back to back, each is stored without them. They are
added, by the model that answered, in the transaction in which the label join takes the event.
"""

import itertools
import threading
import time
from typing import NamedTuple

import numpy as np

from ..model.contexts import packed_contexts, unpacked
from ..model.history.carrying import features_in, in_place_of, without_features
from ..model.history.tracker import Tracker
from ..notices import Notices
from ..streams.rows import EncodedBatch
from ..support import Array
from .answering import Answerer
from .storage import packing
from .storage.id_index import parts
from .storage.store import EventStore

_BACK_TO_BACK_SECONDS = 0.001
_MOST_ROWS = 4096  # That may be incomplete.
_ROWS_AT_ONCE, _FEW_ROWS = 256, 10  # Fewer than these go faster one by one.


class Incomplete(NamedTuple):
    number: int  # Of the event.
    model: Answerer
    batch: EncodedBatch  # Of one row, like the next.
    predictions: Array
    context: bytes


class Deferring:
    """Hold `lock` from storing such a row until it has been added."""

    def __init__(self, store: EventStore) -> None:
        self._store, self.lock = store, threading.Lock()
        self._rows, self._asked_at = list[Incomplete](), 0.0

    def is_due(self, model: Answerer, n_rows: int) -> bool:
        """Whether to defer for a request that has just come."""
        before, self._asked_at = self._asked_at, time.monotonic()
        is_busy = self._asked_at < before + _BACK_TO_BACK_SECONDS
        return is_busy and n_rows == 1 and model.asks_few_members and len(self._rows) < _MOST_ROWS

    @property
    def n_rows(self) -> int:
        return len(self._rows)

    def add(self, row: Incomplete) -> None:
        self._rows.append(row)

    def recover(self, after: int, model: Answerer, tracker: Tracker | None) -> None:
        """Find the rows that a kill has left incomplete. The present model stands in for theirs."""
        settings, reader = model.predictor.settings, model.reader
        for numbers in parts(range(after + 1, self._store.counts.last_event + 1)):
            for number, row, _, context, *_ in self._store.events(numbers):
                if not (row and context and without_features(context)):
                    continue
                [given] = unpacked([context], settings, reader.schema)
                if given.inputs.size or not model.has_inputs:
                    continue
                batch = reader.to_predict(packing.unpack_rows([row]), Notices(), is_strict=False)
                if tracker and tracker.history:
                    features = features_in([context], tracker.derived, tracker.tag, None)
                    batch = batch._replace(history=features)
                self.add(Incomplete(number, model, batch, given.predictions, context))

    def completed(self, last: int) -> dict[int, bytes]:
        """The whole contexts of the events up to this one."""
        with self.lock:
            due = list(itertools.takewhile(lambda row: row.number <= last, self._rows))
        found = dict[int, bytes]()
        for (model, _), run in itertools.groupby(due, lambda x: (x.model, x.predictions.shape)):
            rows, predictor = list(run), model.predictor
            size = _ROWS_AT_ONCE if len(rows) >= _FEW_ROWS else 1
            for part in self._store.priority.paced(parts(rows, size)):
                batch = EncodedBatch.joined([x.batch for x in part], len(part[0].batch.values))
                predictions = np.concatenate([x.predictions for x in part])
                context = predictor.context_of(batch)._replace(predictions=predictions)
                pairs = zip(part, packed_contexts(context, predictor), strict=True)
                found |= {row.number: in_place_of(row.context, own) for row, own in pairs}
        return found

    def forget(self, n_rows: int) -> None:
        """The first so many have been stored whole."""
        with self.lock:
            del self._rows[:n_rows]
