"""The schema: a model's attributes, categories and classes, numbered as training first meets them.

An attribute exists from the first training row that has a value for it. Those that begin on the
same row are numbered by name, so the order of a file's columns never matters.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .block import NO_LABEL, Array, Block, first_rows, recode
from .limits import MAX_CATEGORIES, MAX_CLASSES, check_width
from .names import key, loosely, quoted

log = logging.getLogger("srmtds")


class Batch(NamedTuple):
    """Rows in a schema's codes."""

    values: Array  # float64 (attributes, rows); NaN is missing
    labels: Array  # int32 (rows,)
    weights: Array | None = None  # float64 (rows,)

    def part(self, start: int, stop: int) -> "Batch":
        weights = None if self.weights is None else self.weights[start:stop]
        return Batch(self.values[:, start:stop], self.labels[start:stop], weights)

    @staticmethod
    def joined(parts: list["Batch"], n_attributes: int) -> "Batch":
        """Attributes that came after a part are missing in it."""
        if len(parts) == 1 and len(parts[0].values) == n_attributes:
            return parts[0]
        labels = np.concatenate([part.labels for part in parts])
        values, start = np.empty((n_attributes, labels.size)), 0
        for part in parts:
            own = values[:, start : start + part.labels.size]
            own[: len(part.values)], own[len(part.values) :] = part.values, np.nan
            start += part.labels.size
        weights = [part.weights for part in parts if part.weights is not None]
        return Batch(values, labels, np.concatenate(weights) if weights else None)


class Codes:
    """Names, numbered in order of arrival."""

    def __init__(self, names: list[str] | None = None) -> None:
        self.names: list[str] = []
        self.numbers: dict[str, int] = {}
        self.spellings: dict[str, list[str]] = {}
        self.is_full, self._warned_of = False, set[str]()
        for name in names or []:
            self.add(name)

    def add(self, name: str) -> None:
        self.numbers[name] = len(self.names)
        self.names.append(name)
        self.spellings.setdefault(loosely(name), []).append(name)

    def learn(self, names: list[str], codes: Array, most: int, column: str) -> bool:
        """Add the `names` that `codes` uses. False if they do not all fit."""
        new = [code for code, name in enumerate(names) if name not in self.numbers]
        for _, code in first_rows(codes, new, len(names)) if new else []:
            if len(self.names) >= most:
                return False
            if names[code] not in self.numbers:
                self.add(names[code])
                self._warn_if_alike(names[code], column)
        return True

    def code(self, name: str, column: str) -> float:
        """An unknown category gets the next free code, which no tree has seen."""
        if name in self.numbers:
            return self.numbers[name]
        if name.lower() in ("true", "false") and name.lower() in self.spellings:  # Formats differ.
            return self.numbers[self.spellings[name.lower()][0]]
        self._warn_if_alike(name, column)
        return len(self.names) if len(self.names) < MAX_CATEGORIES else np.nan

    def _warn_if_alike(self, name: str, column: str) -> None:
        first = self.spellings.get(loosely(name), [name])[0]
        if first != name and name not in self._warned_of and len(self._warned_of) < 3:
            self._warned_of.add(name)
            message = "column %s has both %s and %s, which count as different values"
            log.warning(message, quoted(column), quoted(first), quoted(name))


@dataclass
class Attribute:
    name: str
    categories: Codes | None  # None if it is numeric.

    @property
    def kind(self) -> str:
        return "numeric" if self.categories is None else "nominal"


@dataclass
class Schema:
    target: str = ""
    columns: list[str] = field(default_factory=list)  # All of the training table's, in its order.
    ignored: list[str] = field(default_factory=list)
    empty: list[str] = field(default_factory=list)  # Those of `ignored` that await a value.
    attributes: list[Attribute] = field(default_factory=list)
    classes: Codes = field(default_factory=Codes)
    label_type: str = ""  # What Python callers gave: str, int, float or bool.

    def learn(self, block: Block) -> Batch:
        """Encode labelled training rows, and take in whatever is new in them."""
        known = list(self.classes.names)
        if not self.classes.learn(block.classes, block.labels, MAX_CLASSES, self.target):
            self.classes = Codes(known)  # The model stays fit to be saved.
            raise InputError(
                f"the target {quoted(self.target)} has more than {MAX_CLASSES:,} classes. "
                "Name the class column with --target"
            )
        births = self._add_attributes(block)
        for attribute, column in zip(self.attributes, self._columns_in(block), strict=True):
            names = None if column is None else block.categories[column]
            if attribute.categories is None or names is None:
                continue
            codes = attribute.categories
            if not codes.is_full and not codes.learn(
                names, block.values[column], MAX_CATEGORIES, attribute.name
            ):
                codes.is_full = True
                log.warning(
                    "column %s has more than %s categories; the later ones count as missing",
                    quoted(attribute.name),
                    f"{MAX_CATEGORIES:,}",
                )
        values = self.encode(block)
        if block.absent == 0:  # Zeros before an attribute's first row are not yet its values.
            values = values.copy() if births and values is block.values else values
            for row, at in zip(births, range(len(values) - len(births), len(values)), strict=True):
                values[at, :row] = np.nan
        table = [self.classes.numbers.get(name, NO_LABEL) for name in block.classes]
        return Batch(values, np.array(table, np.int32)[block.labels], block.weights)

    def encode(self, block: Block) -> Array:
        """A block's values, (attributes, rows)."""
        columns = self._columns_in(block)
        if columns == list(range(len(block.names))) and not any(block.categories):
            return block.values
        values = np.empty((len(columns), len(block)))
        for out, attribute, column in zip(values, self.attributes, columns, strict=True):
            if column is None:
                out[:] = block.absent
            elif attribute.categories is None or (names := block.categories[column]) is None:
                out[:] = block.values[column]
            else:
                table = [attribute.categories.code(name, attribute.name) for name in names]
                out[:] = recode(block.values[column], table)
        return values

    def decode(self, batch: Batch) -> Block:
        names = [attribute.name for attribute in self.attributes]
        categories = [a.categories.names if a.categories else None for a in self.attributes]
        return Block(names, categories, batch.values, self.classes.names, *batch[1:])

    def limited_to(self, n_categories: list[int], n_classes: int) -> "Schema":
        """The schema as it was with so many classes, attributes and categories of each."""
        attributes = [
            Attribute(a.name, a.categories and Codes(a.categories.names[:n]))
            for a, n in zip(self.attributes, n_categories, strict=False)
        ]
        return replace(self, attributes=attributes, classes=Codes(self.classes.names[:n_classes]))

    def _columns_in(self, block: Block) -> list[int | None]:
        places = {key(name): column for column, name in enumerate(block.names)}
        return [places.get(key(attribute.name)) for attribute in self.attributes]

    def _add_attributes(self, block: Block) -> list[int]:
        """Add the columns that have their first value in `block`, and return the rows of those."""
        known, born = {key(attribute.name) for attribute in self.attributes}, []
        for column, name in enumerate(block.names):
            if key(name) not in known:
                present = ~np.isnan(block.values[column]) & (block.values[column] != block.absent)
                if present.any():
                    born.append((int(present.argmax()), key(name), column))
        check_width("the input", len(known) + len(born) + 1)
        for _, _, column in sorted(born):
            codes = None if block.categories[column] is None else Codes()
            self.attributes.append(Attribute(block.names[column], codes))
        return [row for row, _, _ in sorted(born)]

    def kinds(self) -> dict[str, str]:
        """The settled role of each column, by key."""
        unused = [self.target, *(name for name in self.ignored if name not in self.empty)]
        kinds = {key(name): "ignored" for name in unused if name}
        return kinds | {key(attribute.name): attribute.kind for attribute in self.attributes}

    def in_table_order(self, names: Iterable[str]) -> list[str]:
        """Columns that the training table lacks come last."""
        places = {key(name): place for place, name in enumerate(self.columns)}
        return sorted(names, key=lambda name: places.get(key(name), len(places)))

    def summary(self) -> dict[str, Any]:
        """For reports: attributes in the table's order."""
        kinds = {attribute.name: attribute.kind for attribute in self.attributes}
        return {
            "target": self.target,
            "classes": list(self.classes.names),
            "attributes": [{"name": n, "kind": kinds[n]} for n in self.in_table_order(kinds)],
            "ignored": list(self.ignored),
        }
