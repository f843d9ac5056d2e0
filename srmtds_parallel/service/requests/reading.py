"""A request's rows and labels as a batch. Values mean what they do in a file of JSON Lines."""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ...errors import InputError
from ...notices import Notices
from ...settings import Settings
from ...streams.columns import IGNORED, NOMINAL, NUMERIC, Plan, RawBatch, kept_cells
from ...streams.columns.arrays import is_flat_list
from ...streams.columns.converting import Tolerance, convert
from ...streams.columns.naming import words_in
from ...streams.columns.nesting import Nesting, parents
from ...streams.columns.objects import cells_of_values, columns_of_rows, is_nested, values_of
from ...streams.columns.planning import KIND_SETTINGS, with_late_columns
from ...streams.columns.targets import Labels
from ...streams.first_rows import FirstRows
from ...streams.frames import plan_for_frames
from ...streams.known_rows import KnownRows
from ...streams.rows import TEXT, EncodedBatch, ParsedBatch, Schema, is_labelled
from ...streams.rows.limits import check_width
from ...support import Array, KnownNames, key, likeliest, listing, quoted
from ..refusal import BadRow, Refusal, too_large
from ..settings import MAX_CATEGORY_LENGTH, MAX_CELLS, MAX_NAME_LENGTH
from .bodies import Row, check_labels
from .misspelling import Lacking, meanings_of

_WHOLE = "the request as a whole"
_MOST_NAMED = 5  # Unknown columns in one answer.


def stated_kinds(schema: Schema, settings: Settings) -> dict[str, str]:
    """The kinds that the settings give to columns, which the model may have yet to meet."""
    target = schema.target or str(settings.target).strip()
    known, named = KnownNames([*schema.columns, *schema.header.stated, target]), {target: IGNORED}
    for flag, kind in KIND_SETTINGS.items():
        for item in getattr(settings.with_id_ignored(), flag):
            for word in [item] if known.find(item) else filter(str.strip, item.split(",")):
                [name] = known.learn([word])
                if name != target and named.setdefault(name, kind) != kind:
                    raise InputError(f"column {quoted(name)} is both {named[name]} and {kind}")
    series = () if schema.attributes else filter(str.strip, words_in(settings.series))
    words = (word for word in series if "," not in word or known.find(word))
    return {known.learn([word])[0]: NOMINAL for word in words} | named


def first_plan(schema: Schema, settings: Settings) -> Plan:
    """A model's own, with the `stated_kinds`. The model has no other kind for any of those."""
    plan, named = plan_for_frames(schema, settings, {}), stated_kinds(schema, settings)
    target = schema.target or str(settings.target).strip()
    stated = plan.stated | named
    # A column that has had values keeps the convention that they showed, even if that is none.
    learned = [a.name for a in schema.attributes if a.kind == NUMERIC == named.get(a.name)]
    plain = dict.fromkeys(set(learned).difference(plan.stated), "")
    kinds, conventions = plan.kinds | named, plain | plan.conventions
    return dataclasses.replace(
        plan, target=target, kinds=kinds, stated=stated, conventions=conventions
    )


class Entry(NamedTuple):
    """The labelled rows of one request, as the log holds them."""

    rows: list[Row]
    labels: list[Any]
    contexts: list[bytes | None]  # Packed; None for a row that was never predicted.
    room: int  # For new columns.
    upcoming: Sequence[Row] = ()  # See `FirstRows.review`.


class Read(NamedTuple):
    """Labelled rows, and the reader for those after them."""

    batch: EncodedBatch
    reader: "Reader"
    # The earlier rows and their contexts, if a kind has changed. Then the model starts afresh.
    again: tuple[EncodedBatch, list[bytes | None]] | None = None


class Reader:
    """Reads rows for one thread at a time. Its schema and plan never change, so may be shared."""

    def __init__(
        self, schema: Schema, plan: Plan, settings: Settings, first_rows: FirstRows | None
    ) -> None:
        self.schema, self.plan, self._settings = schema, plan, settings
        self.first_rows = first_rows
        self._nesting = Nesting.of(settings.ignore, schema)
        self._known = KnownRows(schema, plan, self._nesting)

    def is_target(self, name: str) -> bool:
        """Whether a name spells the target, and is no input, as `Y` may be beside `y`."""
        target = self.plan.target
        if key(name) != key(target):
            return False
        return name == target or self.plan.known.find(name) in (None, target)

    def labels_in(self, rows: list[Row]) -> list[Any]:
        """Each row's own value for the target."""
        target, labels = self.plan.target, []
        for number, row in enumerate(rows):
            if target in row:
                labels.append(row[target])
            elif own := [x for name, x in self._flat(row, number).items() if self.is_target(name)]:
                labels.append(own[0])
            else:
                raise BadRow(number, f"it lacks {quoted(target)}, and there are no 'labels'")
        check_labels(labels)
        return labels

    def cells(self, rows: list[Row]) -> RawBatch:
        """Rows that were accepted earlier, as they are."""
        return self._cells(rows, None, False)

    def accepted_cells(self, rows: list[Row]) -> RawBatch:
        """As `cells`, for rows of several requests, which may have too many keys between them."""
        with contextlib.suppress(*(InputError, Refusal) if rows[1:] else ()):
            return self.cells(rows)
        return kept_cells.merged([self.cells([row]) for row in rows])

    def read_labels(self, labels: list[Any]) -> Labels:
        """Labels that may have to wait for their turn, and cannot be refused then."""
        plan, values = self.plan, values_of(labels)
        plan = plan.with_target_sign(values.column) if plan.target_reader.is_numeric else plan
        read = plan.target_reader.read(values.column, plan.notation_of(plan.target), values.mixed)
        if read.bad is not None:
            what = f"must be {plan.target_reader.expected}, but here is {read.first_bad}"
            raise BadRow(int(read.bad.argmax()), f"the target {quoted(plan.target)} {what}")
        _check_labelled(read.values, labels)
        return read

    def knows_labels(self, labels: list[Any]) -> bool:
        plan = self.plan
        return plan.target_reader.read_known(labels, self.schema, plan.notation) is not None

    def knows(self, rows: list[Row]) -> bool:
        """Whether learning these rows, with labels that it knows, would leave it as it is."""
        return not self.first_rows and self._known.batch(rows, True) is not None

    def to_predict(self, rows: list[Row], notices: Notices, is_strict: bool = True) -> EncodedBatch:
        """Unless `is_strict`, a bad value is missing."""
        _check_size(len(rows), len(self.schema.attributes))
        if batch := self._known.batch(rows):
            return batch
        cells = self._cells(rows, None, True)
        self._report_unknown(cells, "is unknown to the model, and was not used", notices)
        plan = dataclasses.replace(self.plan, settles_dates=False, only_predicts=True)
        parsed = convert(cells, plan, notices)
        if parsed.fault and not is_strict:
            parsed = convert(cells, plan, notices, Tolerance.ANY)
        if parsed.fault and self.first_rows:  # With these rows, the column may have another kind.
            review = self.first_rows.review(cells, plan, Notices())
            if not convert(cells, review.plan, Notices()).fault:
                parsed = convert(cells, plan, notices, Tolerance.ANY)
        return self.schema.encode(_without_faults(parsed), notices)

    def to_learn(self, entry: Entry, is_strict: bool, notices: Notices) -> Read:
        """Read labelled rows.

        Rows that were accepted earlier cannot be corrected. Unless `is_strict`, a bad value is
        missing, and columns beyond the entry's room are left out. A bad label is always refused.
        """
        (rows, labels, contexts, room, upcoming), plan = entry, self.plan
        if is_strict:
            _check_size(len(rows), len(self.schema.attributes))
        known = plan.target_reader.read_known(labels, self.schema, plan.notation)
        if known is not None and not self.first_rows and (batch := self._known.batch(rows, True)):
            return Read(batch._replace(labels=known), self)
        cells = self._admitted(self._cells(rows, labels, is_strict), room, is_strict, notices)
        plan = self._with_first_columns(cells, notices)
        if plan.target_reader.is_numeric:
            plan = plan.with_target_sign(cells.columns[cells.names.index(plan.target)])
        ahead = self.cells(list(upcoming)) if upcoming else None
        review = self.first_rows and self.first_rows.review(cells, plan, notices, ahead)
        plan, cells = with_late_columns(review.plan if review else plan, cells, notices)
        tolerance = Tolerance.PLACEHOLDERS if is_strict else Tolerance.ANY
        parsed = _without_faults(convert(cells, plan, notices, tolerance))
        _check_labelled(parsed.labels, labels)
        schema, again = self.schema.copy(), None
        if review and review.is_overturned and review.first_rows.n_learned:
            earlier, their_contexts = review.first_rows.again(plan, self.schema, notices)
            again = (schema := Schema()).learn(earlier, notices), their_contexts
        plan = plan.after(parsed.date_orders, len(parsed))
        batch = schema.learn(dataclasses.replace(parsed, header=plan.header), notices)
        if not review and plan is self.plan and _sizes(schema) == _sizes(self.schema):
            return Read(batch, self)
        first_rows = review and review.first_rows.with_outcomes(batch.labels.tolist(), (), contexts)
        return Read(batch, Reader(schema, plan, self._settings, first_rows), again)

    def _cells(self, rows: list[Row], labels: list[Any] | None, is_strict: bool) -> RawBatch:
        """The rows as a raw batch. Only `labels` give the target; a row's own is dropped."""
        flat, target = list(map(self._flat, rows, range(len(rows)))), self.plan.target
        _check_size(len(rows), len(set().union(*flat)))
        for number, row in enumerate(flat if is_strict else ()):
            self._check_lengths(row, number)
        known, as_they_are = self.plan.known, Nesting(opens_any=False)
        found = columns_of_rows(_WHOLE, flat, as_they_are, known.as_list())[0]
        columns = dict(zip(known.match(list(found)), found.values(), strict=True))
        columns = {name: values for name, values in columns.items() if not self.is_target(name)}
        check_width(_WHOLE, len(columns) + 1)
        if labels is not None:
            columns[target] = values_of(labels)
        cells = cells_of_values(columns, len(rows), lambda row: "")
        if is_strict:
            self._check_nested(cells)
        return cells

    def _flat(self, row: Row, number: int) -> Row:
        """A row flattened, with sorted keys, so that their order cannot matter."""
        try:
            flat = self._nesting.flat_row(row) if dict in map(type, row.values()) else row
            check_width("it", len(flat))
        except InputError as error:
            raise BadRow(number, str(error)) from None
        return dict(sorted(flat.items()))

    def _check_lengths(self, row: Row, number: int) -> None:
        """The model would keep a name or a category for ever."""
        kinds = self.plan.kinds
        for name, value in row.items():
            if len(name) > MAX_NAME_LENGTH and name not in kinds:
                raise BadRow(
                    number, f"the name {quoted(name)} has over {MAX_NAME_LENGTH} characters"
                )
            is_long = type(value) is str and len(value) > MAX_CATEGORY_LENGTH
            if is_long and kinds.get(name) not in (TEXT, IGNORED):
                most = f"{MAX_CATEGORY_LENGTH:,} characters"
                raise BadRow(number, f"column {quoted(name)} has over {most}, and is not --text")

    def _check_nested(self, cells: RawBatch) -> None:
        """Refuse a list or an object in a column of single values."""
        used = {name for name, kind in self.plan.kinds.items() if kind != IGNORED}
        for name, column in zip(cells.names, cells.columns, strict=True):
            is_tags = self.plan.kinds.get(name) == TEXT and is_flat_list(column)
            cells_of_name = cells.mixed.get(name, []) if name in used and not is_tags else []
            if rows := [row for row, value in enumerate(cells_of_name) if is_nested(value)]:
                raise BadRow(rows[0], f"column {quoted(name)} cannot hold a list")
            if name not in self.plan.kinds and (outer := used.intersection(parents(name))):
                where = _first_row_with(cells, name)
                raise BadRow(where, f"column {quoted(min(outer))} cannot hold an object")

    def _report_unknown(self, cells: RawBatch, is_what: str, notices: Notices) -> None:
        named, more = _first_few(self._unknown(cells) if self.schema.attributes else [])
        lacking = _lacking_in(cells)
        for name in named:
            meant = likeliest(name, lacking(name, self._inputs()))
            hint = f". Did you mean {quoted(meant)}?" if meant else ""
            notices.warn(f"column {quoted(name)} {is_what}{hint}")
        if more:
            notices.warn(f"each of the columns {listing(more)} {is_what}")

    def _unknown(self, cells: RawBatch) -> list[str]:
        return [name for name, _ in self.plan.unsettled(cells) if name not in self.plan.kinds]

    def _inputs(self) -> list[str]:
        return [attribute.name for attribute in self.schema.attributes]

    def _without_misspelt(self, cells: RawBatch, room: int, notices: Notices) -> RawBatch:
        """The batch without misspelt columns, which the model would keep for ever."""
        if not (self.schema.attributes and (unknown := self._unknown(cells))):
            return cells
        meanings = meanings_of(unknown, self._inputs(), _lacking_in(cells), room)
        named, more = _first_few(list(meanings))
        for name in named:
            notices.warn(
                f"column {quoted(name)} looks like a misspelling of {quoted(meanings[name])}, and "
                "was left out. If it is a column of its own, name it in --numeric or --nominal"
            )
        if more:
            notices.warn(f"the columns {listing(more)} look misspelt too, and were left out")
        return kept_cells.without(cells, list(meanings))

    def _admitted(self, cells: RawBatch, room: int, is_strict: bool, notices: Notices) -> RawBatch:
        """The batch without misspelt columns, or any beyond `room`."""
        cells = self._without_misspelt(cells, max(room, 0), notices)
        if excess := self._unknown(cells)[max(room, 0) :]:
            limit = "past the limit on new columns (--max-new-columns)"
            if is_strict:
                row = _first_row_with(cells, excess[0])
                raise BadRow(row, f"column {quoted(excess[0])} is {limit}")
            notices.warn(f"{listing(excess)}: {limit}, and left out")
            cells = kept_cells.without(cells, excess)
        self._report_unknown(cells, "is new, and is learned from now on", notices)
        return cells

    def _with_first_columns(self, cells: RawBatch, notices: Notices) -> Plan:
        """A new model's table is that of its first rows."""
        plan = self.plan
        if plan.columns:
            return plan
        if absent := [name for name in plan.kinds if name not in cells.names]:
            notices.warn(f"flags name {listing(absent)}, which the first rows do not have")
        return dataclasses.replace(plan, columns=[*cells.names, *absent])


def _check_labelled(read: Array, labels: list[Any]) -> None:
    if (is_missing := ~is_labelled(read)).any():
        row = int(is_missing.argmax())
        raise BadRow(row, f"its label {labels[row]!r} stands for a missing value")


def _check_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_CELLS:
        raise too_large(
            f"{n_rows:,} rows of {n_columns:,} columns are over the limit of {MAX_CELLS:,} cells. "
            "Send fewer at once"
        )


def _first_few(names: list[str]) -> tuple[list[str], list[str]]:
    """Split names into those that get a warning each and the rest, which is never just one."""
    n = _MOST_NAMED if len(names) > _MOST_NAMED + 1 else len(names)
    return names[:n], names[n:]


def _without_faults(parsed: ParsedBatch) -> ParsedBatch:
    if parsed.fault:
        cause, remedies = parsed.fault.cause.removeprefix(": "), parsed.fault.remedies
        if flags := next((each for each in remedies if each.startswith("use --")), None):
            cause += f". If the column's kind is wrong, restart the service and {flags}"
        raise BadRow(int(parsed.good_rows().argmin()), cause)
    return parsed


def _lacking_in(cells: RawBatch) -> Lacking:
    columns = dict(zip(cells.names, cells.columns, strict=True))

    def lacking(name: str, others: list[str]) -> list[str]:
        row = _first_row_with(cells, name)
        return [x for x in others if x not in columns or not columns[x][row].is_valid]

    return lacking


def _first_row_with(cells: RawBatch, name: str) -> int:
    column = cells.columns[cells.names.index(name)]
    values: Iterable[Any] = cells.mixed.get(name) or column.to_pylist()
    return next((row for row, value in enumerate(values) if value is not None), 0)


def _sizes(schema: Schema) -> tuple[Any, ...]:
    return schema.header, len(schema.classes.names), schema.n_categories
