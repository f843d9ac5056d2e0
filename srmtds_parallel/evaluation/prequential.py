"""Test, then train: every row is predicted before its label is learned."""

import collections
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..encoders.encoder import Asked
from ..model import state as model_state
from ..model.ensemble import Predicted
from ..model.file import codec
from ..model.labels.backlog import arrays_of, backlog_of_arrays
from ..model.pending import PendingStore
from ..model.pipeline import Pipeline
from ..model.turns import Turns
from ..streams.rows import EncodedBatch, is_labelled
from ..support import Array, require, share, within
from .alarms import Alarm, Alarms
from .curve import Curve
from .evaluator import Evaluator
from .frozen_test import FrozenTest
from .tested_rows import Tested


class _Given(NamedTuple):
    """What some rows were answered. Those that had fewer classes are filled up with zeros."""

    outputs: Array  # (rows, members, outputs of one)
    predictions: Array  # float64 (rows, columns)
    widths: Array  # int64 (rows, 2): of the two, at the time


def _by_member(outputs: Array) -> Array:
    """A copy of (rows, members, outputs of one) with the members first."""
    found = np.empty((outputs.shape[1], len(outputs), outputs.shape[2]), outputs.dtype)

    def copy(members: range) -> None:
        for member in members:
            found[member] = outputs[:, member]

    share(copy, len(found), found.size)
    return found


class Prequential:
    """Measures what a pipeline predicts as it goes, with a learning curve and alarms.

    With late labels a row is measured when it is learned, by the answers that it was given.
    """

    def __init__(
        self,
        model: Pipeline,
        evaluator: Evaluator,
        tested: Tested | None = None,
        state: dict[str, Any] | None = None,
        on_alarm: Callable[[Alarm], None] = lambda alarm: None,
    ) -> None:
        """`state` is that of a checkpoint. Raise ValueError if it is unsound."""
        self._model, self.evaluator, self._tested = model, evaluator, tested
        self.frozen_test: FrozenTest | None = None
        self._pending, self._given = PendingStore(), backlog_of_arrays()
        # Rows that are learned with their numbers, and the oldest that is needed after them.
        self._unmeasured = collections.deque[tuple[Array, EncodedBatch, int]]()
        self._restarts = list[tuple[int, int]]()  # The first row that each affects, and its member.
        if state:
            evaluator.restore(state)
            model.ensemble.voting.choice = model_state.decode_choice(state.get("choice"))
        self.alarms = Alarms(evaluator.measure, evaluator.n_rows, on_alarm)
        if state and "alarms" in state:
            self.alarms.restore(state["alarms"], len(model.schema.attributes))
        settings, earlier = model.settings, state and state["curve"]
        self.curve = Curve(evaluator.measure, settings.curve_every, settings.curve, earlier)

    def take(self, batch: EncodedBatch, first: int = 0) -> None:
        """Rows whose labels come at once. The first has this number in the frozen test."""
        self.alarms.take_rows(self._model.schema, batch)

        def measure(predicted: Predicted) -> None:
            nonlocal first
            is_asked = is_labelled(predicted.labels)
            votes, labels = predicted.predictions, predicted.labels
            if not is_asked.all():
                votes, labels = votes.compress(is_asked, axis=0), labels[is_asked]
            if self._tested:
                self._tested.add(votes, labels)
            # A restart belongs to the window of the next asked row, the first that it affects.
            n_asked = np.cumsum(is_asked) if predicted.restarts else is_asked
            self._measure(predicted, [(int(n_asked[row]), x) for row, x in predicted.restarts])
            if self.frozen_test and labels.size:
                self.frozen_test.label(first + np.arange(labels.size), labels, votes)
            first += labels.size

        self._model.observe(batch, measure)

    def take_turns(self, ask: Asked, due: EncodedBatch, numbers: Array, oldest: int) -> None:
        """Rows whose labels come late. See `Turns`."""
        if numbers.size:
            self.alarms.take_rows(self._model.schema, due)
            self._unmeasured.append((numbers, due, oldest))
        elif not self._unmeasured:
            self._given.drop_before(oldest)
        pending = self._pending
        self._model.take_turns(
            Turns(ask, due, numbers, pending, pending.n_asked, oldest), self._keep
        )

    def _keep(self, predicted: Predicted) -> None:
        outputs, predictions, no_labels, restarts, _ = predicted
        self._restarts += [(self._given.end + n_before, member) for n_before, member in restarts]
        widths = np.tile([outputs.shape[2], predictions.shape[1]], (no_labels.size, 1))
        self._given.put(
            no_labels.size, _Given(outputs.swapaxes(0, 1), predictions, widths)._asdict()
        )
        if self._tested:
            self._tested.add(predictions, no_labels)
        while self._unmeasured and self._unmeasured[0][0].max() < self._given.end:
            numbers, due, oldest = self._unmeasured.popleft()
            self._given.drop_before(oldest)
            is_new = numbers >= self._given.start  # A checkpoint of format 3 has measured its rows.
            if is_new.any():
                self._measure_late(
                    numbers[is_new], due if is_new.all() else due.take(np.flatnonzero(is_new))
                )

    def _measure_late(self, numbers: Array, due: EncodedBatch) -> None:
        labels = due.labels
        given = _Given(**arrays_of(self._given, numbers, 0))
        if self._tested:
            self._tested.add_labels(self._given.end - numbers, labels)
        changes = np.flatnonzero((given.widths[1:] != given.widths[:-1]).any(axis=1)) + 1
        for start, stop in itertools.pairwise([0, *changes.tolist(), numbers.size]):
            rows, (n_outputs, n_columns) = slice(start, stop), given.widths[start]
            outputs = _by_member(given.outputs[rows, :, :n_outputs])
            predictions = given.predictions[rows, :n_columns].copy()
            latest = np.maximum.accumulate(numbers[rows])
            restarts = [
                (int(latest.searchsorted(at)), x) for at, x in self._restarts if at <= latest[-1]
            ]
            self._restarts = self._restarts[len(restarts) :]
            self._measure(
                Predicted(outputs, predictions, labels[rows], [], due.take(rows)), restarts
            )
            if self.frozen_test:
                self.frozen_test.label(numbers[rows], labels[rows], predictions)

    def _measure(self, predicted: Predicted, restarts: list[tuple[int, int]]) -> None:
        outcomes = self.evaluator.add(predicted)
        self.curve.add(outcomes, restarts)
        self.alarms.take_errors(self.evaluator.errors_of(predicted, outcomes))

    def state(self, start: int | None) -> dict[str, Any]:
        """With the contexts and answers of the waiting rows from `start` on, if any are kept."""
        self._model.ensemble.pool.drain()
        own: dict[str, Any] = {"curve": self.curve.state(), "alarms": self.alarms.state()}
        own["choice"] = codec.encode(self._model.ensemble.voting.choice)
        if start is not None and start < self._given.end:
            own |= self.waiting(start, self._given.end) | {"restarts": self._restarts}
        return self.evaluator.state() | own

    def waiting(self, start: int, stop: int) -> dict[str, Any]:
        """The contexts and answers of these rows."""
        self._model.ensemble.pool.drain()
        given = arrays_of(self._given, np.arange(max(start, self._given.start), stop), 0)
        return self._pending.state(start, stop) | {"answers": codec.encode(_Given(**given))}

    def restore_waiting(self, state: dict[str, Any], start: int, end: int) -> None:
        """These rows wait, after any that do already. Raise ValueError if they are unsound."""
        model = self._model
        self._pending = self._pending if self._pending.n_asked == start else PendingStore(start)
        self._pending.restore(state, end - start, model.schema, model.ensemble.voting.combiner)
        outputs = np.zeros((0, model.settings.trees, 0), model.learner.output_dtype)
        none = _Given(outputs, np.zeros((0, 0)), np.zeros((0, 2), np.int64))
        given, what = codec.decode(state.get("answers", {}), none), "the pending predictions"
        n_rows, widths = len(given.widths), [given.outputs.shape[2], given.predictions.shape[1]]
        require(given.outputs.shape[:2] == (n_rows, model.settings.trees), what)
        require(
            len(given.predictions) == n_rows <= end - start and given.widths.shape[1] == 2, what
        )
        require(
            within(given.widths, 0, np.array(widths)) and widths[0] <= model.learner.n_outputs, what
        )
        require(model.schema.has_numeric_target or widths[1] <= model.layout.n_classes, what)
        if self._given.end != end - n_rows:
            self._given = backlog_of_arrays(end - n_rows)
        self._given.put(n_rows, given._asdict())
        self._restarts = [(int(at), int(x)) for at, x in state.get("restarts", [])]

    def close(self) -> None:
        self.curve.close()
        self._pending.close()
        self._given.close()
