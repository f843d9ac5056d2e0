"""Reading a column as categories or as labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...support import Array
from ..rows import NO_LABEL
from ..values import Label, Notation, label_of, name_of
from .arrays import Column, from_texts, to_objects, view

_FEW_CELLS = 64  # For so few, a call of Arrow's takes longer than a loop.


def read_categories(column: Column, notation: Notation) -> tuple[Array, list[str]]:
    """A column as int32 codes, NO_LABEL where missing, and the names that they stand for."""
    codes, values = _read(column, notation)
    return codes, list(values)


def read_labels(
    column: Column, notation: Notation, mixed: Sequence[Any] | None = None
) -> tuple[Array, list[str], dict[str, Label]]:
    """Read labels, and each class's raw label. `mixed` has the values behind a column's text."""
    codes, values = _read(column, notation)
    names = list(values)
    if mixed is not None:
        found, rows = np.unique(codes, return_index=True)
        values = {names[code]: mixed[i] for code, i in zip(found, rows, strict=True) if code >= 0}
    labels = {name: label for name, x in values.items() if (label := label_of(x)) is not None}
    return codes, names, labels


def _read(column: Column, notation: Notation) -> tuple[Array, dict[str, Any]]:
    """The codes, and a value for each name."""
    if column.null_count == len(column):
        return np.full(len(column), NO_LABEL, np.int32), {}
    indexes, distinct = _distinct(column)
    numbers, values, table = dict[str, int](), dict[str, Any](), []
    for value in distinct:
        if name := name_of(value, notation):
            values.setdefault(name, value)
        table.append(numbers.setdefault(name, len(numbers)) if name else NO_LABEL)
    return np.array([*table, NO_LABEL], np.int32)[indexes], values


def _distinct(column: Column) -> tuple[Array, list[Any]]:
    """Each cell's place among the distinct values, and those values. A null may have place -1."""
    kind = column.type
    if len(column) <= _FEW_CELLS and (pa.types.is_integer(kind) or pa.types.is_string(kind)):
        places: dict[Any, int] = {}
        indexes = [places.setdefault(value, len(places)) for value in column.to_pylist()]
        return np.array(indexes), list(places)
    if isinstance(kind, pa.BaseExtensionType):
        column = from_texts([None if x is None else str(x) for x in _objects(column)])
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    indexes = column.indices if column.type.index_type == pa.int32() else column.indices.cast("i4")
    return view(indexes, np.int32, -1), _objects(column.dictionary)


def _objects(column: Column) -> list[Any]:
    """A column's Python objects, with pandas' intervals as pandas shows them."""
    values = to_objects(column)
    if getattr(column.type, "extension_name", "") != "pandas.interval":
        return values
    brackets = {"right": "(]", "left": "[)", "both": "[]"}.get(column.type.closed, "()")
    return [x and f"{brackets[0]}{x['left']}, {x['right']}{brackets[1]}" for x in values]
