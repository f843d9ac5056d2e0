"""Rows that a Python caller holds: arrays, data frames, Arrow tables, dicts and lists."""

import dataclasses
import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..notices import Notices
from ..settings import Settings
from ..support import Array, KnownNames, listing, quoted
from .columns import IGNORED, NOMINAL, NUMERIC, Nesting, Plan, RawBatch, objects
from .columns.converting import Tolerance, convert
from .columns.naming import column_name, find_columns, is_numbered, numbered, unique_names
from .columns.numbers import MOST_EXACT
from .columns.objects import Values, is_nested, values_of
from .columns.planning import KIND_SETTINGS, new_plan, plain_notation, with_late_columns
from .columns.sparse_keys import refuse_if_sparse, with_sparse_keys_as_text
from .columns.targets import Labels
from .first_rows import FirstRows, Review
from .rows import DATETIME, EVENT_KINDS, NO_LABEL, Fault, ParsedBatch, Schema
from .rows.limits import check_width

_SOURCE = "X"


class Matching(enum.Enum):
    """How a frame's columns are found, once the model has some."""

    ALL_NAMES = enum.auto()
    ANY_NAMES = enum.auto()  # A column that is not there is missing.
    POSITION = enum.auto()


def _is_series(rows: Any) -> bool:
    return hasattr(rows, "items") and getattr(rows, "ndim", 0) == 1


def _is_one_row(rows: Any) -> bool:
    """A pandas series, or a dict that is not one of columns."""
    if _is_series(rows):
        return True
    return isinstance(rows, Mapping) and not (rows and all(map(_is_column, rows.values())))


def _is_column(values: Any) -> bool:
    return is_nested(values) and not isinstance(values, Mapping)


def _locate(row: int) -> str:
    return f"{_SOURCE}, row {row + 1}"


class _Matrix(NamedTuple):
    names: list[str]
    values: Array  # (rows, columns)

    def cells(self) -> RawBatch:
        columns = dict(zip(self.names, map(values_of, self.values.T), strict=True))
        return objects.cells_of_values(columns, len(self.values), _locate)

    @property
    def has_long_integers(self) -> bool:
        values = self.values
        may_have = values.dtype.kind in "iu" and values.itemsize == 8
        return (
            may_have and max(int(values.max(initial=0)), -int(values.min(initial=0))) > MOST_EXACT
        )


class NamedLabels(list[Any]):
    """Labels that keep the name of the series that they came in, which may be the target's."""

    name: Any = None

    @staticmethod
    def of(labels: Iterable[Any], name: Any) -> "NamedLabels":
        (named := NamedLabels(labels)).name = name
        return named


class Labelled(NamedTuple):
    """Rows to learn, with the plan that has read them."""

    parsed: ParsedBatch
    plan: Plan
    review: Review | None  # While the model keeps its first rows.
    cells: Callable[[], RawBatch]  # The rows as they came.


def plan_for_frames(schema: Schema, settings: Settings, kinds: Mapping[str, str]) -> Plan:
    """The plan with which a model starts. `kinds` are a pickle's, in any case of letters."""
    known, notation = KnownNames(schema.columns), plain_notation(settings, schema)
    more = {known.find(name) or name: kind for name, kind in kinds.items()}
    plan = new_plan(schema.columns, schema.target, notation, settings, schema)
    plan.kinds = more | schema.kinds()
    return plan


def _in_arrow(given: Any, name: str) -> Any:
    """What polars, DuckDB and the like hold, as Arrow does. All else stays as it is."""
    try:
        if hasattr(type(given), "to_arrow"):
            return given.to_arrow()
        is_stream = hasattr(type(given), "__arrow_c_stream__") and not hasattr(given, "__array__")
        return pa.table(given) if is_stream else given
    except pa.ArrowException as error:
        raise InputError(f"{name} cannot be read through Arrow: {error}") from None


def _are_dicts(rows: Any) -> bool:
    return isinstance(rows, list | tuple) and bool(rows) and isinstance(rows[0], Mapping)


def listed(rows: Any) -> Any:
    """One row and an iterator as a list, and any library's table as Arrow's."""
    rows = [dict(rows.items())] if _is_one_row(rows) else _in_arrow(rows, _SOURCE)
    rows = list(rows) if isinstance(rows, Iterator) else rows
    for at, row in enumerate(rows if _are_dicts(rows) else ()):
        if not isinstance(row, Mapping):
            raise InputError(f"{_locate(at)} is not a dict, as the first row is")
    return rows


def column_of(given: Any, n_rows: int | None, name: str = "y", noun: str = "label") -> Values:
    """Labels or ids as a column. One may stand alone, and a table of one column will do."""
    given = _in_arrow(given, name)
    if tuple(getattr(given, "shape", ()))[1:] == (1,):
        is_table = isinstance(given, pa.Table)
        given = given.column(0) if is_table else np.asanyarray(given).reshape(-1)
    if not is_nested(given):
        given = [given.item() if isinstance(given, np.ndarray) else given]
    given = list(given) if isinstance(given, Iterator) else given
    if isinstance(given, Mapping | set | frozenset):
        raise InputError(f"{name} must be a list of {noun}s, not a {type(given).__name__}")
    if len(getattr(given, "shape", ())) > 1:
        raise InputError(f"{name} must have one {noun} for each row of X, and not several")
    n_rows = len(given) if n_rows is None else n_rows
    if getattr(given, "ndim", 1) != 1 or len(given) != n_rows:
        raise InputError(f"{name} must have one {noun} for each of the {n_rows:,} rows of X")
    values = values_of(given)
    if pa.types.is_nested(values.column.type) or objects.has_nested(values.mixed or []):
        raise InputError(f"each {noun} in {name} must be a single value, such as text or a number")
    return values


def read_labels(values: Values, plan: Plan) -> Labels:
    reader = plan.target_reader
    read = reader.read(values.column, plan.notation_of(plan.target), values.mixed)
    if read.bad is not None:
        what = f"it must be {reader.expected}, but here is {read.first_bad}"
        raise InputError(f"y, row {read.bad.argmax() + 1}: {what}")
    return read


@dataclasses.dataclass(frozen=True)
class FrameReader:
    """Turns a caller's rows into a batch, and changes nothing.

    A word among numbers is a missing value, since the rows before it may have been learned already.
    """

    schema: Schema
    plan: Plan
    settings: Settings
    notices: Notices
    matching: Matching
    tolerance: Tolerance = Tolerance.WORDS

    def cells(self, rows: Any) -> RawBatch:
        """Rows that are to wait for their labels. The other methods take these too."""
        dense, _ = self._without_sparse_keys(listed(rows), learns=True)
        found = self._cells(dense, has_target=False)
        return found if isinstance(found, RawBatch) else found.cells()

    def to_predict(self, rows: Any) -> ParsedBatch:
        rows, plan = listed(rows), self.plan
        found = self._cells(self._without_sparse_keys(rows, learns=False)[0], has_target=False)
        if DATETIME in plan.header.event_kinds.values():  # No row may change another's answer.
            plan = dataclasses.replace(plan, settles_dates=False)
        if plan.target in found.names:
            plan = dataclasses.replace(plan, only_predicts=True)
        return self._convert(self._plain_or_cells(found, plan), plan)

    def to_learn(
        self, rows: Any, labels: Any, first_rows: FirstRows | None, upcoming: RawBatch | None = None
    ) -> Labelled:
        """Parse labelled rows. Without `labels`, they hold the target. See `FirstRows.review`."""
        has_many = hasattr(labels, "__len__") and is_nested(labels) and len(labels) > 1
        if _is_series(rows) and has_many:
            raise InputError("a series is one row. To learn from it as a column, pass X.to_frame()")
        rows = listed(rows)
        dense, n_before_sparse = self._without_sparse_keys(rows, learns=True)
        if n_before_sparse and not self.plan.target:
            # The roles come first, or the target and the ignored keys would be among the words.
            plan = self._with_roles(self._of_dicts(rows[:n_before_sparse]).names, labels)
            return dataclasses.replace(self, plan=plan).to_learn(rows, labels, first_rows)
        found = self._cells(dense, has_target=labels is None)
        plan = self._with_roles(found.names, labels)
        plan, found, review = self._judged(found, plan, first_rows, upcoming)
        values = None if labels is None else column_of(labels, _n_rows(found))
        if plan.target_reader.is_numeric and values:
            plan = plan.with_target_sign(values.column)
        elif plan.target_reader.is_numeric and isinstance(found, RawBatch):
            plan = plan.with_target_sign(found.columns[found.names.index(plan.target)])
        if values and plan.target in found.names:  # Its own cells are of no account.
            parsed = self._convert(found, dataclasses.replace(plan, only_predicts=True))
        else:
            parsed = self._convert(found, plan)
        codes, classes, given = parsed.labels, parsed.classes, parsed.raw_labels
        if values:
            read = read_labels(values, plan)
            codes, classes, given = read.values, list(read.classes), dict(read.given)
        labelled = ParsedBatch(
            *(parsed.names, parsed.categories, parsed.values, classes, codes),
            header=plan.after(parsed.date_orders, len(parsed)).header,
            raw_labels=given,
            tokens=parsed.tokens,
            date_orders=parsed.date_orders,
        )
        return Labelled(
            labelled, plan, review, found.cells if isinstance(found, _Matrix) else lambda: found
        )

    def _judged(
        self,
        found: RawBatch | _Matrix,
        plan: Plan,
        first_rows: FirstRows | None,
        upcoming: RawBatch | None,
    ) -> tuple[Plan, RawBatch | _Matrix, Review | None]:
        """Give new columns their kinds. An array of numbers says by its type what they are."""
        review = None
        if isinstance(found, _Matrix) and (
            found.has_long_integers or (first_rows and first_rows.cells)
        ):
            found = found.cells()
        if isinstance(found, _Matrix):
            new = [at for at, name in enumerate(found.names) if name not in plan.kinds]
            present = [at for at in new if not np.isnan(found.values[:, at]).all()]
            kinds = {found.names[at]: NUMERIC for at in present}
            plan = dataclasses.replace(plan, kinds=plan.kinds | kinds) if kinds else plan
            found = self._plain_or_cells(found, plan)
        elif first_rows:
            review = first_rows.review(found, plan, self.notices, upcoming)
            plan = review.plan
        if isinstance(found, RawBatch):
            plan, found = with_late_columns(plan, found, self.notices)
        return plan, found, review

    def _without_sparse_keys(self, rows: Any, learns: bool) -> tuple[Any, int | None]:
        """The rows with sparse keys as text, and the first sparse row, if there is one."""
        if not self.plan.reads_events or isinstance(rows, RawBatch):
            return rows, None
        if not _are_dicts(rows):
            refuse_if_sparse(self.schema)
            return rows, None
        dense, n_before = with_sparse_keys_as_text(rows, self.plan, self._nesting, learns)
        return dense, n_before if n_before < len(rows) else None

    def _convert(self, found: RawBatch | _Matrix, plan: Plan) -> ParsedBatch:
        if isinstance(found, RawBatch):
            parsed = convert(found, plan, self.notices, self.tolerance)
            if parsed.fault:
                raise InputError(_in_python(parsed.fault))
            return parsed
        values = np.ascontiguousarray(found.values.T, np.float64)
        no_labels = np.full(values.shape[1], NO_LABEL, np.int32)
        return ParsedBatch(found.names, [None] * len(found.names), values, [], no_labels)

    def _with_roles(self, names: list[str], labels: Any) -> Plan:
        plan, settings, has_target = self.plan, self.settings, labels is None
        if plan.target:
            if has_target and plan.target not in names:
                raise InputError(f"give y, or rows that have the target {quoted(plan.target)}")
            return plan
        # A column with the labels' own name is the target, never an attribute.
        own_name, known = getattr(labels, "name", None), KnownNames(names)
        target = settings.target or (column_name(own_name) if isinstance(own_name, str) else "")
        has_target |= bool(target) and known.find(target) is not None
        target = target or plan.target_reader.default_name
        if has_target:
            wanted = settings.target or "-1" if labels is None else target
            [target, *_] = find_columns((wanted,), names, "target")
            if labels is not None and not settings.target:
                self.notices.warn(
                    f"column {quoted(target)} has the same name as y, and is left out. "
                    "To learn from it, rename y"
                )
        while not has_target and known.find(target):
            target += "_"
        named: dict[str, str] = {}
        for flag, kind in KIND_SETTINGS.items():
            for name in find_columns(getattr(settings, flag), names, flag):
                if kind in EVENT_KINDS and named.get(name, kind) != kind:
                    raise InputError(f"column {quoted(name)} is both {named[name]} and {kind}")
                named[name] = kind
        named = dict.fromkeys(find_columns(settings.series, names, "entity"), NOMINAL) | named
        named[target] = IGNORED
        columns = names if has_target else [*names, target]
        kinds = plan.kinds | named
        return dataclasses.replace(plan, columns=columns, target=target, kinds=kinds, stated=named)

    def _plain_or_cells(self, found: RawBatch | _Matrix, plan: Plan) -> RawBatch | _Matrix:
        """A matrix stays one if it can skip the conversion of each column."""
        if isinstance(found, RawBatch):
            return found
        is_numeric = set(map(plan.kinds.get, found.names)) <= {NUMERIC, None}
        stays_matrix = is_numeric and not self.settings.missing
        return found if stays_matrix else found.cells()

    @property
    def _nesting(self) -> Nesting:
        return Nesting.of(self.settings.ignore, self.schema)

    def _cells(self, rows: Any, has_target: bool) -> RawBatch | _Matrix:
        """The rows as a raw batch with the plan's names, or as a matrix if all are numbers."""
        if isinstance(rows, RawBatch):
            return self.plan.matched(rows)
        if isinstance(rows, pa.Table | pa.RecordBatch):
            return self._of_columns(rows.schema.names, rows.columns, has_target)
        if hasattr(rows, "items"):
            pairs = list(rows.items())
            return self._of_columns([name for name, _ in pairs], [c for _, c in pairs], has_target)
        if _are_dicts(rows):
            return self._of_dicts(rows)
        matrix = _as_matrix(rows)
        found = _Matrix(self._names_by_position(matrix.shape[1], has_target), matrix)
        return found if matrix.dtype.kind in "iuf" else found.cells()

    def _of_dicts(self, rows: Sequence[Any]) -> RawBatch:
        known = self.plan.known.as_list()
        columns, _ = objects.columns_of_rows(_SOURCE, rows, self._nesting, known)
        unmatched = objects.cells_of_values(columns, len(rows), _locate)
        cells = self.plan.matched(unmatched)
        known = [attribute.name for attribute in self.schema.attributes]
        is_strict = self.matching is not Matching.ANY_NAMES
        if is_strict and known and columns and set(known).isdisjoint(cells.names):
            message = f"the rows have none of the model's attributes, such as {listing(known, 3)}"
            self.notices.warn(message)
        return cells

    def _of_columns(self, labels: list[Any], given: Iterable[Any], has_target: bool) -> RawBatch:
        check_width(_SOURCE, len(labels))
        names = unique_names(_SOURCE, list(map(column_name, labels)), self.notices)
        values = list(map(values_of, given))
        if len({len(each.column) for each in values}) > 1:
            raise InputError("the columns of X differ in length")
        n_rows = len(values[0].column) if values else 0
        pairs = zip(names, values, strict=True)
        # pandas stores its index as a last column of an Arrow table.
        columns = {name: each for name, each in pairs if not name.startswith("__index_level_")}
        flat = objects.opened(columns, self._nesting)
        present = set(self.plan.known.match(list(flat)))
        lacking = [a.name for a in self.schema.inputs if a.name not in present]
        is_unnamed = all(map(is_numbered, lacking)) and not any(map(is_numbered, present))
        has_same_keys = self.plan.columns and flat.keys() == columns.keys()
        is_positional = self.matching is Matching.POSITION and has_same_keys
        if is_positional or (lacking and (is_unnamed or labels == list(range(len(labels))))):
            by_place = self._names_by_position(len(columns), has_target)
            flat = dict(zip(by_place, columns.values(), strict=True))
        elif lacking and self.matching is not Matching.ANY_NAMES:
            raise InputError(f"X lacks {listing(lacking)}. It has {listing([*map(str, labels)])}")
        check_width(_SOURCE, len(flat))
        return self.plan.matched(objects.cells_of_values(flat, n_rows, _locate))

    def _names_by_position(self, width: int, has_target: bool) -> list[str]:
        plan = self.plan
        check_width(_SOURCE, width)
        if not plan.columns:
            return [numbered(place) for place in range(width)]
        for columns in (plan.columns, self.schema.columns):  # The second has the late ones too.
            others = [name for name in columns if name != plan.target]
            used = [name for name in others if plan.kind_of(name) != IGNORED]
            for names in [columns] if has_target else [others, used]:
                if len(names) == width:
                    return names
        raise InputError(f"X has {width} columns, but the model has {len(others)} and a target")


def _n_rows(found: RawBatch | _Matrix) -> int:
    return found.n_rows if isinstance(found, RawBatch) else len(found.values)


def _in_python(fault: Fault) -> str:
    """The cause, with the remedies that need no flag."""
    remedies = [remedy for remedy in fault.remedies if "--" not in remedy]
    return f"{fault.cause}. {remedies[0][0].upper()}{remedies[0][1:]}" if remedies else fault.cause


def _as_matrix(rows: Any) -> Array:
    rows = rows.toarray() if hasattr(rows, "toarray") else rows
    if isinstance(rows, np.ma.MaskedArray):
        rows = without_mask(rows)
    elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], np.ma.MaskedArray):
        rows = [without_mask(np.ma.asarray(row)) for row in rows]
    try:
        matrix = np.array(rows, dtype=object) if isinstance(rows, Sequence) else np.asarray(rows)
    except ValueError:
        raise InputError("the rows of X differ in length") from None
    if matrix.ndim == 0:
        raise InputError(
            f"X must be a table in memory, not a {type(rows).__name__}. Collect a lazy frame "
            "first; run() reads files"
        )
    if matrix.ndim != 2:
        raise InputError(f"X must be a table of rows and columns, not {matrix.ndim}-dimensional")
    return matrix


def without_mask(array: Any) -> Array:
    """Masked cells are missing."""
    is_number, data = array.dtype.kind in "iuf", np.asarray(array)
    cells = data.astype(np.float64 if is_number else object)
    cells[np.ma.getmaskarray(array)] = np.nan if is_number else None
    return cells
