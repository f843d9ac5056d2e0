"""What a replica does with rows and labels. It acknowledges only what is on a disk.

Rows with ids are answered here, and passed on before the reply. If the leader cannot take them,
they wait in the outbox. Labels are only ever taken by the leader.
"""

import itertools
import threading
import time
from http import HTTPStatus

from ...notices import Notices
from ...settings import Settings
from ...support import plural
from ...support.discretion import without_values
from ..answering import Answerer, Reply
from ..priority import Priority
from ..refusal import BadRow, Refusal, not_now
from ..requests.bodies import Answered, Body, passed_on
from ..settings import MAX_BODY_BYTES, ServiceSettings
from ..storage import packing
from ..storage.events import Event
from ..storage.folder import Paths
from ..storage.joining import check_same_rows, sort_ids
from .leader import Fetched, Leader, Unanswered, Unreachable, error_in
from .outbox import Letter, Outbox
from .updating import HISTORY, Updater

_PASSING_SECONDS, _SECONDS_A_ROW = 1.0, 0.001  # Before rows go to the outbox instead.
_FORWARDING_SECONDS = 15.0  # For rows and labels.
_LONGEST_SECONDS = 600.0  # A rollback or a model's file may wait for a fit.
_ROWS_AT_ONCE = 200
_UNDELIVERABLE = (HTTPStatus.BAD_REQUEST, HTTPStatus.CONFLICT, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


class Replica:
    """Any thread may call any method. Most of them wait for the leader."""

    def __init__(self, leader: Leader, limits: ServiceSettings, notices: Notices) -> None:
        self._leader, self._limits, self._notices = leader, limits, notices
        paths, self.priority = Paths(limits.state), Priority()
        self.outbox = Outbox(paths.outbox)
        self.updater = Updater(leader, paths.of("model.srmtds"), self.priority, notices)
        self._keeping = threading.Lock()
        self.outage: str | None = None  # Why the last rows could not be passed on.
        self.n_dropped, self._ttl = 0, Settings().usual_ttl.seconds

    def forward(self, path: str, data: bytes | None, seconds: float = _LONGEST_SECONDS) -> Fetched:
        try:
            return self._leader.ask(path, data, seconds)
        except Unreachable as error:
            raise not_now(f"{error}. Try again") from None

    def roll_back(self, data: bytes) -> Fetched:
        fetched = self.forward("/rollback", data)
        if fetched.status == HTTPStatus.OK:
            self.updater.follow_rollback()
        return fetched

    def label(self, path: str, body: Body) -> Fetched:
        """Any of the labels' rows that are still here go first."""
        if letters := self.outbox.find(list(map(str, body.ids or []))):
            self._deliver(sorted(letters.values()))
        try:
            return self._leader.ask(
                path, body.data, _FORWARDING_SECONDS + _SECONDS_A_ROW * body.n_rows
            )
        except Unreachable as error:
            if isinstance(error, Unanswered) and body.ids is None:
                raise Refusal(
                    f"{error}. It may have learned these rows. Give them ids, to retry safely",
                    HTTPStatus.BAD_GATEWAY,
                ) from None
            raise not_now(f"{error}. Try again") from None

    def answer_at_once(self, body: Body) -> Reply | None:
        """The reply to a small question, which has no ids. None if that would mean a wait."""
        followed = self.updater.followed
        if not (followed and followed.model and self.priority.answering.acquire(blocking=False)):
            return None
        try:
            return self._scored(followed.model, body)[0]
        except BadRow:
            return None
        finally:
            self.priority.answering.release()

    def predict(self, body: Body) -> Reply | Fetched:
        followed = self.updater.followed
        assert followed is not None
        if body.answered:
            raise Refusal("this is a replica itself. Follow its leader")
        if followed.model is None:
            try:
                return self._leader.ask("/predict", body.data, _FORWARDING_SECONDS)
            except Unreachable as error:
                raise not_now(f"{error}. And {HISTORY}") from None
        seconds = _PASSING_SECONDS + _SECONDS_A_ROW * body.n_rows
        try:
            reply, contexts = self._scored(followed.model, body)
        except BadRow:  # The leader may have answered this id before, or know a later kind.
            if fetched := self._passed_on(body.data, seconds):
                return fetched
            raise
        if not contexts:
            return reply | ({} if body.ids is None else {"repeated": []})
        answered, packed = (
            Answered(followed.lineage, followed.version, contexts),
            packing.pack_rows(body),
        )
        if not self.outbox.find(list(map(str, body.ids or []))):
            data = body.data if body.n_reasons else passed_on(body.ids or [], packed, answered)
            if fetched := self._passed_on(
                data if len(data) <= MAX_BODY_BYTES else body.data, seconds
            ):
                return fetched
        return self._kept(followed.model, body, packed, answered, reply)

    def _scored(self, model: Answerer, body: Body) -> tuple[Reply, list[bytes]]:
        notices = Notices()
        if not body.rows:
            return model.reply([]) | {"warnings": []}, []
        with self.priority.answering:
            batch = model.reader.to_predict(body.rows, notices)
            predictions, contexts = model.predict(batch, body.ids is not None)
            explanations = model.explanations(batch, predictions, body.n_reasons, None)
        return model.reply(predictions.tolist(), explanations) | {
            "warnings": notices.warnings
        }, contexts

    def _passed_on(self, data: bytes, seconds: float) -> Fetched | None:
        """The leader's reply, unless it is down."""
        return None if self.outage else self._sent(data, seconds)

    def _sent(self, data: bytes, seconds: float) -> Fetched | None:
        try:
            fetched = self._leader.ask("/predict", data, seconds)
        except Unreachable as error:
            self.outage = str(error)
            return None
        if fetched.status in (HTTPStatus.OK, HTTPStatus.TOO_MANY_REQUESTS, *_UNDELIVERABLE):
            self.outage = None
            return fetched
        self.outage = f"the leader {self._leader.url} takes no rows: {error_in(fetched)}"
        return None

    def _kept(
        self, model: Answerer, body: Body, packed: list[bytes], answered: Answered, reply: Reply
    ) -> Reply:
        given, (lineage, version, contexts) = body.ids or [], answered
        ids, now, most = list(map(str, given)), time.time(), self._limits.max_pending
        with self._keeping:
            found = self.outbox.find(ids)
            events = {
                each: Event(0, x.row, None, x.context, x.version) for each, x in found.items()
            }
            check_same_rows(ids, body.rows or [], events, model.reader.is_target)
            fresh, known, twice = sort_ids(ids, found)
            if self.outbox.n_rows + len(fresh) > most:
                raise not_now(
                    f"{self.outbox.n_rows:,} rows wait for the leader, and the limit is {most:,} "
                    "(--max-pending). Predictions without ids still work"
                )
            self.outbox.add(
                [
                    Letter(None, now, ids[at], packed[at], contexts[at], lineage, version)
                    for at in fresh
                ]
            )
        repeated = sorted(known + twice)
        for at in (at for at in repeated if ids[at] in found):
            first = found[ids[at]]
            if (
                first.version != version
                and (own := model.predictions_in([first.context])) is not None
            ):
                for name, values in model.replies.of(own.tolist()).items():
                    if values:
                        reply[name][at] = values[0]
                if reply["explanations"]:
                    reply["explanations"][at] = None
        return reply | {"repeated": [given[at] for at in repeated]}

    def deliver(self) -> bool:
        """Pass on some of the outbox, or see if an outage is over. Returns whether to go on."""
        if letters := self.outbox.oldest(_ROWS_AT_ONCE):
            return self._deliver(letters)
        if self.outage:
            self._sent(b'{"rows":[]}', _PASSING_SECONDS)
        return False

    def _deliver(self, letters: list[Letter]) -> bool:
        """The leader knows a row by its id, so one that is sent twice counts once."""
        runs = itertools.groupby(letters, lambda each: (each.lineage, each.version))
        return all(self._deliver_run(list(run)) for _, run in runs)

    def _deliver_run(self, letters: list[Letter]) -> bool:
        answered = Answered(letters[0].lineage, letters[0].version, [x.context for x in letters])
        data = passed_on([x.id for x in letters], [x.row for x in letters], answered)
        fetched = None
        fits = len(data) <= MAX_BODY_BYTES or len(letters) == 1
        if fits and not (fetched := self._sent(data, 10 * _PASSING_SECONDS)):
            return False
        if fetched and fetched.status == HTTPStatus.TOO_MANY_REQUESTS:
            return False
        if fetched and fetched.status == HTTPStatus.OK:
            self.outbox.remove(letters)
        elif half := len(letters) // 2:
            return self._deliver_run(letters[:half]) and self._deliver_run(letters[half:])
        elif fetched:
            self.n_dropped += 1
            cause = without_values(error_in(fetched), ())
            self._notices.warn(f"the leader refused a row that was answered in an outage: {cause}")
            self.outbox.remove(letters)
        return True

    def expire(self) -> None:
        followed = self.updater.followed
        if followed and followed.model:
            settings = followed.model.predictor.settings
            self._ttl = (settings.ttl or settings.usual_ttl).seconds
        if self.outbox.n_rows and (n_rows := self.outbox.expire(self._ttl)):
            self.n_dropped += n_rows
            self._notices.warn(f"{plural(n_rows, 'row')} expired while the leader was down")
