"""The ingest: labelled rows become training batches that the model is sure to be able to learn.

The service and its worker each have one, and give it the same entries. The service's runs ahead,
so all that can refuse a row does so before it is logged.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...errors import InputError
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams.columns import Plan
from ...streams.columns.numbers import FEW_VALUES
from ...streams.first_rows import FirstRows
from ...streams.rows import EncodedBatch, Schema
from ...streams.rows.limits import MAX_COLUMNS
from ...streams.values import as_number
from ...support import Array, listing, quoted
from ...support.layer import InlineBackend
from ..refusal import BadRow
from ..settings import ServiceSettings
from .reading import Entry, Reader

_FOR_NUMBERS = "To predict a number, use --task regression, and a new --state if rows are learned"


class TrainingBatch(NamedTuple):
    batch: EncodedBatch
    contexts: list[bytes | None]
    schema: Schema  # With all that these rows bring, like the next two.
    plan: Plan
    first_rows: FirstRows | None
    again: tuple[EncodedBatch, list[bytes | None]] | None  # See `Read`.


class Sizes(NamedTuple):
    n_columns: int
    n_classes: int

    @staticmethod
    def of(schema: Schema, plan: Plan) -> "Sizes":
        """A column that is left out counts too, since its name is kept."""
        return Sizes(len({*plan.columns, *plan.kinds}), len(schema.classes.names))


class Ingest:
    """Turns labelled rows into training batches, for one thread at a time."""

    def __init__(
        self, reader: Reader, settings: Settings, limits: ServiceSettings, first: Sizes | None
    ) -> None:
        """`first` is what the model began with; None until it has a row."""
        self.reader, self._settings, self._limits = reader, settings, limits
        self.first = first
        self.room = self._room_after(reader)

    def _room_after(self, reader: Reader) -> int:
        n_columns = Sizes.of(reader.schema, reader.plan).n_columns
        room = MAX_COLUMNS + 1 - n_columns
        if self.first is None:
            return room
        return min(room, self.first.n_columns + self._limits.max_new_columns - n_columns)

    def prepare(
        self, entry: Entry, is_strict: bool, notices: Notices
    ) -> tuple[TrainingBatch, Reader]:
        """Read an entry, and change nothing. Pass the reader to `accept` once it is in the log."""
        batch, reader, again = self.reader.to_learn(entry, is_strict, notices)
        read = reader.schema, reader.plan, reader.first_rows, again
        return TrainingBatch(batch, entry.contexts, *read), reader

    def check_labels(
        self, labels: list[Any], codes: Array, names: list[str], n_known: int, notices: Notices
    ) -> None:
        """Refuse classes past a limit. `codes` are places in `names`, `n_known` of them old."""
        if len(names) == n_known:
            return
        if self._settings.leaves_task_open and not (self.first and self.first.n_classes):
            for row, label in enumerate(labels):
                if type(label) is float and not label.is_integer() and codes[row] >= n_known:
                    advice = f"{_FOR_NUMBERS}; if it is a class, with --task classification"
                    raise BadRow(row, f"its label {label} looks like a quantity. {advice}")
        most = (self.first.n_classes if self.first else 0) + self._limits.max_new_classes
        if (is_over := codes >= max(most, n_known)).any():
            row = int(is_over.argmax())
            hint = f". {_FOR_NUMBERS}" if type(labels[row]) in (int, float) else ""
            cause = f"is past the limit on new classes (--max-new-classes){hint}"
            raise BadRow(row, f"its label {quoted(str(labels[row]))} {cause}")
        if n_known > 1:
            added, known = names[n_known:], names[:n_known]
            notices.warn(f"{listing(added)}: new among the classes, beside {listing(known)}")
        has_many = n_known <= FEW_VALUES < len(names)
        if has_many and self._settings.leaves_task_open and None not in map(as_number, names):
            notices.warn(f"the labels are many numbers, and each is a class. {_FOR_NUMBERS}")

    def check(self, batch: TrainingBatch) -> None:
        """Refuse what is past a limit. An entry in the log stands, whatever the limits are now."""
        old, new = self.reader.schema, batch.schema
        has_new_classes = len(new.classes.names) > len(old.classes.names)
        has_grown = has_new_classes or len(new.attributes) > len(old.attributes) or batch.again
        trial = Pipeline(self._settings, new, InlineBackend(), Notices()) if has_grown else None
        if trial and not trial.surely_has_room():
            raise InputError("there are too many columns beside their categories; --ignore some")

    @contextlib.contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        before = self.reader, self.first, self.room
        try:
            yield
        except BaseException:
            self.reader, self.first, self.room = before
            raise

    def begin_again(
        self, schema: Schema, plan: Plan, first_rows: FirstRows | None, first: Sizes | None
    ) -> None:
        self.reader, self.first = Reader(schema, plan, self._settings, first_rows), first
        self.room = self._room_after(self.reader)

    def forget_first_rows(self) -> None:
        self.reader = Reader(self.reader.schema, self.reader.plan, self._settings, None)

    def accept(self, reader: Reader) -> None:
        if reader is not self.reader:
            self.first = self.first or Sizes(Sizes.of(reader.schema, reader.plan).n_columns, 0)
            self.reader, self.room = reader, self._room_after(reader)
