"""Python objects as columns: a caller's lists and dicts, irregular JSON, and a workbook's cells."""

import contextlib
import datetime
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...support import KnownNames, key
from ..values import as_text
from . import zones
from .arrays import Column, from_texts, whole
from .kinds import kind_of_type
from .naming import column_name
from .nesting import Nesting, check_names
from .raw import IGNORED, NOMINAL, RawBatch

_MASKED = "MaskedConstant"  # The class of `numpy.ma.masked`, whose module is slow to import.
_CANNOT_CONVERT = (pa.ArrowException, OverflowError, UnicodeError, TypeError, ValueError)


class Values(NamedTuple):
    column: Column
    mixed: list[Any] | None = None  # The values as they were, if they differ in type.
    is_categorical: bool = False  # pandas says so, though Arrow has no type for its values.

    @property
    def declared(self) -> str | None:
        """The kind that the values' type leaves no doubt of. In a mix, the first value counts."""
        if self.is_categorical or pa.types.is_dictionary(self.column.type):
            return NOMINAL
        if self.mixed is None:
            return IGNORED if kind_of_type(self.column) == IGNORED else None
        first = next((value for value in self.mixed if not is_missing(value)), None)
        return IGNORED if is_nested(first) else None

    @property
    def has_objects(self) -> bool:
        is_mixed_in = any(issubclass(kind, Mapping) for kind in set(map(type, self.mixed or ())))
        return is_mixed_in or bool(pa.types.is_struct(self.column.type))


def values_of(given: Any) -> Values:
    """Values of several types become text. Arrow would convert them, each batch in its own way."""
    if hasattr(type(given), "to_arrow"):
        given = given.to_arrow()
    if isinstance(given, pa.Array | pa.ChunkedArray):
        return Values(whole(given))
    if (dtype := getattr(given, "dtype", np.dtype(object))) != np.dtype(object):
        # Arrow takes far longer over a series than over its array.
        is_series = isinstance(dtype, np.dtype) and hasattr(type(given), "to_numpy")
        with contextlib.suppress(*_CANNOT_CONVERT):
            return Values(
                whole(pa.array(given.to_numpy() if is_series else given, from_pandas=True))
            )
    found = _of_objects(given.tolist() if hasattr(given, "tolist") else list(given))
    is_categorical = getattr(getattr(given, "dtype", None), "name", "") == "category"
    if is_categorical and not pa.types.is_nested(found.column.type):
        return found._replace(is_categorical=True)
    return found


def _of_objects(values: list[Any]) -> Values:
    kinds = _types_in(values)
    if any(issubclass(kind, datetime.datetime) for kind in kinds):
        values = _each_by_its_own_clock(values)
        kinds = _types_in(values)
    if kinds & {np.ndarray, Fraction} or (len(kinds) > 1 and kinds != {int, float}):
        values = list(map(_plain, values))
        kinds = _types_in(values)
    is_all_nested = kinds and all(map(_is_nested_type, kinds))
    with contextlib.suppress(*_CANNOT_CONVERT):
        if is_all_nested or kinds == {int, float}:
            return Values(whole(pa.array(values, from_pandas=True)), values)
        if len(kinds) <= 1 and Decimal not in kinds:
            return Values(whole(pa.array(values, from_pandas=True)))
    if is_all_nested:
        return Values(pa.array([None if x is None else [as_text(x)] for x in values]), values)
    texts = [None if is_missing(x) or is_nested(x) else as_text(x) for x in values]
    return Values(from_texts(texts), values)


def _each_by_its_own_clock(values: list[Any]) -> list[Any]:
    """Times of several zones become text. Arrow would move them all to the first one's."""
    are_times = [isinstance(x, datetime.datetime) and x == x for x in values]
    others = (x for x, is_time in zip(values, are_times, strict=True) if not is_time)
    clocks = {str(x.tzinfo) for x, is_time in zip(values, are_times, strict=True) if is_time}
    if len(clocks) == 1 and all(map(is_missing, others)):
        return values
    pairs = zip(values, are_times, strict=True)
    return [zones.as_written(x) if is_time else x for x, is_time in pairs]


def _plain(value: Any) -> Any:
    if type(value) is str:
        return value
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, datetime.timedelta):
        return round(value / datetime.timedelta(seconds=1), 6)
    if type(value) is np.ndarray and not value.ndim:
        value = value.item()
    return None if is_missing(value) else float(value) if type(value) is Fraction else value


def _types_in(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _is_nested_type(kind: type) -> bool:
    is_text = issubclass(kind, str | bytes)
    return issubclass(kind, Iterable) and not is_text and kind.__name__ != _MASKED


def has_nested(values: list[Any]) -> bool:
    return any(map(_is_nested_type, _types_in(values)))


def is_nested(value: Any) -> bool:
    return _is_nested_type(type(value)) and bool(getattr(value, "ndim", 1))


def is_missing(value: Any) -> bool:
    """Whether a value's type makes it missing. The notation decides on words."""
    pandas = sys.modules.get("pandas")
    if value is None or type(value).__name__ == _MASKED or (pandas and value is pandas.NA):
        return True
    return not is_nested(value) and bool(value != value)


def cells_of_values(
    columns: Mapping[str, Values], n_rows: int, locate: Callable[[int], str]
) -> RawBatch:
    """Python values as a raw batch."""
    declared = {name: kind for name, values in columns.items() if (kind := values.declared)}
    mixed = {name: values.mixed for name, values in columns.items() if values.mixed is not None}
    arrays = [values.column for values in columns.values()]
    return RawBatch(list(columns), arrays, n_rows, locate, {}, declared, set(columns), mixed)


def columns_of_rows(
    source: str, rows: Sequence[Mapping[Any, Any]], nesting: Nesting, known: Iterable[str]
) -> tuple[dict[str, Values], bool]:
    """An absent key is a missing value. Also returns whether any key has several spellings.

    Those are matched row by row against the `known` names and those of earlier rows. So `Red` and
    `red` are one column until a row has both, however the rows are batched.
    """
    names = list({name: None for row in rows for name in row})
    keys = set(map(key, map(column_name, names)))
    check_names(source, keys)
    if len(keys) == len(names):
        columns = {column_name(name): values_of([row.get(name) for row in rows]) for name in names}
        if not any(values.has_objects and nesting.opens(n) for n, values in columns.items()):
            return columns, False
    flat = [nesting.flat_row(row) for row in rows]
    names = list({name: None for row in flat for name in row})
    if is_respelled := len(set(map(key, names))) < len(names):
        spellings = KnownNames(known)
        flat = [dict(zip(spellings.learn(list(row)), row.values(), strict=True)) for row in flat]
        names = list({name: None for row in flat for name in row})
    check_names(source, names)
    return {name: values_of([row.get(name) for row in flat]) for name in names}, is_respelled


def opened(columns: Mapping[str, Values], nesting: Nesting) -> dict[str, Values]:
    """The columns, with a dotted one for each key of a column of objects."""
    flat: dict[str, Values] = {}
    for name, values in columns.items():
        if not (values.has_objects and nesting.opens(name)):
            flat[name] = values
        elif values.mixed is None:
            flat |= {n: Values(whole(c)) for n, c in nesting.flat_columns([(name, values.column)])}
        else:
            flat |= columns_of_rows(name, [{name: x} for x in values.mixed], nesting, ())[0]
    return flat


def plain_value(value: Any) -> Any:
    """A value in JSON's types, which reads as the value does."""
    if type(value) in (str, float, int, bool):
        return value if value == value else None
    if is_missing(value):
        return None
    if is_nested(value):
        return [as_text(item) for item in value]
    if isinstance(value, datetime.datetime):
        return zones.as_written(value)
    return plain_value(value.item()) if isinstance(value, np.number | np.bool_) else as_text(value)
