"""Rows that a Python caller holds: arrays, data frames, Arrow tables, dicts and lists."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._names import key, listing, quoted
from .._types import Array
from ..errors import InputError
from ..notices import Notices
from ..settings import Settings
from .columns.cells import IGNORED, NOMINAL, NUMERIC, Cells, Column, Notation, read_categories
from .columns.naming import is_numbered, numbered
from .columns.plan import Plan, find_columns
from .columns.planning import with_late_columns
from .columns.typed import typed_cells
from .rows.block import NO_LABEL, Block
from .rows.limits import check_width
from .rows.schema import Schema

_SOURCE = "X"


def as_column(values: Any) -> Column:
    """A column of mixed types becomes text."""
    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            values = [None if _is_missing(value) else value for value in values]
            try:
                values = pa.array(values)
            except (pa.ArrowException, OverflowError):
                values = pa.array([None if value is None else str(value) for value in values])
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if isinstance(value, str):
        return value.strip() in ("", "?")
    return value is None or (pandas and value is pandas.NA) or value != value


def column_name(name: Any) -> str:
    """A whole number names the same column as that place in an array."""
    return numbered(int(name)) if isinstance(name, int | np.integer) else str(name)


def is_one_row(rows: Any) -> bool:
    """A dict of single values, rather than of columns; or a pandas series."""
    if hasattr(rows, "items") and getattr(rows, "ndim", 0) == 1:
        return True
    return isinstance(rows, Mapping) and not any(
        hasattr(value, "__len__") and not isinstance(value, str | bytes) for value in rows.values()
    )


def _label_type(labels: Column) -> str:
    """Empty if there is no label to tell by."""
    if labels.null_count == len(labels):
        return ""
    kind = labels.type.value_type if pa.types.is_dictionary(labels.type) else labels.type
    tests = {"bool": pa.types.is_boolean, "int": pa.types.is_integer, "float": pa.types.is_floating}
    return next((name for name, test in tests.items() if test(kind)), "str")


class _Matrix(NamedTuple):
    names: list[str]
    values: Array  # (rows, columns)

    def cells(self) -> Cells:
        return typed_cells(_SOURCE, self.names, [as_column(column) for column in self.values.T])


def plan_for_frames(schema: Schema, settings: Settings) -> Plan:
    """The plan with which a new or loaded model starts."""
    has_question = any(a.categories and "?" in a.categories.numbers for a in schema.attributes)
    notation = Notation(settings.missing, ".", keeps_question_mark=has_question)
    return Plan(schema.columns, schema.target, notation, schema.kinds())


@dataclasses.dataclass(frozen=True)
class FrameReader:
    """Turns a caller's rows into a block, and changes nothing.

    A column's type at its first value gives its kind.
    """

    schema: Schema
    plan: Plan
    settings: Settings
    notices: Notices
    needs_every_column: bool

    def to_predict(self, rows: Any) -> Block:
        found = self._cells(rows, has_target=False)
        return self._convert(self._plain_or_cells(found, self.plan), self.plan)

    def to_learn(self, rows: Any, labels: Any) -> tuple[Block, Plan]:
        """Also returns the plan after these rows. Without `labels`, they must hold the target."""
        found = self._cells(rows, has_target=labels is None)
        plan = self._with_roles(found.names, labels)
        found = self._plain_or_cells(found, plan)
        if isinstance(found, _Matrix):
            if kinds := {k: NUMERIC for k in map(key, found.names) if k not in plan.kinds}:
                plan = dataclasses.replace(plan, kinds=plan.kinds | kinds)
        else:
            plan = with_late_columns(plan, found, self.notices)
        block = self._convert(found, plan)
        if labels is None:
            assert isinstance(found, Cells)  # The target is not a plain column.
            column = found.columns[list(map(key, found.names)).index(key(plan.target))]
            codes, classes = block.labels, block.classes
        elif getattr(labels, "ndim", 1) != 1 or len(labels) != len(block):
            raise InputError(f"y must have one label for each of the {len(block):,} rows of X")
        else:
            column = as_column(labels)
            codes, classes = read_categories(column, plan.notation)
        columns, label_type = (block.names, block.categories, block.values), _label_type(column)
        return Block(*columns, classes, codes, header=plan.header, label_type=label_type), plan

    def _convert(self, found: Cells | _Matrix, plan: Plan) -> Block:
        if isinstance(found, _Matrix):
            values = np.ascontiguousarray(found.values.T, np.float64)
            no_labels = np.full(values.shape[1], NO_LABEL, np.int32)
            return Block(found.names, [None] * len(found.names), values, [], no_labels)
        block = plan.convert(found)
        if block.fault:
            raise InputError(block.fault.cause)
        return block

    def _with_roles(self, names: list[str], labels: Any) -> Plan:
        plan, settings, has_target = self.plan, self.settings, labels is None
        if plan.target:
            if has_target and key(plan.target) not in map(key, names):
                raise InputError(f"give y, or rows that have the target {quoted(plan.target)}")
            return plan
        # A column with the labels' own name is the target, never an attribute.
        own_name = getattr(labels, "name", None)
        target = settings.target or (own_name if isinstance(own_name, str) else "")
        has_target |= bool(target) and key(target) in map(key, names)
        target = target or "class"
        if has_target:
            wanted = settings.target or "-1" if labels is None else target
            [target, *_] = find_columns((wanted,), names, "target")
            if labels is not None and not settings.target:
                self.notices.warn(
                    f"column {quoted(target)} has the same name as y, and is left out. "
                    "To learn from it, rename y"
                )
        while not has_target and key(target) in map(key, names):
            target += "_"
        kinds = dict(plan.kinds)
        for flag, kind in (("numeric", NUMERIC), ("nominal", NOMINAL), ("ignore", IGNORED)):
            for name in find_columns(getattr(settings, flag), names, flag):
                kinds[key(name)] = kind
        kinds[key(target)] = IGNORED
        columns = names if has_target else [*names, target]
        return dataclasses.replace(plan, columns=columns, target=target, kinds=kinds)

    def _plain_or_cells(self, found: Cells | _Matrix, plan: Plan) -> Cells | _Matrix:
        """A matrix stays one if it can skip the conversion of each column."""
        if isinstance(found, Cells):
            return found
        is_numeric = set(map(plan.kinds.get, map(key, found.names))) <= {NUMERIC, None}
        return found if is_numeric and not self.settings.missing else found.cells()

    def _cells(self, rows: Any, has_target: bool) -> Cells | _Matrix:
        """A matrix only if it holds numbers."""
        rows = [dict(rows.items())] if is_one_row(rows) else rows
        if hasattr(rows, "to_arrow"):
            rows = rows.to_arrow()
        if isinstance(rows, pa.Table | pa.RecordBatch):
            return self._named(rows.schema.names, rows.columns, has_target)
        if hasattr(rows, "items"):
            pairs = list(rows.items())
            return self._named([name for name, _ in pairs], [c for _, c in pairs], has_target)
        if isinstance(rows, Sequence) and rows and isinstance(rows[0], Mapping):
            names = list({name: None for row in rows for name in row})
            columns = [as_column([row.get(name) for row in rows]) for name in names]
            cells = typed_cells(_SOURCE, list(map(column_name, names)), columns)
            known = [attribute.name for attribute in self.schema.attributes]
            if (
                self.needs_every_column
                and known
                and names
                and not {*map(key, known)} & {*map(key, cells.names)}
            ):
                self.notices.warn(
                    f"the rows have none of the model's attributes, such as {listing(known, 3)}"
                )
            cells.n_rows = len(rows)
            return cells
        matrix = rows.toarray() if hasattr(rows, "toarray") else rows
        matrix = (
            np.array(matrix, dtype=object) if isinstance(matrix, Sequence) else np.asarray(matrix)
        )
        if matrix.ndim != 2:
            raise InputError(
                f"X must be a table of rows and columns, not {matrix.ndim}-dimensional"
            )
        found = _Matrix(self._names_by_position(matrix.shape[1], has_target), matrix)
        return found if matrix.dtype.kind in "iuf" else found.cells()

    def _named(self, names: list[Any], columns: list[Any], has_target: bool) -> Cells:
        check_width(_SOURCE, len(names))
        present, schema = {key(column_name(name)) for name in names}, self.schema
        lacking = [a.name for a in schema.attributes if key(a.name) not in present]
        is_unnamed = (
            bool(lacking) and all(map(is_numbered, lacking)) and not any(map(is_numbered, present))
        )
        if is_unnamed or (lacking and names == list(range(len(names)))):
            names = self._names_by_position(len(names), has_target)
        elif lacking and self.needs_every_column:
            raise InputError(f"X lacks {listing(lacking)}. It has {listing(list(map(str, names)))}")
        columns = [as_column(column) for column in columns]
        if len(set(map(len, columns))) > 1:
            raise InputError("the columns of X differ in length")
        return typed_cells(_SOURCE, list(map(column_name, names)), columns)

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
