"""What the routes do, apart from HTTP. Each method may be called on any thread."""

import threading
from typing import Any, NamedTuple

import numpy as np

from ..model.explaining import Explainer
from ..notices import Notices
from ..streams.rows import EncodedBatch
from ..streams.values import PLACEHOLDERS
from ..support import Array
from ..support.discretion import without_values
from ..tasks.base import Replies, task_of
from .recovery import recover
from .refusal import BadRow, not_now
from .requests.bodies import Body, Row
from .requests.reading import Entry
from .settings import ServiceSettings
from .storage import packing
from .storage.contexts import packed_contexts, unpacked
from .storage.folder import Folder, Start
from .storage.joining import check_same_rows, sort_ids
from .storage.store import Event

Reply = dict[str, Any]

_UNEXPLAINED = (
    "a repeated id gets its first answer, which the model can no longer explain. "
    "Ask without the id to have the present answer explained"
)


class _Labelled(NamedTuple):
    """A request with labels, and those of its rows that are yet to be learned."""

    labels: list[Any]
    ids: list[str]  # Empty if it has none.
    found: dict[str, Event]
    packed: dict[int, bytes]  # The rows to learn, by their place in the request.
    rows: list[Row]  # The same.


def _explanations(
    explainer: Explainer, replies: Replies, batch: EncodedBatch, predictions: Array, n_reasons: int
) -> list[Reply | None]:
    columns, classes = replies.explained(predictions)
    bases, effects = explainer.explain(batch, columns)
    orders = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :n_reasons].tolist()
    return [
        {"class": name, "base": base, "effects": {explainer.names[at]: own[at] for at in order}}
        for name, base, own, order in zip(
            classes, bases.tolist(), effects.tolist(), orders, strict=True
        )
    ]


class Service:
    def __init__(
        self, folder: Folder, start: Start, limits: ServiceSettings, notices: Notices
    ) -> None:
        self.settings, self.limits, self.store = start.settings, limits, folder.store
        self.ingest, self.quality, self.learning = recover(folder, start, limits, notices)
        self._notices, self._ingest_lock = notices, threading.Lock()
        self._schema = self.learning.serving.reader.schema  # That the replies are for.
        self._replies = task_of(self.settings).replies(self._schema, self.settings)

    def _with_warnings(self, reply: Reply, notices: Notices) -> Reply:
        reply["warnings"] = notices.warnings
        for warning in reply["warnings"]:  # Only the sender may see its values again.
            plan, classes = self.ingest.reader.plan, self.ingest.reader.schema.classes.names
            names = [*plan.columns, *plan.kinds, *classes, *PLACEHOLDERS]
            self._notices.warn(without_values(warning, names))
        return reply

    def expire_first_rows(self) -> None:
        """The first rows are kept no longer than any other, and so settle the kinds by then."""
        ingest, now = self.ingest, self.store.clock.now()
        if not (ingest.reader.first_rows and ingest.reader.first_rows.cells):
            return
        ingest.first_row_at = ingest.first_row_at or now
        if now > ingest.first_row_at + self.limits.label_ttl:
            with self._ingest_lock:
                ingest.forget_first_rows()
            self.learning.forget_first_rows()

    def predict(self, body: Body) -> Reply:
        rows = body.rows or []
        try:
            return self._predict(body, rows)
        except BadRow as error:
            ids = list(map(str, body.ids or []))
            if not ids or ids[error.row] not in (found := self.store.find(ids)):
                raise
        # The row was good when it first came, and it still gets that answer.
        check_same_rows(ids, rows, found, self.ingest.reader.is_target)
        answered = {each for each, event in found.items() if event.context is not None}
        unasked = [{} if i in answered else r for i, r in zip(ids, rows, strict=True)]
        return self._predict(body, unasked)

    def _predict(self, body: Body, rows: list[Row]) -> Reply:
        """The reply to `/predict`, with `rows` read in place of the body's."""
        notices, explanations = Notices(), None
        if not rows:
            empty = {"explanations": None} | ({} if body.ids is None else {"repeated": list[str]()})
            return self._with_warnings(self._replies.of([]) | empty, notices)
        with self.learning.serving_lock:
            replica = self.learning.serving
            if self._schema is not replica.reader.schema:
                self._schema = replica.reader.schema
                self._replies = task_of(self.settings).replies(self._schema, self.settings)
            batch = replica.reader.to_predict(rows, notices)
            now = replica.predictor().context_of(batch)
            replies, schema, is_trained = self._replies, self._schema, replica.n_rows > 0
            if body.n_reasons and is_trained:
                explainer = replica.explainer()
                explanations = _explanations(
                    explainer, replies, batch, now.predictions, body.n_reasons
                )
        votes, repeated = now.predictions.tolist(), list[int]()
        if body.ids is not None:
            contexts = packed_contexts(now, schema) if is_trained else [b""] * len(rows)
            earlier = self._keep(body, contexts)
            for at, context in earlier.items():
                [first] = unpacked([context], replica.blank, schema)
                vote_now, votes[at] = votes[at], first.predictions[0].tolist()
                if explanations and not np.array_equal(vote_now, votes[at], equal_nan=True):
                    explanations[at] = None
                    notices.warn(_UNEXPLAINED)
            repeated = list(earlier)
        if is_trained and len(repeated) < len(rows):
            self.quality.see(batch, schema)
        reply = (self._replies if repeated else replies).of(votes)
        reply["explanations"] = explanations
        if body.ids is not None:
            reply["repeated"] = [body.ids[at] for at in repeated]
        return self._with_warnings(reply, notices)

    def _keep(self, body: Body, contexts: list[bytes]) -> dict[int, bytes]:
        """Let the rows wait. Returns the first context for each place whose id has come before."""
        ids = list(map(str, body.ids or []))
        events = list(zip(ids, packing.pack_rows(body), contexts, strict=True))
        store, most = self.store, self.limits.max_pending
        if store.counts.pending + len(ids) <= most and store.add_waiting(events):
            return {}
        while True:  # Another thread may take an id in between.
            found = store.find(ids)
            places = sort_ids(ids, found)
            check_same_rows(ids, body.rows or [], found, self.ingest.reader.is_target)
            if not places.fresh:
                break
            if store.counts.pending + len(places.fresh) > most:
                raise not_now(
                    f"{store.counts.pending:,} rows wait for labels, and the limit is {most:,} "
                    "(--max-pending, --label-ttl). Predictions without ids still work"
                )
            if store.add_waiting([events[at] for at in places.fresh]):
                break
        firsts = {each: event.context for each, event in found.items() if event.context is not None}
        return {at: firsts.get(ids[at], contexts[at]) for at in sorted(places.known + places.twice)}

    def label(self, body: Body) -> Reply:
        given, notices = body.ids or [], Notices()
        ids = list(map(str, given))
        with self._ingest_lock:
            found = self.store.find(ids)
            places = sort_ids(ids, found).known
            packed = {at: row for at in places if (row := found[ids[at]].row)}
            rows = packing.unpack_rows(list(packed.values()))
            self._accept(_Labelled(body.labels or [], ids, found, packed, rows), False, notices)
        others = [at for at in range(len(ids)) if at not in packed]
        reply = {
            "learned": len(packed),
            "unknown": [given[at] for at in others if ids[at] not in found],
            "repeated": [given[at] for at in others if ids[at] in found],
        }
        return self._with_warnings(reply, notices)

    def learn(self, body: Body) -> Reply:
        rows, given, notices = body.rows or [], body.ids or [], Notices()
        labels = self.ingest.reader.labels_in(rows) if body.labels is None else body.labels
        ids, packed = list(map(str, given)), dict(enumerate(packing.pack_rows(body)))
        with self._ingest_lock:
            found = self.store.find(ids)
            if found or len(set(ids)) < len(ids):
                check_same_rows(ids, rows, found, self.ingest.reader.is_target)
                places = sort_ids(ids, found)
                waiting = [at for at in places.known if found[ids[at]].row]
                packed = {at: packed[at] for at in sorted(places.fresh + waiting)}
            new = _Labelled(labels, ids, found, packed, [rows[at] for at in packed])
            self._accept(new, True, notices)
        repeated = [each for at, each in enumerate(given) if at not in packed]
        return self._with_warnings({"learned": len(packed), "repeated": repeated}, notices)

    def _accept(self, new: _Labelled, is_strict: bool, notices: Notices) -> None:
        """Log the rows, and queue them."""
        labels, ids, found, packed, rows = new
        if not rows:
            return
        self.learning.check_room()
        contexts = [found[ids[at]].context if found and ids[at] in found else None for at in packed]
        entry = Entry(rows, [labels[at] for at in packed], contexts, self.ingest.room)
        try:
            batch, reader = self.ingest.prepare(entry, is_strict, notices)
            self.ingest.check(entry, batch, notices)
        except BadRow as error:
            raise BadRow(list(packed)[error.row], error.cause) from None
        data = packing.pack_entry(entry, list(packed.values()))
        is_target = self.ingest.reader.is_target
        digests = zip(packed, packing.digests(rows, is_target), strict=True) if ids else ()
        number = self.store.append(data, {ids[at]: digest for at, digest in digests})
        self.ingest.accept(reader)
        self.learning.put(batch._replace(number=number, n_bytes=len(data)))
