"""What the routes do, apart from HTTP. Each method may be called on any thread."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np

from ..model import file
from ..model.contexts import packed_contexts, unpacked
from ..model.explaining import Explainer
from ..model.history.carrying import with_features
from ..notices import Notices
from ..streams.rows import EncodedBatch
from ..streams.values import PLACEHOLDERS
from ..support import Array
from ..support.discretion import without_values
from ..tasks.base import Replies, task_of
from .labelling import Labelling
from .recovery import recover
from .refusal import BadRow, not_now
from .requests.bodies import Body, Row
from .requests.reading import Entry
from .settings import ServiceSettings
from .storage import packing
from .storage.durable_join import DurableJoin
from .storage.folder import Folder, Start
from .storage.joining import check_same_rows, sort_ids
from .tracking import Recorded

Reply = dict[str, Any]

_UNEXPLAINED = (
    "a repeated id gets its first answer, which the model can no longer explain. "
    "Ask without the id to have the present answer explained"
)


def _explanations(
    explainer: Explainer, replies: Replies, batch: EncodedBatch, predictions: Array, n_reasons: int
) -> list[Reply | None]:
    columns, classes = replies.explained(predictions)
    found = explainer.explain(batch, columns)
    bases, effects, texts = found.reasons(n_reasons)
    names = ([explainer.names[at] for at in order] for order in found.order(n_reasons).tolist())
    by_name = (dict(zip(*own, strict=True)) for own in zip(names, effects.tolist(), strict=True))
    return [
        {"class": name, "base": base, "effects": own, "reasons": reasons}
        for name, base, own, reasons in zip(classes, bases.tolist(), by_name, texts, strict=True)
    ]


class Service:
    def __init__(
        self, folder: Folder, start: Start, limits: ServiceSettings, notices: Notices
    ) -> None:
        self.settings, self.limits, self.store = start.settings, limits, folder.store
        self.store.ttl = (self.settings.ttl or self.settings.usual_ttl).seconds
        parts = recover(folder, start, limits, notices)
        self.ingest, self.quality, self.learning, self.tracking = parts
        self._notices = notices
        try:
            with file.blamed_on(f"the label join in {folder.path}"):
                durable = DurableJoin(self.store, self.settings, self.ingest.reader.schema)
            self.labelling = Labelling(
                self.store, durable, self.ingest, self.learning, limits, self.tracking
            )
            self.labelling.begin()
        except BaseException:
            self.learning.stop()
            raise
        self._schema = self.learning.serving.reader.schema  # That the replies are for.
        self._replies = task_of(self.settings).replies(self._schema, self.settings)

    def _with_warnings(self, reply: Reply, notices: Notices) -> Reply:
        reply["warnings"] = notices.warnings
        self._log(notices)
        return reply

    def _log(self, notices: Notices) -> None:
        for warning in notices.warnings:  # Only the sender may see its values again.
            plan, classes = self.ingest.reader.plan, self.ingest.reader.schema.classes.names
            names = [*plan.columns, *plan.kinds, *classes, *PLACEHOLDERS]
            self._notices.warn(without_values(warning, names))

    def catch_up(self, waits: bool = True, expires: bool = False) -> bool:
        """Let the join take a part of the new events. Returns whether to go on."""
        has_moved = self.labelling.catch_up(notices := Notices(), waits, expires)
        self._log(notices)
        return has_moved

    def expire(self) -> bool:
        """End some of the waits whose time has run out. Returns whether to go on."""
        has_moved = self.catch_up(expires=True)
        return self.store.expire(self.labelling.join.tail) or has_moved

    def model_file(self) -> Future[bytearray]:
        while self.catch_up():
            pass
        return self.learning.model_file()

    def expire_first_rows(self) -> None:
        """The first rows are kept no longer than any other, and so settle the kinds by then."""
        ingest, now = self.ingest, self.store.clock.now()
        self.tracking.expire_first_events(now, self.store.ttl)
        if not (ingest.reader.first_rows and ingest.reader.first_rows.cells):
            return
        ingest.first_row_at = ingest.first_row_at or now
        if now > ingest.first_row_at + self.store.ttl:
            with self.labelling.lock:
                ingest.forget_first_rows()
            self.learning.forget_first_rows()

    def predict(self, body: Body) -> Reply:
        with self.tracking.lock:
            return self._predict_or_repeat(body)

    def _predict_or_repeat(self, body: Body) -> Reply:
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
        packed = [] if body.ids is None else packing.pack_rows(body)
        with self.learning.serving_lock:
            replica = self.learning.serving
            if self._schema is not replica.reader.schema:
                self._schema = replica.reader.schema
                self._replies = task_of(self.settings).replies(self._schema, self.settings)
            batch = replica.reader.to_predict(rows, notices)
            features, tag, calls = self._history_of(body, rows, packed, notices)
            now = replica.predictor().context_of(batch := batch._replace(history=features))
            contexts = [] if body.ids is None else packed_contexts(now, replica.predictor())
            if contexts and features is not None:
                contexts = with_features(contexts, features, tag)
            replies, schema, is_trained = self._replies, self._schema, replica.n_rows > 0
            if body.n_reasons and is_trained:
                explainer = replica.explainer()
                explanations = _explanations(
                    explainer, replies, batch, now.predictions, body.n_reasons
                )
        votes, repeated = now.predictions.tolist(), list[int]()
        if body.ids is not None:
            earlier = self._keep(body, packed, contexts, calls)
            for at, context in earlier.items():
                [first] = unpacked([context], self.settings, schema)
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

    def _history_of(
        self, body: Body, rows: list[Row], packed: list[bytes], notices: Notices
    ) -> tuple[Array | None, bytes, list[Recorded]]:
        """The rows' features with their tag, and what the history is to take once they wait."""
        tracking, ids = self.tracking, list(map(str, body.ids or []))
        if not (tracking.tracker and ids):
            return tracking.ask(rows, notices), b"", []
        fresh = list(range(len(ids)))
        if len(set(ids)) < len(ids) or self.store.has_any(ids):
            fresh = sort_ids(ids, self.store.find(ids)).fresh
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

    def _add_waiting(self, events: list[tuple[str, bytes, bytes]], calls: list[Recorded]) -> bool:
        if is_added := self.store.add_waiting(events, self.tracking.records(calls)):
            self.tracking.commit(calls)
        return is_added

    def _keep(
        self, body: Body, packed: list[bytes], contexts: list[bytes], calls: list[Recorded]
    ) -> dict[int, bytes]:
        """Let the rows wait. Returns the first context for each place whose id has come before."""
        ids = list(map(str, body.ids or []))
        events = list(zip(ids, packed, contexts, strict=True))
        store, most = self.store, self.limits.max_pending
        if store.counts.pending + len(ids) <= most and self._add_waiting(events, calls):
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
            if self._add_waiting([events[at] for at in places.fresh], calls):
                break
        firsts = {each: event.context for each, event in found.items() if event.context is not None}
        return {at: firsts.get(ids[at], contexts[at]) for at in sorted(places.known + places.twice)}

    def label(self, body: Body) -> Reply:
        given, labels, notices = body.ids or [], body.labels or [], Notices()
        ids, labelling = list(map(str, given)), self.labelling
        with labelling.lock:
            found = self.store.find(ids)
            with labelling.taking_labels(notices) as change:
                taken = labelling.label(ids, labels, found, change, notices)
            problem = labelling.problem()
        lists = {name: [given[at] for at in sorted(own)] for name, own in taken._asdict().items()}
        reply = self._with_warnings({"learned": len(lists.pop("accepted"))} | lists, notices)
        reply["warnings"] += filter(None, [problem])
        return reply

    def learn(self, body: Body) -> Reply:
        """A row that waits under its id only gets its label."""
        rows, given, notices = body.rows or [], body.ids or [], Notices()
        labels = self.ingest.reader.labels_in(rows) if body.labels is None else body.labels
        ids, packed, labelling = list(map(str, given)), packing.pack_rows(body), self.labelling
        with labelling.lock, self.tracking.lock:
            found, is_target = self.store.find(ids), self.ingest.reader.is_target
            fresh, waiting = list(range(len(rows))), list[int]()
            if found or len(set(ids)) < len(ids):
                check_same_rows(ids, rows, found, is_target)
                fresh, waiting, _ = sort_ids(ids, found)
            if fresh and self.settings.horizon:
                with _blaming(fresh):
                    values = labelling.codes_of([labels[at] for at in fresh], notices)
                    order = self.tracking.order_to_learn(
                        [rows[at] for at in fresh], values, notices
                    )
                fresh = fresh if order is None else [fresh[at] for at in order]
            with labelling.taking_labels(notices) as change:
                if fresh:
                    own = [rows[at] for at in fresh]
                    entry = Entry(own, [labels[at] for at in fresh], [None] * len(fresh), 0)
                    with _blaming(fresh):
                        labelling.learn(entry, [packed[at] for at in fresh], change, notices)
                    digests = (
                        zip(fresh, packing.digests(own, is_target), strict=True) if ids else ()
                    )
                    change.fresh = {ids[at]: digest for at, digest in digests}
                if waiting:
                    late = [ids[at] for at in waiting], [labels[at] for at in waiting]
                    with _blaming(waiting):
                        accepted = labelling.label(*late, found, change, notices).accepted
                    waiting = [waiting[at] for at in accepted]
        learned = {*fresh, *waiting}
        repeated = [each for at, each in enumerate(given) if at not in learned]
        return self._with_warnings({"learned": len(learned), "repeated": repeated}, notices)


@contextlib.contextmanager
def _blaming(places: list[int]) -> Iterator[None]:
    """Name a bad row by its place in the request."""
    try:
        yield
    except BadRow as error:
        raise BadRow(places[error.row], error.cause) from None
