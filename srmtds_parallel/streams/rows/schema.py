"""The schema: a model's attributes, categories and classes, numbered as training first meets them.

An attribute exists from the first training row that has a value for it. Those that begin on the
same row are numbered by name, so the order of a file's columns never matters.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..._names import quoted
from ..._types import Array
from ...errors import InputError
from ...notices import Notices
from ..values import Label, labels_for, looks_continuous
from .block import NO_LABEL, Block, Header, attribute_order, recode
from .codes import Codes
from .limits import MAX_CATEGORIES, MAX_CLASSES, check_width

_ENOUGH_ROWS = 20
LOOKS_CONTINUOUS = "looks continuous, but this is a classifier, so each value is a class"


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
        if all(part.weights is None for part in parts):
            return Batch(values, labels)
        weights = [np.ones(p.labels.size) if p.weights is None else p.weights for p in parts]
        return Batch(values, labels, np.concatenate(weights))


@dataclass
class Attribute:
    name: str
    categories: Codes | None  # None if it is numeric.

    @property
    def kind(self) -> str:
        return "numeric" if self.categories is None else "nominal"


def _warn_if_all_unknown(
    attribute: Attribute, table: list[float], codes: Array, names: list[str], notices: Notices
) -> None:
    """Then the column is most likely spelled otherwise than in training."""
    known = attribute.categories.names if attribute.categories else []
    if (
        not any(code < len(known) for code in table)
        and np.count_nonzero(codes >= 0) >= _ENOUGH_ROWS
    ):
        notices.warn(
            f"column {quoted(attribute.name)} has values such as {quoted(min(names))}, and none of "
            f"those in training, such as {quoted(known[0])}"
        )


@dataclass
class Schema:
    header: Header = field(default_factory=Header)
    attributes: list[Attribute] = field(default_factory=list)
    classes: Codes = field(default_factory=Codes)
    given_labels: dict[str, Label] = field(default_factory=dict)  # Of classes that came typed.
    is_first_release: bool = False  # Version 0.1 began the model; see `streams/legacy.py`.

    @property
    def target(self) -> str:
        return self.header.target

    @property
    def columns(self) -> list[str]:
        """All of the training table's, in its order, and then the attributes that came later."""
        names = [*self.header.columns, *(attribute.name for attribute in self.attributes)]
        return list(dict.fromkeys(names))

    @property
    def ignored(self) -> list[str]:
        """The columns that are neither an attribute nor the target."""
        used = {attribute.name for attribute in self.attributes} | {self.target}
        return [name for name in self.columns if name not in used]

    @property
    def empty(self) -> list[str]:
        """Those of `ignored` that only await a value."""
        return [name for name in self.ignored if name not in self.header.left_out]

    @property
    def labels(self) -> list[Label]:
        """The classes as they were given."""
        return labels_for(self.classes.names, self.given_labels)

    @property
    def has_question_mark(self) -> bool:
        """As a category or a class."""
        every = [self.classes, *(attribute.categories for attribute in self.attributes)]
        return any(codes and "?" in codes.numbers for codes in every)

    @property
    def nominal(self) -> list[bool]:
        return [attribute.categories is not None for attribute in self.attributes]

    @property
    def n_categories(self) -> list[int | None]:
        """None for a numeric attribute."""
        return [len(a.categories.names) if a.categories else None for a in self.attributes]

    def learn(self, block: Block, notices: Notices) -> Batch:
        """Encode labelled training rows, and take in whatever is new in them.

        A block that is refused adds no class, attribute or category.
        """
        self.header = block.header or self.header
        added = self._new_columns(block)
        self._learn_classes(block, notices)
        for _, column in added:
            codes = None if block.categories[column] is None else Codes()
            self.attributes.append(Attribute(block.names[column], codes))
        if any(block.categories):
            self._learn_categories(block, notices)
        values, first_value_rows = self.encode(block, notices), [row for row, _ in added]
        if block.absent == 0:  # Zeros before an attribute's first row are not yet its values.
            values = values.copy() if first_value_rows and values is block.values else values
            for row, at in zip(
                first_value_rows,
                range(len(values) - len(first_value_rows), len(values)),
                strict=True,
            ):
                values[at, :row] = np.nan
        table = [
            NO_LABEL if code is None else code for code in map(self.classes.find, block.classes)
        ]
        return Batch(values, np.array(table, np.int32)[block.labels], block.weights)

    def _learn_classes(self, block: Block, notices: Notices) -> None:
        n_known = len(self.classes.names)
        if not self.classes.learn(block.classes, block.labels, MAX_CLASSES, self.target, notices):
            self.classes = Codes(self.classes.names[:n_known])
            raise InputError(
                f"the target {quoted(self.target)} has more than {MAX_CLASSES:,} classes, "
                "which is the limit. Is it the right column?"
            )
        names, given = self.classes.names, block.given_labels
        self.given_labels |= {name: given[name] for name in names[n_known:] if name in given}
        if names[n_known:] and looks_continuous(names) and not looks_continuous(names[:n_known]):
            notices.warn(f"the target {quoted(self.target)} {LOOKS_CONTINUOUS}")

    def _learn_categories(self, block: Block, notices: Notices) -> None:
        for attribute, column in zip(self.attributes, self._columns_in(block), strict=True):
            codes, names = (
                attribute.categories,
                None if column is None else block.categories[column],
            )
            if codes is None or names is None or codes.is_full:
                continue
            if not codes.learn(
                names, block.values[column], MAX_CATEGORIES, attribute.name, notices
            ):
                codes.is_full = True
                notices.warn(
                    f"column {quoted(attribute.name)} has more than {MAX_CATEGORIES:,} "
                    "categories; the later ones count as missing"
                )

    def encode(self, block: Block, notices: Notices) -> Array:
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
                table = [attribute.categories.code(name, attribute.name, notices) for name in names]
                out[:] = recode(block.values[column], table)
                _warn_if_all_unknown(attribute, table, out, names, notices)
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
        classes = Codes(self.classes.names[:n_classes])
        given = {name: x for name, x in self.given_labels.items() if name in classes.numbers}
        return replace(self, attributes=attributes, classes=classes, given_labels=given)

    def _columns_in(self, block: Block) -> list[int | None]:
        places = {name: column for column, name in enumerate(block.names)}
        return [places.get(attribute.name) for attribute in self.attributes]

    def _new_columns(self, block: Block) -> list[tuple[int, int]]:
        """The row and column of each first value in `block`, in the order of new attributes."""
        known, found = {attribute.name for attribute in self.attributes}, []
        for column, name in enumerate(block.names):
            if name not in known:
                present = ~np.isnan(block.values[column]) & (block.values[column] != block.absent)
                if present.any():
                    found.append((int(present.argmax()), attribute_order(name), column))
        check_width("the input", len(known) + len(found) + 1, "; ignore some")
        return [(row, column) for row, _, column in sorted(found)]

    def kinds(self) -> dict[str, str]:
        """The settled role of each column."""
        kinds = dict.fromkeys(self.header.left_out, "ignored")
        return kinds | {attribute.name: attribute.kind for attribute in self.attributes}

    def in_table_order(self, names: Iterable[str]) -> list[str]:
        """Columns that the training table lacks come last."""
        places = {name: place for place, name in enumerate(self.columns)}
        return sorted(names, key=lambda name: places.get(name, len(places)))

    def for_report(self) -> dict[str, Any]:
        """Attributes are in the table's order."""
        kinds = {attribute.name: attribute.kind for attribute in self.attributes}
        return {
            "target": self.target,
            "classes": list(self.classes.names),
            "attributes": [{"name": n, "kind": kinds[n]} for n in self.in_table_order(kinds)],
            "ignored": self.ignored,
        }
