"""Tables as CSV that is safe to open in a spreadsheet, and as JSON."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ..columns import Column, arrays, compute, from_texts, is_text
from ..values import as_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[+-]((\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?)?")
# A semicolon or tab would start a new cell where the spreadsheet splits on those.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def _spelled(column: Column, spell: Callable[[Any], str]) -> Column:
    """A column as text, with `spell` called once for each different value that is no number."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.string())
    if is_text(column) and not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    if pa.types.is_dictionary(column.type):
        return _spelled_each(column.dictionary, spell).take(column.indices)
    return _spelled_each(column, spell)


def _spelled_each(column: Column, spell: Callable[[Any], str]) -> Column:
    return from_texts([None if x is None else spell(x) for x in arrays.to_objects(column)])


def _lines(pieces: list[Column | str], for_null: str) -> Any:
    """The bytes of each row's pieces, one after another. A `str` stands in every row."""
    parts = [from_texts([piece])[0] if isinstance(piece, str) else piece for piece in pieces]
    lines = compute().binary_join_element_wise(
        *parts, from_texts([""])[0], null_handling="replace", null_replacement=for_null
    )
    _, ends, text = lines.buffers()
    return text[: np.frombuffer(ends, np.int32)[len(lines)]]


class CsvWriter:
    """Writes CSV. Unless `raw`, text that a spreadsheet runs as a formula gets an apostrophe."""

    def __init__(self, file: Any, names: list[str], delimiter: str, raw: bool) -> None:
        self._file, self._delimiter, self._raw = file, delimiter, raw
        if names:
            file.write(delimiter.join(map(self._cell, names)).encode() + b"\n")

    def _cell(self, value: Any) -> str:
        text = _json(value) if isinstance(value, dict | list) else as_text(value)
        if not self._raw and _FORMULA.match(text) and not _HARMLESS.fullmatch(text):
            text = "'" + text
        needs_quotes = _NEEDS_QUOTES.search(text) or self._delimiter in text
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text

    def write(self, columns: list[Column]) -> None:
        pieces = [x for column in columns for x in (_spelled(column, self._cell), self._delimiter)]
        # An empty line would be read back as no row at all.
        self._file.write(_lines([*pieces[:-1], "\n"], '""' if len(columns) == 1 else ""))
        self._file.flush()

    def close(self) -> None:
        pass


def _json(value: Any) -> str:
    return json.dumps(_finite(value), ensure_ascii=False, default=as_text)


def _finite(value: Any) -> Any:
    """JSON has neither NaN nor infinity."""
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class JsonWriter:
    """An object on each line; with `is_array`, inside one array."""

    def __init__(self, file: Any, names: list[str], is_array: bool) -> None:
        self._file, self._is_array, self._is_first = file, is_array, True
        self._keys = [f"{', ' if at else '{'}{_json(name)}: " for at, name in enumerate(names)]
        if is_array:
            file.write(b"[")

    def write(self, columns: list[Column]) -> None:
        pieces = [x for pair in zip(self._keys, map(_as_json, columns), strict=True) for x in pair]
        if self._is_array:
            self._file.write(_lines([",\n", *pieces, "}"], "null")[int(self._is_first) :])
        else:
            self._file.write(_lines([*pieces, "}\n"], "null"))
        self._is_first = False
        self._file.flush()

    def close(self) -> None:
        if self._is_array:
            self._file.write(b"\n]\n")


def _as_json(column: Column) -> Column:
    if not pa.types.is_floating(column.type):
        return _spelled(column, _json)
    numbers = arrays.view(column, f"f{column.type.byte_width}")
    is_finite = np.isfinite(numbers) & arrays.has_value(column)
    texts = arrays.from_numpy(numbers, is_finite).cast(pa.string())
    return compute().replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")  # A float stays one.
