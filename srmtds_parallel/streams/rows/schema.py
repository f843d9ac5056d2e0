"""The schema: a model's attributes, categories and classes, numbered as training first meets them.

An attribute exists from the first training row that has a value for it. Those that begin on the
same row are numbered by name, so the order of a file's columns never matters.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ...notices import Notices
from ...support import Array, listing, quoted, share
from ...support.discretion import quoted_value
from ..values import NOT_A_NUMBER, Label, as_number, labels_for, looks_continuous
from . import limits
from .codes import Codes, is_sealed
from .encoded import EncodedBatch
from .limits import MAX_CATEGORIES, MAX_CLASSES, check_width
from .parsed import NO_LABEL, Header, ParsedBatch, are_numbers, attribute_order, recode
from .tokens import Tokens
from .words import WORDS_OF_A_SENTENCE, count_words, tokens_of_categories

_ENOUGH_ROWS, _FEW_CATEGORIES, _MANY_NUMBERS = 20, 20, 100
_NO_CLASS = {*map(str.upper, NOT_A_NUMBER), "-", "--"} - {"NONE", "?"}
LOOKS_CONTINUOUS = (
    "looks continuous, but this is a classifier, so each value is a class. To predict a number, "
    'use --task regression (in Python, task="regression" or a regressor)'
)


@dataclass
class Attribute:
    name: str
    categories: Codes | None  # None unless it is nominal.
    event_kind: str = ""

    @property
    def kind(self) -> str:
        return self.event_kind or ("numeric" if self.categories is None else "nominal")


class Derived(NamedTuple):
    """A feature that the history of a row's entities gives."""

    column: str  # The one that it counts under.
    name: str  # It follows the column's.
    topic: str  # Features of one topic make one reason in an explanation.
    others: tuple[str, ...] = ()  # The other columns that it is made from.
    is_of_labels: bool = False
    # A series' level over its scale. A value of 0 has the score 1 less that.
    is_level: bool = False


def _warn_if_all_unknown(
    attribute: Attribute, table: list[float], codes: Array, names: list[str], notices: Notices
) -> None:
    """Warn if no category is known: the column is likely spelled otherwise than in training."""
    known = attribute.categories.names if attribute.categories else []
    is_any_known = any(code < len(known) for code in table)
    if known and not is_any_known and np.count_nonzero(codes >= 0) >= _ENOUGH_ROWS:
        has = "none of its values in training"
        if len(known) <= _FEW_CATEGORIES and not is_sealed(known[0]):  # Others may be people's.
            now, then = quoted_value(min(names)), quoted_value(known[0])
            has = f"values such as {now}, and none of those in training, such as {then}"
        notices.warn(f"column {quoted(attribute.name)} has {has}")


def _warn_if_numbers(name: str, categories: list[str], notices: Notices) -> None:
    """A column that came after the first rows was judged from one value, which may have misled."""
    numbers = [number for number in map(as_number, categories) if number is not None]
    if len(numbers) > 0.8 * len(categories) and any(
        number % 1 for number in numbers if abs(number) < 2**53
    ):
        notices.warn(
            f"column {quoted(name)} looks like numbers, but is read as categories (see --numeric)"
        )


def _warn_if_text(name: str, categories: list[str], notices: Notices) -> None:
    if sum(map(count_words, categories)) >= WORDS_OF_A_SENTENCE * len(categories):
        notices.warn(
            f"column {quoted(name)} looks like free text, but is read as categories "
            "(--text uses its words)"
        )


@dataclass
class Schema:
    header: Header = field(default_factory=Header)
    attributes: list[Attribute] = field(default_factory=list)
    classes: Codes = field(default_factory=Codes)
    raw_labels: dict[str, Label] = field(default_factory=dict)  # Of classes that came typed.
    derived: tuple[Derived, ...] = ()  # What a batch's `history` holds.

    @property
    def target(self) -> str:
        return self.header.target

    @property
    def columns(self) -> list[str]:
        """The training table's columns in its order, and then the attributes that came later."""
        names = [*self.header.columns, *(attribute.name for attribute in self.attributes)]
        return list(dict.fromkeys(names))

    @property
    def attribute_names(self) -> list[str]:
        """The attributes' names in the table's order."""
        return self.in_table_order(attribute.name for attribute in self.attributes)

    @property
    def inputs(self) -> list[Attribute]:
        """The attributes, but for any that has been left out since the model first learned it."""
        return [a for a in self.attributes if a.name not in self.header.left_out]

    @property
    def ignored(self) -> list[str]:
        """The columns that are neither an attribute nor the target."""
        used = {attribute.name for attribute in self.attributes} | {self.target}
        return [name for name in self.columns if name not in used]

    @property
    def empty(self) -> list[str]:
        """The `ignored` columns that only await a value."""
        return [name for name in self.ignored if name not in self.header.left_out]

    @property
    def has_numeric_target(self) -> bool:
        return self.header.has_numeric_target

    @property
    def n_strata(self) -> int:
        """The number of groups that `EncodedBatch.strata` sorts rows into."""
        return 1 if self.has_numeric_target else len(self.classes.names)

    @property
    def labels(self) -> list[Label]:
        """The classes as they were given."""
        return labels_for(self.classes.names, self.raw_labels)

    @property
    def has_question_mark(self) -> bool:
        """Whether `?` is a category or a class."""
        every = [self.classes, *(attribute.categories for attribute in self.attributes)]
        return any(codes and "?" in codes.numbers for codes in every)

    @property
    def n_categories(self) -> list[int | None]:
        """The number of each attribute's categories; None if it is not nominal."""
        return [len(a.categories.names) if a.categories else None for a in self.attributes]

    @property
    def most_categories(self) -> int:
        is_hashing = self.header.hashes_categories
        return limits.MAX_CATEGORIES_BESIDE_HASHING if is_hashing else MAX_CATEGORIES

    @property
    def event_places(self) -> list[int]:
        """The places of times, identifiers, texts and the categories that are hashed as well."""
        attributes = enumerate(self.attributes)
        return [at for at, a in attributes if a.event_kind or self.has_hashed_categories(a)]

    def is_full(self, attribute: Attribute) -> bool:
        """Whether any further category counts as missing."""
        codes = attribute.categories
        return bool(codes and len(codes.names) >= self.most_categories)

    def has_hashed_categories(self, attribute: Attribute) -> bool:
        n_categories = len(attribute.categories.names) if attribute.categories else 0
        return self.header.hashes_categories and n_categories > limits.UNHASHED_CATEGORIES

    def learn(self, parsed: ParsedBatch, notices: Notices) -> EncodedBatch:
        """Encode labelled training rows, and take in whatever is new in them.

        A batch that is refused adds no class, attribute or category.
        """
        self.header = parsed.header or self.header
        added = self._new_columns(parsed)
        is_numeric = are_numbers(parsed.labels)
        labels = parsed.labels if is_numeric else self._learn_classes(parsed, notices)
        for _, column in added:
            name = parsed.names[column]
            codes = None if parsed.categories[column] is None else Codes()
            self.attributes.append(Attribute(name, codes, self.header.event_kinds.get(name, "")))
        newly_hashed = self._learn_categories(parsed, notices) if any(parsed.categories) else []
        values, _, _, tokens, history = self.encode(parsed, notices)
        for at in newly_hashed:  # Hashing starts on the row that brought one category too many.
            first = int((values[at] >= limits.UNHASHED_CATEGORIES).argmax())
            tokens = {**tokens, at: tokens[at].from_row(first)}
        first_value_rows = [row for row, _ in added]
        if parsed.absent == 0:  # Zeros before an attribute's first row are not yet its values.
            values = values.copy() if first_value_rows and values is parsed.values else values
            for at, row in enumerate(first_value_rows, len(values) - len(first_value_rows)):
                values[at, :row] = np.nan
        return EncodedBatch(values, labels, parsed.weights, tokens, history)

    def _learn_classes(self, parsed: ParsedBatch, notices: Notices) -> Array:
        """Take in new classes, and return the labels in the schema's codes."""
        n_known = len(self.classes.names)
        if not self.classes.learn(parsed.classes, parsed.labels, MAX_CLASSES, self.target, notices):
            look_numeric = None not in map(as_number, self.classes.names)
            self.classes = Codes(self.classes.names[:n_known])
            raise InputError(
                f"the target {quoted(self.target)} has more than {MAX_CLASSES:,} classes, "
                "which is the limit. Is it the right column?"
                + (" If it is a quantity, use --task regression" if look_numeric else "")
            )
        names, given = self.classes.names, parsed.raw_labels
        self.raw_labels |= {name: given[name] for name in names[n_known:] if name in given}
        if names[n_known:] and looks_continuous(names) and not looks_continuous(names[:n_known]):
            notices.warn(f"the target {quoted(self.target)} {LOOKS_CONTINUOUS}")
        blanks = [name for name in names[n_known:] if name.upper() in _NO_CLASS]
        if blanks and "+" not in parsed.classes:
            notices.warn(
                f"the target {quoted(self.target)} has {listing(blanks)}, which is learned as a "
                "class. If it means that there is no label, list it in --missing"
            )
        table = [NO_LABEL if x is None else x for x in map(self.classes.find, parsed.classes)]
        return np.array(table, np.int32).take(parsed.labels)

    def _learn_categories(self, parsed: ParsedBatch, notices: Notices) -> list[int]:
        """Take in new categories. Returns the attributes that now have enough to be hashed."""
        newly_hashed, most = [], self.most_categories
        for at, column in enumerate(self._columns_in(parsed)):
            attribute = self.attributes[at]
            codes = attribute.categories
            names = None if column is None else parsed.categories[column]
            if codes is None or names is None or codes.is_full:
                continue
            was_hashed, n_before = self.has_hashed_categories(attribute), len(codes.names)
            own = parsed.values[column]
            codes.is_full = not codes.learn(names, own, most, attribute.name, notices)
            if (
                n_before < _MANY_NUMBERS <= len(codes.names)
                and attribute.name not in self.header.stated
            ):
                _warn_if_numbers(attribute.name, codes.names[:_MANY_NUMBERS], notices)
            if self.has_hashed_categories(attribute):
                newly_hashed += [] if was_hashed else [at]
                continue
            if n_before <= limits.UNHASHED_CATEGORIES < len(codes.names):
                _warn_if_text(attribute.name, codes.names[: limits.UNHASHED_CATEGORIES], notices)
            if codes.is_full:
                notices.warn(
                    f"column {quoted(attribute.name)} has more than {MAX_CATEGORIES:,} categories; "
                    "the later ones count as missing (--hashed and --text have no limit)"
                )
        return newly_hashed

    def encode(self, parsed: ParsedBatch, notices: Notices) -> EncodedBatch:
        """Encode a batch with its own labels, and no weights."""
        columns = self._columns_in(parsed)
        is_as_it_is = not any(parsed.categories) and not parsed.tokens
        if is_as_it_is and columns == list(range(len(parsed.names))):
            return EncodedBatch(parsed.values, parsed.labels, history=parsed.history)
        values, tokens = np.empty((len(columns), len(parsed))), dict[int, Tokens]()
        tables: dict[int, list[float]] = {}
        for at, (attribute, column) in enumerate(zip(self.attributes, columns, strict=True)):
            codes = attribute.categories
            names = None if column is None else parsed.categories[column]
            if column is not None and attribute.name in parsed.tokens:
                tokens[at] = parsed.tokens[attribute.name]
            if codes is not None and names is not None:
                tables[at] = [codes.code(name, self.most_categories) for name in names]
                codes.warn_of_unknown(names, attribute.name, notices)

        def fill(places: range) -> None:
            for at in places:
                if (column := columns[at]) is None:
                    values[at] = np.nan if self.attributes[at].event_kind else parsed.absent
                else:
                    own = parsed.values[column]
                    values[at] = recode(own, tables[at]) if at in tables else own

        share(fill, len(columns), values.size)
        for at, table in tables.items():
            attribute, column = self.attributes[at], columns[at] or 0
            names = parsed.categories[column] or []
            if not self.has_hashed_categories(attribute):
                _warn_if_all_unknown(attribute, table, values[at], names, notices)
            elif at not in tokens:
                tokens[at] = tokens_of_categories(names, parsed.values[column])
        return EncodedBatch(values, parsed.labels, None, tokens, parsed.history)

    def limited_to(self, n_categories: list[int], n_classes: int) -> "Schema":
        """The schema as it was with so many classes, attributes and categories of each."""
        attributes = [
            replace(a, categories=a.categories and Codes(a.categories.names[:n]))
            for a, n in zip(self.attributes, n_categories, strict=False)
        ]
        classes = Codes(self.classes.names[:n_classes])
        given = {name: x for name, x in self.raw_labels.items() if name in classes.numbers}
        return replace(self, attributes=attributes, classes=classes, raw_labels=given)

    def become(self, other: "Schema") -> None:
        """Take on another schema in place, for the sake of those that hold this object."""
        vars(self).update(vars(other))

    def copy(self) -> "Schema":
        attributes = [
            replace(a, categories=a.categories and a.categories.copy()) for a in self.attributes
        ]
        classes, given = self.classes.copy(), dict(self.raw_labels)
        return replace(self, attributes=attributes, classes=classes, raw_labels=given)

    def _columns_in(self, parsed: ParsedBatch) -> list[int | None]:
        places = {name: column for column, name in enumerate(parsed.names)}
        return [places.get(attribute.name) for attribute in self.attributes]

    def _new_columns(self, parsed: ParsedBatch) -> list[tuple[int, int]]:
        """The row and column of each first value in `parsed`, in the order of new attributes."""
        known, found = {attribute.name for attribute in self.attributes}, []
        for column, name in enumerate(parsed.names):
            if name not in known:
                own = parsed.values[column]
                present = ~np.isnan(own) & (own != parsed.absent)
                if present.any():
                    found.append((int(present.argmax()), attribute_order(name), column))
        check_width("the input", len(known) + len(found) + 1, "; ignore some")
        return [(row, column) for row, _, column in sorted(found)]

    def kinds(self) -> dict[str, str]:
        """The settled role of each column."""
        kinds = dict.fromkeys(self.header.left_out, "ignored") | dict(self.header.event_kinds)
        return {**kinds, **self.header.stated, **{a.name: a.kind for a in self.inputs}}

    def in_table_order(self, names: Iterable[str]) -> list[str]:
        """Columns that the training table lacks come last."""
        places = {name: place for place, name in enumerate(self.columns)}
        return sorted(names, key=lambda name: places.get(name, len(places)))

    def for_report(
        self, hashed_numbers: Collection[str] = (), entities: Iterable[str] = ()
    ) -> dict[str, Any]:
        """Attributes are in the table's order. Some numeric ones may have been hashed as well."""
        entries: dict[str, dict[str, Any]] = {}
        for attribute in self.attributes:
            kind = "ignored" if attribute.name in self.header.left_out else attribute.kind
            entry = entries[attribute.name] = {"name": attribute.name, "kind": kind}
            if attribute.name in self.header.date_orders:
                entry["date_order"] = self.header.date_orders[attribute.name]
            if attribute.name in hashed_numbers or self.has_hashed_categories(attribute):
                entry["also_hashed"] = True
        return {
            "target": self.target,
            "classes": None if self.has_numeric_target else list(self.classes.names),
            "attributes": [entries[name] for name in self.in_table_order(entries)],
            "ignored": self.ignored,
            "time": self.header.time and self.header.time.name,
            "entities": self.in_table_order(entities),
        }
