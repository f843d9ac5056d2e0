"""A fast way from dict rows to a batch, for rows that bring nothing new and nothing doubtful.

Its values are exactly those of the usual way, which any other row must take.
"""

import math
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from ..errors import InputError
from ..support import LONGEST_CACHED, Array
from .columns import Nesting, Plan
from .columns.categories import read_categories
from .columns.naming import SPARSE_KEYS, column_name
from .columns.numbers import MOST_EXACT, missing_numbers
from .columns.objects import values_of
from .columns.signs import plain_reader
from .columns.single_cells import hash_of, minutes_of, tokens_of_category
from .columns.texts import are_rounded, may_be_rounded, read_identifiers, read_text
from .columns.times import read_times
from .columns.zones import LOCAL
from .rows import DATETIME, HASHED, NO_LABEL, TEXT, Attribute, EncodedBatch, Schema, Tokens, recode
from .rows.words import tokens_of_categories
from .values import NOT_A_NUMBER, name_of

Row = Mapping[Any, Any]

_NO_NUMBER = frozenset(["", *NOT_A_NUMBER])
_NO_LABEL = np.full(1, NO_LABEL, np.int32)
_MOST_SPELLINGS = 10_000  # That are remembered for a column.


class _Unusual(Exception):
    """The rows must go the usual way."""


def plain(value: Any) -> Any:
    """One of numpy's numbers as Python's. Its durations are integers too, but in any unit."""
    return value.item() if isinstance(value, np.generic) and value.dtype.kind in "iuf" else value


class _Spellings(dict[Any, float]):
    """A column's codes by the values that rows have had. NaN equals none of those."""

    def __missing__(self, value: Any) -> float:
        if type(value) is float and value != value:
            return value
        raise KeyError


class KnownRows:
    """Valid until the schema or the plan changes. Threads may share it."""

    def __init__(self, schema: Schema, plan: Plan, nesting: Nesting) -> None:
        self._schema, self._plan, self._nesting = schema, plan, nesting
        attributes, self._missing = schema.attributes, missing_numbers(plan.notation)
        self._is_usable = SPARSE_KEYS not in plan.kinds
        self._places = {attribute.name: at for at, attribute in enumerate(attributes)}
        self._inputs = {a.name: self._places[a.name] for a in schema.inputs}
        # Times, identifiers and text are read a column at a time. Other values are *plain*.
        self._events = {at: attributes[at] for at in schema.event_places}
        self._codes = {
            at: _Spellings()
            for at, a in enumerate(attributes)
            if a.categories and at not in self._events
        }
        self._readers: dict[int, Callable[[str], float | None]] = {}
        others = self._codes.keys() | self._events
        self._numeric = [at for at in range(len(attributes)) if at not in others]
        self.is_all_plain = not self._events and not self._missing  # Then `plain_values` will do.
        self._pack = struct.Struct(f"{len(attributes)}d").pack
        self._expect([])  # Only a row that has been checked shows that the types are plain.

    def _expect(self, keys: list[Any]) -> None:
        """Expect the keys of a full row: the attributes' in order, then those left out."""
        n_keys = len(keys) if self._is_usable and len(keys) >= max(2, len(self._places)) else -1
        take: Any = operator.itemgetter(*keys or [None])
        self._expected = n_keys, take, len(keys) == len(self._numeric)  # At once, for threads.

    def plain_values(self, row: Row) -> bytes | None:
        """A float64 for each attribute, with NaN for those that are not plain."""
        n_keys, take, is_all_numbers = self._expected
        try:
            if type(row) is dict and len(row) == n_keys:
                values = take(row)
                if not is_all_numbers:
                    values = list(values[: len(self._places)])
                    for at, codes in self._codes.items():
                        values[at] = codes[values[at]]
                    for at in self._events:
                        values[at] = math.nan
                return self._pack(*values)
        except (KeyError, TypeError, OverflowError, struct.error):
            pass
        try:
            return self._plain_values_key_by_key(row)
        except (_Unusual, InputError):
            return None

    def _flat(self, row: Row) -> Row:
        return self._nesting.flat_row(row) if dict in map(type, row.values()) else row

    def _plain_values_key_by_key(self, row: Row) -> bytes:
        if not self._is_usable or not isinstance(row, Mapping):
            raise _Unusual
        values, keys, left_out = [math.nan] * len(self._places), {}, []
        for key, value in (flat := self._flat(row)).items():
            name = key if type(key) is str else column_name(key)
            if (at := self._inputs.get(name)) is None:
                is_left_out = name in self._plan.header.left_out
                if not is_left_out and not (value is None and name in self._plan.columns):
                    raise _Unusual
                left_out += [key] if is_left_out else []
            elif at in keys or (at in self._events and name != key):
                raise _Unusual
            else:
                keys[at] = key
                if at not in self._events:
                    values[at] = self._plain_value(at, value)
        if not keys:
            raise _Unusual
        if flat is row and len(keys) == len(values):
            self._expect([*(keys[at] for at in range(len(keys))), *left_out])
        return self._pack(*values)

    def _plain_value(self, at: int, value: Any) -> float:
        categories = self._schema.attributes[at].categories
        if categories is None or not isinstance(value, np.floating):  # A float32 has its own name.
            value = float(value) if categories is None and type(value) is Decimal else plain(value)
        if not isinstance(value, str | float | int | None):
            raise _Unusual
        is_exact = not isinstance(value, int) or abs(value) <= MOST_EXACT
        if categories is None:
            if isinstance(value, str):
                return self._number_in(at, value)
            if not is_exact:
                raise _Unusual
            return math.nan if value is None else float(value)
        if (isinstance(value, float) and abs(value) > MOST_EXACT) or may_be_rounded(str(value)):
            raise _Unusual
        name = name_of(value, self._plan.notation)
        if (code := categories.find(name) if name else math.nan) is None:
            raise _Unusual
        is_key = is_exact and (not isinstance(value, float) or abs(value) < MOST_EXACT)
        is_key &= not isinstance(value, str) or len(value) <= LONGEST_CACHED
        if is_key and len(self._codes[at]) < _MOST_SPELLINGS:
            self._codes[at][value] = code
        return code

    def _number_in(self, at: int, text: str) -> float:
        if self._plan.notation.missing is not None:
            raise _Unusual
        if at not in self._readers:
            notation = self._plan.notation_of(self._schema.attributes[at].name)
            self._readers[at] = plain_reader(notation.convention)
        number = math.nan if text in _NO_NUMBER else self._readers[at](text)
        if number is None:
            raise _Unusual
        return number

    def batch(self, rows: Sequence[Row], learns: bool = False) -> EncodedBatch | None:
        """Encode rows without labels. Rows that it `learns` may not have a new category."""
        packed = bytearray()
        for row in rows:
            if (own := self.plain_values(row)) is None:
                return None
            packed += own
        if len(rows) == 1 and self.is_all_plain:
            return EncodedBatch(np.frombuffer(packed)[:, None], _NO_LABEL.copy())
        values = np.frombuffer(packed).reshape(len(rows), len(self._places)).T.copy()
        if self._missing:
            numbers = values[self._numeric]
            values[self._numeric] = np.where(np.isin(numbers, self._missing), np.nan, numbers)
        tokens: dict[int, Tokens] = {}
        flat = list(map(self._flat, rows)) if self._events else []
        try:
            for at, attribute in self._events.items():
                cells = [row.get(attribute.name) for row in flat]
                found = self._event_cell(attribute, cells[0], learns) if len(cells) == 1 else None
                values[at], own_tokens = found or self._event_column(attribute, cells, learns)
                tokens |= {at: own_tokens} if own_tokens else {}
        except (_Unusual, pa.ArrowException, UnicodeError, OverflowError):
            return None
        return EncodedBatch(values, np.full(len(rows), NO_LABEL, np.int32), tokens=tokens)

    def _event_cell(
        self, attribute: Attribute, cell: Any, learns: bool
    ) -> tuple[float, Tokens | None] | None:
        notation = self._plan.notation_of(attribute.name)
        if attribute.event_kind == DATETIME:
            minutes = minutes_of(cell, notation)
            return None if minutes is None else (minutes, None)
        if attribute.event_kind:
            return hash_of(cell, notation, attribute.event_kind == TEXT)
        if cell is not None and (
            type(cell) is not str or len(cell) > LONGEST_CACHED or "+" in cell
        ):
            return None
        name = name_of(cell, notation)
        [code] = self._codes_of(attribute, [name], learns) if name else [math.nan]
        return code, tokens_of_category(name)

    def _event_column(
        self, attribute: Attribute, cells: list[Any], learns: bool
    ) -> tuple[Array, Tokens | None]:
        notation, (column, mixed, _) = self._plan.notation_of(attribute.name), values_of(cells)
        if mixed is not None or pa.types.is_nested(column.type):
            raise _Unusual
        if attribute.event_kind not in (TEXT, DATETIME) and are_rounded(column) is not None:
            raise _Unusual
        if attribute.event_kind == HASHED:
            return read_identifiers(column, notation), None
        if attribute.event_kind == TEXT:
            return read_text(column, notation)
        if attribute.event_kind == DATETIME:
            order = self._plan.stated_date_order or self._plan.date_orders.get(attribute.name)
            times = read_times(column, notation, order)
            has_warning = times.is_ambiguous or times.lacks_years or times.has_small_numbers
            has_warning |= notation.convention == LOCAL and bool(times.is_utc.any())
            if has_warning or times.bad is not None or times.order not in (None, order):
                raise _Unusual
            return times.minutes, None
        codes, names = read_categories(column, notation)
        places = np.where(codes == NO_LABEL, np.nan, codes)
        table = self._codes_of(attribute, names, learns)
        return recode(places, table), tokens_of_categories(names, places)

    def _codes_of(self, attribute: Attribute, names: list[str], learns: bool) -> list[float]:
        """The codes of categories that are hashed as well, where an unknown one is no rarity."""
        known = attribute.categories
        assert known is not None
        may_grow = learns and not self._schema.is_full(attribute)
        would_grow = may_grow and None in map(known.find, names)
        if would_grow or any(map(known.resembles_another, names)):
            raise _Unusual
        return [known.code(name, self._schema.most_categories) for name in names]
