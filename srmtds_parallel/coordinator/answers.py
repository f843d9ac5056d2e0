"""`--predictions kafka://...`: a run's answers, each written to a topic when it is given.

A write returns once the brokers have its messages, and a checkpoint waits for all answers so far.
So after a kill, the rows since the checkpoint are answered again, and none is left out.
"""

import contextlib
import dataclasses
from collections.abc import Callable

import pyarrow as pa

from ..errors import InputError
from ..evaluation.tested_rows import Columns, Tested
from ..settings import Settings
from ..streams.columns import Column
from ..streams.kafka.producing import Sink, keys_of
from ..streams.output.tables import names_beside
from ..streams.output.text_tables import JsonWriter
from ..streams.rows import ParsedBatch, is_labelled, joining
from ..streams.source import Source
from ..support import Array, KnownNames
from .row_counts import Batches

_KEY = "\0key"  # A kept column, which no input can have.


class AnswerTopic:
    """It stands in for `TestedRows`."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._path, self._id = settings, str(settings.predictions), settings.id
        self._sink = Sink(self._path, settings.kafka_config)
        self._kept = dict[str, Column]()  # Of the rows that have yet to be answered.
        self._answered: tuple[Array, Array] | None = None
        # `Evaluator.write_tested`, which knows the task's columns, and calls `write` with them.
        self.write_tested: Callable[[str, Tested], None] = lambda path, tested: None

    def keyed(self, batches: Batches, source: Source) -> Batches:
        """The source's batches, with their messages' keys among the kept columns."""
        n_rows = 0
        with contextlib.closing(batches):
            for parsed in batches:
                if len(parsed):
                    messages = source.topic.position.peek(len(parsed)) if source.topic else []
                    name = self._id and KnownNames(parsed.kept).find(self._id)
                    ids = parsed.kept[name] if name else None
                    keys = pa.array(keys_of(len(parsed), ids, messages, n_rows), pa.binary())
                    parsed = dataclasses.replace(parsed, kept={**parsed.kept, _KEY: keys})
                n_rows += len(parsed)
                if (at := self._first_unusable(parsed)) is not None:
                    yield parsed[:at]
                    raise InputError(
                        f"{source.name}: a row has no label or no weight, and would get no answer. "
                        "Pass --labels if the labels come apart, use `predict` only to answer, or "
                        "pass over such rows with --on-bad-rows skip"
                    )
                yield parsed

    def _first_unusable(self, parsed: ParsedBatch) -> int | None:
        if self._settings.on_bad_rows == "skip" or not len(parsed):
            return None
        is_usable = is_labelled(parsed.labels) | self._settings.joins_labels
        is_usable &= True if parsed.weights is None else parsed.weights > 0
        return None if is_usable.all() else int(is_usable.argmin())

    def add_keys(self, parsed: ParsedBatch) -> None:
        n_old, n_new, old = len(self._kept.get(_KEY, ())), len(parsed), self._kept
        self._kept = (
            {
                name: joining.joined_cells(
                    [old.get(name, pa.nulls(n_old)), parsed.kept.get(name, pa.nulls(n_new))]
                )
                for name in {**old, **parsed.kept}
            }
            if n_old
            else dict(parsed.kept)
        )

    def add(self, votes: Array, labels: Array) -> None:
        if labels.size:
            self._answered = votes, labels
            self.write_tested(self._path, self)

    def add_labels(self, ages: Array, labels: Array) -> None:
        """An answer goes out before its label is known."""

    def write(self, path: str, names: list[str], is_numeric: bool, columns: Columns) -> None:
        """Send the latest answers, without the task's first column, which is the label."""
        assert self._answered is not None
        n = self._answered[1].size
        kept = {name: column[:n] for name, column in self._kept.items()}
        self._kept = {name: column[n:] for name, column in self._kept.items()}
        self._sink.keys = kept.pop(_KEY).to_pylist()
        writer = JsonWriter(self._sink, names_beside(path, list(kept), names[1:]), is_array=False)
        writer.write([*kept.values(), *columns(*self._answered)[1:]])
