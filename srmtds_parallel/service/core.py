"""What the routes do, apart from HTTP. Each method may be called on any thread."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from ..model import file
from ..notices import Notices
from ..streams.values import PLACEHOLDERS
from ..support import plural
from ..support.discretion import without_values
from .answering import Reply
from .deferring import Deferring
from .labelling import Labelling
from .learning.launching import Launch, in_a_process
from .learning.messages import Wanted
from .learning.supervisor import Fetched, Learning
from .predicting import Predicting
from .refusal import BadRow
from .requests.bodies import Body
from .requests.ingest import Ingest
from .requests.reading import Entry, Reader
from .rollback import roll_back
from .settings import ServiceSettings
from .storage import packing
from .storage.durable_join import DurableJoin
from .storage.folder import Folder
from .storage.joining import check_same_rows, sort_ids
from .taking_over import Aliases, take_over
from .tracking import Tracking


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
        self._expiring = threading.Lock()  # A rollback needs rows that the join has let go.
        self.learning = Learning(folder, given, limits, notices, launch)
        try:
            self._begin(given.get("from_model"))
        except BaseException:
            self.learning.close()
            raise
        self.learning.resume()

    def _begin(self, from_model: str | None) -> None:
        ready, limits = self.learning.start(), self.limits
        self.settings, published = self.learning.settings, ready.published
        reader = Reader(
            published.predictor.schema, published.plan, self.settings, published.first_rows
        )
        self.ingest = Ingest(reader, self.settings, limits, ready.first_sizes)
        self.tracking = Tracking(
            ready.tracker, Reader(*ready.tracked, self.settings, None), self._notices
        )
        if from_model:
            take_over(from_model, self.store, ready, limits.max_pending, self._notices)
        self._aliases = Aliases(self.store, Reader(reader.schema, reader.plan, self.settings, None))
        with file.blamed_on(f"the label join in {limits.state}"):
            durable = DurableJoin(self.store, self.settings, reader.schema)
        self._deferring = Deferring(self.store)
        self._deferring.recover(durable.join.n_events, self.learning.serving, self.tracking.tracker)
        self.labelling = Labelling(
            self.store, durable, self.ingest, self.learning, limits, self.tracking, self._deferring
        )
        self.labelling.begin(ready)
        self._predicting = Predicting(
            self.store,
            self.learning,
            self.tracking,
            self.labelling,
            self._deferring,
            self.ingest,
            limits.max_pending,
        )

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

    def take_inbox(self) -> None:
        if self.labelling.inbox:
            self.catch_up()

    def expire(self) -> bool:
        """End some of the waits whose time has run out. Returns whether to go on."""
        store, join = self.store, self.labelling.join
        has_moved = store.last_expired(join.tail, 1) > join.tail and self.catch_up(expires=True)
        with self._expiring:
            has_expired = store.expire(min(self.labelling.tail, store.last_unlogged()))
        if has_expired:
            self._aliases.note_expiry()
        return has_expired or has_moved

    def fetch(self, wanted: Wanted) -> Future[Fetched]:
        """The worker's answer, with all rows that have been accepted so far."""
        while self.catch_up():
            pass
        return self.learning.ask(wanted, self.store.counts.last_entry)

    def expire_first_rows(self) -> None:
        """The first rows are kept no longer than any other, and so settle the kinds by then."""
        store = self.store
        self.tracking.expire_first_events(store)
        self.learning.expire_versions()
        if not self.labelling.has_first_rows:
            store.forget("first_row_at")
        elif store.since("first_row_at") < store.oldest:
            with self.labelling.lock:
                self.labelling.settle_kinds()

    def roll_back(self, version: int) -> Reply:
        with self.labelling.lock:
            own = self._folder, self.learning, self.labelling, self.tracking, self._expiring
            counts = roll_back(version, *own)
        n_rows = self.learning.quality["rows_learned"]
        undone = plural(counts["labels_undone"], "label")
        self._notices.warn(f"went back to version {version}, and undid {undone}")
        return {"model_version": version, "rows_learned": n_rows} | counts

    def predict(self, body: Body) -> Reply:
        aliased = self._aliases.applied_to(body)
        with self.tracking.lock:
            reply = self._with_warnings(*self._predicting.predict(aliased))
        if aliased is not body:
            given = dict(zip(aliased.ids or [], body.ids or [], strict=True))
            reply["repeated"] = [given[each] for each in reply["repeated"]]
        return reply

    def label_later(self, body: Body) -> Reply | None:
        """As `label`, in less time; or None, where that must do the work."""
        body = self._aliases.applied_to(body)
        ids, labelling = list(map(str, body.ids or [])), self.labelling
        with labelling.lock:
            if not labelling.label_later(ids, body.labels or []):
                return None
        warnings = [*filter(None, [labelling.last_problem])]
        return {
            "learned": len(ids),
            "unknown": [],
            "repeated": [],
            "late": [],
            "warnings": warnings,
        }

    def label(self, body: Body) -> Reply:
        given, labels, notices = body.ids or [], body.labels or [], Notices()
        ids, labelling = list(map(str, self._aliases.applied_to(body).ids or [])), self.labelling
        with labelling.lock:
            with labelling.taking_labels(ids, notices) as (found, change):
                taken = labelling.label(ids, labels, found, change, notices)
            problem = labelling.problem()
        lists = {name: [given[at] for at in sorted(own)] for name, own in taken._asdict().items()}
        reply = self._with_warnings({"learned": len(lists.pop("accepted"))} | lists, notices)
        reply["warnings"] += filter(None, [problem])
        return reply

    def learn(self, body: Body) -> Reply:
        """A row that waits under its id only gets its label."""
        given, body = body.ids or [], self._aliases.applied_to(body)
        rows, notices = body.rows or [], Notices()
        labels = self.ingest.reader.labels_in(rows) if body.labels is None else body.labels
        ids, packed, labelling = (
            list(map(str, body.ids or [])),
            packing.pack_rows(body),
            self.labelling,
        )
        with (
            labelling.lock,
            self.tracking.lock,
            labelling.taking_labels(ids, notices) as (found, change),
        ):
            fresh, waiting = list(range(len(rows))), list[int]()
            if found or len(set(ids)) < len(ids):
                is_target = self.ingest.reader.is_target
                check_same_rows(ids, rows, self.store.find(list(found)), is_target)
                fresh, waiting, _ = sort_ids(ids, found)
            if fresh and self.settings.horizon:
                with _blaming(fresh):
                    values = labelling.codes_of([labels[at] for at in fresh], notices)
                    order = self.tracking.order_to_learn(
                        [rows[at] for at in fresh], values, notices
                    )
                fresh = fresh if order is None else [fresh[at] for at in order]
            if fresh:
                own = [rows[at] for at in fresh]
                entry = Entry(own, [labels[at] for at in fresh], [None] * len(fresh), 0)
                own_ids = [ids[at] for at in fresh] if ids else []
                with _blaming(fresh):
                    labelling.learn(entry, [packed[at] for at in fresh], own_ids, change, notices)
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
