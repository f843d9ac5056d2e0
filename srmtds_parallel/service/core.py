"""What the routes do, apart from HTTP. Each method may be called on any thread."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from ..model import file
from ..model.history.carrying import with_features, without_features
from ..notices import Notices
from ..streams.values import PLACEHOLDERS
from ..support import Array, plural
from ..support.discretion import without_values
from .answering import Answerer, Reply
from .deferring import Deferring, Incomplete
from .labelling import Labelling
from .learning.launching import Launch, in_a_process
from .learning.messages import Wanted
from .learning.supervisor import Fetched, Learning
from .refusal import BadRow, not_now
from .requests.bodies import Body, Row
from .requests.ingest import Ingest
from .requests.reading import Entry, Reader
from .rollback import roll_back
from .settings import ServiceSettings
from .storage import packing
from .storage.durable_join import DurableJoin
from .storage.events import Event
from .storage.folder import Folder
from .storage.joining import check_same_rows, sort_ids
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


class Service:
    def __init__(
        self,
        folder: Folder,
        given: dict[str, Any],
        limits: ServiceSettings,
        notices: Notices,
        launch: Launch = in_a_process,
    ) -> None:
        """`given` has the model's settings."""
        self._folder, self.limits, self.store, self._notices = folder, limits, folder.store, notices
        if self.store.has_lost_its_log:
            notices.warn(
                f"the service was killed, and {limits.state} has no events.sqlite-wal. Unless "
                "another program has merged that file, the last requests before the kill are lost"
            )
        self.learning = Learning(folder, given, limits, notices, launch)
        try:
            self._begin()
        except BaseException:
            self.learning.close()
            raise
        self.learning.resume()

    def _begin(self) -> None:
        ready, limits = self.learning.start(), self.limits
        self.settings, published = self.learning.settings, ready.published
        reader = Reader(
            published.predictor.schema, published.plan, self.settings, published.first_rows
        )
        self.ingest = Ingest(reader, self.settings, limits, ready.first_sizes)
        self.tracking = Tracking(
            ready.tracker, Reader(*ready.tracked, self.settings, None), self._notices
        )
        with file.blamed_on(f"the label join in {limits.state}"):
            durable = DurableJoin(self.store, self.settings, reader.schema)
        self._deferring = Deferring(self.store)
        self._deferring.recover(durable.join.n_events, self.learning.serving, self.tracking.tracker)
        self.labelling = Labelling(
            self.store, durable, self.ingest, self.learning, limits, self.tracking, self._deferring
        )
        self.labelling.begin(ready)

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
        store, join = self.store, self.labelling.join
        has_moved = store.last_expired(join.tail, 1) > join.tail and self.catch_up(expires=True)
        return store.expire(min(join.tail, store.last_unlogged())) or has_moved

    def fetch(self, wanted: Wanted) -> Future[Fetched]:
        """The worker's answer, with all rows that have been accepted so far."""
        while self.catch_up():
            pass
        return self.learning.ask(wanted, self.store.counts.last_entry)

    def expire_first_rows(self) -> None:
        """The first rows are kept no longer than any other, and so settle the kinds by then."""
        store, first_rows = self.store, self.ingest.reader.first_rows
        self.tracking.expire_first_events(store)
        self.learning.expire_versions()
        if not (first_rows and first_rows.cells):
            return
        if (since := store.noted("first_row_at")) is None:
            store.note(first_row_at=store.clock.now())
        elif since < store.oldest:
            with self.labelling.lock:
                self.labelling.settle_kinds()

    def roll_back(self, version: int) -> Reply:
        with self.labelling.lock:
            counts = roll_back(version, self._folder, self.learning, self.labelling, self.tracking)
        n_rows = self.learning.quality["rows_learned"]
        undone = plural(counts["labels_undone"], "label")
        self._notices.warn(f"went back to version {version}, and undid {undone}")
        return {"model_version": version, "rows_learned": n_rows} | counts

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
        answered = {each for each, event in found.items() if _is_answered(event)}
        unasked = [{} if i in answered else r for i, r in zip(ids, rows, strict=True)]
        return self._predict(body, unasked)

    def _predict(self, body: Body, rows: list[Row]) -> Reply:
        """The reply to `/predict`, with `rows` read in place of the body's."""
        notices, model, has_ids = Notices(), self.learning.serving, body.ids is not None
        if not rows:
            return self._with_warnings(
                model.reply([]) | ({"repeated": []} if has_ids else {}), notices
            )
        packed = packing.pack_rows(body) if has_ids else []
        batch = model.reader.to_predict(rows, notices, is_strict=body.answered is None)
        tracker = self.tracking.tracker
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
        if earlier:
            model = self.learning.serving  # A first answer may be of a later version than this one.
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
            self.learning.see(body.data)
        reply = model.reply(votes, explanations)
        reply["model_version"] = version
        if body.ids is not None:
            reply["repeated"] = [body.ids[at] for at in earlier]
        return self._with_warnings(reply, notices)

    def _as_answered(self, body: Body, model: Answerer) -> tuple[int, Array, list[bytes]] | None:
        """A replica's version, predictions and contexts, if rows can be learned with those."""
        if body.answered is None or model.needs_history:
            return None
        lineage, version, contexts = body.answered
        if lineage != self.learning.versions.lineage or self.store.undone.has(version):
            return None
        predictions = model.predictions_in(contexts) if 0 <= version <= model.version else None
        return None if predictions is None else (version, predictions, contexts)

    def _history_of(
        self, body: Body, rows: list[Row], packed: list[bytes], notices: Notices
    ) -> tuple[Array | None, bytes, list[Recorded]]:
        """The rows' features with their tag, and what the history is to take once they wait."""
        tracking, ids = self.tracking, list(map(str, body.ids or []))
        if not (ids and tracking.tracker):
            return tracking.ask(rows, notices), b"", []
        fresh = list(range(len(ids)))
        if len(set(ids)) < len(ids) or self.store.has_any(ids):
            fresh = sort_ids(ids, self.store.known(ids)).fresh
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
            first = self.store.add_waiting(events, kept.version, self.tracking.records(kept.calls))
            if first and kept.incomplete:
                self._deferring.add(Incomplete(first, *kept.incomplete[1:]))
        if first:
            self.tracking.commit(kept.calls)
        return bool(first)

    def _keep(self, body: Body, kept: _ToKeep) -> dict[int, Event | None]:
        """Let the rows wait. Returns the places whose ids have come before, with any event."""
        ids = list(map(str, body.ids or []))
        events = list(zip(ids, kept.rows, kept.contexts, strict=True))
        labelling, most = self.labelling, self.limits.max_pending
        if labelling.n_waiting + len(ids) <= most and self._add_waiting(events, kept):
            return {}
        while True:  # Another thread may take an id in between.
            found = self.store.find(ids)
            places = sort_ids(ids, found)
            check_same_rows(ids, body.rows or [], found, self.ingest.reader.is_target)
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

    def label(self, body: Body) -> Reply:
        given, labels, notices = body.ids or [], body.labels or [], Notices()
        ids, labelling = list(map(str, given)), self.labelling
        with labelling.lock:
            found = self.store.known(ids)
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
            found, is_target = self.store.known(ids), self.ingest.reader.is_target
            fresh, waiting = list(range(len(rows))), list[int]()
            if found or len(set(ids)) < len(ids):
                check_same_rows(ids, rows, self.store.find(list(found)), is_target)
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
                    own_ids = [ids[at] for at in fresh] if ids else []
                    with _blaming(fresh):
                        labelling.learn(
                            entry, [packed[at] for at in fresh], own_ids, change, notices
                        )
                if waiting:
                    late = [ids[at] for at in waiting], [labels[at] for at in waiting]
                    with _blaming(waiting):
                        accepted = labelling.label(*late, found, change, notices).accepted
                    waiting = [waiting[at] for at in accepted]
        learned = {*fresh, *waiting}
        repeated = [each for at, each in enumerate(given) if at not in learned]
        return self._with_warnings({"learned": len(learned), "repeated": repeated}, notices)


def _is_answered(event: Event) -> bool:
    return without_features(event.context) is not None


@contextlib.contextmanager
def _blaming(places: list[int]) -> Iterator[None]:
    """Name a bad row by its place in the request."""
    try:
        yield
    except BadRow as error:
        raise BadRow(places[error.row], error.cause) from None
