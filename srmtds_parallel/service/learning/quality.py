"""How good the answers were when they were given, and whether the rows have changed."""

import contextlib
import dataclasses
import time
from typing import Any

import numpy as np

from ...evaluation import alarms
from ...model.ensemble import Predicted
from ...model.file import codec
from ...notices import Notices
from ...settings import Settings
from ...streams.rows import EncodedBatch, Schema
from ...support import Array, require
from ...support.discretion import without_values
from ...tasks.base import task_of
from ..storage.alarm_journal import AlarmJournal
from .running_sums import RunningSums
from .trainer import Learned

RECENT_ROWS = 1000


def _has_grown_from(schema: Schema, earlier: Schema) -> bool:
    """Whether it has the earlier attributes in their places, and of their kinds."""
    if schema.attributes is earlier.attributes:
        return True
    now, then = ([(a.name, a.kind) for a in each.attributes] for each in (schema, earlier))
    return now[: len(then)] == then


class Quality:
    def __init__(
        self,
        schema: Schema,
        n_rows: int,
        settings: Settings,
        notices: Notices,
        journal: AlarmJournal,
        saved: Any = None,
    ) -> None:
        self._journal = journal
        self._output_dtype = settings.description.learner.output_dtype
        self._schema, self._notices, self.n_learned = dataclasses.replace(schema), notices, n_rows
        # The vote stands in as the only member.
        of_one = dataclasses.replace(settings, trees=1)
        self._evaluator = task_of(settings).evaluator(self._schema, of_one, notices)
        self._alarms = alarms.Alarms(self._evaluator.measure, 0, self._announce)
        self._recent = np.zeros((2, 0))  # Each row's truth, and the size of its error.
        self._overall, self.n_alarms = dict[str, Any](), 0  # The latter since this start.
        self._sums = (
            RunningSums.decoded(saved["sums"]) if "sums" in (saved or ()) else RunningSums()
        )
        if saved:
            self._evaluator.restore(saved)
            self._alarms.restore(saved["alarms"], len(schema.attributes))
            self._recent = codec.decode(saved["recent"], self._recent)
            require(len(self._recent) == 2 and np.isfinite(self._recent).all(), "the recent rows")

    def state(self) -> dict[str, Any]:
        own = {"alarms": self._alarms.state(), "recent": codec.encode(self._recent)}
        return self._evaluator.state() | own | {"sums": self._sums.encoded()}

    def _announce(self, alarm: alarms.Alarm) -> None:
        alarm |= {"time": time.time(), "text": alarms.describe(alarm, self._evaluator.measure)}
        if self._journal.add(alarm):
            self.n_alarms += 1
            self._notices.inform(f"alarm: {without_values(alarm['text'], alarm['columns'])}")

    def replaying(self) -> contextlib.AbstractContextManager[None]:
        return self._journal.replaying(self._alarms.raised())

    def watch(self, seen: list[tuple[EncodedBatch, Schema]]) -> None:
        """Rows that were read before a kind changed are passed over."""
        fits = {id(schema): schema for _, schema in seen}
        fitting = {key for key, schema in fits.items() if _has_grown_from(self._schema, schema)}
        if batches := [batch for batch, schema in seen if id(schema) in fitting]:
            rows = EncodedBatch.joined(batches, len(self._schema.attributes))
            self._alarms.take_rows(self._schema, rows)

    def take_schema(self, schema: Schema) -> None:
        if not _has_grown_from(schema, self._schema):
            self._alarms.restart_columns()
        self._schema.become(schema)  # The evaluator holds this very object.

    def add(self, schema: Schema, n_rows: int, learned: Learned) -> None:
        """`schema` and `n_rows` are the model's, now that it has `learned`."""
        self.take_schema(schema)
        if learned.unseen:
            self.watch(learned.unseen)
        for outcome in learned.outcomes:
            self._score(*outcome)
        self.n_learned, self._overall = n_rows, {}
        if learned.warning:
            self._notices.warn(without_values(learned.warning, ()))

    def _score(self, predictions: Array, rows: EncodedBatch) -> None:
        outputs, labels = predictions[None].astype(self._output_dtype), rows.labels
        predicted = Predicted(outputs, predictions, labels, [], rows)
        earlier = self._evaluator.sums()
        errors = self._evaluator.errors_of(predicted, self._evaluator.add(predicted))
        self._alarms.take_errors(errors)
        new = np.stack([labels, errors])[:, ~np.isnan(errors)]
        both = np.concatenate([self._recent, new], axis=1)
        self._sums = self._sums.plus(
            self._evaluator.sums_since(earlier, predicted, both[0], new[1])
        )
        self._recent = both[:, -RECENT_ROWS:]

    def recent(self) -> dict[str, Any]:
        """Figures for the last labelled rows, beside their best constant prediction."""
        truths, errors = self._recent
        figures = dict.fromkeys(["accuracy", "majority_accuracy", "rmse", "mean_rmse"])
        of_task = self._evaluator.recent(truths, errors) if errors.size else {}
        return {"rows": errors.size} | figures | of_task

    def report(self) -> dict[str, Any]:
        if not self._overall:
            self._overall = self._evaluator.metrics()
            self._overall |= self._evaluator.stream_metrics() if self._evaluator.n_rows else {}
        return {
            "rows_learned": self.n_learned,
            "rows_scored": self._evaluator.n_rows,
            "rows_unanswered": self._evaluator.n_unanswered,
            "verdict": self._evaluator.judge(self._overall)[0],
            "sums": self._sums,
            "metrics": self._overall,
            "recent": self.recent(),
            "alarms": self._latest_alarms(),
        }

    def _latest_alarms(self) -> list[alarms.Alarm]:
        """The journal also has those that a rollback has undone, with the labels behind them."""
        standing = {each["time"] for each in self._alarms.raised()}
        return [
            each | {"is_undone": each["kind"] == alarms.ERROR and each["time"] not in standing}
            for each in self._journal.latest(self._alarms.raised())
        ]
