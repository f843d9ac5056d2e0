"""A model in the caller's own process: what `Model` and the adapters are built on.

No call breaks it. A refused one changes nothing, and an interrupted one keeps the first part of its
rows. It has no lock: each public object takes its own around every call.
"""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

import numpy as np

from .._declarations import LEARNER
from .._layer import InlineBackend
from .._names import plural
from .._signals import DeferredSignals
from .._types import Array
from .._values import CLASS, whole
from ..encoders import encoder
from ..errors import InputError, RunError
from ..notices import UnkeptNotices, to_log
from ..settings import DECLARATIONS, Settings
from ..streams.columns.plan import Plan
from ..streams.columns.planning import KIND_SETTINGS
from ..streams.frames import FrameReader, Matching, plan_for_frames
from ..streams.rows.batch import Batch
from ..streams.rows.block import NO_LABEL, Block
from ..streams.rows.schema import Schema
from . import ensemble, explaining, file, inspection, state, warming
from .dict_rows import DictRows
from .explaining import Explainer, Explanations
from .few_rows import FewRows
from .positive import class_named
from .reference import Reference
from .voting import Wanted

# The model file's bytes, the threads, the settings of columns, and each column's kind.
Pickled = tuple[bytes, int, dict[str, Any], dict[str, str]]

_COLUMN_SETTINGS = ("target", *KIND_SETTINGS, "missing", "date_order", "positive")
_FEW_ROWS, _ROWS_BETWEEN_SIGNALS = 20, 16_000
_Result = TypeVar("_Result")
_NOTICES = UnkeptNotices(to_log)


def _checked_weights(given: Any, n_rows: int) -> Array:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        weights = np.ma.filled(given, 0) if np.ma.isMaskedArray(given) else given
        weights = np.asarray(weights, np.float64)
        if weights.shape in ((), (n_rows,)) and (np.isfinite(weights) & (weights >= 0)).all():
            return np.broadcast_to(weights, n_rows)
    raise InputError(f"sample_weight must be {n_rows:,} finite numbers, none negative")


def _as_array(classes: list[Any]) -> Array:
    kinds = set(map(type, classes))
    is_mixed = len(kinds) > 1 and kinds != {int, float}
    array = np.array(classes, object if is_mixed else None)
    # numpy rounds a long integer.
    return array if array.tolist() == classes else np.array(classes, object)


def _check_positive(settings: Settings, positive: Any) -> None:
    if settings.is_regression and positive is not None:
        raise InputError("positive names a class, and regression has none")


class LocalModel:
    def __init__(
        self,
        settings: Settings,
        threads: int,
        start: state.ModelState | None = None,
        kinds: Mapping[str, str] = {},
    ) -> None:
        try:
            self._threads = whole(1).parse(threads)
        except (ValueError, TypeError):
            raise InputError(f"threads must be a whole number from 1, not {threads!r}") from None
        self._settings, schema = settings, start.schema if start else Schema()
        self._backend = InlineBackend(min(self._threads, settings.trees))
        in_parts = dataclasses.replace(settings, batch_size=_ROWS_BETWEEN_SIGNALS)
        self._ensemble = ensemble.Ensemble(in_parts, schema, self._backend, _NOTICES, start)
        self._plan = plan_for_frames(schema, settings, kinds)
        self._is_busy = False
        self._kernels_loaded: set[bool] = set()
        # What makes small calls fast. Whichever is there is up to date.
        self.dict_rows: DictRows | None = None
        self._few_rows: FewRows | None = None
        self._class_array: Array | None = None
        self._usual_votes = [self._ensemble.wanted(is_live) for is_live in (False, True)]

    @classmethod
    def new(cls, threads: int, settings: Mapping[str, Any]) -> Self:
        checked = Settings.of(settings)
        _check_positive(checked, checked.positive)
        for name in checked.given | settings.keys() & DECLARATIONS.keys():
            if DECLARATIONS[name].group != LEARNER and name not in _COLUMN_SETTINGS:
                raise InputError(f"{name} is a setting of run(), not of Model")
        return cls(checked, threads)

    def pickled(self) -> Pickled:
        columns = self._settings.as_dict(*_COLUMN_SETTINGS)
        return file.pack(self.body()), self._threads, columns, dict(self._plan.kinds)

    @classmethod
    def unpickled(cls, pickled: Pickled) -> Self:
        data, threads, columns, kinds = pickled
        start = state.decode(file.unpack(data, "the pickle"), "the pickle")
        return cls(Settings.of(start.settings.as_dict(LEARNER) | columns), threads, start, kinds)

    def __deepcopy__(self, memo: Any) -> Self:
        """River's `clone` copies an adapter's attributes one by one."""
        return self.unpickled(self.pickled())

    @property
    def n_rows(self) -> int:
        return self._ensemble.n_rows

    @property
    def is_regression(self) -> bool:
        return self._settings.is_regression

    @property
    def n_classes(self) -> int:
        return self._ensemble.layout.n_classes

    @property
    def inputs(self) -> list[str]:
        """The columns besides the target."""
        schema = self._ensemble.schema
        return [name for name in schema.columns if name != schema.target]

    @property
    def attributes(self) -> list[str]:
        return self._ensemble.schema.attribute_names

    @property
    def classes(self) -> list[Any]:
        """In order of first appearance, each as it was first given."""
        return [] if self.is_regression else self._ensemble.schema.labels[: self.n_classes]

    def snapshot(self) -> state.ModelState:
        with DeferredSignals():
            if self.dict_rows:  # A signal handler may be saving in the middle of a row.
                self.dict_rows.finish()
            return self._ensemble.snapshot()[0]

    def body(self, changed: Callable[[Schema], Schema] = lambda same: same) -> file.Body:
        """With the `changed` schema."""
        with DeferredSignals():
            model = self.snapshot()
            return state.encode(model._replace(schema=changed(model.schema)))

    def save(
        self, path: str | os.PathLike[str], changed: Callable[[Schema], Schema] = lambda same: same
    ) -> None:
        file.check_writable(os.fsdecode(path))
        body = self.body(changed)
        with file.replacing(os.fsdecode(path)) as out:
            file.write(out, body)

    def importance(self) -> dict[str, float]:
        return inspection.importance(self.snapshot())

    def refuse_if_busy(self) -> None:
        """Locks keep other threads out, but a signal handler runs in the middle of a call."""
        if self._is_busy or (self.dict_rows and self.dict_rows.is_in_use):
            raise RunError("a model cannot learn from within another of its calls")

    def predict_proba(
        self, X: Any, matching: Matching = Matching.ALL_NAMES, is_live: bool = False
    ) -> Array:
        if self.is_regression:
            raise InputError("a model for regression has no probabilities; see predict_interval")
        return self._votes(X, matching, self._usual_votes[is_live])

    def predict_classes(self, X: Any) -> Array:
        """None before any learning."""
        probabilities = self.predict_proba(X)
        if not probabilities.shape[1]:
            return np.full(len(probabilities), None)
        if self._class_array is None or self._class_array.size != probabilities.shape[1]:
            self._class_array = _as_array(self.classes)
        labels: Array = self._class_array[probabilities.argmax(1)]
        return labels

    def predict_numbers(
        self,
        X: Any,
        matching: Matching = Matching.ALL_NAMES,
        is_live: bool = False,
        level: float | None = None,
    ) -> Array:
        """(rows, 1), or with a `level` also the two bounds. All are NaN before any learning."""
        if not self.is_regression:
            raise InputError("an interval needs a model for regression; see predict_proba")
        wanted = self._usual_votes[is_live]
        if level is not None:
            wanted = wanted._replace(level=DECLARATIONS["interval"].parse(level))
        return self._votes(X, matching, wanted)

    def _votes(self, X: Any, matching: Matching, wanted: Wanted) -> Array:
        if type(X) is dict and self._few_rows:
            vote = self._quickly(FewRows.vote_on_plain_row, X, wanted)
            if vote is not None:
                return vote
        batch, trained = self._batch_to_predict(X, matching), self._ensemble
        n_rows = batch.labels.size
        if not n_rows or not self.n_classes:
            if self.is_regression:
                return np.full((n_rows, 1 if wanted.level is None else 3), np.nan)
            return np.zeros((n_rows, self.n_classes))
        trained.warn_of_vote(wanted, is_frozen=n_rows > _FEW_ROWS)
        # `DictRows` changes the members without a word, and so would leave a recording behind.
        if n_rows == 1 and trained.is_whole and not self.dict_rows:
            self._load_kernels(self._plan, learns=False)
            if (vote := self._quickly(FewRows.vote, batch, wanted)) is not None:
                return vote
        with self._answering() as pause:
            return trained.votes(batch, pause=pause, wanted=wanted)

    def _batch_to_predict(self, X: Any, matching: Matching) -> Batch:
        rows = [X] if type(X) is dict else X
        are_dicts = type(rows) is list and rows and type(rows[0]) is dict
        batch: Batch | None = (
            self._quickly(lambda few: few.known.batch(rows)) if are_dicts else None
        )
        return batch or self._ensemble.schema.encode(self._reader(matching).to_predict(X), _NOTICES)

    def _quickly(self, call: Callable[..., _Result], *arguments: Any) -> _Result | None:
        """Call it with the `FewRows`. Signals do not wait, so a handler's own call gets None."""
        if self._is_busy:
            return None
        try:
            self._is_busy = True
            self._few_rows = self._few_rows or FewRows(self._ensemble, self._backend, self._plan)
            return call(self._few_rows, *arguments)
        finally:
            self._is_busy = False

    def explain(self, X: Any, positive: Any = None) -> Explanations:
        """A `positive` class replaces the model's own."""
        trained = self._ensemble
        _check_positive(self._settings, positive)
        block = self._reader(Matching.ALL_NAMES).to_predict(X)
        if not self.n_classes:
            raise InputError("this model has not learned any rows, so it has nothing to explain")
        name = self._settings.positive if positive is None else CLASS.parse(positive)
        code, batch = class_named(name, trained.schema), trained.schema.encode(block, _NOTICES)
        explaining.warm_up()
        with self._answering() as pause:
            return Explainer(trained, "this model", pause).explain(batch, code)

    def reference(self) -> Reference | None:
        with self._answering():
            return self._ensemble.reference()

    @contextlib.contextmanager
    def _answering(self) -> Iterator[Callable[[], None]]:
        """Gives what to call wherever a signal may be handled."""
        self._load_kernels(self._plan, learns=False)
        with DeferredSignals() as signals:
            was_busy, self._is_busy = self._is_busy, True
            try:
                yield signals.deliver
            finally:
                self._is_busy = was_busy

    def learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        matching: Matching = Matching.ALL_NAMES,
        adds_note: bool = True,
    ) -> None:
        """With `adds_note`, an exception says how many of the rows were learned before it."""
        self.refuse_if_busy()
        try:
            self._is_busy = True
            self._learn_table(X, y, sample_weight, matching, adds_note)
        finally:
            self._is_busy = False

    def _learn_table(
        self, X: Any, y: Any, sample_weight: Any, matching: Matching, adds_note: bool
    ) -> None:
        block, plan = self._reader(matching).to_learn(X, y)
        is_usable = block.labels != NO_LABEL
        n_unlabelled = len(block) - int(np.count_nonzero(is_usable))
        if sample_weight is not None:
            weights = _checked_weights(sample_weight, len(block))
            block, is_usable = (
                dataclasses.replace(block, weights=weights),
                is_usable & (weights > 0),
            )
        if n_unlabelled:
            _NOTICES.warn(f"skipped {plural(n_unlabelled, 'row')} without a label")
        n_before, screen = self.n_rows, self._ensemble.encoder.screen
        n_wild = screen.n_wild
        try:
            self._learn_block(block.where(is_usable), plan.after(block.date_orders, len(block)))
        except BaseException as error:
            if n_learned := self.n_rows - n_before:
                n_first = int(np.flatnonzero(is_usable)[n_learned - 1]) + 1
                self._plan = plan.after(block.date_orders, n_first)
                self._ensemble.schema.header = self._plan.header
                if adds_note:
                    error.add_note(
                        f"The model has learned the first {n_first:,} rows of this call."
                    )
            raise
        if warning := screen.warning(n_wild):
            _NOTICES.warn(warning)

    def _learn_block(self, block: Block, plan: Plan) -> None:
        if len(block):
            self._load_kernels(plan, learns=True)
        with DeferredSignals() as signals:
            if self.dict_rows:
                self.dict_rows.retire()
            schema, self.dict_rows, self._few_rows = self._ensemble.schema, None, None
            if not len(block):
                self._plan, schema.header = plan, plan.header
                return
            header = schema.header
            try:
                batch = schema.learn(block, _NOTICES)
                self._ensemble.check(batch)
            except BaseException:
                schema.header = header
                self._ensemble.forget_unlearned()
                raise
            self._plan = plan
            try:
                self._ensemble.learn(batch, pause=signals.deliver)
            except BaseException:
                self._ensemble.forget_unlearned()
                raise

    def _reader(self, matching: Matching) -> FrameReader:
        schema = self._ensemble.schema
        return FrameReader(schema, self._plan, self._settings, _NOTICES, matching)

    def _load_kernels(self, plan: Plan, learns: bool) -> None:
        """Before signals are held back, since a compilation is too long to wait for."""
        if learns not in self._kernels_loaded:
            is_quick = self._ensemble.learner.is_compiled()
            with DeferredSignals() if is_quick else contextlib.nullcontext():
                warming.warm_up_model(self._settings, learns)
            self._kernels_loaded.add(learns)
        if plan.header.event_kinds or not self._ensemble.encoder.is_plain(self._ensemble.schema):
            encoder.warm_up()

    def new_dict_rows(self) -> DictRows | None:
        """The fast way for one dict at a time, where the learner and the settings allow it."""
        settings, schema, trained = self._settings, self._ensemble.schema, self._ensemble
        if settings.class_weight or settings.missing or self._backend.n_workers > 1:
            return None
        if self._is_busy or trained.is_export or not trained.is_whole:
            return None
        if not 0 < trained.layout.n_attributes == len(schema.attributes):
            return None
        if not trained.encoder.is_plain(schema):
            return None
        try:
            self._is_busy, [job] = True, self._backend.jobs
            single = job.learner.single_row(job.members, trained.summary, trained.combiner)
            if single:
                self._few_rows = FewRows(trained, self._backend, self._plan)  # Without recordings.
                self.dict_rows = DictRows(single, self._few_rows.known)
        finally:
            self._is_busy = False
        return self.dict_rows
