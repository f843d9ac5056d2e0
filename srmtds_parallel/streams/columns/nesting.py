"""Nested objects as dotted columns: `{"user": {"age": 30}}` has the column `user.age`."""

import collections
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from ...errors import InputError
from ...support import key, quoted
from ..rows import Schema
from ..rows.limits import MAX_COLUMNS, MAX_DEPTH, check_width
from .arrays import Column
from .naming import column_name, words_in

_MANY_KEYS = 300


class Nesting(NamedTuple):
    """Which objects stay one column, so that they can be left out or copied as a whole."""

    whole: frozenset[str] = frozenset()  # Keys.
    opens_any: bool = True

    @staticmethod
    def of(named: tuple[str, ...], schema: Schema | None) -> "Nesting":
        """Keep the objects that are `named` or left out, unless the model uses their keys."""
        whole = set(map(key, [*words_in(named), *(schema.header.left_out if schema else ())]))
        if whole and schema:
            used = [schema.target, *(attribute.name for attribute in schema.attributes)]
            whole -= {key(parent) for name in used if "." in name for parent in parents(name)}
        return Nesting(frozenset(whole))

    def opens(self, name: str) -> bool:
        return self.opens_any and key(name) not in self.whole

    def flat_columns(
        self, columns: Iterable[tuple[str, Column]], depth: int = 0
    ) -> Iterator[tuple[str, Column]]:
        for name, column in columns:
            if pa.types.is_struct(column.type) and self.opens(name):
                _check_depth(name, depth)
                names = [f"{name}.{field.name}" for field in column.type]
                yield from self.flat_columns(zip(names, column.flatten(), strict=True), depth + 1)
            else:
                yield name, column

    def flat_row(self, row: Mapping[Any, Any], parent: str = "", depth: int = 0) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for inner, value in row.items():
            name = f"{parent}.{column_name(str(inner))}" if depth else column_name(inner)
            if isinstance(value, Mapping) and self.opens(name):
                _check_depth(name, depth)
                flat |= self.flat_row(value, name, depth + 1)
            elif value is not None or name not in flat:
                flat[name] = value
        return flat


def parents(name: str) -> list[str]:
    """`a` and `a.b` for `a.b.c`."""
    return [name[:at] for at, character in enumerate(name) if character == "."]


def check_names(source: str, names: Collection[str]) -> None:
    """Refuse too many columns, and name the object that brings most of them."""
    if len(names) <= MAX_COLUMNS + 1:
        return
    counts = collections.Counter(parent for name in names for parent in parents(name))
    large = [parent for parent, n in counts.items() if 2 * n > len(names)]
    hint = f". Most are keys of {quoted(large[-1])}, so ignore that column" if large else ""
    check_width(source, len(names), hint)


def maps_among(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """The objects in some flat rows whose keys are many and seldom repeat, as IDs do."""
    n_keys: collections.Counter[str] = collections.Counter()
    n_values: collections.Counter[str] = collections.Counter()
    for name, n in collections.Counter(name for row in rows for name in row).items():
        for parent in parents(name):
            n_keys[parent] += 1
            n_values[parent] += n
    maps = [name for name, n in n_keys.items() if n >= _MANY_KEYS and 2 * n > n_values[name]]
    # Of an object and the map inside it, only the map.
    return [name for name in maps if not any(name in parents(other) for other in maps)]


def _check_depth(name: str, depth: int) -> None:
    if depth == MAX_DEPTH:
        raise InputError(f"{quoted(name)} is nested more than {MAX_DEPTH} deep, which is the limit")
