"""What a fit may use each feature for, and which features are for fits alone."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..encoders.encoder import FeatureEncoder
from ..encoders.features import AS_IT_IS, DAY, ELAPSED, FIRST_DERIVED, MONTH, Feature
from ..encoders.time_order import TimeOrder
from ..settings import Settings
from ..streams.rows import DATETIME, Schema
from ..support import key
from .marks import next_cut


class Roles(NamedTuple):
    """Features are named by their places."""

    sloped: list[int]  # Numbers that the linear model takes too.
    unsloped: list[int]
    nominal: list[int]
    keyed: dict[int, int]  # By attribute: the feature whose values are its keys, if it has one.
    is_log: bool  # Whether the rows are in order of time.
    is_forecast: bool = False
    level: int | None = None  # See `Derived.is_level`.

    @property
    def has_identifiers(self) -> bool:
        return not set(self.keyed.values()) <= set(self.nominal)


class Columns(NamedTuple):
    features: list[Feature]
    schema: Schema
    identifiers: Mapping[int, int]  # Numeric attributes that have proved to be such, and when.
    times: TimeOrder
    is_forecast: bool
    time: str  # The name of the events' time, if it is known.

    @staticmethod
    def of(encoder: FeatureEncoder, schema: Schema) -> "Columns":
        time = schema.header.time.name if schema.header.time else encoder.stated_time or ""
        own = encoder.identifiers, encoder.times, encoder.is_forecast, time
        return Columns(encoder.features, schema, *own)

    def copy(self) -> "Columns":
        """The columns as they are now. The order of times is replaced, and never changed."""
        return self._replace(features=list(self.features), schema=self.schema.copy())

    def roles(self, n_rows: int, is_live: bool = False) -> Roles:
        """The roles as they were after so many rows.

        A log's rows keep the scores that their identifiers and words had at the time. In any other
        table those scores depend on the order of the rows, so a fit makes its own statistics. One
        that `is_live` answers the next rows of that same order, and takes both.

        A time's scores tell of its own day. So they help in a table, and not on a log's later days.
        In a log's first year, a month only names a stretch of rows that will not come again.

        A forecast has its series' past in place of any score, and of the time as a number.
        """
        spans_a_year = self.times.in_order(n_rows)
        has_history = bool(self.schema.derived) and n_rows > Settings.infer_rows
        is_log = bool(spans_a_year) or has_history or self.is_forecast
        roles = Roles([], [], [], {}, is_log, self.is_forecast)
        identifiers: Collection[int] = [at for at, row in self.identifiers.items() if row <= n_rows]
        for place, feature in enumerate(self.features):
            at, part = feature
            is_time = self.schema.attributes[at].event_kind == DATETIME
            keeps_scores = is_live or is_log != is_time
            if feature.is_retired or (feature.is_score and not keeps_scores):
                continue
            is_the_time = key(self.schema.attributes[at].name) == key(self.time)
            if self.is_forecast and (feature.is_score or (is_the_time and part == AS_IT_IS)):
                continue
            if feature.is_derived and self.schema.derived[part - FIRST_DERIVED].is_level:
                roles = roles._replace(level=place)
            if part == MONTH and not (is_live or spans_a_year.get(at, True)):
                continue
            if is_nominal := feature.categories(self.schema) is not None:
                roles.nominal.append(place)
            elif part == ELAPSED and at in spans_a_year and not self.schema.has_numeric_target:
                if not is_live:  # A running fit has only the latest rows anyway.
                    roles.unsloped.append(place)  # Later rows get the latest odds, and no more.
            else:
                (roles.unsloped if part in (DAY, MONTH) else roles.sloped).append(place)
            if part == AS_IT_IS and (is_nominal or at in identifiers):
                roles.keyed[at] = place
        return roles


def for_fits_alone(encoder: FeatureEncoder, schema: Schema, n_rows: int) -> list[int]:
    """The features that are hidden from the members after so many rows. See `ELAPSED`.

    This changes only at a cut, where every span of rows ends.
    """
    if not encoder.times.columns.size or not encoder.has_every_time or schema.has_numeric_target:
        return []
    shown = [at for at, row in encoder.times.out_of_order.items() if next_cut(row) <= n_rows]
    features = enumerate(encoder.features)
    return [place for place, (at, part) in features if part == ELAPSED and at not in shown]
