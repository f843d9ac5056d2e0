"""`/predict`: rows are answered, and those with new ids are stored to wait for labels."""

from typing import NamedTuple

import numpy as np

from ..model.history.carrying import with_features, without_features
from ..notices import Notices
from ..support import Array
from .answering import Answerer, Reply
from .deferring import Deferring, Incomplete
from .labelling import Labelling
from .learning.supervisor import Learning
from .refusal import BadRow, not_now
from .requests.bodies import Body, Row
from .requests.ingest import Ingest
from .storage import packing
from .storage.events import Event
from .storage.joining import check_same_rows, sort_ids
from .storage.store import EventStore
from .tracking import Recorded, Tracking

_UNEXPLAINED = (
    "a repeated id gets its first answer, which the model can no longer explain. "
    "Ask without the id to have the present answer explained"
)


class _ToKeep(NamedTuple):
    """What is stored of a request with ids."""

    rows: list[bytes]
    contexts: list[bytes]
    version: int
    calls: list[Recorded]
    incomplete: Incomplete | None


class Predicting:
    def __init__(
        self,
        store: EventStore,
        learning: Learning,
        tracking: Tracking,
        labelling: Labelling,
        deferring: Deferring,
        ingest: Ingest,
        most_waiting: int,
    ) -> None:
        self._store, self._learning, self._tracking = store, learning, tracking
        self._labelling, self._deferring, self._ingest = labelling, deferring, ingest
        self._most_waiting = most_waiting

    def predict(self, body: Body) -> tuple[Reply, Notices]:
        """Hold the tracking's lock."""
        rows = body.rows or []
        try:
            return self._predict(body, rows)
        except BadRow as error:
            ids = list(map(str, body.ids or []))
            if not ids or ids[error.row] not in (found := self._store.find(ids)):
                raise
        # The row was good when it first came, and it still gets that answer.
        check_same_rows(ids, rows, found, self._ingest.reader.is_target)
        answered = {each for each, event in found.items() if _is_answered(event)}
        unasked = [{} if i in answered else r for i, r in zip(ids, rows, strict=True)]
        return self._predict(body, unasked)

    def _predict(self, body: Body, rows: list[Row]) -> tuple[Reply, Notices]:
        """The reply to `/predict`, with `rows` read in place of the body's."""
        notices, model, has_ids = Notices(), self._learning.serving, body.ids is not None
        if not rows:
            return model.reply([]) | ({"repeated": []} if has_ids else {}), notices
        packed = packing.pack_rows(body) if has_ids else []
        batch = model.reader.to_predict(rows, notices, is_strict=body.answered is None)
        tracker = self._tracking.tracker
        features, tag, calls = (
            self._history_of(body, rows, packed, notices) if tracker else (None, b"", [])
        )
        batch = batch if features is None else batch._replace(history=features)
        version, defers = model.version, False
        if given := self._as_answered(body, model):
            version, predictions, contexts = given
        else:
            defers = has_ids and self._deferring.is_due(model, len(rows))
            predictions, contexts = model.predict(batch, has_ids, defers)
        if contexts and features is not None:
            contexts = with_features(contexts, features, tag)
        explanations = model.explanations(batch, predictions, body.n_reasons, tracker)
        votes = predictions.tolist()
        incomplete = Incomplete(0, model, batch, predictions, contexts[0]) if defers else None
        kept = _ToKeep(packed, contexts, version, calls, incomplete)
        earlier = self._keep(body, kept) if has_ids else {}
        if earlier:  # A first answer may be of a later version than this one.
            model = self._learning.serving
        for at, event in earlier.items():
            if event and event.context is not None and _is_answered(event):
                vote_now, votes[at] = votes[at], model.first_prediction(event.context)
                version = (
                    version if event.version is None or len(earlier) < len(rows) else event.version
                )
                if explanations and not np.array_equal(vote_now, votes[at], equal_nan=True):
                    explanations[at] = None
                    notices.warn(_UNEXPLAINED)
        if model.predictor.n_rows and len(earlier) < len(rows):
            self._learning.see(body.data)
        reply = model.reply(votes, explanations)
        reply["model_version"] = version
        if body.ids is not None:
            reply["repeated"] = [body.ids[at] for at in earlier]
        return reply, notices

    def _as_answered(self, body: Body, model: Answerer) -> tuple[int, Array, list[bytes]] | None:
        """A replica's version, predictions and contexts, if rows can be learned with those."""
        if body.answered is None or model.needs_history:
            return None
        lineage, version, contexts = body.answered
        if lineage != self._learning.versions.lineage or self._store.undone.has(version):
            return None
        predictions = model.predictions_in(contexts) if 0 <= version <= model.version else None
        return None if predictions is None else (version, predictions, contexts)

    def _history_of(
        self, body: Body, rows: list[Row], packed: list[bytes], notices: Notices
    ) -> tuple[Array | None, bytes, list[Recorded]]:
        """The rows' features with their tag, and what the history is to take once they wait."""
        tracking, ids = self._tracking, list(map(str, body.ids or []))
        if not (ids and tracking.tracker):
            return tracking.ask(rows, notices), b"", []
        fresh = list(range(len(ids)))
        if len(set(ids)) < len(ids) or self._store.has_any(ids):
            fresh = sort_ids(ids, self._store.known(ids)).fresh
        if not fresh:
            return tracking.ask(rows, Notices(), refuses=False), tracking.tracker.tag, []
        own = tracking.recorded([rows[at] for at in fresh], [packed[at] for at in fresh], None)
        features, tag = tracking.tried(own.call, notices)
        if features is not None and len(fresh) < len(ids):
            others = tracking.ask(rows, Notices(), refuses=False)
            blank = np.full((len(ids), features.shape[1]), np.nan, np.float32)
            every = blank if others is None else others
            every[fresh], features = features, every
        return features, tag, [own]

    def _add_waiting(self, events: list[tuple[str, bytes, bytes]], kept: _ToKeep) -> bool:
        with self._deferring.lock:
            first = self._store.add_waiting(
                events, kept.version, self._tracking.records(kept.calls)
            )
            if first and kept.incomplete:
                self._deferring.add(Incomplete(first, *kept.incomplete[1:]))
        if first:
            self._tracking.commit(kept.calls)
        return bool(first)

    def _keep(self, body: Body, kept: _ToKeep) -> dict[int, Event | None]:
        """Let the rows wait. Returns the places whose ids have come before, with any event."""
        ids = list(map(str, body.ids or []))
        events = list(zip(ids, kept.rows, kept.contexts, strict=True))
        labelling, most = self._labelling, self._most_waiting
        if labelling.n_waiting + len(ids) <= most and self._add_waiting(events, kept):
            return {}
        while True:  # Another thread may take an id in between.
            found = self._store.find(ids)
            places = sort_ids(ids, found)
            check_same_rows(ids, body.rows or [], found, self._ingest.reader.is_target)
            if not places.fresh:
                break
            if labelling.n_waiting + len(places.fresh) > most:
                raise not_now(
                    f"{labelling.n_waiting:,} rows wait for labels, and the limit is {most:,} "
                    "(--max-pending, --label-ttl). Predictions without ids still work"
                )
            if self._add_waiting([events[at] for at in places.fresh], kept):
                break
        return {at: found.get(ids[at]) for at in sorted(places.known + places.twice)}


def _is_answered(event: Event) -> bool:
    return without_features(event.context) is not None
