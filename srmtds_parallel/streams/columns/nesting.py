"""Nested objects as dotted columns: `{"user": {"age": 30}}` has the column `user.age`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from ..._names import key, quoted
from ...errors import InputError
from ..rows.limits import MAX_DEPTH
from ..rows.schema import Schema
from .arrays import Column
from .naming import column_name, words_in


class Nesting(NamedTuple):
    """Which objects stay one column, so that they can be left out or copied as a whole."""

    whole: frozenset[str] = frozenset()  # Keys.
    opens_any: bool = True

    @staticmethod
    def of(named: tuple[str, ...], schema: Schema | None) -> "Nesting":
        """Those that are `named` or that a model leaves out, unless it uses what is in them."""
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


def _check_depth(name: str, depth: int) -> None:
    if depth == MAX_DEPTH:
        raise InputError(f"{quoted(name)} is nested more than {MAX_DEPTH} deep, which is the limit")
