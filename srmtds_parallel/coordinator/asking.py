"""A source's rows as questions to a history: in `predict`, `evaluate` and `--test`."""

import contextlib
import copy
import dataclasses
import itertools
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np

from ..model.history.events import Events
from ..model.history.history import History
from ..model.history.questions import N_JUDGED, Questions, need_sorting
from ..model.history.series.history import SeriesHistory
from ..model.history.tracker import Tracker
from ..notices import Notices
from ..streams.columns.targets import Labels
from ..streams.rows import ParsedBatch
from ..streams.rows.spool import Spool, writing_temporarily
from ..streams.source import Source

_SORTED_AT_ONCE = 2**16


def with_answers(
    batches: Iterator[ParsedBatch], tracker: Tracker | None, source: Source, notices: Notices
) -> Iterator[ParsedBatch]:
    """The rows with their features. Files may be in any order; a pipe cannot be waited for."""
    if not (history := tracker.history if tracker else None):
        yield from batches
        return
    if isinstance(history, SeriesHistory):
        yield from _of_series(batches, history, source, notices)
        return
    first, questions, columns = list[ParsedBatch](), Questions(history), history.recipe.columns
    for parsed in () if source.live else batches:
        first += [parsed] if len(parsed) else []
        if sum(map(len, first)) >= N_JUDGED:
            break
    every = itertools.chain(first, batches)
    if first and need_sorting(np.concatenate([Events.of(x, columns).times for x in first])):
        answered = _in_order_of_time(every, history, questions)
    else:
        answered = (
            dataclasses.replace(x, history=questions.features(Events.of(x, columns)))
            if len(x)
            else x
            for x in every
        )
    given = set[str]()
    for parsed in answered:
        for warning in sorted(set(questions.warnings()) - given):
            given.add(warning)
            notices.warn(f"some rows of {source.name} {warning}")
        yield parsed


def _of_series(
    batches: Iterator[ParsedBatch], history: SeriesHistory, source: Source, notices: Notices
) -> Iterator[ParsedBatch]:
    for parsed in batches:
        columns, warnings = history.ask(Events.of(parsed, history.recipe.columns))
        for warning in warnings:
            notices.warn(f"some rows of {source.name} {warning}")
        yield dataclasses.replace(parsed, history=columns)


def rolled_forward(batches: Iterable[ParsedBatch], history: SeriesHistory) -> Iterator[ParsedBatch]:
    """Labelled rows, each of which knows those that are a horizon earlier. The model is frozen."""
    history = copy.deepcopy(history)
    for parsed in batches:
        if len(parsed):
            columns = history.learn(
                Events.of(parsed, history.recipe.columns), Labels(parsed.labels)
            )
            parsed = dataclasses.replace(parsed, history=columns)
        yield parsed


def _in_order_of_time(
    batches: Iterator[ParsedBatch], history: History, questions: Questions
) -> Iterator[ParsedBatch]:
    """The rows keep their order. Meanwhile they and their features are on disk."""
    with contextlib.closing(Spool()) as spool, tempfile.TemporaryFile() as file:
        parts, faults = [], []
        for parsed in filter(len, batches):
            spool.write(parsed)
            parts.append(Events.of(parsed, history.recipe.columns))
            faults.append((parsed.bad, parsed.fault))
            yield parsed[:0]  # So that the caller can show progress, and stop.
        events, n_features = Events.joined(parts), history.recipe.formulas.features.size
        del parts
        order = events.times.argsort(kind="stable")
        with writing_temporarily("features"):
            for start in range(0, order.size, _SORTED_AT_ONCE):
                rows = order[start : start + _SORTED_AT_ONCE]
                file.write(questions.features(events.take(rows)).data)
                yield parsed[:0]
            file.flush()
        features = np.memmap(file, np.float32, "r", shape=(order.size, n_features))
        places, start = order.argsort(), 0
        for parsed, (bad, fault) in zip(spool.batches(), faults, strict=True):
            own = np.array(features[places[start : (start := start + len(parsed))]])
            yield dataclasses.replace(parsed, history=own, bad=bad, fault=fault)
