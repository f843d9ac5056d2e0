"""What a column's type says of its kind, before any value is looked at."""

import numpy as np
import pyarrow as pa

from ..values import Notation
from .arrays import Column, is_bytes, is_flat_list, is_text
from .numbers import holds_numbers, read_numbers
from .raw import IGNORED, NOMINAL, NUMERIC
from .times import holds_times


def kind_of_type(column: Column) -> str | None:
    """The kind that a column's type gives away; None for text."""
    kind, types = column.type, pa.types
    if holds_numbers(column):
        return NUMERIC
    if is_text(column) or types.is_null(kind):
        return None
    if is_bytes(column):
        return None if _is_utf8(column) else IGNORED
    return NOMINAL if types.is_boolean(kind) or types.is_dictionary(kind) else IGNORED


def left_out_by_type(column: Column) -> str:
    """Why a column's type leaves it out, in words that follow "column X"."""
    kind, what = column.type, "lists or objects"
    if holds_times(column):
        return "holds dates or times, and is left out (--datetime uses it)"
    if is_text(column):  # As ARFF declares, or by its first value.
        return "holds dates, times or lists, and is left out (--datetime uses times)"
    if is_flat_list(column):
        return "holds lists, and is left out (--text uses their items)"
    if is_bytes(column):
        what = "bytes that are not UTF-8 text"
    elif not pa.types.is_nested(kind):
        what = "values that are neither numbers nor text"
    return f"holds {what}, and is left out"


def _is_utf8(column: Column) -> bool:
    try:
        column.cast(pa.string())
    except pa.ArrowException:
        return False
    return True


def has_any_value(column: Column) -> bool:
    """pandas writes a column without values as floats, whatever it holds elsewhere."""
    if column.null_count < len(column) and pa.types.is_floating(column.type):
        return not np.isnan(read_numbers(column, Notation())[0]).all()
    return bool(column.null_count < len(column))
