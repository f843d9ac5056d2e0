"""How good a model is on later rows once it stands frozen, as a saved one does.

Nobody knows which rows will be the last. So the model is frozen each time that the stream has grown
by a quarter, and that copy answers a sample of the next rows. The last two such *spans* count.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from ..model import state
from ..model.ensemble import Predicted
from ..model.file import codec
from ..model.history.history import History
from ..model.pipeline import Pipeline
from ..model.saved_copy import SavedCopy
from ..notices import Notices
from ..streams.rows import ParsedBatch
from ..streams.rows.hashing import row_hashes
from ..support import Array, require
from .evaluator import Evaluator
from .frozen_copy import FrozenCopy

_FIRST_ROW, _GROWTH = 1000, 4
_MOST_ROWS, _MOST_NUMBERS = 2**15, 2**20  # Of a span's sample, and of its predictions.
_SEED = 2**40
_LEAST_START = 0.5  # A span counts if it starts past this share of the rows.


class _Span(NamedTuple):
    start: int
    numbers: Array  # int64 (rows,): of the sampled rows
    labels: Array  # float64 (rows,): NaN until one has come
    frozen: Array  # float64 (rows, columns): the predictions
    given: Array  # The same, by the model that went on learning, if it gave any.

    @staticmethod
    def empty(start: int = 0) -> "_Span":
        return _Span(start, np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)))


def _grown(table: Array, n_rows: int, width: int) -> Array:
    """New classes have had no probability."""
    more = n_rows - len(table), max(width - table.shape[1], 0)
    return np.pad(table, [(0, n) for n in more]) if any(more) else table


class FrozenTest:
    """The rows are numbered from 0 as they are asked about."""

    def __init__(self, pipeline: Pipeline, evaluator: type[Evaluator]) -> None:
        self._pipeline, self._evaluator = pipeline, evaluator
        self._n_rows, self._next_start, self._spans = 0, _FIRST_ROW, list[_Span]()
        # By its span's start: the copy that is being asked, and those that still owe predictions.
        self._copies: dict[int, FrozenCopy] = {}
        self._frozen: FrozenCopy | None = None
        self._n_before = 0  # The rows of a finished run that this one resumes, less any skipped.

    @property
    def n_asked(self) -> int:
        return self._n_rows - self._n_before

    @property
    def history(self) -> History | None:
        """That of the copy that is being asked. It must get every event, sampled or not."""
        return self._frozen.history if self._frozen else None

    def skip(self, n_rows: int) -> None:
        """So many numbers belong to rows that it is not asked about."""
        self._n_before -= n_rows

    def n_rows_in_span(self, n_at_hand: int) -> int:
        """How many more rows may be asked before the next call. This freezes the model when due.

        No span is made that the next `n_at_hand` rows would already leave too early to count.
        """
        if self._n_rows == self._next_start:
            if self._frozen:
                self._frozen.drop_history()
            self._spans = [x for x in self._spans if x.start >= _LEAST_START * self._n_rows]
            self._copies = {
                start: each
                for start, each in self._copies.items()
                if start >= _LEAST_START * self._n_rows and each.owes_predictions
            }
            self._frozen, self._next_start = None, self._n_rows + self._n_rows // _GROWTH
            if self._pipeline.n_rows and self._n_rows >= _LEAST_START * (self._n_rows + n_at_hand):
                self._use(
                    FrozenCopy(self._pipeline.settings, self._pipeline.as_saved()), self._n_rows
                )
                self._spans.append(_Span.empty(self._n_rows))
        return self._next_start - self._n_rows

    def _use(self, frozen: FrozenCopy, start: int) -> None:
        self._frozen = self._copies[start] = frozen

    def _answered(self, at: int) -> _Span:
        """The span at this place, with a prediction for each of its rows."""
        span = self._spans[at]
        if (frozen := self._copies.get(span.start)) and (found := frozen.predictions()):
            earlier = [span.frozen] if len(span.frozen) else []
            self._spans[at] = span._replace(frozen=np.concatenate(earlier + found))
        return self._spans[at]

    def ask(self, parsed: ParsedBatch) -> None:
        first, self._n_rows = self._n_rows, self._n_rows + len(parsed)
        if not self._frozen:
            return
        span = self._spans[-1]
        n_wanted = min(_MOST_ROWS, _MOST_NUMBERS // self._frozen.n_classes)
        stride = -(-(self._next_start - span.start) // n_wanted)
        rows = np.flatnonzero(row_hashes(_SEED, first, len(parsed)) % np.uint64(stride) == 0)
        if rows.size:
            is_all = rows.size == len(parsed) and self._frozen.is_ready
            self._frozen.ask(parsed if is_all else parsed[rows])  # Rows that wait are copied.
            self._spans[-1] = span._replace(
                numbers=np.append(span.numbers, first + rows),
                labels=np.append(span.labels, np.full(rows.size, np.nan)),
            )
            if self._frozen.is_ready:
                self._answered(-1)

    def label(self, numbers: Array, labels: Array, given: Array | None = None) -> None:
        """The labels are in the pipeline's schema. `given` are its own predictions for the rows."""
        numbers = numbers + self._n_before
        for at, span in enumerate(self._spans):
            if (
                not span.numbers.size
                or span.numbers[-1] < numbers.min()
                or span.numbers[0] > numbers.max()
            ):
                continue
            places = np.searchsorted(span.numbers, numbers).clip(max=span.numbers.size - 1)
            rows = np.flatnonzero(span.numbers[places] == numbers)
            span.labels[places[rows]] = labels[rows]
            if given is not None and rows.size:
                table = _grown(span.given, span.numbers.size, given.shape[1])
                table[places[rows], : given.shape[1]] = given[rows]
                self._spans[at] = span._replace(given=table)

    def evaluators(self, may_fit: bool) -> dict[str, Evaluator]:
        """By use: of the frozen copies, and on the same rows of the model that went on learning.

        Without `may_fit`, a copy that still lacks its fit is left out.
        """
        lacking = [start for start, each in self._copies.items() if not each.saved.has_fit]
        pipeline, found = self._pipeline, dict[str, Evaluator]()
        of_one = dataclasses.replace(pipeline.settings, trees=1)  # The vote stands in as a member.
        places = [
            at
            for at, span in enumerate(self._spans)
            if span.start >= _LEAST_START * self._n_rows
            and not np.isnan(span.labels).all()
            and (may_fit or span.start not in lacking)
        ]
        for span in map(self._answered, places[-2:]):
            rows = np.flatnonzero(~np.isnan(span.labels))
            labels = span.labels[rows].astype(pipeline.learner.label_dtype)
            for use, table in (("frozen", span.frozen), ("learning", span.given)):
                if len(table):
                    evaluator = self._evaluator(pipeline.schema, of_one, Notices())
                    outputs = table[None, rows].astype(pipeline.learner.output_dtype, order="C")
                    found.setdefault(use, evaluator).add(
                        Predicted(outputs, table[rows], labels, [])
                    )
        return found

    def state(self, is_finished: bool) -> dict[str, Any]:
        """A finished run keeps only when the next span is due."""
        if is_finished:
            return {"counts": [self._n_rows, self._next_start, self._n_rows], "spans": []}
        spans = [codec.encode(self._answered(at)) for at in range(len(self._spans))]
        model = self._frozen and state.encode(self._frozen.saved.whole())
        counts = [self._n_rows, self._next_start, self._n_before]
        return {"counts": counts, "spans": spans, "model": model}

    def restore(self, saved: dict[str, Any], path: str) -> None:
        """Raise ValueError if a checkpoint's state is unsound."""
        self._n_rows, self._next_start, self._n_before = map(int, saved["counts"])
        self._spans = [codec.decode(each, _Span.empty()) for each in saved["spans"]]
        schema, what = self._pipeline.schema, "the test of the last rows"
        require(max(self._n_before, 0) <= self._n_rows <= self._next_start >= _FIRST_ROW, what)
        for _, numbers, labels, frozen, given in self._spans:
            require(len(given) <= numbers.size == labels.size == len(frozen), what)
            if not schema.has_numeric_target:
                n_classes = len(schema.classes.names)
                require(np.isin(labels[~np.isnan(labels)], np.arange(n_classes)), what)
                require(max(frozen.shape[1], given.shape[1]) <= n_classes, what)
        if self._spans and saved["model"]:
            model = state.decode(saved["model"], path)
            self._use(FrozenCopy(self._pipeline.settings, SavedCopy(model)), self._spans[-1].start)
