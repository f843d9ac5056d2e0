"""Cells: some rows of a table as Arrow columns, and the two ways to read a column.

Nothing here converts through `to_numpy` or from Python objects. Arrow imports pandas for those,
which takes longer than most runs.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._names import category
from ..._types import Array
from ..rows.block import NO_LABEL

Column = Any  # A pyarrow.Array.
NUMERIC, NOMINAL, IGNORED = "numeric", "nominal", "ignored"

NOT_A_NUMBER = (
    *("?", "NA", "N/A", "NaN", "null", "None", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
_NUMBER = r"(?i)^[+-]?((\d+{0}?\d*|{0}\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_FEW_CELLS = 64  # For so few, a call of Arrow's takes longer than a loop.


@dataclass
class Cells:
    names: list[str]
    columns: list[Column]
    n_rows: int
    locate: Callable[[int], str]  # Names the file and line of a row.
    faults: dict[int, str] = field(default_factory=dict)  # Rows that could not be split into cells.
    declared: dict[str, str] = field(default_factory=dict)  # Kinds that the format itself gives.
    absent: float = np.nan
    keyed: bool = False  # Columns may come and go.
    find_blanks: Callable[[bool], Array] | None = None  # If true, rows of bare separators too.
    default_target: str | None = None
    delimiter: str = ""  # Of delimited text. It is a hint for the decimal mark.


class Notation(NamedTuple):
    """How text spells numbers and missing values."""

    missing: tuple[str, ...] | None = None  # None for the usual words.
    decimal: str | None = "."  # None allows both marks.
    keeps_question_mark: bool = True  # A `?` that reaches us as text was quoted, so it is a value.

    @property
    def missing_anywhere(self) -> tuple[str, ...]:
        return ("", "?") if self.missing is None else ("", *self.missing)


def compute() -> Any:
    """Arrow's compute functions, which take a while to import."""
    import pyarrow.compute

    return pyarrow.compute


def is_text(column: Column) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(kind in (pa.string(), pa.large_string(), pa.string_view()))


def _bits(buffer: Any, column: Column) -> Array:
    count = column.offset + len(column)
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=count, bitorder="little")
    return bits[column.offset :].view(np.bool_)


def has_value(column: Column) -> Array:
    if column.null_count in (0, len(column)):
        return np.full(len(column), column.null_count == 0)
    return _bits(column.buffers()[0], column)


def truths(column: Column) -> Array:
    """A boolean column, with null as false."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.bool_)
    result: Array = _bits(column.buffers()[1], column) & has_value(column)
    return result


def view(column: Column, dtype: Any, if_null: float = 0) -> Array:
    """A column of fixed-width numbers."""
    if column.null_count == len(column):
        return np.full(len(column), if_null, dtype)
    offset = column.offset * np.dtype(dtype).itemsize
    data = np.frombuffer(column.buffers()[1], dtype, len(column), offset)
    return np.where(has_value(column), data, if_null) if column.null_count else data


def from_numpy(array: Array, valid: Array | None = None) -> Column:
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    kind = pa.from_numpy_dtype(array.dtype)
    return pa.Array.from_buffers(kind, array.size, [bits, pa.py_buffer(array)])


def from_texts(texts: Sequence[str]) -> Column:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def read_numbers(column: Column, notation: Notation) -> tuple[Array, Array | None]:
    """A column as float64 with NaN for missing, and a mask of the cells that are not numbers."""
    bad = None
    if is_text(column):
        numbers, bad = _parse_numbers(column.cast(pa.string()), notation)
    else:
        floats = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
        numbers = view(floats, np.float64, np.nan)
    for word in notation.missing or ():
        if re.match(_NUMBER.format(r"\."), word):
            numbers = np.where(numbers == float(word), np.nan, numbers)
    return numbers, bad


def _parse_numbers(column: Column, notation: Notation) -> tuple[Array, Array | None]:
    pc = compute()
    column = pc.utf8_trim_whitespace(column)
    mark = {".": r"\.", ",": ",", None: "[.,]"}[notation.decimal]
    matches = pc.match_substring_regex(column, _NUMBER.format(mark))
    good, digits = truths(matches), column.filter(matches)
    if notation.decimal != ".":
        digits = pc.replace_substring(digits, ",", ".")
    numbers = np.full(len(column), np.nan)
    numbers[good] = view(digits.cast(pa.float64()), np.float64)
    bad = ~good & has_value(column)
    if bad.any():
        words = NOT_A_NUMBER if notation.missing is None else notation.missing
        pattern = "(?i)^(|" + "|".join(rf"\Q{word}\E" for word in words) + ")$"
        bad &= ~truths(pc.match_substring_regex(column, pattern))
    return numbers, bad if bad.any() else None


def read_categories(column: Column, notation: Notation) -> tuple[Array, list[str]]:
    """A column as int32 codes, NO_LABEL where missing, and the names that they stand for."""
    if column.null_count == len(column):
        return np.full(len(column), NO_LABEL, np.int32), []
    indexes, values = _distinct(column)
    numbers: dict[str, int] = {}
    table = []
    for value in values:
        name = _category_name(value, notation)
        table.append(numbers.setdefault(name, len(numbers)) if name else NO_LABEL)
    return np.array([*table, NO_LABEL], np.int32)[indexes], list(numbers)


def _distinct(column: Column) -> tuple[Array, list[Any]]:
    """Each cell's place among the distinct values, and those values. A null may have place -1."""
    kind = column.type
    if len(column) <= _FEW_CELLS and (pa.types.is_integer(kind) or pa.types.is_string(kind)):
        places: dict[Any, int] = {}
        indexes = [places.setdefault(value, len(places)) for value in column.to_pylist()]
        return np.array(indexes), list(places)
    if not pa.types.is_dictionary(kind):
        column = column.dictionary_encode()
    indexes = column.indices if column.type.index_type == pa.int32() else column.indices.cast("i4")
    return view(indexes, np.int32, -1), column.dictionary.to_pylist()


def _category_name(value: Any, notation: Notation) -> str:
    """Empty for a missing value."""
    if value is None or value != value:
        return ""
    name = category(str(value))
    if name == "?" == value and notation.missing is None and notation.keeps_question_mark:
        return name
    return "" if name in notation.missing_anywhere else name


def read_text(column: Column) -> Array:
    """A column as Python strings, unchanged but for outer spaces."""
    texts = ["" if value is None else str(value).strip() for value in column.to_pylist()]
    return np.array(texts, dtype=object)
