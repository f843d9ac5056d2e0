"""A caller's dict rows, one at a time. Those that bring nothing new go to `SingleRows`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..notices import Notices
from ..refit.state import Fits
from ..streams.columns import Nesting
from ..streams.columns.naming import column_name
from ..streams.columns.targets import Labels, target_of
from ..streams.frames import FrameReader
from ..streams.known_rows import KnownRows, plain
from ..support.signals import DeferredSignals
from .frozen import NOTICES
from .history.calls import Call
from .pipeline import Pipeline
from .single_rows import Answer, SingleRows

Row = Mapping[Any, Any]


class DictRows:
    """Valid until the model next learns in any other way.

    Where a method returns None or False, nothing has changed, and the row must go in a batch.
    """

    def __init__(self, pipeline: Pipeline, reader: FrameReader, fits: Callable[[], Fits]) -> None:
        """See `SingleRows` for `fits`."""
        self._pipeline, self._reader, self._fits, schema = pipeline, reader, fits, pipeline.schema
        self._known = KnownRows(schema, reader.plan, Nesting.of(reader.settings.ignore, schema))
        self._n_classes = None if schema.has_numeric_target else pipeline.layout.n_classes
        self._target, self._notation = target_of(pipeline.settings), reader.plan.notation
        tracker = pipeline.tracker
        self._tracker = tracker if tracker and tracker.is_young else None
        self._events: dict[int, tuple[Row, float]] = {}  # For that, by the number of the row.
        self._is_young = True  # Then the model must keep each row too.
        self.is_in_use = False  # Then a signal handler that calls the model must go the usual way.
        self.is_retired = False

    @functools.cached_property
    def _single(self) -> SingleRows:
        return SingleRows(self._pipeline, self._fits)

    @property
    def _has_begun(self) -> bool:
        return "_single" in vars(self)

    def _put(self, row: Row, learns: bool) -> Mapping[int, Any] | None:
        """Hand a row over, and return its tokens."""
        if self._known.is_all_plain:
            if (values := self._known.plain_values(row)) is None:
                return None
            self._single.row.packed_values[:] = values
            return {}
        batch = self._known.batch([row], learns)
        return batch.tokens if batch and self._single.row.put(batch) else None

    def ask(self, row: Row) -> Answer | None:
        if self.is_in_use or self.is_retired:
            return None
        try:
            self.is_in_use = True
            answer = None if self._put(row, False) is None else self._single.ask()
            self.is_retired = answer is None and self._has_begun and self._single.is_retired
            return answer
        finally:
            self.is_in_use = False

    def learn(self, row: Row, label: Any, context: bytes | None) -> bool:
        """The `label` is a class's code, or a number. `context` is that of the row's answer."""
        if self.is_in_use or self.is_retired or (label := self._known_label(label)) is None:
            return False
        try:
            self.is_in_use = True
            if (tokens := self._put(row, True)) is None:
                return False
            learn = (
                functools.partial(self._learn_young, row) if self._is_young else self._single.learn
            )
            if self._n_classes is not None:
                return learn(label, context, tokens)
            outliers = self._pipeline.encoder.outliers
            n_outliers, is_learned = outliers.n_outliers, learn(label, context, tokens)
            if outliers.n_outliers > n_outliers:
                self._pipeline.warn_of_outliers(n_outliers)
            return is_learned
        finally:
            self.is_in_use = False

    def _known_label(self, label: Any) -> float | None:
        if self._n_classes is not None:
            return label if label < self._n_classes else None
        found = self._target.read_known([plain(label)], self._pipeline.schema, self._notation)
        return None if found is None else found.item()

    def _learn_young(self, row: Row, label: float, context: bytes | None, tokens: Any) -> bool:
        """The first rows have yet to settle the kinds of the columns, or whether it is a log."""
        pipeline, plan, found = self._pipeline, self._reader.plan, Notices()
        first_rows, tracker = pipeline.first_rows, self._tracker
        self._is_young = bool(first_rows or tracker)
        if self._is_young and any(isinstance(value, Mapping) for value in row.values()):
            return False
        if tracker:
            self._events.pop(pipeline.n_rows, None)
            if len(self._events) >= tracker.n_only_kept:
                return False
            self._events[pipeline.n_rows] = dict(row), label
        if first_rows:
            are_names = set(map(type, row)) == {str}
            named = dict(row) if are_names else {column_name(key): x for key, x in row.items()}
            review = first_rows.review_row(named, plan, found)
            if not review or review.plan is not plan:
                return False
            pipeline.expect_first_rows(review.first_rows.with_outcomes([label], (), [context]))
        if not self._single.learn(label, context, tokens):
            return False
        for warning in found.warnings:
            NOTICES.warn(warning)
        return True

    def flush(self) -> None:
        """Leave the model as if the rows so far had gone the usual way."""
        if self._has_begun:
            self._single.flush()
        learned = [at for at in self._events if at < self._pipeline.n_rows]
        if self._tracker and learned:
            with DeferredSignals():
                rows, labels = zip(*map(self._events.pop, learned), strict=True)
                values = np.array(labels, self._pipeline.learner.label_dtype)
                own = Labels(values, list(self._pipeline.schema.classes.names))
                call = Call(self._reader.cells(list(rows)), own)
                self._tracker.take(call, self._reader.plan, self._reader.notices)

    def retire(self) -> None:
        """Send every later row the usual way, even from a caller that still holds this object."""
        self.flush()
        self.is_retired = True
        if self._has_begun:
            self._single.retire()
