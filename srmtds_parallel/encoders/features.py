"""Features: which there are, what they are called, and those that need nothing learned.

A feature is one *part* of an attribute. It exists from the first learned row with a value for it,
and those that begin on one row are numbered by attribute and part.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .._compile import kernel
from ..streams.rows import DATETIME, TEXT, UNDATED, Attribute, EncodedBatch, Schema
from ..streams.rows.limits import MAX_CATEGORIES
from ..support import Array, require
from . import token_model

# Files hold these numbers. The token model's outputs follow the others.
AS_IT_IS, HOUR, WEEKDAY, DAY, MONTH, LENGTH, FIRST_OUTPUT = range(7)
LIKELIEST, TOP_SCORE, FIRST_SCORE = (
    FIRST_OUTPUT + output
    for output in (token_model.LIKELIEST, token_model.TOP_SCORE, token_model.FIRST_SCORE)
)
# A time itself: a target often follows a trend. A classifier's online members get it only for a
# time that is out of order, since their trees would learn the days of the events by heart.
ELAPSED = -1
FIRST_DERIVED = 2**20  # From here up, a part is a place in `Schema.derived`.
# From here down, parts are retired: the column has since been given another kind. Such a part also
# holds the feature's place, and its number of categories.
_RETIRED, _RETIRED_STEP = -2, MAX_CATEGORIES + 2
_NAMES = {HOUR: "hour", WEEKDAY: "weekday", DAY: "day", MONTH: "month", LENGTH: "length"}
_NAMES |= {ELAPSED: "in days since 1970", AS_IT_IS: ""}
_NAMES |= {LIKELIEST: "likeliest class", TOP_SCORE: "top score"}
TIME_PARTS = [ELAPSED, HOUR, WEEKDAY, DAY, MONTH]
_PLAIN_PARTS = {"": [AS_IT_IS], DATETIME: TIME_PARTS, TEXT: [LENGTH]}
_DAYS_OF_4_YEARS, _DAYS_OF_A_CENTURY, _DAYS_OF_400_YEARS = 1461, 36_524, 146_097
_DAYS_TO_1970 = 719_468  # From 1 March of the year 0.

FEATURE = np.dtype([("attribute", "i8"), ("part", "i8")])


class Feature(NamedTuple):
    attribute: int
    part: int

    @property
    def is_retired(self) -> bool:
        return self.part <= _RETIRED

    @property
    def is_score(self) -> bool:
        return FIRST_OUTPUT <= self.part < FIRST_DERIVED

    @property
    def is_derived(self) -> bool:
        return self.part >= FIRST_DERIVED

    def retired(self, place: int, schema: Schema) -> "Feature":
        n = self.n_categories(schema)
        return self._replace(part=_RETIRED - place * _RETIRED_STEP - (0 if n is None else n + 1))

    def categories(self, schema: Schema) -> list[str] | None:
        """The feature's categories; None if it is numeric."""
        if self.is_retired:
            n = (_RETIRED - self.part) % _RETIRED_STEP - 1
            return None if n < 0 else [f"category {code + 1}" for code in range(n)]
        if self.part == LIKELIEST:
            return schema.classes.names
        codes = schema.attributes[self.attribute].categories
        return codes.names if codes and self.part == AS_IT_IS else None

    def n_categories(self, schema: Schema) -> int | None:
        names = self.categories(schema)
        return None if names is None else len(names)

    def part_name(self, schema: Schema) -> str:
        if self.is_retired:
            return "(as its earlier kind)"
        if self.part in _NAMES:
            return _NAMES[self.part]
        if self.is_derived:
            return schema.derived[self.part - FIRST_DERIVED].name
        if schema.has_numeric_target:
            return "score"
        return f"score for {schema.classes.names[self.part - FIRST_SCORE]}"

    def name(self, schema: Schema) -> str:
        attribute = schema.attributes[self.attribute].name
        return f"{attribute} {self.part_name(schema)}" if self.part else attribute


Columns = dict[Feature, Array]  # float64 (rows,) each


def as_features(records: Array) -> list[Feature]:
    return [Feature(*record) for record in records.tolist()]


def are_nominal(features: list[Feature], schema: Schema) -> list[bool]:
    return [feature.categories(schema) is not None for feature in features]


def parts_of(attribute: Attribute, is_scored: bool, schema: Schema) -> list[int]:
    """All the parts that an attribute's features may have."""
    plain, n_classes = _PLAIN_PARTS.get(attribute.event_kind, []), len(schema.classes.names)
    if not is_scored:
        return plain
    n_scored = min(n_classes, token_model.MAX_SCORED_CLASSES)
    return plain + ([*range(LIKELIEST, FIRST_SCORE + n_scored)] if n_classes > 2 else [FIRST_SCORE])


def derived_features(schema: Schema) -> list[Feature]:
    """Those whose columns are all inputs. A history may have been given the target among others."""
    places = {a.name: at for at, a in enumerate(schema.attributes if schema.derived else ())}
    inputs = places.keys() - schema.header.left_out
    return [
        Feature(places[each.column], part)
        for part, each in enumerate(schema.derived, FIRST_DERIVED)
        if each.column in inputs and inputs.issuperset(each.others)
    ]


def check_parts(features: list[Feature], schema: Schema) -> None:
    attributes = schema.attributes
    require(len(set(features)) == len(features), "the features")
    for feature in features:
        require(0 <= feature.attribute < len(attributes), "the features")
        parts = parts_of(attributes[feature.attribute], True, schema)
        is_derived = 0 <= feature.part - FIRST_DERIVED < len(schema.derived)
        require(feature.is_retired or is_derived or feature.part in parts, "the features")


def check_features(features: list[Feature], schema: Schema) -> None:
    check_parts(features, schema)
    require(len({at for at, _ in features}) == len(schema.attributes), "the features")


def plain_columns(schema: Schema, batch: EncodedBatch, dated: Mapping[int, int]) -> Columns:
    """`dated` has the times that are features themselves, and from which of these rows on."""
    columns: Columns = {}
    for at, (attribute, values) in enumerate(zip(schema.attributes, batch.values, strict=False)):
        if attribute.event_kind == DATETIME:
            split_times(values.copy(), parts := np.empty((len(TIME_PARTS), values.size)))
            columns |= {Feature(at, part): x for part, x in zip(TIME_PARTS, parts, strict=True)}
            if at in dated:
                columns[Feature(at, ELAPSED)][: dated[at]] = np.nan
            else:
                del columns[Feature(at, ELAPSED)]
        elif attribute.event_kind == TEXT:
            n_tokens = batch.tokens_of(at).counts  # The first is the whole text.
            columns[Feature(at, LENGTH)] = np.where(n_tokens > 0, n_tokens - 1.0, np.nan)
        elif not attribute.event_kind:
            columns[Feature(at, AS_IT_IS)] = values
    return columns


@kernel
def split_times(minutes: Array, parts: Array) -> None:
    """Fill a line for each of the TIME_PARTS.

    The hour has a fraction. Monday, the first of a month and January are 1.
    """
    last, last_days = 0, np.nan
    for row in range(minutes.size):
        days = np.floor(minutes[row] / 1440)
        parts[1, row] = (minutes[row] - 1440 * days) / 60
        if not minutes[row] > UNDATED / 2:
            parts[0, row] = parts[2, row] = parts[3, row] = parts[4, row] = np.nan
            continue
        parts[0, row] = minutes[row] / 1440
        if days == last_days:  # As in most rows of a log.
            for part in range(2, 5):
                parts[part, row] = parts[part, last]
            continue
        last, last_days = row, days
        # Years that begin in March end with their leap day, and 400 of them repeat.
        day = (int(days) + _DAYS_TO_1970) % _DAYS_OF_400_YEARS
        century = min(day // _DAYS_OF_A_CENTURY, 3)
        day = (day - century * _DAYS_OF_A_CENTURY) % _DAYS_OF_4_YEARS
        day -= 365 * min(day // 365, 3)
        month = (5 * day + 2) // 153  # Each five months from March on have 153 days.
        parts[2, row] = (int(days) + 3) % 7 + 1  # 1970 began on a Thursday.
        parts[3, row] = day - (153 * month + 2) // 5 + 1
        parts[4, row] = (month + 2) % 12 + 1
