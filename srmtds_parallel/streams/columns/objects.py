"""Python objects as columns: a caller's lists and dicts, irregular JSON, and a workbook's cells."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._names import KnownNames, key
from ..rows.limits import check_width
from ..values import as_text
from .arrays import Column, from_texts, whole
from .cells import IGNORED, NOMINAL, Cells
from .kinds import kind_of_type
from .naming import column_name
from .nesting import Nesting

_CANNOT_CONVERT = (pa.ArrowException, OverflowError, UnicodeError, TypeError, ValueError)


class Values(NamedTuple):
    """One column. If its values differ in type it is text, and `mixed` has them as they were."""

    column: Column
    mixed: list[Any] | None = None
    kind: str | None = None  # Then, the kind of the first.


def values_of(given: Any) -> Values:
    if hasattr(given, "to_arrow"):
        given = given.to_arrow()
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return Values(whole(given))
    with contextlib.suppress(*_CANNOT_CONVERT):
        if (column := _in_one_type(given)) is not None:
            return Values(column)
    values = [None if is_missing(value) else value for value in given]
    with contextlib.suppress(*_CANNOT_CONVERT):
        if (column := _in_one_type(values)) is not None:
            return Values(column)
    first = next((value for value in values if value is not None), None)
    texts = [None if value is None or is_nested(value) else as_text(value) for value in values]
    return Values(from_texts(texts), values, _kind_of(first))


def _in_one_type(values: Any) -> Column | None:
    """Arrow takes a number among dates for a date, so only a typed array may hold dates."""
    column = whole(pa.array(values, from_pandas=True))
    if pa.types.is_temporal(column.type) and getattr(values, "dtype", object) == np.dtype(object):
        return column if len({type(x) for x in values if not is_missing(x)}) == 1 else None
    return column


def _kind_of(value: Any) -> str:
    with contextlib.suppress(*_CANNOT_CONVERT):
        return kind_of_type(pa.array([float(value) if type(value) is int else value])) or NOMINAL
    return IGNORED if is_nested(value) else NOMINAL


def is_nested(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and _has_axes(value)


def _has_axes(value: Any) -> bool:
    return bool(getattr(value, "ndim", 1))


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip() in ("", "?")
    pandas = sys.modules.get("pandas")
    if value is None or value is np.ma.masked or (pandas and value is pandas.NA):
        return True
    return not is_nested(value) and bool(value != value)


def cells_of_values(
    columns: Mapping[str, Values], n_rows: int, locate: Callable[[int], str], declares: bool
) -> Cells:
    """With `declares`, text is categories even if it looks like numbers."""
    declared = {}
    for name, (column, _, first_kind) in columns.items():
        kind = first_kind or kind_of_type(column) or NOMINAL
        if column.type != pa.null() and (declares or kind == IGNORED):
            declared[name] = kind
    mixed = {name: values.mixed for name, values in columns.items() if values.mixed is not None}
    arrays = [values.column for values in columns.values()]
    return Cells(list(columns), arrays, n_rows, locate, {}, declared, set(columns), mixed)


def columns_of_rows(
    source: str, rows: Sequence[Mapping[Any, Any]], nesting: Nesting, known: Iterable[str]
) -> tuple[dict[str, Values], bool]:
    """An absent key is a missing value. Also returns whether any key has several spellings.

    Those are matched row by row against the `known` names and those of earlier rows. So `Red` and
    `red` are one column until a row has both, however the rows are batched.
    """
    names = list({name: None for row in rows for name in row})
    check_width(source, len(set(map(key, map(column_name, names)))))
    is_plain = len(set(map(key, map(column_name, names)))) == len(names)
    if is_plain:
        columns = {column_name(name): values_of([row.get(name) for row in rows]) for name in names}
        if not any(_has_objects(values) and nesting.opens(n) for n, values in columns.items()):
            return columns, False
    flat = [nesting.flat_row(row) for row in rows]
    names = list({name: None for row in flat for name in row})
    if is_respelled := len(set(map(key, names))) < len(names):
        spellings = KnownNames(known)
        flat = [dict(zip(spellings.learn(list(row)), row.values(), strict=True)) for row in flat]
        names = list({name: None for row in flat for name in row})
    check_width(source, len(names))
    return {name: values_of([row.get(name) for row in flat]) for name in names}, is_respelled


def _has_objects(values: Values) -> bool:
    is_mixed_in = any(isinstance(value, Mapping) for value in values.mixed or ())
    return is_mixed_in or bool(pa.types.is_struct(values.column.type))


def opened(columns: Mapping[str, Values], nesting: Nesting) -> dict[str, Values]:
    """With a dotted column for each key of a column of objects."""
    flat: dict[str, Values] = {}
    for name, values in columns.items():
        if not (_has_objects(values) and nesting.opens(name)):
            flat[name] = values
        elif values.mixed is None:
            flat |= {n: Values(whole(c)) for n, c in nesting.flat_columns([(name, values.column)])}
        else:
            flat |= columns_of_rows(name, [{name: x} for x in values.mixed], nesting, ())[0]
    return flat
