"""Rows that a Python caller holds: arrays, data frames, Arrow tables, dicts and lists."""

import logging
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..settings import Settings
from .block import NO_LABEL, Array, Block
from .cells import IGNORED, NOMINAL, NUMERIC, Cells, Column, Notation, read_categories
from .limits import check_width
from .names import key, listing, quoted
from .opening import is_numbered, numbered
from .plan import Plan, find_columns
from .planning import settle_late_columns
from .schema import Schema
from .typed import typed_cells

log = logging.getLogger("srmtds")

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


def label_type(labels: Column) -> str:
    kind = labels.type.value_type if pa.types.is_dictionary(labels.type) else labels.type
    tests = {"bool": pa.types.is_boolean, "int": pa.types.is_integer, "float": pa.types.is_floating}
    return next((name for name, test in tests.items() if test(kind)), "str")


class Frames:
    """Turns a caller's rows into blocks. A column's type at its first value gives its kind."""

    def __init__(self, schema: Schema, settings: Settings) -> None:
        self._schema, self._settings, self.needs_every_column = schema, settings, True
        has_question = any(a.categories and "?" in a.categories.numbers for a in schema.attributes)
        notation = Notation(settings.missing, ".", keeps_question_mark=has_question)
        self.plan = Plan(list(schema.columns), schema.target, notation, schema.kinds())

    def block(self, rows: Any, labels: Any = None, learning: bool = False) -> Block:
        """Without `labels`, rows to learn from must hold the target."""
        found = self._cells(rows, has_target=learning and labels is None)
        names = found[0] if isinstance(found, tuple) else found.names
        if learning:
            self._choose_roles(names, labels)
        if isinstance(found, tuple) and self._are_plain(names):
            values = np.ascontiguousarray(found[1].T, np.float64)
            nothing = np.full(values.shape[1], NO_LABEL, np.int32)
            block = Block(names, [None] * len(names), values, [], nothing)
        else:
            cells = self._from_matrix(*found) if isinstance(found, tuple) else found
            if learning:
                settle_late_columns(self.plan, cells)
            block = self.plan.convert(cells)
            if block.fault:
                raise InputError(block.fault.rpartition(". Correct it")[0])
            if learning and labels is None and self.plan.target in cells.names:
                self._note_type(cells.columns[cells.names.index(self.plan.target)])
        return block if labels is None else self._labelled(block, labels)

    def _labelled(self, block: Block, labels: Any) -> Block:
        if getattr(labels, "ndim", 1) != 1 or len(labels) != len(block):
            raise InputError(f"y must have one label for each of the {len(block):,} rows of X")
        column = as_column(labels)
        self._note_type(column)
        codes, classes = read_categories(column, self.plan.notation)
        return Block(block.names, block.categories, block.values, classes, codes)

    def _note_type(self, labels: Column) -> None:
        if labels.null_count < len(labels):
            before, now = self._schema.label_type, label_type(labels)
            mixed = "float" if {before, now} == {"int", "float"} else "str"
            if before or not self._schema.classes.names:
                self._schema.label_type = now if before in ("", now) else mixed

    def _choose_roles(self, names: list[str], labels: Any) -> None:
        plan, settings, has_target = self.plan, self._settings, labels is None
        if not plan.target:
            # A column with the labels' own name is the target, never an attribute.
            own_name = getattr(labels, "name", None)
            target = settings.target or (own_name if isinstance(own_name, str) else "")
            has_target |= bool(target) and key(target) in map(key, names)
            target = target or "class"
            if has_target:
                target = find_columns(
                    (settings.target or "-1" if labels is None else target,), names, "target"
                )[0]
            while not has_target and key(target) in map(key, names):
                target += "_"
            for flag, kind in (("numeric", NUMERIC), ("nominal", NOMINAL), ("ignore", IGNORED)):
                for name in find_columns(getattr(settings, flag), names, flag):
                    plan.kinds[key(name)] = kind
            plan.columns = names + [target] * (not has_target)
            plan.target, plan.kinds[key(target)] = target, IGNORED
            self._schema.target = target
        elif has_target and key(plan.target) not in map(key, names):
            raise InputError(f"give y, or rows that have the target {quoted(plan.target)}")

    def _are_plain(self, names: list[str]) -> bool:
        """Whether a matrix of numbers can skip the conversion of each column."""
        if self._settings.missing or any(
            self.plan.kind_of(n) not in (NUMERIC, None) for n in names
        ):
            return False
        self.plan.kinds.update(dict.fromkeys(map(key, names), NUMERIC))
        return True

    def _cells(self, rows: Any, has_target: bool) -> Cells | tuple[list[str], Array]:
        """Cells, or else the names and values of a matrix of numbers."""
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
            known = [attribute.name for attribute in self._schema.attributes]
            if (
                self.needs_every_column
                and known
                and names
                and not {*map(key, known)} & {*map(key, cells.names)}
            ):
                log.warning(
                    "the rows have none of the model's attributes, such as %s", listing(known, 3)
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
        names = self._names_by_position(matrix.shape[1], has_target)
        return (names, matrix) if matrix.dtype.kind in "iuf" else self._from_matrix(names, matrix)

    def _from_matrix(self, names: list[str], matrix: Array) -> Cells:
        return typed_cells(_SOURCE, names, [as_column(column) for column in matrix.T])

    def _named(self, names: list[Any], columns: list[Any], has_target: bool) -> Cells:
        check_width(_SOURCE, len(names))
        present, schema = {key(column_name(name)) for name in names}, self._schema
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
        others = [name for name in plan.columns if name != plan.target]
        used = [name for name in others if plan.kind_of(name) != IGNORED]
        for names in [plan.columns] if has_target else [others, used]:
            if len(names) == width:
                return names
        raise InputError(f"X has {width} columns, but the model has {len(others)} and a target")
