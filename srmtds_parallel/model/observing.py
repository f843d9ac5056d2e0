"""`Model.observe` and `Model.label`: reading their arguments, answering and learning."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import InputError
from ..notices import Notices
from ..streams.columns import RawBatch, kept_cells
from ..streams.columns.converting import Tolerance
from ..streams.frames import Matching, NamedLabels, column_of, read_labels
from ..streams.rows import EncodedBatch, is_labelled
from ..support import Array, plural
from ..support.signals import DeferredSignals
from .events import Events, hashes_of
from .frozen import NOTICES
from .history.calls import Call, Rows
from .local import ROWS_BETWEEN_SIGNALS, LocalModel


def observe_without_ids(model: LocalModel, X: Any, as_numbers: bool) -> Array:
    """Answer rows that enter the history, and will get no labels."""
    with model.busy():
        batch, rows = (frozen := model.frozen()).read_events(X, Matching.ALL_NAMES)
        _check_entities(model, rows)
        with DeferredSignals():
            found = frozen.answers(batch._replace(history=model.track(Call(rows))))
        return found if as_numbers else frozen.decision_rule(found)


def _check_entities(model: LocalModel, rows: Rows) -> None:
    if model.tracker:
        model.tracker.check(rows, model.plan, "entity")


def observe(model: LocalModel, X: Any, ids: Any, as_numbers: bool) -> Array:
    """Answer rows, and let those with new ids wait. See `FrozenModel.predict` for `as_numbers`."""
    with model.busy():
        cells = model.reader(Matching.ALL_NAMES).cells(X)
        batch = model.frozen().read(cells, Matching.ALL_NAMES)  # Bad rows are refused here.
        hashes = hashes_of(column_of(ids, cells.n_rows, "ids", "id"))
        events = model.events()
        events.check_time(cells, model.plan)
        _check_entities(model, cells)
        answers, n_learned = list[tuple[Array, Array]](), model.n_rows
        try:
            for start in range(0, cells.n_rows, ROWS_BETWEEN_SIGNALS):
                rows = np.arange(start, min(start + ROWS_BETWEEN_SIGNALS, cells.n_rows))
                with DeferredSignals():
                    known = batch if rows.size == cells.n_rows else None
                    answers += _observed(model, events, cells, rows, hashes, known, as_numbers)
        except BaseException as error:
            if n_taken := sum(rows.size for rows, _ in answers):
                error.add_note(f"The first {n_taken:,} rows of this call wait for their labels.")
            raise
        events.join.warn_of_gap(model.once)
        if model.n_rows > n_learned:  # Rows have had the default.
            _warn_of_labels(model, events)
        return _in_order(answers or [(hashes, _answer(model, batch, as_numbers)[0])])


def _observed(
    model: LocalModel,
    events: Events,
    cells: RawBatch,
    rows: Array,
    ids: Array,
    batch: EncodedBatch | None,
    as_numbers: bool,
) -> list[tuple[Array, Array]]:
    """Some rows' places with their answers. `batch` has them all, if they have just been read."""

    def answer(places: Array, are_events: bool = True) -> list[bytes]:
        own = batch if batch and places.size == rows.size and model.n_rows == n_rows else None
        part = cells if places.size == cells.n_rows else kept_cells.rows_at(cells, places)
        own = own or model.frozen().read(part, Matching.ANY_NAMES, Tolerance.ANY)
        if tracker := model.tracker:
            features = (
                model.track(Call(part))
                if are_events
                else tracker.ask(part, model.plan, Notices(), refuses=False)
            )
            own = own._replace(history=features)
        found, contexts = _answer(model, own, as_numbers)
        answers.append((places, found))
        return contexts

    answers = list[tuple[Array, Array]]()
    n_rows = model.n_rows
    new = rows[events.new_rows(ids[rows])]
    if new.size < rows.size:
        answer(np.setdiff1d(rows, new), are_events=False)
        model.once.warn("rows whose ids had come before were answered, and do not wait again")
    for turn in (
        events.observe(kept_cells.rows_at(cells, new), ids[new], model.plan) if new.size else ()
    ):
        if isinstance(turn, slice):
            events.answer(answer(new[turn]))
        else:
            _learn(model, events, [turn])
    return answers


def _answer(model: LocalModel, batch: EncodedBatch, as_numbers: bool) -> tuple[Array, list[bytes]]:
    frozen = model.frozen(keeps_context=True)
    context = frozen.context_of(batch)
    found = context.predictions if as_numbers else frozen.decision_rule(context.predictions)
    return found, frozen.packed(context, batch)


def _in_order(answers: list[tuple[Array, Array]]) -> Array:
    """A class that came during the call had no probability before."""
    if len(answers) == 1:
        return answers[0][1]
    places, parts = zip(*answers, strict=True)
    if parts[0].ndim == 2:
        width = max(part.shape[1] for part in parts)
        parts = tuple(np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts)
    is_alike = len({part.dtype.kind for part in parts}) == 1
    joined: Array = np.concatenate(parts, dtype=None if is_alike else object)
    return joined[np.concatenate(places).argsort()]


def label(model: LocalModel, ids: Any, y: Any) -> None:
    with model.busy():
        hashes = hashes_of(column_of(ids, None, "ids", "id"))
        if len((values := column_of(y, None)).column) != hashes.size:
            raise InputError(f"y must have one label for each of the {plural(hashes.size, 'id')}")
        plan = model.plan
        plan = plan.with_target_sign(values.column) if plan.target_reader.is_numeric else plan
        labels, events = read_labels(values, plan), model.events()
        if n_missing := int(np.count_nonzero(~is_labelled(labels.values))):
            NOTICES.warn(f"skipped {plural(n_missing, 'id')} without a label")
        with DeferredSignals():
            _learn(model, events, events.label(hashes, labels), getattr(y, "name", None))
            if n_missing < hashes.size:  # Only now, since the labels may have been refused.
                model.note_label()
        _warn_of_labels(model, events)


def _warn_of_labels(model: LocalModel, events: Events) -> None:
    if (problem := events.join.problem()) and not model.has_problem:
        NOTICES.warn(re.sub(r"--label-(\w+)", r"label_\1", problem))
    model.has_problem = problem is not None


def _learn(
    model: LocalModel, events: Events, every: Iterable[Call | Array], name: Any = None
) -> None:
    for due in every:
        if isinstance(due, Call):
            model.track(due)
            continue
        cells, labels, contexts, upcoming = events.rows(due, model.first_rows)
        named = NamedLabels.of(labels, name)
        try:
            model.learn_table(cells, named, None, Matching.ANY_NAMES, False, contexts, upcoming)
        except InputError as error:  # They were accepted, though together they are past a limit.
            if due.size > 1:
                _learn(model, events, np.array_split(due, 2), name)
            else:
                model.once.warn(f"a row that had waited could not be learned: {error}")
